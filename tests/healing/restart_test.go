//go:build integration

package healing_test

import (
	"testing"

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
	play(t, layout{}, scenarios...)
}
