package compare

import (
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/pingcap/tidb/pkg/parser/mysql"

	"github.com/shardmerge/dm/dm/internal/db/shards"
	"github.com/shardmerge/dm/dm/internal/sql/schema"
	"github.com/shardmerge/dm/dm/internal/sql/sqltext"
)

// column is one that some shard has values for.
type column struct {
	name  string
	class shards.Class
	// partial says that some shard lacks it. The target's rows of that shard may hold anything in
	// it, but most hold its default, which is filler. A wrong guess only costs a closer look.
	partial bool
	filler  *string
	// long says that a value may be too long to be joined with others on the server.
	long bool
}

// operand is what one table has for a column: a column of its own, a constant, or nothing.
type operand struct {
	column   *schema.Column
	constant *string
}

func (o operand) absent() bool { return o.column == nil && o.constant == nil }

func (c *Comparison) lineUp() {
	target := c.Target.Definition
	for rank, t := range c.Tables() {
		t.rank, t.own = rank, nil
	}
	places := map[string]int{}
	place := func(name string, class shards.Class) int {
		at, known := places[strings.ToLower(name)]
		if !known {
			at, places[strings.ToLower(name)] = len(c.columns), len(c.columns)
			if i := target.Column(name); i >= 0 {
				c.Target.set(at, operand{column: &target.Columns[i]})
				class = shards.ClassOf(target.Columns[i])
			}
			c.columns = append(c.columns, column{name: name, class: class})
		}
		return at
	}
	placeOwn := func(t *Table, computed bool) {
		for i, own := range t.Definition.Columns {
			to, mapped := t.Columns[strings.ToLower(own.Name)]
			if !mapped {
				to = own.Name
			}
			at := target.Column(to)
			targetComputes := at >= 0 && target.Columns[at].Generated != ""
			if to == "" || targetComputes != computed || own.Generated == "" && computed || own.Generated != "" && at < 0 {
				continue
			}
			at = place(to, shards.ClassOf(own))
			t.set(at, operand{column: &t.Definition.Columns[i]})
			if shards.ClassOf(own) == shards.JSON {
				c.columns[at].class = shards.JSON
			}
		}
	}
	for _, t := range c.Shards {
		placeOwn(t, false)
		for _, name := range slices.Sorted(maps.Keys(t.Constants)) {
			if t.Definition.Column(name) < 0 {
				t.set(place(name, shards.Text), operand{constant: new(t.Constants[name])})
			}
		}
	}
	c.stored = len(c.columns)
	for _, t := range c.Shards {
		placeOwn(t, true)
	}
	for _, t := range c.Tables() {
		t.own = append(t.own, make([]operand, len(c.columns)-len(t.own))...)
	}
	for i := range c.columns {
		col := &c.columns[i]
		col.partial = slices.ContainsFunc(c.Shards, func(t *Table) bool { return t.own[i].absent() })
		col.long = slices.ContainsFunc(c.Tables(), func(t *Table) bool { return isLong(t.own[i].column) })
		if own := c.Target.own[i].column; own != nil && own.Default != "" {
			col.filler = new(strings.Trim(own.Default, "'"))
		}
	}
}

func isLong(c *schema.Column) bool {
	return c != nil && slices.Contains([]byte{mysql.TypeBlob, mysql.TypeMediumBlob, mysql.TypeLongBlob, mysql.TypeJSON, mysql.TypeGeometry}, c.Type.Code)
}

func (t *Table) set(place int, o operand) {
	for len(t.own) <= place {
		t.own = append(t.own, operand{})
	}
	t.own[place] = o
}

// value returns the expression that reads a column. It is NULL where the table lacks it: a shard's
// value fits a target without its column only if it is NULL.
func (c *Comparison) value(t *Table, i int) string {
	switch own := t.own[i]; {
	case own.constant != nil:
		return c.constant(i, *own.constant)
	case own.column == nil:
		return "NULL"
	case c.columns[i].class == shards.Bytes && shards.ClassOf(*own.column) == shards.Text && !c.Target.TiDB:
		return "CAST(" + schema.Quote(own.column.Name) + " AS BINARY)"
	default:
		return shards.Select(*own.column)
	}
}

// constant writes a text as the target's column would store it.
func (c *Comparison) constant(i int, text string) string {
	if n, err := strconv.ParseInt(text, 10, 64); err == nil && c.columns[i].class == shards.Integer {
		return strconv.FormatInt(n, 10)
	}
	return "_utf8mb4" + sqltext.String(text) + " COLLATE utf8mb4_bin"
}

// Digest returns the expression for the hash of a row. Equal digests mean equal rows on any two
// servers; equal rows mostly have equal digests.
func (c *Comparison) Digest(t *Table) string {
	terms := make([]string, len(c.columns))
	for i, col := range c.columns {
		value := c.value(t, i)
		switch own := t.own[i]; {
		case own.absent() && t != c.Target && col.filler != nil:
			value = sqltext.String(*col.filler)
		case own.column != nil && col.class != shards.Bytes && own.column.Collation != "" && !strings.HasPrefix(own.column.Collation, "utf8"):
			value = "CONVERT(" + value + " USING utf8mb4)"
		}
		if value = "CAST(" + value + " AS BINARY)"; col.long {
			value = "SHA2(" + value + ", 256)"
		}
		// With its length, a value cannot run into the next, and NULL differs from the empty string.
		terms[i] = "IFNULL(LENGTH(" + value + "), '-'), " + value
	}
	return "LEFT(SHA2(CONCAT_WS(',', " + strings.Join(terms, ", ") + "), 256), 32)"
}

// chooseKey prefers the target's key. A merged table often has none, or one that is its own; a
// shard's will do then, since rows that share a key are compared as a multiset.
func (c *Comparison) chooseKey() {
	for _, t := range []*Table{c.Target, c.Shards[0]} {
		c.key = nil
		names := shards.RowKey(t.Definition)
		for _, name := range names {
			i := slices.IndexFunc(t.own, func(own operand) bool { return own.column != nil && own.column.Name == name })
			if i >= 0 && i < c.stored && !c.columns[i].partial && !c.Target.own[i].absent() {
				c.key = append(c.key, i)
			}
		}
		if c.keyed = len(names) > 0 && len(c.key) == len(names); c.keyed {
			break
		}
	}
	if !c.keyed {
		c.key = nil
		for i, col := range c.columns[:c.stored] {
			if !col.partial {
				c.key = append(c.key, i)
			}
		}
		return
	}
	for _, i := range c.key {
		class := c.columns[i].class
		if !class.Orders() || slices.ContainsFunc(c.Tables(), func(t *Table) bool {
			own := t.own[i].column
			return own != nil && (own.Nullable || shards.ClassOf(*own) != class)
		}) {
			break
		}
		c.searchable = append(c.searchable, i)
	}
	c.ranged = len(c.searchable) > 0 && !slices.ContainsFunc(c.Tables(), func(t *Table) bool { return !c.indexed(t) })
	c.sameOrder = !slices.ContainsFunc(c.searchable, func(i int) bool {
		return slices.ContainsFunc(c.Shards, func(t *Table) bool { return c.collation(t, i) != c.collation(c.Target, i) })
	})
}

// indexed reports whether an index of the table starts with the first of its own searchable columns.
func (c *Comparison) indexed(t *Table) bool {
	for _, i := range c.searchable {
		if own := t.own[i].column; own != nil {
			return slices.ContainsFunc(t.Definition.Indexes, func(ix schema.Index) bool {
				return ix.Parts[0].Prefix == 0 && strings.EqualFold(ix.Parts[0].Column, own.Name)
			})
		}
	}
	return true
}

// collation names the order of a column's text. TiDB sorts latin1 as the UTF-8 that it stores.
func (c *Comparison) collation(t *Table, i int) string {
	switch own := t.own[i].column; {
	case c.columns[i].class != shards.Text:
		return ""
	case own == nil, t.TiDB && own.Collation == "latin1_bin":
		return "utf8mb4_bin"
	default:
		return own.Collation
	}
}

// keyColumns returns the searchable columns, as a table names them.
func (c *Comparison) keyColumns(t *Table) []string {
	names := make([]string, len(c.searchable))
	for n, i := range c.searchable {
		names[n] = c.value(t, i)
	}
	return names
}

// literals writes a key so that a table can compare its own columns with it.
func (c *Comparison) literals(t *Table, key Key) []string {
	literals := make([]string, len(c.searchable))
	for n, i := range c.searchable {
		own, value := t.own[i].column, string(key[n])
		switch class := c.columns[i].class; {
		case (class == shards.Integer || class == shards.Decimal) && shards.IsNumber(value):
			literals[n] = value
		case class == shards.Bytes:
			literals[n] = sqltext.Bytes(key[n])
		case class == shards.Text && own != nil && !t.TiDB && schema.Charset(own.Collation) != "utf8mb4":
			// MySQL refuses a bare literal that the column's character set cannot hold.
			literals[n] = fmt.Sprintf("CONVERT(%s USING %s) COLLATE %s", sqltext.String(value), schema.Charset(own.Collation), own.Collation)
		default:
			literals[n] = sqltext.String(value)
		}
	}
	return literals
}
