package gtid

import (
	"encoding/hex"
	"math/bits"
	"strconv"
	"strings"

	"github.com/shardmerge/dm/dm/internal/source/binlog/wire"
)

// The readers in this file leave it to the caller to check the cursor for a short read.

const uuidBytes = 16

func mysqlOrigin(uuid, tag string) string {
	var room [uuidBytes]byte
	copy(room[:], uuid)
	text := make([]byte, 0, 2*uuidLength)
	from := 0
	for _, to := range [...]int{4, 6, 8, 10, uuidBytes} {
		if from > 0 {
			text = append(text, '-')
		}
		text, from = hex.AppendEncode(text, room[from:to]), to
	}
	if tag != "" {
		text = append(append(text, ':'), strings.ToLower(tag)...)
	}
	return string(text)
}

func mariaOrigin(domain, server uint64) string {
	return strconv.FormatUint(domain, 10) + "-" + strconv.FormatUint(server, 10)
}

// ReadMySQL reads the body of MySQL's GTID event.
func ReadMySQL(c *wire.Cursor) ID {
	c.Take(1) // flags
	return ID{mysqlOrigin(c.Take(uuidBytes), ""), c.Uint(8)}
}

// ReadTagged reads the body of MySQL's tagged GTID event: a header of three numbers, then numbered
// fields, of which the first four are the flags, the UUID, the number and the tag.
func ReadTagged(c *wire.Cursor) ID {
	for range 3 {
		varint(c)
	}
	field := func(number uint64) {
		if varint(c) != number {
			c.Short = true
		}
	}
	field(0)
	varint(c)
	field(1)
	var uuid [uuidBytes]byte
	for i := range uuid {
		uuid[i] = byte(varint(c))
	}
	field(2)
	number := varint(c) >> 1 // the low bit is the sign
	field(3)
	return ID{mysqlOrigin(string(uuid[:]), c.Take(int(varint(c)))), number}
}

// varint reads an integer whose first byte counts the bytes after it in its trailing one bits.
func varint(c *wire.Cursor) uint64 {
	first := c.Byte()
	more := bits.TrailingZeros8(^first)
	if more == 8 {
		return c.Uint(more)
	}
	return (c.Uint(more)<<8 | uint64(first)) >> (more + 1)
}

// ReadMariaDB reads the identifier that opens MariaDB's GTID event. Its flags come next.
func ReadMariaDB(c *wire.Cursor, server uint32) ID {
	number := c.Uint(8)
	return ID{mariaOrigin(c.Uint(4), uint64(server)), number}
}

// ReadPrevious reads the set that opens each of MySQL's binlog files.
func ReadPrevious(c *wire.Cursor) *Set {
	count := c.Uint(8)
	// A set with tags has a format number in the count's first and last bytes.
	tagged := count>>56 == 1
	if tagged {
		count = count << 8 >> 16
	}
	s := &Set{}
	for ; count > 0 && !c.Short; count-- {
		uuid, tag := c.Take(uuidBytes), ""
		if tagged {
			tag = c.Take(int(varint(c)))
		}
		origin := mysqlOrigin(uuid, tag)
		for spans := c.Uint(8); spans > 0 && !c.Short; spans-- {
			s.add(origin, span{c.Uint(8), c.Uint(8) - 1})
		}
	}
	return s
}

// ReadList reads the list that opens each of MariaDB's binlog files. It has an entry for each
// server of each domain, the most recent last.
func ReadList(c *wire.Cursor) *Set {
	const countBits = 28
	s := &Set{}
	for count := c.Uint(4) & (1<<countBits - 1); count > 0 && !c.Short; count-- {
		origin := mariaOrigin(c.Uint(4), c.Uint(4))
		number := c.Uint(8)
		s.add(origin, span{number, number})
	}
	return s
}
