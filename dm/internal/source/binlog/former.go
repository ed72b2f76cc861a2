package binlog

import (
	"context"
	"errors"

	"github.com/shardmerge/dm/dm/internal/base/dmerr"
	"github.com/shardmerge/dm/dm/internal/source/binlog/gtid"
	"github.com/shardmerge/dm/dm/internal/source/binlog/image"
	"github.com/shardmerge/dm/dm/internal/sql/schema"
)

// A shard that is held across a switch of primary may need transactions that the new primary has
// purged. Its place then stays in the era of the former one, whose files the relay log has. A stream
// reads those until the present server can take over, and goes on in the present era.

// Era says which locations are of the present server. The copies of a Source share it, and it is set
// before any stream opens.
type Era struct {
	Number uint32
	// Floor is the GTID set of the earliest place in this era that anyone has yet to read from.
	Floor string
}

// Get returns the number, which is 0 for nil.
func (e *Era) Get() uint32 {
	if e == nil {
		return 0
	}
	return e.Number
}

// PrecedesByGTID reports whether the GTID sets show that l, which may be of another server, comes no later than other.
func (l Location) PrecedesByGTID(other Location) bool {
	own, errOwn := parseSet(l.GTID())
	theirs, errTheirs := parseSet(other.GTID())
	// Within one file, equal sets leave room for part of a transaction.
	return errOwn == nil && errTheirs == nil && l.GTID() != "" && theirs.Covers(own) && (!own.Covers(theirs) || l.File != other.File)
}

// HasFormer reports whether the relay log has a location of another server than the present one.
func (s Source) HasFormer(ctx context.Context, present string, at Location) bool {
	if s.Relay == nil {
		return false
	}
	s.Relay.Await(ctx, present, Place{})
	return s.Relay.Former(present, at) != ""
}

// readFormer sends what lies between a location of a former server and the present one's binlog, and
// returns the boundary that it has sent last.
func (s Source) readFormer(ctx context.Context, from Location, server image.Server, wanted func(schema.Name) bool, emit func(Event) error) (Location, error) {
	present, err := s.Identity(ctx)
	if err != nil {
		return from, err
	}
	if !s.HasFormer(ctx, present, from) {
		return from, dmerr.Binlog.New("%s is a place in the binlog of a former primary, which this worker's relay log does not have", from).
			Fix("Move the source back to the worker that has that relay log, or %s", copyAgain)
	}
	purged, err := s.beforeAllFiles(ctx)
	if err != nil {
		return from, err
	}
	// Other shards on the same stream would miss what it reads of the former server beyond their places.
	if floor, err := parseSet(s.Era.Floor); err != nil || !floor.Covers(purged) {
		return from, dmerr.Binlog.Wrap(err, "%s has purged transactions that come after the GTID set %q", s.Config.Addr(), s.Era.Floor).Fix(remedyPurged)
	}
	old := s
	old.former = s.Relay.Former(present, from)
	r := old.newReader(ctx, from, server, wanted, func(e Event) error {
		if err := emit(e); err != nil || e.Next == nil {
			return err
		}
		if set, err := parseSet(e.Next.GTID()); err != nil || !set.Covers(purged) {
			return err
		}
		return errFound
	})
	d, err := old.follow(ctx, r)
	if err == nil {
		err = old.read(ctx, d, r)
	}
	if !errors.Is(err, errFound) {
		return from, err
	}
	next, err := s.Locate(ctx, r.at.GTID())
	if next.Era = s.Era.Number; err != nil {
		return from, err
	}
	return next, emit(Event{Point: next.Point(), Txn: r.at, Next: &next})
}

// beforeAllFiles returns the transactions that precede the oldest file that can be read.
func (s Source) beforeAllFiles(ctx context.Context) (*gtid.Set, error) {
	files, err := s.files(ctx)
	if err != nil {
		return nil, err
	}
	start, err := s.scan(ctx, files[0], func(r *reader) { r.onFileSet = func(*gtid.Set, uint32) error { return errFound } })
	if err != nil {
		return nil, err
	}
	return parseSet(start.GTID())
}
