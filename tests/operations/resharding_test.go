//go:build integration

package operations_test

import (
	"bytes"
	"fmt"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/shardmerge/dm/tests/harness"
)

// settled is exact for a task whose shards may collide for a while, and which must get over that unaided.
func (s *site) settled(more ...*harness.Table) {
	s.t.Helper()
	s.exact(more...)
	s.Ctl("verify-task", "t")
}

func TestP1_AShardIsSplit(t *testing.T) {
	for name, safe := range map[string]bool{"plain": false, "safe mode": true} {
		t.Run(name, func(t *testing.T) {
			down := mysql
			if !safe {
				down = func(t *testing.T) *harness.DB { return harness.TiDB(t) }
			}
			s := newSite(t, down(t), harness.Options{})
			s.task.Syncer = map[string]any{"safe-mode": safe}
			s.db1.Insert(800)
			s.start()
			var halves []*harness.Table
			split := func() (move, remove string) {
				half := s.up.Table(fmt.Sprint("db1", len(halves)), "tb").Create("LIKE db1.tb")
				halves = append(halves, half)
				where := fmt.Sprintf(" FROM db1.tb WHERE id DIV 2 %% 4 = %d", len(halves))
				return "INSERT INTO " + half.String() + " SELECT *" + where, "DELETE" + where
			}

			move, remove := split()
			s.up.Exec("BEGIN; " + move + "; " + remove + "; COMMIT")
			s.settled(halves...)

			// Both shards change their copies before the old one lets go, and the worker dies meanwhile.
			move, remove = split()
			s.up.Exec(move, "UPDATE "+halves[1].String()+" SET v = 'new'", "UPDATE db1.tb SET v = 'stale'")
			if !safe {
				s.AwaitBlocked("t", harness.ShardName("s0", halves[1]))
			}
			s.db2.Insert(1)
			s.Workers[0].Restart()
			s.up.Exec(remove+" ORDER BY id DESC LIMIT 50", remove+" LIMIT 10", remove)
			s.settled(halves...)

			// A split that is called off: the new shard's deletes must not take the old one's rows.
			move, _ = split()
			s.up.Exec(move)
			if !safe {
				s.AwaitBlocked("t", harness.ShardName("s0", halves[2]))
			}
			s.up.Exec("UPDATE "+halves[2].String()+" SET v = 'never'", "DELETE FROM "+halves[2].String())
			s.settled(halves...)
		})
	}
}

// copyRows writes a table's rows into another, as a dump would.
func copyRows(from, to *harness.Table, where string) {
	for _, row := range from.DB.Column("SELECT CONCAT('(', id, ',', QUOTE(v), ')') FROM " + from.String() + where) {
		to.DB.Exec("INSERT INTO " + to.String() + " VALUES " + row)
	}
}

func TestP2_RowsMoveBetweenSources(t *testing.T) {
	second := mysql(t)
	s := newSite(t, mysql(t), harness.Options{Workers: 2})
	s.addSource(second)
	old, far := s.up.Table("db9", "tb").Create(keyed), second.Table("db3", "tb").Create(keyed)
	old.Insert(100)
	s.start(old)

	// The source that gives a row up lags, with an update of it or with its whole life.
	known := s.db1.Insert(1)
	s.exact(old)
	s.Ctl("pause-task", "t", "-s", "s0")
	unknown := s.db1.Insert(1)
	s.up.Exec(fmt.Sprintf("UPDATE db1.tb SET v = 'older' WHERE id >= %d; DELETE FROM db1.tb WHERE id >= %[1]d", known))
	second.Exec(fmt.Sprintf("INSERT INTO db3.tb VALUES (%d, 'newer')", unknown), fmt.Sprintf("INSERT INTO db3.tb VALUES (%d, 'newer')", known))
	s.AwaitBlocked("t", harness.ShardName("s1", far))
	s.Ctl("resume-task", "t", "-s", "s0")
	s.settled(old, far)

	// Two shards trade rows, so each waits for the other.
	s.Ctl("pause-task", "t")
	given := fmt.Sprint(" WHERE id = ", s.up.Value("SELECT MIN(id) FROM db1.tb"))
	copyRows(s.db1, far, given)
	copyRows(far, s.db1, fmt.Sprint(" WHERE id = ", known))
	s.up.Exec("DELETE FROM db1.tb" + given)
	second.Exec(fmt.Sprint("DELETE FROM db3.tb WHERE id = ", known))
	s.Ctl("resume-task", "t")
	s.AwaitBlocked("t", harness.ShardName("s0", s.db1))
	s.obey(s.AwaitBlocked("t", harness.ShardName("s1", far)).Commands...)
	s.settled(old, far)

	// A whole shard is dumped and dropped, which logs no delete.
	moved := second.Table("db9", "tb").Create(keyed)
	copyRows(old, moved, "")
	s.up.Exec("DROP TABLE db9.tb")
	// The changes give up the row that collides, which may end the block.
	commands := s.AwaitBlocked("t", harness.ShardName("s1", moved)).Commands
	second.Exec("UPDATE db9.tb SET v = 'moved' ORDER BY id LIMIT 30", "DELETE FROM db9.tb LIMIT 5", "UPDATE db9.tb SET id = -id ORDER BY id LIMIT 5")
	s.obey(commands...)
	harness.Churn(moved)
	s.settled(far, moved)
}

func TestP3_TwoRowsWithOneKey(t *testing.T) {
	s := newSite(t, mysql(t), harness.Options{})
	s.start()
	s.up.Exec("INSERT INTO db1.tb VALUES (-1, 'first'), (-2, 'first')")
	blocked := func() harness.HeldShard { return s.AwaitBlocked("t", harness.ShardName("s0", s.db2)) }

	s.up.Exec("INSERT INTO db2.tb VALUES (-1, 'second')")
	s.obey(blocked().Commands...)
	require.Contains(t, s.refused("resync", "t", "--wait"), "another row holds")
	require.Equal(t, "first", s.down.Value("SELECT v FROM merged.tb WHERE id = -1"))
	s.up.Exec("UPDATE db2.tb SET id = -11 WHERE id = -1")
	s.Ctl("resume-task", "t")
	s.settled()

	s.up.Exec("INSERT INTO db2.tb VALUES (-2, 'second')")
	blocked()
	s.Ctl("binlog", "skip", "t")
	s.wait("t")
	require.Contains(t, s.Ctl("query-status", "t").Stdout, "skipped at a collision")
	s.Workers[0].Restart()
	for _, shard := range []*harness.Table{s.db1, s.db2} {
		shard.Alter("ADD n INT FIRST, ADD UNIQUE (n)")
	}
	s.up.Exec("UPDATE db2.tb SET v = 'changed' WHERE id = -2", "DELETE FROM db2.tb WHERE id = -2")
	s.settled()

	// The key is the shard's own again once the other has let go of it.
	s.up.Exec("DELETE FROM db1.tb WHERE id = -2", "INSERT INTO db2.tb (id, v) VALUES (-2, 'own')", "UPDATE db2.tb SET v = 'own still' WHERE id = -2")
	s.settled()

	// A skipped update leaves the row in the target as it was, for the shard's delete to find.
	s.up.Exec("UPDATE db1.tb SET n = 1 WHERE id = -1", "UPDATE db2.tb SET n = 1 WHERE id = -2")
	blocked()
	s.Ctl("binlog", "skip", "t")
	s.up.Exec("DELETE FROM db2.tb WHERE id = -2")
	s.settled()

	// A retired shard's row outlasts another row's collision with it.
	s.up.Exec("DROP TABLE db1.tb")
	s.wait("t")
	s.up.Exec("INSERT INTO db2.tb (id, v) VALUES (-1, 'second')")
	blocked()
	s.up.Exec("UPDATE db2.tb SET id = -21 WHERE id = -1")
	s.wait("t")
	require.Equal(t, []string{"second", "first"}, s.down.Column("SELECT v FROM merged.tb WHERE id IN (-21, -1) ORDER BY id"))
}

// Between two jobs of db1's resync, a row is in db1 and in a shard that is not being resynced.
func TestARowMovesDuringAResync(t *testing.T) {
	for name, c := range map[string]struct{ first, second, leaves string }{
		"to the other shard":   {"db3", "db1", "db1"},
		"from the other shard": {"db3", "db1", "db3"},
		"the other came last":  {"db1", "db3", "db1"},
	} {
		t.Run(name, func(t *testing.T) {
			s := newSite(t, mysql(t), harness.Options{})
			target := s.down.Proxy()
			s.start()
			var comparing atomic.Bool
			allow := target.Refuse(1105, "no checksums", func(packet []byte) bool {
				sums := bytes.Contains(packet, []byte("SUM("))
				comparing.CompareAndSwap(false, sums)
				return sums
			})
			s.Ctl("resync", "t", "merged", "tb")
			require.Eventually(t, comparing.Load, harness.Patience, 10*time.Millisecond)

			other := s.up.Table("db3", "tb").Create(keyed)
			s.up.Exec("INSERT INTO " + c.first + ".tb VALUES (-1, 'first')")
			s.AwaitEqual(s.merged, s.db1, s.db2, other)
			s.up.Exec("INSERT INTO " + c.second + ".tb VALUES (-1, 'second')")
			read := func() {
				last := s.log.Insert(1)
				require.Eventually(t, func() bool { return s.logCopy.Has(last) }, harness.Patience, 10*time.Millisecond)
			}
			if read(); c.leaves == "db3" {
				// The resync must not end while the key is in dispute.
				allow()
				s.refused("wait-task", "t", "--timeout", "3s")
			}
			s.up.Exec("DELETE FROM " + c.leaves + ".tb WHERE id = -1")
			read()
			allow()
			s.exact(other)
		})
	}
}
