// Package relay keeps a copy of a source's binlog on this machine, as ordinary binlog files.
//
// It is a cache. Whoever reads it goes to the upstream for what it lacks, so nothing here may fail a
// task. What it must never do is serve other bytes than the upstream's.
package relay

import (
	"bufio"
	"cmp"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"sync"
	"time"

	"github.com/cenkalti/backoff/v4"
	"go.etcd.io/etcd/client/pkg/v3/fileutil"
	"go.uber.org/zap"

	"github.com/shardmerge/dm/dm/internal/base/dmerr"
	"github.com/shardmerge/dm/dm/internal/source/binlog"
	"github.com/shardmerge/dm/dm/internal/source/binlog/gtid"
)

const (
	lockFile   = "lock"
	readBuffer = 64 << 10
)

// Log is the relay log in one directory. It is safe for concurrent use.
type Log struct {
	dir    string
	logger *zap.Logger

	mu sync.Mutex
	// lock is nil until the directory has been read.
	lock     *fileutil.LockedFile
	segments []*segment
	// live is the last segment while its server is connected and it is being written.
	live *segment
	// starting is set until the first attempt to write has succeeded or failed.
	starting bool
	failure  error
	gtids    gtid.Trail
	// changed closes when any of the above does. It is nil while nobody waits.
	changed chan struct{}
}

// segment is a directory with an unbroken run of one server's files. All but its last file are whole.
// Another server, or a gap, begins another segment.
type segment struct {
	server string
	number int
	files  []*file
}

type file struct {
	name string
	// size ends at a whole event. What lies beyond it on disk is not read.
	size    uint64
	created uint32
	written time.Time
}

var (
	segmentName = regexp.MustCompile(`^([0-9a-z-]+)\.([0-9]{6,9})$`)
	// fileName keeps a name that a server gives from leading out of its directory.
	fileName = regexp.MustCompile(`^[^/\\\x00]+\.[0-9]{6,10}$`)
)

func (s *segment) name() string { return fmt.Sprintf("%s.%06d", s.server, s.number) }

func (s *segment) last() *file { return s.files[len(s.files)-1] }

// find returns the file of that name, or nil.
func (s *segment) find(name string) *file {
	if f := s.from(binlog.FileNumber(name)); f != nil && f.name == name {
		return f
	}
	return nil
}

// from returns the first file with at least that number, or nil.
func (s *segment) from(number uint32) *file {
	i, _ := slices.BinarySearchFunc(s.files, number, func(f *file, number uint32) int { return cmp.Compare(f.number(), number) })
	if i == len(s.files) {
		return nil
	}
	return s.files[i]
}

func (f *file) number() uint32 { return binlog.FileNumber(f.name) }

// New returns the log in a directory. It does no I/O before Keep.
func New(dir string, logger *zap.Logger) *Log { return &Log{dir: dir, logger: logger, starting: true} }

// Dir returns the log's directory.
func (l *Log) Dir() string { return l.dir }

func (l *Log) path(s *segment, name string) string { return filepath.Join(l.dir, s.name(), name) }

// update makes a change, and wakes those who wait for one.
func (l *Log) update(change func()) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if change(); l.changed != nil {
		close(l.changed)
		l.changed = nil
	}
}

// watch needs mu.
func (l *Log) watch() <-chan struct{} {
	if l.changed == nil {
		l.changed = make(chan struct{})
	}
	return l.changed
}

// Close frees the directory, once Keep has returned. Readers go on from the upstream.
func (l *Log) Close() {
	l.update(func() {
		if l.lock != nil {
			_ = l.lock.Close()
		}
		l.lock, l.segments, l.starting = nil, nil, false
	})
}

// load takes the directory and reads it, unless that has been done. Only Keep calls it.
func (l *Log) load() error {
	if l.lock != nil {
		return nil
	}
	if err := os.MkdirAll(l.dir, 0o700); err != nil {
		return l.diskError(err)
	}
	// A predecessor on this machine takes a moment to let go.
	lock, err := backoff.RetryWithData(func() (*fileutil.LockedFile, error) {
		return fileutil.TryLockFile(filepath.Join(l.dir, lockFile), os.O_WRONLY|os.O_CREATE, 0o600)
	}, backoff.WithMaxRetries(backoff.NewConstantBackOff(firstPause), 10))
	if errors.Is(err, fileutil.ErrLocked) {
		return dmerr.BadConfig.New("another worker keeps a relay log in %s", l.dir).Fix("Give each worker on this machine its own --relay-dir.")
	} else if err != nil {
		return l.diskError(err)
	}
	segments, gtids, err := l.readSegments()
	if err != nil {
		_ = lock.Close()
		return l.diskError(err)
	}
	l.update(func() { l.lock, l.segments, l.gtids = lock, segments, gtids })
	return nil
}

func (l *Log) diskError(cause error) error {
	return dmerr.BadConfig.Wrap(cause, "cannot keep the relay log in %s", l.dir).
		Fix("Free space on that disk, as with `purge-relay`, or check its permissions. The relay log then goes on by itself, and tasks read the upstream meanwhile.")
}

func (l *Log) readSegments() (segments []*segment, gtids gtid.Trail, err error) {
	entries, err := os.ReadDir(l.dir)
	if err != nil {
		return nil, gtids, err
	}
	for _, entry := range entries {
		if parts := segmentName.FindStringSubmatch(entry.Name()); parts != nil && entry.IsDir() {
			number, _ := strconv.Atoi(parts[2])
			s := &segment{server: parts[1], number: number}
			if err := l.readFiles(s); err != nil {
				return nil, gtids, err
			}
			segments = append(segments, s)
		}
	}
	segments = slices.DeleteFunc(segments, func(s *segment) bool { return len(s.files) == 0 })
	slices.SortFunc(segments, func(a, b *segment) int { return cmp.Compare(a.number, b.number) })
	if len(segments) > 0 {
		// Only the file that was being written can be torn: each is synced before the next is made.
		s := segments[len(segments)-1]
		gtids, err = l.measure(s, s.last(), true)
	}
	return segments, gtids, err
}

func (l *Log) readFiles(s *segment) error {
	entries, err := os.ReadDir(l.path(s, ""))
	if err != nil {
		return err
	}
	for _, entry := range entries {
		info, err := entry.Info()
		if err != nil {
			return err
		}
		if fileName.MatchString(entry.Name()) && info.Mode().IsRegular() {
			s.files = append(s.files, &file{name: entry.Name(), size: uint64(info.Size()), written: info.ModTime()})
		}
	}
	slices.SortFunc(s.files, func(a, b *file) int { return cmp.Compare(a.number(), b.number()) })
	for _, f := range s.files {
		if _, err := l.measure(s, f, false); err != nil {
			return err
		}
	}
	return nil
}

// measure reads when a file was begun. With whole it reads on, and cuts its size back to its last sound event.
func (l *Log) measure(s *segment, f *file, whole bool) (gtids gtid.Trail, err error) {
	handle, err := os.Open(l.path(s, f.name))
	if err != nil {
		return gtids, err
	}
	defer func() { _ = handle.Close() }()
	at := binlog.Start(f.name)
	end, size := at.Offset, max(f.size, at.Offset)
	in := bufio.NewReaderSize(io.NewSectionReader(handle, int64(end), int64(size-end)), readBuffer)
	for buffer := []byte(nil); at.File == f.name && (whole || f.created == 0); {
		piece, err := at.Read(in, size-end, &buffer)
		if errors.Is(err, binlog.ErrTorn) {
			break
		} else if err != nil {
			return gtids, err
		}
		at.Pass(piece)
		f.created, end, gtids = cmp.Or(f.created, at.Created), end+uint64(len(piece.Bytes)), piece.Begun(gtids)
	}
	if whole && end != f.size {
		l.logger.Warn("the relay log has a torn end, which is fetched again", zap.String("file", f.name), zap.Uint64("sound", end), zap.Uint64("size", f.size))
		f.size = end
	}
	return gtids, nil
}

// Status is how far a log has come.
type Status struct {
	// Segment and End are empty before the first file.
	Segment string
	End     binlog.Location
	// First is the oldest file, and Bytes the size of all.
	First string
	Bytes int64
	// Starting is set until the first attempt to write is over. Failure is why the last one has failed.
	Starting, Writing bool
	Failure           error
}

// Status returns the log's state.
func (l *Log) Status() Status {
	l.mu.Lock()
	defer l.mu.Unlock()
	status := Status{Starting: l.starting, Writing: l.live != nil, Failure: l.failure}
	for _, s := range l.segments {
		status.Segment, status.End = s.name(), binlog.NewLocation(0, s.last().name, s.last().size, l.gtids.String())
		for _, f := range s.files {
			status.First, status.Bytes = cmp.Or(status.First, f.name), status.Bytes+int64(f.size)
		}
	}
	return status
}
