//go:build integration

package web_test

import (
	"flag"
	"fmt"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/shardmerge/dm/tests/harness"
)

var shardCount = flag.Int("shards", 256, "how many shards TestPagesStaySmall merges")

// With -v this logs how long each page takes.
func TestPagesStaySmall(t *testing.T) {
	s := newSite(t, harness.Options{})
	var held []string
	shards := []*harness.Table{s.db1}
	for i := range *shardCount - 2 {
		shards = append(shards, s.up.Table("db1", fmt.Sprint("tb", i)).Create(definition))
	}
	s.task.Mode, s.task.Routes = "incremental", []harness.Route{{Database: "db*", Table: "tb*", TargetDatabase: "merged", TargetTable: "tb"}}
	s.merged.Create(definition)
	s.AddSource(s.task.Sources[0])
	s.StartTask(s.task)
	s.Ctl("wait-task", "t", "--timeout", harness.Patience.String())
	for _, shard := range shards {
		shard.Alter("COLLATE utf8mb4_bin")
		held = append(held, harness.ShardName("s0", shard))
	}
	s.AwaitHeld("t", held...)

	o := operator{s, newBrowser(t, "http://"+s.Masters[0].Addr+"/dashboard/")}
	o.fill("Token", token)
	for _, name := range []string{"Sign in", "t", "See the shards and the ways out"} {
		o.follow(name)
		load, err := ask[struct {
			Name     string  `json:"name"`
			Bytes    int     `json:"decodedBodySize"`
			Answered float64 `json:"responseEnd"`
			Shown    float64 `json:"domComplete"`
		}](o.browser, `() => performance.getEntriesByType("navigation")[0].toJSON()`)
		require.NoError(t, err)
		t.Logf("%s: %d bytes, answered in %.0f ms, loaded in %.0f ms", load.Name, load.Bytes, load.Answered, load.Shown)
		require.Less(t, load.Bytes, 12<<10)
	}
	o.see(fmt.Sprint(len(held), " of "), "more shards")
	o.inspect("many-shards")
	last := slices.Max(held)
	o.fill("Part of a shard's name", last)
	o.follow("Find")
	o.see(last + " for ")
	o.follow("Skip every held DDL…")
	o.follow("Confirm")
	o.see("No shard is held", "t in sync")
}
