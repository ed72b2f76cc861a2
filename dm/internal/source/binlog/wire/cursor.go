// Package wire reads the scalar encodings that binlog events, row images and binary JSON share.
package wire

// Cursor consumes a buffer from its front. A read past the end yields zero and sets Short, so a
// parser checks once, after its last read.
type Cursor struct {
	Rest  string
	Short bool
}

// Take returns the next n bytes, without copying them.
func (c *Cursor) Take(n int) string {
	if n < 0 || n > len(c.Rest) {
		c.Rest, c.Short = "", true
		return ""
	}
	taken := c.Rest[:n]
	c.Rest = c.Rest[n:]
	return taken
}

// Uint reads a little-endian integer of n bytes.
func (c *Cursor) Uint(n int) uint64 {
	var v uint64
	b := c.Take(n)
	for i := len(b) - 1; i >= 0; i-- {
		v = v<<8 | uint64(b[i])
	}
	return v
}

// Int reads a little-endian, two's complement integer of n bytes.
func (c *Cursor) Int(n int) int64 {
	unused := 64 - 8*n
	return int64(c.Uint(n)<<unused) >> unused
}

// BigEndian reads a big-endian integer of n bytes.
func (c *Cursor) BigEndian(n int) uint64 {
	var v uint64
	b := c.Take(n)
	for i := range len(b) {
		v = v<<8 | uint64(b[i])
	}
	return v
}

// Byte reads one byte.
func (c *Cursor) Byte() byte { return byte(c.Uint(1)) }

// Packed reads the client protocol's length-encoded integer.
func (c *Cursor) Packed() uint64 {
	switch first := c.Byte(); first {
	case 0xfc:
		return c.Uint(2)
	case 0xfd:
		return c.Uint(3)
	case 0xfe:
		return c.Uint(8)
	default:
		return uint64(first)
	}
}

// Prefixed reads a string that follows its length, a little-endian integer of n bytes.
func (c *Cursor) Prefixed(n int) string { return c.Take(int(c.Uint(n))) }

// PackedString reads a string that follows its length-encoded length.
func (c *Cursor) PackedString() string { return c.Take(int(c.Packed())) }
