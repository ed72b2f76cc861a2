//go:build integration

package operations_test

import (
	"os"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/shardmerge/dm/tests/harness"
)

// setPassword makes the server refuse the password that the cluster has, and puts the new one in the files.
func setPassword(db *harness.DB, password string) {
	db.Exec("ALTER USER dm@'%' IDENTIFIED BY '" + password + "'")
	db.Access.Password = password
}

func TestP7_PasswordsAndAddressesChangeInPlace(t *testing.T) {
	s := newSite(t, harness.TiDB(t), harness.Options{})
	s.usePasswords()
	upProxy, downProxy := s.up.Proxy(), s.down.Proxy()
	s.start()
	s.hold()
	updateSource := func() { s.Ctl("operate-source", "update", s.WriteFile("source.yaml", s.task.Sources[0].YAML())) }
	flows := func() {
		t.Helper()
		s.churn()
		s.AwaitEqual(s.logCopy, s.log)
		s.AwaitHeld("t", harness.ShardName("s0", s.db1))
	}

	setPassword(s.up, "second-hush")
	upProxy.CutAll()
	require.Contains(t, s.AwaitStage("t", "Paused")[0].Result.Errors[0].Workaround, "operate-source update")
	updateSource()
	flows()

	setPassword(s.down, "second-hush")
	downProxy.CutAll()
	s.churn()
	require.Contains(t, s.AwaitStage("t", "Paused")[0].Result.Errors[0].Workaround, "update-task")
	require.Equal(t, []string{"s0 SetKey target-database"}, s.update())
	flows()

	// Other addresses of the same servers, while the task runs.
	s.up.Proxy()
	updateSource()
	upProxy.SetDown(true)
	s.down.Proxy()
	s.update()
	downProxy.SetDown(true)
	flows()

	// The master runs this DDL, so it has to have the new settings too.
	s.unlock("exec")
	s.exact()
	require.Equal(t, "utf8mb4_bin", s.merged.Collation())

	s.Ctl("config", "task", "t", "--path", "shown.yaml")
	require.Contains(t, s.Ctl("update-task", "shown.yaml").Stdout, "as the file says already")
	s.down.Access.Password = "wrong-hush"
	refusal := s.refused("update-task", s.taskFile())
	require.Contains(t, refusal, "refused the credentials")
	s.task.Target = s.up
	require.Contains(t, s.refused("update-task", s.taskFile()), "not the task's target")
	s.churn()
	s.exact()
	for _, node := range []*harness.Node{s.Masters[0], s.Workers[0]} {
		log, err := os.ReadFile(node.LogFile())
		require.NoError(t, err)
		require.NotContains(t, string(log)+refusal, "-hush")
	}
}
