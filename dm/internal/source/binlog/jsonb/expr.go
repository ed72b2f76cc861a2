package jsonb

import (
	"encoding/hex"
	"fmt"
	"math"

	"github.com/go-mysql-org/go-mysql/mysql"

	"github.com/shardmerge/dm/dm/internal/source/binlog/wire"
)

// expr writes SQL of type JSON for a value that text has walked without finding damage. Strings are
// in hexadecimal, which reads the same in every SQL mode and connection character set.
func (w *writer) expr(n node) {
	plain := writer{room: math.MaxInt}
	switch plain.text(n, 0); {
	case !plain.typed:
		w.put("CAST(")
		w.utf8(string(plain.out))
		w.put(" AS JSON)")
	case n.isContainer():
		w.constructor(n)
	default:
		w.put("CAST(")
		w.opaque(n.data)
		w.put(" AS JSON)")
	}
}

func (w *writer) constructor(n node) {
	if n.isObject() {
		w.put("JSON_OBJECT(")
	} else {
		w.put("JSON_ARRAY(")
	}
	n.members(func(i int, key string, value node) {
		if i > 0 {
			w.put(", ")
		}
		if n.isObject() {
			w.utf8(key)
			w.put(", ")
		}
		w.expr(value)
	})
	w.put(")")
}

// opaque writes a value that a document holds in the form of one of MySQL's own types.
func (w *writer) opaque(data string) {
	c := wire.Cursor{Rest: data}
	code := c.Byte()
	c.Rest = sized(&c)
	switch code {
	case mysql.MYSQL_TYPE_DATE:
		w.out = fmt.Appendf(w.out, "CAST('%s' AS DATE)", wire.AppendPackedDate(nil, c.Int(8)))
	case mysql.MYSQL_TYPE_TIME:
		w.out = fmt.Appendf(w.out, "CAST('%s' AS TIME(6))", wire.AppendPackedTime(nil, c.Int(8), 6))
	case mysql.MYSQL_TYPE_DATETIME, mysql.MYSQL_TYPE_TIMESTAMP:
		// No expression has the type TIMESTAMP. In a document it prints and compares as a DATETIME.
		w.out = fmt.Appendf(w.out, "CAST('%s' AS DATETIME(6))", wire.AppendPackedDatetime(nil, c.Int(8), 6))
	case mysql.MYSQL_TYPE_VARCHAR, mysql.MYSQL_TYPE_VAR_STRING, mysql.MYSQL_TYPE_STRING, mysql.MYSQL_TYPE_TINY_BLOB,
		mysql.MYSQL_TYPE_BLOB, mysql.MYSQL_TYPE_MEDIUM_BLOB, mysql.MYSQL_TYPE_LONG_BLOB:
		w.put("JSON_EXTRACT(JSON_ARRAY(")
		w.hex(c.Rest)
		w.put("), '$[0]')")
	default:
		w.unfit = fmt.Sprintf("the JSON document holds a raw value of MySQL type %d, which no SQL expression can build", code)
	}
	w.damaged = w.damaged || c.Short
}

func (w *writer) utf8(s string) {
	w.put("CONVERT(")
	w.hex(s)
	w.put(" USING utf8mb4)")
}

func (w *writer) hex(s string) {
	w.out = append(hex.AppendEncode(append(w.out, "X'"...), []byte(s)), '\'')
}
