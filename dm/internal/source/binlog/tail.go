package binlog

import (
	"context"
	"errors"
	"io"

	"github.com/shardmerge/dm/dm/internal/base/dmerr"
)

// Tail reads the server's binlog as the pieces of its files, each once and with none left out.
type Tail struct {
	source Source
	link   *link
	// at follows what the server sends, which beyond 4 GiB begins before from.
	at, from Place
}

// Tail starts at a place in the binlog of the server with that Identity, and fails if another one
// answers. It lasts until ctx ends or it is closed.
func (s Source) Tail(ctx context.Context, server string, from Place) (*Tail, error) {
	return s.tail(ctx, server, from, s.ServerID, 0)
}

func (s Source) tail(ctx context.Context, server string, from Place, id uint32, flags uint16) (*Tail, error) {
	if isMariaIdentity(server) {
		flags |= dumpAnnotations
	}
	at := Location{File: from.File, Offset: from.Offset}
	l, err := s.dial(ctx, at, id, flags, server)
	if err != nil {
		return nil, err
	}
	return &Tail{source: s, link: l, at: Place{File: from.File, Offset: uint64(dumpOffset(at))}, from: from}, nil
}

// Close ends the connection.
func (t *Tail) Close() { t.link.close() }

// Waiting reports whether more has arrived already.
func (t *Tail) Waiting() bool { return t.link.in.Buffered() > 0 }

// Next waits for the next piece. A dmerr.Binlog says that the server does not have it.
func (t *Tail) Next() (Piece, error) {
	piece, err := t.next()
	if errors.Is(err, errHead) {
		err = io.EOF // the server is shutting down
	}
	if err != nil {
		return piece, t.source.lost(err, Location{File: t.at.File, Offset: t.at.Offset})
	}
	return piece, nil
}

func (t *Tail) next() (Piece, error) {
	for {
		event, err := t.link.next()
		if err != nil {
			return Piece{}, err
		}
		if len(event) < headerSize {
			return Piece{}, t.torn()
		}
		piece := Piece{File: t.at.File, Offset: t.at.Offset, Bytes: event}
		switch h := parseHeader(event); {
		case h.kind == typeHeartbeat || h.kind == typeHeartbeatV2:
			return Piece{File: t.at.File}, nil
		case h.kind == typeRotate && h.flags&flagMadeUp != 0:
			t.at.Pass(Piece{File: t.at.rotatesTo(event)})
			continue
		case h.kind == typeFormat && t.at.Offset > firstOffset:
			piece.Offset = 0
		case h.flags&flagMadeUp != 0 || h.kind == typeEncryption && h.end == 0:
			continue
		case !t.at.fits(event):
			return Piece{}, t.torn()
		case piece.File == t.from.File && piece.Offset < t.from.Offset:
			if t.at.Pass(piece); h.kind == typeFormat {
				return piece.Repeated(), nil
			}
			continue
		}
		t.at.Pass(piece)
		return piece, nil
	}
}

func (t *Tail) torn() error {
	return dmerr.Upstream.Wrap(ErrTorn, "%s has sent something else than the event at (%s, %d)", t.source.Config.Addr(), t.at.File, t.at.Offset).
		Fix("Check the file with mysqlbinlog. If it is sound, the server leaves out events, and its binlog can only be read without a relay log.")
}
