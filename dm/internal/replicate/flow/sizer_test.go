package flow

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

func TestRoundsGrowOnlyWhileTheTargetIsQuick(t *testing.T) {
	const far = 50 * time.Millisecond
	var s sizer
	require.Equal(t, 1, s.units(time.Millisecond, 200))
	require.Equal(t, 4, s.units(far, 1))
	require.Equal(t, 4, s.units(0, 2000))

	for took, want := range map[time.Duration]int{time.Second: 4, 4 * time.Second: 2, time.Minute: 1} {
		s.landed(4, s.began.Add(took))
		require.Equal(t, want, s.units(far, 2000), took)
		s.landed(0, s.began.Add(far))
		require.Equal(t, want, s.units(far, 2000), "a few rows say nothing of the pace")
	}
}
