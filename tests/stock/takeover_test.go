//go:build integration && stock

package stock_test

import (
	"context"
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"

	"github.com/shardmerge/dm/tests/harness"
)

func byPositionAndGTID(t *testing.T, run func(*rig)) {
	t.Run("by position", func(t *testing.T) { run(newRig(t, false)) })
	t.Run("by GTID", func(t *testing.T) { run(newRig(t, true)) })
}

func TestTakeoverMidConflict(t *testing.T) {
	byPositionAndGTID(t, func(r *rig) {
		orders, log := r.merge("orders", 2, definition), r.merge("log", 1, definition)
		r.start(stock)
		r.rollOut(orders, "ADD COLUMN n INT")
		r.jam(orders)

		replace(r.Masters[0], ours.master)
		r.Dmctl = ours.dmctl
		replace(r.Workers[0], ours.worker)
		// The stock worker stood still for the whole source.
		harness.Churn(log.shards...)
		r.AwaitEqual(log.target, log.shards...)
		r.awaitHeld(orders.shards...)
		require.Error(r.t, orders.arrived(), "the held shards' rows went through")

		r.Ctl(unlock(orders, "exec", orders.shards[0])...)
		r.Ctl(unlock(orders, "skip", orders.shards[1])...)
		r.flows()
		require.Equal(r.t, "utf8mb4_bin", orders.target.Collation())
		require.Len(r.t, orders.target.DDLJobs(), 2)
		r.rollOut(orders, "ADD COLUMN s VARCHAR(10)")
		r.AwaitNoLock(taskName)
	})
}

// varied has columns whose values come out wrong if a worker misreads the other's table_info.
const varied = `(id INT PRIMARY KEY, u INT UNSIGNED, d DECIMAL(12,3) DEFAULT 1.5, e ENUM('a','b') DEFAULT 'b', s SET('x','y'),
	l VARCHAR(20) CHARACTER SET latin1, b BINARY(4), j JSON, at DATETIME(3), ts TIMESTAMP NULL DEFAULT CURRENT_TIMESTAMP,
	g BIGINT AS (id + 1) VIRTUAL, UNIQUE KEY (u), KEY (l(5), at)) CHARACTER SET utf8mb4 COLLATE utf8mb4_bin`

func TestWorkersTakeTurnsUnderLoad(t *testing.T) {
	byPositionAndGTID(t, func(r *rig) {
		// The checkpoint then lags far behind the rows.
		r.task.Syncer = map[string]any{"checkpoint-flush-interval": 3600, "safe-mode-duration": "1h"}
		orders, log := r.merge("orders", 2, definition), r.merge("log", 1, definition)
		r.start(programs{ours.master, stock.worker, ours.dmctl})
		from, to := r.mysql.Table("db1", "varied").Create(varied), r.tidb.Table("merged", "varied")

		worker := r.Workers[0]
		for i, turn := range []struct {
			end  func()
			next harness.Program
		}{{worker.Kill, ours.worker}, {worker.Stop, stock.worker}, {worker.Stop, ours.worker}, {worker.Kill, stock.worker}, {worker.Kill, ours.worker}} {
			r.t.Logf("turn %d: %s", i, turn.next)
			stop := r.load(i, orders, from)
			for range 3 {
				r.awaitRow(log.target, log.shards[0].Insert(1))
				time.Sleep(100 * time.Millisecond)
			}
			turn.end()
			// The next worker finds a DDL behind the rows, and the other shard's once it runs.
			column := fmt.Sprintf("ADD COLUMN c%d INT", i)
			orders.shards[0].Alter(column)
			worker.Program = turn.next
			worker.Restart()
			r.awaitRow(log.target, log.shards[0].Insert(1))
			stop()
			orders.shards[1].Alter(column)
			r.flows()
			r.AwaitEqual(to, from)
			require.Len(r.t, orders.target.DDLJobs(), i+1)
		}
		r.AwaitNoLock(taskName)
	})
}

// load writes until stop is called. Keys move and are used again, so a change that is repeated
// carelessly, or lost, leaves a trace.
func (r *rig) load(turn int, orders *merge, varied *harness.Table) (stop func()) {
	ctx, cancel := context.WithCancel(r.t.Context())
	var writer errgroup.Group
	writer.Go(func() error {
		for n := (turn + 1) * 10_000_000; ctx.Err() == nil; n += 10 {
			_, err := r.mysql.SQL.ExecContext(r.t.Context(), fmt.Sprintf(`BEGIN;
				INSERT INTO %[1]s (id, v) VALUES (%[3]d, 'first'), (%[3]d + 1, 'doomed');
				INSERT INTO %[2]s (id, u, d, s, l, b, j, at) VALUES (%[3]d, 4000000000 + %[3]d, -12.345, 'x,y', 'plain', x'ff00', '{"k": [1]}', NOW(3));
				COMMIT; BEGIN;
				UPDATE %[1]s SET id = id + 2, v = 'moved' WHERE id = %[3]d;
				DELETE FROM %[1]s WHERE id = %[3]d + 1;
				INSERT INTO %[1]s (id, v) VALUES (%[3]d, 'again');
				UPDATE %[2]s SET u = u + 1, e = 'a' WHERE id = %[3]d;
				INSERT INTO %[2]s (id, u) VALUES (%[3]d + 1, 4000000000 + %[3]d);
				COMMIT`, orders.shards[n/10%2], varied, n))
			if err != nil {
				return err
			}
			time.Sleep(20 * time.Millisecond)
		}
		return nil
	})
	return func() {
		cancel()
		require.NoError(r.t, writer.Wait())
	}
}
