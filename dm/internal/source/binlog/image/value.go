package image

import (
	"cmp"
	"fmt"
	"math"
	"math/bits"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/go-mysql-org/go-mysql/mysql"

	"github.com/shardmerge/dm/dm/internal/source/binlog/jsonb"
	"github.com/shardmerge/dm/dm/internal/source/binlog/wire"
	"github.com/shardmerge/dm/dm/internal/sql/row"
)

// value reads one value that is not NULL.
func (d *decoder) value(f *field) row.Value {
	text := d.scratch[:0]
	switch f.code {
	case mysql.MYSQL_TYPE_TINY, mysql.MYSQL_TYPE_SHORT, mysql.MYSQL_TYPE_INT24, mysql.MYSQL_TYPE_LONG, mysql.MYSQL_TYPE_LONGLONG:
		if f.sign == unsigned {
			return d.keep(row.Number, strconv.AppendUint(text, d.Uint(f.width), 10))
		}
		v := d.Int(f.width)
		if v < 0 && f.sign == signUnknown {
			return d.disagree(f, "has another integer type in the binlog, which does not say whether it is signed")
		}
		return d.keep(row.Number, strconv.AppendInt(text, v, 10))
	case mysql.MYSQL_TYPE_NEWDECIMAL:
		return d.keep(row.Number, d.AppendDecimal(text, f.width, f.scale))
	case mysql.MYSQL_TYPE_BIT:
		return d.keep(row.Number, strconv.AppendUint(text, d.BigEndian(f.width), 10))
	case mysql.MYSQL_TYPE_YEAR:
		year := d.Uint(1)
		if year != 0 {
			year += 1900
		}
		return d.keep(row.Number, strconv.AppendUint(text, year, 10))
	case mysql.MYSQL_TYPE_FLOAT:
		return d.keep(row.Float, strconv.AppendFloat(text, float64(math.Float32frombits(uint32(d.Uint(4)))), 'g', -1, 64))
	case mysql.MYSQL_TYPE_DOUBLE:
		return d.keep(row.Float, strconv.AppendFloat(text, math.Float64frombits(d.Uint(8)), 'g', -1, 64))
	case mysql.MYSQL_TYPE_VARCHAR, mysql.MYSQL_TYPE_STRING, mysql.MYSQL_TYPE_BLOB, mysql.MYSQL_TYPE_GEOMETRY, typeVector, typeArray:
		return d.str(f)
	case mysql.MYSQL_TYPE_ENUM:
		return d.enum(f)
	case mysql.MYSQL_TYPE_SET:
		return d.set(f)
	case mysql.MYSQL_TYPE_JSON:
		v, ok := jsonb.Decode(d.Prefixed(f.width))
		d.Short = d.Short || !ok
		return v
	case mysql.MYSQL_TYPE_NULL:
		return row.Value{}
	}
	return d.keep(row.Temporal, d.appendTemporal(text, f))
}

func (d *decoder) str(f *field) row.Value {
	s := d.Prefixed(f.width)
	if f.compressed {
		s = d.expand(s)
	}
	if f.asciiOnly && strings.ContainsFunc(s, func(r rune) bool { return r >= utf8.RuneSelf }) {
		return d.disagree(f, fmt.Sprintf("has %s in the binlog, and another character set in the schema", cmp.Or(f.collation, "characters of one size")))
	}
	if !f.padded || len(s) >= f.length {
		return row.Value{Kind: f.kind, Text: s}
	}
	// The binlog leaves out a BINARY's trailing zeros.
	return d.keep(f.kind, append(append(d.scratch[:0], s...), make([]byte, f.length-len(s))...))
}

// expand reads a COMPRESSED column's value. A short one is stored as it is, after a zero.
func (d *decoder) expand(stored string) string {
	if stored == "" || stored[0] == 0 {
		return strings.TrimPrefix(stored, "\x00")
	}
	plain, ok := wire.Inflate(stored)
	d.Short = d.Short || !ok
	return plain
}

func (d *decoder) enum(f *field) row.Value {
	switch number := d.Uint(f.width); {
	case number == 0 && slices.Contains(f.labels, ""):
		return row.NoLabel
	case number == 0:
		return row.Value{Kind: row.Text}
	case number > uint64(len(f.labels)):
		return d.disagree(f, fmt.Sprintf("holds label %d, and the schema lists %d", number, len(f.labels)))
	default:
		return row.Value{Kind: row.Text, Text: f.labels[number-1]}
	}
}

func (d *decoder) set(f *field) row.Value {
	members := d.Uint(f.width)
	if highest := bits.Len64(members); highest > len(f.labels) {
		return d.disagree(f, fmt.Sprintf("holds label %d, and the schema lists %d", highest, len(f.labels)))
	}
	text := d.scratch[:0]
	for ; members != 0; members &= members - 1 {
		// As in MySQL, an empty first label gets no comma after it.
		if len(text) > 0 {
			text = append(text, ',')
		}
		text = append(text, f.labels[bits.TrailingZeros64(members)]...)
	}
	return d.keep(row.Text, text)
}
