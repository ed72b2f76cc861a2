//go:build integration && stock

package stock_test

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/shardmerge/dm/tests/harness"
)

const password = "correct horse"

// TestCommands runs every command that both dmctls have. Each cluster uses TLS, takes its settings
// from --config files, and is given an encrypted password.
func TestCommands(t *testing.T) {
	for name, mix := range map[string]programs{
		"stock dmctl and worker on our master": {ours.master, stock.worker, stock.dmctl},
		"stock dmctl on our cluster":           {ours.master, ours.worker, stock.dmctl},
		"our dmctl on a stock cluster":         {stock.master, stock.worker, ours.dmctl},
	} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t, false)
			r.task.Mode = "all"
			orders := r.merge("orders", 2, definition)
			r.churn()
			r.startSecureCluster(mix)
			r.addSourceWithPassword()

			r.says("check-task "+r.WriteFile("check.yaml", r.task.YAML()), `"result": true`)
			r.StartTask(r.task)
			r.awaitRows()
			r.rollOut(orders, "ADD COLUMN n INT")

			r.checkReports()
			r.checkSchemaCommands(orders)
			r.checkLockCommands(orders)
			r.Ctl("stop-task", taskName)
			r.checkBinlogCommands()
			r.Ctl("operate-source", "stop", sourceID)
			require.NotContains(t, r.says("operate-source show"), sourceID)
		})
	}
}

func (r *rig) startSecureCluster(mix programs) {
	key := filepath.Join(r.t.TempDir(), "key")
	require.NoError(r.t, os.WriteFile(key, []byte(strings.Repeat("5a", 32)), 0o600))
	options := harness.Options{TLS: true, MasterArgs: []string{"--secret-key-path=" + key}}
	if mix.master == ours.master {
		options.WorkerArgs = []string{"--cert-allowed-cn=master"}
		options.MasterArgs = append(options.MasterArgs, "--cert-allowed-cn=master", "--cert-allowed-cn=worker", "--cert-allowed-cn=dmctl")
	}
	r.startCluster(mix, options)
	for _, node := range []*harness.Node{r.Masters[0], r.Workers[0]} {
		node.Stop()
		node.Args = []string{"--config=" + r.WriteFile(node.Name+".toml", configFile(node.Args))}
		node.Restart()
	}

	require.Contains(r.t, r.listMembersAs("dmctl"), r.Workers[0].Addr)
	if mix.master == ours.master {
		require.NotContains(r.t, r.listMembersAs("stranger"), r.Workers[0].Addr, "cert-allowed-cn let in a name that it does not list")
	}
}

// configFile turns flags of the form --key=value into TOML.
func configFile(flags []string) string {
	values := map[string][]string{}
	for _, flag := range flags {
		key, value, _ := strings.Cut(strings.TrimPrefix(flag, "--"), "=")
		if _, err := strconv.Atoi(value); err != nil {
			value = strconv.Quote(value)
		}
		values[key] = append(values[key], value)
	}
	var text strings.Builder
	for key, list := range values {
		value := list[len(list)-1]
		if key == "cert-allowed-cn" {
			value = "[" + strings.Join(list, ", ") + "]"
		}
		fmt.Fprintf(&text, "%s = %s\n", key, value)
	}
	return text.String()
}

// listMembersAs runs dmctl with a certificate of this common name.
func (r *rig) listMembersAs(name string) string {
	certificate, err := r.Authority.Issue(name)
	require.NoError(r.t, err)
	flags := append(certificate.Flags(), "--master-addr="+r.Masters[0].Addr)
	if !r.Dmctl.Stock() { // Stock's does not take the master's address from a file.
		flags = []string{"--config=" + r.WriteFile(name+".toml", configFile(flags))}
	}
	output, err := exec.CommandContext(r.t.Context(), string(r.Dmctl), append(flags, "list-member")...).CombinedOutput()
	r.t.Logf("list-member as %s: %v", name, err)
	return string(output)
}

func (r *rig) addSourceWithPassword() {
	r.mysql.Spoil()
	r.mysql.Exec("CREATE USER dm@localhost IDENTIFIED BY '"+password+"'", "GRANT ALL ON *.* TO dm@localhost")
	r.mysql.Access.User = "dm"
	r.mysql.Access.Password = strings.TrimSpace(r.Ctl("encrypt", password).Stdout)
	require.NotContains(r.t, r.mysql.Access.Password, password)
	r.AddSource(r.source, "--worker", "w0")
}

func (r *rig) checkReports() {
	for command, mentions := range map[string][]string{
		"operate-source show":      {`"source": "s0"`, `"worker": "w0"`},
		"list-member":              {r.Masters[0].Addr, r.Workers[0].Addr, `"alive": true`, `"stage": "bound"`},
		"list-member -w -n w0":     {`"source": "s0"`},
		"query-status":             {`"taskName": "t"`, `"taskStatus": "Running"`},
		"query-status t":           {`"unit": "Sync"`, `"syncerBinlog": "(`},
		"query-status -s s0":       {`"name": "t"`},
		"query-status task-t.yaml": {`"stage": "Running"`},
		"config task t":            {"task-mode: all", "target-table: orders"},
		"config source s0":         {"user: dm", "******"},
		"config master m0":         {r.Masters[0].Addr},
		"config worker w0":         {r.Workers[0].Addr},
		"get-config task t":        {"shard-mode: optimistic"},
	} {
		require.NotContains(r.t, r.says(command, mentions...), password, command)
	}
	r.refuses([]string{"query-status", "nope"}, "nope")
	r.refuses([]string{"start-task", "task-t.yaml"}, "46014")
	r.refuses([]string{"operate-source", "create", "source-s0.yaml"}, "46007")
}

func (r *rig) checkSchemaCommands(orders *merge) {
	r.Ctl("pause-task", "-s", sourceID)
	r.AwaitStage(taskName, "Paused")
	r.churn()
	const shard = " t db1 orders -s s0"
	r.says("binlog-schema list"+shard, "CREATE TABLE", "varchar(40)")
	file := r.WriteFile("orders.sql", "CREATE TABLE orders (id INT PRIMARY KEY, v VARCHAR(39), n INT) "+collate(initialCollation))
	r.says("binlog-schema update" + shard + " " + file)
	r.says("operate-schema get t -d db1 -t orders -s s0", "varchar(39)")
	r.says("binlog-schema update" + shard + " --from-source")
	r.says("binlog-schema list"+shard, "varchar(40)")
	r.says("binlog-schema delete" + shard)
	r.says("binlog-schema update" + shard + " --from-target")
	require.Error(r.t, orders.arrived(), "a paused task went on")

	r.Ctl("resume-task", taskName)
	r.awaitRows()
	r.rollOut(orders, "ADD COLUMN o INT")
}

func (r *rig) checkLockCommands(orders *merge) {
	r.jam(orders)
	r.says("shard-ddl-lock t", orders.lock(), `"mode": "optimistic"`)
	r.says("show-ddl-locks", orders.lock())
	r.refuses([]string{"shard-ddl-lock", "unlock", "t-`merged`.`nope`", "-s", sourceID, "-d", "db1", "-t", "nope"}, "38019")
	db1, db2 := orders.shards[0], orders.shards[1]
	if !r.Masters[0].Program.Stock() {
		r.Ctl(unlock(orders, "exec", db1)...)
		r.Ctl("unlock-ddl-lock", orders.lock(), "--force-remove")
		r.flows()
		require.Equal(r.t, "utf8mb4_bin", orders.target.Collation())
		return
	}

	// What a stock master lacks is refused, and never turns into a real unlock.
	for _, args := range [][]string{
		unlock(orders, "exec", db2, "--dry-run"), unlock(orders, "exec", db2, "--at", "binlog.000001:4"),
		{"shard-ddl-lock", "explain", taskName}, {"shard-ddl-lock", "history", taskName}, {"verify-task", taskName},
		{"shard-ddl-lock", "check", taskName, "ALTER TABLE db1.orders ADD COLUMN p INT"},
	} {
		r.refuses(args, "stock")
	}
	r.awaitHeld(db1, db2)
	r.refuses(unlock(orders, "skip", db1), "38020")
	// It does unlock the second shard, which it holds as detected.
	r.Ctl(unlock(orders, "skip", db2)...)
	r.awaitHeld(db1)
}

// checkBinlogCommands runs a task without a shard mode into DDL that the target refuses.
func (r *rig) checkBinlogCommands() {
	from, to := r.mysql.Table("shop", "tb").Create(definition), r.tidb.Table("shop", "tb").Create(definition)
	to.DB.Exec("INSERT INTO shop.tb VALUES (-1, 'twice'), (-2, 'twice')")
	early := from.Insert(1)
	// A start time has whole seconds, and the task must begin after the rows so far.
	start := time.Now().Truncate(time.Second).Add(time.Second)
	time.Sleep(time.Until(start))
	row := from.Insert(1)
	settings := map[string]any{"timezone": "+00:00"}
	if r.Masters[0].Program.Stock() { // With --start-time, its pre-check fails on the binlog position.
		settings["ignore-checking-items"] = []string{"all"}
	}
	r.StartTask(&harness.Task{
		Name: "plain", Sources: r.task.Sources, Target: r.tidb, Databases: []string{"shop"},
		From: map[string]harness.Position{sourceID: r.mysql.Position()}, Settings: settings,
	}, "--remove-meta", "--start-time", start.UTC().Format(time.DateTime))
	r.awaitRow(to, row)
	require.False(r.t, to.Has(early), "the task began before its start time")

	fail := func(index string) {
		from.Alter("ADD UNIQUE INDEX " + index + " (v)")
		row = from.Insert(1)
		r.awaitStatus("plain", "Duplicate entry", index)
	}
	indexes := func() []string {
		return to.DB.Column("SELECT key_name FROM information_schema.tidb_indexes WHERE table_schema = 'shop' AND non_unique")
	}
	fail("skipped")
	r.says("binlog skip plain")
	r.awaitRow(to, row)
	require.Empty(r.t, indexes())

	fail("replaced")
	r.Ctl("binlog", "replace", "plain", "ALTER TABLE shop.tb ADD INDEX replaced (v)")
	r.awaitRow(to, row)
	require.Equal(r.t, []string{"replaced"}, indexes())

	fail("preceded")
	r.Ctl("binlog", "inject", "plain", "ALTER TABLE shop.tb ADD INDEX injected (v)")
	r.Await("the injected DDL", func() error {
		if found := indexes(); len(found) != 2 {
			return fmt.Errorf("the indexes are %v", found)
		}
		return nil
	})
	r.awaitStatus("plain", "Duplicate entry", "preceded")
	r.says("handle-error plain skip")
	r.awaitRow(to, row)

	file := r.mysql.Position().File
	r.Ctl("binlog", "replace", "plain", "-b", file+":99999999", "ALTER TABLE shop.tb ADD INDEX withdrawn (v)")
	r.says("binlog list plain -b "+file+":4", "withdrawn")
	r.says("binlog revert plain -b " + file + ":99999999")
	require.NotContains(r.t, r.says("binlog list plain -b "+file+":4"), "withdrawn")
	r.Ctl("stop-task", "task-plain.yaml")
}

func (r *rig) awaitStatus(task string, mentions ...string) {
	r.t.Helper()
	r.Await(fmt.Sprint("the status to mention ", mentions), func() error {
		reply := r.Try("query-status", task)
		for _, mention := range mentions {
			if !strings.Contains(reply.Stdout, mention) {
				return fmt.Errorf("%s", reply)
			}
		}
		return nil
	})
}
