package main

import (
	"errors"
	"fmt"
	"strings"
	"sync"
	"time"

	"github.com/shardmerge/dm/tests/harness"
)

func fullCopy(size int, definition string) func(*harness.DB) (string, func(*trial)) {
	return func(upstream *harness.DB) (string, func(*trial)) {
		rows, shards := scaled(size), createShards(upstream, wideShards, definition)
		fill(shards, rows)
		return fmt.Sprintf("logical copy of %d rows on %d shards of %s; from `start-task`", rows, wideShards, describe(definition)), func(t *trial) {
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

var indexed = strings.TrimSuffix(wide, ")") + ", KEY (account), KEY (name))"

func describe(definition string) string {
	if definition == indexed {
		return "12 columns and two secondary indexes"
	}
	return "12 columns"
}

// bulkInsert shows what the target can take, with no DM at all.
func bulkInsert(size int, definition string) func(*harness.DB) (string, func(*trial)) {
	return func(upstream *harness.DB) (string, func(*trial)) {
		const writers = 4
		rows, reference := scaled(size), createShards(upstream, 1, definition)
		fill(reference, rows)
		return fmt.Sprintf("%d rows of %s straight into TiDB, %d to a statement, on %d connections", rows, describe(definition), rowsPerInsert, writers), func(t *trial) {
			merged := t.merged().Create(definition)
			statements := make(chan string, rows/rowsPerInsert+1)
			for first := 1; first <= rows; first += rowsPerInsert {
				statements <- "INSERT INTO " + merged.String() + " VALUES " + wideRows(first, min(rowsPerInsert, rows-first+1))
			}
			close(statements)
			t.begin()
			var group sync.WaitGroup
			failures := make([]error, writers)
			for i := range writers {
				group.Go(func() {
					for statement := range statements {
						if _, failures[i] = t.target.SQL.ExecContext(t.Context(), statement); failures[i] != nil {
							return
						}
					}
				})
			}
			group.Wait()
			t.must(errors.Join(failures...))
			t.throughput(rows, t.record(t.read()))
			t.must(merged.Equals(reference...))
		}
	}
}
