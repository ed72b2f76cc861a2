//go:build integration

package journal

import (
	"context"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"

	"github.com/shardmerge/dm/dm/internal/base/dmerr"
	"github.com/shardmerge/dm/dm/internal/config"
	"github.com/shardmerge/dm/dm/internal/db/dbconn"
	"github.com/shardmerge/dm/dm/internal/sql/schema"
	"github.com/shardmerge/dm/internal/testdb"
)

func TestOnTiDB(t *testing.T)  { runScenarios(t, testdb.TiDB(t)) }
func TestOnMySQL(t *testing.T) { runScenarios(t, testdb.MySQL(t, testdb.Options{})) }

func runScenarios(t *testing.T, server *testdb.Server) {
	for name, scenario := range map[string]func(*testing.T, *fixture){
		"crash points": crashPoints, "lost connections": lostConnections, "still running": stillRunning,
		"refusals": refusals, "late packet": latePacket, "concurrent ids": concurrentIDs, "no evidence": noEvidence,
		"hidden jobs": hiddenJobs, "session": session,
	} {
		t.Run(name, func(t *testing.T) {
			f := &fixture{t: t, server: server, proxy: server.Proxy(t), schema: name + "-é`"}
			f.db, f.proxied = f.connect(server.Port, "root"), f.connect(f.proxy.Port, "root")
			f.exec("CREATE DATABASE " + schema.Quote(f.schema))
			scenario(t, f)
		})
	}
}

type fixture struct {
	t           *testing.T
	server      *testdb.Server
	proxy       *testdb.Proxy
	db, proxied *dbconn.TargetDB
	schema      string
	tables      int
}

func (f *fixture) connect(port int, user string) *dbconn.TargetDB {
	db, err := dbconn.Target(f.t.Context(), config.DB{Host: f.server.Host, Port: port, User: user})
	require.NoError(f.t, err)
	f.t.Cleanup(func() { _ = db.Close() })
	return db
}

func (f *fixture) exec(statement string) {
	f.t.Helper()
	_, err := f.db.Exec(statement)
	require.NoError(f.t, err, statement)
}

func (f *fixture) value(query string) (value string) {
	f.t.Helper()
	require.NoError(f.t, f.db.QueryRow(query).Scan(&value))
	return value
}

func (f *fixture) options() Options {
	return Options{MetaSchema: f.schema, Task: "task", Scope: "task-`db`.`tb`"}
}

func (f *fixture) open(db *dbconn.TargetDB) *Journal {
	f.t.Helper()
	j, err := Open(f.t.Context(), db, f.options())
	require.NoError(f.t, err)
	return j
}

func (f *fixture) name() schema.Name {
	f.tables++
	return schema.Name{Schema: f.schema, Table: fmt.Sprint("t", f.tables)}
}

func (f *fixture) create(options string, a int) schema.Name {
	name := f.name()
	f.exec(fmt.Sprintf("CREATE TABLE %s (a INT, b INT) %s; INSERT INTO %[1]s VALUES (%[3]d, 0)", name, options, a))
	return name
}

// ddl is a statement that cannot be repeated, with a query that gives 1 if it ran once.
type ddl struct {
	Statement
	once string
}

func (d ddl) plan() []Statement { return []Statement{d.Statement} }

func (f *fixture) addIndex() ddl {
	t := f.create("", 0)
	return ddl{
		Statement{SQL: "ALTER TABLE " + t.String() + " ADD INDEX (a) -- unnamed", Touches: []schema.Name{t}},
		fmt.Sprintf("SELECT COUNT(*) FROM information_schema.statistics WHERE table_schema = '%s' AND table_name = '%s'", t.Schema, t.Table),
	}
}

func (f *fixture) addColumns() ddl {
	t := f.create("", 0)
	return ddl{Statement{SQL: "ALTER TABLE " + t.String() + " ADD c INT DEFAULT 1, ADD d INT;", Touches: []schema.Name{t}}, "SELECT c FROM " + t.String()}
}

func (f *fixture) createDatabase() ddl {
	name := schema.Name{Schema: f.schema + f.name().Table}
	return ddl{Statement{SQL: "CREATE DATABASE " + name.String(), Touches: []schema.Name{name}}, "SELECT COUNT(*) FROM information_schema.schemata WHERE schema_name = '" + name.Schema + "'"}
}

func (f *fixture) truncate() ddl {
	t := f.create("", 0)
	return ddl{Statement{SQL: "TRUNCATE TABLE " + t.String(), Touches: []schema.Name{t}}, "SELECT COUNT(*) = 0 FROM " + t.String()}
}

func (f *fixture) swapTables() ddl {
	x, y, spare := f.create("", 0), f.create("", 1), f.name()
	return ddl{Statement{SQL: fmt.Sprintf("RENAME TABLE %s TO %s, %s TO %[1]s, %[2]s TO %[3]s", x, spare, y), Touches: []schema.Name{x, y, spare}}, "SELECT a FROM " + x.String()}
}

func (f *fixture) exchange() ddl {
	x, y := f.create("PARTITION BY RANGE (a) (PARTITION p VALUES LESS THAN (9))", 0), f.create("", 1)
	return ddl{Statement{SQL: fmt.Sprintf("ALTER TABLE %s EXCHANGE PARTITION p WITH TABLE %s", x, y), Touches: []schema.Name{x, y}}, "SELECT a FROM " + x.String()}
}

// swapColumns leaves the definition as it was. TiDB does not take it.
func (f *fixture) swapColumns() ddl {
	t := f.create("", 1)
	return ddl{Statement{SQL: "ALTER TABLE " + t.String() + " CHANGE b a INT FIRST, CHANGE a b INT", Touches: []schema.Name{t}}, "SELECT b FROM " + t.String()}
}

// crash starts a run that dies as it sends the statement, and returns the statements of that packet:
// the note of its start, the claim, the guard, the settings, the DDL and two that record its end.
func (f *fixture) crash(id string, d ddl) []string {
	ctx, kill := context.WithCancel(f.t.Context())
	defer kill()
	j := f.open(f.proxied)
	packets := make(chan string, 1)
	f.proxy.Trap(testdb.Cut, func(payload []byte) bool {
		if !strings.Contains(string(payload), "@dm_running = '") {
			return false
		}
		packets <- string(payload[1:])
		kill()
		return true
	})
	require.ErrorIs(f.t, j.Run(ctx, id, d.plan()), context.Canceled)
	statements := strings.SplitAfter(<-packets, ";")
	require.Len(f.t, statements, 7)
	return statements
}

func crashPoints(t *testing.T, f *fixture) {
	kinds := []func() ddl{f.addIndex, f.addColumns, f.createDatabase, f.truncate, f.swapTables, f.exchange}
	if !f.db.TiDB {
		kinds = append(kinds, f.swapColumns)
	}
	for _, kind := range kinds {
		for _, reached := range []int{0, 3, 5, 7} {
			d := kind()
			if done := f.crash(d.SQL, d)[:reached]; reached > 0 {
				f.exec(strings.Join(done, ""))
			}
			j := f.open(f.db)
			for range 2 {
				require.NoError(t, j.Run(t.Context(), d.SQL, []Statement{{SQL: "the stored plan wins"}}))
				require.Equal(t, "1", f.value(d.once), "%s, after %d statements", d.SQL, reached)
			}
		}
	}
}

func lostConnections(t *testing.T, f *fixture) {
	j := f.open(f.proxied)
	for _, fault := range []testdb.Fault{testdb.Cut, testdb.SwallowReply} {
		for _, packet := range []string{"INSERT IGNORE", "SHOW CREATE", "@dm_running = '"} {
			first, second := f.addIndex(), f.swapTables()
			trap := f.proxy.Trap(fault, testdb.Containing(packet))
			require.NoError(t, j.Run(t.Context(), first.SQL, []Statement{first.Statement, second.Statement}))
			<-trap.Sprung()
			require.Equal(t, "1", f.value(first.once))
			require.Equal(t, "1", f.value(second.once))
		}
	}
}

// stillRunning has a transaction hold up the statement of a runner that dies.
func stillRunning(t *testing.T, f *fixture) {
	d := f.addIndex()
	blocker, err := f.db.Begin()
	require.NoError(t, err)
	_, err = blocker.Exec("UPDATE " + d.Touches[0].String() + " SET a = 5")
	require.NoError(t, err)

	ctx, kill := context.WithCancel(t.Context())
	defer kill()
	done, old := make(chan error), f.open(f.proxied)
	go func() { done <- old.Run(ctx, "id", d.plan()) }()
	for f.value("SELECT COUNT(*) FROM information_schema.processlist WHERE info LIKE CONCAT('%*/ALTER', ' TABLE%') AND info NOT LIKE '%processlist%'") == "0" {
		time.Sleep(10 * time.Millisecond)
	}
	j := f.open(f.db)
	go func() { done <- j.Run(t.Context(), "id", d.plan()) }()
	for !strings.Contains(j.Retrying(), "still running") {
		time.Sleep(10 * time.Millisecond)
	}
	kill()
	require.ErrorIs(t, <-done, context.Canceled)
	require.NoError(t, blocker.Commit())
	require.NoError(t, <-done)
	require.Equal(t, "1", f.value(d.once))
	require.Empty(t, j.Retrying())
}

func refusals(t *testing.T, f *fixture) {
	j := f.open(f.db)
	for _, bad := range []string{"ALTER TABLE %s ADD a INT", "CREATE TABLE %s (a INT)", "ALTER TABLE %s NONSENSE",
		"ALTER TABLE %s ADD c TEXT CHARACTER SET nonsense", "ALTER TABLE %s ADD UNIQUE (b)"} {
		first, other := f.addIndex(), f.addIndex()
		f.exec("INSERT INTO " + first.Touches[0].String() + " VALUES (2, 0)")
		refused := Statement{SQL: fmt.Sprintf(bad, first.Touches[0]), Touches: first.Touches}
		var refusal *Refusal
		require.ErrorAs(t, j.Run(t.Context(), "id", []Statement{first.Statement, refused, other.Statement}), &refusal)
		require.Equal(t, 1, refusal.Index)
		require.Equal(t, refused.SQL, refusal.SQL)
		require.NotContains(t, refusal.Error(), "dm-ddl")
		require.Equal(t, "1", f.value(first.once))
		require.Equal(t, "0", f.value(other.once))

		// A successor that knows nothing of the refusal meets it again, whatever its own plan.
		j = f.open(f.db)
		require.ErrorAs(t, j.Run(t.Context(), "id", first.plan()), &refusal)
		require.Equal(t, 1, refusal.Index)
		require.Equal(t, "1", f.value(first.once))
		require.NoError(t, j.Forget(t.Context(), "id", "unknown"))

		// While nothing has run, the id can be planned anew.
		require.ErrorAs(t, j.Run(t.Context(), "id", []Statement{refused}), &refusal)
		require.NoError(t, j.Run(t.Context(), "id", other.plan()))
		require.Equal(t, "1", f.value(other.once))
		require.NoError(t, j.Forget(t.Context(), "id"))

		// The runner dies before it hears of the refusal.
		_, err := f.db.Exec(strings.Join(f.crash("id", ddl{Statement: refused}), ""))
		require.Error(t, err)
		j = f.open(f.db)
		require.ErrorAs(t, j.Run(t.Context(), "id", nil), &refusal)
	}

	f.exec("UPDATE " + j.table.String() + " SET version = 2")
	_, err := Open(t.Context(), f.db, f.options())
	require.True(t, dmerr.StoredState.Has(err), "%v", err)
}

func latePacket(t *testing.T, f *fixture) {
	d, old := f.addIndex(), f.open(f.proxied)
	trap, done := f.proxy.Trap(testdb.Hang, testdb.Containing("@dm_running = '")), make(chan error)
	go func() { done <- old.Run(t.Context(), "id", d.plan()) }()
	<-trap.Sprung()
	j := f.open(f.db)
	trap.Release()
	require.True(t, dmerr.Fenced.Has(<-done))
	require.Equal(t, "0", f.value(d.once))

	require.NoError(t, j.Run(t.Context(), "id", nil))
	require.True(t, dmerr.Fenced.Has(old.Forget(t.Context(), "id")))
	require.NoError(t, j.Run(t.Context(), "id", d.plan()))
	require.Equal(t, "1", f.value(d.once))
}

func concurrentIDs(t *testing.T, f *fixture) {
	j, ddls := f.open(f.db), []ddl{f.addIndex(), f.addColumns(), f.swapTables(), f.createDatabase(), f.truncate()}
	var runs errgroup.Group
	for _, d := range ddls {
		runs.Go(func() error { return j.Run(t.Context(), d.SQL, d.plan()) })
	}
	require.NoError(t, runs.Wait())
	for _, d := range ddls {
		require.Equal(t, "1", f.value(d.once))
	}
}

// noEvidence interrupts a swap as a user who cannot see InnoDB's ids. TiDB's jobs still tell.
func noEvidence(t *testing.T, f *fixture) {
	f.exec("CREATE USER plain; GRANT SELECT, INSERT, UPDATE, DELETE, CREATE, DROP, ALTER ON *.* TO plain")
	f.proxied = f.connect(f.proxy.Port, "plain")
	d := f.swapTables()
	f.exec(strings.Join(f.crash("id", d)[:5], ""))
	if err := f.open(f.proxied).Run(t.Context(), "id", nil); f.db.TiDB {
		require.NoError(t, err)
	} else {
		require.ErrorContains(t, err, "look the same whether it ran or not")
	}
	require.Equal(t, "1", f.value(d.once))
}

// hiddenJobs has a user with grants on one database find out what became of its DDL, after others have
// run theirs in another. TiDB then lists each job's state beside another job's text.
func hiddenJobs(t *testing.T, f *fixture) {
	f.exec("CREATE USER narrow; GRANT ALL ON " + schema.Quote(f.schema) + ".* TO narrow")
	f.proxied = f.connect(f.proxy.Port, "narrow")
	kinds := []func() ddl{f.addIndex}
	if f.db.TiDB {
		kinds = append(kinds, f.swapTables, f.exchange)
	}
	for _, kind := range kinds {
		d := kind()
		f.exec(strings.Join(f.crash(d.SQL, d)[:5], ""))
		require.NoError(t, f.open(f.proxied).Run(t.Context(), d.SQL, nil))
		require.Equal(t, "1", f.value(d.once), d.SQL)
	}

	d := f.addIndex()
	table := d.Touches[0].String()
	d.SQL = "ALTER TABLE " + table + " ADD UNIQUE (b)"
	f.exec("INSERT INTO " + table + " VALUES (1, 0)")
	_, err := f.db.Exec(strings.Join(f.crash("id", d), ""))
	require.ErrorContains(t, err, "Duplicate")
	f.exec("DELETE FROM " + table + " WHERE a = 1; CREATE DATABASE elsewhere")
	require.NoError(t, f.open(f.proxied).Run(t.Context(), "id", nil))
	require.Equal(t, "1", f.value(d.once))
}

// session runs statements in a zone and laxly, and leaves no connection that way.
func session(t *testing.T, f *fixture) {
	name, j := f.name(), f.open(f.db)
	table := name.String()
	f.exec(fmt.Sprintf("CREATE TABLE %s (at TIMESTAMP NULL, n INT); INSERT INTO %[1]s VALUES ('2021-05-05 04:00:00', 300)", table))
	narrow := "ALTER TABLE " + table + " MODIFY n TINYINT"
	var refusal *Refusal
	require.ErrorAs(t, j.Run(t.Context(), "id", Altering(name, []schema.Statement{
		{SQL: "ALTER TABLE " + table + " MODIFY at DATETIME", Session: schema.Session{Zone: "+08:00"}},
		{SQL: narrow, OnTiDB: []string{"ALTER TABLE " + table + " MODIFY n BIGINT", narrow}},
	})), &refusal)
	require.Equal(t, 1, refusal.Index)
	require.NoError(t, j.Run(t.Context(), "lax", Altering(name, []schema.Statement{{SQL: narrow, Session: schema.Session{Lax: true}}})))
	require.Equal(t, "2021-05-05 12:00:00 127", f.value("SELECT CONCAT(at, ' ', n) FROM "+table))
	for range f.db.Stats().Idle {
		conn, err := f.db.Conn(t.Context())
		require.NoError(t, err)
		defer conn.Close()
		var usual bool
		require.NoError(t, conn.QueryRowContext(t.Context(), "SELECT @@time_zone = '+00:00' AND @@sql_mode LIKE '%STRICT_ALL%'").Scan(&usual))
		require.True(t, usual)
	}
}
