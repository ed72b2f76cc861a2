package shards

import (
	"fmt"
	"slices"
	"strings"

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

// Widen fits a shard into a table, which is a target or stands in for one. Nothing shrinks.
func Widen(table, shard *schema.Table) Fit {
	fit := Fit{Widened: table.Clone()}
	for i, have := range table.Columns {
		if shard.Column(have.Name) < 0 && required(have) {
			fit.allowNull(i, "the shard has no such column")
		}
	}
	for _, column := range shard.Columns {
		switch i := table.Column(column.Name); {
		case column.Generated != "":
			// Its values are not copied.
		case i < 0:
			column.AutoIncrement = false
			column.Nullable = column.Nullable || required(column)
			fit.Widened.Columns = append(fit.Widened.Columns, column)
			fit.Changes = append(fit.Changes, fmt.Sprintf("column %s is missing", schema.Quote(column.Name)))
		case table.Columns[i].Generated != "":
			fit.Conflicts = append(fit.Conflicts,
				fmt.Sprintf("column %s is generated, but the shard stores values in it", schema.Quote(column.Name)))
		default:
			fit.hold(i, column)
		}
	}
	return fit
}

// required reports whether an INSERT must name the column.
func required(c schema.Column) bool {
	return !c.Nullable && c.Default == "" && c.Generated == "" && !c.AutoIncrement && !c.AutoRandom
}

func (f *Fit) hold(i int, need schema.Column) {
	have := &f.Widened.Columns[i]
	if !schema.Holds(*have, need) {
		difference := fmt.Sprintf("column %s is %s, and the shard's is %s",
			schema.Quote(have.Name), describe(*have), describe(need))
		wide, ok := join(*have, need)
		if !ok {
			f.Conflicts = append(f.Conflicts, difference)
			return
		}
		*have = wide
		f.Changes = append(f.Changes, difference)
	}
	if need.Nullable && !have.Nullable {
		f.allowNull(i, "the shard's may be NULL")
	}
}

func (f *Fit) allowNull(i int, why string) {
	column := &f.Widened.Columns[i]
	difference := fmt.Sprintf("column %s is NOT NULL, and %s", schema.Quote(column.Name), why)
	inPrimaryKey := slices.ContainsFunc(f.Widened.Indexes, func(ix schema.Index) bool {
		return ix.Kind == schema.PrimaryKey && slices.ContainsFunc(ix.Parts, func(p schema.IndexPart) bool {
			return strings.EqualFold(p.Column, column.Name)
		})
	})
	if inPrimaryKey {
		f.Conflicts = append(f.Conflicts, difference+", but it is part of the primary key")
		return
	}
	column.Nullable = true
	f.Changes = append(f.Changes, difference)
}

// join returns have, changed as little as it takes to hold the values of both columns.
func join(have, need schema.Column) (schema.Column, bool) {
	types := []schema.Type{have.Type, need.Type}
	if joined, ok := schema.JoinTypes(have.Type, need.Type); ok {
		types = []schema.Type{have.Type, joined, need.Type}
	}
	collations := []string{have.Collation, need.Collation}
	if ClassOf(have) == Text && ClassOf(need) == Text {
		// The same characters may take more bytes in the other's character set, or be in neither.
		types = append(types, schema.Type{Code: mysql.TypeMediumBlob}, schema.Type{Code: mysql.TypeLongBlob})
		collations = append(collations, "utf8mb4_bin")
	}
	for _, collation := range collations {
		for _, typ := range types {
			wide := have
			wide.Type, wide.Collation = typ, collation
			// A change between text and anything else would convert the values already stored.
			sameFamily := (collation == "") == (have.Collation == "") && (collation == "") == (need.Collation == "")
			if sameFamily && schema.Holds(wide, have) && schema.Holds(wide, need) {
				return wide, true
			}
		}
	}
	return have, false
}

func describe(c schema.Column) string {
	if c.Collation == "" {
		return c.Type.String()
	}
	return c.Type.String() + " in " + schema.Charset(c.Collation)
}

// RowKey returns the columns of a key that tells the table's rows apart: the primary key, or else
// a unique index on NOT NULL columns. It is nil for a keyless table.
func RowKey(t *schema.Table) []string {
	var key []string
	for _, ix := range t.Keys() {
		var columns []string
		for _, part := range ix.Parts {
			if i := t.Column(part.Column); part.Expr == "" && i >= 0 && !t.Columns[i].Nullable {
				columns = append(columns, t.Columns[i].Name)
			}
		}
		if len(columns) == len(ix.Parts) && (key == nil || ix.Kind == schema.PrimaryKey) {
			key = columns
		}
	}
	return key
}
