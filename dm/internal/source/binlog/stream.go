package binlog

import (
	"cmp"
	"context"
	"errors"
	"io"
	"strings"
	"time"

	"go.uber.org/zap"

	"github.com/shardmerge/dm/dm/internal/base/dmerr"
	"github.com/shardmerge/dm/dm/internal/base/guard"
	"github.com/shardmerge/dm/dm/internal/db/dbconn"
	"github.com/shardmerge/dm/dm/internal/source/binlog/gtid"
	"github.com/shardmerge/dm/dm/internal/source/binlog/image"
	"github.com/shardmerge/dm/dm/internal/sql/schema"
)

// A stream reads ahead of its consumer by at most so many events and bytes, plus one event.
const (
	queueEvents = 1024
	queueBytes  = 4 << 20
)

// Stream is one reading of a binlog. It never reconnects: its owner opens another at the last boundary.
type Stream struct {
	events chan Event
	cancel context.CancelFunc
	err    error

	// sent counts events, and bytes their sizes. before is a ring of what bytes was before each.
	sent   int
	bytes  int64
	before [queueEvents]int64
	// owed is how many more bytes of rows were left to the consumer to decode than were not.
	owed int
}

// Open starts a stream at a boundary, by file and offset. It lasts until ctx ends, Close is called
// or it fails. It keeps the GTID set current if from has one or s.GTID is set.
//
// wanted is called on the stream's goroutine, and its answers are remembered. Statements are sent
// whichever tables they name.
func (s Source) Open(ctx context.Context, from Location, wanted func(schema.Name) bool) (*Stream, error) {
	from.Offset = max(from.Offset, firstOffset)
	if s.GTID && from.GTID() == "" && from.File != "" {
		exact, err := s.At(ctx, from.File, from.Offset)
		if err != nil {
			return nil, err
		}
		from.gtids = exact.gtids
	}
	if _, err := parseSet(from.GTID()); err != nil {
		return nil, err
	}
	server, err := s.describe(ctx)
	if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithCancel(ctx)
	st := &Stream{events: make(chan Event, queueEvents), cancel: cancel}
	emit := func(e Event) error { return st.send(ctx, e) }
	r := s.newReader(ctx, from, server, wanted, emit)
	var d dump
	if from.Era >= s.Era.Get() {
		if d, err = s.follow(ctx, r); err != nil {
			cancel()
			return nil, err
		}
	}
	read := func() (err error) {
		if d == nil {
			if from, err = s.readFormer(ctx, from, server, wanted, emit); err != nil {
				return err
			}
			r = s.newReader(ctx, from, server, wanted, emit)
			if d, err = s.follow(ctx, r); err != nil {
				return err
			}
		}
		return s.read(ctx, d, r)
	}
	go func() {
		defer close(st.events)
		defer cancel()
		if st.err = guard.Call(r.log, read); errors.Is(st.err, errHead) {
			st.err = s.lost(io.EOF, r.at) // the server is shutting down
		}
	}()
	return st, nil
}

// follow readies a new reader for a stream, and starts its dump.
func (s Source) follow(ctx context.Context, r *reader) (d dump, err error) {
	var flags uint16
	if r.server.MariaDB {
		flags = dumpAnnotations
	} else if s.GTID {
		if r.done, err = parseSet(r.at.GTID()); err != nil {
			return nil, err
		}
	}
	r.tracking = s.GTID || r.at.GTID() != ""
	r.log.Debug("reading the binlog", zap.Stringer("from", r.at))
	return s.startDump(ctx, r.at, s.ServerID, flags)
}

// newReader returns a reader that can ask the source what it takes to interpret an event.
func (s Source) newReader(ctx context.Context, from Location, server image.Server, wanted func(schema.Name) bool, emit func(Event) error) *reader {
	r := newReader(from, emit)
	r.server, r.wanted, r.log, r.history = server, wanted, cmp.Or(s.Logger, r.log), sourceHistory{s, ctx, r}
	r.toUTF8 = func(text, charset string) (string, error) { return s.toUTF8(ctx, text, charset) }
	r.engine = func(name schema.Name) (string, error) { return s.engine(ctx, name) }
	r.findZone = func(name string, at uint32) (*time.Location, error) { return s.findZone(ctx, name, at) }
	return r
}

// Events returns the stream's events. The channel closes when the stream ends.
func (st *Stream) Events() <-chan Event { return st.events }

// Err says why the stream ended, once Events is closed: with its context's error (also after Close),
// with one that dbconn.Transient accepts, or with one that needs the operator.
func (st *Stream) Err() error { return st.err }

// Close ends the stream, without waiting. Events that were read ahead stay in the channel.
func (st *Stream) Close() { st.cancel() }

func (st *Stream) send(ctx context.Context, e Event) error {
	// A channel does not tell when it is drained, so the limit in bytes is polled.
	for pause := 200 * time.Microsecond; st.queuedBytes() > queueBytes; pause = min(2*pause, 20*time.Millisecond) {
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-time.After(pause):
		}
	}
	if e.Rows != nil && len(st.events) > 0 {
		e.Rows = st.share(e.Rows)
	}
	st.before[st.sent%queueEvents] = st.bytes
	st.sent++
	st.bytes += int64(e.size())
	select {
	case st.events <- e:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

// share takes half of the decoding, which is most of its work, from a consumer that is behind.
func (st *Stream) share(rows *Rows) *Rows {
	if st.owed <= 0 {
		st.owed += rows.Size()
		return rows
	}
	st.owed -= rows.Size()
	return rows.decodedAhead()
}

func (st *Stream) queuedBytes() int64 {
	queued := len(st.events)
	if queued == 0 {
		return 0
	}
	return st.bytes - st.before[(st.sent-queued)%queueEvents]
}

// read feeds a dump to a reader until either fails, and closes both.
func (s Source) read(ctx context.Context, d dump, r *reader) error {
	defer d.close()
	defer r.close()
	for {
		event, err := d.next()
		switch {
		case err == nil:
			if err = r.feed(event); err == nil {
				continue
			}
		case !errors.Is(err, errHead):
			err = s.lost(err, r.at)
		}
		return cmp.Or(ctx.Err(), err)
	}
}

// lost explains why the server stopped sending.
func (s Source) lost(err error, at Location) error {
	const accessDenied, privilegeNeeded = 1045, 1227
	switch code := dbconn.Code(err); {
	case errors.As(err, new(*dmerr.Error)):
		return err
	case dbconn.Transient(err):
		return dmerr.Upstream.Wrap(err, "lost the binlog connection to %s after %s", s.Config.Addr(), at).
			Fix("Check that the server is running and can be reached.")
	case code == accessDenied || code == privilegeNeeded:
		return dmerr.Upstream.Wrap(err, "user %q may not read the binlog of %s", s.Config.User, s.Config.Addr()).
			Fix("GRANT REPLICATION SLAVE, REPLICATION CLIENT ON *.* to that user, then run resume-task.")
	case isPurged(err):
		return dmerr.Binlog.Wrap(err, "binlog file %s is not on %s: it was purged, or belongs to another server", at.File, s.Config.Addr()).
			Fix(remedyPurged)
	case code == codeCannotSend && !strings.Contains(err.Error(), "same server_"):
		return dmerr.Binlog.Wrap(err, "%s cannot send its binlog from %s", s.Config.Addr(), at).
			Fix("Check the position against SHOW BINLOG EVENTS. If the binlog was reset or is damaged, %s", copyAgain)
	case code == codeCannotSend || code == codeSameReplica:
		return dmerr.Upstream.Wrap(err, "another replica of %s took this one's server id", s.Config.Addr()).
			Fix("Give the source a server-id that no other replica has, then run resume-task.")
	}
	return s.explain(err)
}

func isPurged(err error) bool {
	return dbconn.Code(err) == codeCannotSend && strings.Contains(err.Error(), "Could not find first log")
}

const (
	copyAgain    = "run `dmctl resync`, which goes on from the present and mends the tables."
	remedyPurged = "Restore the missing binlog files on the source, or " + copyAgain + " Raise binlog_expire_logs_seconds to keep them longer."
)

func parseSet(text string) (*gtid.Set, error) {
	set, err := gtid.Parse(text)
	if err != nil {
		return nil, dmerr.BadConfig.Wrap(err, "cannot read the GTID set %q", text).
			Fix("Give binlog-gtid as the source prints @@gtid_executed (MySQL) or @@gtid_binlog_pos (MariaDB).")
	}
	return set, nil
}
