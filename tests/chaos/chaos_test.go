//go:build integration

// Package chaos_test kills and freezes masters, workers and databases, silences their links and has
// the target refuse writes and a replica take over, under a load of rows, XA, DDL, splits, conflicts and unlocks. It checks in plain SQL
// that every row and every DDL took effect once.
//
//	go test -tags integration ./tests/chaos -v -timeout 1h -args -faults 200 -seed 7
//
// The seed fixes the faults and each table's stories, but not how they interleave.
package chaos_test

import (
	"context"
	"flag"
	"fmt"
	"maps"
	"math/rand/v2"
	"regexp"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/shardmerge/dm/internal/testdb"
	"github.com/shardmerge/dm/tests/harness"
)

var (
	seed   = flag.Uint64("seed", 1, "the seed of the faults and the load")
	faults = flag.Int("faults", 20, "how many faults to inject")
)

const (
	taskName  = "chaos"
	workerTTL = 2 * time.Second
)

// world is the cluster and its load. Only the test's goroutine uses the cluster; the load has
// goroutines of its own, which end the run through abort.
type world struct {
	t       *testing.T
	cluster *harness.Cluster
	masters []string
	sources []*source
	target  *harness.DB
	links   map[*harness.DB]*testdb.Proxy
	groups  []*group
	ledger  *ledger
	standby *standby

	ctx      context.Context
	cancel   context.CancelCauseFunc
	load     sync.WaitGroup
	draining atomic.Bool
	started  time.Time

	mu     sync.Mutex
	counts map[string]int64
}

func TestChaos(t *testing.T) {
	w := newWorld(t)
	for _, g := range w.groups {
		w.load.Go(g.run)
	}
	for _, s := range w.sources {
		w.load.Go(func() { w.ledger.run(s) })
	}

	w.injectFaults(*faults, random(0))

	w.draining.Store(true)
	w.load.Wait()
	require.NoError(t, context.Cause(w.ctx))
	w.cluster.AwaitEqual(w.ledger.target, w.ledger.shards...)
	w.cluster.AwaitNoLock(taskName)
	w.cluster.AwaitStage(taskName, "Running")
	for _, g := range w.groups {
		require.NoError(t, g.compare())
		w.requireDDLOnce(g.target)
	}
	for _, s := range w.sources {
		// Each transaction left one receipt, and the load counted those that it took for committed.
		require.Equal(t, fmt.Sprint(s.receipts.Load()), s.DB.Value("SELECT COUNT(*) FROM attic.receipts"))
	}
}

func newWorld(t *testing.T) *world {
	w := &world{t: t, counts: map[string]int64{}, target: killableTiDB(t)}
	task := &harness.Task{Name: taskName, Mode: "all", ShardMode: "optimistic", Target: w.target, Databases: []string{"app"}}
	// With rare checkpoints, a restarted worker has more applied rows to pass over.
	task.Syncer = map[string]any{"checkpoint-flush-interval": 30}
	for i, gtid := range []bool{false, true} {
		s := &source{Source: &harness.Source{ID: fmt.Sprint("s", i), DB: harness.MySQL(t, testdb.Options{GTID: gtid}), GTID: gtid}, w: w, number: i}
		if s.DB.Spoil(); gtid {
			w.standby = w.addStandby(s)
		}
		s.DB.Table("attic", "receipts").Create("(id BIGINT PRIMARY KEY)")
		w.sources, task.Sources = append(w.sources, s), append(task.Sources, s.Source)
	}
	w.links = map[*harness.DB]*testdb.Proxy{}
	for _, db := range w.databases() {
		w.links[db] = db.Proxy()
	}
	for _, name := range []string{"keyed", "keyless", "ledger"} {
		task.Routes = append(task.Routes, harness.Route{Database: "app", Table: name + "_*", TargetDatabase: "app", TargetTable: name})
	}
	w.groups = []*group{
		w.newMerged("keyed", keyed, random(1)),
		w.newMerged("keyless", keyless, random(2)),
		w.newUnmerged("single", random(3)),
	}
	w.ledger = w.newLedger()

	w.cluster = harness.NewCluster(t, harness.Options{
		Masters: 3, Workers: 3, WorkerArgs: []string{fmt.Sprint("--keepalive-ttl=", workerTTL.Seconds())},
	})
	w.masters = w.cluster.MasterAddrs()
	for _, s := range w.sources {
		w.cluster.AddSource(s.Source)
	}
	w.cluster.StartTask(task)
	for _, shard := range w.ledger.shards {
		shard.Insert(1)
	}
	w.cluster.AwaitEqual(w.ledger.target, w.ledger.shards...)

	w.ctx, w.cancel = context.WithCancelCause(t.Context())
	w.started = time.Now()
	t.Cleanup(func() {
		for _, db := range w.databases() {
			db.Server.Process().Thaw()
		}
		w.cancel(nil)
		w.load.Wait()
		t.Log(w.summary())
	})
	return w
}

func (w *world) databases() []*harness.DB {
	return []*harness.DB{w.target, w.sources[0].DB, w.sources[1].DB}
}

func random(stream uint64) *rand.Rand { return rand.New(rand.NewPCG(*seed, stream)) }

var comment = regexp.MustCompile(`(?s)/\*.*?\*/`)

// requireDDLOnce reads TiDB's own history. Stories never use a name twice, so no statement may recur.
func (w *world) requireDDLOnce(target *harness.Table) {
	jobs := target.DDLJobs()
	require.NotEmpty(w.t, jobs, "no DDL reached %s", target)
	seen := map[string]bool{}
	for _, job := range jobs {
		statement := strings.TrimSpace(comment.ReplaceAllString(job, ""))
		require.False(w.t, seen[statement], "this ran twice: %s\nall jobs:\n%s", statement, strings.Join(jobs, "\n"))
		seen[statement] = true
	}
	w.count("DDL on the target, none twice", int64(len(jobs)))
}

func (w *world) note(format string, args ...any) {
	w.t.Helper()
	w.t.Logf("%s %s", time.Now().Format("15:04:05.000"), fmt.Sprintf(format, args...))
}

func (w *world) count(what string, n int64) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.counts[what] += n
}

func (w *world) summary() string {
	text := fmt.Sprintf("seed %d, %s:", *seed, time.Since(w.started).Round(time.Second))
	for _, what := range slices.Sorted(maps.Keys(w.counts)) {
		text += fmt.Sprintf("\n%8d  %s", w.counts[what], what)
	}
	return text
}
