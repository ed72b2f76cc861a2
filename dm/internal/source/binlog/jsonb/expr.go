package jsonb

import (
	"encoding/json"
	"fmt"
	"maps"
	"math"
	"slices"
	"strconv"

	"github.com/go-mysql-org/go-mysql/mysql"

	"github.com/shardmerge/dm/dm/internal/source/binlog/wire"
	"github.com/shardmerge/dm/dm/internal/sql/row"
	"github.com/shardmerge/dm/dm/internal/sql/sqltext"
)

// Opaque is a value that a document holds in one of MySQL's own types, named by its number.
type Opaque struct {
	Code byte
	// Text is a date or time as MySQL prints it, or else the bytes.
	Text string
}

// Build returns a value of kind Expr or Unfit for a document. That is a tree as encoding/json
// decodes it with UseNumber, in which a leaf may also be an Opaque or a json.RawMessage.
func Build(document any) row.Value {
	var w writer
	w.expr(document)
	return w.value(row.Expr)
}

// expr writes SQL of type JSON.
func (w *writer) expr(tree any) {
	switch v := tree.(type) {
	case map[string]any:
		w.put("JSON_OBJECT(")
		for i, key := range slices.Sorted(maps.Keys(v)) {
			w.separate(i)
			w.out = append(sqltext.AppendString(w.out, key), ", "...)
			w.expr(v[key])
		}
		w.put(")")
	case []any:
		w.put("JSON_ARRAY(")
		for i, element := range v {
			w.separate(i)
			w.expr(element)
		}
		w.put(")")
	case Opaque:
		w.opaque(v)
	default:
		if text := w.leaf(v); fragile(text) {
			w.fragileExpr(text)
		} else {
			w.out = append(sqltext.AppendString(append(w.out, "CAST("...), text), " AS JSON)"...)
		}
	}
}

// leaf returns the text of a value that text can carry.
func (w *writer) leaf(value any) string {
	var text writer
	switch v := value.(type) {
	case json.RawMessage:
		return string(v)
	case string:
		text.quote(v)
	case bool:
		return strconv.FormatBool(v)
	case json.Number:
		_, signed := strconv.ParseInt(v.String(), 10, 64)
		if _, unsigned := strconv.ParseUint(v.String(), 10, 64); signed == nil || unsigned == nil {
			return v.String()
		}
		if text.decimal(v.String()); text.unfit != "" {
			w.unfit = text.unfit
		}
	default:
		return "null"
	}
	return string(text.out)
}

func (w *writer) opaque(v Opaque) {
	cast := func(as string) {
		w.out = fmt.Appendf(w.out, "CAST(CAST(%s AS %s) AS JSON)", sqltext.String(v.Text), as)
	}
	switch v.Code {
	case mysql.MYSQL_TYPE_DATE:
		cast("DATE")
	case mysql.MYSQL_TYPE_TIME:
		cast("TIME(6)")
	case mysql.MYSQL_TYPE_DATETIME, mysql.MYSQL_TYPE_TIMESTAMP:
		// No expression has the type TIMESTAMP. In a document it prints and compares as a DATETIME.
		cast("DATETIME(6)")
	case mysql.MYSQL_TYPE_VARCHAR, mysql.MYSQL_TYPE_VAR_STRING, mysql.MYSQL_TYPE_STRING, mysql.MYSQL_TYPE_TINY_BLOB,
		mysql.MYSQL_TYPE_BLOB, mysql.MYSQL_TYPE_MEDIUM_BLOB, mysql.MYSQL_TYPE_LONG_BLOB:
		w.out = fmt.Appendf(w.out, "JSON_EXTRACT(JSON_ARRAY(x'%x'), '$[0]')", v.Text)
	default:
		w.unfit = fmt.Sprintf("the JSON document holds a raw value of MySQL type %d, which no SQL expression can build", v.Code)
	}
}

// tree returns what Build takes, for a value that text has walked without finding damage.
func (w *writer) tree(n node) any {
	plain := writer{room: math.MaxInt}
	switch plain.text(n, 0); {
	case !plain.typed:
		return json.RawMessage(plain.out)
	case n.isObject():
		object := map[string]any{}
		n.members(func(_ int, key string, value node) { object[key] = w.tree(value) })
		return object
	case n.isContainer():
		var array []any
		n.members(func(_ int, _ string, value node) { array = append(array, w.tree(value)) })
		return array
	}
	c := wire.Cursor{Rest: n.data}
	v := Opaque{Code: c.Byte(), Text: sized(&c)}
	switch c.Rest = v.Text; v.Code {
	case mysql.MYSQL_TYPE_DATE:
		v.Text = string(wire.AppendPackedDate(nil, c.Int(8)))
	case mysql.MYSQL_TYPE_TIME:
		v.Text = string(wire.AppendPackedTime(nil, c.Int(8), 6))
	case mysql.MYSQL_TYPE_DATETIME, mysql.MYSQL_TYPE_TIMESTAMP:
		v.Text = string(wire.AppendPackedDatetime(nil, c.Int(8), 6))
	}
	w.damaged = w.damaged || c.Short
	return v
}
