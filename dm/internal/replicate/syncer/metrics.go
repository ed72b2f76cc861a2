package syncer

import (
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/shardmerge/dm/dm/internal/replicate/flow"
)

// counter counts what has been applied since the unit was made.
type counter struct {
	rows, statements atomic.Int64

	mu                sync.Mutex
	start, sampled    time.Time
	sampledRows, rate int64
}

// read returns the rows applied, and their rate overall and since the reading before.
func (c *counter) read() (rows, overall, recent int64) {
	c.mu.Lock()
	defer c.mu.Unlock()
	rows = c.rows.Load()
	if since := time.Since(c.sampled); since >= time.Second {
		c.rate, c.sampled, c.sampledRows = int64(float64(rows-c.sampledRows)/since.Seconds()), time.Now(), rows
	}
	return rows, int64(float64(rows) / max(1, time.Since(c.start).Seconds())), c.rate
}

func (s *Syncer) collectors() []prometheus.Collector {
	gauge := func(name, help string, value func(*progress) float64) prometheus.Collector {
		return prometheus.NewGaugeFunc(prometheus.GaugeOpts{Name: name, Help: help}, func() float64 { return value(s.shown.Load()) })
	}
	return []prometheus.Collector{
		prometheus.NewCounterFunc(prometheus.CounterOpts{Name: "dm_worker_rows_applied_total", Help: "Row changes written to the target."},
			func() float64 { return float64(s.counter.rows.Load()) }),
		gauge("dm_worker_lag_seconds", "Age of the oldest change that is not applied, held ones included.",
			func(p *progress) float64 { return float64(s.lag(p)) }),
		gauge("dm_worker_held_shards", "Shards whose rows do not flow: held, waiting or blocked.",
			func(p *progress) float64 { return float64(p.Stopped) }),
		gauge("dm_worker_blocked_shards", "Shards that wait for an operator's repair.", func(p *progress) float64 {
			return float64(len(slices.DeleteFunc(slices.Clone(p.Listed), func(stop flow.Stopped) bool { return stop.State != flow.Blocked })))
		}),
		gauge("dm_worker_diverged_tables", "Tables whose rows flow, but may differ from their target's.",
			func(p *progress) float64 { return float64(len(p.Diverged)) }),
		gauge("dm_worker_oldest_hold_seconds", "How long the longest-stopped shard has been stopped.", func(p *progress) float64 {
			if p.Stopped == 0 {
				return 0
			}
			return time.Since(p.Since).Seconds()
		}),
	}
}
