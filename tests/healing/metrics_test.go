//go:build integration

package healing_test

import (
	"fmt"
	"io"
	"maps"
	"net/http"
	"os"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"gopkg.in/yaml.v3"

	"github.com/shardmerge/dm/tests/harness"
)

var (
	metricName = regexp.MustCompile(`\bdm_\w+`)
	sampleLine = regexp.MustCompile(`(?m)^(dm_\w+)(\{.*\})? (\S+)$`)
)

type sample struct {
	labels string
	value  float64
}

// scrape returns the project's own metrics of the master and the worker, which have one series each.
func (f *fleet) scrape() map[string]sample {
	f.t.Helper()
	samples := map[string]sample{}
	for _, node := range []*harness.Node{f.Masters[0], f.Workers[0]} {
		response, err := (&http.Client{Timeout: harness.Patience}).Get("http://" + node.Addr + "/metrics")
		require.NoError(f.t, err)
		text, err := io.ReadAll(response.Body)
		require.NoError(f.t, err)
		require.NoError(f.t, response.Body.Close())
		require.Equal(f.t, http.StatusOK, response.StatusCode)
		for _, match := range sampleLine.FindAllStringSubmatch(string(text), -1) {
			value, err := strconv.ParseFloat(match[3], 64)
			require.NoError(f.t, err)
			require.NotContains(f.t, samples, match[1])
			samples[match[1]] = sample{match[2], value}
		}
	}
	return samples
}

func (f *fleet) awaitMetrics(want map[string]float64) {
	f.t.Helper()
	f.Await(fmt.Sprint("the metrics ", want), func() error {
		samples := f.scrape()
		for name, value := range want {
			if got, exists := samples[name]; !exists || got.value != value {
				return fmt.Errorf("they are %v", samples)
			}
		}
		return nil
	})
}

var calm = map[string]float64{
	"dm_master_is_leader": 1, "dm_master_held_shards": 0, "dm_master_oldest_hold_seconds": 0,
	"dm_worker_held_shards": 0, "dm_worker_blocked_shards": 0, "dm_worker_oldest_hold_seconds": 0, "dm_worker_lag_seconds": 0,
	"dm_worker_subtask_stage": 2, "dm_worker_subtask_retries_total": 0,
}

func TestMetrics(t *testing.T) {
	play(t, layout{},
		scenario{name: "rows are counted once", run: func(r *rollout) {
			r.awaitMetrics(calm)
			r.awaitStatus("the earlier rows to be counted", func(s harness.Subtask) bool { return s.Sync.Synced })
			applied := r.scrape()["dm_worker_rows_applied_total"].value
			r.db1.Alter(toBin)
			r.db1.Insert(7)
			r.db2.Insert(5)
			r.awaitMetrics(map[string]float64{"dm_worker_rows_applied_total": applied + 5})
			r.db1.Alter(toInitial)
			r.awaitMetrics(map[string]float64{"dm_worker_rows_applied_total": applied + 12})
		}},
		scenario{name: "a hold shows on both servers", run: func(r *rollout) {
			r.db1.alterLongAgo(time.Hour, toBin)
			r.withheld(r.db1)
			r.conflicts(r.db2, toGeneral)
			r.awaitMetrics(map[string]float64{"dm_master_held_shards": 2, "dm_worker_held_shards": 2, "dm_worker_blocked_shards": 0})
			earlier, later := r.scrape(), r.scrape()
			require.GreaterOrEqual(r.t, later["dm_worker_lag_seconds"].value, time.Hour.Seconds())
			for _, age := range []string{"dm_master_oldest_hold_seconds", "dm_worker_oldest_hold_seconds"} {
				require.Greater(r.t, later[age].value, earlier[age].value, age)
			}
			r.flows(r.db2, toBin)
			r.awaitMetrics(calm)
		}},
		scenario{name: "a blocked shard shows on the worker", run: func(r *rollout) {
			r.waits(r.db1, "MODIFY v TEXT")
			r.unlock("skip", r.db1)
			r.block()
			r.awaitMetrics(map[string]float64{"dm_master_held_shards": 0, "dm_worker_held_shards": 1, "dm_worker_blocked_shards": 1})
			r.target.Alter("MODIFY v TEXT")
			r.Ctl("resume-task", taskName)
			r.awaitMetrics(calm)
		}},
		scenario{name: "a pause shows", run: func(r *rollout) {
			r.Ctl("pause-task", taskName)
			r.awaitMetrics(map[string]float64{"dm_worker_subtask_stage": 3})
			r.Ctl("resume-task", taskName)
			r.awaitMetrics(calm)
		}},
		scenario{name: "an unreachable target shows as retries", run: func(r *rollout) {
			r.link.SetDown(true)
			defer r.link.SetDown(false)
			r.db1.Insert(1)
			r.Await("three retries", func() error {
				if retries := r.scrape()["dm_worker_subtask_retries_total"].value; retries < 3 {
					return fmt.Errorf("there were %v", retries)
				}
				return nil
			})
			require.Contains(r.t, r.Ctl("query-status").Stdout, `"retrying"`)
		}},
		scenario{name: "the manual lists every metric with its labels", run: manualListsTheMetrics},
		scenario{name: "the alert rules use what exists", run: alertsUseWhatExists},
	)
}

func labelNames(labels string) (names []string) {
	for _, match := range regexp.MustCompile(`(\w+)="`).FindAllStringSubmatch(labels, -1) {
		names = append(names, match[1])
	}
	return names
}

func manualListsTheMetrics(r *rollout) {
	manual, err := os.ReadFile("../../docs/metrics.md")
	require.NoError(r.t, err)
	listed, served := map[string]string{}, map[string]string{}
	for _, row := range regexp.MustCompile("(?m)^\\| `(dm_\\w+)` \\|([^|]*)\\|").FindAllStringSubmatch(string(manual), -1) {
		listed[row[1]] = strings.TrimSpace(row[2])
	}
	for name, sample := range r.scrape() {
		served[name] = strings.Join(labelNames(sample.labels), ", ")
	}
	require.Equal(r.t, served, listed)
}

func alertsUseWhatExists(r *rollout) {
	text, err := os.ReadFile("../../examples/alerts.yaml")
	require.NoError(r.t, err)
	var file struct {
		Groups []struct {
			Rules []struct {
				Alert, Expr string
				Annotations map[string]string
			}
		}
	}
	require.NoError(r.t, yaml.Unmarshal(text, &file))
	require.Len(r.t, file.Groups, 1)
	require.NotEmpty(r.t, file.Groups[0].Rules)
	manual, err := os.ReadFile("../../docs/metrics.md")
	require.NoError(r.t, err)

	samples := r.scrape()
	for _, rule := range file.Groups[0].Rules {
		require.Contains(r.t, string(manual), "| `"+rule.Alert+"` |")
		names := metricName.FindAllString(rule.Expr, -1)
		require.NotEmpty(r.t, names, rule.Alert)
		require.Subset(r.t, slices.Collect(maps.Keys(samples)), names, rule.Alert)
		for _, label := range regexp.MustCompile(`\$labels\.(\w+)`).FindAllStringSubmatch(fmt.Sprint(rule.Annotations), -1) {
			require.Contains(r.t, labelNames(samples[names[0]].labels), label[1], rule.Alert)
		}
	}
}
