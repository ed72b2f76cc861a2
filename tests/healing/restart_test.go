//go:build integration

package healing_test

import (
	"errors"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

// outage is a way to take part of the cluster down and bring it back.
type outage struct {
	name     string
	down, up func(*rollout)
}

var outages = []outage{
	{"the worker is killed", func(r *rollout) { r.Workers[0].Kill() }, func(r *rollout) { r.Workers[0].Restart() }},
	{"the master is killed", func(r *rollout) { r.Masters[0].Kill() }, func(r *rollout) { r.Masters[0].Restart() }},
	{"the task is stopped", func(r *rollout) { r.Ctl("stop-task", taskName) }, func(r *rollout) { r.StartTask(r.task) }},
}

// What was read ahead before an outage, and what is written during it, must both count afterwards.
func TestLookingAheadSurvives(t *testing.T) {
	var scenarios []scenario
	for _, o := range outages {
		scenarios = append(scenarios, scenario{name: o.name + " before a revert", run: func(r *rollout) {
			r.waits(r.db1, vToW)
			r.waits(r.db1, "RENAME COLUMN w TO x")
			before := r.withheld(r.db1)
			o.down(r)
			r.db1.Alter("RENAME COLUMN x TO y")
			r.churn()
			o.up(r)
			after := r.withheld(r.db1)
			require.Equal(r.t, [2]string{before.Position, before.Since}, [2]string{after.Position, after.Since})
			r.flows(r.db1, "RENAME COLUMN y TO v")
			r.healed(0)
		}}, scenario{name: o.name + " during a correction", run: func(r *rollout) {
			r.waits(r.db1, vToW)
			r.conflicts(r.db2, "RENAME COLUMN v TO typo")
			o.down(r)
			r.db2.Alter("RENAME COLUMN typo TO w")
			r.churn()
			o.up(r)
			r.healed(1)
		}})
	}
	play(t, layout{}, append(scenarios, scenario{name: "the binlog is purged and put back", run: binlogIsRestored})...)
}

// binlogIsRestored follows the operator's page where it says how to do without a new copy.
func binlogIsRestored(r *rollout) {
	source := r.db1.DB
	source.Spoil()
	r.db1.alterLongAgo(time.Hour, vToW)
	r.withheld(r.db1)
	index, pinned := source.Value("SELECT @@log_bin_index"), source.Position().File
	source.Exec("FLUSH BINARY LOGS")
	r.othersFlow()
	path := filepath.Join(filepath.Dir(index), pinned)
	backup, err := os.ReadFile(path)
	require.NoError(r.t, err)
	r.Await("the purge", func() error {
		source.Exec("PURGE BINARY LOGS TO '" + source.Position().File + "'")
		if _, err := os.Stat(path); err == nil {
			return errors.New("the file is still there")
		}
		return nil
	})

	r.db1.Alter(wToV)
	blocked := r.AwaitBlocked(taskName, r.db1.name)
	require.Contains(r.t, blocked.Reason, "purged")
	require.Equal(r.t, []string{"dmctl resync " + taskName}, blocked.Commands)
	require.GreaterOrEqual(r.t, r.status().Sync.SecondsBehindMaster, int64(time.Hour.Seconds()))

	source.Server.Kill()
	listed, err := os.ReadFile(index)
	require.NoError(r.t, err)
	require.NoError(r.t, os.WriteFile(path, backup, 0o640))
	require.NoError(r.t, os.WriteFile(index, append([]byte(path+"\n"), listed...), 0o640))
	require.NoError(r.t, source.Server.Restart(r.t.Context()))
	r.Await("the source", func() error { return source.SQL.Ping() })
	r.Ctl("resume-task", taskName)
	r.healed(0)
}
