package merge

import (
	"fmt"
	"slices"

	"github.com/pingcap/tidb/pkg/parser/mysql"

	"github.com/shardmerge/dm/dm/internal/sql/schema"
)

// Fit is what a table needs in order to take every row of a shard unchanged.
type Fit struct {
	// Widened is the table after the Changes. Columns keep their places, and new ones come last.
	Widened *schema.Table
	// Changes describes the differences that widening mends.
	Changes []string
	// Conflicts describes the differences that it cannot mend.
	Conflicts []string
}

// Widen fits a shard into a table, which is a target or stands in for one, matching columns by name.
// Nothing shrinks. Unlike a lock, which can wait for the shards to agree, it may change a collation.
func Widen(table, shard *schema.Table) Fit {
	fit := Fit{Widened: table.Clone()}
	target := NewTarget(fit.Widened).view()
	for _, id := range target.order {
		if have := target.columns[id]; shard.Column(have.Name) < 0 {
			fit.allowNull(target, id, nil, "the shard has no such column")
		}
	}
	var missing []schema.Column
	for _, column := range shard.Columns {
		switch id := target.named(column.Name); {
		case column.Generated != "":
			// Its values are not copied.
		case id == 0:
			column.Nullable, column.AutoIncrement = column.Nullable || !omittable(&column), false
			missing = append(missing, column)
			fit.note(true, "column %s is missing", schema.Quote(column.Name))
		case target.columns[id].Generated != "":
			fit.note(false, "column %s is generated, but the shard stores values in it", schema.Quote(column.Name))
		case fit.hold(target.columns[id], column):
			fit.allowNull(target, id, &column, "the shard's may be NULL")
		}
	}
	fit.Widened.Columns = append(fit.Widened.Columns, missing...)
	return fit
}

func (f *Fit) note(mended bool, format string, args ...any) {
	if mended {
		f.Changes = append(f.Changes, fmt.Sprintf(format, args...))
	} else {
		f.Conflicts = append(f.Conflicts, fmt.Sprintf(format, args...))
	}
}

func (f *Fit) hold(have *schema.Column, need schema.Column) bool {
	if schema.Holds(*have, need) {
		return true
	}
	wide, ok := Join(*have, need)
	f.note(ok, "column %s is %s, and the shard's is %s", schema.Quote(have.Name), typeText(*have), typeText(need))
	*have = wide
	return ok
}

func (f *Fit) allowNull(target *view, id ColumnID, own *schema.Column, why string) {
	needed, ok := target.allowNull(id, own)
	if !ok {
		why += ", but it is part of the primary key"
	}
	if needed {
		f.note(ok, "column %s is NOT NULL, and %s", schema.Quote(target.columns[id].Name), why)
	}
}

// allowNull makes a column nullable if a shard's rows need that, and it can be. own is nil if the
// shard lacks the column.
func (v *view) allowNull(id ColumnID, own *schema.Column) (needed, ok bool) {
	column := v.columns[id]
	needed = own == nil && !omittable(column) && !column.AutoIncrement || own != nil && own.Nullable && !column.Nullable
	if ok = !slices.Contains(v.indexes[primaryKey].columns, id); needed && ok {
		column.Nullable = true
	}
	return needed, ok
}

// Join returns have, with its type and collation changed as little as it takes to hold the values of
// both columns. If nothing does without converting the values, it returns have and false.
func Join(have, need schema.Column) (schema.Column, bool) {
	types, collations := []schema.Type{have.Type}, []string{have.Collation, need.Collation}
	if joined := have; widenColumnAttr(&joined, &need, Type) {
		types = append(types, joined.Type)
	}
	types = append(types, need.Type)
	if freeText(have) && freeText(need) {
		// The same characters may take more bytes in the other's character set, or be in neither.
		types = append(types, schema.Type{Code: mysql.TypeMediumBlob}, schema.Type{Code: mysql.TypeLongBlob})
		collations = append(collations, "utf8mb4_bin")
	}
	if (have.Collation == "") != (need.Collation == "") {
		return have, false
	}
	for _, collation := range collations {
		for _, typ := range types {
			wide := have
			if wide.Type, wide.Collation = typ, collation; schema.Holds(wide, have) && schema.Holds(wide, need) {
				return wide, true
			}
		}
	}
	return have, false
}

func freeText(c schema.Column) bool {
	return c.Type.HoldsText() && len(c.Type.Elems) == 0 && c.Collation != "binary"
}

func typeText(c schema.Column) string {
	if c.Collation == "" {
		return c.Type.String()
	}
	return c.Type.String() + " in " + schema.Charset(c.Collation)
}
