//go:build integration

package apply

import (
	"database/sql"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/shardmerge/dm/dm/internal/config"
	"github.com/shardmerge/dm/dm/internal/db/dbconn"
	"github.com/shardmerge/dm/dm/internal/source/binlog"
	"github.com/shardmerge/dm/dm/internal/sql/schema"
	"github.com/shardmerge/dm/internal/testdb"
)

var scenarios = map[string]func(*testing.T, *fixture){
	"random rounds": randomRounds, "fidelity": fidelity, "conversions": conversions, "failures": failures,
	"own columns": ownColumns, "safe changes": safeChanges, "large rows": largeRows,
	"lost packets": lostPackets, "fencing": fencing, "marks": marks,
	"lost key": lostKey, "shared ids": sharedIDs, "no label": noLabel, "time zones": timeZones, "read-only": readOnly,
	"sweeps": sweeps, "patience": patience, "shifted key": shiftedKey, "wide table": wideTable,
}

func TestOnTiDB(t *testing.T)  { runScenarios(t, testdb.TiDB(t)) }
func TestOnMySQL(t *testing.T) { runScenarios(t, testdb.MySQL(t, testdb.Options{})) }

func runScenarios(t *testing.T, server *testdb.Server) {
	for name, scenario := range scenarios {
		t.Run(name, func(t *testing.T) { scenario(t, newFixture(t, server, name)) })
	}
}

// fixture is a target with a database of its own, for its tables and the marks.
type fixture struct {
	history
	t      testing.TB
	server *testdb.Server
	db     *dbconn.TargetDB
	schema string
	tables int
}

func newFixture(t testing.TB, server *testdb.Server, name string) *fixture {
	f := &fixture{t: t, server: server, schema: name + " `%?"}
	f.db = f.connect(server.Host, server.Port)
	f.exec("CREATE DATABASE " + schema.Quote(f.schema))
	return f
}

func (f *fixture) connect(host string, port int) *dbconn.TargetDB {
	db, err := dbconn.Target(f.t.Context(), config.DB{Host: host, Port: port, User: "root"})
	require.NoError(f.t, err)
	f.t.Cleanup(func() { _ = db.Close() })
	return db
}

func (f *fixture) exec(statement string) {
	f.t.Helper()
	_, err := f.db.Exec(statement)
	require.NoError(f.t, err, statement)
}

func (f *fixture) options(writers int) Options {
	return Options{MetaSchema: f.schema, Task: "task", Source: "source", Writers: writers, Batch: 5}
}

func (f *fixture) open(db *dbconn.TargetDB, writers int) (*Applier, map[schema.Name][]binlog.Point) {
	f.t.Helper()
	a, marks, err := Open(f.t.Context(), db, f.options(writers))
	require.NoError(f.t, err)
	return a, marks.Rows
}

func (f *fixture) create(columns string) schema.Name {
	f.t.Helper()
	f.tables++
	name := schema.Name{Schema: f.schema, Table: fmt.Sprint("t.", f.tables)}
	f.exec(fmt.Sprintf("CREATE TABLE %s (%s) DEFAULT CHARSET=utf8mb4 COLLATE=utf8mb4_general_ci", name, columns))
	return name
}

func (f *fixture) plan(shard int, columns string, target schema.Name) *Plan {
	f.t.Helper()
	actual, err := dbconn.ReadTable(f.t.Context(), f.db, target)
	require.NoError(f.t, err)
	return NewPlan(Table{Shard: shardName(shard), Target: target, Source: define(f.t, columns), Actual: actual})
}

func (f *fixture) apply(a *Applier, changes []Change) []Failure {
	f.t.Helper()
	failures, err := a.Apply(f.t.Context(), changes)
	require.NoError(f.t, err)
	return failures
}

func (f *fixture) applyAll(a *Applier, changes []Change) {
	f.t.Helper()
	for _, failure := range f.apply(a, changes) {
		require.NoError(f.t, failure.Err)
	}
}

// read returns the table's rows, sorted, as rowText prints them.
func (f *fixture) read(columns string, table schema.Name) []string {
	f.t.Helper()
	rows, err := f.db.Query("SELECT " + columns + " FROM " + table.String())
	require.NoError(f.t, err)
	defer func() { _ = rows.Close() }()
	names, err := rows.Columns()
	require.NoError(f.t, err)
	var all []string
	for rows.Next() {
		cells, texts := make([]any, len(names)), make([]string, len(names))
		for i := range cells {
			cells[i] = new(sql.NullString)
		}
		require.NoError(f.t, rows.Scan(cells...))
		for i, cell := range cells {
			if texts[i] = "NULL"; cell.(*sql.NullString).Valid {
				texts[i] = cell.(*sql.NullString).String
			}
		}
		all = append(all, strings.Join(texts, "|"))
	}
	require.NoError(f.t, rows.Err())
	slices.Sort(all)
	return all
}

func pointsOf(changes []Change) map[schema.Name][]binlog.Point {
	points := map[schema.Name][]binlog.Point{}
	for _, c := range changes {
		points[c.Plan.table.Shard] = append(points[c.Plan.table.Shard], c.At)
	}
	return points
}
