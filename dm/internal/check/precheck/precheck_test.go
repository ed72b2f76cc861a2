//go:build integration

package precheck

import (
	"database/sql"
	"fmt"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/shardmerge/dm/dm/internal/config"
	"github.com/shardmerge/dm/internal/testdb"
)

// fixture is a sound task that merges $up.tb1 and $up.tb2 into $to.tb.
type fixture struct {
	*testing.T
	subtask  *config.Subtask
	source   *config.Source
	options  Options
	up, down *sql.DB
	names    *strings.Replacer
}

func (f *fixture) exec(db *sql.DB, statements ...string) {
	f.Helper()
	for _, statement := range statements {
		_, err := db.Exec(f.names.Replace(statement))
		require.NoError(f, err, statement)
	}
}

var heading = regexp.MustCompile(`(?m)^((?:error|warning) \[\w+\]).*\n  remedy: .+`)

// expect checks the findings' severities and items, and returns the text.
func (f *fixture) expect(want ...string) string {
	f.Helper()
	report, err := Run(f.Context(), []*config.Subtask{f.subtask}, map[string]*config.Source{"s1": f.source}, f.options)
	require.NoError(f, err)
	var got []string
	for _, match := range heading.FindAllStringSubmatch(report.Text, -1) {
		got = append(got, match[1])
	}
	require.ElementsMatch(f, want, got, report.Text)
	require.Equal(f, len(want) == 0, report.Text == "")
	require.Equal(f, !strings.Contains(fmt.Sprint(want), "error"), report.Passed)
	return report.Text
}

func (f *fixture) checkpoint(file string) {
	f.exec(f.down, "CREATE DATABASE IF NOT EXISTS dm_meta",
		"CREATE TABLE dm_meta.$up_syncer_checkpoint (id TEXT, binlog_name TEXT, binlog_pos INT, binlog_gtid TEXT, is_global BOOL)",
		"INSERT INTO dm_meta.$up_syncer_checkpoint VALUES ('s1', '"+file+"', 4, NULL, TRUE)")
}

func TestChecks(t *testing.T) {
	mysql, tidb := testdb.MySQL(t, testdb.Options{}), testdb.TiDB(t)
	var n int
	check := func(name string, test func(f *fixture)) {
		t.Run(name, func(t *testing.T) {
			n++
			up, to := fmt.Sprint("up", n), fmt.Sprint("to", n)
			subtask, err := config.DecodeSubtask("name = '" + up + "'\nsource-id = 's1'\nmode = 'all'\nshard-mode = 'optimistic'\nonline-ddl = true")
			require.NoError(t, err)
			subtask.To = config.DB{Host: tidb.Host, Port: tidb.Port, User: "root"}
			subtask.BlockAllowList = &config.BlockAllowList{DoDBs: []string{up}}
			subtask.RouteRules = []config.RouteRule{{SchemaPattern: up, TablePattern: "tb*", TargetSchema: to, TargetTable: "tb"}}
			f := &fixture{
				T: t, subtask: subtask, up: mysql.DB, down: tidb.DB, names: strings.NewReplacer("$up", up, "$to", to),
				source: &config.Source{SourceID: "s1", From: config.DB{Host: mysql.Host, Port: mysql.Port, User: "root"}},
			}
			f.exec(f.up, "CREATE DATABASE $up", "CREATE TABLE $up.tb1 (id INT PRIMARY KEY, v VARCHAR(40))", "CREATE TABLE $up.tb2 LIKE $up.tb1")
			test(f)
		})
	}
	const createTarget = "CREATE TABLE $to.tb (id INT PRIMARY KEY, v VARCHAR(40))"

	check("sound", func(f *fixture) { f.expect() })

	check("connections cannot be ignored", func(f *fixture) {
		f.subtask.IgnoreCheckingItems = []string{"all"}
		f.source.From.Password = "not-the-secret"
		proxy := tidb.Proxy(f.T)
		proxy.SetDown(true)
		f.subtask.To.Port = proxy.Port
		text := f.expect("error [connection]", "error [connection]")
		require.Contains(f, text, "credentials")
		require.NotContains(f, text, "not-the-secret")
	})

	check("binlog settings", func(f *fixture) {
		f.exec(f.up, "SET GLOBAL binlog_format = MIXED, GLOBAL binlog_row_image = MINIMAL")
		defer f.exec(f.up, "SET GLOBAL binlog_format = ROW, GLOBAL binlog_row_image = FULL")
		f.source.EnableGTID = true
		f.expect("error [binlog_format]", "error [binlog_row_image]", "error [binlog_enable]")
		f.subtask.IgnoreCheckingItems = []string{"binlog_format", "binlog_enable"}
		f.expect("error [binlog_row_image]")
		f.subtask.IgnoreCheckingItems = []string{"all"}
		f.expect()
		f.subtask.IgnoreCheckingItems, f.subtask.Mode = nil, config.ModeFull
		f.expect()
	})

	check("unlogged database", func(f *fixture) {
		other := testdb.MySQL(f, testdb.Options{Args: []string{f.names.Replace("--binlog-ignore-db=$up")}})
		f.exec(other.DB, "CREATE DATABASE $up", "CREATE TABLE $up.tb1 (id INT PRIMARY KEY)")
		f.source.From.Port = other.Port
		f.expect("error [binlog_db]")
	})

	for _, release := range []testdb.Release{testdb.MySQL57, testdb.MySQL84, testdb.MariaDB} {
		check("a replica that logs nothing on "+string(release), func(f *fixture) {
			other := testdb.MySQL(f, testdb.Options{Release: release, Args: []string{"--log-slave-updates=OFF"}})
			f.exec(other.DB, "CREATE DATABASE $up", "CREATE TABLE $up.tb1 (id INT PRIMARY KEY)")
			f.source.From.Port = other.Port
			f.expect()
			follow := "CHANGE MASTER TO MASTER_HOST = '%s', MASTER_PORT = %d"
			if release == testdb.MySQL84 {
				follow = "CHANGE REPLICATION SOURCE TO SOURCE_HOST = '%s', SOURCE_PORT = %d"
			}
			f.exec(other.DB, fmt.Sprintf(follow, mysql.Host, mysql.Port))
			require.Contains(f, f.expect("error [binlog_enable]"), "is a replica")
			f.subtask.Mode = config.ModeFull
			f.expect()
		})
	}

	check("a filter on a column that is not there", func(f *fixture) {
		f.subtask.ExpressionFilters = []config.ExpressionFilter{{Schema: f.names.Replace("$up"), Table: "tb1", InsertValueExpr: "typo = 1"}}
		require.Contains(f, f.expect("warning [table_schema]"), "`typo`")
	})

	check("source privileges", func(f *fixture) {
		f.exec(f.up, "CREATE USER $up", "GRANT INSERT ON $up.* TO $up")
		f.source.From.User = f.names.Replace("$up")
		text := f.expect("error [replication_privilege]", "error [replication_privilege]", "error [dump_privilege]")
		require.Contains(f, text, f.names.Replace("GRANT REPLICATION SLAVE ON *.* TO '$up'@'%'"))

		f.exec(f.up, "CREATE ROLE r$up", "GRANT REPLICATION SLAVE, REPLICATION CLIENT ON *.* TO r$up", "GRANT SELECT ON $up.* TO r$up", "GRANT r$up TO $up")
		f.expect("error [replication_privilege]", "error [replication_privilege]", "error [dump_privilege]")
		f.exec(f.up, "SET DEFAULT ROLE ALL TO $up")
		f.expect()
	})

	check("target privileges", func(f *fixture) {
		f.exec(f.down, "CREATE USER $to")
		f.subtask.To.User = f.names.Replace("$to")
		f.expect("error [target_privilege]", "error [target_privilege]", "warning [target_privilege]")
		f.exec(f.down, "CREATE ROLE r$to", "GRANT ALL ON $to.* TO r$to", "GRANT ALL ON dm_meta.* TO r$to", "GRANT r$to TO $to", "SET DEFAULT ROLE ALL TO $to")
		f.expect()
	})

	check("start position", func(f *fixture) {
		f.exec(f.down, "CREATE DATABASE $to", createTarget)
		f.subtask.Mode, f.subtask.Meta = config.ModeIncremental, &config.Meta{BinlogName: "binlog.000001", BinlogPos: 4}
		f.expect()
		f.subtask.Meta.BinlogPos = 1 << 30
		f.expect("error [meta_position]")
		f.subtask.Meta.BinlogName = "binlog.000099"
		f.expect("error [meta_position]")
		for start, want := range map[string][]string{
			"2001-01-01 00:00:00": nil, "2037-01-01T00:00:00": {"error [meta_position]"}, "noon": {"error [meta_position]"},
		} {
			f.options.StartTime = start
			f.expect(want...)
		}
		f.options.StartTime = ""
		f.checkpoint("binlog.000001")
		f.expect()
		f.options.RemoveMeta = true
		f.expect("error [meta_position]")
	})

	check("shards that differ", func(f *fixture) {
		f.exec(f.up, "ALTER TABLE $up.tb2 ADD c INT")
		require.Contains(f, f.expect("warning [schema_of_shard_tables]"), "an extra column `c`")
		f.subtask.ShardMode = config.ShardPessimistic
		f.expect("error [schema_of_shard_tables]")
		f.subtask.ShardMode = config.ShardOptimistic
		f.exec(f.up, "ALTER TABLE $up.tb2 DROP c, MODIFY v INT")
		f.expect("error [schema_of_shard_tables]")
		f.exec(f.down, "CREATE DATABASE $to", createTarget)
		f.expect("warning [schema_of_shard_tables]", "error [table_schema]")

		f.subtask.Mode = config.ModeIncremental
		f.expect("warning [schema_of_shard_tables]", "warning [table_schema]")
		f.subtask.Mode = config.ModeAll
		f.checkpoint("binlog.000001")
		f.expect("warning [schema_of_shard_tables]", "warning [table_schema]")
	})

	check("target tables", func(f *fixture) {
		f.subtask.Mode = config.ModeIncremental
		require.Contains(f, f.expect("warning [table_schema]"), "there is no table")
		f.subtask.Mode = config.ModeAll
		f.exec(f.down, "CREATE DATABASE $to", "CREATE TABLE $to.tb (id INT PRIMARY KEY, v VARCHAR(4))", "INSERT INTO $to.tb VALUES (1, '')")
		require.Contains(f, f.expect("warning [table_schema]", "warning [downstream_table_empty]"), "widens")
	})

	check("routes, keys and ghosts", func(f *fixture) {
		f.subtask.RouteRules = append(f.subtask.RouteRules, config.RouteRule{SchemaPattern: "typo*", TargetSchema: "x"})
		f.exec(f.up, "CREATE TABLE $up.log (v TEXT)", "CREATE TABLE $up._tb1_gho (other INT)", "CREATE TABLE $up._tb1_ghc (other INT)",
			"ALTER TABLE $up.tb1 MODIFY id INT AUTO_INCREMENT", "ALTER TABLE $up.tb2 MODIFY id INT AUTO_INCREMENT")
		text := f.expect("warning [table_schema]", "warning [table_schema]", "warning [online_ddl]", "warning [auto_increment_ID]")
		require.Contains(f, text, `"typo*"`)
		require.Contains(f, text, f.names.Replace("unique index in `$up`.`log`, so"))
	})

	check("many shards make one finding", func(f *fixture) {
		for i := range 100 {
			f.exec(f.up, fmt.Sprintf("CREATE TABLE $up.tb_%d (id INT PRIMARY KEY, v VARCHAR(50))", i))
		}
		require.Contains(f, f.expect("warning [schema_of_shard_tables]"), "and 97 more")
	})
}
