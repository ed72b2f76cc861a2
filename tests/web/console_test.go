//go:build integration

package web_test

import (
	"fmt"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/shardmerge/dm/tests/harness"
)

// operator does each of the console's jobs, through a master that does not lead.
type operator struct {
	*site
	*browser
}

func TestConsoleJobs(t *testing.T) {
	site := newSite(t, harness.Options{Masters: 2})
	follower := site.follower()
	o := operator{site, newBrowser(t, "http://"+follower.Addr+"/dashboard")}
	o.signIn()
	o.addSource()
	o.startTask(t)
	o.resolveConflict(t)
	o.changeTask()
	o.pauseAndResume()
	o.repair()
	o.stopAndStart()
	o.cutOver(t)

	o.follow("Cluster")
	o.see(site.Leader().Name+" leads", follower.Name+" follows", "w0 bound")
	o.inspect("cluster")
	o.Workers[0].Stop()
	o.see("w0 offline")
	follower.Kill()
	o.see("The master does not answer. This is how things stood at")
	o.inspect("stale")
	follower.Start()
	o.await(`() => document.getElementById("stale").hidden`)
	o.follow("Sign out")
	o.see("asks for its token")
}

func (o operator) signIn() {
	o.fill("Token", "not "+token)
	o.press("Sign in")
	o.see("that is not the token")
	o.inspect("sign-in")
	o.fill("Token", token)
	o.follow("Sign in")
	o.see("There is no task yet")
	o.inspect("empty")
}

func (o operator) addSource() {
	o.follow("Add a source first")
	for name, text := range map[string]string{"Name": "s0", "Host": "127.0.0.1", "Port": fmt.Sprint(o.up.Access.Port), "User": "dm", "Password": password + "-not"} {
		o.fill(name, text)
	}
	o.press("Add")
	o.see("Access denied")
	o.inspect("source-refused")
	o.fill("Password", password)
	o.follow("Add")
	o.see("Source s0 is added", "s0 "+o.up.Server.Addr()+" dm w0")
	o.inspect("sources")
}

func (o operator) startTask(t *testing.T) {
	o.follow("Start one")
	o.fill("Task file", o.task.YAML()+"shard-mod: x\n")
	o.press("Check")
	o.see(`Did you mean "shard-mode"`)
	o.fill("Task file", o.task.YAML())
	o.press("Check")
	o.see("The checks have passed")
	o.inspect("task-checked")

	// The copy cannot end while the target's table is locked.
	o.merged.Create(definition)
	locker, err := o.down.SQL.Conn(t.Context())
	require.NoError(t, err)
	defer locker.Close()
	_, err = locker.ExecContext(t.Context(), "LOCK TABLES merged.tb READ")
	require.NoError(t, err)
	o.follow("Start")
	o.see("The task is started", "first copy copying", "Copied 0%")
	o.inspect("task-copying")
	_, err = locker.ExecContext(t.Context(), "UNLOCK TABLES")
	require.NoError(t, err)
	o.see("t in sync")
	o.follow("Tasks")
	o.see("Every task is well")
}

func (o operator) resolveConflict(t *testing.T) {
	const markup = "<img src=x>"
	o.db1.Alter("ADD COLUMN `" + markup + "` INT")
	o.db2.Alter("ADD COLUMN `" + markup + "` DATETIME")
	o.see("Not well: 1 of 1", "1 shard held")
	o.await(`() => [...document.querySelectorAll("figure path")].filter((line) => line.getAttribute("d").includes("L")).length === 2`)
	o.inspect("tasks-held")
	o.follow("See the shards and the ways out")
	o.see("1 of 2 shards held", harness.ShardName("s0", o.db2)+" for ", "Waiting for", "Schema B not held")
	o.await(`(name) => [...document.querySelectorAll(".compare tr")].some((row) => row.cells[0].innerText.includes(name) &&
		/int/i.test(row.cells[1].innerText) && /datetime/i.test(row.cells[2].innerText) && row.cells[3].innerText === "as the target")`, markup)
	o.await(`() => !document.querySelector("img")`)
	o.inspect("lock")

	// The page changes around the focus.
	o.tabTo("Skip every held DDL…")
	o.await(`() => (window.first ??= document.querySelector(".shards").innerText) !== document.querySelector(".shards").innerText`)
	o.await(`() => document.activeElement.innerText === "Skip every held DDL…"`)
	o.db2.Alter("DROP COLUMN `" + markup + "`")
	o.see("No shard is held")

	o.db1.Alter("COLLATE utf8mb4_bin")
	o.see("1 of 2 shards held", "utf8mb4_bin after the held DDL")
	o.follow("Skip every held DDL…")
	o.see("The target is left as it is")
	o.db2.Alter("COLLATE utf8mb4_general_ci")
	o.AwaitHeld("t", harness.ShardName("s0", o.db1), harness.ShardName("s0", o.db2))
	o.press("Confirm")
	o.see("nothing was ruled")
	o.follow("Back")
	o.see("2 of 2 shards held")

	harness.Churn(o.db1, o.db2)
	o.fill("Part of a shard's name", "db1")
	o.follow("Find")
	o.follow("Run it on the target…")
	o.see("Would run on the target: ALTER TABLE `merged`.`tb`", "utf8mb4_bin")
	o.inspect("ruling")
	require.Equal(t, "utf8mb4_unicode_ci", o.merged.Collation())
	o.follow("Confirm")
	o.see("The ruling is made", "1 of 2 shards held")
	require.Equal(t, "utf8mb4_bin", o.merged.Collation())
	o.follow("Skip the DDL…")
	o.follow("Confirm")
	o.see("No shard is held", "t in sync")
	o.AwaitEqual(o.merged, o.db1, o.db2)
	o.inspect("lock-released")
	o.follow("History")
	o.see("exec on t-`merged`.`tb` by console@127.0.0.1", "skip on t-`merged`.`tb` by console@127.0.0.1")
	o.inspect("rulings")
}

func (o operator) openTask() {
	o.follow("Tasks")
	o.follow("t")
}

func (o operator) changeTask() {
	log := o.up.Table("other", "log").Create(definition)
	log.Insert(3)
	o.openTask()
	o.follow("Change")
	file, err := ask[string](o.browser, `() => document.querySelector("textarea").value`)
	require.NoError(o.site.t, err)
	o.fill("Task file", regexp.MustCompile(`(?m)^(\s+- )db\*$`).ReplaceAllString(strings.ReplaceAll(file, "- 'db*'", "- db*"), "$0\n${1}other"))
	o.press("Show the changes")
	o.see("Nothing has yet", "s0 add `other`.`log`")
	o.inspect("task-edit")
	o.follow("Apply")
	o.see("The task is changed")
	o.AwaitEqual(o.down.Table("other", "log"), log)
}

func (o operator) pauseAndResume() {
	o.press("Pause")
	o.see("t paused", "Lag unknown")
	o.AwaitStage("t", "Paused")
	o.inspect("task-paused")
	o.press("Resume")
	o.see("t in sync")
	o.flowing()
}

func (o operator) repair() {
	o.down.Exec("DELETE FROM merged.tb LIMIT 2")
	o.follow("Verify and resync")
	o.fill("Target database", "merged")
	o.press("Verify")
	o.see("Give both")
	o.fill("Target table", "tb")
	o.press("Verify")
	o.see("1 of 1 tables differ", "`merged`.`tb` differs")
	o.inspect("verify")
	o.press("Resync")
	o.see("2 rows inserted")
	o.press("Verify")
	o.see("1 of 1 tables equal")

	retired := o.up.Table("db9", "tb").Create("LIKE db1.tb")
	kept := retired.Insert(1)
	o.Ctl("wait-task", "t")
	o.up.Exec("DROP TABLE db9.tb")
	o.Ctl("wait-task", "t")
	o.down.Exec("INSERT INTO merged.tb (id) VALUES (-1), (-2)")
	o.tick("A resync also deletes the rows that no shard has")
	o.press("Resync")
	o.see("2 deleted")
	require.True(o.site.t, o.merged.Has(kept))
	o.tick("Even those of dropped and truncated shards, which Verify does not count")
	o.press("Resync")
	o.see("1 deleted")
	require.False(o.site.t, o.merged.Has(kept))
}

func (o operator) stopAndStart() {
	o.openTask()
	page, err := ask[string](o.browser, "() => location.href")
	require.NoError(o.site.t, err)
	o.press("Stop the task…")
	o.follow("Stop t")
	o.see("Task t is stopped", "There is no task yet")
	o.open(page)
	o.see(`no task "t"`)
	o.inspect("failure")
	o.StartTask(o.task)
	o.see("t in sync")
}

func (o operator) cutOver(t *testing.T) {
	o.follow("Cut over")
	o.tick("The application has stopped writing to the sources")
	o.down.Exec("INSERT INTO merged.tb (id) VALUES (-1)")
	o.press("Finish t")
	o.see("`merged`.`tb` differs")
	o.inspect("cut-over")
	o.AwaitStage("t", "Running")
	o.down.Exec("DELETE FROM merged.tb WHERE id = -1")
	harness.Churn(o.db1, o.db2)
	o.follow("Finish t")
	o.see("is finished", "There is no task yet")
	require.NoError(t, o.merged.Equals(o.db1, o.db2))
}
