//go:build integration

package web_test

import (
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/shardmerge/dm/internal/testcert"
	"github.com/shardmerge/dm/tests/harness"
)

// script uses every route, through a master that does not lead.
type script struct {
	*site
	*client
}

func TestEveryRouteThroughAFollower(t *testing.T) {
	site := newSite(t, harness.Options{Masters: 3, Workers: 2, TLS: true})
	files, err := site.Authority.Issue("script")
	require.NoError(t, err)
	s := script{site, newClient(t, site.follower(), files)}
	s.guard(t, files)
	s.sources()
	s.start(t)
	s.templates()
	s.locks(t)
	s.repairs()
	s.schemas()
	s.relay()
	s.end(t)
	s.cluster(t)
	require.Empty(t, s.untried)
}

func (s script) guard(t *testing.T, files testcert.Files) {
	stranger, err := testcert.NewAuthority(t.TempDir())
	require.NoError(t, err)
	foreign, err := stranger.Issue("script")
	require.NoError(t, err)
	foreign.CA = files.CA
	for _, path := range []string{"/api/v1/tasks", "/dashboard/"} {
		for _, unfit := range []testcert.Files{{CA: files.CA}, foreign} {
			_, err := httpsClient(t, unfit).Get(s.base + path)
			require.Error(t, err, "a client certificate is needed")
		}
		for header, want := range map[string]int{
			"Accept: */*": 200, "Authorization: ": 401, "Authorization: Bearer other": 401,
			"Host: other.example": 403, "Origin: https://other.example": 403, "Sec-Fetch-Site: cross-site": 403, "Origin: " + s.base: 200,
		} {
			reply, text := s.send("GET "+path, "", header)
			require.Equal(t, want, reply.StatusCode, "%s %s: %s", path, header, text)
			require.Len(t, reply.Header["Content-Security-Policy"], 1)
		}
		reply, _ := s.send("POST "+path, strings.Repeat(" ", 4<<20+1), "Expect: 100-continue")
		require.Equal(t, http.StatusRequestEntityTooLarge, reply.StatusCode)
	}
	s.call(200, "GET /dm.json", "").has("openapi=3.0.3")
	s.call(200, "GET /docs", "").says("/api/v1/locks/{lock-id}/unlock")
}

func (s script) sources() {
	source := func(secret string) string {
		return fmt.Sprintf(`{"source": {"source_name": "s0", "host": "127.0.0.1", "port": %d, "user": "dm", "password": %q, "enable": true, "enable_gtid": false}, "worker_name": "w0"}`,
			s.up.Access.Port, secret)
	}
	s.call(200, "GET /sources", "").has("total=0", "data=[]")
	s.call(404, "GET /sources/s0", "")
	s.call(400, "POST /sources", source(password)[:120]).says("not valid JSON")
	s.call(400, "POST /sources", source(password+"-not")).says("Access denied")
	s.call(201, "POST /sources", source(password)).has("source_name=s0", "password=******", "flavor="+s.flavor())
	s.call(400, "POST /sources", source(password)).has("error_code=46007")
	shown := s.call(200, "GET /sources/s0?with_status=true", "").has("status_list.0.worker_name=w0")
	// What a reply shows can be sent back, and keeps the password.
	s.call(200, "PUT /sources/s0", `{"source": `+strings.Replace(shown.text, `"expires":0`, `"expires":7`, 1)+`}`).has("purge.expires=7")
	s.call(200, "GET /sources/s0/schemas", "").says(`"db1"`)
	s.call(200, "GET /sources/s0/schemas/db1", "").has("0=tb")
	s.call(200, "POST /sources/s0/transfer", `{"worker_name": "w1"}`)
	s.call(200, "GET /sources/s0/status", "").has("data.0.worker_name=w1")
}

func (s script) flavor() string {
	if strings.Contains(s.up.Value("SELECT VERSION()"), "MariaDB") {
		return "mariadb"
	}
	return "mysql"
}

func (s script) taskJSON(name string) string {
	return fmt.Sprintf(`{
		"name": %q, "task_mode": "all", "shard_mode": "optimistic", "enhance_online_schema_change": false, "on_duplicate": "error",
		"target_config": {"host": "127.0.0.1", "port": %d, "user": "dm", "password": %q},
		"source_config": {"source_conf": [{"source_name": "s0"}], "incr_migrate_conf": {"repl_threads": 3}},
		"table_migrate_rule": [{"source": {"source_name": "s0", "schema": "db*", "table": "tb"}, "target": {"schema": "merged", "table": "tb"}}]
	}`, name, s.down.Access.Port, password)
}

func (s script) awaitStatus(path, want string) {
	s.Await(path+" to be "+want, func() error {
		if status := s.call(200, "GET /tasks/t/status", ""); status.at("data.0."+path) != want {
			return errors.New(status.text)
		}
		return nil
	})
}

func (s script) start(t *testing.T) {
	s.call(404, "GET /tasks/t", "")
	created := s.call(201, "POST /tasks", `{"task": `+s.taskJSON("t")+`, "colour": "red"}`).has("task.target_config.password=******")
	require.Contains(t, strings.Join(created.warnings, "\n"), "colour is unknown")
	s.call(400, "POST /tasks", `{"task": `+s.taskJSON("t")+`}`).has("error_code=46014")
	s.call(200, "GET /tasks?stage=Stopped", "").has("total=1")
	require.Error(t, s.merged.Equals(s.db1, s.db2), "a task is created at rest")
	s.call(200, "POST /tasks/t/start", "")
	s.flowing()
	s.awaitStatus("sync_status.synced", "true")
	s.call(200, "GET /tasks?stage=Stopped", "").has("total=0")
	s.call(200, "GET /tasks/t/sources/s0/migrate_targets?schema_pattern=2", "").has("total=1", "data.0.source_schema=db2", "data.0.target_schema=merged")

	shown := s.call(200, "GET /tasks/t?with_status=true", "").has("status_list.0.stage=Running")
	s.call(200, "PUT /tasks/t", `{"task": `+strings.Replace(shown.text, `"repl_threads":3`, `"repl_threads":2`, 1)+`}`).
		has("task.source_config.incr_migrate_conf.repl_threads=2")
	s.call(200, "POST /sources/s0/disable", "")
	s.awaitStatus("stage", "Stopped")
	s.call(400, "POST /tasks/t/start", "{}").says("disabled")
	s.call(200, "POST /sources/s0/enable", "")
	s.flowing()
}

func (s script) templates() {
	s.call(201, "POST /tasks/templates", s.taskJSON("later")).has("target_config.password=******")
	s.call(400, "POST /tasks/templates", s.taskJSON("later"))
	s.call(200, "PUT /tasks/templates/later", strings.Replace(s.taskJSON("later"), `"all"`, `"full"`, 1))
	s.call(200, "GET /tasks/templates/later", "").has("task_mode=full")
	s.call(202, "POST /tasks/templates/import", `{"overwrite": false}`).has(`success_task_list=["t"]`)
	s.call(202, "POST /tasks/templates/import", `{"overwrite": false}`).has("failed_task_list.0.task_name=t")
	s.call(204, "DELETE /tasks/templates/later", "")
	s.call(200, "GET /tasks/templates", "").has("total=1", "data.0.name=t")
	file := s.call(200, "POST /tasks/converters", `{"task": `+s.taskJSON("x")+`}`).at("task_config_file")
	s.call(200, "POST /tasks/converters", fmt.Sprintf(`{"task_config_file": %q}`, file)).has("task.name=x", "task.table_migrate_rule.0.target.schema=merged")
}

func (s script) locks(t *testing.T) {
	const clause = "COLLATE utf8mb4_bin"
	shard, path := harness.ShardName("s0", s.db1), "/locks/"+url.PathEscape(harness.LockID("t", s.merged))
	s.call(200, "GET /locks", "").has("total=0")
	s.call(404, "GET /locks/none", "")
	s.call(200, "POST /tasks/t/check-ddl", `{"sql": "ALTER TABLE db1.tb `+clause+`"}`).has("data.0.shard=" + shard)
	s.db1.Alter(clause)
	s.awaitStatus("held_shards.0.stage", "skip and wait for redirect")
	s.call(200, "GET /locks?task=t", "").has("total=1", "data.0.held_count=1", "data.0.shard_count=2")
	s.call(200, "GET "+path+"?match=DB2.tb", "").has("group_count=1", "groups.0.stage=")
	s.call(200, "GET "+path+"/explain", "").says("1 of 2 shards held")
	exec := s.call(200, "GET "+path, "").has("groups.0.shards.0.shard="+shard, "groups.0.differences.0.shard=utf8mb4_bin").at("groups.0.ways.1.request")

	s.call(400, "POST "+path+"/unlock", `{"action": "exec", "dryrun": true}`).says("no field dryrun")
	s.call(400, "POST "+path+"/unlock?dry_run=true", exec).says("no parameter")
	s.call(200, "POST "+path+"/unlock", `{"action": "exec", "dry_run": true}`).says("Would run on the target")
	require.Equal(t, "utf8mb4_unicode_ci", s.merged.Collation())
	s.call(200, "POST "+path+"/unlock", exec)
	s.flowing()
	require.Equal(t, "utf8mb4_bin", s.merged.Collation())
	s.call(200, "GET /rulings?task=t", "").has("total=1", "data.0.action=exec", "data.0.operator=api@127.0.0.1")
}

func (s script) repairs() {
	const target = `"target": {"schema": "merged", "table": "tb"}`
	s.down.Exec("DELETE FROM merged.tb LIMIT 2")
	s.call(400, "POST /tasks/t/verify", `{"target": {"schema": "db1", "table": "tb"}}`).says("sends no table")
	s.call(200, "POST /tasks/t/resync", `{"dry_run": true}`).has("tables.0.inserted=2")
	s.call(200, "POST /tasks/t/verify", "{"+target+"}").has("equal=false", "tables.0.missing=2")
	s.call(200, "POST /tasks/t/resync", `{"wait": true, `+target+"}").has("tables.0.inserted=2")
	s.call(200, "POST /tasks/t/verify", "").has("equal=true")

	s.up.Table("db9", "tb").Create(definition).Insert(1)
	s.Ctl("wait-task", "t")
	s.up.Exec("DROP DATABASE db9")
	s.Ctl("wait-task", "t")
	s.down.Exec("INSERT INTO merged.tb (id) VALUES (-1), (-2)")
	s.call(200, "POST /tasks/t/resync", `{"wait": true, "delete_extra": true, "keep_retired": true}`).has("tables.0.deleted=2")
	s.call(200, "POST /tasks/t/resync", `{"wait": true, "delete_extra": true}`).has("tables.0.deleted=1")
}

func (s script) schemas() {
	const path = "/tasks/t/sources/s0/schemas"
	s.call(200, "POST /tasks/t/stop", "")
	s.call(200, "GET "+path, "").says(`"db2"`)
	s.call(200, "GET "+path+"/db2", "").has("0=tb")
	s.call(200, "PUT "+path+"/db2/tb", `{"sql_content": "CREATE TABLE tb (id INT PRIMARY KEY, v VARCHAR(40) COMMENT 'given') COLLATE utf8mb4_unicode_ci", "sync": false}`)
	s.call(200, "GET "+path+"/db2/tb", "").says("given")
	s.call(204, "DELETE "+path+"/db2/tb", "")
	s.call(200, "POST /tasks/t/start", "")
	s.flowing()
}

func (s script) relay() {
	s.call(200, "POST /sources/s0/relay/enable", "{}")
	s.call(200, "GET /sources?enable_relay=true", "").has("total=1")
	s.flowing()
	s.Await("the relay log", func() error {
		if status := s.call(200, "GET /sources/s0/status", ""); status.at("data.0.relay_status.relay_catch_up_master") != "true" {
			return errors.New(status.text)
		}
		return nil
	})
	s.call(200, "POST /sources/s0/relay/purge", fmt.Sprintf(`{"relay_binlog_name": %q}`, s.up.Position().File))
	s.call(200, "POST /sources/s0/relay/disable", "{}")
	s.call(200, "GET /sources?enable_relay=true", "").has("total=0")
}

func (s script) end(t *testing.T) {
	s.call(400, "DELETE /tasks/t", "").says("is running")
	s.call(400, "DELETE /sources/s0", "")
	s.call(200, "POST /tasks/t/stop", `{"timeout_duration": "1s"}`)
	s.down.Exec("DELETE FROM merged.tb")
	s.call(200, "POST /tasks/t/start", `{"remove_meta": true}`)
	s.flowing()
	s.call(200, "GET /rulings?task=t", "").has("total=0")
	s.call(204, "DELETE /tasks/t?force=true", "")
	s.call(200, "GET /tasks", "").has("total=0")
	_, err := s.down.Checkpoint("t", "s0")
	require.ErrorContains(t, err, "doesn't exist")
	s.call(204, "DELETE /sources/s0", "")
}

func (s script) cluster(t *testing.T) {
	s.call(200, "PUT /cluster/info", `{"grafana_topology": {"host": "127.0.0.1", "port": 3000}}`)
	require.NotEqual(t, "0", s.call(200, "GET /cluster/info", "").has("topology.grafana_topology.port=3000").at("cluster_id"))
	s.call(400, "DELETE /cluster/workers/w0", "")
	s.Workers[0].Stop()
	s.Await("w0 to be offline", func() error {
		if workers := s.call(200, "GET /cluster/workers", ""); workers.at("data.0.bound_stage") != "offline" {
			return errors.New(workers.text)
		}
		return nil
	})
	s.call(204, "DELETE /cluster/workers/w0", "")
	s.call(200, "GET /cluster/workers", "").has("total=1")

	leader := s.Leader()
	s.call(200, "GET /cluster/masters", "").has("total=3", fmt.Sprintf("data.%d.leader=true", slices.Index(s.Masters, leader)))
	s.call(204, "DELETE /cluster/masters/"+leader.Name, "")
	leader.Kill()
	s.Leader()
	require.NotContains(t, s.call(200, "GET /cluster/masters", "").has("total=2").text, `"`+leader.Name+`"`)
}
