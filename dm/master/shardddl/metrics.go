package shardddl

import (
	"context"
	"time"

	"github.com/prometheus/client_golang/prometheus"
)

const scrapePatience = 2 * time.Second

var (
	heldShardsDesc = prometheus.NewDesc("dm_master_held_shards",
		"Shards that the task's locks hold before a DDL.", []string{"task"}, nil)
	oldestHoldDesc = prometheus.NewDesc("dm_master_oldest_hold_seconds",
		"How long the task's longest-held shard has been held.", []string{"task"}, nil)
)

// holdMetrics reads the locks when it is scraped, so that deciding costs nothing extra.
type holdMetrics struct{ optimist *Optimist }

func (holdMetrics) Describe(descs chan<- *prometheus.Desc) {
	descs <- heldShardsDesc
	descs <- oldestHoldDesc
}

func (m holdMetrics) Collect(metrics chan<- prometheus.Metric) {
	ctx, cancel := context.WithTimeout(context.Background(), scrapePatience)
	defer cancel()
	held, oldest := map[string]int{}, map[string]time.Duration{}
	err := m.optimist.do(ctx, func(c *coordinator) error {
		for _, l := range c.runningLocks("") {
			shards := l.HeldShards()
			held[l.task.name] += len(shards)
			for _, shard := range shards {
				oldest[l.task.name] = max(oldest[l.task.name], time.Since(l.Member(shard).Since))
			}
		}
		return nil
	})
	if err != nil {
		return
	}
	for task, shards := range held {
		metrics <- prometheus.MustNewConstMetric(heldShardsDesc, prometheus.GaugeValue, float64(shards), task)
		metrics <- prometheus.MustNewConstMetric(oldestHoldDesc, prometheus.GaugeValue, oldest[task].Seconds(), task)
	}
}
