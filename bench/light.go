package main

import (
	"context"
	"fmt"
	"math/rand/v2"
	"path/filepath"
	"slices"
	"time"

	"github.com/shardmerge/dm/internal/proc"
	"github.com/shardmerge/dm/tests/harness"
)

// probe times single rows from their commit upstream until the target shows them.
type probe struct {
	from *harness.Table
	last int
}

// next sends one row after a short random pause, which keeps the probe out of step with any timer.
func (p *probe) next(ctx context.Context, to *harness.Table) (time.Duration, error) {
	time.Sleep(rand.N(30 * time.Millisecond))
	p.last++
	if _, err := p.from.DB.SQL.ExecContext(ctx, "INSERT INTO "+p.from.String()+" VALUES (?, ?)", p.last, tag(p.last)); err != nil {
		return 0, err
	}
	for committed := time.Now(); ; {
		rows, err := to.DB.Query("SELECT 1 FROM "+to.String()+" WHERE id = ?", p.last)
		waited := time.Since(committed)
		if err != nil || len(rows) > 0 {
			return waited, err
		}
		if waited > harness.Patience {
			return 0, fmt.Errorf("row %d of %s did not arrive in %s", p.last, p.from, harness.Patience)
		}
		time.Sleep(500*time.Microsecond + waited/50)
	}
}

// startLight starts a task on empty shards, and returns once a row has come through.
func (t *trial) startLight(shards []*harness.Table, p *probe) *harness.Table {
	t.upstream.Exec("DELETE FROM " + p.from.String())
	merged := t.merged().Create(narrow)
	t.follow(t.upstream.Position())
	_, err := p.next(t.Context(), merged)
	t.must(err)
	t.must(merged.Equals(shards...))
	t.settle()
	return merged
}

func latency(upstream *harness.DB) (string, func(*trial)) {
	rows, shards := scaled(200), createShards(upstream, 2, narrow)
	p := &probe{from: shards[0]}
	return fmt.Sprintf("%d single rows, one at a time; from commit to target", rows), func(t *trial) {
		merged := t.startLight(shards, p)
		t.begin()
		waits := make([]time.Duration, rows)
		for i := range waits {
			var err error
			waits[i], err = p.next(t.Context(), merged)
			t.must(err)
		}
		t.record(t.read())
		t.duration("p50", percentile(waits, 50))
		t.duration("p99", percentile(waits, 99))
		t.must(merged.Equals(shards...))
	}
}

func idle(upstream *harness.DB) (string, func(*trial)) {
	rest, shards := time.Duration(scaled(3000))*time.Millisecond, createShards(upstream, 2, narrow)
	p := &probe{from: shards[0]}
	return fmt.Sprintf("one task with nothing to do for %s; resident memory", rest), func(t *trial) {
		t.startLight(shards, p)
		t.begin()
		time.Sleep(rest)
		end := t.read()
		t.record(end)
		t.memory("dm-master", end.master.Memory)
		t.memory("dm-worker", end.worker.Memory)
		t.memory("dmctl", t.waitingDmctl().Memory)
	}
}

// waitingDmctl measures a dmctl that waits for a frozen master, since it would otherwise be gone too soon.
func (t *trial) waitingDmctl() (usage proc.Usage) {
	master := t.Masters[0]
	master.Freeze()
	defer master.Thaw()
	dmctl, err := proc.Start(proc.Spec{
		Path: string(t.Dmctl), Args: []string{"--master-addr=" + master.Addr, "query-status"},
		Dir: t.Dir, Log: filepath.Join(t.Dir, "dmctl.log"),
	})
	t.must(err)
	defer dmctl.Kill()
	for before := int64(-1); usage.Memory != before; {
		before = usage.Memory
		time.Sleep(300 * time.Millisecond)
		t.must(dmctl.Exited())
		usage, err = dmctl.Usage()
		t.must(err)
	}
	return usage
}

// keepProbing sends rows until the function that it returns is called, which gives their waits.
func (t *trial) keepProbing(p *probe, to *harness.Table) func() []time.Duration {
	probing, stop := context.WithCancel(t.Context())
	t.Cleanup(stop)
	var waits []time.Duration
	done := make(chan error, 1)
	go func() {
		var err error
		for err == nil && probing.Err() == nil {
			var waited time.Duration
			waited, err = p.next(t.Context(), to)
			waits = append(waits, waited)
		}
		done <- err
	}()
	return func() []time.Duration {
		stop()
		t.must(<-done)
		return waits
	}
}

func percentile(waits []time.Duration, percent int) time.Duration {
	return slices.Sorted(slices.Values(waits))[(len(waits)*percent+99)/100-1]
}
