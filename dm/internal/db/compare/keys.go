package compare

import (
	"context"
	"crypto/sha256"
	"fmt"
	"maps"
	"sync"
)

// KeyColumns returns the columns by which single rows can be fetched through an index of every table,
// or nil. Groups stay valid for a later Comparison that has the same.
func (c *Comparison) KeyColumns() (names []string) {
	if !c.keyed || !c.ranged {
		return nil
	}
	for _, i := range c.key {
		names = append(names, fmt.Sprint(c.columns[i].name, ":", c.columns[i].class))
	}
	return append(names, fmt.Sprint(len(c.searchable)))
}

// Check compares one shard with the target under one batch of keys, and returns the groups that
// differ. If none does, no row leaves the servers.
func (c *Comparison) Check(ctx context.Context, shard *Table, keys Groups) (Groups, error) {
	tables := []*Table{c.Target, shard}
	sums, err := c.sums(ctx, tables, func(t *Table) string { return c.Among(t, keys) })
	if err != nil || sums[shard.rank].matches(sums[c.Target.rank]) {
		return nil, err
	}
	groups := Groups{}
	err = c.collect(ctx, query{tables: tables, where: func(t *Table) string { return c.Among(t, keys) }},
		func(id uint64) bool { return keys[id] != nil }, groups)
	maps.DeleteFunc(groups, func(_ uint64, g *Group) bool { return g.agrees() })
	return groups, err
}

// Fingerprint identifies the group's key in any process.
func (g *Group) Fingerprint() [sha256.Size]byte { return sha256.Sum256(fmt.Appendf(nil, "%q", g.key)) }

// Size returns the bytes that a group without rows keeps alive, roughly.
func (g *Group) Size() int {
	size := 160
	for _, value := range g.key {
		size += len(value)
	}
	return size
}

// Show describes the row that a table has now in a group, in bounded text. It is empty if there is none.
func (c *Comparison) Show(ctx context.Context, t *Table, id uint64, g *Group) (text string, err error) {
	const columnsShown = 64
	var once sync.Once
	err = c.scan(ctx, query{tables: []*Table{t}, where: func(t *Table) string { return c.Among(t, Groups{id: g}) }}, func(r *scanned) {
		var columns []int
		for i := range c.columns {
			if !t.own[i].absent() {
				columns = append(columns, i)
			}
		}
		if r.id == id {
			once.Do(func() { text = c.describe(r, columns, columnsShown) })
		}
	})
	return text, err
}
