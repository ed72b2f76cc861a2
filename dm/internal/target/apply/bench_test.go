//go:build integration

package apply

import (
	"fmt"
	"math/rand/v2"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/shardmerge/dm/dm/internal/sql/row"
	"github.com/shardmerge/dm/internal/testdb"
)

// BenchmarkBacklog applies rounds of 10,000 changes to four shards of twelve columns, as
// transactions of seven inserts, two updates and a delete. The updates and deletes are of rows from
// earlier rounds, so nothing folds.
func BenchmarkBacklog(b *testing.B) {
	b.Run("plain", func(b *testing.B) { backlog(b, "b INT") })
	b.Run("generated", func(b *testing.B) { backlog(b, "b INT AS (a + 0) STORED") })
}

func backlog(b *testing.B, third string) {
	columns := "id BIGINT PRIMARY KEY, a INT, " + third +
		", c BIGINT, d DECIMAL(12,2), e DOUBLE, f VARCHAR(40), g VARCHAR(40), h VARCHAR(100), i DATETIME, j TINYINT, k TEXT"
	f := newFixture(b, testdb.TiDB(b), "bench")
	table, random := f.create(columns), rand.New(rand.NewPCG(1, 0))
	options := f.options(16)
	options.Batch = 100
	a, _, err := Open(b.Context(), f.db, options)
	require.NoError(b, err)
	var plans []*Plan
	for shard := range 4 {
		plans = append(plans, f.plan(shard, columns, table))
	}
	rowOf := func(id int) row.Row {
		n := random.IntN(1e6)
		text := str(fmt.Sprint("some text number ", n))
		return row.Row{num(id), num(n), num(n), num(n), num("12.50"), float("0.25"), text, text, text, when("2024-01-02 03:04:05"), num(1), text}
	}
	next := 0
	round := func() []Change {
		first, old := next-7000, random.Perm(7000)
		for i := range 10000 {
			switch id := first + old[0]; {
			case i%10 < 7:
				f.add(plans[next%4], nil, rowOf(next))
				next++
				continue
			case first < 0:
			case i%10 < 9:
				f.add(plans[id%4], rowOf(id), rowOf(id))
			default:
				f.add(plans[id%4], rowOf(id), nil)
			}
			old = old[1:]
		}
		return f.take()
	}
	f.applyAll(a, round())
	for b.Loop() {
		b.StopTimer()
		changes := round()
		b.StartTimer()
		f.applyAll(a, changes)
	}
	b.ReportMetric(float64(10000*b.N)/b.Elapsed().Seconds(), "rows/s")
}
