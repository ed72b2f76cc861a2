package merge

import (
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/shardmerge/dm/dm/internal/sql/schema"
)

// view is a table addressed by facet. A clone of the target's view is the draft of the next target.
type view struct {
	collation, comment string
	order              []ColumnID
	columns            map[ColumnID]*schema.Column
	// indexes holds the primary key under primaryKey, and the others under their identity.
	indexes map[string]keyedIndex
}

const primaryKey = "primary"

// keyedIndex is an index whose parts name columns by identity; an expression part has none.
type keyedIndex struct {
	schema.Index
	columns []ColumnID
	covers  string
}

// directions is empty for an index that is ascending throughout.
func (k keyedIndex) directions() (descending string) {
	for i, part := range k.Parts {
		if part.Descending {
			descending += "\x00" + strconv.Itoa(i)
		}
	}
	return descending
}

func newView(t *schema.Table, ids []ColumnID) *view {
	v := &view{
		collation: t.Collation, comment: t.Comment, order: ids,
		columns: make(map[ColumnID]*schema.Column, len(ids)),
		indexes: make(map[string]keyedIndex, len(t.Indexes)),
	}
	for i, id := range ids {
		v.columns[id] = &t.Columns[i]
	}
	byName := slices.SortedFunc(slices.Values(t.Indexes), func(a, b schema.Index) int {
		return strings.Compare(a.Name, b.Name)
	})
	for _, index := range byName {
		keyed := keyedIndex{Index: index, columns: make([]ColumnID, len(index.Parts)), covers: string(index.Kind)}
		for i, part := range index.Parts {
			if at := t.Column(part.Column); at >= 0 {
				keyed.columns[i] = ids[at]
			}
			keyed.covers += fmt.Sprintf(" %d:%d:%s", keyed.columns[i], part.Prefix, part.Expr)
		}
		key := keyed.covers
		if index.Kind == schema.PrimaryKey {
			key = primaryKey
		}
		// MySQL allows the same index twice.
		for n := 2; v.indexes[key].covers != ""; n++ {
			key = keyed.covers + " #" + strconv.Itoa(n)
		}
		v.indexes[key] = keyed
	}
	return v
}

func (v *view) clone() *view {
	c := *v
	c.order = slices.Clone(v.order)
	c.indexes = maps.Clone(v.indexes)
	c.columns = make(map[ColumnID]*schema.Column, len(v.columns))
	for id, column := range v.columns {
		copied := *column
		c.columns[id] = &copied
	}
	return &c
}

// has reports whether the view has the column or index that the facet describes.
func (v *view) has(f Facet) bool {
	switch {
	case f.Attr == IndexLabel:
		_, ok := v.indexes[f.Index]
		return ok
	case f.Column != 0 && f.Attr != Presence:
		return v.columns[f.Column] != nil
	default:
		return true
	}
}

// value renders a facet so that equal texts mean equal values. What is absent is empty.
func (v *view) value(f Facet) string {
	switch f.Attr {
	case TableCollation:
		return v.collation
	case TableComment:
		return v.comment
	case PrimaryKey:
		return v.indexes[primaryKey].covers
	case IndexPresence:
		return v.indexes[f.Index].covers
	case IndexLabel:
		index := v.indexes[f.Index]
		return index.Name + "\x00" + strconv.FormatBool(index.Invisible) + index.Comment + index.directions()
	default:
		if column := v.columns[f.Column]; column != nil {
			return columnValue(column, f.Attr)
		}
		return ""
	}
}

// differs compares a facet. The attributes of a column or index count only where both have it.
func (v *view) differs(w *view, f Facet) bool {
	if f.Attr == ColumnOrder {
		return !slices.Equal(v.orderAmong(w), w.orderAmong(v))
	}
	return v.has(f) && w.has(f) && v.value(f) != w.value(f)
}

func (v *view) orderAmong(w *view) []ColumnID {
	return slices.DeleteFunc(slices.Clone(v.order), func(id ColumnID) bool { return w.columns[id] == nil })
}

// differences lists the facets in which two views differ.
func (v *view) differences(w *view) []Facet {
	return slices.DeleteFunc(facetsOf(v, w), func(f Facet) bool { return !v.differs(w, f) })
}

// facetsOf lists every facet of the views: the table's, each column's, then each index's.
func facetsOf(views ...*view) []Facet {
	facets := []Facet{{Attr: TableCollation}, {Attr: TableComment}, {Attr: ColumnOrder}, {Attr: PrimaryKey}}
	for _, id := range columnsOf(views) {
		facets = append(facets, facetsOfColumn(id)...)
	}
	for _, key := range indexesOf(views) {
		facets = append(facets, Facet{Attr: IndexPresence, Index: key}, Facet{Attr: IndexLabel, Index: key})
	}
	return facets
}

func facetsOfColumn(id ColumnID) []Facet {
	facets := make([]Facet, 0, 1+len(columnAttrs))
	facets = append(facets, Facet{Attr: Presence, Column: id})
	for _, attr := range columnAttrs {
		facets = append(facets, Facet{Attr: attr, Column: id})
	}
	return facets
}

func columnsOf(views []*view) []ColumnID {
	var ids []ColumnID
	seen := map[ColumnID]bool{}
	for _, v := range views {
		for _, id := range v.order {
			if !seen[id] {
				seen[id] = true
				ids = append(ids, id)
			}
		}
	}
	return ids
}

func indexesOf(views []*view) []string {
	keys := map[string]bool{}
	for _, v := range views {
		for key := range v.indexes {
			keys[key] = true
		}
	}
	delete(keys, primaryKey)
	return slices.Sorted(maps.Keys(keys))
}

// named returns the column with that name, or 0.
func (v *view) named(name string) ColumnID {
	for _, id := range v.order {
		if strings.EqualFold(v.columns[id].Name, name) {
			return id
		}
	}
	return 0
}

// supports reports whether the view has every column of an index.
func (v *view) supports(index keyedIndex) bool {
	return !slices.ContainsFunc(index.columns, func(id ColumnID) bool { return id != 0 && v.columns[id] == nil })
}
