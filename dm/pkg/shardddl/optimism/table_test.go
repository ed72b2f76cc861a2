package optimism_test

import (
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/pingcap/tidb/pkg/parser/mysql"

	"github.com/shardmerge/dm/dm/internal/sql/ddl"
	"github.com/shardmerge/dm/dm/internal/sql/schema"
)

var defaults = schema.Defaults{Collation: "utf8mb4_unicode_ci", UTF8MB4: "utf8mb4_0900_ai_ci"}

// slot is the storage of one column of one model table. It follows the column through ALTER TABLE.
type slot struct{ born string }

// row holds a row's values other than NULL.
type row map[*slot]string

// table is a database table in strict mode, upstream or target. It does not enforce unique indexes.
type table struct {
	def   *schema.Table
	slots []*slot
	rows  map[int]row
}

func newTable(def *schema.Table) *table {
	t := &table{def: def, rows: map[int]row{}}
	for _, column := range def.Columns {
		t.slots = append(t.slots, &slot{column.Name})
	}
	return t
}

func parse(sql string) ddl.Statement {
	statements, err := ddl.Parse(sql, ddl.Session{})
	if err != nil || len(statements) != 1 {
		panic(fmt.Sprintf("%s: %d statements, %v", sql, len(statements), err))
	}
	return statements[0]
}

func define(body string) *schema.Table {
	def, err := parse("CREATE TABLE d.t " + body).Create(defaults)
	if err != nil {
		panic(err)
	}
	return def
}

func (t *table) slot(name string) *slot {
	if at := t.def.Column(name); at >= 0 {
		return t.slots[at]
	}
	return nil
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
		for _, id := range t.ids() {
			if err := admits(a.After.Columns[i], t.rows[id], slots[i]); err != nil {
				return err
			}
		}
	}
	for i, origin := range a.Origin {
		if value, ok := filling(a.After.Columns[i]); ok && origin == schema.NewColumn {
			for _, r := range t.rows {
				r[slots[i]] = value
			}
		}
	}
	t.def, t.slots = a.After, slots
	return nil
}

// write stores the given values of a row, where nil is NULL. A new row gets defaults for the rest.
func (t *table) write(id int, values map[*slot]*string) error {
	r, exists := maps.Clone(t.rows[id]), t.rows[id] != nil
	if !exists {
		r = row{}
	}
	for i, column := range t.def.Columns {
		value, given := values[t.slots[i]]
		switch {
		case value != nil:
			r[t.slots[i]] = *value
		case given:
			delete(r, t.slots[i])
		case !exists && column.Default != "":
			r[t.slots[i]], _ = filling(column)
		}
		if err := admits(column, r, t.slots[i]); err != nil {
			return err
		}
	}
	t.rows[id] = r
	return nil
}

func (t *table) ids() []int { return slices.Sorted(maps.Keys(t.rows)) }

func (t *table) show(id int) string {
	var cells []string
	for i, column := range t.def.Columns {
		value, ok := t.rows[id][t.slots[i]]
		if !ok {
			value = "NULL"
		} else if len(value) > 20 {
			value = fmt.Sprintf("<%d characters>", len(value))
		}
		cells = append(cells, column.Name+"="+value)
	}
	return strings.Join(cells, " ")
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

// misfit is a value that its column does not take.
type misfit struct {
	column string
	null   bool
}

func (m *misfit) Error() string {
	if m.null {
		return "column " + m.column + " cannot be NULL"
	}
	return "a value does not fit column " + m.column
}

func admits(column schema.Column, r row, s *slot) error {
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
