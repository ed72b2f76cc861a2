package syncer

import (
	"context"
	"fmt"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/shardmerge/dm/dm/internal/replicate/flow"
	"github.com/shardmerge/dm/dm/internal/source/binlog"
)

// A pinned binlog is warned of when it has lived through this share of the time that it is kept.
const expiryWarning = 0.5

// expiry is how near the source is to purging the binlog that a stopped shard needs. It is zero if nothing is at risk.
type expiry struct {
	pin       flow.Stopped
	age, kept time.Duration
	// relayed says that there is a relay log, which begins too late.
	relayed bool
}

func (p *progress) expiry(ctx context.Context, upstream *binlog.Source) expiry {
	// Applied is where the first stopped shard stands.
	if p.Stopped == 0 || p.First.Logged == 0 || upstream.Relay != nil && upstream.Relay.Keeps(p.Applied.File) {
		return expiry{}
	}
	kept, err := upstream.Expiry(ctx)
	if err != nil {
		return expiry{}
	}
	return expiry{p.First, time.Since(time.Unix(int64(p.First.Logged), 0)), kept, upstream.Relay != nil}
}

func (e expiry) share() float64 {
	if e.kept == 0 {
		return 0
	}
	return e.age.Seconds() / e.kept.Seconds()
}

func (e expiry) warning() string {
	if e.share() <= expiryWarning {
		return ""
	}
	remedies := "release the shard, keep a copy with `dmctl start-relay`,"
	if e.relayed {
		remedies = "the relay log lacks that file, so release the shard"
	}
	return fmt.Sprintf("%s needs the binlog from %s on, which is %s old, and the source lets it expire after %s: %s or raise binlog_expire_logs_seconds",
		e.pin.Name, e.pin.At, span(e.age), span(e.kept), remedies)
}

func span(d time.Duration) string {
	const day = 24 * time.Hour
	if d < 2*day {
		return d.Round(time.Second).String()
	}
	return fmt.Sprintf("%d days", d/day)
}

// ExpiryGauge returns the metric for an alert on that warning. It asks the source only while a shard is stopped.
func (s *Syncer) ExpiryGauge(upstream *binlog.Source) prometheus.Collector {
	return prometheus.NewGaugeFunc(prometheus.GaugeOpts{
		Name: "dm_worker_binlog_expiry_ratio", Help: "Age of the binlog that a stopped shard needs, as a share of the time for which the source keeps it.",
	}, func() float64 {
		ctx, cancel := context.WithTimeout(context.Background(), upstreamPatience)
		defer cancel()
		return s.shown.Load().expiry(ctx, upstream).share()
	})
}
