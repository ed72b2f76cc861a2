package verify

import (
	"database/sql"
	"fmt"
	"slices"
	"strings"

	"github.com/shardmerge/dm/dm/internal/base/dmerr"
	"github.com/shardmerge/dm/dm/internal/db/shards"
	"github.com/shardmerge/dm/dm/internal/sql/schema"
	"github.com/shardmerge/dm/dm/internal/sql/sqltext"
)

// layout lines up the columns of a target table with those of its shards.
type layout struct {
	columns []column
	// key holds the columns that identify a row: a key's, or else all that every shard has.
	key   []int
	keyed bool
	// searchable says that rows can be selected by the first column of the key, and ranged that
	// every table has an index for that.
	searchable, ranged bool

	target *input
	shards []*input
}

// column is one that some shard has values for.
type column struct {
	name  string
	class shards.Class
	// partial says that some shard lacks it. The target's rows of that shard may hold anything in
	// it, but most hold filler.
	partial bool
	filler  uint64
}

// input is a table that is read: a shard, or the target.
type input struct {
	db    *sql.DB
	name  schema.Name
	from  *upstream // nil for the target
	tidb  bool
	table *schema.Table
	// own holds its own column for each of the layout's, or nil.
	own       []*schema.Column
	selection string
}

func (in *input) String() string {
	if in.from == nil {
		return in.name.String()
	}
	return in.from.subtask.SourceID + "-" + in.name.String()
}

func (in *input) failed(err error) error {
	kind := dmerr.Upstream
	if in.from == nil {
		kind = dmerr.Target
	}
	return kind.Wrap(err, "cannot read %s", in).
		Fix("check that the server is up and the account may SELECT; if the table was altered meanwhile, run verify-task again")
}

func (r *run) layout(name schema.Name, target *schema.Table, members []shard) *layout {
	l := &layout{target: &input{db: r.target.DB, name: name, tidb: r.target.TiDB, table: target}}
	places := map[string]int{}
	for _, s := range members {
		in := &input{db: s.from.db, name: s.name, from: s.from, table: s.definition}
		l.shards = append(l.shards, in)
		for i, own := range s.definition.Columns {
			to, mapped := r.ColumnMaps[s.from.subtask.SourceID][s.name][strings.ToLower(own.Name)]
			if !mapped {
				to = own.Name
			}
			at := target.Column(to)
			if to == "" || own.Generated != "" || at >= 0 && target.Columns[at].Generated != "" {
				continue
			}
			place, ok := places[strings.ToLower(to)]
			if !ok {
				place, places[strings.ToLower(to)] = len(l.columns), len(l.columns)
				l.columns = append(l.columns, column{name: to, class: shards.ClassOf(own)})
				if at >= 0 {
					l.target.set(place, &target.Columns[at])
					l.columns[place].class = shards.ClassOf(target.Columns[at])
				}
			}
			in.set(place, &s.definition.Columns[i])
			if shards.ClassOf(own) == shards.JSON {
				l.columns[place].class = shards.JSON
			}
		}
	}

	for _, in := range l.inputs() {
		in.own = append(in.own, make([]*schema.Column, len(l.columns)-len(in.own))...)
		in.selection = l.selection(in)
	}
	for i := range l.columns {
		c := &l.columns[i]
		c.partial = slices.ContainsFunc(l.shards, func(in *input) bool { return in.own[i] == nil })
		c.filler = null
		if own := l.target.own[i]; own != nil && own.Default != "" {
			// A wrong guess only sends the rows to the slower, exact comparison.
			c.filler = hashValue(canonical(c.class, []byte(strings.Trim(own.Default, "'"))))
		}
	}
	l.chooseKey()
	return l
}

func (in *input) set(place int, own *schema.Column) {
	for len(in.own) <= place {
		in.own = append(in.own, nil)
	}
	in.own[place] = own
}

func (l *layout) inputs() []*input { return append([]*input{l.target}, l.shards...) }

// selection reads NULL for a column that the table lacks: a shard's value fits a target without
// its column only if it is NULL.
func (l *layout) selection(in *input) string {
	list := make([]string, len(in.own))
	for i, own := range in.own {
		switch {
		case own == nil:
			list[i] = "NULL"
		case l.columns[i].class == shards.Bytes && shards.ClassOf(*own) == shards.Text && !l.target.tidb:
			list[i] = "CAST(" + schema.Quote(own.Name) + " AS BINARY)"
		default:
			list[i] = shards.Select(*own)
		}
	}
	return strings.Join(list, ", ")
}

// chooseKey prefers the target's key. A merged table often has none, or one that is its own; a
// shard's will do then, since rows that share a key are compared as a multiset.
func (l *layout) chooseKey() {
	for _, in := range []*input{l.target, l.shards[0]} {
		l.key = nil
		names := shards.RowKey(in.table)
		for _, name := range names {
			i := slices.IndexFunc(in.own, func(own *schema.Column) bool { return own != nil && own.Name == name })
			if i >= 0 && !l.columns[i].partial && l.target.own[i] != nil {
				l.key = append(l.key, i)
			}
		}
		if l.keyed = len(names) > 0 && len(l.key) == len(names); l.keyed {
			break
		}
	}
	if !l.keyed {
		l.key = nil
		for i, c := range l.columns {
			if !c.partial {
				l.key = append(l.key, i)
			}
		}
		return
	}

	lead := l.key[0]
	class := l.columns[lead].class
	l.searchable = slices.Contains([]shards.Class{shards.Integer, shards.Decimal, shards.Text, shards.Bytes, shards.Temporal}, class)
	l.ranged = true
	for _, in := range l.inputs() {
		own := in.own[lead]
		l.searchable = l.searchable && shards.ClassOf(*own) == class && !own.Nullable
		l.ranged = l.ranged && l.searchable && slices.ContainsFunc(in.table.Indexes, func(ix schema.Index) bool {
			return ix.Parts[0].Prefix == 0 && strings.EqualFold(ix.Parts[0].Column, own.Name)
		})
	}
}

// lead returns the first column of the key, as a table names it.
func (l *layout) lead(in *input) string { return schema.Quote(in.own[l.key[0]].Name) }

// literal writes a value of the lead column so that a table can compare its own with it.
func (l *layout) literal(in *input, value string) string {
	own := in.own[l.key[0]]
	switch shards.ClassOf(*own) {
	case shards.Integer, shards.Decimal:
		return value
	case shards.Bytes:
		return sqltext.Bytes([]byte(value))
	case shards.Text:
		// MySQL refuses a bare literal that the column's character set cannot hold.
		if charset := schema.Charset(own.Collation); charset != "utf8mb4" && !in.tidb {
			return fmt.Sprintf("CONVERT(%s USING %s) COLLATE %s", sqltext.String(value), charset, own.Collation)
		}
	}
	return sqltext.String(value)
}
