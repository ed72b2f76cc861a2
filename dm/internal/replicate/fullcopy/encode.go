package fullcopy

import (
	"database/sql"
	"fmt"
	"strings"
	"unsafe"

	"github.com/shardmerge/dm/dm/internal/db/shards"
	"github.com/shardmerge/dm/dm/internal/sql/row"
	"github.com/shardmerge/dm/dm/internal/sql/schema"
	"github.com/shardmerge/dm/dm/internal/sql/sqltext"
)

// encoder turns a table's rows, read with no conversion of character sets, into the literals that
// the same values would get on their way from the binlog.
type encoder struct {
	selection string
	into      []any
	fields    []*field
	tidb      bool
}

type field struct {
	column *schema.Column
	kind   row.Kind
	value  sql.RawBytes
	// strings is set for a JSON document that its text does not describe. See jsonStrings.
	strings sql.RawBytes
}

var kinds = map[shards.Class]row.Kind{
	shards.Bytes: row.Bytes, shards.Text: row.Text, shards.Enum: row.Text, shards.Set: row.Text,
	shards.Integer: row.Number, shards.Decimal: row.Number, shards.Bit: row.Number,
	shards.Float: row.Float, shards.Temporal: row.Temporal, shards.JSON: row.JSON,
}

// stored returns the columns whose values are copied.
func stored(t *schema.Table) []*schema.Column {
	var columns []*schema.Column
	for i := range t.Columns {
		if t.Columns[i].Generated == "" {
			columns = append(columns, &t.Columns[i])
		}
	}
	return columns
}

func newEncoder(t *schema.Table, tidb bool) *encoder {
	e := &encoder{tidb: tidb}
	var selection []string
	for _, column := range stored(t) {
		class, expr := shards.ClassOf(*column), shards.Select(*column)
		f := &field{column: column, kind: kinds[class]}
		e.fields, e.into = append(e.fields, f), append(e.into, &f.value)
		switch class {
		case shards.Enum, shards.Set:
			expr = "CONVERT(" + expr + " USING utf8mb4)"
		case shards.JSON:
			expr += ", " + jsonStrings(expr)
			e.into = append(e.into, &f.strings)
		}
		selection = append(selection, expr)
	}
	e.selection = strings.Join(selection, ", ")
	return e
}

// appendRow appends the row that was last scanned, in parentheses.
func (e *encoder) appendRow(text []byte) ([]byte, error) {
	separator := byte('(')
	for _, f := range e.fields {
		// The string is not kept, and copying a large value would double its memory.
		value := row.Value{Kind: f.kind, Text: unsafe.String(unsafe.SliceData(f.value), len(f.value))}
		var err error
		switch {
		case f.value == nil:
			value.Kind = row.Null
		case f.strings != nil:
			value.Kind = row.Expr
			value.Text, err = jsonExpr(f.value, f.strings)
		}
		if err == nil {
			text, err = sqltext.Append(append(text, separator), value, f.column, e.tidb)
		}
		if err != nil {
			return nil, fmt.Errorf("column %s: %w", schema.Quote(f.column.Name), err)
		}
		separator = ','
	}
	return append(text, ')'), nil
}
