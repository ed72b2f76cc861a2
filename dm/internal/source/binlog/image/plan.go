package image

import (
	"fmt"
	"slices"
	"strings"

	"github.com/go-mysql-org/go-mysql/mysql"

	"github.com/shardmerge/dm/dm/internal/base/dmerr"
	"github.com/shardmerge/dm/dm/internal/sql/row"
	"github.com/shardmerge/dm/dm/internal/sql/schema"
)

// family groups the types whose values read alike. Its text names it in messages.
type family string

const (
	integers   family = "an integer"
	decimals   family = "a DECIMAL"
	floats     family = "a FLOAT or DOUBLE"
	bitFields  family = "a BIT"
	years      family = "a YEAR"
	dates      family = "a DATE"
	times      family = "a TIME"
	datetimes  family = "a DATETIME"
	timestamps family = "a TIMESTAMP"
	texts      family = "a string"
	enums      family = "an ENUM"
	sets       family = "a SET"
	documents  family = "JSON"
	shapes     family = "a geometry"
	vectors    family = "a VECTOR"
)

// families serves the binlog's type codes and the schema's, which share one numbering.
var families = [256]family{
	mysql.MYSQL_TYPE_TINY: integers, mysql.MYSQL_TYPE_SHORT: integers, mysql.MYSQL_TYPE_INT24: integers,
	mysql.MYSQL_TYPE_LONG: integers, mysql.MYSQL_TYPE_LONGLONG: integers,
	mysql.MYSQL_TYPE_NEWDECIMAL: decimals, mysql.MYSQL_TYPE_FLOAT: floats, mysql.MYSQL_TYPE_DOUBLE: floats,
	mysql.MYSQL_TYPE_BIT: bitFields, mysql.MYSQL_TYPE_YEAR: years, mysql.MYSQL_TYPE_DATE: dates,
	mysql.MYSQL_TYPE_TIME: times, mysql.MYSQL_TYPE_TIME2: times,
	mysql.MYSQL_TYPE_DATETIME: datetimes, mysql.MYSQL_TYPE_DATETIME2: datetimes,
	mysql.MYSQL_TYPE_TIMESTAMP: timestamps, mysql.MYSQL_TYPE_TIMESTAMP2: timestamps,
	mysql.MYSQL_TYPE_VARCHAR: texts, mysql.MYSQL_TYPE_VAR_STRING: texts, mysql.MYSQL_TYPE_STRING: texts,
	mysql.MYSQL_TYPE_TINY_BLOB: texts, mysql.MYSQL_TYPE_BLOB: texts,
	mysql.MYSQL_TYPE_MEDIUM_BLOB: texts, mysql.MYSQL_TYPE_LONG_BLOB: texts,
	mysql.MYSQL_TYPE_ENUM: enums, mysql.MYSQL_TYPE_SET: sets,
	mysql.MYSQL_TYPE_JSON: documents, mysql.MYSQL_TYPE_GEOMETRY: shapes, typeVector: vectors,
}

// field says how to read one stored column.
type field struct {
	column
	// position is the column's place in the schema, or hidden.
	position int
	// kind, padded and asciiOnly apply to strings. asciiOnly is set where the binlog and the schema
	// name different character sets, which agree on nothing else.
	kind      row.Kind
	padded    bool
	asciiOnly bool
}

const hidden = -1

// plan is a layout matched with a schema.
type plan struct {
	table  *schema.Table
	fields []field
}

func (l *Layout) plan(t *schema.Table) (*plan, error) {
	if p := l.cached.Load(); p != nil && p.table == t {
		return p, nil
	}
	if l.err != nil {
		return nil, l.err
	}
	leading := 0
	if l.generatedKey && (len(t.Columns) == 0 || !strings.EqualFold(t.Columns[0].Name, "my_row_id")) {
		leading = 1
	}
	if extra := len(l.columns) - leading - len(t.Columns); extra < 0 || extra > l.indexColumns(t) {
		return nil, l.mismatch("its rows have %d columns, and the schema has %d", len(l.columns)-leading, len(t.Columns))
	}
	p := &plan{table: t, fields: make([]field, len(l.columns))}
	for i, stored := range l.columns {
		f := &p.fields[i]
		f.column, f.position = stored, i-leading
		if f.position < 0 || f.position >= len(t.Columns) {
			f.position = hidden
		} else if problem := f.match(t.Columns[f.position], l.mariaDB); problem != "" {
			return nil, l.mismatch("column %s %s", schema.Quote(t.Columns[f.position].Name), problem)
		}
	}
	l.cached.Store(p)
	return p, nil
}

// indexColumns counts the hidden columns that t's indexes put after the visible ones: in MySQL one
// for each expression, in MariaDB a hash for each unique key that is too long for a B-tree.
func (l *Layout) indexColumns(t *schema.Table) int {
	const longestKey = 3072 / 4 // in characters of utf8mb4
	count := 0
	for _, index := range t.Indexes {
		length := 0
		for _, part := range index.Parts {
			at := slices.IndexFunc(t.Columns, func(c schema.Column) bool { return strings.EqualFold(c.Name, part.Column) })
			switch {
			case part.Expr != "":
				count++
			case part.Prefix > 0 || at < 0:
				length += part.Prefix
			case isBlob(t.Columns[at].Type.Code):
				length += longestKey + 1
			default:
				length += t.Columns[at].Type.Length
			}
		}
		if l.mariaDB && index.Kind == schema.UniqueIndex && length > longestKey {
			count++
		}
	}
	return count
}

func isBlob(code byte) bool {
	return code >= mysql.MYSQL_TYPE_TINY_BLOB && code <= mysql.MYSQL_TYPE_BLOB
}

func (l *Layout) mismatch(format string, args ...any) error {
	return dmerr.SchemaMismatch.New("the binlog disagrees with the tracked schema of %s: %s", l.Table, fmt.Sprintf(format, args...)).
		Fix("Give the table's definition at this binlog position with `binlog-schema update`, then run resume-task.")
}
