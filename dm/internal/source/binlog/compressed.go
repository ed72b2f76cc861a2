package binlog

import (
	"bytes"
	"errors"
	"io"

	"github.com/klauspost/compress/zstd"

	"github.com/shardmerge/dm/dm/internal/source/binlog/wire"
)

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

	var head [headerSize]byte
	// The buffer grows with what there is to read, not with what a header claims.
	var event bytes.Buffer
	for r.txn.open {
		if _, err := io.ReadFull(in, head[:]); errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return r.damaged()
		}
		h := parseHeader(head[:])
		if h.size < headerSize || h.size > wire.MaxEventSize || h.kind == typePayload {
			return r.damaged()
		}
		event.Reset()
		if _, err := io.CopyN(&event, in, int64(h.size-headerSize)); err != nil {
			return r.damaged()
		}
		if err := r.handle(h, event.Bytes()); err != nil {
			return err
		}
	}
	return nil
}
