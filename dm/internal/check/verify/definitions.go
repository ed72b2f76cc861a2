package verify

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/shardmerge/dm/dm/internal/db/compare"
	"github.com/shardmerge/dm/dm/internal/sql/schema"
)

// shortfalls holds a target's definition against its shards'. short is what an application that has
// used the shards would miss, and left is what the target lacks by a ruling, a setting or its nature.
//
// The target has to hold the values of any shard, but needs only the indexes and defaults that all have.
func shortfalls(target *schema.Table, tidb bool, members []*compare.Table) (short, left []string) {
	var distinct []*compare.Table
	for _, m := range members {
		if !slices.ContainsFunc(distinct, func(d *compare.Table) bool { return d.Definition == m.Definition && maps.Equal(d.Columns, m.Columns) }) {
			distinct = append(distinct, m)
		}
	}
	c := &contrast{target: target, shards: distinct}
	for _, m := range distinct {
		for _, column := range m.Definition.Columns {
			c.column(m, column)
		}
	}
	for _, index := range distinct[0].Definition.Indexes {
		c.index(index, tidb)
	}
	return c.short, c.left
}

type contrast struct {
	target      *schema.Table
	shards      []*compare.Table
	short, left []string
}

func say(lines *[]string, format string, args ...any) {
	if line := fmt.Sprintf(format, args...); !slices.Contains(*lines, line) {
		*lines = append(*lines, line)
	}
}

// placeOf returns the target's column that takes the values of a shard's.
func placeOf(m *compare.Table, column string) string {
	if place, moved := m.Columns[strings.ToLower(column)]; moved {
		return place
	}
	return column
}

func (c *contrast) column(m *compare.Table, own schema.Column) {
	place, name := placeOf(m, own.Name), schema.Quote(own.Name)
	at := c.target.Column(place)
	if at < 0 {
		say(&c.short, "column %s is missing", name)
		return
	}
	if !strings.EqualFold(place, own.Name) {
		say(&c.left, "the name %s, whose values are in %s by a ruling", name, schema.Quote(place))
	}
	has := c.target.Columns[at]
	common := func(alike func(schema.Column) bool) bool {
		return !slices.ContainsFunc(c.shards, func(other *compare.Table) bool {
			return !slices.ContainsFunc(other.Definition.Columns, func(theirs schema.Column) bool {
				return strings.EqualFold(placeOf(other, theirs.Name), place) && alike(theirs)
			})
		})
	}
	if has.Collation != own.Collation && has.Collation != "" && common(func(theirs schema.Column) bool { return theirs.Collation == own.Collation }) && own.Collation != "" {
		say(&c.left, "collation %s of column %s, which has %s", own.Collation, name, has.Collation)
	}
	switch {
	case !schema.Holds(has, own):
		say(&c.short, "column %s is %s, which cannot hold a shard's %s", name, has.Type, own.Type)
	case own.Nullable && !has.Nullable:
		say(&c.short, "column %s is NOT NULL, unlike a shard's", name)
	case !has.AutoIncrement && !has.AutoRandom && common(func(theirs schema.Column) bool { return theirs.AutoIncrement }):
		say(&c.short, "column %s lacks AUTO_INCREMENT", name)
	case has.Generated == "" && common(func(theirs schema.Column) bool { return theirs.Generated != "" }):
		say(&c.short, "column %s is not generated", name)
	case !fillsAlike(has, own) && common(func(theirs schema.Column) bool { return fillsAlike(theirs, own) }):
		say(&c.short, "column %s is %s, and the shards' is %s", name, strings.TrimSpace(has.Behaviour()), strings.TrimSpace(own.Behaviour()))
	}
}

// fillsAlike reports whether a column fills itself in wherever a shard's does, and with the same. Types
// that differ spell one value differently.
func fillsAlike(has, own schema.Column) bool {
	same := func(a, b string) bool { return b == "" || a != "" && (a == b || !has.Type.Equal(own.Type)) }
	return same(has.Default, own.Default) && same(has.OnUpdate, own.OnUpdate)
}

func (c *contrast) index(index schema.Index, tidb bool) {
	wanted := placed(c.shards[0], index)
	for _, m := range c.shards[1:] {
		if !slices.ContainsFunc(m.Definition.Indexes, func(theirs schema.Index) bool { return serves(placed(m, theirs), wanted, nil) }) {
			return
		}
	}
	switch {
	case slices.ContainsFunc(c.target.Indexes, func(has schema.Index) bool { return serves(has, wanted, c.shards[0].Constants) }):
	case tidb && (index.Kind == schema.FulltextIndex || index.Kind == schema.SpatialIndex):
		say(&c.left, "%s", wanted.Definition())
	default:
		say(&c.short, "%s is missing", wanted.Definition())
	}
}

// placed returns a shard's index over the target's columns.
func placed(m *compare.Table, index schema.Index) schema.Index {
	index.Parts = slices.Clone(index.Parts)
	for i := range index.Parts {
		index.Parts[i].Column = placeOf(m, index.Parts[i].Column)
	}
	return index
}

// serves reports whether an index does all that another does, but for the columns that a route adds.
// Servers print expressions differently, so any two count as equal.
func serves(has, wanted schema.Index, added map[string]string) bool {
	parts := slices.DeleteFunc(slices.Clone(has.Parts), func(part schema.IndexPart) bool {
		_, isAdded := added[part.Column]
		return isAdded
	})
	unique := func(index schema.Index) bool {
		return index.Kind == schema.PrimaryKey || index.Kind == schema.UniqueIndex
	}
	if wanted.Kind == schema.PlainIndex && (unique(has) || has.Kind == wanted.Kind) {
		parts = parts[:min(len(parts), len(wanted.Parts))]
	} else if has.Kind != wanted.Kind && !(unique(has) && unique(wanted)) {
		return false
	}
	return slices.EqualFunc(parts, wanted.Parts, func(a, b schema.IndexPart) bool {
		return strings.EqualFold(a.Column, b.Column) && (a.Prefix == b.Prefix || !unique(wanted))
	})
}
