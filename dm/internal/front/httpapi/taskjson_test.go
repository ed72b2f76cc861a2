package httpapi

import (
	"context"
	"encoding/json"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/shardmerge/dm/dm/internal/config"
	matching "github.com/shardmerge/dm/dm/internal/config/rules"
	"github.com/shardmerge/dm/dm/internal/front/httpapi/spec"
	"github.com/shardmerge/dm/dm/internal/sql/schema"
)

func TestDocumentIsValid(t *testing.T) { require.NoError(t, spec.Document().Validate(t.Context())) }

const taskText = `{
	"name": "shop", "task_mode": "all", "shard_mode": "optimistic", "enhance_online_schema_change": true, "on_duplicate": "error",
	"target_config": {"host": "127.0.0.1", "port": 4000, "user": "root", "password": "s3cret"},
	"source_config": {"source_conf": [{"source_name": "a"}], "incr_migrate_conf": {"repl_threads": 3}},
	"binlog_filter_rule": {"rows": {"ignore_event": ["delete"]}, "ddl": {"ignore_sql": ["^DROP"]}},
	"table_migrate_rule": [
		{"source": {"source_name": "a", "schema": "db*", "table": "orders"}, "target": {"schema": "merged", "table": "orders"}, "binlog_filter_rule": ["rows", "ddl"]},
		{"source": {"source_name": "a", "schema": "other", "table": ""}, "target": {"schema": "copy"}, "binlog_filter_rule": ["rows"]}
	]}`

func given(t *testing.T) (task spec.Task) {
	require.NoError(t, json.Unmarshal([]byte(taskText), &task))
	return task
}

func subtasksFor(t *testing.T, task spec.Task, stored []*config.Subtask) []*config.Subtask {
	file, _, err := taskOf(task, stored)
	require.NoError(t, err)
	text, err := file.File()
	require.NoError(t, err)
	return parse(t, text)
}

func parse(t *testing.T, text string) []*config.Subtask {
	file, err := config.ParseTask(text)
	require.NoError(t, err)
	subtasks, err := file.Subtasks()
	require.NoError(t, err)
	return subtasks
}

func TestEveryTableRuleTakesItsTables(t *testing.T) {
	subtasks := subtasksFor(t, given(t), nil)
	s := subtasks[0]
	require.Equal(t, []any{"s3cret", 3, "error"}, []any{s.To.Password, s.WorkerCount, s.OnDuplicateLogical})
	require.Equal(t, config.FilterRule{SchemaPattern: "db*", TablePattern: "orders", Events: []string{"delete"}, SQLPattern: []string{"^DROP"}, Action: config.Ignore}, s.FilterRules[0])
	compiled, err := matching.New(s, nil)
	require.NoError(t, err)
	for from, to := range map[schema.Name]string{
		{Schema: "db1", Table: "orders"}: "`merged`.`orders`", {Schema: "other", Table: "log"}: "`copy`.`log`",
		{Schema: "db1", Table: "log"}: "", {Schema: "third", Table: "orders"}: "",
	} {
		require.Equal(t, to != "", compiled.Wanted(from), from)
		if routed, _ := compiled.Route(from); to != "" {
			require.Equal(t, to, routed.String())
		}
	}
	require.Empty(t, unshown(subtasks))
	require.Equal(t, config.Mask, taskJSON(subtasks).TargetConfig.Password)
}

const richFile = `
name: shop
task-mode: incremental
timezone: "+08:00"
target-database: {host: 127.0.0.1, port: 4000, user: root, password: "******", session: {sql_mode: ANSI}}
mysql-instances:
  - {source-id: a, block-allow-list: list, route-rules: [merge], filter-rules: [only], expression-filters: [even], syncer-thread: 2}
  - {source-id: b, block-allow-list: plain, syncer-thread: 5}
block-allow-list: {list: {do-dbs: ["db*"], ignore-dbs: [db9]}, plain: {do-dbs: [x]}}
routes: {merge: {schema-pattern: "db*", target-schema: merged}}
filters: {only: {schema-pattern: "*", events: [insert], action: Do}}
expression-filter: {even: {schema: db1, table: t, insert-value-expr: "id % 2 = 0"}}
`

func TestChangeKeepsWhatTheJSONCannotShow(t *testing.T) {
	stored := parse(t, richFile)
	require.Equal(t, []string{"block-allow-list", "expression-filter", "filters", "session", "timezone", "worker-count"}, unshown(stored))

	task := taskJSON(stored)
	task.SourceConfig.IncrMigrateConf.ReplBatch = new(7)
	task.TableMigrateRule = append(task.TableMigrateRule, spec.TableRule{Source: spec.TableRuleSource{SourceName: "b", Schema: "y"}})
	changed := subtasksFor(t, task, stored)
	require.Equal(t, []string{"batch"}, stored[0].ChangedKeys(changed[0]))
	require.Equal(t, []string{"batch", "block-allow-list"}, stored[1].ChangedKeys(changed[1]))

	task.TableMigrateRule[0].Target.Schema = new("elsewhere")
	_, _, err := taskOf(task, stored)
	require.ErrorContains(t, err, `the rules of source "a" cannot be changed here, since table_migrate_rule cannot hold all of its block-allow-list and filters`)
}

func TestTaskRefusals(t *testing.T) {
	for want, spoil := range map[string]func(*spec.Task){
		"is not a size":     func(t *spec.Task) { t.SourceConfig.FullMigrateConf = &spec.CopySettings{DiskQuota: new("much")} },
		`the filter "rows"`: func(t *spec.Task) { t.BinlogFilterRule = nil },
		"lists no source":   func(t *spec.Task) { t.SourceConfig.SourceConf = nil },
		`repeats "a"`: func(t *spec.Task) {
			t.SourceConfig.SourceConf = append(t.SourceConfig.SourceConf, t.SourceConfig.SourceConf...)
		},
		"the task: target-database.host is not a host name": func(t *spec.Task) { t.TargetConfig.Host = "h:1" },
	} {
		task := given(t)
		spoil(&task)
		_, _, err := taskOf(task, nil)
		require.ErrorContains(t, err, want)
	}
}

func TestRequestsAreHeldAgainstTheDocument(t *testing.T) {
	check := func(path, query, body string) (string, error) {
		e := exchange{operation: spec.Document().Paths.Find(path).Post, header: http.Header{}}
		r := httptest.NewRequestWithContext(context.WithValue(t.Context(), exchangeKey{}, e), "POST", "/"+query, strings.NewReader(body))
		err := validate(r, e.operation)
		return strings.Join(e.header.Values("Warning"), "\n"), err
	}
	const sources, unlock = "/api/v1/sources", "/api/v1/locks/{lock-id}/unlock"
	source := func(fields string) string {
		return `{"source": {"source_name": "a", "host": "h", "user": "u", "password": "s3cret", "enable": true, "enable_gtid": false` + fields + `}}`
	}
	warnings, err := check(sources, "?verbose=1", "\ufeff"+source(`, "port": 1, "security": null, "case_sensitive": true`)+"\r\n")
	require.NoError(t, err)
	require.Contains(t, warnings, "source.case_sensitive is unknown")
	require.Contains(t, warnings, "verbose")

	for _, c := range []struct{ path, query, body, want string }{
		{sources, "", source(""), `"port" is missing`},
		{sources, "", source(`, "port": "s3cret"`), "source.port: "},
		{sources, "", source(`, "port": 70000`), "source.port: "},
		{sources, "", source(`, "port": s3cret`), "not valid JSON at byte"},
		{sources, "", `["s3cret"]`, "the body: "},
		{sources, "", "", `"source" is missing`},
		{sources, "", strings.Repeat("[", 1<<20), "not valid JSON"},
		{unlock, "", `{"action": "skip", "dryrun": true}`, "no field dryrun"},
		{unlock, "?dry_run=true", `{"action": "skip"}`, `no parameter "dry_run"`},
		{unlock, "", `{"action": "s3cret"}`, "action: "},
	} {
		_, err := check(c.path, c.query, c.body)
		require.ErrorContains(t, err, c.want)
		require.NotContains(t, err.Error(), "s3cret")
	}
}

func TestAFilterThatNoRuleNamesIsWarnedOf(t *testing.T) {
	task := given(t)
	task.TableMigrateRule = task.TableMigrateRule[1:]
	_, notices, err := taskOf(task, nil)
	require.NoError(t, err)
	require.Equal(t, []string{"the filter ddl has no effect: no table rule names it"}, notices)
}
