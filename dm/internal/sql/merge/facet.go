// Package merge works out the one target table that serves many shard schemas.
//
// A schema is taken apart into facets: the table's collation, one column's type, one index. For
// each facet the target gets the narrowest value that serves every shard; where there is none, the
// facet is contested. Columns are followed by identity, so a rename is a change of one facet and
// a drop and re-add is a new column. Everything here is pure, and its types are stored as JSON.
package merge

import (
	"cmp"
	"slices"
	"strconv"
	"strings"

	"github.com/shardmerge/dm/dm/internal/sql/schema"
)

// ColumnID is a column's identity within one target table. It survives renames and is never reused.
type ColumnID int

// Attr is a kind of facet.
type Attr string

// The attributes of a table, of a column and of an index.
const (
	TableCollation Attr = "table collation"
	TableComment   Attr = "table comment"
	ColumnOrder    Attr = "column order"
	PrimaryKey     Attr = "primary key"

	Presence      Attr = "presence"
	Name          Attr = "name"
	Type          Attr = "type"
	Collation     Attr = "collation"
	Nullable      Attr = "nullability"
	Default       Attr = "default"
	Generated     Attr = "generation"
	OnUpdate      Attr = "on update"
	AutoIncrement Attr = "auto increment"
	Comment       Attr = "comment"
	Visibility    Attr = "visibility"

	IndexPresence Attr = "index"
	IndexLabel    Attr = "index name"
)

// Facet is one thing in which two schemas can differ.
type Facet struct {
	Attr   Attr     `json:"attr"`
	Column ColumnID `json:"column,omitempty"`
	// Index identifies an index by what it covers, since shards may name it differently.
	Index string `json:"index,omitempty"`
}

func (f Facet) compare(g Facet) int {
	return cmp.Or(cmp.Compare(f.Column, g.Column), cmp.Compare(f.Index, g.Index), cmp.Compare(f.Attr, g.Attr))
}

// soft attributes have no bearing on whether a row fits. They are never contested: the target
// follows once all shards agree.
func (a Attr) soft() bool {
	switch a {
	case TableComment, ColumnOrder, OnUpdate, AutoIncrement, Comment, Visibility, IndexLabel:
		return true
	default:
		return false
	}
}

// columnAttrs are the attributes of a column that exists. Type precedes those that depend on it.
var columnAttrs = []Attr{Name, Type, Collation, Nullable, Default, Generated, OnUpdate, AutoIncrement, Comment, Visibility}

const present = "present"

// columnValue renders an attribute so that equal texts mean equal values.
func columnValue(c *schema.Column, a Attr) string {
	switch a {
	case Name:
		return strings.ToLower(c.Name)
	case Type:
		if c.Type.Binary && c.Type.Family() == schema.MemberFamily {
			return c.Type.String() + " CHARACTER SET binary"
		}
		return c.Type.String()
	case Collation:
		return c.Collation
	case Nullable:
		if c.Nullable {
			return "NULL"
		}
		return "NOT NULL"
	case Default:
		return c.Default
	case Generated:
		if c.Stored {
			return c.Generated + " STORED"
		}
		return c.Generated
	case OnUpdate:
		return c.OnUpdate
	case AutoIncrement:
		return strconv.FormatBool(c.AutoIncrement)
	case Comment:
		return c.Comment
	case Visibility:
		return strconv.FormatBool(c.Invisible)
	default:
		return present
	}
}

func copyColumnAttr(to, from *schema.Column, a Attr) {
	switch a {
	case Name:
		if !strings.EqualFold(to.Name, from.Name) {
			to.Name = from.Name
		}
	case Type:
		to.Type = from.Type
	case Collation:
		to.Collation = from.Collation
	case Nullable:
		to.Nullable = from.Nullable
	case Default:
		to.Default, to.ExactDefault = from.Default, from.ExactDefault
	case Generated:
		to.Generated, to.Stored = from.Generated, from.Stored
	case OnUpdate:
		to.OnUpdate = from.OnUpdate
	case AutoIncrement:
		to.AutoIncrement = from.AutoIncrement
	case Comment:
		to.Comment = from.Comment
	case Visibility:
		to.Invisible = from.Invisible
	default:
	}
}

// widenColumnAttr makes one attribute of a column serve a different value too, if it can.
func widenColumnAttr(to, from *schema.Column, a Attr) bool {
	switch a {
	case Type:
		joined, ok := schema.JoinTypes(to.Type, from.Type)
		if ok {
			to.Type = joined
		}
		return ok
	case Nullable:
		to.Nullable = true
		return true
	case Default:
		// Row events carry every value, so a shard without a default does not mind one.
		if to.Default == "" {
			to.Default, to.ExactDefault = from.Default, from.ExactDefault
			return true
		}
		return from.Default == ""
	default:
		return false
	}
}

// omittable reports whether a row may leave the column out.
func omittable(c *schema.Column) bool {
	return c.Nullable || c.Default != "" || c.Generated != "" || c.AutoRandom
}

// fill is what existing rows get when the column is added.
func fill(c *schema.Column) string {
	if c.Default == "" {
		return columnValue(c, Nullable)
	}
	return c.Default
}

// among reports whether the facet, or another of its column, is listed.
func (f Facet) among(facets []Facet) bool {
	return slices.ContainsFunc(facets, func(g Facet) bool { return g == f || f.Column != 0 && g.Column == f.Column })
}
