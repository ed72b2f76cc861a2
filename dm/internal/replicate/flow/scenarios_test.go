package flow_test

import (
	"flag"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/shardmerge/dm/dm/internal/replicate/flow"
	"github.com/shardmerge/dm/dm/internal/replicate/sim"
)

// transitions lists, for each state, those that a shard goes on to in some scenario.
var transitions = map[flow.State][]flow.State{
	flow.Flowing:    {flow.Asking, flow.Held, flow.Following, flow.Paused, flow.Blocked, flow.Copying, flow.CatchingUp},
	flow.CatchingUp: {flow.Asking, flow.Held, flow.Following, flow.Paused, flow.Blocked, flow.Flowing},
	flow.Asking:     {flow.Held, flow.Blocked, flow.CatchingUp},
	flow.Held:       {flow.CatchingUp},
	flow.Following:  {flow.CatchingUp},
	flow.Paused:     {flow.Blocked, flow.CatchingUp},
	flow.Copying:    {flow.CatchingUp},
	flow.Blocked:    {flow.CatchingUp},
}

func TestScenarios(t *testing.T) {
	seen := sim.RunScenarios(t, "testdata")
	if strings.Contains(flag.Lookup("test.run").Value.String(), "/") {
		return
	}
	for from, states := range transitions {
		for _, to := range states {
			require.Contains(t, seen, sim.Transition{From: from, To: to})
		}
	}
}
