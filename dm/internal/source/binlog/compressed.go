package binlog

import (
	"bytes"
	"compress/zlib"
	"errors"
	"io"
	"slices"
	"strings"

	"github.com/klauspost/compress/zstd"

	"github.com/shardmerge/dm/dm/internal/source/binlog/wire"
)

// maxEventSize is above the server's own limit. It keeps a damaged length from being allocated.
const maxEventSize = 1<<30 + 1<<20

// payload handles the events of a transaction that MySQL compressed, one at a time.
func (r *reader) payload(body []byte) error {
	const fieldEnd, fieldCompression, uncompressed, longestHeader = 0, 2, 255, 256
	c := wire.Cursor{Rest: string(body[:min(len(body), longestHeader)])}
	compressed, headerRoom := true, len(c.Rest)
	for field := c.Packed(); field != fieldEnd; field = c.Packed() {
		if value := (wire.Cursor{Rest: c.PackedString()}); field == fieldCompression {
			compressed = value.Packed() != uncompressed
		}
	}
	if c.Short {
		return r.damaged()
	}
	// A bytes.Buffer would be decompressed whole.
	var in io.Reader = bytes.NewReader(body[headerRoom-len(c.Rest):])
	if compressed {
		var err error
		if r.unzstd == nil {
			if r.unzstd, err = zstd.NewReader(nil, zstd.WithDecoderConcurrency(1)); err != nil {
				return err
			}
		}
		if err = r.unzstd.Reset(in); err != nil {
			return r.damaged()
		}
		in = r.unzstd
	}

	event := make([]byte, headerSize)
	for r.txn.open {
		if _, err := io.ReadFull(in, event[:headerSize]); errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return r.damaged()
		}
		h := parseHeader(event[:headerSize])
		if h.size < headerSize || h.size > maxEventSize || h.kind == typePayload {
			return r.damaged()
		}
		size := int(h.size - headerSize)
		event = slices.Grow(event[:0], size)[:size]
		if _, err := io.ReadFull(in, event); err != nil {
			return r.damaged()
		}
		if err := r.handle(h, event); err != nil {
			return err
		}
	}
	return nil
}

// inflate expands the compressed part of one of MariaDB's events: a byte that gives the width of
// the length, the length, and a zlib stream.
func inflate(data string) (string, bool) {
	c := wire.Cursor{Rest: data}
	size := c.BigEndian(int(c.Byte() & 7))
	in, err := zlib.NewReader(strings.NewReader(c.Rest))
	if err != nil || size > maxEventSize {
		return "", false
	}
	plain := make([]byte, size)
	_, err = io.ReadFull(in, plain)
	return string(plain), err == nil
}
