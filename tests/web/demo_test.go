//go:build integration

package web_test

import (
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/shardmerge/dm/internal/proc"
	"github.com/shardmerge/dm/tests/harness"
)

var addresses = regexp.MustCompile(`(?s)Metrics: http://(\S+)/metrics and http://(\S+)/metrics.*Console: (\S+)\n`)

func TestDemoStaysUpForTheConsoleAndTheDashboard(t *testing.T) {
	dir := t.TempDir()
	program, log := filepath.Join(dir, "demo"), filepath.Join(dir, "demo.log")
	require.NoError(t, proc.Run(t.Context(), proc.Spec{Path: "go", Args: []string{"build", "-o", program, "./demo"}, Dir: checkout(t), Log: log}))
	demo := start(t, proc.Spec{Path: program, Args: []string{"-stay"}, Log: log})
	var printed []string
	harness.Eventually(t, "the console's address", func() error {
		require.NoError(t, demo.Exited())
		text, err := os.ReadFile(log)
		if printed = addresses.FindStringSubmatch(string(text)); printed == nil {
			return errors.Join(err, errors.New(string(text)))
		}
		return nil
	})

	prometheus := startPrometheus(t, printed[1], printed[2])
	b := newBrowser(t, printed[3])
	b.follow("See the shards and the ways out")
	for _, query := range dashboardQueries(t) {
		harness.Eventually(t, query+" to return data", func() error { return prometheus.returnsData(query) })
	}
	b.see("2 of 6 shards held", "Schema D")
	b.inspect("demo")
	b.follow("Skip every held DDL…")
	b.follow("Confirm")
	b.see("No shard is held", "Lag 0s")

	require.True(t, demo.Terminate(harness.Patience))
	require.ErrorContains(t, demo.Exited(), "exit status 0")
}

func start(t *testing.T, spec proc.Spec) *proc.Process {
	process, err := proc.Start(spec)
	require.NoError(t, err)
	t.Cleanup(func() { process.Terminate(harness.Patience) })
	return process
}

var labelValues = regexp.MustCompile(`^label_values\((\w+), (\w+)\)$`)

// dashboardQueries returns those of the panels and the variables, as Grafana would send them.
func dashboardQueries(t *testing.T) (queries []string) {
	text, err := os.ReadFile(filepath.Join(checkout(t), "examples", "grafana.json"))
	require.NoError(t, err)
	var dashboard struct {
		Panels     []struct{ Targets []struct{ Expr string } }
		Templating struct {
			List []struct{ Type, Query string }
		}
	}
	require.NoError(t, json.Unmarshal(text, &dashboard))
	require.NotEmpty(t, dashboard.Panels)
	for _, panel := range dashboard.Panels {
		require.NotEmpty(t, panel.Targets)
		for _, target := range panel.Targets {
			queries = append(queries, strings.NewReplacer("$task", "shop", "$__rate_interval", "1m").Replace(target.Expr))
		}
	}
	for _, variable := range dashboard.Templating.List {
		if variable.Type == "query" {
			queries = append(queries, labelValues.ReplaceAllString(variable.Query, `$1{$2!=""}`))
		}
	}
	return queries
}

// prometheus is a server's address.
type prometheus string

func startPrometheus(t *testing.T, master, worker string) prometheus {
	dir := t.TempDir()
	port, err := proc.FreePort()
	require.NoError(t, err)
	settings := fmt.Sprintf("scrape_configs: [{job_name: dm, scrape_interval: 2s, static_configs: [{targets: [%q, %q]}]}]", master, worker)
	require.NoError(t, os.WriteFile(filepath.Join(dir, "prometheus.yml"), []byte(settings), 0o600))
	start(t, proc.Spec{
		Path: tool(t, "prometheus"), Dir: dir, Log: filepath.Join(dir, "log"),
		Args: []string{"--config.file=prometheus.yml", "--storage.tsdb.path=data", "--web.listen-address=" + proc.Loopback(port)},
	})
	return prometheus(proc.Loopback(port))
}

func (p prometheus) returnsData(query string) error {
	reply, err := (&http.Client{Timeout: harness.Patience}).PostForm("http://"+string(p)+"/api/v1/query", url.Values{"query": {query}})
	if err != nil {
		return err
	}
	defer reply.Body.Close()
	var answer struct {
		Error string
		Data  struct{ Result []any }
	}
	if err := json.NewDecoder(reply.Body).Decode(&answer); err != nil || len(answer.Data.Result) > 0 {
		return err
	}
	return fmt.Errorf("no series: %s", answer.Error)
}
