package relay

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"slices"
	"time"

	"github.com/shirou/gopsutil/v3/disk"
	"go.uber.org/zap"

	"github.com/shardmerge/dm/dm/internal/base/dmerr"
	"github.com/shardmerge/dm/dm/internal/base/guard"
	"github.com/shardmerge/dm/dm/internal/source/binlog"
)

// Files go oldest first, so that what stays has no gap. The last one always stays.

// entry is a file with its segment, as it was when the log was listed.
type entry struct {
	segment *segment
	file
}

func (l *Log) list() (all []entry) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, s := range l.segments {
		for _, f := range s.files {
			all = append(all, entry{s, *f})
		}
	}
	return all
}

// spare counts the files at the start of a list that nobody needs, and returns the need that ends them.
func spare(all []entry, needs []Need) (count int, first Need) {
	count = max(len(all)-1, 0)
	for _, need := range needs {
		i := slices.IndexFunc(all, func(e entry) bool {
			return (need.Server == "" || need.Server == e.segment.server) && e.number() >= binlog.FileNumber(need.At.File)
		})
		// A task that has yet to follow a switch of primary may need any file of the new one.
		if i < 0 && len(all) > 0 && need.Server != all[len(all)-1].segment.server {
			i = max(0, slices.IndexFunc(all, func(e entry) bool { return e.segment == all[len(all)-1].segment }))
		}
		if i >= 0 && i < count {
			count, first = i, need
		}
	}
	return count, first
}

// PurgeBefore deletes the files before one of a segment, which is the last unless it is named. It
// deletes none if one of them is needed.
func (l *Log) PurgeBefore(needs []Need, segment, name string) (int, error) {
	all := l.list()
	if segment == "" && len(all) > 0 {
		segment = all[len(all)-1].segment.name()
	}
	end := slices.IndexFunc(all, func(e entry) bool { return e.segment.name() == segment && e.name == name })
	if end < 0 {
		return 0, dmerr.BadRequest.New("the relay log has no file %q in %q", name, segment).Fix("`query-status` shows its first and its last file.")
	}
	if count, need := spare(all, needs); count < end {
		return 0, dmerr.BadRequest.New("task %q needs the relay log from %s on, so nothing is purged", need.Task, all[count].name).
			Fix("Purge up to that file. To free the rest, let the task and its held shards catch up, or stop it.")
	}
	return l.remove(all[:end], func(entry) bool { return true })
}

// PurgeOlder deletes the files that nobody needs and that were last written before a time.
func (l *Log) PurgeOlder(needs []Need, t time.Time) (int, error) {
	all := l.list()
	count, _ := spare(all, needs)
	return l.remove(all[:count], func(e entry) bool { return e.written.Before(t) })
}

// remove deletes files for as long as they are due.
func (l *Log) remove(some []entry, due func(entry) bool) (removed int, err error) {
	for _, e := range some {
		if !due(e) {
			break
		}
		s := e.segment
		if err := os.Remove(l.path(s, e.name)); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return removed, l.diskError(err)
		}
		l.update(func() {
			if s.files = slices.DeleteFunc(s.files, func(f *file) bool { return f.name == e.name }); len(s.files) == 0 {
				l.segments = slices.DeleteFunc(l.segments, func(other *segment) bool { return other == s })
				_ = os.Remove(l.path(s, "")) // It stays if someone has put other files there.
			}
		})
		l.logger.Info("relay file purged", zap.String("file", l.path(s, e.name)))
		removed++
	}
	return removed, nil
}

// forget deletes all files of a server, which nobody can read on from.
func (l *Log) forget(server string) error {
	l.update(func() { l.live = nil })
	_, err := l.remove(slices.DeleteFunc(l.list(), func(e entry) bool { return e.segment.server != server }), func(entry) bool { return true })
	return err
}

// purgeOnSchedule follows the source's purge settings, also at once when a write has failed.
func (l *Log) purgeOnSchedule(ctx context.Context, o Options, cramped <-chan struct{}) {
	if o.Source.Purge.Interval <= 0 {
		return
	}
	ticker := time.NewTicker(time.Duration(o.Source.Purge.Interval) * time.Second)
	defer ticker.Stop()
	for {
		select {
		case <-ticker.C:
		case <-cramped:
		case <-ctx.Done():
			return
		}
		if err := guard.Call(l.logger, func() error { return l.purgeDue(ctx, o) }); err != nil && ctx.Err() == nil {
			l.logger.Warn("cannot purge the relay log", zap.Error(err))
		}
	}
}

func (l *Log) purgeDue(ctx context.Context, o Options) error {
	policy := o.Source.Purge
	due := func(e entry) bool {
		if policy.Expires > 0 && time.Since(e.written) > time.Duration(policy.Expires)*time.Hour {
			return true
		}
		usage, err := disk.Usage(l.dir)
		return err == nil && int64(usage.Free>>30) < policy.RemainSpace
	}
	all := l.list()
	if len(all) < 2 || !due(all[0]) {
		return nil
	}
	needs, err := o.Needs(ctx)
	if err != nil {
		return err
	}
	count, _ := spare(all, needs)
	_, err = l.remove(all[:count], due)
	return err
}
