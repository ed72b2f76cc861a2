//go:build integration

package tasks_test

import (
	"fmt"
	"io"
	"net/http"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/shardmerge/dm/internal/testdb"
	"github.com/shardmerge/dm/tests/harness"
)

func (j *job) awaitDiverged() (table harness.DivergedTable) {
	j.Helper()
	j.Await("a diverged table", func() error {
		subtasks, err := j.Status(j.name)
		if err != nil {
			return err
		}
		sync := subtasks[0].Sync
		if len(sync.DivergedTables) != 1 {
			return fmt.Errorf("its subtasks are %+v", subtasks)
		}
		require.False(j, sync.Synced)
		table = sync.DivergedTables[0]
		return nil
	})
	return table
}

func (j *job) workerMetrics() string {
	j.Helper()
	response, err := (&http.Client{Timeout: harness.Patience}).Get("http://" + j.WorkerOf("s0").Addr + "/metrics")
	require.NoError(j, err)
	defer response.Body.Close()
	text, err := io.ReadAll(response.Body)
	require.NoError(j, err)
	return string(text)
}

func TestDivergence(t *testing.T) {
	var up *testdb.Proxy
	s := newSite(t, layout{prepare: func(s *site) { up = s.up.Proxy() }})
	s.run("is stored and shown until a comparison ends it", func(j *job) {
		tb := j.table("tb", plain)
		j.start()
		// The resync that starts by itself gets no snapshot.
		stall := func() *testdb.Trap { return up.Trap(testdb.Hang, j.nth(1, "CONSISTENT SNAPSHOT")) }
		trap := stall()
		j.exec("ALTER TABLE $db.tb ADD n INT(5) ZEROFILL DEFAULT 42", "ALTER TABLE $db.tb MODIFY n VARCHAR(10)")
		table := j.awaitDiverged()
		require.Equal(j, "tb", table.Table)
		j.awaitSprung("its resync", trap)

		trap = stall()
		j.Workers[0].Stop()
		j.Workers[0].Restart()
		require.Equal(j, table, j.awaitDiverged())
		require.Regexp(j, `dm_worker_diverged_tables\{.*\} 1`, j.workerMetrics())
		j.refused("verify-task", j.name)
		j.awaitDiverged()

		j.down.Exec("UPDATE " + tb.to.String() + " SET n = '00042' WHERE n = '42'")
		j.Shell(table.Commands[1])
		require.Empty(j, j.AwaitStage(j.name, "Running")[0].Sync.DivergedTables)
		j.awaitSprung("its resync", trap)
		trap.Release()
		j.flows(tb)
		j.awaitSynced()
	})
}
