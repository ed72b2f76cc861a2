package compare

import (
	"context"
	"database/sql"
	"encoding/binary"
	"fmt"
	"hash/maphash"
	"slices"
	"strings"
	"sync"
	"unicode/utf8"

	"golang.org/x/sync/errgroup"

	"github.com/shardmerge/dm/dm/internal/base/guard"
	"github.com/shardmerge/dm/dm/internal/db/shards"
	"github.com/shardmerge/dm/dm/internal/sql/row"
	"github.com/shardmerge/dm/dm/internal/sql/schema"
	"github.com/shardmerge/dm/dm/internal/sql/sqltext"
)

// readers is the number of tables that are read at a time.
const readers = 8

// scanned is a row that has just been read. It is valid until the next.
type scanned struct {
	table *Table
	// id is the hash of its key.
	id     uint64
	values [][]byte // canonical; nil for NULL
	hashes []uint64
	digest sql.RawBytes
	// optional is as in Version.
	optional bool
	buffer   []byte
}

// query is a reading of rows.
type query struct {
	tables []*Table
	// where returns a table's condition, or nothing.
	where func(*Table) string
	// handles asks for what names a row: its label, and its server's digest.
	handles bool
}

func eachTable(ctx context.Context, tables []*Table, work func(context.Context, *Table) error) error {
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(readers)
	for _, t := range tables {
		group.Go(guard.Func(func() error { return work(ctx, t) }))
	}
	return group.Wait()
}

// scan calls visit for each row of a query, from several goroutines.
func (c *Comparison) scan(ctx context.Context, q query, visit func(*scanned)) error {
	return eachTable(ctx, q.tables, func(ctx context.Context, t *Table) error {
		n := len(c.columns)
		r := scanned{table: t, values: make([][]byte, n), hashes: make([]uint64, n)}
		raw, into, selection := make([]sql.RawBytes, n), make([]any, n), make([]string, n)
		for i := range raw {
			into[i], selection[i] = &raw[i], c.value(t, i)
		}
		if q.handles {
			into, selection = append(into, &r.digest), append(selection, c.Digest(t))
		}
		if t.Where != "" {
			into, selection = append(into, &r.optional), append(selection, t.Where+" IS NOT TRUE")
		}
		return t.read(ctx, "SELECT "+strings.Join(selection, ", ")+" FROM "+t.Name.String()+shards.Where(q.where(t)), func(rows *sql.Rows) error {
			if err := rows.Scan(into...); err != nil {
				return err
			}
			for i, value := range raw {
				c.take(&r, i, value)
			}
			c.identify(&r)
			visit(&r)
			return nil
		})
	})
}

func (c *Comparison) take(r *scanned, i int, value []byte) {
	switch {
	case value != nil:
		r.values[i] = canonical(c.columns[i].class, value)
		r.hashes[i] = hashValue(r.values[i])
	case r.table.own[i].absent() && r.table != c.Target:
		r.values[i], r.hashes[i] = nil, absent
	default:
		r.values[i], r.hashes[i] = nil, null
	}
}

func (c *Comparison) identify(r *scanned) {
	r.buffer = r.buffer[:0]
	for _, i := range c.key {
		r.buffer = binary.LittleEndian.AppendUint64(r.buffer, r.hashes[i])
	}
	r.id = maphash.Bytes(seed, r.buffer)
}

func (c *Comparison) newGroup(r *scanned) *Group {
	g := &Group{key: make(Key, len(c.searchable))}
	for n, i := range c.searchable {
		g.key[n] = slices.Clone(r.values[i])
	}
	return g
}

// label names a row by its key, in bounded text.
func (c *Comparison) label(r *scanned) string {
	const columnsShown = 8
	return c.describe(r, c.key, columnsShown)
}

// describe gives a row's values in the first of some columns, in bounded text.
func (c *Comparison) describe(r *scanned, columns []int, columnsShown int) string {
	const runesShown = 64
	var parts []string
	for _, i := range columns[:min(len(columns), columnsShown)] {
		value, text := r.values[i], ""
		switch class := c.columns[i].class; {
		case r.hashes[i] == null:
			text = "NULL"
		case class == shards.Integer || class == shards.Decimal || class == shards.Bit || class == shards.Float:
			text = strings.ToValidUTF8(fmt.Sprintf("%.*s", runesShown+2, value), "?")
		case class == shards.Bytes || !utf8.Valid(value):
			text = fmt.Sprintf("0x%.*x", runesShown/2, value)
		default:
			text = fmt.Sprintf("%.*q", runesShown, value)
		}
		parts = append(parts, schema.Quote(c.columns[i].name)+"="+text)
	}
	if len(columns) > columnsShown {
		parts = append(parts, "…")
	}
	return "(" + strings.Join(parts, ", ") + ")"
}

// collect gathers, by key, the rows of a query that keep accepts.
func (c *Comparison) collect(ctx context.Context, q query, keep func(id uint64) bool, into Groups) error {
	var mu sync.Mutex
	return c.scan(ctx, q, func(r *scanned) {
		if !keep(r.id) {
			return
		}
		mu.Lock()
		defer mu.Unlock()
		g := into[r.id]
		if g == nil {
			g = c.newGroup(r)
			if into[r.id] = g; q.handles {
				g.Label = c.label(r)
			}
		}
		g.add(r, c.stored)
	})
}

// Lookup reads, from some tables, the rows that have the keys of some groups. The result has a group
// for each, which may be empty.
func (c *Comparison) Lookup(ctx context.Context, tables []*Table, wanted Groups) (Groups, error) {
	found := make(Groups, len(wanted))
	for some := range c.Batches(wanted) {
		q := query{tables: tables, handles: true, where: func(t *Table) string { return c.Among(t, some) }}
		// A collation may also match a key of another batch, whose rows must not count twice.
		if err := c.collect(ctx, q, func(id uint64) bool { return some[id] != nil }, found); err != nil {
			return nil, err
		}
	}
	for id, g := range wanted {
		if found[id] == nil {
			found[id] = &Group{Label: g.Label, key: g.key}
		}
	}
	return found, nil
}

// Among returns a condition that all of a table's rows in some groups meet, and few others if the
// key can be searched. It is empty otherwise.
func (c *Comparison) Among(t *Table, groups Groups) string {
	if len(c.searchable) == 0 {
		return ""
	}
	tuples := make([][]string, 0, len(groups))
	for _, g := range groups {
		tuples = append(tuples, c.literals(t, g.key))
	}
	return shards.Among(c.keyColumns(t), tuples)
}

// GroupsOf returns an empty group for the key of each of a shard's rows, and each row's hash. The
// comparison must be keyed.
func (c *Comparison) GroupsOf(t *Table, rows []row.Row) (groups Groups, ids []uint64, err error) {
	groups = make(Groups, len(rows))
	r := scanned{table: t, values: make([][]byte, len(c.columns)), hashes: make([]uint64, len(c.columns))}
	for _, values := range rows {
		for _, i := range c.key {
			text, err := t.own[i].text(t.Definition, values)
			if err != nil {
				return nil, nil, fmt.Errorf("a key of %s: %w", t, err)
			}
			c.take(&r, i, text)
		}
		c.identify(&r)
		groups[r.id], ids = c.newGroup(&r), append(ids, r.id)
	}
	return groups, ids, nil
}

// text returns an operand's value in a row as a server would print it, or nil for NULL.
func (o operand) text(definition *schema.Table, r row.Row) ([]byte, error) {
	if o.constant != nil {
		return []byte(*o.constant), nil
	}
	switch value := r[definition.Column(o.column.Name)]; value.Kind {
	case row.Null:
		return nil, nil
	case row.Text:
		text, err := sqltext.Decode(value.Text, sqltext.Charset(o.column))
		return []byte(text), err
	default:
		return []byte(value.Text), nil
	}
}
