package binlog

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/shardmerge/dm/dm/internal/base/dmerr"
	"github.com/shardmerge/dm/dm/internal/source/binlog/gtid"
)

// errFound ends a scan at the reader's last boundary.
var errFound = errors.New("found")

// At returns the location at a file and offset, with the exact GTID set if the server has one. It
// reads the file up to there, and fails unless a transaction can start at that offset.
func (s Source) At(ctx context.Context, file string, offset uint64) (Location, error) {
	return s.at(ctx, file, offset, false)
}

// Around is At, except that an offset inside a transaction gives that transaction's start.
func (s Source) Around(ctx context.Context, file string, offset uint64) (Location, error) {
	return s.at(ctx, file, offset, true)
}

func (s Source) at(ctx context.Context, file string, offset uint64, around bool) (Location, error) {
	want := NewLocation(0, file, max(offset, firstOffset), "")
	var previous, found Location
	hasSet := false
	end, err := s.scan(ctx, file, func(r *reader) {
		r.onFileSet = func(*gtid.Set, uint32) error { hasSet = true; return nil }
		r.emit = func(e Event) error {
			if previous = e.Txn; hasSet && (e.Next.File != file || e.Next.Offset >= want.Offset) {
				return errFound
			}
			return nil
		}
	})
	switch {
	case err != nil:
		return Location{}, err
	case end.File != file:
		// The file ends with the event that names the next.
		if found = previous; want.Offset > previous.Offset+uint64(headerSize+8+len(end.File)+checksumSize) {
			return Location{}, pastEnd(want, previous)
		}
	case end.Offset < want.Offset:
		return Location{}, pastEnd(want, end)
	case end.Offset > want.Offset && previous.Offset != want.Offset && want.Offset != firstOffset:
		if around {
			return previous, nil
		}
		return Location{}, insideTransaction(want, fmt.Sprintf("%d, where that transaction starts, or to %d, where it ends", previous.Offset, end.Offset))
	default:
		found = end
	}
	found.Offset = want.Offset
	return found, nil
}

// Stamp returns the location with its file's time of creation.
func (s Source) Stamp(ctx context.Context, at Location) (Location, error) {
	start, err := s.scan(ctx, at.File, func(r *reader) { r.onFormat = func() error { return errFound } })
	at.Created = start.Created
	return at, err
}

func pastEnd(want, end Location) error {
	return dmerr.Binlog.New("the binlog position %s is past the end of its file, at %d", want, end.Offset).
		Fix("Take the binlog-name and binlog-pos of the task's meta from this server. If the position is the checkpoint's, %s", copyAgain)
}

// Locate returns the start of the first transaction that is not in a set, or the head if there is
// none. The location's set includes the given one.
func (s Source) Locate(ctx context.Context, gtids string) (Location, error) {
	set, err := parseSet(gtids)
	if err != nil {
		return Location{}, err
	}
	mariaDB, err := s.isMariaDB(ctx)
	if err != nil {
		return Location{}, err
	}
	if !mariaDB {
		if mode, err := s.value(ctx, "SELECT @@GLOBAL.gtid_mode"); err != nil {
			return Location{}, err
		} else if mode != "ON" {
			return Location{}, dmerr.Binlog.New("cannot find a GTID set on %s, whose gtid_mode is %s", s.Config.Addr(), mode).
				Fix("Set gtid_mode = ON there, or set enable-gtid: false and give binlog-name and binlog-pos.")
		}
	}
	file, _, err := s.lastFile(ctx, func(before *gtid.Set, _ uint32) bool { return set.Covers(before) })
	if err != nil {
		return Location{}, err
	}
	if file == "" {
		return Location{}, dmerr.Binlog.New("%s has purged transactions that come after the GTID set %q", s.Config.Addr(), gtids).Fix(remedyPurged)
	}
	var passed gtid.ID
	found, err := s.scanUntil(ctx, file, func(id gtid.ID, _ uint32) bool {
		if set.Has(id) {
			return false
		}
		// A MariaDB replica does not log an empty transaction. If it has the very next one, nothing after the set is missing.
		if last := set.LastBeside(id); last.Origin == id.Origin && last.Number+1 == id.Number {
			passed = last
		}
		return true
	})
	if err != nil {
		return Location{}, err
	}
	found.gtids = found.gtids.With(passed)
	// MariaDB's numbers need not rise, so there a stream cannot tell which transactions to pass over.
	if mariaDB && found.GTID() != set.String() {
		return Location{}, dmerr.Binlog.New("no place in the binlog of %s has the GTID position %q; the nearest is %s with %q", s.Config.Addr(), gtids, found, found.GTID()).
			Fix("If the server is behind, let it catch up and run resume-task. Otherwise %s", copyAgain)
	}
	found.gtids = found.gtids.Merged(set)
	return found, nil
}

// AtTime returns the start of the first transaction that ran at or after a time, to the second, or
// the head if there is none yet.
func (s Source) AtTime(ctx context.Context, t time.Time) (Location, error) {
	clock, err := s.value(ctx, "SELECT UNIX_TIMESTAMP()")
	if err != nil {
		return Location{}, err
	}
	if now, _ := strconv.ParseInt(clock, 10, 64); t.Unix() > now {
		return Location{}, dmerr.Binlog.New("the start time %s is in the future of %s", t.Format(time.RFC3339), s.Config.Addr()).
			Fix("Give --start-time a time that has passed, and check its time zone.")
	}
	file, oldest, err := s.lastFile(ctx, func(_ *gtid.Set, created uint32) bool { return int64(created) < t.Unix() })
	if err != nil {
		return Location{}, err
	}
	if file == "" {
		if file = oldest; fileNumber(oldest) > 1 {
			return Location{}, dmerr.Binlog.New("the start time %s precedes %s, the oldest binlog file that %s still has", t.Format(time.RFC3339), oldest, s.Config.Addr()).
				Fix("Give --start-time a later time, or use task-mode: all.")
		}
	}
	return s.scanUntil(ctx, file, func(_ gtid.ID, ran uint32) bool { return int64(ran) >= t.Unix() })
}

// AtClock is AtTime for a time as an operator writes it: in RFC 3339, or in the server's time zone.
func (s Source) AtClock(ctx context.Context, text string) (Location, error) {
	if t, err := time.Parse(time.RFC3339, text); err == nil {
		return s.AtTime(ctx, t)
	}
	local, err := time.Parse(time.DateTime, strings.Replace(text, "T", " ", 1))
	if err != nil {
		return Location{}, dmerr.BadRequest.New("--start-time %q is not a time", text).
			Fix("Write it as 2006-01-02 15:04:05, in the upstream's time zone.")
	}
	var seconds float64
	if err := s.DB.QueryRowContext(ctx, "SELECT UNIX_TIMESTAMP(CONVERT_TZ(?, @@global.time_zone, '+00:00'))",
		local.Format(time.DateTime)).Scan(&seconds); err != nil {
		return Location{}, fmt.Errorf("reading %s in the time zone of %s: %w", text, s.Config.Addr(), err)
	}
	return s.AtTime(ctx, time.Unix(int64(seconds), 0))
}

// lastFile returns the newest file whose opening is early enough, or "", and the oldest of all.
func (s Source) lastFile(ctx context.Context, early func(before *gtid.Set, created uint32) bool) (last, oldest string, err error) {
	files, err := s.files(ctx)
	if err != nil {
		return "", "", err
	}
	for rest := files; len(rest) > 0; {
		middle, isEarly := len(rest)/2, false
		_, err := s.scan(ctx, rest[middle], func(r *reader) {
			r.onFileSet = func(_ *gtid.Set, created uint32) error {
				before, err := parseSet(r.at.GTID())
				if err != nil {
					return err
				}
				isEarly = early(before, created)
				return errFound
			}
		})
		switch {
		case err != nil:
			return "", "", err
		case isEarly:
			last, rest = rest[middle], rest[middle+1:]
		default:
			rest = rest[:middle]
		}
	}
	return last, files[0], nil
}

// scanUntil returns the start of the first transaction that matches, from a file on, or the head.
func (s Source) scanUntil(ctx context.Context, file string, match func(id gtid.ID, time uint32) bool) (Location, error) {
	return s.scan(ctx, file, func(r *reader) {
		r.onBegin = func(id gtid.ID, time uint32) error {
			if match(id, time) {
				return errFound
			}
			return nil
		}
	})
}

// scan reads from the start of a file until a hook that setup installs returns errFound, or to the
// head. It returns the last boundary.
func (s Source) scan(ctx context.Context, file string, setup func(*reader)) (Location, error) {
	mariaDB, err := s.isMariaDB(ctx)
	if err != nil {
		return Location{}, err
	}
	from, flags := NewLocation(0, file, firstOffset, ""), uint16(dumpEndsAtHead)
	if mariaDB {
		flags |= dumpAnnotations
	} else {
		purged, err := s.unlogged(ctx, file)
		if err != nil {
			return Location{}, err
		}
		from.gtids = gtid.NewTrail(purged)
	}
	d, err := s.startDump(ctx, from, 0, flags)
	if err != nil {
		return Location{}, err
	}
	r := newReader(from, func(Event) error { return nil })
	r.tracking = true
	setup(r)
	if err := s.read(ctx, d, r); !errors.Is(err, errFound) && !errors.Is(err, errHead) {
		return Location{}, err
	}
	return r.at, nil
}
