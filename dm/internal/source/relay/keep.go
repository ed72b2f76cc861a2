package relay

import (
	"context"
	"errors"
	"os"
	"slices"
	"sync"
	"time"

	"go.uber.org/zap"

	"github.com/shardmerge/dm/dm/internal/base/dmerr"
	"github.com/shardmerge/dm/dm/internal/base/guard"
	"github.com/shardmerge/dm/dm/internal/config"
	"github.com/shardmerge/dm/dm/internal/db/dbconn"
	"github.com/shardmerge/dm/dm/internal/source/binlog"
)

const firstPause, longestPause = 100 * time.Millisecond, 3 * time.Second

// Need is the earliest place in the binlog that a task may have to read from.
type Need struct {
	Task string
	// Server is empty if it is not known whose binlog At is in, and At is zero if the place is not known either.
	Server string
	At     binlog.Location
}

// Options is what keeps a log.
type Options struct {
	Source *config.Source
	// Upstream has no Relay.
	Upstream binlog.Source
	// Paused has the log read and purged, but not written.
	Paused bool
	Needs  func(context.Context) ([]Need, error)
}

// Keep writes and purges the log until ctx ends. It tries again after every failure. Calls must not overlap.
func (l *Log) Keep(ctx context.Context, o Options) {
	var purging sync.WaitGroup
	defer purging.Wait()
	cramped := make(chan struct{}, 1)
	purging.Go(func() { l.purgeOnSchedule(ctx, o, cramped) })
	for pause := firstPause; ; pause = min(2*pause, longestPause) {
		began := time.Now()
		err := guard.Call(l.logger, func() error {
			if err := l.load(); err != nil || o.Paused {
				return err
			}
			return l.write(ctx, o)
		})
		if ctx.Err() != nil {
			err = nil
		}
		if before := l.Status().Failure; err != nil && (before == nil || before.Error() != err.Error()) {
			l.logger.Warn("the relay log stands still, and is tried again", zap.Error(err))
		}
		if l.update(func() { l.live, l.starting, l.failure = nil, false, err }); err == nil {
			return
		}
		if errors.As(err, new(*os.PathError)) && len(cramped) == 0 {
			cramped <- struct{}{}
		}
		if time.Since(began) > longestPause {
			pause = firstPause
		}
		select {
		case <-time.After(pause):
		case <-ctx.Done():
			l.update(func() { l.failure = nil })
			return
		}
	}
}

// write copies the binlog of the server that now has the source's address, until that fails.
func (l *Log) write(ctx context.Context, o Options) error {
	server, err := o.Upstream.Identity(ctx)
	if err != nil {
		return err
	}
	files, err := o.Upstream.OwnFiles(ctx)
	if err != nil {
		return err
	}
	s, end := l.lastOf(server)
	if s == nil {
		first, err := l.firstFile(ctx, o, server, files)
		if err != nil {
			return err
		}
		return l.copy(ctx, o, server, nil, binlog.Start(first))
	}
	number := binlog.FileNumber(end.File)
	if err = checkSame(ctx, o.Upstream, files, end); err == nil {
		err = l.copy(ctx, o, server, s, end)
	}
	switch {
	case errors.Is(err, errReset):
		l.logger.Warn("the upstream's binlog was reset, so the relay log starts again")
		if err := l.forget(server); err != nil {
			return err
		}
		return l.copy(ctx, o, server, nil, binlog.Start(files[0]))
	case !isLost(err) || l.Status().Writing:
		return err
	}
	// The server has purged the rest, or has lost the end of that file in a crash.
	next := slices.IndexFunc(files, func(name string) bool { return binlog.FileNumber(name) > number })
	if next < 0 {
		return err
	}
	l.logger.Warn("the relay log has a gap", zap.String("after", end.File), zap.String("until", files[next]), zap.Error(err))
	return l.copy(ctx, o, server, nil, binlog.Start(files[next]))
}

// checkSame fails with errReset if the server's files are not those that the log has followed up to a place.
func checkSame(ctx context.Context, upstream binlog.Source, files []string, end binlog.Place) error {
	if binlog.FileNumber(files[len(files)-1]) < binlog.FileNumber(end.File) {
		return errReset
	}
	if end.Created == 0 || !slices.Contains(files, end.File) {
		return nil
	}
	theirs, err := upstream.Stamp(ctx, binlog.Location{File: end.File})
	if err == nil && theirs.Created != end.Created {
		return errReset
	}
	return err
}

func isLost(err error) bool { return dmerr.Binlog.Has(err) && !dbconn.Transient(err) }

// lastOf returns the last segment and its end, if it is that server's.
func (l *Log) lastOf(server string) (*segment, binlog.Place) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if len(l.segments) == 0 || l.segments[len(l.segments)-1].server != server {
		return nil, binlog.Place{}
	}
	s := l.segments[len(l.segments)-1]
	return s, binlog.Place{File: s.last().name, Offset: s.last().size, Created: s.last().created}
}

// firstFile chooses among a server's files the one to begin with: the earliest that a task needs or
// that the source's file names, or else the latest. A file is always copied from its start.
func (l *Log) firstFile(ctx context.Context, o Options, server string, files []string) (string, error) {
	needs, err := o.Needs(ctx)
	if err != nil {
		return "", err
	}
	if l.Status().First == "" {
		needs = append(needs, Need{At: binlog.NewLocation(0, o.Source.RelayBinlogName, 0, o.Source.RelayBinlogGTID)})
	}
	first := len(files) - 1
	for _, need := range needs {
		at := need.At
		switch byName := at.File != "" && (need.Server == server || need.Server == "" && (at.GTID() == "" || !o.Source.EnableGTID)); {
		case byName:
		case at.GTID() == "":
			continue
		default:
			// What the server has purged leaves its oldest file as the nearest.
			if at, err = o.Upstream.Locate(ctx, at.GTID()); err != nil && !isLost(err) {
				return "", err
			}
		}
		for first > 0 && binlog.FileNumber(files[first]) > binlog.FileNumber(at.File) {
			first--
		}
	}
	return files[first], nil
}
