package sim

import (
	"errors"
	"flag"
	"runtime/debug"
	"testing"

	"github.com/stretchr/testify/require"
)

var (
	histories = flag.Uint64("histories", 2000, "how many histories to run")
	firstSeed = flag.Uint64("seed", 1, "the seed of the first history")
	shown     = flag.Int("shown", 1, "how many failures of each check to shrink and show")
	tolerated = flag.Int("failures", 100, "after how many failures to stop")
)

func TestHistories(t *testing.T) {
	defer debug.SetGCPercent(debug.SetGCPercent(400))
	failures, left := map[string]int{}, *tolerated
	for seed := *firstSeed; seed < *firstSeed+*histories && left > 0; seed++ {
		history, err := Explore(seed)
		if v := (*Violation)(nil); errors.As(err, &v) {
			left--
			if failures[v.format]++; failures[v.format] <= *shown {
				t.Errorf("seed %d:\n%s", seed, Shrink(history).Script())
			}
		}
	}
	for format, count := range failures {
		t.Errorf("%d histories: %s", count, format)
	}
}

// A failure could be neither shrunk nor kept as a scenario if a history depended on more than its lines.
func TestHistoriesRepeat(t *testing.T) {
	for seed := range uint64(100) {
		first, _ := Explore(seed)
		second, _ := Explore(seed)
		require.Equal(t, first, second, "seed %d", seed)
		require.Equal(t, first, play(first).History, "seed %d", seed)
		require.Equal(t, first.Script(), second.Script(), "seed %d", seed)
	}
}
