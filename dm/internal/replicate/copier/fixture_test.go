//go:build integration

package copier

import (
	"context"
	"database/sql"
	"fmt"
	"log"
	"os"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"go.uber.org/zap"

	"github.com/shardmerge/dm/dm/internal/config"
	"github.com/shardmerge/dm/dm/internal/config/rules"
	"github.com/shardmerge/dm/dm/internal/db/compare"
	"github.com/shardmerge/dm/dm/internal/db/dbconn"
	"github.com/shardmerge/dm/dm/internal/source/binlog"
	"github.com/shardmerge/dm/dm/internal/source/snapshot"
	"github.com/shardmerge/dm/internal/testdb"
)

var (
	mysqlServer, tidbServer *testdb.Server
	fixtures                atomic.Int32
)

func TestMain(m *testing.M) {
	var err error
	if mysqlServer, err = testdb.StartMySQL(context.Background(), testdb.Options{GTID: true}); err != nil {
		log.Fatal(err)
	}
	if tidbServer, err = testdb.StartTiDB(context.Background(), testdb.Options{}); err != nil {
		mysqlServer.Stop()
		log.Fatal(err)
	}
	code := m.Run()
	mysqlServer.Stop()
	tidbServer.Stop()
	os.Exit(code)
}

// fixture is a task of its own on the shared servers. In its SQL, $up is the upstream database and
// $to the target's; the tables named tb* are merged into tb.
type fixture struct {
	*testing.T
	subtask  config.Subtask
	from     config.DB
	up, down *sql.DB
	names    *strings.Replacer
}

func account(host string, port int) config.DB { return config.DB{Host: host, Port: port, User: "root"} }

func onBothTargets(t *testing.T, test func(f *fixture)) {
	t.Run("TiDB", func(t *testing.T) { test(newFixture(t, tidbServer)) })
	t.Run("MySQL", func(t *testing.T) { test(newFixture(t, mysqlServer)) })
}

func newFixture(t *testing.T, target *testdb.Server) *fixture {
	n := fixtures.Add(1)
	up, to := fmt.Sprint("up", n), fmt.Sprint("to", n)
	subtask, err := config.DecodeSubtask(fmt.Sprintf("name = 'task%d'\nsource-id = 's1'\nmode = 'all'\nonline-ddl = true\nclean-dump-file = true", n))
	require.NoError(t, err)
	subtask.To, subtask.Dir, subtask.PoolSize, subtask.OnDuplicateLogical = account(target.Host, target.Port), t.TempDir(), 4, "replace"
	if target == tidbServer {
		subtask.To.Session = map[string]string{"tidb_txn_mode": "optimistic"}
	}
	subtask.BlockAllowList = &config.BlockAllowList{DoDBs: []string{up}}
	subtask.RouteRules = []config.RouteRule{
		{SchemaPattern: up, TablePattern: "tb*", TargetSchema: to, TargetTable: "tb"},
		{SchemaPattern: up, TargetSchema: to},
	}
	f := &fixture{T: t, subtask: *subtask, from: account(mysqlServer.Host, mysqlServer.Port), names: strings.NewReplacer("$up", up, "$to", to)}
	f.up, f.down = f.connect(f.from).DB, f.connect(subtask.To).DB
	f.exec(f.up, "CREATE DATABASE $up")
	return f
}

func (f *fixture) connect(to config.DB) *dbconn.TargetDB {
	db, err := dbconn.Target(f.Context(), to)
	require.NoError(f, err)
	f.Cleanup(func() { _ = db.Close() })
	return db
}

// copier is a worker's: it has connections of its own, and small units of work.
func (f *fixture) copier() *Copier {
	subtask := f.subtask
	source := &config.Source{SourceID: subtask.SourceID, From: f.from}
	r, err := rules.New(&subtask, source)
	require.NoError(f, err)
	up, err := dbconn.Upstream(f.from)
	require.NoError(f, err)
	f.Cleanup(func() { _ = up.Close() })
	return New(Options{
		Subtask: &subtask, Rules: r, Upstream: binlog.Source{DB: up, Config: f.from, GTID: true}, Target: f.connect(subtask.To),
		Owner: func(context.Context) error { return nil }, Peers: func(context.Context) ([]Peer, error) { return nil, nil }, Logger: zap.NewNop(),
		Sizes: Sizes{Chunk: snapshot.Size{Rows: 100, Bytes: 1 << 20}, Limits: compare.Limits{RangeRows: 100, DetailBytes: 64 << 10, Keys: 70}, Job: time.Hour},
	})
}

// try runs the copy of task-mode full.
func (f *fixture) try() error { return new(Full).Run(f.Context(), f.copier()) }

func (f *fixture) run() {
	f.Helper()
	require.NoError(f, f.try())
}

// start runs a copy in the background. Its error arrives on the channel.
func (f *fixture) start(c *Copier) (context.CancelFunc, <-chan error) {
	ctx, cancel := context.WithCancel(f.Context())
	done := make(chan error, 1)
	go func() { done <- new(Full).Run(ctx, c) }()
	return cancel, done
}

func (f *fixture) await(trap *testdb.Trap, done <-chan error) {
	f.Helper()
	select {
	case <-trap.Sprung():
	case err := <-done:
		require.FailNow(f, "the copy ended before the trap", "%v", err)
	}
}

// proxy puts a proxy in front of the server that an account names.
func (f *fixture) proxy(db *config.DB) *testdb.Proxy {
	proxy, err := testdb.StartProxy(db.Addr())
	require.NoError(f, err)
	f.Cleanup(proxy.Close)
	db.Host, db.Port = proxy.Host, proxy.Port
	return proxy
}

// nth matches the nth packet that holds the text.
func (f *fixture) nth(n int, text string) func([]byte) bool {
	match := testdb.Containing(f.names.Replace(text))
	return func(payload []byte) bool {
		if match(payload) {
			n--
			return n == 0
		}
		return false
	}
}

func (f *fixture) exec(db *sql.DB, statements ...string) {
	f.Helper()
	for _, statement := range statements {
		_, err := db.ExecContext(f.Context(), f.names.Replace(statement))
		require.NoError(f, err, statement)
	}
}

// fill inserts rows whose values are expressions in n, which runs from first to last.
func (f *fixture) fill(table, values string, first, last int) {
	f.Helper()
	f.exec(f.up, fmt.Sprintf("SET cte_max_recursion_depth = 10000000; INSERT INTO %s "+
		"WITH RECURSIVE s(n) AS (SELECT %d UNION ALL SELECT n + 1 FROM s WHERE n < %d) SELECT %s FROM s", table, first, last, values))
}

// rows returns a query's rows as sorted text.
func (f *fixture) rows(q dbconn.Querier, query string) []string {
	f.Helper()
	rows, err := q.QueryContext(f.Context(), f.names.Replace(query))
	require.NoError(f, err, query)
	defer rows.Close()
	columns, err := rows.Columns()
	require.NoError(f, err)
	var all []string
	for rows.Next() {
		values, into := make([]sql.NullString, len(columns)), make([]any, len(columns))
		for i := range values {
			into[i] = &values[i]
		}
		require.NoError(f, rows.Scan(into...))
		var texts []string
		for _, value := range values {
			if !value.Valid {
				value.String = "<null>"
			}
			texts = append(texts, value.String)
		}
		all = append(all, strings.Join(texts, "|"))
	}
	require.NoError(f, rows.Err())
	slices.Sort(all)
	return all
}

// shards creates two keyed shards, and a keyless table with rows that repeat.
func (f *fixture) shards() {
	f.exec(f.up, "CREATE TABLE $up.tb1 (id INT PRIMARY KEY, v VARCHAR(40))", "CREATE TABLE $up.tb2 LIKE $up.tb1",
		"CREATE TABLE $up.log (n INT, v VARCHAR(40))")
	f.fill("$up.tb1", "n, MD5(n)", 1, 450)
	f.fill("$up.tb2", "n, MD5(n)", 1001, 1450)
	f.fill("$up.log", "n % 7, MD5(n % 7)", 1, 600)
}

func (f *fixture) requireShardsCopied() {
	f.Helper()
	require.Equal(f, f.rows(f.up, "SELECT * FROM $up.tb1 UNION ALL SELECT * FROM $up.tb2"), f.rows(f.down, "SELECT * FROM $to.tb"))
	require.Equal(f, f.rows(f.up, "SELECT * FROM $up.log"), f.rows(f.down, "SELECT * FROM $to.log"))
}
