package apply

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/shardmerge/dm/dm/internal/source/binlog"
	"github.com/shardmerge/dm/dm/internal/sql/row"
	"github.com/shardmerge/dm/dm/internal/sql/schema"
)

var null = row.Value{}

func num(n any) row.Value     { return row.Value{Kind: row.Number, Text: fmt.Sprint(n)} }
func str(s string) row.Value  { return row.Value{Kind: row.Text, Text: s} }
func when(s string) row.Value { return row.Value{Kind: row.Temporal, Text: s} }
func float(s string) row.Value {
	return row.Value{Kind: row.Float, Text: s}
}

func define(t testing.TB, columns string) *schema.Table {
	t.Helper()
	table, err := schema.Parse("CREATE TABLE t (" + columns + ") DEFAULT CHARSET=utf8mb4 COLLATE=utf8mb4_general_ci")
	require.NoError(t, err)
	return table
}

func shardName(n int) schema.Name { return schema.Name{Schema: fmt.Sprint("db", n), Table: "t"} }

// history numbers changes as a binlog would.
type history struct {
	changes []Change
	next    uint64
}

func (h *history) add(p *Plan, before, after row.Row) {
	h.next++
	at := binlog.Point{File: 1, Txn: 100 * (h.next / 8), Event: 1, Row: uint32(h.next % 8)}
	h.changes = append(h.changes, Change{Plan: p, At: at, Change: row.Change{Before: before, After: after}})
}

func (h *history) take() []Change {
	changes := h.changes
	h.changes = nil
	return changes
}

// workload changes shards of (id, u, v) at random. Few values are in use, so keys pass from row to
// row and from shard to shard, and u comes in spellings that a collation finds equal.
type workload struct {
	history
	random *rand.Rand
	plans  []*Plan
	// keyless allows equal rows. sharedIDs allows two shards one id.
	keyless, sharedIDs bool
	values             int
	accents            bool
	rows               [][]row.Row
}

func (w *workload) collides(shard, except int, r row.Row) bool {
	fold := func(v row.Value) string { return strings.ToLower(strings.ReplaceAll(v.Text, "é", "e")) }
	for s, rows := range w.rows {
		for i, other := range rows {
			if s == shard && i == except || w.keyless || w.sharedIDs && s != shard {
				continue
			}
			if other[0] == r[0] || r[1] != null && fold(other[1]) == fold(r[1]) {
				return true
			}
		}
	}
	return false
}

func (w *workload) round(size int) []Change {
	if w.rows == nil {
		w.rows = make([][]row.Row, len(w.plans))
	}
	spellings := []string{"e", "E", "é"}[:2]
	if w.accents {
		spellings = spellings[:3]
	}
	for len(w.changes) < size {
		shard := w.random.IntN(len(w.plans))
		rows, plan := w.rows[shard], w.plans[shard]
		fresh := row.Row{num(w.random.IntN(w.values)), null, num(w.random.IntN(2)*10 + shard)}
		if w.random.IntN(5) > 0 {
			fresh[1] = str(fmt.Sprint(spellings[w.random.IntN(len(spellings))], w.random.IntN(w.values)))
		}
		action := w.random.IntN(7)
		if action < 2 || len(rows) == 0 {
			if !w.collides(shard, -1, fresh) {
				w.add(plan, nil, fresh)
				w.rows[shard] = append(rows, fresh)
			}
			continue
		}
		i := w.random.IntN(len(rows))
		if action == 2 {
			w.add(plan, rows[i], nil)
			w.rows[shard] = slices.Delete(rows, i, i+1)
			continue
		}
		after := slices.Clone(rows[i])
		after[action%3] = fresh[action%3]
		if !w.collides(shard, i, after) {
			w.add(plan, rows[i], after)
			rows[i] = after
		}
	}
	return w.take()
}

func rowText(r row.Row) string {
	texts := make([]string, len(r))
	for i, v := range r {
		if texts[i] = v.Text; v == null {
			texts[i] = "NULL"
		}
	}
	return strings.Join(texts, "|")
}

// union returns the rows of all shards.
func (w *workload) union() []string {
	var all []string
	for _, r := range slices.Concat(w.rows...) {
		all = append(all, rowText(r))
	}
	slices.Sort(all)
	return all
}
