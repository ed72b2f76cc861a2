package main

import (
	"bytes"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/shardmerge/dm/internal/testdb"
	"github.com/shardmerge/dm/tests/harness"
)

const tagPrefix = "row-tag-"

// tag is a value by which a row can be found in the SQL that is sent to the target.
func tag(id int) string { return fmt.Sprint(tagPrefix, id, ".") }

func insertTagged(table *harness.Table, first, count int, columns ...string) {
	var rows strings.Builder
	for id := first; id < first+count; id++ {
		fmt.Fprintf(&rows, ", (%d, '%s')", id, tag(id))
	}
	table.DB.Exec("INSERT INTO " + table.String() + strings.Join(columns, "") + " VALUES" + rows.String()[1:])
}

// tally counts how often each tag passes a proxy.
type tally struct {
	sync.Mutex
	sent map[int]int
}

// watch is a trap's condition that never matches.
func (c *tally) watch(packet []byte) bool {
	c.Lock()
	defer c.Unlock()
	for {
		var found bool
		if _, packet, found = bytes.Cut(packet, []byte(tagPrefix)); !found {
			return false
		}
		number, _, _ := bytes.Cut(packet, []byte("."))
		if id, err := strconv.Atoi(string(number)); err == nil {
			c.sent[id]++
		}
	}
}

// hold gives the first of two shards a rename that the other never makes.
func hold(upstream *harness.DB) (shards []*harness.Table, from harness.Position) {
	shards = createShards(upstream, 2, narrow)
	from = upstream.Position()
	shards[0].Alter(renameColumn)
	shards[0].Supplies["v"] = "w"
	return shards, from
}

func (t *trial) awaitHeld(shard *harness.Table) {
	t.AwaitHeld(taskName, harness.ShardName(sourceID, shard))
	t.settle()
	t.must(t.merged().Equals()) // None of its rows may have got through.
}

func (t *trial) skip() {
	t.Ctl("shard-ddl-lock", "unlock", harness.LockID(taskName, t.merged()), "--action", "skip")
}

func unlockIdle(upstream *harness.DB) (string, func(*trial)) {
	shards, from := hold(upstream)
	insertTagged(shards[0], 1, 10)
	return "from starting `shard-ddl-lock unlock` until the held rows are in the target, on an idle source", func(t *trial) {
		merged := t.merged().Create(narrow)
		t.follow(from)
		t.awaitHeld(shards[0])
		t.begin()
		t.skip()
		t.finish(count(merged, "TRUE", 10))
		t.must(merged.Equals(shards...))
	}
}

// release measures from the unlock. The held rows are spread over the whole stretch of binlog.
func release(upstream *harness.DB) (string, func(*trial)) {
	const run, heldPerRun = 1000, 10
	other := upstream.Table("app", "other").Create(narrow)
	shards, from := hold(upstream)
	p, steps := &probe{from: other}, scaled(1000)
	for range steps {
		insertTagged(shards[0], p.last+1, heldPerRun)
		insertTagged(other, p.last+1+heldPerRun, run)
		p.last += heldPerRun + run
	}
	lastHeld := p.last - run
	return fmt.Sprintf("release of a shard with %d rows, held while %d went to another table", steps*heldPerRun, steps*run), func(t *trial) {
		merged, otherCopy := t.merged().Create(narrow), t.target.Table("app", "other").Create(narrow)
		seen := &tally{sent: map[int]int{}}
		t.target.Proxy().Trap(testdb.Cut, seen.watch)
		t.follow(from)
		t.await(has(otherCopy, p.last), count(otherCopy, "TRUE", p.last-steps*heldPerRun))
		t.awaitHeld(shards[0])

		waits := t.keepProbing(p, otherCopy)
		t.begin()
		t.skip()
		t.finish(has(merged, lastHeld), count(merged, "TRUE", steps*heldPerRun))
		time.Sleep(time.Second) // The shard may still be rejoining the others.
		t.duration("longest pause of the other table", slices.Max(waits()))

		t.must(merged.Equals(shards...))
		t.must(otherCopy.Equals(other))
		seen.Lock()
		defer seen.Unlock()
		for id := 1; id <= p.last; id++ {
			if seen.sent[id] != 1 {
				t.Fatalf("row %d was sent to the target %d times", id, seen.sent[id])
			}
		}
		t.figures = append(t.figures, figure{"rows seen on the wire, each exactly once:", float64(len(seen.sent)), rowCount})
	}
}

// heldDDL is released by the other shard's rename, which is the one way that stock has too.
func heldDDL(upstream *harness.DB) (string, func(*trial)) {
	statements, rowsEach := scaled(100), 1000
	work := func(table *harness.Table) {
		table.Alter(renameColumn)
		for i := range statements {
			table.Alter(fmt.Sprintf("ADD COLUMN c%d INT", i))
			insertTagged(table, 1+i*rowsEach, rowsEach, "(id, w)")
		}
	}
	return fmt.Sprintf("%d `ADD COLUMN` and %d rows behind a held rename; from the other shard's rename", statements, statements*rowsEach), func(t *trial) {
		upstream.Exec("DROP DATABASE IF EXISTS app")
		shards, merged := createShards(upstream, 2, narrow), t.merged().Create(narrow)
		if t.side.name == plain {
			t.begin()
			work(merged)
			t.record(t.read())
			return
		}
		t.follow(upstream.Position())
		touch(shards)
		t.await(count(merged, "TRUE", len(shards)))
		work(shards[0])
		t.AwaitHeld(taskName, harness.ShardName(sourceID, shards[0]))
		t.settle()
		t.begin()
		shards[1].Alter(renameColumn)
		if _, finished := t.finish(has(merged, statements*rowsEach), count(merged, "TRUE", statements*rowsEach+len(shards))); finished {
			t.must(merged.Equals(shards...))
		}
	}
}
