package relay

import (
	"bufio"
	"context"
	"errors"
	"io"
	"os"
	"slices"
	"time"

	"github.com/shardmerge/dm/dm/internal/source/binlog"
)

const (
	// startPatience covers the reading of the last file, which may be a gigabyte.
	startPatience = 30 * time.Second
	// lagPatience is how far behind a reader the log may be and still serve it from the start.
	lagPatience = time.Second
)

// Await implements binlog.Relay.
func (l *Log) Await(ctx context.Context, server string, at binlog.Place) {
	wanted := binlog.NewLocation(0, at.File, at.Offset, "").Point()
	for began := time.Now(); ; {
		l.mu.Lock()
		patience, changed := time.Duration(0), l.watch()
		switch s := l.live; {
		case l.starting:
			patience = startPatience
		case s != nil && s.server == server && binlog.NewLocation(0, s.last().name, s.last().size, "").Point().Before(wanted):
			patience = lagPatience
		}
		l.mu.Unlock()
		if time.Since(began) >= patience {
			return
		}
		select {
		case <-changed:
		case <-time.After(patience - time.Since(began)):
		case <-ctx.Done():
			return
		}
	}
}

// Open implements binlog.Relay.
func (l *Log) Open(server string, at binlog.Place, purged bool) binlog.Copy {
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, s := range slices.Backward(l.segments) {
		f := s.find(at.File)
		if s.server != server || f == nil || at.Offset > f.size {
			continue
		}
		if _, err := l.ahead(s, new(at)); errors.Is(err, io.EOF) {
			continue
		}
		if at.Created == 0 && (s == l.live || purged) || at.Created != 0 && at.Created == f.created {
			return &cursor{log: l, segment: s, at: at}
		}
	}
	return nil
}

// Files implements binlog.Relay.
func (l *Log) Files(server string, upTo uint32) (names []string) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, s := range slices.Backward(l.segments) {
		if s.server == server && s.last().number() >= upTo && (names == nil || s.files[0].number() < binlog.FileNumber(names[0])) {
			names = names[:0]
			for _, f := range s.files {
				names = append(names, f.name)
			}
		}
	}
	return names
}

// Former implements binlog.Relay.
func (l *Log) Former(present string, at binlog.Location) string {
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, s := range slices.Backward(l.segments) {
		if f := s.find(at.File); s.server != present && f != nil && f.created == at.Created && at.Offset < f.size {
			return s.server
		}
	}
	return ""
}

// Keeps implements binlog.Relay.
func (l *Log) Keeps(name string) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.live != nil && slices.ContainsFunc(l.segments, func(s *segment) bool {
		// An earlier segment of the same server ends at a gap.
		return (s == l.live || s.server != l.live.server) && s.find(name) != nil
	})
}

// cursor reads one segment.
type cursor struct {
	log     *Log
	segment *segment
	at      binlog.Place
	buffer  []byte
	changed <-chan struct{}

	// name is the file that is open, if any.
	name   string
	window window
	in     *bufio.Reader
}

// window reads a file up to a limit that moves. Bytes beyond it may yet be cut off and written again.
type window struct {
	handle        *os.File
	offset, limit uint64
}

func (w *window) Read(into []byte) (int, error) {
	if w.offset >= w.limit {
		return 0, io.ErrUnexpectedEOF
	}
	n, err := w.handle.ReadAt(into[:min(uint64(len(into)), w.limit-w.offset)], int64(w.offset))
	if w.offset += uint64(n); errors.Is(err, io.EOF) {
		err = io.ErrUnexpectedEOF // someone has cut the file
	}
	return n, err
}

func (c *cursor) Next() (binlog.Piece, error) {
	if c.name != c.at.File || c.at.Offset >= c.window.limit {
		size, err := c.look()
		if err != nil {
			return binlog.Piece{}, err
		}
		if c.window.limit = size; c.name != c.at.File {
			return c.open()
		}
	}
	piece, err := c.at.Read(c.in, c.window.limit-c.at.Offset, &c.buffer)
	if err == nil {
		c.at.Pass(piece)
	}
	return piece, err
}

// ahead moves a place to the file that has its next event, and returns that file's size. It fails as
// Next does, and needs mu.
func (l *Log) ahead(s *segment, at *binlog.Place) (uint64, error) {
	for f := s.find(at.File); f != nil && l.lock != nil; f = s.find(at.File) {
		if at.Offset < f.size {
			return f.size, nil
		}
		// A server that stops or crashes names no next file.
		next := s.from(f.number() + 1)
		if next == nil || next.number() != f.number()+1 {
			break
		}
		at.Pass(binlog.Piece{File: next.name})
	}
	if l.live != s || binlog.FileNumber(at.File) < s.last().number() {
		return 0, io.EOF
	}
	return 0, binlog.ErrLevel
}

func (c *cursor) look() (uint64, error) {
	c.log.mu.Lock()
	defer c.log.mu.Unlock()
	c.changed = c.log.watch()
	return c.log.ahead(c.segment, &c.at)
}

// open returns the file's first event, which tells how the others are to be read.
func (c *cursor) open() (piece binlog.Piece, err error) {
	c.Close()
	if c.window.handle, err = os.Open(c.log.path(c.segment, c.at.File)); err != nil {
		return piece, err
	}
	start := binlog.Start(c.at.File)
	c.name, c.window.offset = c.at.File, start.Offset
	if piece, err = start.Read(&c.window, c.window.limit-start.Offset, &c.buffer); err != nil {
		return piece, err
	}
	if c.at.Offset > start.Offset {
		piece = piece.Repeated()
	}
	c.at.Pass(piece)
	c.window.offset, c.in = c.at.Offset, bufio.NewReaderSize(&c.window, readBuffer)
	return piece, nil
}

func (c *cursor) Wait(ctx context.Context) error {
	select {
	case <-c.changed:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

func (c *cursor) Close() {
	if c.window.handle != nil {
		_ = c.window.handle.Close()
		c.window.handle = nil
	}
}
