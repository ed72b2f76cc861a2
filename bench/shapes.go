package main

import (
	"fmt"
	"strings"

	"github.com/shardmerge/dm/tests/harness"
)

// This file holds the workloads whose rows are hard to write in bulk.

const unkeyed = "(id BIGINT, v VARCHAR(40))"

// script runs many short statements, a few hundred to a request.
func script(db *harness.DB, count int, statement func(i int) string) {
	var text strings.Builder
	for i := range count {
		if text.WriteString(statement(i) + ";"); i%500 == 499 || i == count-1 {
			db.Exec(text.String())
			text.Reset()
		}
	}
}

func manyTables(size int) func(*harness.DB) (string, func(*trial)) {
	return func(upstream *harness.DB) (string, func(*trial)) {
		tables := make([]*harness.Table, scaled(size))
		for i := range tables {
			tables[i] = upstream.Table("app", fmt.Sprint("table_", i)).Create(wide)
		}
		from, rows := upstream.Position(), max(scaled(60_000), len(tables))
		script(upstream, rows, func(i int) string {
			return "INSERT INTO " + tables[i%len(tables)].String() + " VALUES " + wideRows(i+1, 1)
		})
		return fmt.Sprintf("%d transactions of one row, in turn over %d unmerged tables of 12 columns", rows, len(tables)), func(t *trial) {
			targets := make([]*harness.Table, len(tables))
			for i, table := range tables {
				targets[i] = t.target.Table("app", table.Name).Create(wide)
			}
			// Writers end in any order, so the last row of some tables is looked for.
			var last []condition
			for i := rows - 1; i >= rows-len(tables); i -= max(len(tables)/20, 1) {
				last = append(last, has(targets[i%len(tables)], i+1))
			}
			t.replay(from)
			if took, finished := t.finish(last...); finished {
				t.throughput(rows, took)
				for i, table := range tables {
					t.AwaitEqual(targets[i], table)
				}
			}
		}
	}
}

// changeOld measures changes to rows that both sides have. done is the condition that all have arrived.
func changeOld(upstream *harness.DB, definition string, rows int, change func(*harness.Table), changes int, done func(*harness.Table) condition) func(*trial) {
	shard := createShards(upstream, 1, definition)[0]
	fillNarrow := func(table *harness.Table) {
		for first := 1; first <= rows; first += rowsPerInsert {
			insertTagged(table, first, min(rowsPerInsert, rows-first+1))
		}
	}
	fillNarrow(shard)
	from := upstream.Position()
	change(shard)
	return func(t *trial) {
		merged := t.merged().Create(definition)
		fillNarrow(merged)
		t.replay(from)
		if took, finished := t.finish(done(merged)); finished {
			t.throughput(changes, took)
			t.must(merged.Equals(shard))
		}
	}
}

func hotRow(upstream *harness.DB) (string, func(*trial)) {
	updates := scaled(20_000)
	return fmt.Sprintf("%d transactions that each update the same row", updates), changeOld(upstream, narrow, 1,
		func(shard *harness.Table) {
			script(upstream, updates, func(i int) string { return fmt.Sprintf("UPDATE %s SET v = '%d'", shard, i+1) })
		}, updates, func(merged *harness.Table) condition { return count(merged, fmt.Sprintf("v = '%d'", updates), 1) })
}

func shiftedKey(upstream *harness.DB) (string, func(*trial)) {
	rows := scaled(20_000)
	return fmt.Sprintf("one UPDATE that gives each of %d rows the unique value of the next", rows), changeOld(upstream,
		"(id BIGINT PRIMARY KEY, v VARCHAR(40), UNIQUE KEY (v))", rows,
		func(shard *harness.Table) {
			upstream.Exec(fmt.Sprintf("UPDATE %s SET v = CONCAT('%s', id + 1, '.') ORDER BY id DESC", shard, tagPrefix))
		}, rows, func(merged *harness.Table) condition {
			return count(merged, fmt.Sprintf("v = '%s' AND id = 1", tag(2)), 1)
		})
}

func updateAll(size int, definition string) func(*harness.DB) (string, func(*trial)) {
	return func(upstream *harness.DB) (string, func(*trial)) {
		rows := scaled(size)
		return fmt.Sprintf("one UPDATE of all %d rows of a table %s", rows, definition), changeOld(upstream, definition, rows,
			func(shard *harness.Table) { upstream.Exec("UPDATE " + shard.String() + " SET v = 'changed'") },
			rows, func(merged *harness.Table) condition { return count(merged, "v = 'changed'", rows) })
	}
}
