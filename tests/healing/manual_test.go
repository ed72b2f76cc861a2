//go:build integration

package healing_test

import (
	"fmt"
	"testing"

	"github.com/shardmerge/dm/internal/testdb"
	"github.com/shardmerge/dm/tests/harness"
)

// TestTheOperatorsPage does what docs/troubleshooting.md says, and expects the output that it shows.
func TestTheOperatorsPage(t *testing.T) {
	t.Parallel()
	source, target := harness.MySQL(t, testdb.Options{}), harness.TiDB(t)
	shards := []*harness.Table{source.Table("db1", "tb"), source.Table("db2", "tb")}
	for i, shard := range shards {
		shard.Create(usualColumns + tableOptions)
		source.Exec(fmt.Sprintf("INSERT INTO %s VALUES (%d, 'a')", shard, i+1))
	}
	c := harness.NewCluster(t, harness.Options{})
	c.Ctl("operate-source", "create", c.WriteExample("../../examples/source.yaml", source))
	c.Ctl("start-task", c.WriteExample("../../examples/task.yaml", target))
	c.AwaitEqual(target.Table("merged", "tb"), shards...)
	c.Follow(harness.Page{Path: "../../docs/troubleshooting.md", Servers: map[string]*harness.DB{"-- on the source": source, "-- on the target": target}})
	c.AwaitEqual(target.Table("merged", "tb"), shards...)
}
