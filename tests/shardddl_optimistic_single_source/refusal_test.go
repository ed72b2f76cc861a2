//go:build integration

package recovery_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/shardmerge/dm/tests/harness"
)

// refused checks that a command fails with a remedy and mentions everything given, and that the
// state, as snapshot reads it, is the same afterwards.
func (m *merge) refused(snapshot func() any, args []string, mentions ...string) {
	m.t.Helper()
	before := snapshot()
	reply := m.Try(args...)
	require.Equal(m.t, 1, reply.Exit, "%s", reply)
	for _, mention := range append(mentions, "Workaround: ") {
		require.Contains(m.t, strings.ToLower(reply.Stdout+reply.Stderr), strings.ToLower(mention), "%s", reply)
	}
	require.Equal(m.t, before, snapshot(), "a refusal changed something: %s", reply)
}

// lockState is all that an unlock could change.
func (m *merge) lockState() any {
	held, err := m.Held(taskName)
	require.NoError(m.t, err)
	locks, err := m.Locks(taskName)
	require.NoError(m.t, err)
	require.Len(m.t, locks, 1)
	// The history's events are the workers', which write them a moment after the status shows a hold.
	var history struct{ Rulings []any }
	require.NoError(m.t, m.Ctl("shard-ddl-lock", "history", taskName).Decode(&history))
	return []any{held, locks[0].Waivers, locks[0].Running, history.Rulings, m.target.DDLJobs()}
}

func TestR11_RefusedUnlocks(t *testing.T) {
	m := newMerge(t, layout{})
	unlock := func(lock, flags string) []string {
		return append([]string{"shard-ddl-lock", "unlock", lock}, strings.Fields(flags)...)
	}

	m.alter(m.db1, collate("utf8mb4_bin"))
	m.awaitHeld(m.db1)
	m.refused(m.lockState, m.unlockArgs("skip", m.db2), "code=38020", "db2")
	m.refused(m.lockState, m.unlockArgs("exec", m.db2), "code=38020", "db2")

	m.alter(m.db2, collate("utf8mb4_general_ci"))
	m.awaitHeld(m.db1, m.db2)
	heldRow := m.db1.Insert(1)
	for _, refusal := range []struct {
		args     []string
		mentions []string
	}{
		{unlock("t-`merged`.`nope`", "-s s0 -d db1 -t tb"), []string{"code=38019", "nope"}},
		{unlock("nope-`merged`.`tb`", "-s s0 -d db1 -t tb"), []string{"code=38019", "nope"}},
		{unlock("junk", "--force-remove"), []string{"code=38019", "junk"}},
		{unlock(m.lock, "-s s0 -d db9 -t tb"), []string{"code=38020", "db9"}},
		{unlock(m.lock, "-s s9 -d db1 -t tb"), []string{"code=38020", "s9"}},
		{unlock(m.lock, "-s s0 -d db9 -t tb --force-remove"), []string{"db9"}},
		{unlock(m.lock, "-s s0 -d db1 -t tb --action shrug"), []string{"shrug", "skip", "exec"}},
		{unlock(m.lock, "-s s0 -d db1 -t tb --at binlog.000001:4"), []string{"binlog.000001:4"}},
		// With two shards held, these have to say which, and the refusal offers both.
		{unlock(m.lock, "--action skip"), []string{"code=38020", "db1", "db2"}},
		{unlock(m.lock, "--action exec"), []string{"code=38020", "db1", "db2"}},
		{unlock(m.lock, "--action exec --force-remove"), []string{"code=38020", "db1", "db2"}},
	} {
		m.refused(m.lockState, refusal.args, refusal.mentions...)
	}

	before := m.lockState()
	require.Contains(t, strings.ToLower(m.Ctl(append(m.unlockArgs("exec", m.db1), "--dry-run")...).Stdout), "utf8mb4_bin")
	require.Equal(t, before, m.lockState(), "a dry run changed something")
	m.requireWithheld(heldRow)

	// The remedy for contradicting DDLs is to name the winner.
	m.Ctl(append(m.unlockArgs("exec", m.db2), "--force-remove")...)
	m.recovered(1)
	require.Equal(t, "utf8mb4_general_ci", m.target.Collation())
}

// clusterState is all that creating a source or starting a task could change.
func (m *merge) clusterState() any {
	state := []any{m.task.Target.Column("SHOW DATABASES")}
	for _, prefix := range []string{"/dm-master/v2/upstream/config/", "/dm-master/bound-worker/", "/dm-master/upstream/subtask/", "/dm-master/stage/"} {
		keys, err := m.Keys(prefix)
		require.NoError(m.t, err)
		state = append(state, keys)
	}
	return state
}

func TestBadInput(t *testing.T) {
	t.Parallel()
	m := prepareMerge(t, layout{})
	const password = "not-the-password"
	source, target := m.task.Sources[0], m.task.Target

	// try has a command refuse a file in which db is unreachable, db's password is wrong, and so on.
	try := func(command []string, db *harness.DB, render func() string) {
		refuse := func(text string, mentions ...string) {
			t.Helper()
			args := append(append([]string{}, command...), m.WriteFile("bad.yaml", text))
			m.refused(m.clusterState, args, mentions...)
			reply := m.Try(args...)
			require.NotContains(t, reply.Stdout+reply.Stderr, password)
		}
		m.refused(m.clusterState, append(append([]string{}, command...), "absent.yaml"), "absent.yaml")
		refuse("", "bad.yaml")
		refuse("name: [unclosed\n\tkey", "bad.yaml", "line")
		refuse(render()+"no-such-key: 1\n", "no-such-key")
		refuse(strings.Replace(render(), fmt.Sprint("port: ", db.Access.Port), "port: many", 1), ".port", "line")

		good := db.Access
		db.Proxy().SetDown(true)
		refuse(render(), fmt.Sprint(db.Access.Port))
		db.Access = good
		db.Access.Password = password
		refuse(render(), "access denied", "root")
		db.Access = good
	}

	try([]string{"operate-source", "create"}, source.DB, source.YAML)
	m.refused(m.clusterState, []string{"start-task", m.WriteFile("early.yaml", m.task.YAML())}, source.ID)

	m.AddSource(source)
	try([]string{"start-task"}, target, m.task.YAML)
	m.refused(m.clusterState, []string{"operate-source", "create", m.WriteFile("twice.yaml", source.YAML())}, "code=46007")
	for _, command := range []string{"pause-task", "resume-task", "stop-task", "query-status"} {
		m.refused(m.clusterState, []string{command, "nope"}, "nope")
	}
	require.Equal(t, 0, m.Try("query-status").Exit, "having no task is no failure")

	// None of that stands in the way of the corrected files.
	m.StartTask(m.task)
	m.churn()
	m.awaitRows()
	m.refused(m.clusterState, []string{"start-task", m.WriteFile("twice.yaml", m.task.YAML())}, "code=46014")
	m.refused(m.clusterState, []string{"operate-source", "stop", source.ID}, taskName)
	m.flows("later INT")
}
