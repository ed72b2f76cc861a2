package main

import (
	"context"
	"fmt"
	"os/exec"
	"regexp"
	"slices"
	"strconv"
	"time"

	"github.com/shardmerge/dm/internal/testdb"
	"github.com/shardmerge/dm/tests/harness"
)

// This file holds the workloads that are written while they are measured.

const (
	oltpShards, oltpRows = 16, 2000
	oltpColumns          = "id INT NOT NULL, k INT NOT NULL DEFAULT 0, c CHAR(120) NOT NULL DEFAULT '', pad CHAR(60) NOT NULL DEFAULT ''"
	oltpStep             = 6 * time.Second
)

// oltp raises the rate by half at each step, until a side's p99 lag is a second or the upstream cannot keep the rate.
// sysbench gives all tables the same ids, so the route adds the table's number to the key.
func oltp(upstream *harness.DB) (string, func(*trial)) {
	return fmt.Sprintf("sysbench `oltp_write_only` on %d merged shards, %s at each rate of transactions", oltpShards, oltpStep), func(t *trial) {
		upstream.Exec("DROP DATABASE IF EXISTS app")
		shards := make([]*harness.Table, oltpShards)
		for i := range shards {
			shards[i] = upstream.Table("app", fmt.Sprint("sbtest", i+1)).Create("(" + oltpColumns + ", PRIMARY KEY (id), KEY (k))")
			shards[i].Supplies["shard"] = fmt.Sprint(i + 1)
		}
		p := &probe{from: upstream.Table("app", "other").Create(narrow)}
		merged, other := t.merged().Create("("+oltpColumns+", shard INT NOT NULL, PRIMARY KEY (shard, id), KEY (k))"), t.target.Table("app", "other").Create(narrow)
		task := t.connect(upstream.Access)
		task.Settings["routes"] = map[string]any{"app.shard_*": map[string]any{
			"schema-pattern": "app", "table-pattern": "sbtest*", "target-schema": "app", "target-table": merged.Name,
			"extract-table": map[string]string{"table-regexp": "sbtest(.*)", "target-column": "shard"},
		}}
		t.StartTask(task)
		for _, shard := range shards {
			upstream.InSession(fmt.Sprint("SET cte_max_recursion_depth = ", oltpRows), fmt.Sprintf(
				"INSERT INTO %s WITH RECURSIVE n (i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < %d) SELECT i, i, SHA2(i, 384), SHA(i) FROM n", shard, oltpRows))
		}
		t.await(count(merged, "TRUE", oltpShards*oltpRows))
		t.settle()
		sustained := 0.0
		for rate := 150; ; rate += rate / 2 {
			t.begin()
			stop := t.keepProbing(p, other)
			reached := t.sysbench(rate)
			lag := percentile(stop(), 99)
			if t.duration(fmt.Sprintf("p99 at %d/s", rate), lag); lag < time.Second {
				sustained = max(sustained, reached)
			}
			if lag >= time.Second || reached < 0.9*float64(rate) {
				break
			}
		}
		t.record(t.read()) // of the last step
		t.figures = append(t.figures, figure{"transactions/s sustained", sustained, rowCount})
		t.AwaitEqual(merged, shards...)
	}
}

var sysbenchRate = regexp.MustCompile(`transactions: +\d+ +\(([\d.]+) per sec`)

// sysbench returns the transactions per second that the upstream has taken.
func (t *trial) sysbench(rate int) float64 {
	server := t.upstream.Server
	output, err := exec.CommandContext(t.Context(), "sysbench", "oltp_write_only", "--mysql-host="+server.Host, fmt.Sprint("--mysql-port=", server.Port),
		"--mysql-user=root", "--mysql-db=app", fmt.Sprint("--tables=", oltpShards), fmt.Sprint("--table-size=", oltpRows), "--rand-type=uniform",
		"--threads=16", fmt.Sprint("--rate=", rate), fmt.Sprint("--time=", oltpStep.Seconds()), "run").CombinedOutput()
	match := sysbenchRate.FindSubmatch(output)
	if match == nil {
		t.Fatalf("sysbench: %v\n%s", err, output)
	}
	reached, err := strconv.ParseFloat(string(match[1]), 64)
	t.must(err)
	return reached
}

// liveRollout times rows of another table of each source, while the shards are altered and written.
func liveRollout(first *harness.DB) (string, func(*trial)) {
	const sources = 4
	each := scaled(256) / sources
	return fmt.Sprintf("`%s` over %d shards on %d sources, which take 400 rows/s meanwhile", addColumn, each*sources, sources), func(t *trial) {
		first.Exec("DROP DATABASE IF EXISTS app")
		upstreams := []*harness.DB{first}
		for len(upstreams) < sources {
			upstreams = append(upstreams, harness.MySQL(t, testdb.Options{}))
		}
		t.Cluster = harness.NewCluster(t.T, harness.Options{Workers: sources, WorkerArgs: []string{"--keepalive-ttl=60"}})
		merged, task := t.merged().Create(narrow), t.task()
		var shards, others []*harness.Table
		for i, upstream := range upstreams {
			task.Sources = append(task.Sources, &harness.Source{ID: fmt.Sprint("s", i), DB: upstream})
			t.AddSource(task.Sources[i])
			name := fmt.Sprint("other_", i)
			shards, others = append(shards, createShards(upstream, each, narrow)...), append(others, upstream.Table("app", name).Create(narrow))
			t.target.Table("app", name).Create(narrow)
		}
		t.StartTask(task)
		t.Ctl("wait-task", taskName)
		t.begin()
		stopLoad := t.keepWriting(shards, 400)
		var probes []func() []time.Duration
		for _, other := range others {
			probes = append(probes, t.keepProbing(&probe{from: other}, t.target.Table("app", other.Name)))
		}
		for i := range shards {
			shards[i%sources*each+i/sources].Alter(addColumn)
		}
		t.Ctl("wait-task", taskName)
		t.record(t.read())
		var waits []time.Duration
		for _, stop := range probes {
			waits = append(waits, stop()...)
		}
		stopLoad()
		t.duration("p99 wait of the other tables' rows", percentile(waits, 99))
		t.duration("longest", slices.Max(waits))
		t.AwaitEqual(merged, shards...)
	}
}

// keepWriting inserts single rows into the tables in turn, until the function that it returns is called.
func (t *trial) keepWriting(tables []*harness.Table, perSecond int) (stop func()) {
	writing, cancel := context.WithCancel(t.Context())
	t.Cleanup(cancel)
	done := make(chan error, 1)
	go func() {
		var err error
		for id, began := 1, time.Now(); err == nil && writing.Err() == nil; id++ {
			time.Sleep(time.Until(began.Add(time.Duration(id) * time.Second / time.Duration(perSecond))))
			table := tables[id%len(tables)]
			_, err = table.DB.SQL.ExecContext(t.Context(), "INSERT INTO "+table.String()+" (id, v) VALUES (?, 'live')", id)
		}
		done <- err
	}()
	return func() {
		cancel()
		t.must(<-done)
	}
}
