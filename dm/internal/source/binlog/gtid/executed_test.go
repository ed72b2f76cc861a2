package gtid

import (
	"testing"

	"github.com/stretchr/testify/require"
)

func TestWhatAServerSharesWithASet(t *testing.T) {
	const a, b = "aaaaaaaa-0000-0000-0000-000000000000", "bbbbbbbb-0000-0000-0000-000000000000"
	for _, c := range []struct {
		executed, set, shared string
		covers                bool
	}{
		{a + ":1-9,\n" + b + ":1", a + ":1-5", a + ":1-5", true},
		{a + ":1-3:5", a + ":1-7," + b + ":1", a + ":1-3:5", false},
		{"0-1-22,0-2-30", "0-1-22", "0-1-22", true},
		{"0-1-25,0-2-30", "0-1-22", "0-1-22", true},
		{"0-1-16,0-2-17", "0-1-22", "0-1-16", false},
		{"0-1-16,0-2-22", "0-1-22", "0-1-16", false},
		{"0-1-16,0-2-30,7-1-4", "0-1-22,7-1-4", "0-1-16,7-1-4", false},
		{"0-2-30", "0-1-22", "0-1-22", false},
	} {
		executed, err := ParseExecuted(c.executed)
		require.NoError(t, err)
		set, err := Parse(c.set)
		require.NoError(t, err)
		require.Equal(t, c.shared, executed.Shared(set).String(), "%+v", c)
		require.Equal(t, c.covers, executed.Covers(set), "%+v", c)
	}
}
