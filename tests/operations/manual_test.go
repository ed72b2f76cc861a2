//go:build integration

package operations_test

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/shardmerge/dm/internal/testdb"
	"github.com/shardmerge/dm/tests/harness"
)

func TestTheOperationsPage(t *testing.T) {
	gtid := testdb.Options{GTID: true}
	primary, replica, target := harness.MySQL(t, gtid), harness.MySQL(t, gtid), harness.TiDB(t)
	target.Spoil()
	replica.Follow(primary)
	address := primary.Proxy()
	for i, database := range []string{"db1", "db2"} {
		primary.Table(database, "tb").Create("(id INT AUTO_INCREMENT PRIMARY KEY, v VARCHAR(40))")
		primary.Exec(fmt.Sprintf("INSERT INTO %s.tb VALUES (%d1, 'a'), (%[2]d2, 'b')", database, i+1))
	}
	c := harness.NewCluster(t, harness.Options{})
	c.WriteExample("../../examples/source.yaml", primary)
	c.Shell("sed -i '/^enable-gtid/d' source.yaml; echo 'enable-gtid: true' >> source.yaml; dmctl operate-source create source.yaml")
	c.Ctl("start-task", c.WriteExample("../../examples/task.yaml", target))
	c.Ctl("wait-task", "merge")

	servers := map[string]*harness.DB{"-- on the source": primary, "-- on the target": target}
	loseMasters := func() {
		c.Masters[0].LoseData()
		c.Masters[0].Restart()
		c.Workers[0].Restart()
	}
	c.Follow(harness.Page{Path: "../../docs/operations.md", Servers: servers, Events: map[string]func(){
		"The primary fails": func() {
			replica.Detach(primary)
			primary.Exec("INSERT INTO db1.tb VALUES (13, 'lost')")
			c.Ctl("wait-task", "merge")
			primary.Server.Kill()
			address.Redirect(replica.Server.Addr())
			servers["-- on the source"] = replica
		},
		"Restore":          loseMasters,
		"Without a backup": loseMasters,
		"The checkpoint is lost": func() {
			c.Ctl("stop-task", "merge")
			target.Exec("DROP DATABASE dm_meta")
		},
	}})
	var shards []*harness.Table
	for _, database := range []string{"db1", "db2", "db4"} {
		shards = append(shards, replica.Table(database, "tb"))
	}
	require.NoError(t, target.Table("merged", "tb").Equals(shards...))
}
