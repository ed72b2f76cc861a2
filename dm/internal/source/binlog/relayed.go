package binlog

import (
	"cmp"
	"context"
	"errors"
	"io"
	"slices"
	"time"

	"go.uber.org/zap"

	"github.com/shardmerge/dm/dm/internal/base/dmerr"
	"github.com/shardmerge/dm/dm/internal/source/binlog/gtid"
)

// Relay is a copy of parts of the binlog on this machine. A server is named by its Identity.
type Relay interface {
	// Await gives a copy that is being written a moment to come to a place.
	Await(ctx context.Context, server string, at Place)
	// Open returns nil unless the copy goes on from the place, and its file is known not to be a
	// namesake from before a reset. If the server has purged the file there can be no such doubt.
	Open(server string, at Place, purged bool) Copy
	// Files lists the files that lead without a gap up to a server's file of that number, oldest first.
	Files(server string, upTo uint32) []string
	// Former returns another server than the present one whose copied binlog has a location, or "".
	Former(present string, at Location) string
	// Keeps reports whether a file is in the copy, and the copy is being written.
	Keeps(file string) bool
}

// Copy is a reading of a Relay.
type Copy interface {
	// Next fails with ErrLevel at the end of a copy that grows, and with io.EOF at that of one that does not.
	Next() (Piece, error)
	// Wait returns when Next may have another answer than ErrLevel.
	Wait(ctx context.Context) error
	Close()
}

// ErrLevel says that a Copy has nothing more for now.
var ErrLevel = errors.New("the relay log has no more yet")

// lookBack is how often a reading of the upstream asks whether the relay log has caught up with it.
const lookBack = 200 * time.Millisecond

// relayed is a dump that takes each event from the relay log if that has it, and from the server
// otherwise. So a relay log that is paused, full, behind or damaged holds nobody up.
type relayed struct {
	Source
	ctx    context.Context
	server string
	flags  uint16

	at    Place
	local Copy
	tail  *Tail
	// named is the file that the reader takes the next event to be of, and early a piece that had to wait for that.
	named  string
	early  *Piece
	looked time.Time
	// doubted is set once the relay log has failed this reading.
	doubted bool
	// head is where a dump with dumpEndsAtHead ends. It is read when the relay log has no more.
	head Location
}

func (s Source) startRelayed(ctx context.Context, from Location, flags uint16) (dump, error) {
	d := &relayed{Source: s, ctx: ctx, server: s.former, flags: flags, named: from.File}
	d.at = Place{File: from.File, Offset: uint64(dumpOffset(from)), Created: from.Created}
	if d.server == "" {
		var err error
		if d.server, err = s.Identity(ctx); err != nil {
			return nil, err
		}
	}
	s.Relay.Await(ctx, d.server, d.at)
	return d, nil
}

func (d *relayed) next() ([]byte, error) {
	for d.early == nil {
		piece, err := d.take()
		switch {
		case err != nil:
			return nil, err
		case piece.Bytes == nil:
		case piece.File != d.named:
			d.named, d.early = piece.File, new(piece)
			return d.at.rotation(piece.File), nil
		default:
			d.at.Pass(piece)
			return piece.Bytes, nil
		}
	}
	piece := *d.early
	d.early = nil
	d.at.Pass(piece)
	return piece.Bytes, nil
}

// take returns the next piece, or an empty one if it has only changed where it reads.
func (d *relayed) take() (Piece, error) {
	if d.local == nil && (d.tail == nil || time.Since(d.looked) > lookBack) {
		d.openLocal(d.former != "")
	}
	if d.local != nil {
		return d.takeLocal()
	}
	if d.former != "" {
		return Piece{}, dmerr.Binlog.New("the relay log of the former primary ends at (%s, %d), and %s has purged what follows", d.at.File, d.at.Offset, d.Config.Addr()).
			Fix(remedyPurged)
	}
	if d.tail == nil {
		var err error
		// The source's own replica id is the relay log's.
		if d.tail, err = d.Source.tail(d.ctx, d.server, d.at, 0, d.flags); err != nil {
			return Piece{}, err
		}
	}
	piece, err := d.tail.next()
	if isPurged(err) && d.openLocal(true) {
		return Piece{}, nil
	}
	return piece, err
}

func (d *relayed) openLocal(purged bool) bool {
	if d.looked = time.Now(); !d.doubted {
		d.local = d.Relay.Open(d.server, d.at, purged)
	}
	if d.local != nil && d.tail != nil {
		d.tail.Close()
		d.tail = nil
	}
	return d.local != nil
}

func (d *relayed) takeLocal() (Piece, error) {
	piece, err := d.local.Next()
	switch {
	case err == nil:
		return piece, d.ctx.Err()
	case errors.Is(err, ErrLevel):
		return Piece{}, d.await()
	case !errors.Is(err, io.EOF):
		d.doubted = true
		cmp.Or(d.Logger, zap.NewNop()).Warn("cannot read the relay log; reading the upstream instead",
			zap.String("file", d.at.File), zap.Uint64("offset", d.at.Offset), zap.Error(err))
	}
	d.local.Close()
	d.local = nil
	return Piece{}, nil
}

func (d *relayed) await() (err error) {
	if d.flags&dumpEndsAtHead != 0 {
		if d.head.File == "" {
			if d.head, err = d.Head(d.ctx); err != nil {
				return err
			}
		}
		if !(Location{File: d.at.File, Offset: d.at.Offset}).Point().Before(d.head.Point()) {
			return errHead
		}
	}
	return d.local.Wait(d.ctx)
}

func (d *relayed) close() {
	if d.local != nil {
		d.local.Close()
	}
	if d.tail != nil {
		d.tail.Close()
	}
}

// files lists the binlog's files that can be read, from the server or from the relay log, oldest first.
func (s Source) files(ctx context.Context) ([]string, error) {
	if s.former != "" {
		return s.Relay.Files(s.former, 0), nil
	}
	own, err := s.OwnFiles(ctx)
	if err != nil || s.Relay == nil {
		return own, err
	}
	server, err := s.Identity(ctx)
	oldest := fileNumber(own[0])
	older := slices.DeleteFunc(s.Relay.Files(server, oldest), func(file string) bool { return fileNumber(file) >= oldest })
	return append(older, own...), err
}

// unlogged returns transactions that lie before a MySQL file, among them all that the set which opens
// it leaves out: those that were restored from a backup.
func (s Source) unlogged(ctx context.Context, file string) (string, error) {
	if s.former != "" {
		return "", nil
	}
	purged, err := s.value(ctx, "SELECT @@GLOBAL.gtid_purged")
	if err != nil || purged == "" || s.Relay == nil {
		return purged, err
	}
	own, err := s.OwnFiles(ctx)
	if err != nil || slices.Contains(own, file) {
		return purged, err
	}
	// Only the relay log has the file, so the server has purged later transactions too.
	logged := ""
	_, err = s.scan(ctx, own[0], func(r *reader) {
		r.onFileSet = func(set *gtid.Set, _ uint32) error {
			logged = set.String()
			return errFound
		}
	})
	if err != nil {
		return "", err
	}
	err = s.DB.QueryRowContext(ctx, "SELECT GTID_SUBTRACT(?, ?)", purged, logged).Scan(&purged)
	return purged, s.explain(err)
}
