// Package image decodes the row images of binlog events into values.
package image

import (
	"sync/atomic"

	"github.com/go-mysql-org/go-mysql/mysql"

	"github.com/shardmerge/dm/dm/internal/base/dmerr"
	"github.com/shardmerge/dm/dm/internal/source/binlog/wire"
	"github.com/shardmerge/dm/dm/internal/sql/schema"
)

// typeArray is the type of the hidden column behind a multi-valued index.
const typeArray = 20

// flagGeneratedKey marks a table whose first column is a generated invisible primary key.
const flagGeneratedKey = 1 << 2

// Optional fields of a table map.
const (
	fieldSignedness     = 1
	fieldDefaultCharset = 2
	fieldColumnCharsets = 3
)

// Server is what a layout needs to know of the server that wrote it.
type Server struct {
	MariaDB bool
	// Collations names the server's collations by number.
	Collations map[uint64]string
}

type signedness uint8

const (
	signUnknown signedness = iota
	signed
	unsigned
)

// column is one column as the binlog stores it.
type column struct {
	code byte
	// width counts the bytes of a value, or of a string's length, or a DECIMAL's digits.
	width int
	scale int
	// length is the most bytes that a CHAR or BINARY holds.
	length    int
	sign      signedness
	collation string // empty if the binlog does not say
}

// Layout is a table map: how a table's rows are stored in the events that follow it.
type Layout struct {
	Table schema.Name

	columns      []column
	generatedKey bool
	mariaDB      bool
	// err waits for Decode, so that a table that cannot be read stops no other.
	err    error
	cached atomic.Pointer[plan]
}

// ParseLayout reads a table map event from its flags on. It fails only if the table has no name.
func ParseLayout(body string, server Server) (*Layout, bool) {
	c := &wire.Cursor{Rest: body}
	l := &Layout{generatedKey: c.Uint(2)&flagGeneratedKey != 0 && !server.MariaDB, mariaDB: server.MariaDB}
	l.Table.Schema = c.Prefixed(1)
	c.Take(1)
	l.Table.Table = c.Prefixed(1)
	c.Take(1)
	if c.Short {
		return nil, false
	}

	codes := c.PackedString()
	meta := &wire.Cursor{Rest: c.PackedString()}
	l.columns = make([]column, len(codes))
	for i := range l.columns {
		var known bool
		if l.columns[i], known = readColumn(codes[i], meta); !known {
			l.err = dmerr.Binlog.New("column %d of %s has binlog type %d, which is not supported", i+1, l.Table, codes[i]).
				Fix("Give the column a standard, uncompressed type and copy the table again, or leave the table out with block-allow-list.")
			return l, true
		}
	}
	c.Take(bitmapBytes(len(codes))) // which columns are nullable
	for c.Rest != "" {
		l.readOptional(c.Byte(), &wire.Cursor{Rest: c.PackedString()}, server)
	}
	if c.Short || meta.Short {
		l.err = l.damaged()
	}
	return l, true
}

func readColumn(code byte, meta *wire.Cursor) (col column, known bool) {
	col.code = code
	switch code {
	case mysql.MYSQL_TYPE_TINY, mysql.MYSQL_TYPE_SHORT, mysql.MYSQL_TYPE_INT24, mysql.MYSQL_TYPE_LONG, mysql.MYSQL_TYPE_LONGLONG:
		col.width = integerBytes[code]
	case mysql.MYSQL_TYPE_YEAR, mysql.MYSQL_TYPE_DATE, mysql.MYSQL_TYPE_NULL,
		mysql.MYSQL_TYPE_TIME, mysql.MYSQL_TYPE_DATETIME, mysql.MYSQL_TYPE_TIMESTAMP:
	case mysql.MYSQL_TYPE_FLOAT, mysql.MYSQL_TYPE_DOUBLE, mysql.MYSQL_TYPE_BLOB, mysql.MYSQL_TYPE_JSON, mysql.MYSQL_TYPE_GEOMETRY:
		col.width = int(meta.Byte())
	case mysql.MYSQL_TYPE_NEWDECIMAL:
		col.width, col.scale = int(meta.Byte()), int(meta.Byte())
	case mysql.MYSQL_TYPE_TIME2, mysql.MYSQL_TYPE_DATETIME2, mysql.MYSQL_TYPE_TIMESTAMP2:
		col.scale = int(meta.Byte())
		return col, col.scale <= maxScale
	case mysql.MYSQL_TYPE_BIT:
		col.width = bitmapBytes(int(meta.Byte())) + int(meta.Byte())
	case mysql.MYSQL_TYPE_VARCHAR:
		col.width = lengthBytes(int(meta.Uint(2)))
	case mysql.MYSQL_TYPE_STRING:
		// The first byte is the real type, with the length's two high bits inverted into it.
		first, second := meta.Byte(), int(meta.Byte())
		col.code, col.width = first|0x30, second
		if col.code == mysql.MYSQL_TYPE_STRING {
			col.length = int(first&0x30^0x30)<<4 | second
			col.width = lengthBytes(col.length)
		}
	case typeArray:
		switch meta.Byte() {
		case mysql.MYSQL_TYPE_VARCHAR:
			meta.Take(3)
		case mysql.MYSQL_TYPE_NEWDECIMAL:
			meta.Take(2)
		case mysql.MYSQL_TYPE_TIME2, mysql.MYSQL_TYPE_DATETIME2, mysql.MYSQL_TYPE_TIMESTAMP2:
			meta.Take(1)
		}
		col.width = 4
	default:
		return col, false
	}
	return col, true
}

var integerBytes = map[byte]int{
	mysql.MYSQL_TYPE_TINY: 1, mysql.MYSQL_TYPE_SHORT: 2, mysql.MYSQL_TYPE_INT24: 3,
	mysql.MYSQL_TYPE_LONG: 4, mysql.MYSQL_TYPE_LONGLONG: 8,
}

func bitmapBytes(bits int) int { return (bits + 7) / 8 }

func lengthBytes(longest int) int {
	if longest > 255 {
		return 2
	}
	return 1
}

// readOptional takes in what binlog_row_metadata adds. Each field covers only some kinds of column.
func (l *Layout) readOptional(field byte, c *wire.Cursor, server Server) {
	switch field {
	case fieldSignedness:
		for i, col := range l.columnsOf(integers, decimals, floats, years) {
			if i/8 < len(c.Rest) {
				col.sign = signed + signedness(c.Rest[i/8]>>(7-i%8)&1)
			}
		}
	case fieldDefaultCharset, fieldColumnCharsets:
		columns := l.columnsOf(texts)
		if server.MariaDB {
			columns = l.columnsOf(texts, shapes)
		}
		if field == fieldColumnCharsets {
			for _, col := range columns {
				col.collation = server.Collations[c.Packed()]
			}
			return
		}
		usual := server.Collations[c.Packed()]
		for _, col := range columns {
			col.collation = usual
		}
		for c.Rest != "" {
			if i, number := c.Packed(), c.Packed(); i < uint64(len(columns)) {
				columns[i].collation = server.Collations[number]
			}
		}
	}
}

func (l *Layout) columnsOf(wanted ...family) []*column {
	var columns []*column
	for i := range l.columns {
		for _, f := range wanted {
			if families[l.columns[i].code] == f {
				columns = append(columns, &l.columns[i])
			}
		}
	}
	return columns
}

func (l *Layout) damaged() error {
	return dmerr.Binlog.New("a row event of %s is damaged", l.Table).
		Fix("Check the file with mysqlbinlog. If it is damaged on the source, copy the table again.")
}
