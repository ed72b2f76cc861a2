package wire

import (
	"compress/flate"
	"compress/zlib"
	"io"
	"strings"
)

// MaxEventSize is above the server's own limit for an event, and so for anything in one.
const MaxEventSize = 1<<30 + 1<<20

// Inflate expands what MariaDB has compressed, in an event or a column: a byte of flags that gives
// the width of the length, the length, and the stream. Memory grows with what the stream yields,
// never with what the length claims.
func Inflate(data string) (string, bool) {
	const lengthWidth, bare = 7, 8
	c := Cursor{Rest: data}
	flags := c.Byte()
	size := c.BigEndian(int(flags & lengthWidth))
	if c.Short || size > MaxEventSize {
		return "", false
	}
	var in io.Reader
	var err error
	if flags&bare != 0 {
		in = flate.NewReader(strings.NewReader(c.Rest))
	} else if in, err = zlib.NewReader(strings.NewReader(c.Rest)); err != nil {
		return "", false
	}
	var plain strings.Builder
	_, err = io.CopyN(&plain, in, int64(size))
	return plain.String(), err == nil
}
