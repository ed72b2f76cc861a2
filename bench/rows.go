package main

import (
	"bytes"
	"fmt"
	"math/rand/v2"
	"regexp"
	"strconv"
	"strings"
	"time"

	"github.com/shardmerge/dm/tests/harness"
)

const (
	wideShards = 4
	wide       = `(id BIGINT PRIMARY KEY, account INT, item INT, quantity INT, version INT, price DECIMAL(12, 2), total BIGINT,
		state VARCHAR(16), name VARCHAR(64), note VARCHAR(200), created DATETIME, changed DATETIME)`
	// Each insert and update adds one to a version, so these figures are reached only at the end.
	digest = "SELECT COUNT(*), SUM(id), SUM(version) FROM "
)

// wideRows returns the values of count rows with ids from first on.
func wideRows(first, count int) string {
	var text strings.Builder
	for id := first; id < first+count; id++ {
		fmt.Fprintf(&text, ", (%d, %d, %d, %d, 1, %d.%02d, %d, 'new', 'customer %[2]d', 'a note of an ordinary length on order %[1]d',"+
			" '2024-05-%02[8]d 10:00:00', '2024-05-%02[8]d 11:30:00')", id, id%9973, id%1009, id%10, id%1000, id%100, id*31, 1+id%28)
	}
	return text.String()[2:]
}

// digestOf returns the condition that the merged table has caught up with the wide shards.
func digestOf(shards []*harness.Table, t *trial) condition {
	var parts []string
	for _, shard := range shards {
		parts = append(parts, "SELECT id, version FROM "+shard.String())
	}
	rows, err := t.upstream.Query(digest + "(" + strings.Join(parts, " UNION ALL ") + ") AS shards")
	t.must(err)
	return condition{digest + t.merged().String(), rows[0]}
}

// variant is what sets one backlog apart from the plain one.
type variant struct {
	oneTransaction, relay bool
	roundTrip             time.Duration
}

func (v variant) String() string {
	switch {
	case v.oneTransaction:
		return "as one transaction"
	case v.relay:
		return "through a relay log"
	case v.roundTrip > 0:
		return fmt.Sprintf("with a round trip of %s to the target", v.roundTrip)
	}
	return "transactions of 7 inserts, 2 updates and 1 delete"
}

func backlog(size int, v variant) func(*harness.DB) (string, func(*trial)) {
	return func(upstream *harness.DB) (string, func(*trial)) {
		shards := createShards(upstream, wideShards, wide)
		from := upstream.Position()
		groups := scaled(size / 10)
		last := writeBacklog(shards, groups, v.oneTransaction)
		return fmt.Sprintf("%d changes on %d shards of 12 columns, %s", groups*10, wideShards, v), func(t *trial) {
			merged, complete := t.merged().Create(wide), digestOf(shards, t)
			if t.relay = v.relay; v.roundTrip > 0 {
				t.target.Proxy().SetDelay(v.roundTrip)
			}
			t.replay(from)
			if took, finished := t.finish(has(merged, last), complete); finished {
				t.throughput(groups*10, took)
				t.must(merged.Equals(shards...))
			}
		}
	}
}

// acknowledged stands for a target of many nodes. No row reaches one, so the worker's own count has to do for the check.
func acknowledged(upstream *harness.DB) (string, func(*trial)) {
	shards := createShards(upstream, wideShards, wide)
	from, changes := upstream.Position(), 10*scaled(100_000)
	writeBacklog(shards, changes/10, false)
	return fmt.Sprintf("the backlog, with %d changes, into a proxy that acknowledges every write", changes), func(t *trial) {
		t.merged().Create(wide)
		t.target.Proxy().Acknowledge(func(packet []byte) bool {
			return bytes.Contains(packet[:min(len(packet), 256)], []byte("SET marks = IF("))
		})
		t.replay(from)
		for applied := 0; applied < changes; applied = t.applied() {
			// A look costs the worker time, so the next comes when about half of the rest should be done.
			took := time.Since(t.began.at)
			if time.Sleep(min(10*time.Millisecond+took*time.Duration(changes-applied)/time.Duration(2*applied+1), 100*time.Millisecond+took)); took > ourLimit {
				t.Fatalf("only %d changes were applied", applied)
			}
		}
		end := t.read()
		t.throughput(changes, t.record(end))
		t.figures = append(t.figures, figure{"per core", float64(changes) / (end.worker.CPU - t.began.worker.CPU).Seconds(), rowsPerSecond})
		if t.applied() != changes {
			t.Fatalf("%d changes were applied instead of %d", t.applied(), changes)
		}
	}
}

var appliedMetric = regexp.MustCompile(`(?m)^dm_worker_rows_applied_total\S* (\S+)$`)

func (t *trial) applied() int {
	page, err := t.workerPage("/metrics")
	t.must(err)
	match := appliedMetric.FindSubmatch(page)
	if match == nil {
		t.Fatalf("the worker exports no count of rows")
	}
	rows, err := strconv.ParseFloat(string(match[1]), 64)
	t.must(err)
	return int(rows)
}

// writeBacklog writes groups of ten changes, and returns the last id. It updates and deletes rows of any
// age, so that few changes can be folded into others.
func writeBacklog(shards []*harness.Table, groups int, oneTransaction bool) (last int) {
	upstream, rng := shards[0].DB, rand.New(rand.NewPCG(1, 1))
	// One transaction spans many calls, which therefore have to share a connection.
	upstream.SQL.SetMaxOpenConns(1)
	defer upstream.SQL.SetMaxOpenConns(0)
	live := make([][]int, len(shards))
	var script strings.Builder
	for g := range groups {
		shard, ids := shards[g%len(shards)], live[g%len(shards)]
		first := last + 1
		for last < first+5 {
			last++
			ids = append(ids, last)
		}
		// Three distinct rows move to the end. The group's seventh row is not among them.
		for i := 1; i <= 3; i++ {
			j := rng.IntN(len(ids) - i + 1)
			ids[j], ids[len(ids)-i] = ids[len(ids)-i], ids[j]
		}
		chosen := ids[len(ids)-3:]
		if g == 0 || !oneTransaction {
			script.WriteString("BEGIN;")
		}
		fmt.Fprintf(&script, "INSERT INTO %s VALUES %s; UPDATE %[1]s SET version = version + 1, state = 'paid', total = total + 1 WHERE id IN (%[3]d, %d);"+
			" DELETE FROM %[1]s WHERE id = %[5]d;", shard, wideRows(first, 7), chosen[0], chosen[1], chosen[2])
		last++
		chosen[2] = last
		live[g%len(shards)] = ids
		if g == groups-1 || !oneTransaction {
			script.WriteString("COMMIT;")
		}
		if g == groups-1 || g%100 == 99 {
			upstream.Exec(script.String())
			script.Reset()
		}
	}
	return last
}

const rowsPerInsert = 500

// fill inserts rows with ids from 1 on, in runs that go to each table in turn.
func fill(tables []*harness.Table, rows int) {
	for first := 1; first <= rows; first += rowsPerInsert {
		table := tables[first/rowsPerInsert%len(tables)]
		table.DB.Exec("INSERT INTO " + table.String() + " VALUES " + wideRows(first, min(rowsPerInsert, rows-first+1)))
	}
}
