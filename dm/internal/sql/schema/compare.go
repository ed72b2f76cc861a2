package schema

import (
	"cmp"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"slices"
	"strings"
)

// Clone returns a copy that shares nothing with t.
func (t *Table) Clone() *Table {
	if t == nil {
		return nil
	}
	u := *t
	u.Columns, u.Indexes = slices.Clone(t.Columns), slices.Clone(t.Indexes)
	for i := range u.Columns {
		u.Columns[i].Type.Elems = slices.Clone(u.Columns[i].Type.Elems)
	}
	for i := range u.Indexes {
		u.Indexes[i].Parts = slices.Clone(u.Indexes[i].Parts)
	}
	return &u
}

// Equal reports whether two tables are the same but for the order of their indexes.
func (t *Table) Equal(u *Table) bool {
	if t == nil || u == nil || t == u {
		return t == u
	}
	return t.Collation == u.Collation && t.Comment == u.Comment &&
		slices.EqualFunc(t.Columns, u.Columns, Column.Equal) &&
		slices.EqualFunc(sortedIndexes(t.Indexes), sortedIndexes(u.Indexes), Index.Equal)
}

// Equal reports whether two columns are defined alike.
func (c Column) Equal(d Column) bool {
	return c.Name == d.Name && c.Type.Equal(d.Type) && c.Collation == d.Collation && c.Nullable == d.Nullable &&
		c.Default == d.Default && c.OnUpdate == d.OnUpdate && c.AutoIncrement == d.AutoIncrement &&
		c.Generated == d.Generated && c.Stored == d.Stored && c.Comment == d.Comment && c.Invisible == d.Invisible
}

// Equal reports whether two types agree in every field.
func (ty Type) Equal(other Type) bool {
	return ty.Code == other.Code && ty.Length == other.Length && ty.Scale == other.Scale &&
		ty.Unsigned == other.Unsigned && ty.Zerofill == other.Zerofill && ty.Width == other.Width &&
		ty.Binary == other.Binary && slices.Equal(ty.Elems, other.Elems)
}

// Equal reports whether two indexes agree in every field.
func (ix Index) Equal(other Index) bool {
	return ix.Name == other.Name && ix.Kind == other.Kind && slices.Equal(ix.Parts, other.Parts) &&
		ix.Invisible == other.Invisible && ix.Comment == other.Comment
}

// Hash returns 32 hexadecimal digits that are the same for tables that agree in every field, whatever
// the order of their indexes.
func (t *Table) Hash() string {
	ordered := *t
	ordered.Indexes = sortedIndexes(t.Indexes)
	encoded, _ := json.Marshal(ordered) // strings, numbers and lists always encode
	sum := sha256.Sum256(encoded)
	return hex.EncodeToString(sum[:16])
}

// Column returns the position of a column, whatever the case of its name, or -1.
func (t *Table) Column(name string) int {
	return slices.IndexFunc(t.Columns, func(c Column) bool { return strings.EqualFold(c.Name, name) })
}

// Index returns the position of an index, whatever the case of its name, or -1.
func (t *Table) Index(name string) int {
	return slices.IndexFunc(t.Indexes, func(ix Index) bool { return strings.EqualFold(ix.Name, name) })
}

// Keys returns the primary key and then the unique indexes.
func (t *Table) Keys() []Index {
	return slices.DeleteFunc(sortedIndexes(t.Indexes), func(ix Index) bool {
		return ix.Kind != PrimaryKey && ix.Kind != UniqueIndex
	})
}

var indexOrder = []IndexKind{PrimaryKey, UniqueIndex, PlainIndex, FulltextIndex, SpatialIndex}

func sortedIndexes(indexes []Index) []Index {
	return slices.SortedFunc(slices.Values(indexes), func(a, b Index) int {
		return cmp.Or(slices.Index(indexOrder, a.Kind)-slices.Index(indexOrder, b.Kind), cmp.Compare(a.Name, b.Name))
	})
}

// Unchanged returns the alteration that leaves t as it is.
func Unchanged(t *Table) Alteration {
	origin := make([]int, len(t.Columns))
	for i := range origin {
		origin[i] = i
	}
	return Alteration{After: t, Origin: origin}
}

// Then returns the outcome of a followed by b, which starts from a.After.
func (a Alteration) Then(b Alteration) Alteration {
	origin := slices.Clone(b.Origin)
	for i, middle := range origin {
		if middle != NewColumn {
			origin[i] = a.Origin[middle]
		}
	}
	return Alteration{After: b.After, Origin: origin}
}
