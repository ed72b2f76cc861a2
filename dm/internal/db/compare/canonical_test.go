package compare

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/shardmerge/dm/dm/internal/db/shards"
)

func TestCanonical(t *testing.T) {
	for _, c := range []struct {
		class shards.Class
		a, b  string
		equal bool
	}{
		{shards.Decimal, "0010", "10.00", true},
		{shards.Decimal, "000.50", "0.5", true},
		{shards.Integer, "10", "100", false},
		{shards.Integer, "0000", "0", true},
		{shards.Float, "1e21", "1000000000000000000000", true},
		{shards.Float, "0.30000000000000004", "0.3", false},
		{shards.Temporal, "2020-01-10", "2020-01-10 00:00:00.000", true},
		{shards.Temporal, "10:00:10", "10:00:01", false},
		{shards.Set, "a,b", "b,a", true},
		{shards.Text, "a", "a ", false},
		{shards.Text, "a", "A", false},
		{shards.JSON, `{"b": 3.0, "aa": [1e20]}`, `{"aa":[100000000000000000000],"b":3}`, true},
		{shards.JSON, `9007199254740993`, `9007199254740992`, false},
		{shards.JSON, `3.0`, `3`, false},
		{shards.JSON, `3.0`, `0.3e1`, true},
		{shards.JSON, `1e20`, `100000000000000000000`, true},
		{shards.JSON, `[1, 2]`, `[2, 1]`, false},
		{shards.JSON, `1 x`, `1 y`, false},
		{shards.JSON, `"base64:type15:AP8="`, `"base64:type253:AP8="`, true},
	} {
		require.Equal(t, c.equal, string(canonical(c.class, []byte(c.a))) == string(canonical(c.class, []byte(c.b))), "%+v", c)
	}
}

func TestRowsWithMoreColumnsPairFirst(t *testing.T) {
	table := &Table{}
	row := func(count int, hashes ...uint64) Version { return Version{Table: table, hashes: hashes, Count: count} }
	g := Group{Shards: []Version{row(2, 1, absent), row(1, 1, 5)}, Target: []Version{row(1, 1, 5), row(2, 1, 7)}}
	require.True(t, g.agrees())

	g.Target = []Version{row(3, 1, 7)}
	missing, extra := g.Unmatched()
	require.Equal(t, []Version{row(1, 1, 5)}, missing)
	require.Equal(t, []Version{row(1, 1, 7)}, extra)
}
