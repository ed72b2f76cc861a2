package relay

import (
	"cmp"
	"context"
	"errors"
	"os"
	"time"

	"go.etcd.io/etcd/client/pkg/v3/fileutil"
	"go.uber.org/zap"

	"github.com/shardmerge/dm/dm/internal/base/dmerr"
	"github.com/shardmerge/dm/dm/internal/source/binlog"
	"github.com/shardmerge/dm/dm/internal/source/binlog/gtid"
)

const (
	flushBytes = 256 << 10
	// syncInterval bounds what a loss of power takes, which is then fetched again.
	syncInterval = time.Second
)

var errReset = errors.New("the upstream has another file of that name")

// writer adds to the end of the log over one connection.
type writer struct {
	*Log
	server string
	// segment is nil until a new one has its first file, and handle until the server has sent something.
	segment *segment
	file    *file
	handle  *os.File

	// at, created and trail are as of the end of unwritten.
	at        binlog.Place
	created   uint32
	trail     gtid.Trail
	unwritten []byte
	synced    time.Time
	dirty     bool
}

// copy writes a server's binlog from a place on, to the end of a segment or to a new one.
func (l *Log) copy(ctx context.Context, o Options, server string, s *segment, from binlog.Place) error {
	tail, err := o.Upstream.Tail(ctx, server, from)
	if err != nil {
		return err
	}
	defer tail.Close()
	w := &writer{Log: l, server: server, segment: s, at: from, trail: l.gtids}
	defer w.close()
	for {
		piece, err := tail.Next()
		if err != nil {
			// What has come may be all that anyone ever gets of it.
			return cmp.Or(w.flush(), err)
		}
		if err := w.take(piece); err != nil {
			return err
		}
		if len(w.unwritten) >= flushBytes || !tail.Waiting() {
			if err := w.flush(); err != nil {
				return err
			}
		}
	}
}

func (w *writer) take(piece binlog.Piece) error {
	before := w.at
	if w.at.Pass(piece); piece.Offset == 0 && piece.File == before.File && before.Created != w.at.Created {
		return errReset
	}
	if w.handle == nil || piece.File != w.file.name {
		if err := w.turnTo(piece.File); err != nil {
			return err
		}
	}
	if piece.Offset == 0 {
		return nil
	}
	w.created = cmp.Or(w.at.Created, before.Created)
	w.unwritten, w.trail = append(w.unwritten, piece.Bytes...), piece.Begun(w.trail)
	if w.at.File != w.file.name {
		// The next file is made at once, so that nothing of this one is asked of the server again.
		return w.turnTo(w.at.File)
	}
	return nil
}

// turnTo finishes the file that is open, if any, and goes on with the last one or a new one.
func (w *writer) turnTo(name string) error {
	if !fileName.MatchString(name) {
		return dmerr.Unsupported.New("the upstream names a binlog file %q", name).Fix("Give log_bin a plain name there, or do without a relay log.")
	}
	if w.handle != nil {
		if err := w.flush(); err != nil {
			return err
		}
		if err := w.close(); err != nil {
			return w.diskError(err)
		}
	}
	w.mu.Lock()
	s, f := w.segment, &file{name: name, size: uint64(len(binlog.Magic)), written: time.Now()}
	if s == nil {
		if s = (&segment{server: w.server, number: 1}); len(w.segments) > 0 {
			s.number = w.segments[len(w.segments)-1].number + 1
		}
	} else if s.last().name == name {
		f = s.last()
	}
	w.mu.Unlock()
	if err := w.open(s, f); err != nil {
		return w.diskError(err)
	}
	w.update(func() {
		if w.segment == nil {
			w.segments = append(w.segments, s)
		}
		if len(s.files) == 0 || s.last() != f {
			s.files = append(s.files, f)
		}
		if w.live == nil {
			w.logger.Info("writing the relay log", zap.String("dir", w.path(s, "")), zap.String("file", name), zap.Uint64("offset", f.size))
		}
		w.segment, w.file, w.live, w.starting = s, f, s, false
	})
	return nil
}

// open makes a file hold its sound part and no more, durably.
func (w *writer) open(s *segment, f *file) (err error) {
	if err := os.MkdirAll(w.path(s, ""), 0o700); err != nil {
		return err
	}
	if w.handle, err = os.OpenFile(w.path(s, f.name), os.O_WRONLY|os.O_CREATE, 0o600); err != nil {
		return err
	}
	if _, err := w.handle.WriteAt([]byte(binlog.Magic), 0); err != nil {
		return err
	}
	if err := w.handle.Truncate(int64(f.size)); err != nil {
		return err
	}
	dir, err := fileutil.OpenDir(w.path(s, ""))
	if err != nil {
		return err
	}
	return errors.Join(fileutil.Fsync(dir), dir.Close())
}

// flush writes what has come, and only then lets readers see it.
func (w *writer) flush() error {
	if w.file == nil {
		return nil
	}
	if len(w.unwritten) > 0 {
		if _, err := w.handle.WriteAt(w.unwritten, int64(w.file.size)); err != nil {
			_ = w.handle.Truncate(int64(w.file.size)) // The next attempt does so too.
			return w.diskError(err)
		}
		w.dirty = true
	}
	w.update(func() {
		if len(w.unwritten) > 0 {
			w.file.size, w.file.created, w.file.written, w.gtids = w.file.size+uint64(len(w.unwritten)), w.created, time.Now(), w.trail
		}
		// Only a write shows that a disk has room again.
		if len(w.unwritten) > 0 || !errors.As(w.failure, new(*os.PathError)) {
			w.failure = nil
		}
	})
	if w.unwritten = w.unwritten[:0]; cap(w.unwritten) > 4*flushBytes {
		w.unwritten = nil
	}
	if w.dirty && time.Since(w.synced) > syncInterval {
		if err := w.handle.Sync(); err != nil {
			return w.diskError(err)
		}
		w.dirty, w.synced = false, time.Now()
	}
	return nil
}

func (w *writer) close() error {
	if w.handle == nil {
		return nil
	}
	defer func() { w.handle = nil }()
	return errors.Join(w.handle.Sync(), w.handle.Close())
}
