package console

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/shardmerge/dm/dm/internal/cluster/rpc"
	"github.com/shardmerge/dm/dm/internal/control"
	"github.com/shardmerge/dm/dm/internal/front/health"
)

const (
	trendLength = time.Hour
	// The leader looks every trendPause. Open pages add to that, at most every trendGap.
	trendPause = 10 * time.Second
	trendGap   = 2 * time.Second
)

// trends holds each task's recent lag and rate. They are the leader's memory, and begin anew with a term.
type trends struct {
	mu     sync.Mutex
	byTask map[string][]sample
}

// sample has a negative lag if that was not known.
type sample struct {
	at        time.Time
	lag, rate int64
}

// Record gathers what the plots show until ctx, that of a term, ends.
func (c *Console) Record(ctx context.Context, actions *control.Service) error {
	c.trends.keep(nil)
	for r := (request{ctx: ctx, actions: actions, trends: &c.trends}); ; {
		if tasks, err := r.assess(""); err == nil {
			c.trends.keep(tasks)
		}
		if !rpc.Pause(ctx, trendPause) {
			return ctx.Err()
		}
	}
}

// keep forgets all other tasks.
func (t *trends) keep(tasks []*health.Task) {
	t.mu.Lock()
	defer t.mu.Unlock()
	maps.DeleteFunc(t.byTask, func(name string, _ []sample) bool {
		return !slices.ContainsFunc(tasks, func(task *health.Task) bool { return task.Name == name })
	})
}

func (t *trends) add(task *health.Task, now time.Time) {
	t.mu.Lock()
	defer t.mu.Unlock()
	samples := t.byTask[task.Name]
	if len(samples) > 0 && now.Sub(samples[len(samples)-1].at) < trendGap {
		return
	}
	latest := sample{now, task.Lag, task.Rate}
	if !task.LagKnown() {
		latest.lag = -1
	}
	if t.byTask == nil {
		t.byTask = map[string][]sample{}
	}
	t.byTask[task.Name] = append(slices.DeleteFunc(samples, func(s sample) bool { return now.Sub(s.at) > trendLength }), latest)
}

func (t *trends) of(task string) []sample {
	t.mu.Lock()
	defer t.mu.Unlock()
	return slices.Clone(t.byTask[task])
}

// The size of a plot's viewBox.
const plotWidth, plotHeight = 200, 40

// plot is one figure over time. Path is that of an SVG.
type plot struct{ Title, Now, Peak, Span, Path string }

// plotOf draws from the first sample to the last. Each column shows its highest, so no peak is lost.
func plotOf(title, now string, samples []sample, value func(sample) int64, words func(int64) string) plot {
	var (
		span    = time.Minute
		peak    int64
		columns = map[int]int64{}
	)
	for _, s := range samples {
		age := samples[len(samples)-1].at.Sub(s.at)
		span, peak = max(span, age), max(peak, value(s)) // The first is the oldest.
		x := plotWidth - int(plotWidth*age/span)
		if highest, drawn := columns[x]; !drawn || value(s) > highest {
			columns[x] = value(s)
		}
	}
	var path strings.Builder
	pen := "M%d %.1fh0"
	for _, x := range slices.Sorted(maps.Keys(columns)) {
		if columns[x] < 0 {
			pen = "M%d %.1fh0"
			continue
		}
		fmt.Fprintf(&path, pen, x, plotHeight*(1-float64(columns[x])/float64(max(peak, 1))))
		pen = "L%d %.1f"
	}
	return plot{Title: title, Now: now, Peak: words(peak), Span: health.Span(span), Path: path.String()}
}
