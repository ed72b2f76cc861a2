//go:build integration

package apply

import (
	"math/rand/v2"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/shardmerge/dm/dm/internal/base/dmerr"
	"github.com/shardmerge/dm/dm/internal/source/binlog"
	"github.com/shardmerge/dm/dm/internal/sql/row"
	"github.com/shardmerge/dm/dm/internal/sql/schema"
)

func randomRounds(t *testing.T, f *fixture) {
	const keyless, keyed = "id INT NOT NULL, u VARCHAR(20), v INT", "id INT NOT NULL, u VARCHAR(20), v INT, PRIMARY KEY (id)"
	a, _ := f.open(f.db, 4)
	for seed, c := range []struct {
		source, target string
		workload
	}{
		{keyed, keyed + ", UNIQUE KEY u (u)", workload{values: 300}},
		{keyed, keyed + ", UNIQUE KEY u (u)", workload{values: 30, accents: true}},
		{keyed, keyed + ", UNIQUE KEY u ((LOWER(u)))", workload{values: 30}},
		{keyed, keyed + ", g VARCHAR(30) AS (CONCAT(u, 'x')), UNIQUE KEY g (g)", workload{values: 30}},
		{keyed, "n BIGINT AUTO_INCREMENT PRIMARY KEY, id VARCHAR(9) NOT NULL, u TEXT, v BIGINT, UNIQUE KEY id (id)", workload{values: 100}},
		{keyed, keyless, workload{values: 20, sharedIDs: true}},
		{keyless, keyless, workload{values: 3, keyless: true, accents: true}},
	} {
		table, w := f.create(c.target), c.workload
		w.random = rand.New(rand.NewPCG(uint64(seed), 0))
		for shard := range 3 {
			w.plans = append(w.plans, f.plan(shard, c.source, table))
		}
		for _, size := range []int{1, 150, 7, 40, 150} {
			f.applyAll(a, w.round(size))
			require.Equal(t, w.union(), f.read("id, u, v", table), c.target)
		}
	}
}

// fidelity writes a value, reads it back, and then finds its row among rows with a near value: with
// no key, by a key on the column, and by a key of two columns.
func fidelity(t *testing.T, f *fixture) {
	bytes := func(s string) row.Value { return row.Value{Kind: row.Bytes, Text: s} }
	doc := func(s string) row.Value { return row.Value{Kind: row.JSON, Text: s} }
	a, _ := f.open(f.db, 2)
	for _, c := range []struct {
		definition, read string
		value, near      row.Value
		want             string
		indexable        bool
	}{
		{"BIGINT UNSIGNED", "c", num("18446744073709551615"), num("18446744073709551614"), "18446744073709551615", true},
		{"DECIMAL(40,20)", "c", num("-1.00000000000000000001"), num("-1.00000000000000000002"), "-1.00000000000000000001", true},
		{"FLOAT", "c", float("1.100000023841858"), float("1.1000001430511475"), "1.1", true},
		{"DOUBLE", "c", float("1e-300"), float("0"), "1e-300", true},
		{"BIT(64)", "HEX(c)", num("18446744073709551615"), num(1), "FFFFFFFFFFFFFFFF", true},
		{"YEAR", "c + 0", num(0), num(2000), "0", true},
		{"BINARY(4)", "HEX(c)", bytes("a\x00\x00\x00"), bytes("a   "), "61000000", true},
		{"BLOB", "c", bytes(strings.Repeat("\xff'\\\x00\xbf", 99)), bytes(""), strings.Repeat("\xff'\\\x00\xbf", 99), false},
		{"VARCHAR(20)", "c", str("😀'\\\x00\n?;%"), str("x"), "😀'\\\x00\n?;%", true},
		{"VARCHAR(20)", "c", str("a "), str("A"), "a ", false},
		{"VARCHAR(3) CHARSET latin1", "c", str("\xe9\x80\x81"), str("x"), "é€\u0081", true},
		{"VARCHAR(2) CHARSET gbk", "c", str("\xd6\xd0\x95\x5c"), str("x"), "中昞", true},
		{"ENUM('2','1','é')", "c", str("1"), str("2"), "1", true},
		{"SET('a','é')", "c", str("a,é"), str(""), "a,é", true},
		{"TIME(3)", "c", when("-838:00:00.500"), when("-838:00:00.000"), "-838:00:00.500", true},
		{"DATE", "c", when("0000-00-00"), when("2020-00-00"), "0000-00-00", true},
		{"DATETIME(6)", "c", when("2021-02-31 00:00:00.000001"), when("2021-02-28 00:00:00.000000"), "2021-02-31 00:00:00.000001", true},
		{"TIMESTAMP", "c", when("0000-00-00 00:00:00"), when("2038-01-19 03:14:07"), "0000-00-00 00:00:00", true},
		{"JSON", "JSON_TYPE(c->'$.a')", doc(`{"a": 3.0, "b": "é\""}`), doc(`{"a": 3, "b": "é\""}`), "DOUBLE", false},
		{"JSON", "JSON_TYPE(c->'$.*[0]'), c->'$.*[0]' = CAST('[3]' AS JSON)", doc(`{"\"<é\\": [3]}`), doc(`{"\"<é\\": [4.0]}`), "ARRAY|1", false},
		{"JSON", "JSON_TYPE(c->'$[0]')", row.Value{Kind: row.Expr, Text: "JSON_ARRAY(CAST('2020-01-02' AS DATE))"}, doc(`["2020-01-02"]`), "DATE", false},
	} {
		keys := []string{"", ", PRIMARY KEY (c)", ", PRIMARY KEY (k, c)"}
		if !c.indexable {
			keys = keys[:1]
		}
		for _, key := range keys {
			columns := "k INT NOT NULL, c " + c.definition + " NOT NULL, n INT" + key
			table := f.create(columns)
			p := f.plan(1, columns, table)
			first, near, second := row.Row{num(1), c.value, null}, row.Row{num(1), c.near, null}, row.Row{num(1), c.value, num(2)}
			f.add(p, nil, near)
			f.applyAll(a, f.take())
			untouched := f.read(c.read+", n", table)[0]
			f.add(p, nil, first)
			f.applyAll(a, f.take())
			f.add(p, first, second)
			f.applyAll(a, f.take())
			require.ElementsMatch(t, []string{untouched, c.want + "|2"}, f.read(c.read+", n", table), columns)
			f.add(p, near, nil)
			f.applyAll(a, f.take())
			require.Equal(t, []string{c.want + "|2"}, f.read(c.read+", n", table), columns)
			f.add(p, nil, near)
			f.applyAll(a, f.take())
			f.add(p, second, nil)
			f.add(p, near, nil)
			f.applyAll(a, f.take())
			require.Empty(t, f.read("n", table), columns)
			if key == "" {
				f.checkSweep(a, p, first, near)
				require.Equal(t, slices.Repeat([]string{untouched}, minNet), f.read(c.read+", n", table), columns)
			}
		}
	}
}

var remedyPattern = regexp.MustCompile("(ALTER TABLE|CREATE TABLE) (?s:.*); then run `dmctl resume-task`")

// repair runs the statement that the failure gives as its remedy.
func (f *fixture) repair(failure Failure) {
	f.t.Helper()
	require.True(f.t, dmerr.RowDoesNotFit.Has(failure.Err))
	remedy := remedyPattern.FindString(dmerr.From(failure.Err).Remedy)
	require.NotEmpty(f.t, remedy, "%v", failure.Err)
	f.exec(strings.TrimSuffix(remedy, "; then run `dmctl resume-task`"))
}

// conversions checks that a value either arrives as it is, or fails with a repair after which it does.
func conversions(t *testing.T, f *fixture) {
	a, _ := f.open(f.db, 2)
	for _, c := range []struct {
		source, target string
		value          row.Value
		fits           bool
		want           string
	}{
		{"c INT", "c VARCHAR(5)", num(42), true, "42"},
		{"c VARCHAR(5)", "c INT", str("-7"), true, "-7"},
		{"c DECIMAL(5,2)", "c INT", num("5.00"), true, "5"},
		{"c DOUBLE", "c FLOAT", float("0.5"), true, "0.5"},
		{"c DATETIME(3)", "c DATETIME", when("2020-01-02 03:04:05.000"), true, "2020-01-02 03:04:05"},
		{"c VARCHAR(5)", "c ENUM('a','b')", str("b"), true, "b"},
		{"c VARCHAR(5) CHARSET utf16", "c VARCHAR(5)", str("\x00a\xd8\x3d\xde\x00"), true, "a😀"},
		{"c VARCHAR(5) CHARSET cp1251", "c TEXT", str("\xff"), true, "я"},
		{"c VARCHAR(9) CHARSET latin1", "c VARCHAR(2)", str("\xe9"), true, "é"},
		{"c INT", "other INT", null, true, ""},
		{"c INT", "other INT", num(1), false, "1"},
		{"c DECIMAL(5,2)", "c INT", num("1.50"), false, "1.50"},
		{"c DECIMAL(5,2)", "c DECIMAL(5,1)", num("1.25"), false, "1.25"},
		{"c VARCHAR(5)", "c INT", str("007"), false, "007"},
		{"c DOUBLE", "c FLOAT", float("0.1"), false, "0.1"},
		{"c BIGINT", "c DOUBLE", num("9007199254740993"), false, "9007199254740993"},
		{"c BIGINT", "c TINYINT", num(300), false, "300"},
		{"c INT", "c YEAR", num(20), false, "20"},
		{"c DATETIME(3)", "c DATETIME", when("2020-01-02 03:04:05.600"), false, "2020-01-02 03:04:05.600"},
		{"c DATETIME", "c DATE", when("2020-01-02 03:04:05"), false, "2020-01-02 03:04:05"},
		{"c INT", "c INT NOT NULL", null, false, "NULL"},
		{"c INT", "c INT NOT NULL AUTO_INCREMENT UNIQUE", null, false, ""},
		{"c INT", "c INT, other INT NOT NULL", num(1), false, "1"},
		{"c INT", "c ENUM('a','b')", num(1), false, "1"},
		{"c VARCHAR(5)", "c ENUM('a','b')", str("A"), false, "A"},
		{"c SET('a','b')", "c SET('b','a')", str("a,b"), false, "a,b"},
		{"c VARCHAR(5)", "c CHAR(5)", str("a "), false, "a "},
		{"c VARCHAR(9)", "c VARCHAR(2)", str("ab  "), false, "ab  "},
		{"c VARCHAR(9)", "c VARCHAR(2)", str("abc"), false, "abc"},
		{"c VARCHAR(9)", "c VARCHAR(9) CHARSET utf8", str("😀"), false, "😀"},
		{"c VARBINARY(9)", "c BINARY(3)", row.Value{Kind: row.Bytes, Text: "a"}, false, "a"},
		{"c JSON", "c JSON", row.Value{Kind: row.Unfit, Text: "too many digits"}, false, ""},
	} {
		source, table := "id INT PRIMARY KEY, "+c.source, f.create("id INT PRIMARY KEY, "+c.target)
		try := func() []Failure {
			f.add(f.plan(1, source, table), nil, row.Row{num(1), c.value})
			return f.apply(a, f.take())
		}
		failures := try()
		if !c.fits {
			require.Len(t, failures, 1, "%+v", c)
			require.ErrorContains(t, failures[0].Err, "(id=1) of shard `db1`.`t`")
			require.Empty(t, f.read("id", table))
			if c.want == "" {
				continue
			}
			f.repair(failures[0])
			failures = try()
		}
		require.Empty(t, failures, "%+v", c)
		if c.want != "" {
			require.Equal(t, []string{c.want}, f.read("c", table), "%+v", c)
		}
	}
}

func failures(t *testing.T, f *fixture) {
	const columns = "id INT PRIMARY KEY, v VARCHAR(20)"
	table, absent := f.create("id INT PRIMARY KEY, v VARCHAR(3)"), schema.Name{Schema: f.schema, Table: "absent"}
	plans := []*Plan{f.plan(0, columns, table), f.plan(1, columns, table), f.plan(2, columns, table), f.plan(3, columns, absent)}
	for i := range 200 {
		r := row.Row{num(i), str("ok")}
		switch i {
		case 41, 121:
			r[1] = str("too long")
		case 82:
			r = row.Row{num(4), str("new")}
		}
		f.add(plans[i%4], nil, r)
	}
	changes := f.take()
	a, _ := f.open(f.db, 4)
	failures := f.apply(a, changes)
	require.Len(t, failures, 3)
	want := map[schema.Name][]binlog.Point{shardName(0): pointsOf(changes)[shardName(0)]}
	for i, index := range []int{3, 41, 82} {
		failure := failures[i]
		require.Equal(t, index, failure.Index)
		require.Equal(t, shardName(index%4), failure.Shard)
		if points := append(pointsOf(changes[:index])[failure.Shard], failure.Applied...); points != nil {
			want[failure.Shard] = points
		}
	}
	require.ErrorContains(t, failures[1].Err, "column `v` in the row (id=41) of shard `db1`.`t`")
	require.ErrorContains(t, failures[2].Err, "(id=4) of shard `db2`.`t` has a key that another row holds")
	require.NotEmpty(t, failures[1].Applied)
	require.Contains(t, f.read("*", table), "4|ok")

	a, stored := f.open(f.db, 4)
	require.Equal(t, want, stored)
	require.Len(t, f.read("id", table), len(stored[shardName(0)])+len(stored[shardName(1)])+len(stored[shardName(2)]))

	f.repair(failures[0])
	p := f.plan(3, columns, absent)
	f.add(p, nil, row.Row{num(1), null})
	f.applyAll(a, f.take())
	f.exec("DROP TABLE " + absent.String())
	f.add(p, nil, row.Row{num(2), null})
	require.ErrorContains(t, f.apply(a, f.take())[0].Err, "CREATE TABLE")
}

func ownColumns(t *testing.T, f *fixture) {
	a, _ := f.open(f.db, 2)
	table := f.create("id INT PRIMARY KEY, w INT, g INT AS (w * 2), own INT, at DATETIME ON UPDATE CURRENT_TIMESTAMP")
	f.exec("INSERT INTO " + table.String() + " (id, w, own, at) VALUES (1, 0, 7, '2020-01-01'), (2, 0, 8, '2020-01-01')")
	described := f.plan(1, "id INT PRIMARY KEY, v INT, g INT AS (v * 2), gone INT", table).table
	described.Columns = map[string]string{"v": "w", "gone": ""}
	p := NewPlan(described)
	f.add(p, row.Row{num(1), num(0), num(0), num(9)}, row.Row{num(1), num(3), num(6), num(9)})
	f.add(p, row.Row{num(2), num(0), num(0), num(9)}, row.Row{num(5), num(4), num(8), num(9)})
	f.applyAll(a, f.take())
	require.Equal(t, []string{"1|3|6|7|2020-01-01 00:00:00", "5|4|8|8|2020-01-01 00:00:00"}, f.read("*", table))

	// Of rows that look alike to a keyless shard, the one with a value that it cannot have is not its own.
	table = f.create("v INT, own INT DEFAULT 5")
	f.exec("INSERT INTO " + table.String() + " VALUES (1, 7), (1, 5), (1, 5)")
	f.add(f.plan(1, "v INT", table), row.Row{num(1)}, nil)
	f.applyAll(a, f.take())
	require.Equal(t, []string{"1|5", "1|7"}, f.read("*", table))
}

func safeChanges(t *testing.T, f *fixture) {
	const keyed = "id INT PRIMARY KEY, u VARCHAR(20), v INT"
	a, _ := f.open(f.db, 4)
	for _, columns := range []string{keyed, keyed + ", UNIQUE KEY u (u)"} {
		table := f.create(columns)
		w := workload{random: rand.New(rand.NewPCG(1, 0)), values: 60, plans: []*Plan{f.plan(0, columns, table), f.plan(1, columns, table)}}
		changes := w.round(300)
		f.applyAll(a, changes[:200])
		for i := range changes {
			changes[i].Safe = true
		}
		f.applyAll(a, changes[50:])
		require.Equal(t, w.union(), f.read("*", table))
	}
}

func largeRows(t *testing.T, f *fixture) {
	const columns = "id INT PRIMARY KEY, v LONGTEXT"
	table, db := f.create(columns), *f.db
	db.MaxPacket = 1 << 16
	a, _ := f.open(&db, 2)
	p := f.plan(1, columns, table)
	for i := range 30 {
		f.add(p, nil, row.Row{num(i), str(strings.Repeat("'", 9000))})
	}
	f.add(p, nil, row.Row{num(30), str(strings.Repeat("x", 1<<16))})
	failures := f.apply(a, f.take())
	require.Len(t, failures, 1)
	require.Equal(t, 30, failures[0].Index)
	require.ErrorContains(t, failures[0].Err, "max_allowed_packet")
	require.Equal(t, []string{"270000"}, f.read("SUM(LENGTH(v))", table))
}
