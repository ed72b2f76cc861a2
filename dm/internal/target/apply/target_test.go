//go:build integration

package apply

import (
	"testing"
	"time"
	_ "time/tzdata"

	"github.com/stretchr/testify/require"

	"github.com/shardmerge/dm/dm/internal/config"
	"github.com/shardmerge/dm/dm/internal/db/dbconn"
	"github.com/shardmerge/dm/dm/internal/sql/row"
)

// lostKey drops the target's key behind a plan's back, as another source's DDL does.
func lostKey(t *testing.T, f *fixture) {
	const columns = "id INT NOT NULL, v INT, UNIQUE KEY u (id)"
	a, _ := f.open(f.db, 2)
	before := row.Row{num(1), num(0)}
	for _, c := range []struct {
		after row.Row
		safe  bool
		want  []string
	}{
		{row.Row{num(1), num(5)}, false, []string{"1|5", "1|9"}},
		{row.Row{num(1), num(5)}, true, []string{"1|5", "1|9"}},
		{row.Row{num(2), num(0)}, false, []string{"1|9", "2|0"}},
		{nil, false, []string{"1|9"}},
	} {
		table := f.create(columns)
		stale := f.plan(1, columns, table)
		f.exec("ALTER TABLE " + table.String() + " DROP INDEX u; INSERT INTO " + table.String() + " VALUES (1, 9), (1, 0)")
		change := func(p *Plan) []Failure {
			f.add(p, before, c.after)
			f.changes[0].Safe = c.safe
			return f.apply(a, f.take())
		}
		failures := change(stale)
		require.Len(t, failures, 1)
		require.ErrorIs(t, failures[0].Err, errKeysChanged)
		require.Empty(t, change(f.plan(1, columns, table)))
		require.Equal(t, c.want, f.read("*", table))
	}

	// With the key in place, an update of a missing row looks the same at first.
	table := f.create(columns)
	f.add(f.plan(1, columns, table), before, row.Row{num(1), num(5)})
	f.applyAll(a, f.take())
	require.Equal(t, []string{"1|5"}, f.read("*", table))
}

func noLabel(t *testing.T, f *fixture) {
	a, _ := f.open(f.db, 1)
	for _, c := range []struct {
		labels string
		none   row.Value
	}{{"'a','b'", str("")}, {"'a',''", row.NoLabel}} {
		for _, key := range []string{"", ", PRIMARY KEY (id)", ", PRIMARY KEY (e, id)"} {
			columns := "id INT NOT NULL, e ENUM(" + c.labels + ") NOT NULL, v INT" + key
			table := f.create(columns)
			p := f.plan(1, columns, table)
			for id := range 4 {
				f.add(p, nil, row.Row{num(id), c.none, num(0)})
			}
			f.add(p, nil, row.Row{num(4), str("a"), num(0)})
			f.applyAll(a, f.take())
			f.add(p, row.Row{num(0), c.none, num(0)}, nil)
			f.add(p, row.Row{num(1), c.none, num(0)}, row.Row{num(1), c.none, num(1)})
			f.add(p, row.Row{num(2), c.none, num(0)}, row.Row{num(2), str("a"), num(0)})
			f.add(p, row.Row{num(4), str("a"), num(0)}, row.Row{num(4), c.none, num(0)})
			if key != "" {
				f.add(p, nil, row.Row{num(3), c.none, num(0)})
				f.changes[4].Safe = true
			}
			f.applyAll(a, f.take())
			require.Equal(t, []string{"1|0|1", "2|1|0", "3|0|0", "4|0|0"}, f.read("id, e + 0, v", table), columns)
		}
	}

	// The row's other values are as safe as ever, and so are later rows.
	table := f.create("e ENUM('a'), v TINYINT")
	for _, e := range []string{"", "a"} {
		f.add(f.plan(1, "e ENUM('a'), v INT", table), nil, row.Row{str(e), num(300)})
		require.Len(t, f.apply(a, f.take()), 1)
	}
	require.Empty(t, f.read("v", table))
}

func timeZones(t *testing.T, f *fixture) {
	open := func(name string) *Applier {
		options := f.options(2)
		zone, err := time.LoadLocation(name)
		require.NoError(t, err)
		options.Zone = zone
		a, _, err := Open(t.Context(), f.db, options)
		require.NoError(t, err)
		return a
	}
	for _, key := range []string{"", ", PRIMARY KEY (id)", ", PRIMARY KEY (at)"} {
		columns := "id INT NOT NULL, at TIMESTAMP(1) NOT NULL, h INT AS (HOUR(at)) STORED" + key
		table := f.create(columns)
		p := f.plan(1, columns, table)
		// The first two are in the hour that New York has twice.
		rows := []row.Row{
			{num(1), when("2021-11-07 05:30:00.5"), num(1)}, {num(2), when("2021-11-07 06:30:00.5"), num(1)},
			{num(3), when("2021-07-01 00:00:00.0"), num(20)}, {num(4), when("2021-01-01 00:00:00.0"), num(19)},
		}
		f.add(p, nil, rows[0])
		failures := f.apply(open("UTC"), f.take())
		require.Len(t, failures, 1)
		require.ErrorContains(t, failures[0].Err, "Set `timezone`")

		a := open("America/New_York")
		for _, r := range rows {
			f.add(p, nil, r)
		}
		f.applyAll(a, f.take())
		f.add(p, rows[2], row.Row{num(3), when("2021-02-01 00:00:00.0"), num(19)})
		f.add(p, rows[3], nil)
		f.applyAll(a, f.take())
		require.Equal(t, []string{"1|2021-11-07 05:30:00.5|1", "2|2021-11-07 06:30:00.5|1", "3|2021-02-01 00:00:00.0|19"}, f.read("*", table))
	}

	table := f.create("id INT PRIMARY KEY, at TIMESTAMP NULL, own DATETIME DEFAULT CURRENT_TIMESTAMP")
	f.add(f.plan(1, "id INT PRIMARY KEY, at TIMESTAMP NULL", table), nil, row.Row{num(1), when("2021-01-01 19:00:00")})
	f.applyAll(open("Asia/Shanghai"), f.take())
	require.Equal(t, []string{"2021-01-01 19:00:00|8"}, f.read("at, ROUND(TIMESTAMPDIFF(MINUTE, UTC_TIMESTAMP(), own) / 60)", table))
}

func readOnly(t *testing.T, f *fixture) {
	setting := "SET GLOBAL read_only = "
	if f.db.TiDB {
		setting = "SET GLOBAL tidb_super_read_only = "
	}
	f.exec("CREATE USER writer; GRANT SELECT, INSERT, UPDATE, DELETE, CREATE ON *.* TO writer")
	db, err := dbconn.Target(t.Context(), config.DB{Host: f.server.Host, Port: f.server.Port, User: "writer"})
	require.NoError(t, err)
	defer db.Close()
	table := f.create("v INT")
	a, _ := f.open(db, 2)
	changes := f.inserts(f.plan(1, "v INT", table), 20)

	f.exec(setting + "ON")
	_, err = a.Apply(t.Context(), changes)
	f.exec(setting + "OFF")
	require.True(t, dbconn.Transient(err), "%v", err)
	a, stored := f.open(db, 2)
	require.Empty(t, stored)
	f.applyAll(a, changes)
	require.Len(t, f.read("v", table), len(changes))
}
