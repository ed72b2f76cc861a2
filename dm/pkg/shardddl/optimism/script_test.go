package optimism_test

import (
	"testing"

	"github.com/shardmerge/dm/dm/internal/replicate/sim"
)

// TestScripts runs the scenarios in testdata, with the real worker's core around the lock.
func TestScripts(t *testing.T) { sim.RunScenarios(t, "testdata") }
