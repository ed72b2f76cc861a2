package main

import (
	"fmt"
	"strings"
	"time"

	"github.com/shardmerge/dm/tests/harness"
)

const (
	narrow       = "(id BIGINT PRIMARY KEY, v VARCHAR(40))"
	addColumn    = "ADD COLUMN c INT"
	renameColumn = "RENAME COLUMN v TO w"
)

func createShards(upstream *harness.DB, number int, definition string) []*harness.Table {
	shards := make([]*harness.Table, number)
	for i := range shards {
		shards[i] = upstream.Table("app", fmt.Sprint("shard_", i)).Create(definition)
	}
	return shards
}

// touch writes a row with a negative id to each shard. Stock takes a shard's schema from the target
// when it first meets the shard, and stops if a rollout has changed the target by then.
func touch(shards []*harness.Table) {
	statements := []string{"BEGIN"}
	for i, shard := range shards {
		statements = append(statements, fmt.Sprintf("INSERT INTO %s VALUES (%d, 'first')", shard, -1-i))
	}
	shards[0].DB.Exec(strings.Join(append(statements, "COMMIT"), "; "))
}

// roll alters shards from, up to but without to, and inserts into each the row whose id is its number.
func roll(shards []*harness.Table, clauses string, from, to int) {
	for i := from; i < to; i++ {
		row := fmt.Sprintf("%d, 'row %[1]d'", i)
		if clauses == addColumn {
			row += fmt.Sprint(", ", i)
		}
		shards[i].DB.Exec(fmt.Sprintf("ALTER TABLE %s %s; INSERT INTO %[1]s VALUES (%[3]s)", shards[i], clauses, row))
	}
}

func rollout(clauses string, size int) func(*harness.DB) (string, func(*trial)) {
	return func(upstream *harness.DB) (string, func(*trial)) {
		n := scaled(size)
		shards := createShards(upstream, n, narrow)
		from := upstream.Position()
		touch(shards)
		roll(shards, clauses, 0, n)
		return fmt.Sprintf("`%s` over %d shards, one row in each first and an insert after each", clauses, n), func(t *trial) {
			merged := t.merged().Create(narrow)
			t.replay(from)
			if _, finished := t.finish(has(merged, n-1), count(merged, "TRUE", 2*n)); finished {
				t.must(merged.Equals(shards...))
			}
		}
	}
}

// masterKilled measures from the start of the new master. Its rollout is live, as a replay could not be
// stopped exactly halfway; the second half is written while the master is down.
func masterKilled(upstream *harness.DB) (string, func(*trial)) {
	n := scaled(256)
	return fmt.Sprintf("the only master killed halfway through `%s` over %d shards; from its restart", addColumn, n), func(t *trial) {
		upstream.Exec("DROP DATABASE IF EXISTS app")
		shards, merged := createShards(upstream, n, narrow), t.merged().Create(narrow)
		t.follow(upstream.Position())
		touch(shards)
		roll(shards, addColumn, 0, n/2)
		if _, arrived := t.await(has(merged, n/2-1), count(merged, "TRUE", n+n/2)); !arrived {
			return
		}
		t.Masters[0].Kill()
		roll(shards, addColumn, n/2, n)
		t.beginWithNewMaster()

		recovered, arrived := t.await(has(merged, n/2))
		t.duration("rows flow again after", recovered.at.Sub(t.began.at))
		if !arrived {
			return
		}
		if _, finished := t.finish(has(merged, n-1), count(merged, "TRUE", 2*n)); finished {
			t.must(merged.Equals(shards...))
		}
	}
}

func (t *trial) beginWithNewMaster() {
	target, err := t.target.Server.Process().Usage()
	t.must(err)
	t.began = reading{at: time.Now(), worker: t.Workers[0].Usage(), target: target}
	t.Masters[0].Start()
}
