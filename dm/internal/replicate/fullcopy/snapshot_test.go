//go:build integration

package fullcopy

import (
	"context"
	"fmt"
	"strconv"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"

	"github.com/shardmerge/dm/dm/internal/config"
	"github.com/shardmerge/dm/dm/internal/sql/schema"
	"github.com/shardmerge/dm/internal/testdb"
)

// write commits numbered transactions, each over every table, until the returned function is
// called. That returns the GTID set after each of them, and first the one before any. The first
// has committed when write returns.
func (f *fixture) write() (stop func() []string) {
	executed := func() (set string, err error) {
		err = f.up.QueryRow("SELECT @@gtid_executed").Scan(&set)
		return set, err
	}
	first, err := executed()
	require.NoError(f, err)
	sets := []string{first}
	commit := func() error {
		// LOCK TABLES goes by name. In any other order, MySQL could end the transaction as a deadlock.
		_, err := f.up.Exec(f.names.Replace(fmt.Sprintf("BEGIN; INSERT INTO $up.log VALUES (-1, ''); "+
			"UPDATE $up.tb1 SET v = %d WHERE id IN (1, 225, 450); INSERT INTO $up.tb2 VALUES (-%[1]d, ''); COMMIT", len(sets))))
		if err != nil {
			return err
		}
		set, err := executed()
		sets = append(sets, set)
		return err
	}
	require.NoError(f, commit())
	ctx, cancel := context.WithCancel(f.Context())
	var group errgroup.Group
	group.Go(func() error {
		for ctx.Err() == nil {
			if err := commit(); err != nil {
				return err
			}
			time.Sleep(time.Millisecond)
		}
		return nil
	})
	return func() []string {
		cancel()
		require.NoError(f, group.Wait())
		return sets
	}
}

// requireSnapshot checks that the target holds exactly the transactions before the result's location.
func (f *fixture) requireSnapshot(result *Result, sets []string) {
	f.Helper()
	count := f.rows(f.down, "SELECT COUNT(*) FROM $to.log WHERE n = -1")
	n, err := strconv.Atoi(count[0])
	require.NoError(f, err)
	require.Positive(f, n)
	require.Equal(f, sets[n], result.At.GTID())
	require.Equal(f, count, f.rows(f.down, "SELECT COUNT(*) FROM $to.tb WHERE id < 0"))
	require.Equal(f, count, f.rows(f.down, "SELECT DISTINCT v FROM $to.tb WHERE id IN (1, 225, 450)"))
	require.Equal(f, []string{"900|600"}, f.rows(f.down, "SELECT (SELECT COUNT(*) FROM $to.tb WHERE id > 0), COUNT(*) FROM $to.log WHERE n >= 0"))
}

func TestCancelledAtEveryPhaseUnderWrites(t *testing.T) {
	f := newFixture(t, tidbServer)
	f.shards()
	stop := f.write()
	up, down := f.proxy(&f.from), f.proxy(&f.subtask.To)
	for _, step := range []struct {
		proxy *testdb.Proxy
		match func([]byte) bool
	}{
		{down, f.nth(1, "SET token =")},
		{up, f.nth(1, "FLUSH TABLES")},
		{up, f.nth(2, "CONSISTENT SNAPSHOT")},
		{up, f.nth(1, "UNLOCK TABLES")},
		{up, f.nth(4, "`id` <=")},
		{down, f.nth(1, "token, target) VALUES")},
		{down, f.nth(1, ", body =")},
		{down, f.nth(1, "CREATE TABLE IF NOT EXISTS `$to`")},
		{down, f.nth(1, "INSERT INTO `$to`")},
		{down, f.nth(9, "INSERT INTO `$to`")},
		{down, f.nth(1, ", body =")},
	} {
		trap := step.proxy.Trap(testdb.HangReply, step.match)
		cancel, done := f.start(f.copy())
		f.await(trap, done)
		cancel()
		require.ErrorIs(t, <-done, context.Canceled)
		trap.Release()
	}
	result := f.run()
	f.requireSnapshot(result, stop())
	require.NoDirExists(t, f.copy().home())
	require.Len(t, result.Tables, 3)
	require.Equal(t, map[string]string{f.names.Replace("$up"): f.rows(f.up, "SELECT @@collation_server")[0]}, result.Databases)
}

func TestWithoutReloadPrivilege(t *testing.T) {
	f := newFixture(t, tidbServer)
	f.shards()
	f.exec(f.up, "CREATE USER $up", "GRANT SELECT, LOCK TABLES ON $up.* TO $up", "GRANT REPLICATION CLIENT ON *.* TO $up")
	f.from.User = f.names.Replace("$up")
	stop := f.write()
	trap := f.proxy(&f.from).Trap(testdb.HangReply, f.nth(1, "LOCK TABLES `"))
	go func() {
		<-trap.Sprung()
		trap.Release()
	}()
	result := f.run()
	f.await(trap, nil)
	f.requireSnapshot(result, stop())
}

func TestFullModeNeedsNoBinlog(t *testing.T) {
	f := newFixture(t, tidbServer)
	plain := testdb.MySQL(t, testdb.Options{Args: []string{"--skip-log-bin"}})
	f.from = account(plain.Host, plain.Port)
	f.up = f.connect(f.from).DB
	f.exec(f.up, "CREATE DATABASE $up")
	f.shards()
	_, err := f.copy().Run(t.Context())
	require.ErrorContains(t, err, "binlog")
	f.subtask.Mode = config.ModeFull
	require.Empty(t, f.run().At.File)
	f.requireShardsCopied()
}

// blocked runs a statement in the background, and returns once it waits for a lock.
func (f *fixture) blocked(statement string) <-chan error {
	statement = f.names.Replace(statement)
	done := make(chan error, 1)
	go func() {
		_, err := f.up.Exec(statement)
		done <- err
	}()
	for len(f.rows(f.up, "SELECT 1 FROM information_schema.processlist WHERE state LIKE 'Waiting for%lock' AND info = "+schema.Literal(statement))) == 0 {
		require.Empty(f, done, "%s did not wait", statement)
		time.Sleep(10 * time.Millisecond)
	}
	return done
}

func TestDDLWaitsForItsTable(t *testing.T) {
	f := newFixture(t, tidbServer)
	f.shards()
	// Enough tables for several groups; the last one's rows are read last.
	for i := range 2 * groupTables {
		f.exec(f.up, fmt.Sprintf("CREATE TABLE $up.tb_%02d LIKE $up.tb1", i))
	}
	f.exec(f.up, "CREATE TABLE $up.z (id INT PRIMARY KEY, v TEXT)", "CREATE TABLE $up._z_gho LIKE $up.z", "CREATE TABLE $up._z_ghc (id INT)")
	f.fill("$up.z", "n, REPEAT('z', 5000)", 1, 150)
	f.exec(f.up, "ANALYZE TABLE $up.z")
	f.subtask.Threads = 1
	proxy := f.proxy(&f.from)
	early, late := proxy.Trap(testdb.Hang, f.nth(1, "SELECT `id`, `v` FROM")), proxy.Trap(testdb.Hang, f.nth(1, "`v` FROM `$up`.`z`"))
	_, done := f.start(f.copy())
	f.await(early, done)
	swap := f.blocked("RENAME TABLE $up.z TO $up._z_del, $up._z_gho TO $up.z")
	alter := f.blocked("ALTER TABLE $up.tb_00 ADD c INT")

	early.Release()
	f.await(late, done)
	require.NoError(t, <-alter)
	require.Empty(t, swap)
	late.Release()
	require.NoError(t, <-done)
	require.NoError(t, <-swap)

	f.requireShardsCopied()
	require.Equal(t, []string{"150"}, f.rows(f.down, "SELECT COUNT(*) FROM $to.z"))
	require.Equal(t, []string{"log", "tb", "z"}, f.rows(f.down, "SHOW TABLES FROM $to"))
	require.Len(t, f.run().Tables[schema.Name{Schema: f.names.Replace("$up"), Table: "tb_00"}].Columns, 2)
}

func TestMyISAMIsReadUnderTheLock(t *testing.T) {
	f := newFixture(t, tidbServer)
	f.shards()
	f.exec(f.up, "ALTER TABLE $up.log ENGINE = MyISAM")
	trap := f.proxy(&f.from).Trap(testdb.Hang, f.nth(1, "`v` FROM `$up`.`log`"))
	_, done := f.start(f.copy())
	f.await(trap, done)
	insert := f.blocked("INSERT INTO $up.log VALUES (99, 'later')")
	trap.Release()
	require.NoError(t, <-done)
	require.NoError(t, <-insert)
	f.exec(f.up, "DELETE FROM $up.log WHERE n = 99")
	f.requireShardsCopied()
}

func TestSnapshotOutwaitsALock(t *testing.T) {
	f := newFixture(t, tidbServer)
	f.shards()
	conn, err := f.up.Conn(t.Context())
	require.NoError(t, err)
	defer discard(conn)
	_, err = conn.ExecContext(t.Context(), f.names.Replace("LOCK TABLES $up.log WRITE"))
	require.NoError(t, err)

	retry := f.proxy(&f.from).Trap(testdb.Hang, f.nth(2, "FLUSH TABLES"))
	_, done := f.start(f.copy())
	f.await(retry, done)
	discard(conn)
	retry.Release()
	require.NoError(t, <-done)
	f.requireShardsCopied()
}
