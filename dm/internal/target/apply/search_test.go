//go:build integration

package apply

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/shardmerge/dm/dm/internal/sql/row"
	"github.com/shardmerge/dm/internal/testdb"
)

// checkSweep stores copies of two rows and deletes those of the first. One transaction must do, unless
// the rows are documents that print alike.
func (f *fixture) checkSweep(a *Applier, p *Plan, goes, stays row.Row) {
	f.t.Helper()
	for range minNet {
		f.add(p, nil, stays)
		f.add(p, nil, goes)
	}
	f.applyAll(a, f.take())
	for range minNet {
		f.add(p, goes, nil)
	}
	if attempts := f.attempts(a); goes[1].Kind != row.JSON && goes[1].Kind != row.Expr {
		require.Equal(f.t, 1, attempts, "%v", goes)
	}
}

// attempts applies the changes, and counts each commit once and each refusal twice.
func (f *fixture) attempts(a *Applier) (count int) {
	f.t.Helper()
	for _, s := range a.slots {
		count -= int(s.seq)
	}
	f.applyAll(a, f.take())
	for _, s := range a.slots {
		count += int(s.seq)
	}
	return count
}

func sweeps(t *testing.T, f *fixture) {
	const source, rows = "id INT NOT NULL, d DECIMAL(5,1), s VARCHAR(9), j JSON", 200
	a, _ := f.open(f.db, 2)
	rowOf := func(id int, s string) row.Row {
		return row.Row{num(id), num("1.5"), str(s), {Kind: row.JSON, Text: fmt.Sprintf(`{"n": [%d, 0.5]}`, id)}}
	}
	for _, c := range []struct{ source, target string }{
		{source, source},
		{source + ", PRIMARY KEY (id)", source + ", KEY (s, id)"},
		{source, "id BIGINT, d DECIMAL(9,4), s TEXT, j JSON, own INT DEFAULT 5"},
	} {
		table := f.create(c.target)
		p, other := f.plan(1, c.source, table), f.plan(2, c.source, table)
		for id := range rows {
			f.add(p, nil, rowOf(id, "a"))
			f.add(other, nil, rowOf(id, "A"))
		}
		f.applyAll(a, f.take())
		for id := range rows {
			f.add(p, rowOf(rows-1-id, "a"), rowOf(rows-id, "a"))
		}
		require.Equal(t, 1, f.attempts(a), c.target)
		read := "SUM(id), SUM(j->'$.n[0]'), COUNT(*)"
		require.Equal(t, []string{"40000|40000|400"}, f.read(read, table))

		// The first of these rows is no longer there.
		for id := range rows {
			f.add(p, rowOf(id, "a"), nil)
		}
		f.applyAll(a, f.take())
		require.Equal(t, []string{"20100|20100|201"}, f.read(read, table))
	}

	// The index finds these equal, and the fingerprint must not.
	twins := f.create("id INT, s VARCHAR(9), KEY (s)")
	both := f.plan(1, "id INT, s VARCHAR(9)", twins)
	f.checkSweep(a, both, row.Row{num(1), str("a")}, row.Row{num(1), str("A")})
	require.Equal(t, slices.Repeat([]string{"A"}, minNet), f.read("s", twins))

	// Only some copies of each row go.
	table := f.create("n BIGINT AUTO_INCREMENT PRIMARY KEY, v INT")
	p := f.plan(1, "v INT", table)
	for i := range 90 {
		f.add(p, nil, row.Row{num(i % 30)})
	}
	f.applyAll(a, f.take())
	for i := range 40 {
		f.add(p, row.Row{num(i % 30)}, nil)
	}
	if attempts := f.attempts(a); f.db.TiDB {
		require.Equal(t, 1, attempts)
	}
	require.Equal(t, []string{"50|30|825"}, f.read("COUNT(*), COUNT(DISTINCT v), SUM(v)", table))
}

func patience(t *testing.T, f *fixture) {
	options := f.options(1)
	options.Patience = time.Nanosecond
	a, _, err := Open(t.Context(), f.db, options)
	require.NoError(t, err)
	// The target's own key would not survive a sweep.
	slow, quick := f.create("n BIGINT AUTO_INCREMENT PRIMARY KEY, v INT"), f.create("v INT PRIMARY KEY")
	p := f.plan(1, "v INT", slow)
	for v := range 60 {
		f.add(p, nil, row.Row{num(v)})
	}
	f.applyAll(a, f.take())
	want := f.read("n, v + 100", slow)
	for v := range 60 {
		f.add(p, row.Row{num(v)}, row.Row{num(v + 100)})
	}
	f.add(f.plan(2, "v INT PRIMARY KEY", quick), nil, row.Row{num(1)})

	changes := f.take()
	failures := f.apply(a, changes)
	require.Equal(t, []string{"1"}, f.read("v", quick))
	require.Len(t, failures, 1)
	for len(failures) > 0 {
		require.True(t, failures[0].Unfinished)
		require.ErrorContains(t, failures[0].Err, "no unique key")
		require.Positive(t, failures[0].Index)
		changes = slices.DeleteFunc(changes[failures[0].Index:], func(c Change) bool { return c.Plan != p || slices.Contains(failures[0].Applied, c.At) })
		failures = f.apply(a, changes)
	}
	require.Equal(t, want, f.read("n, v", slow))
}

func sharedIDs(t *testing.T, f *fixture) {
	a, _ := f.open(f.db, 2)
	table := f.create("id INT NOT NULL, v INT, KEY (id)")
	f.exec("INSERT INTO " + table.String() + " VALUES (1, 10), (2, 20), (2, 21)")
	p := f.plan(2, "id INT PRIMARY KEY, v INT", table)
	f.add(p, row.Row{num(1), num(11)}, row.Row{num(1), num(12)})
	f.add(p, row.Row{num(2), num(21)}, row.Row{num(2), num(22)})
	f.applyAll(a, f.take())
	f.add(p, row.Row{num(1), num(12)}, nil)
	f.applyAll(a, f.take())
	require.Equal(t, []string{"1|10", "2|20", "2|22"}, f.read("*", table))
}

func shiftedKey(t *testing.T, f *fixture) {
	const columns, rows = "id INT PRIMARY KEY, u INT NOT NULL, UNIQUE KEY u (u)", 100
	a, _ := f.open(f.db, 4)
	for _, own := range []string{"", ", own INT"} {
		table := f.create(columns + own)
		p := f.plan(1, columns, table)
		for id := range rows {
			f.add(p, nil, row.Row{num(id), num(id)})
		}
		f.applyAll(a, f.take())
		read := "id, u"
		if own != "" {
			f.exec("UPDATE " + table.String() + " SET own = id")
			read = "own, u"
		}
		want := f.read(read+" + 2", table)
		for step := range 2 {
			for id := rows - 1; id >= 0; id-- {
				f.add(p, row.Row{num(id), num(id + step)}, row.Row{num(id), num(id + step + 1)})
			}
		}
		f.applyAll(a, f.take())
		require.Equal(t, want, f.read(read, table))
	}
}

func wideTable(t *testing.T, f *fixture) {
	const width = 1000
	columns := make([]string, width)
	for i := range columns {
		columns[i] = fmt.Sprintf("c%d INT", i)
	}
	rowOf := func(n int) row.Row { return slices.Repeat(row.Row{num(n)}, width) }
	a, _ := f.open(f.db, 2)
	for _, key := range []string{"", ", PRIMARY KEY (c0)"} {
		definition := strings.Join(columns, ",") + key
		table := f.create(definition)
		p := f.plan(1, definition, table)
		for n := range minNet + 1 {
			f.add(p, nil, rowOf(n))
		}
		f.applyAll(a, f.take())
		f.add(p, rowOf(minNet), rowOf(77))
		f.applyAll(a, f.take())
		for n := range minNet {
			f.add(p, rowOf(n), nil)
		}
		f.applyAll(a, f.take())
		require.Equal(t, []string{"77|77"}, f.read("c0, c999", table))
	}
}

// BenchmarkUpdateAll updates every row of a table, in rounds as a worker would.
func BenchmarkUpdateAll(b *testing.B) {
	const columns, round = "id INT NOT NULL, u INT NOT NULL, s VARCHAR(40), at DATETIME", 8000
	f := newFixture(b, testdb.TiDB(b), "bench")
	options := f.options(16)
	options.Batch = 100
	a, _, err := Open(b.Context(), f.db, options)
	require.NoError(b, err)
	for _, c := range []struct {
		name, keys string
		rows       int
	}{
		{"keyed", ", PRIMARY KEY (id)", 50000}, {"keyless", "", 5000}, {"keyless", "", 50000},
		{"shifted", ", PRIMARY KEY (id), UNIQUE KEY u (u)", 20000},
	} {
		b.Run(fmt.Sprint(c.name, "/", c.rows), func(b *testing.B) {
			p, version := f.plan(1, columns+c.keys, f.create(columns+c.keys)), 0
			pass := func() {
				rowOf := func(id, version int) row.Row {
					if version < 0 {
						return nil
					}
					return row.Row{num(id), num(id + version), str("some text"), when("2024-01-02 03:04:05")}
				}
				for id := c.rows; id > 0; id-- {
					f.add(p, rowOf(id, version-1), rowOf(id, version))
				}
				for changes := range slices.Chunk(f.take(), round) {
					f.applyAll(a, changes)
				}
				version++
			}
			pass()
			for b.Loop() {
				pass()
			}
			b.ReportMetric(float64(c.rows*b.N)/b.Elapsed().Seconds(), "rows/s")
		})
	}
}
