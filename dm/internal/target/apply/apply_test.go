package apply

import (
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"
	"go.uber.org/zap"
	"pgregory.net/rapid"

	"github.com/shardmerge/dm/dm/internal/source/binlog"
	"github.com/shardmerge/dm/dm/internal/sql/row"
	"github.com/shardmerge/dm/dm/internal/sql/schema"
	_ "github.com/shardmerge/dm/internal/seeded"
)

func planOf(t testing.TB, shard int, source, target string) *Plan {
	return NewPlan(Table{Shard: shardName(shard), Target: schema.Name{Schema: "m", Table: "t"}, Source: define(t, source), Actual: define(t, target)})
}

func partsOf(t testing.TB, changes []Change, count int) [][]*op {
	r := newRound(changes)
	items := r.admit(zap.NewNop())
	require.Empty(t, r.report())
	return split(schedule(items), count)
}

func TestShardsShareFoldedStatements(t *testing.T) {
	const columns = "id INT PRIMARY KEY, v INT"
	a, b := planOf(t, 1, columns, columns), planOf(t, 2, columns, columns)
	var h history
	h.add(a, nil, row.Row{num(1), num(0)})
	h.add(b, nil, row.Row{num(2), num(0)})
	h.add(a, row.Row{num(1), num(0)}, row.Row{num(1), num(5)})
	h.add(a, row.Row{num(3), num(0)}, nil)
	h.add(b, row.Row{num(4), num(0)}, row.Row{num(4), num(1)})
	h.add(b, nil, row.Row{num(3), num(9)})
	h.add(a, nil, row.Row{num(7), num(0)})
	h.add(a, row.Row{num(7), num(0)}, nil)
	statements, err := render(partsOf(t, h.take(), 1)[0], style{tidb: true, trusting: true})
	require.NoError(t, err)
	require.Equal(t, []string{
		"DELETE FROM `m`.`t` WHERE `id` IN (3)",
		"INSERT INTO `m`.`t` (`id`,`v`) VALUES (1,5),(2,0)",
		"INSERT INTO `m`.`t` (`id`,`v`) VALUES (4,1) ON DUPLICATE KEY UPDATE `id`=VALUES(`id`),`v`=VALUES(`v`)",
		"INSERT INTO `m`.`t` (`id`,`v`) VALUES (3,9)",
	}, statements)
}

func TestAPanicOverARowStopsOnlyItsShard(t *testing.T) {
	const columns = "id INT PRIMARY KEY, v INT"
	var h history
	h.add(planOf(t, 1, columns, columns), nil, row.Row{num(1)})
	h.add(planOf(t, 2, columns, columns), nil, row.Row{num(2), num(0)})
	r := newRound(h.take())
	require.Len(t, r.pending(r.admit(zap.NewNop())), 1)
	require.ErrorContains(t, r.report()[0].Err, "internal error")
}

func TestValuesThatMayBeEqualShareAPart(t *testing.T) {
	for _, c := range []struct {
		columns string
		a, b    row.Value
		parts   int
	}{
		{"k VARCHAR(9) PRIMARY KEY", str("ab"), str("AB "), 1},
		{"k VARCHAR(9) PRIMARY KEY", str("ab"), str("ac"), 2},
		{"k VARCHAR(9) PRIMARY KEY", str("中"), str("文"), 2},
		{"k VARCHAR(9) COLLATE utf8mb4_unicode_ci PRIMARY KEY", str("ss"), str("ß"), 1},
		{"k VARCHAR(9) COLLATE utf8mb4_roman_ci PRIMARY KEY", str("i"), str("j"), 1},
		{"k VARCHAR(9) COLLATE utf8mb4_bin PRIMARY KEY", str("é"), str("É"), 2},
		{"k VARCHAR(9) COLLATE utf8mb4_bin PRIMARY KEY", str("a"), str("a "), 1},
		{"k VARCHAR(9), UNIQUE KEY u (k(2))", str("abc"), str("abd"), 1},
		{"k DOUBLE PRIMARY KEY", float("0"), float("-0"), 1},
		{"k INT NOT NULL, UNIQUE KEY u ((k % 2))", num(1), num(3), 1},
	} {
		var h history
		h.add(planOf(t, 1, c.columns, c.columns), nil, row.Row{c.a})
		h.add(planOf(t, 2, c.columns, c.columns), nil, row.Row{c.b})
		require.Len(t, partsOf(t, h.take(), 2), c.parts, "%s: %v, %v", c.columns, c.a, c.b)
	}
}

// Whichever way the parts interleave, each op finds its row and collides with none.
func TestAnyInterleavingOfPartsIsValid(t *testing.T) {
	const columns = "id INT PRIMARY KEY, u VARCHAR(20), v INT, UNIQUE KEY u (u)"
	plans := []*Plan{planOf(t, 0, columns, columns), planOf(t, 1, columns, columns)}
	rapid.Check(t, func(r *rapid.T) {
		random := rand.New(rand.NewPCG(rapid.Uint64().Draw(r, "seed"), 0))
		w := &workload{random: random, plans: plans, values: rapid.IntRange(3, 200).Draw(r, "values"), accents: rapid.Bool().Draw(r, "accents")}
		target := &workload{rows: make([][]row.Row, 1)}
		for range 4 {
			parts := partsOf(t, w.round(60), 5)
			require.LessOrEqual(r, len(parts), 5)
			for len(parts) > 0 {
				i := random.IntN(len(parts))
				o := parts[i][0]
				if parts[i] = parts[i][1:]; len(parts[i]) == 0 {
					parts = slices.Delete(parts, i, i+1)
				}
				if o.before != nil {
					at := slices.IndexFunc(target.rows[0], func(held row.Row) bool { return slices.Equal(held, o.before) })
					require.GreaterOrEqual(r, at, 0)
					target.rows[0] = slices.Delete(target.rows[0], at, at+1)
				}
				if o.after != nil {
					require.False(r, target.collides(0, -1, o.after))
					target.rows[0] = append(target.rows[0], o.after)
				}
			}
			require.Equal(r, w.union(), target.union())
		}
	})
}

func TestMarksSurviveEncoding(t *testing.T) {
	rapid.Check(t, func(r *rapid.T) {
		want, got := map[schema.Name][]binlog.Point{}, map[schema.Name][]binlog.Point{}
		// A shard has two plans when its target has changed within the round. Its points then come by plan.
		replanned := shardName(3)
		var plans []*Plan
		for _, shard := range []schema.Name{shardName(0), shardName(1), shardName(2), replanned, replanned} {
			plans = append(plans, &Plan{table: Table{Shard: shard}})
		}
		var items []*item
		for i, at := range rapid.SliceOfN(rapid.Make[binlog.Point](), 1, 40).Draw(r, "points") {
			p := rapid.SampledFrom(plans).Draw(r, "plan")
			items = append(items, &item{Change: &Change{Plan: p, At: at}, index: i})
			want[p.table.Shard] = append(want[p.table.Shard], at)
		}
		cut := rapid.IntRange(0, len(items)).Draw(r, "cut")
		blob := append(encodeMarks(items[:cut]), encodeMarks(items[cut:])...)
		require.True(r, decodeMarks(blob, got))
		slices.SortFunc(want[replanned], binlog.Point.Compare)
		slices.SortFunc(got[replanned], binlog.Point.Compare)
		require.Equal(r, want, got)
		require.False(r, decodeMarks(blob[:len(blob)-1], got))
	})
}

func TestPacketsKeepToTheLimit(t *testing.T) {
	packets, err := pack([]string{"aaa", "bb", "cccccc", "d"}, 6)
	require.NoError(t, err)
	require.Equal(t, []string{"aaa;bb", "cccccc", "d"}, packets)
	_, err = pack([]string{"a", "1234567"}, 6)
	require.ErrorIs(t, err, errTooLarge)
}
