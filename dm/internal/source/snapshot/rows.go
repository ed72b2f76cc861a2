package snapshot

import (
	"context"
	"database/sql"
	"fmt"
	"slices"
	"strings"

	"github.com/shardmerge/dm/dm/internal/db/shards"
	"github.com/shardmerge/dm/dm/internal/sql/row"
	"github.com/shardmerge/dm/dm/internal/sql/schema"
	"github.com/shardmerge/dm/dm/internal/sql/sqltext"
)

// Size bounds a chunk. It holds one row at least.
type Size struct {
	Rows, Bytes int
}

// Chunk is some rows of a table, with the values that they would have in the binlog.
type Chunk struct {
	Rows  []row.Row
	Bytes int
}

func (c *Chunk) full(size Size) bool { return len(c.Rows) >= size.Rows || c.Bytes >= size.Bytes }

func (c *Chunk) add(r row.Row, bytes int) { c.Rows, c.Bytes = append(c.Rows, r), c.Bytes+bytes }

// Key holds the values of a row's key.
type Key [][]byte

// Select gives the rows that meet a condition to take, in chunks. With a tag, which is an expression,
// each row has its value as one more column. take must not use the snapshot.
func (s *Snapshot) Select(ctx context.Context, table schema.Name, condition, tag string, size Size, take func(Chunk) error) error {
	var chunk Chunk
	err := s.rows(ctx, table, shards.Where(condition), tag, func(r row.Row, bytes int) (err error) {
		if chunk.full(size) {
			chunk, err = Chunk{}, take(chunk)
		}
		chunk.add(r, bytes)
		return err
	})
	if err != nil || len(chunk.Rows) == 0 {
		return err
	}
	return take(chunk)
}

func (s *Snapshot) rows(ctx context.Context, table schema.Name, clauses, tag string, visit func(r row.Row, bytes int) error) error {
	return s.pinned(ctx, table, func() error {
		d := newDecoder(s.definitions[table].Table, tag)
		return s.query(ctx, true, "SELECT "+d.selection+" FROM "+table.String()+clauses, func(rows *sql.Rows) error {
			r, bytes, err := d.scan(rows)
			if err != nil {
				return err
			}
			return visit(r, bytes)
		})
	})
}

// Walk gives a table's rows that meet a condition, if one is given, and come after a key to take, in
// the server's order, with the key of each chunk's last row. The table and the snapshot are free while
// take runs. A table that has no key to walk by is read as by Select, and its chunks have no key.
func (s *Snapshot) Walk(ctx context.Context, table schema.Name, only string, after Key, size Size, take func(Chunk, Key) error) error {
	definition, err := s.Define(ctx, table)
	if err != nil {
		return err
	}
	key := walkKey(definition.Table)
	if key == nil {
		return s.Select(ctx, table, only, "", size, func(chunk Chunk) error { return take(chunk, nil) })
	}
	columns := make([]string, len(key))
	for i, at := range key {
		columns[i] = schema.Quote(definition.Table.Columns[at].Name)
	}
	// The first query learns how long the rows are.
	for limit := min(size.Rows, 256); ; {
		var condition string
		if len(after) == len(key) {
			condition = shards.After(columns, literals(definition.Table, key, after))
		}
		var chunk Chunk
		sent := 0
		clauses := fmt.Sprintf("%s ORDER BY %s LIMIT %d", shards.Where(only, condition), strings.Join(columns, ", "), limit)
		err := s.rows(ctx, table, clauses, "", func(r row.Row, bytes int) error {
			// Rows that are longer than expected are read again with the next chunk.
			if sent++; !chunk.full(size) {
				chunk.add(r, bytes)
			}
			return nil
		})
		if err != nil || sent == 0 {
			return err
		}
		after = make(Key, len(key))
		for i, at := range key {
			after[i] = []byte(chunk.Rows[len(chunk.Rows)-1][at].Text)
		}
		if err := take(chunk, after); err != nil || sent < limit && sent == len(chunk.Rows) {
			return err
		}
		limit = max(1, min(size.Rows, len(chunk.Rows)*size.Bytes/chunk.Bytes*7/8))
	}
}

// walkKey returns the places of the key's columns, if an index gives the rows in their order.
func walkKey(t *schema.Table) (places []int) {
	names := shards.RowKey(t)
	if !slices.ContainsFunc(t.Keys(), func(ix schema.Index) bool {
		return !ix.Invisible && slices.EqualFunc(ix.Parts, names, func(part schema.IndexPart, name string) bool {
			return part.Prefix == 0 && strings.EqualFold(part.Column, name)
		})
	}) {
		return nil
	}
	for _, name := range names {
		if places = append(places, t.Column(name)); !shards.ClassOf(t.Columns[t.Column(name)]).Orders() {
			return nil
		}
	}
	return places
}

func literals(t *schema.Table, places []int, key Key) []string {
	all := make([]string, len(places))
	for i, at := range places {
		switch column := &t.Columns[at]; kinds[shards.ClassOf(*column)] {
		case row.Text:
			// A literal yields to the column's collation.
			all[i] = fmt.Sprintf("_%s x'%x'", sqltext.Charset(column), key[i])
		case row.Bytes:
			all[i] = sqltext.Bytes(key[i])
		default:
			if all[i] = string(key[i]); !shards.IsNumber(all[i]) {
				all[i] = sqltext.String(all[i])
			}
		}
	}
	return all
}
