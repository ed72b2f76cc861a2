//go:build integration

package operations_test

import (
	"bytes"
	"encoding/hex"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/shardmerge/dm/internal/testdb"
	"github.com/shardmerge/dm/tests/harness"
)

// traces lists what a task of the name t has in the meta schema and in etcd.
func (s *site) traces() []string {
	s.t.Helper()
	traces := s.down.Column("SELECT table_name FROM information_schema.tables WHERE table_schema = 'dm_meta'")
	keys, err := s.Keys("/dm-")
	require.NoError(s.t, err)
	for key := range keys {
		if slices.Contains(strings.Split(key, "/"), hex.EncodeToString([]byte("t"))) {
			traces = append(traces, key)
		}
	}
	return traces
}

func TestP8_CutOver(t *testing.T) {
	for name, down := range map[string]func(*testing.T) *harness.DB{"MySQL": mysql, "TiDB": func(t *testing.T) *harness.DB { return harness.TiDB(t) }} {
		t.Run(name, func(t *testing.T) {
			s := newSite(t, down(t), harness.Options{})
			for _, db := range []string{"db1", "db2", "db3"} {
				s.up.Table(db, "orders").Create("(id INT AUTO_INCREMENT PRIMARY KEY, code INT, UNIQUE KEY code (code)) COMMENT 'AUTO_INCREMENT=900000'")
				s.up.Table(db, "bag").Create(keyless).Insert(2)
				s.up.Exec(fmt.Sprintf("INSERT INTO %s.orders VALUES (%c, %[2]c)", db, db[2]))
			}
			s.up.Exec("CREATE VIEW db1.recent AS SELECT 1", "CREATE PROCEDURE db2.tidy() SELECT 1", "CREATE DATABASE unrelated", "CREATE VIEW unrelated.v AS SELECT 1",
				"CREATE TRIGGER db1.stamp BEFORE INSERT ON db1.orders FOR EACH ROW SET NEW.code = NEW.code")
			s.start()
			s.up.Exec("INSERT INTO db2.orders VALUES (500000, 9); DELETE FROM db2.orders WHERE id = 500000", "BEGIN; INSERT INTO db1.orders VALUES (600000, 9); ROLLBACK",
				"DROP DATABASE db3", "TRUNCATE db2.bag")
			require.Contains(t, s.Ctl("verify-task", "t").Stdout, "4 rows are those of dropped or truncated shards")

			unchanged := func(expected string, flags ...string) {
				t.Helper()
				before, _ := s.down.Query("SHOW CREATE TABLE merged.orders")
				require.Contains(t, s.Try(append([]string{"finish-task", "t", "--remove-meta"}, flags...)...).Stdout, expected)
				after, _ := s.down.Query("SHOW CREATE TABLE merged.orders")
				require.Equal(t, before, after)
				s.AwaitStage("t", "Running")
			}
			s.down.Exec("ALTER TABLE merged.orders DROP INDEX code")
			unchanged("`merged`.`orders`: UNIQUE KEY `code` (`code`) is missing")
			unchanged("the task can be finished", "--accept-definitions", "--dry-run")
			s.down.Exec("ALTER TABLE merged.orders ADD UNIQUE KEY other_name (code)", "INSERT INTO merged.orders VALUES (7, 7)")
			unchanged("(`id`=7) is only in the target")
			unchanged("the task can be finished", "--accept-extra", "--dry-run")
			s.down.Exec("UPDATE merged.orders SET code = 8 WHERE id = 1")
			unchanged("differs in `code`", "--accept-extra")
			s.down.Exec("DELETE FROM merged.orders WHERE id = 7", "UPDATE merged.orders SET code = 1 WHERE id = 1")
			s.hold()
			unchanged("is held", "--timeout", "0")
			s.unlock("skip")

			s.churn()
			var reply struct{ NotCarriedOver []string }
			require.NoError(t, s.Ctl("finish-task", "t", "--remove-meta").Decode(&reply))
			require.Subset(t, reply.NotCarriedOver, []string{"view s0-`db1`.`recent`", "procedure s0-`db2`.`tidy`", "trigger s0-`db1`.`stamp`"})
			require.NotContains(t, fmt.Sprint(reply), "unrelated")
			require.NoError(t, s.merged.Equals(s.db1, s.db2))
			s.down.Exec("INSERT INTO merged.orders (code) VALUES (10)")
			require.Equal(t, "600001", s.down.Value("SELECT id FROM merged.orders WHERE code = 10"))
			require.Empty(t, s.traces())
		})
	}
}

func TestFinishTaskRefusesWhileTheSourcesAreWritten(t *testing.T) {
	s := newSite(t, mysql(t), harness.Options{})
	target := s.down.Proxy()
	s.start()
	comparing := target.Trap(testdb.Hang, func(packet []byte) bool { return bytes.Contains(packet, []byte("SHOW CREATE TABLE `other`.`log`")) })
	finished := make(chan harness.Reply, 1)
	go func() { finished <- s.Try("finish-task", "t") }()
	<-comparing.Sprung()
	s.db1.Insert(1)
	comparing.Release()
	require.Contains(t, (<-finished).Stdout, "were written to during the comparison")
	s.Ctl("finish-task", "t")
	require.NotEmpty(t, s.traces())

	require.Contains(t, s.refused("stop-task", "t", "--remove-meta"), "name its file")
	s.Ctl("stop-task", s.taskFile(), "--remove-meta")
	require.Empty(t, s.traces())
}

func TestStopTaskRemovesAllThatARunningTaskHas(t *testing.T) {
	s := newSite(t, mysql(t), harness.Options{})
	s.start()
	s.Ctl("validation", "start", "t")
	s.hold()
	require.Contains(t, s.refused("stop-task", "t", "-s", "s0", "--remove-meta"), "one whole task")
	s.Ctl("stop-task", "t", "--remove-meta")
	require.Empty(t, s.traces())
	require.NoError(t, s.merged.Equals(s.db1, s.db2))
}
