package snapshot

import (
	"database/sql"
	"strings"
	"unsafe"

	"github.com/shardmerge/dm/dm/internal/db/shards"
	"github.com/shardmerge/dm/dm/internal/source/binlog/jsonb"
	"github.com/shardmerge/dm/dm/internal/sql/row"
	"github.com/shardmerge/dm/dm/internal/sql/schema"
)

// decoder turns a table's rows, read with no conversion of character sets, into values.
type decoder struct {
	selection string
	into      []any
	fields    []*field
}

type field struct {
	kind  row.Kind
	value sql.RawBytes
	// strings is set for a JSON document that its text does not describe. See jsonStrings.
	strings sql.RawBytes
}

var kinds = map[shards.Class]row.Kind{
	shards.Bytes: row.Bytes, shards.Text: row.Text, shards.Enum: row.Text, shards.Set: row.Text,
	shards.Integer: row.Number, shards.Decimal: row.Number, shards.Bit: row.Number,
	shards.Float: row.Float, shards.Temporal: row.Temporal, shards.JSON: row.JSON,
}

func newDecoder(t *schema.Table, tag string) *decoder {
	d := &decoder{}
	var selection []string
	add := func(kind row.Kind, expr string) *field {
		f := &field{kind: kind}
		d.fields, d.into, selection = append(d.fields, f), append(d.into, &f.value), append(selection, expr)
		return f
	}
	for _, column := range t.Columns {
		class, expr := shards.ClassOf(column), shards.Select(column)
		if class == shards.Enum || class == shards.Set {
			expr = "CONVERT(" + expr + " USING utf8mb4)"
		}
		if f := add(kinds[class], expr); class == shards.JSON {
			d.into, selection = append(d.into, &f.strings), append(selection, jsonStrings(schema.Quote(column.Name)))
		}
	}
	if tag != "" {
		add(row.Text, tag)
	}
	d.selection = strings.Join(selection, ", ")
	return d
}

// scan returns the current row, and the memory that it takes.
func (d *decoder) scan(rows *sql.Rows) (row.Row, int, error) {
	if err := rows.Scan(d.into...); err != nil {
		return nil, 0, err
	}
	// One string backs all the values.
	var backing strings.Builder
	size := 0
	for _, f := range d.fields {
		size += len(f.value)
	}
	backing.Grow(size)
	r := make(row.Row, len(d.fields))
	for i, f := range d.fields {
		switch {
		case f.value == nil:
		case f.strings != nil:
			tree, err := jsonTree(f.value, f.strings)
			if r[i] = jsonb.Build(tree); err != nil {
				r[i] = row.Value{Kind: row.Unfit, Text: err.Error()}
			}
		default:
			value := f.value
			// ZEROFILL pads a number, and the year 0 has four digits.
			for f.kind == row.Number && len(value) > 1 && value[0] == '0' && value[1] != '.' {
				value = value[1:]
			}
			backing.Write(value)
			r[i] = row.Value{Kind: f.kind, Text: backing.String()[backing.Len()-len(value):]}
		}
	}
	return r, size + len(r)*int(unsafe.Sizeof(row.Value{})), nil
}
