package main

import (
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"maps"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/shardmerge/dm/internal/proc"
	"github.com/shardmerge/dm/internal/testdb"
	"github.com/shardmerge/dm/tests/harness"
)

const (
	taskName   = "bench"
	sourceID   = "s0"
	replicaID  = 4711
	binlogDump = 0x12 // the command by which a replica asks for the binlog
	// ourLimit only keeps a hang from lasting for ever.
	ourLimit = 15 * time.Minute
)

// trial is one run of a workload on one side.
type trial struct {
	harness.T
	*harness.Cluster
	workload string
	side     side
	// relay gives the source a relay log.
	relay            bool
	upstream, target *harness.DB

	began      reading
	figures    []figure
	unfinished bool
}

// reading is what the processes have used up to a moment.
type reading struct {
	at                     time.Time
	master, worker, target proc.Usage
}

func (t *trial) must(err error) {
	if err != nil {
		t.Fatalf("%v", err)
	}
}

func (t *trial) read() reading {
	r := reading{at: time.Now()}
	var err error
	r.target, err = t.target.Server.Process().Usage()
	t.must(err)
	if t.Cluster != nil {
		r.master, r.worker = t.Masters[0].Usage(), t.Workers[0].Usage()
	}
	return r
}

// merged is where every table app.shard_* goes. Other tables of app keep their names.
func (t *trial) merged() *harness.Table { return t.target.Table("app", "merged") }

// connect starts a cluster with one source, and returns its task. Settings are the programs' defaults,
// but for the pre-check: stock's would refuse shards that are ahead of the target.
func (t *trial) connect(access harness.Access) *harness.Task {
	options := t.side.programs
	options.WorkerArgs = []string{"--keepalive-ttl=60"}
	t.Cluster = harness.NewCluster(t.T, options)
	upstream := *t.upstream
	upstream.Access = access
	source := &harness.Source{ID: sourceID, DB: &upstream, Settings: map[string]any{"server-id": replicaID}}
	if t.relay {
		source.Settings["enable-relay"] = true
	}
	t.AddSource(source)
	return t.task(source)
}

func (t *trial) task(sources ...*harness.Source) *harness.Task {
	syncer := map[string]any{"checkpoint-flush-interval": 30}
	maps.Copy(syncer, t.side.syncer)
	return &harness.Task{
		Name: taskName, ShardMode: "optimistic", Sources: sources, Target: t.target, Databases: []string{"app"},
		Routes:   []harness.Route{{Database: "app", Table: "shard_*", TargetDatabase: "app", TargetTable: "merged"}},
		Syncer:   syncer,
		Settings: map[string]any{"ignore-checking-items": []string{"all"}},
	}
}

// follow starts the task at a position, and returns at once.
func (t *trial) follow(from harness.Position) { t.followThrough(t.upstream.Access, from) }

func (t *trial) followThrough(access harness.Access, from harness.Position) {
	task := t.connect(access)
	task.From = map[string]harness.Position{sourceID: from}
	t.StartTask(task)
}

// replay begins the measured phase with a binlog that is already written. A proxy withholds the
// worker's request for it until the cluster has come to rest, which keeps start-up out of the figures.
func (t *trial) replay(from harness.Position) {
	proxy, err := testdb.StartProxy(t.upstream.Server.Addr())
	t.must(err)
	t.Cleanup(proxy.Close)
	gate := proxy.Trap(testdb.Hang, func(payload []byte) bool {
		// What our worker reads under another id, to learn the tables' first schemas, is start-up too.
		return len(payload) >= 11 && payload[0] == binlogDump && (t.side.name != ours || binary.LittleEndian.Uint32(payload[7:]) == replicaID)
	})
	access := t.upstream.Access
	access.Port = proxy.Port
	t.followThrough(access, from)
	select {
	case <-gate.Sprung():
	case <-time.After(harness.Patience):
		t.Fatalf("the worker did not ask for the binlog")
	}
	t.settle()
	t.begin()
	gate.Release()
}

// settle waits until master and worker together use under a tenth of a core.
func (t *trial) settle() {
	const window = 300 * time.Millisecond
	t.Await("the cluster to come to rest", func() error {
		before := t.read()
		time.Sleep(window)
		after := t.read()
		if used := after.master.CPU - before.master.CPU + after.worker.CPU - before.worker.CPU; used > window/10 {
			return fmt.Errorf("it used %s in %s", used, window)
		}
		return nil
	})
}

func (t *trial) begin() {
	if t.began = t.read(); *profiles == "" || t.side.name != ours {
		return
	}
	done := make(chan error, 1)
	go func() {
		profile, err := t.workerPage("/debug/pprof/profile?seconds=2")
		done <- errors.Join(err, os.WriteFile(filepath.Join(*profiles, t.workload+".prof"), profile, 0o600))
	}()
	t.Cleanup(func() { t.must(<-done) })
}

func (t *trial) workerPage(path string) ([]byte, error) {
	response, err := http.Get("http://" + t.Workers[0].Addr + path)
	if err != nil {
		return nil, err
	}
	defer response.Body.Close()
	return io.ReadAll(response.Body)
}

// condition is a query on the target, and the row that it must give.
type condition struct {
	query string
	want  []string
}

func count(table *harness.Table, where string, want int) condition {
	return condition{"SELECT COUNT(*) FROM " + table.String() + " WHERE " + where, []string{fmt.Sprint(want)}}
}

func has(table *harness.Table, id int) condition { return count(table, fmt.Sprint("id = ", id), 1) }

// await polls each condition in turn, so a dear one belongs behind a cheap one. It returns the reading
// from just before the last query, whose snapshot is of that moment; or false if stock's time ran out.
func (t *trial) await(conditions ...condition) (reading, bool) {
	start := time.Now()
	for {
		now := t.read()
		rows, err := t.target.Query(conditions[0].query)
		if err == nil && len(rows) == 1 && slices.Equal(rows[0], conditions[0].want) {
			if conditions = conditions[1:]; len(conditions) == 0 {
				return now, true
			}
			continue
		}
		waited := time.Since(start)
		if t.side.programs.Master != "" && waited > *limit {
			t.requireRunning()
			t.unfinished = true
			return now, false
		}
		if t.Context().Err() != nil || waited > ourLimit {
			t.Fatalf("after %s, %s gives %v, not %v (error: %v)", waited, conditions[0].query, rows, conditions[0].want, err)
		}
		// This overshoots by a hundredth or so, and leaves the target three quarters of its time.
		time.Sleep(max(2*time.Millisecond+waited/100, min(3*time.Since(now.at), 250*time.Millisecond)))
	}
}

// requireRunning keeps a task that has stopped on an error from passing for a slow one.
func (t *trial) requireRunning() {
	subtasks, _ := t.Status(taskName) // A master that is too busy to answer is merely slow.
	for _, subtask := range subtasks {
		if subtask.Stage != "Running" {
			t.Fatalf("the task is %s: %+v", subtask.Stage, subtask.Result.Errors)
		}
	}
}

// finish ends the measured phase when the conditions hold, and returns its length.
func (t *trial) finish(conditions ...condition) (time.Duration, bool) {
	end, finished := t.await(conditions...)
	return t.record(end), finished
}

func (t *trial) record(end reading) time.Duration {
	took := end.at.Sub(t.began.at)
	t.duration(wall, took)
	t.duration(targetCPU, end.target.CPU-t.began.target.CPU)
	if t.Cluster != nil {
		t.duration(masterCPU, end.master.CPU-t.began.master.CPU)
		t.duration(workerCPU, end.worker.CPU-t.began.worker.CPU)
		t.memory(masterPeak, end.master.PeakMemory)
		t.memory(workerPeak, end.worker.PeakMemory)
	}
	return took
}

func (t *trial) duration(name string, d time.Duration) {
	t.figures = append(t.figures, figure{name, d.Seconds(), seconds})
}

func (t *trial) memory(name string, bytes int64) {
	t.figures = append(t.figures, figure{name, float64(bytes) / (1 << 20), mebibytes})
}

func (t *trial) throughput(rows int, took time.Duration) {
	t.figures = append(t.figures, figure{"rate", float64(rows) / took.Seconds(), rowsPerSecond})
}
