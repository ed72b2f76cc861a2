package gtid

import (
	"testing"

	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	_ "github.com/shardmerge/dm/internal/seeded"
)

const (
	a = "aaaaaaaa-0000-0000-0000-000000000000"
	b = "bbbbbbbb-0000-0000-0000-000000000000"
)

func TestParse(t *testing.T) {
	for text, want := range map[string]string{
		"":                                       "",
		"00000000-0000-0000-0000-000000000000:0": "",
		b + ":7:1-3:4,\n" + a + ":2":             a + ":2," + b + ":1-4:7",
		a + ":Tag:5," + a + ":1":                 a + ":1:tag:5",
		"10-1-5, 2-1-9,0-0-0":                    "2-1-9,10-1-5",
	} {
		set, err := Parse(text)
		require.NoError(t, err)
		require.Equal(t, want, set.String())
	}
	for _, text := range []string{a, a + ":", a + ":5-2", "abc:1", "1-2", "1-2-x"} {
		_, err := Parse(text)
		require.Error(t, err, text)
	}
}

func TestTrailHoldsWhatWasAdded(t *testing.T) {
	ids := rapid.Custom(func(t *rapid.T) ID {
		return ID{rapid.SampledFrom([]string{a, a + ":t", b}).Draw(t, "origin"), rapid.Uint64Range(1, 6).Draw(t, "number")}
	})
	rapid.Check(t, func(t *rapid.T) {
		trail, added, before := NewTrail(""), map[ID]bool{}, &Set{}
		for _, id := range rapid.SliceOf(ids).Draw(t, "ids") {
			isNew := !added[id]
			trail, added[id] = trail.With(id), true
			set, err := Parse(trail.String())
			require.NoError(t, err)
			probe := ids.Draw(t, "probe")
			require.Equal(t, added[probe], set.Has(probe))
			require.True(t, set.Covers(before))
			require.Equal(t, !isNew, before.Covers(set))
			before = set
		}
	})
}

func TestMariaDBKeepsTheLastOfEachDomain(t *testing.T) {
	trail := NewTrail("0-1-5").With(ID{"3-1", 1}).With(ID{"0-2", 6}).With(ID{"0-2", 7})
	require.Equal(t, "0-2-7,3-1-1", trail.String())
}
