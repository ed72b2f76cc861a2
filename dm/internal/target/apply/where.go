package apply

import (
	"encoding/json"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/shardmerge/dm/dm/internal/sql/row"
	"github.com/shardmerge/dm/dm/internal/sql/schema"
	"github.com/shardmerge/dm/dm/internal/sql/sqltext"
)

// rankedNumbers is how many of a document's numbers are compared by type.
const rankedNumbers = 64

// where writes the clauses that find one row. Where several can match, some may be other shards', so
// it takes the one that is most alike.
func (t *text) where(p *Plan, r row.Row) {
	t.add(" WHERE ")
	if t.match(p, r); p.unique {
		return
	}
	ranking := slices.DeleteFunc(slices.Clone(p.written), func(c *column) bool {
		return familyOf(c.target) != jsonFamily || r[c.position].Kind == row.Unfit
	})
	joint := " ORDER BY "
	for _, c := range ranking {
		t.add(joint, "((")
		t.identical(c, r)
		t.add(") IS TRUE)")
		if r[c.position].Kind != row.Null {
			t.rankTypes(c, r)
		}
		joint = "+"
	}
	// The shard's own rows have the default in a column that it lacks.
	for _, other := range p.others {
		if value, ok := constantDefault(other); ok {
			t.add(joint, "(", schema.Quote(other.Name), "<=>", value, ")")
			joint = "+"
		}
	}
	if joint == "+" {
		t.add(" DESC")
	}
	t.add(" LIMIT 1")
}

// match writes the condition that a row is this one: by the unique key, or else by all its values.
func (t *text) match(p *Plan, r row.Row) {
	if p.unique {
		t.equalKey(p.find, r)
		return
	}
	held := slices.DeleteFunc(slices.Clone(p.written), func(c *column) bool { return r[c.position].Kind == row.Unfit })
	t.each(held, " AND ", func(c *column) { t.equal(c, r) })
}

// rankTypes adds the terms that tell documents of one text apart: a date from a string, and on TiDB,
// which prints them alike, 3.0 from 3.
func (t *text) rankTypes(c *column, r row.Row) {
	t.add("+(", c.quoted, "<=>CAST(")
	t.value(c, r)
	t.add(" AS JSON))")
	if !t.tidb || r[c.position].Kind != row.JSON {
		return
	}
	decoder := json.NewDecoder(strings.NewReader(r[c.position].Text))
	decoder.UseNumber()
	var document any
	if decoder.Decode(&document) != nil {
		return
	}
	left := rankedNumbers
	var walk func(path string, node any)
	walk = func(path string, node any) {
		switch node := node.(type) {
		case map[string]any:
			for _, name := range slices.Sorted(maps.Keys(node)) {
				quoted, _ := json.Marshal(name)
				walk(path+"."+string(quoted), node[name])
			}
		case []any:
			for i, element := range node {
				walk(path+"["+strconv.Itoa(i)+"]", element)
			}
		case json.Number:
			if left--; left >= 0 {
				sign := "-"
				if strings.ContainsAny(node.String(), ".eE") {
					sign = "+"
				}
				t.add(sign, "(JSON_TYPE(JSON_EXTRACT(", c.quoted, ",", sqltext.String(path), "))<=>'DOUBLE')")
			}
		}
	}
	walk("$", document)
}

func constantDefault(c *schema.Column) (string, bool) {
	if c.Default == "" {
		return "NULL", c.Nullable && !c.AutoIncrement
	}
	return c.Default, strings.ContainsAny(c.Default[:1], "'-0123456789")
}

func (t *text) equalKey(find []*column, r row.Row) {
	t.each(find, " AND ", func(c *column) {
		t.add(c.quoted, "=")
		t.value(c, r)
	})
}

// equal writes the condition that a column has the row's value, in a form that can use an index.
func (t *text) equal(c *column, r row.Row) {
	switch family := familyOf(c.target); {
	case r[c.position].Kind == row.Null:
	case family == textFamily:
		// Given a plain =, TiDB would put the literal for the column in the exact comparison too.
		t.add(c.quoted, "<=>")
		t.value(c, r)
		t.add(" AND ")
	case family == jsonFamily:
		// A document that was copied as text may differ from the binlog's in its types or in its text.
		t.add("(", c.quoted, "=CAST(")
		t.value(c, r)
		t.add(" AS JSON) OR ")
		defer t.add(")")
	}
	t.identical(c, r)
}

// identical writes the condition that a column has the row's value, byte for byte.
func (t *text) identical(c *column, r row.Row) {
	switch family := familyOf(c.target); {
	case r[c.position].Kind == row.Null:
		t.add(c.quoted, " IS NULL")
	case family == textFamily:
		t.add("CAST(CONVERT(", c.quoted, " USING utf8mb4) AS BINARY)=CAST(CONVERT(")
		t.value(c, r)
		t.add(" USING utf8mb4) AS BINARY)")
	case family == jsonFamily:
		t.add("CAST(CAST(", c.quoted, " AS CHAR) AS BINARY)=CAST(CAST(CAST(")
		t.value(c, r)
		t.add(" AS JSON) AS CHAR) AS BINARY)")
	default:
		t.equalKey([]*column{c}, r)
	}
}
