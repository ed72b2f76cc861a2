//go:build integration

package copier

import (
	"bytes"
	"compress/gzip"
	"context"
	"fmt"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/shardmerge/dm/dm/internal/base/dmerr"
	"github.com/shardmerge/dm/dm/internal/sql/schema"
	"github.com/shardmerge/dm/dm/internal/target/checkpoint"
	"github.com/shardmerge/dm/internal/testdb"
)

const (
	logBatch = "INSERT INTO `$to`.`log`"
	tbBatch  = "INSERT INTO `$to`.`tb`"
)

// interrupt cancels a copy once a packet to the target has been answered.
func (f *fixture) interrupt(match func([]byte) bool) {
	direct := f.subtask.To
	trap := f.proxy(&f.subtask.To).Trap(testdb.HangReply, match)
	cancel, done := f.start(f.copier())
	f.subtask.To = direct
	f.await(trap, done)
	cancel()
	require.ErrorIs(f, <-done, context.Canceled)
}

func TestInterruptedCopyWritesWhatIsLeft(t *testing.T) {
	onBothTargets(t, func(f *fixture) {
		f.shards()
		f.subtask.Threads = 1
		f.interrupt(f.nth(3, logBatch))
		f.exec(f.up, "DELETE FROM $up.log WHERE n = 3")
		f.interrupt(f.nth(3, tbBatch))
		f.exec(f.up, "UPDATE $up.tb1 SET v = 'later' WHERE id = 1", "DELETE FROM $up.tb1 WHERE id = 2")
		f.run()
		f.requireShardsCopied()
	})
}

func TestFrozenPredecessorIsFenced(t *testing.T) {
	onBothTargets(t, func(f *fixture) {
		f.shards()
		direct := f.subtask.To
		trap := f.proxy(&f.subtask.To).Trap(testdb.Hang, f.nth(1, logBatch))
		_, done := f.start(f.copier())
		f.await(trap, done)

		f.subtask.To = direct
		f.run()
		trap.Release()
		err := <-done
		require.True(f, dmerr.Fenced.Has(err), "%v", err)
		f.requireShardsCopied()
	})
}

func TestTargetIsEmptiedDuringTheCopy(t *testing.T) {
	for _, table := range []string{"tb", "log"} {
		f := newFixture(t, tidbServer)
		f.shards()
		trap := f.proxy(&f.subtask.To).Trap(testdb.HangReply, f.nth(2, "INSERT INTO `$to`.`"+table+"`"))
		_, done := f.start(f.copier())
		f.await(trap, done)
		require.Eventually(t, func() bool { return len(f.rows(f.down, "SELECT 1 FROM $to."+table)) == 200 }, time.Minute, 10*time.Millisecond)
		f.exec(f.down, "TRUNCATE $to."+table)
		trap.Release()
		require.NoError(t, <-done)
		f.requireShardsCopied()
	}
}

func TestCollidingKey(t *testing.T) {
	onBothTargets(t, func(f *fixture) {
		f.shards()
		f.exec(f.up, "INSERT INTO $up.tb2 SELECT * FROM $up.tb1 WHERE id = 77")
		err := f.try()
		require.True(f, dmerr.RowDoesNotFit.Has(err), "%v", err)
		require.Regexp(f, "id=77.*`up\\d+`.`tb2`", err.Error())

		f.subtask.OnDuplicateLogical = "ignore"
		f.run()
		require.Equal(f, []string{"900"}, f.rows(f.down, "SELECT COUNT(*) FROM $to.tb"))
	})
}

func TestEarlierRowsAreNotOverwritten(t *testing.T) {
	f := newFixture(t, tidbServer)
	f.shards()
	f.exec(f.down, "CREATE DATABASE $to", "CREATE TABLE $to.tb (id INT PRIMARY KEY, v VARCHAR(40))", "INSERT INTO $to.tb VALUES (400, 'theirs'), (-1, 'theirs')")
	for range 2 {
		require.ErrorContains(t, f.try(), "(`id`=400)")
		require.Len(t, f.rows(f.down, "SELECT * FROM $to.tb WHERE v = 'theirs'"), 2)
	}
	f.exec(f.down, "DELETE FROM $to.tb WHERE id = 400")
	f.run()
	require.Equal(t, []string{"901"}, f.rows(f.down, "SELECT COUNT(*) FROM $to.tb"))
}

// jobs does a state's copies, as a worker would while nothing is written upstream. It counts the jobs of the longest.
func (f *fixture) jobs(c *Copier, state *checkpoint.State, between func(n int)) (most int) {
	for n := 0; ; n++ {
		orders := map[schema.Name]Order{}
		for name, shard := range state.Shards {
			if !shard.Copy.Done {
				orders[shard.Target] = Order{Target: shard.Target, Shards: append(orders[shard.Target].Shards, Shard{Name: name, Table: shard.Table, Copy: *shard.Copy})}
			}
		}
		if len(orders) == 0 {
			return n
		}
		for _, order := range orders {
			job, err := c.Open(f.Context(), order)
			require.NoError(f, err)
			outcome, err := job.Run(f.Context(), order, func(Step) {})
			job.Close()
			require.NoError(f, err)
			for _, step := range outcome.Steps {
				require.NoError(f, step.Refused)
				state.Shards[step.Name].Copy.CopyProgress, state.Shards[step.Name].Copy.Blank = step.CopyProgress, false
			}
		}
		between(n)
	}
}

func TestEachJobGoesOnFromTheLast(t *testing.T) {
	f := newFixture(t, tidbServer)
	f.shards()
	c := f.copier()
	c.Sizes.Job = time.Nanosecond
	require.NoError(t, checkpoint.Tables{MetaSchema: f.subtask.MetaSchema, Task: f.subtask.Name}.Create(t.Context(), c.Target))
	state, err := c.Begin(t.Context())
	require.NoError(t, err)
	jobs := f.jobs(c, state, func(n int) {
		if n == 1 {
			// The binlog has put rows ahead of the copy.
			f.exec(f.down, "INSERT INTO $to.tb VALUES (440, MD5(440)), (1440, 'older')")
		}
	})
	require.GreaterOrEqual(t, jobs, 10)
	f.requireShardsCopied()
	var tally checkpoint.Tally
	for _, shard := range state.Shards {
		tally.Add(shard.Copy.Tally)
	}
	require.Equal(t, checkpoint.Tally{Inserted: 1498, Updated: 1}, tally)
}

func TestDumpOfAnEarlierReleaseIsFinished(t *testing.T) {
	f := newFixture(t, tidbServer)
	f.shards()
	const table = `{"collation":"utf8mb4_bin","columns":[{"name":"%s","type":{"code":3}},{"name":"v","type":{"code":15,"length":40},"collation":"utf8mb4_bin","nullable":true}]%s}`
	var packed bytes.Buffer
	w := gzip.NewWriter(&packed)
	_, _ = w.Write([]byte(f.names.Replace(`{"at":{"file":"binlog.000001","offset":157},"databases":{"$up":"utf8mb4_bin"},"definitions":[` +
		fmt.Sprintf(table, "id", `,"indexes":[{"name":"PRIMARY","kind":"primary","parts":[{"column":"id"}]}]`) + "," + fmt.Sprintf(table, "n", "") + `],"tables":[
		{"name":{"schema":"$up","table":"tb1"},"target":{"schema":"$to","table":"tb"},"definition":0},
		{"name":{"schema":"$up","table":"tb2"},"target":{"schema":"$to","table":"tb"},"definition":0},
		{"name":{"schema":"$up","table":"log"},"target":{"schema":"$to","table":"log"},"definition":1}]}`)))
	require.NoError(t, w.Close())
	c := f.copier()
	require.NoError(t, checkpoint.Tables{MetaSchema: f.subtask.MetaSchema, Task: f.subtask.Name}.Create(t.Context(), c.Target))
	f.exec(f.down, "CREATE TABLE "+c.ledger().String()+ledgerColumns,
		fmt.Sprintf(`INSERT INTO %s VALUES ('s1', 0, 7, '{"version":1,"phase":"loading","dump":"x","bytes":9}'), ('s1', -1, 7, x'%x'), ('s1', 1, 7, NULL)`, c.ledger(), packed.Bytes()),
		"CREATE DATABASE $to", "CREATE TABLE $to.log (n INT, v VARCHAR(40))", "INSERT INTO $to.log VALUES (1, MD5(1)), (1, MD5(1))")
	dump := filepath.Join(f.subtask.Dir, f.subtask.Name+".s1", "dump-x")
	require.NoError(t, os.MkdirAll(dump, 0o700))

	state, err := c.Begin(t.Context())
	require.NoError(t, err)
	require.Equal(t, "(binlog.000001, 157)", state.Source.Head.From.String())
	require.Empty(t, f.rows(f.down, "SELECT 1 FROM "+c.ledger().String()+" WHERE token = 7"), "its loader is fenced off")
	require.NoDirExists(t, dump)
	f.jobs(c, state, func(int) {})
	f.requireShardsCopied()
}

func TestFullModeNeedsNoBinlog(t *testing.T) {
	f := newFixture(t, tidbServer)
	plain := testdb.MySQL(t, testdb.Options{Args: []string{"--skip-log-bin"}})
	f.from = account(plain.Host, plain.Port)
	f.up = f.connect(f.from).DB
	f.exec(f.up, "CREATE DATABASE $up")
	f.shards()
	f.exec(f.up, "ALTER TABLE $up.log ENGINE = MyISAM")
	f.run()
	f.requireShardsCopied()
}
