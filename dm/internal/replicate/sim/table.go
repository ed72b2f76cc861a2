package sim

import (
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/pingcap/tidb/pkg/parser/mysql"

	"github.com/shardmerge/dm/dm/internal/sql/schema"
)

// slot is the storage of one column of one table. It follows the column through ALTER TABLE, so what
// is checked by slots owes nothing to the lock's own identities of columns.
type slot struct{ born string }

// cells holds a row's values other than NULL.
type cells map[*slot]string

// record is a row. No two tables of a history use one id, but a table without a key may repeat it.
type record struct {
	id int
	cells
	// from is the source that the row came from.
	from *source
}

// table is a table in strict mode, upstream or on the target. It does not enforce unique indexes.
type table struct {
	def   *schema.Table
	slots []*slot
	rows  []*record
	// ghost is set while the table is an online schema change's copy.
	ghost *ghost
}

func newTable(def *schema.Table) *table {
	t := &table{def: def}
	for _, column := range def.Columns {
		t.slots = append(t.slots, &slot{column.Name})
	}
	return t
}

func keyed(def *schema.Table) bool { return def.Index("PRIMARY") >= 0 }

func sameColumns(a, b *schema.Table) bool {
	return slices.EqualFunc(a.Columns, b.Columns, schema.Column.Equal)
}

func (t *table) slot(name string) *slot {
	if at := t.def.Column(name); at >= 0 {
		return t.slots[at]
	}
	return nil
}

func (t *table) find(id int) *record {
	if at := slices.IndexFunc(t.rows, func(r *record) bool { return r.id == id }); at >= 0 {
		return t.rows[at]
	}
	return nil
}

func (t *table) remove(r *record) {
	t.rows = slices.DeleteFunc(t.rows, func(other *record) bool { return other == r })
}

func (t *table) ids() []int {
	ids := make([]int, len(t.rows))
	for i, r := range t.rows {
		ids[i] = r.id
	}
	slices.Sort(ids)
	return ids
}

// alter changes the table, unless a stored value would not fit.
func (t *table) alter(a schema.Alteration) error {
	slots := make([]*slot, len(a.Origin))
	for i, origin := range a.Origin {
		if origin == schema.NewColumn {
			slots[i] = &slot{a.After.Columns[i].Name}
			continue
		}
		slots[i] = t.slots[origin]
		for _, r := range t.rows {
			if err := admits(a.After.Columns[i], r.cells, slots[i]); err != nil {
				return err
			}
		}
	}
	for i, origin := range a.Origin {
		if value, ok := filling(a.After.Columns[i]); ok && origin == schema.NewColumn {
			for _, r := range t.rows {
				r.cells[slots[i]] = value
			}
		}
	}
	t.def, t.slots = a.After, slots
	return nil
}

// edited returns a row with the given values, where nil is NULL. A new row gets defaults for the rest.
func (t *table) edited(old *record, values map[*slot]*string) (cells, error) {
	r := cells{}
	if old != nil {
		maps.Copy(r, old.cells)
	}
	for i, column := range t.def.Columns {
		switch value, given := values[t.slots[i]]; {
		case value != nil:
			r[t.slots[i]] = *value
		case given:
			delete(r, t.slots[i])
		case old == nil && column.Default != "":
			r[t.slots[i]], _ = filling(column)
		}
		if err := admits(column, r, t.slots[i]); err != nil {
			return nil, err
		}
	}
	return r, nil
}

func (t *table) show(r *record) string {
	var shown []string
	for i, column := range t.def.Columns {
		value, ok := r.cells[t.slots[i]]
		if !ok {
			value = "NULL"
		} else if len(value) > 20 {
			value = fmt.Sprintf("<%d characters>", len(value))
		}
		shown = append(shown, column.Name+"="+value)
	}
	return strings.Join(shown, " ")
}

// filling is what existing rows get when the column is added.
func filling(column schema.Column) (value string, ok bool) {
	switch {
	case column.Default != "":
		return strings.Trim(column.Default, "'"), true
	case column.Nullable:
		return "", false
	case column.Collation != "":
		return "", true
	default:
		return "0", true
	}
}

// misfit is a value that the target has no place for.
type misfit struct {
	column        string
	null, missing bool
}

func (m *misfit) Error() string {
	switch {
	case m.missing:
		return "the target has no column " + m.column
	case m.null:
		return "column " + m.column + " cannot be NULL"
	}
	return "a value does not fit column " + m.column
}

func admits(column schema.Column, r cells, s *slot) error {
	value, given := r[s]
	if !given && column.Nullable || given && fits(column.Type, value) {
		return nil
	}
	return &misfit{column: column.Name, null: !given}
}

func fits(typ schema.Type, value string) bool {
	var err error
	switch typ.Code {
	case mysql.TypeVarchar, mysql.TypeString:
		return len(value) <= typ.Length
	case mysql.TypeLong:
		_, err = strconv.ParseInt(value, 10, 32)
	case mysql.TypeLonglong:
		_, err = strconv.ParseInt(value, 10, 64)
	case mysql.TypeDatetime:
		_, err = time.Parse(time.DateOnly, value)
	default:
	}
	return err == nil
}
