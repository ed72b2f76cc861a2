package merge

import (
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/shardmerge/dm/dm/internal/sql/schema"
)

// take gives the draft another view's value of one facet. Columns come and go by add and remove.
func (v *view) take(f Facet, from *view) {
	switch f.Attr {
	case TableCollation:
		v.collation = from.collation
	case TableComment:
		v.comment = from.comment
	case ColumnOrder:
		wanted := from.orderAmong(v)
		for i, id := range v.order {
			if from.columns[id] != nil {
				v.order[i], wanted = wanted[0], wanted[1:]
			}
		}
	case PrimaryKey:
		v.takeIndex(primaryKey, from)
	case IndexPresence:
		if v.differs(from, f) {
			v.takeIndex(f.Index, from)
		}
	case IndexLabel:
		if v.has(f) && from.has(f) {
			v.takeIndex(f.Index, from)
		}
	default:
		if v.has(f) && from.has(f) && f.Attr != Presence {
			copyColumnAttr(v.columns[f.Column], from.columns[f.Column], f.Attr)
		}
	}
}

func (v *view) takeIndex(key string, from *view) {
	if index, ok := from.indexes[key]; ok {
		v.indexes[key] = index
	} else {
		delete(v.indexes, key)
	}
}

// widen makes one facet of the draft serve another view too, if it can.
func (v *view) widen(f Facet, other *view) bool {
	switch {
	case !v.differs(other, f):
		return true
	case f.Attr == IndexPresence:
		// A unique index refuses rows, so it needs every shard; any other index needs one.
		if strings.HasPrefix(f.Index, string(schema.UniqueIndex)) {
			delete(v.indexes, f.Index)
		} else if _, ok := other.indexes[f.Index]; ok {
			v.takeIndex(f.Index, other)
		}
		return true
	case f.Column != 0:
		return widenColumnAttr(v.columns[f.Column], other.columns[f.Column], f.Attr)
	default:
		return false
	}
}

// add puts a shard's column where that shard has it.
func (v *view) add(id ColumnID, from *Form) {
	column := *from.view().columns[id]
	if from.waives(Facet{Attr: Collation, Column: id}) && column.Collation == from.Table.Collation {
		column.Collation = v.inherited(column)
	}
	v.columns[id] = &column
	order := from.view().orderAmong(v)
	at := len(v.order)
	if i := slices.Index(order, id); i == 0 {
		at = 0
	} else if i < len(order)-1 {
		at = slices.Index(v.order, order[i-1]) + 1
	}
	v.order = slices.Insert(v.order, at, id)
}

// inherited returns the collation for a shard's column that has its table's: the draft's, unless the values would not fit that.
func (v *view) inherited(own schema.Column) string {
	column := own
	if column.Collation = v.collation; schema.Holds(column, own) {
		return v.collation
	}
	return own.Collation
}

// inherit moves a column to the character set that it would get if the shard added it now.
func (v *view) inherit(id ColumnID, from *Form) {
	collation := v.inherited(*from.view().columns[id])
	if column := v.columns[id]; column != nil && schema.Charset(column.Collation) != schema.Charset(collation) {
		column.Collation = collation
	}
}

func (v *view) remove(id ColumnID) {
	delete(v.columns, id)
	v.order = slices.DeleteFunc(v.order, func(other ColumnID) bool { return other == id })
}

// clashes lists the columns that share a name with another.
func (v *view) clashes() []ColumnID {
	var ids []ColumnID
	first := make(map[string]ColumnID, len(v.order))
	for _, id := range v.order {
		name := strings.ToLower(v.columns[id].Name)
		if other, taken := first[name]; taken {
			ids = append(ids, other, id)
		}
		first[name] = id
	}
	return ids
}

// build turns the draft into the target that follows the given one.
func (v *view) build(before *Target, next ColumnID) *Target {
	table := &schema.Table{Collation: v.collation, Comment: v.comment}
	for _, id := range v.order {
		column := *v.columns[id]
		// A type and its collation are separate facets, and a waiver may cover only one.
		if !column.Type.HoldsText() {
			column.Collation = ""
		} else if column.Collation == "" {
			column.Collation = v.collation
		}
		table.Columns = append(table.Columns, column)
	}
	for key, name := range v.indexNames(before.view()) {
		keyed := v.indexes[key]
		index := keyed.Index
		index.Name, index.Parts = name, slices.Clone(index.Parts)
		for i, id := range keyed.columns {
			if id != 0 {
				index.Parts[i].Column = v.columns[id].Name
			}
		}
		table.Indexes = append(table.Indexes, index)
	}
	slices.SortFunc(table.Indexes, func(a, b schema.Index) int { return strings.Compare(a.Name, b.Name) })
	return before.become(table, v.order, next)
}

// indexNames names each index that the draft's columns support. Where two want one name, it stays
// with the one that has it.
func (v *view) indexNames(before *view) map[string]string {
	names, taken := map[string]string{}, map[string]bool{}
	keys := slices.Sorted(maps.Keys(v.indexes))
	offer := func(name func(key string) string) {
		for _, key := range keys {
			if n := name(key); n != "" && names[key] == "" && !taken[strings.ToLower(n)] {
				names[key], taken[strings.ToLower(n)] = n, true
			}
		}
	}
	keys = slices.DeleteFunc(keys, func(key string) bool { return !v.supports(v.indexes[key]) })
	offer(func(key string) string {
		if name := before.indexes[key].Name; name == v.indexes[key].Name {
			return name
		}
		return ""
	})
	offer(func(key string) string { return v.indexes[key].Name })
	offer(func(key string) string { return before.indexes[key].Name })
	for n := 2; len(names) < len(keys); n++ {
		offer(func(key string) string { return v.indexes[key].Name + "_" + strconv.Itoa(n) })
	}
	return names
}
