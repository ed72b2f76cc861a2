package main

import (
	"fmt"
	"time"

	"github.com/shardmerge/dm/tests/harness"
)

func fullCopy(size int) func(*harness.DB) (string, func(*trial)) {
	return func(upstream *harness.DB) (string, func(*trial)) {
		rows, shards := scaled(size), createShards(upstream, wideShards, wide)
		fill(shards, rows)
		return fmt.Sprintf("logical copy of %d rows on %d shards of 12 columns; from `start-task`", rows, wideShards), func(t *trial) {
			if took, finished := t.finish(t.startCopy(shards)...); finished {
				t.throughput(rows, took)
				t.must(t.merged().Equals(shards...))
			}
		}
	}
}

// startCopy begins the measured phase with a task that copies the shards, and returns the conditions for its end.
func (t *trial) startCopy(shards []*harness.Table) (conditions []condition) {
	for _, shard := range shards {
		if last := t.upstream.Value("SELECT MAX(id) FROM " + shard.String()); last != "NULL" {
			conditions = append(conditions, count(t.merged(), "id = "+last, 1))
		}
	}
	conditions = append(conditions, digestOf(shards, t))
	task := t.connect(t.upstream.Access)
	task.Mode = "all"
	t.settle()
	t.begin()
	t.StartTask(task)
	return conditions
}

func resync(upstream *harness.DB) (string, func(*trial)) {
	rows, wrong, shards := scaled(1_000_000), scaled(100), createShards(upstream, wideShards, wide)
	fill(shards, rows)
	return fmt.Sprintf("`resync --wait` of %d rows on %d shards, of which %d are wrong, evenly spread", rows, wideShards, wrong), func(t *trial) {
		copied, _ := t.await(t.startCopy(shards)...)
		copyTime := copied.at.Sub(t.began.at)
		t.Ctl("wait-task", taskName)
		for i := range wrong {
			t.target.Exec(fmt.Sprintf("UPDATE %s SET note = 'wrong' WHERE id = %d", t.merged(), 1+i*(rows/wrong)))
		}
		t.settle()
		t.begin()
		var reply struct {
			Tables []struct {
				Inserted, Updated, Deleted float64 `json:",string"`
			}
		}
		t.must(t.Ctl("resync", taskName, "--wait").Decode(&reply))
		t.record(t.read())
		t.duration("the copy before it", copyTime.Round(time.Millisecond))
		mended := reply.Tables[0]
		t.figures = append(t.figures, figure{"rows written", mended.Inserted + mended.Updated + mended.Deleted, rowCount})
		t.must(t.merged().Equals(shards...))
	}
}
