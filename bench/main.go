// Command bench measures DM from outside, on real MySQL and TiDB, and prints a Markdown table.
//
//	go run ./bench [flags] [workload ...]
//
// It takes our programs from bin/, or from DM_MASTER, DM_WORKER and DMCTL. If STOCK_DM_MASTER,
// STOCK_DM_WORKER and STOCK_DMCTL name stock's, they get the same work, and so do the previous
// release's in PREVIOUS_DM_MASTER and so on. Every run has a new cluster and a new target, and counts
// only if the target then equals the upstream. It needs Linux's /proc.
package main

import (
	"errors"
	"flag"
	"fmt"
	"io"
	"log"
	"math"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/go-sql-driver/mysql"

	"github.com/shardmerge/dm/internal/testdb"
	"github.com/shardmerge/dm/tests/harness"
)

var (
	runs     = flag.Int("runs", 3, "runs of each workload on each side, of which the medians are reported")
	longRuns = flag.Int("long-runs", 1, "the same for the longest workloads")
	scale    = flag.Float64("scale", 1, "multiplies the size of every workload")
	only     = flag.String("sides", "", "the sides to run, with semicolons between; all by default")
	profiles = flag.String("profiles", "", "a directory for a CPU profile of our worker over the first two seconds of each run")
	limit    = flag.Duration("limit", 90*time.Second, "stock's time for a run, after which it counts as unfinished and is not repeated")
)

func scaled(size int) int { return max(4, int(math.Round(float64(size)**scale))) }

// side is a set of programs with their settings.
type side struct {
	name     string
	programs harness.Options
	syncer   map[string]any
}

const (
	ours     = "ours"
	previous = "previous release"
	stock    = "stock"
	tuned    = "stock, tuned"
	plain    = "plain SQL"
)

// workload is one job, which several sides may be given.
type workload struct {
	name  string
	sides []string
	long  bool
	base  string // a smaller workload of its kind, to show how our cost grows
	// prepare does the upstream work that all runs share, and returns a description and the run.
	prepare func(upstream *harness.DB) (string, func(*trial))
}

var workloads = []workload{
	{name: "add-column", sides: []string{ours, previous, stock}, prepare: rollout(addColumn, 256)},
	{name: "add-column-10x", sides: []string{ours}, base: "add-column", prepare: rollout(addColumn, 2560)},
	{name: "rename-column-half", sides: []string{ours, stock}, prepare: rollout(renameColumn, 128)},
	{name: "rename-column", sides: []string{ours, previous, stock}, prepare: rollout(renameColumn, 256)},
	{name: "rename-column-10x", sides: []string{ours}, base: "rename-column", prepare: rollout(renameColumn, 2560)},
	{name: "master-killed", sides: []string{ours, previous, stock}, prepare: masterKilled},
	{name: "add-column-live", sides: []string{ours}, long: true, prepare: liveRollout},
	{name: "backlog", sides: []string{ours, previous, stock, tuned}, prepare: backlog(100_000, variant{})},
	{name: "backlog-10x", sides: []string{ours}, long: true, base: "backlog", prepare: backlog(1_000_000, variant{})},
	{name: "one-transaction", sides: []string{ours}, long: true, base: "backlog", prepare: backlog(1_000_000, variant{oneTransaction: true})},
	{name: "backlog-10ms", sides: []string{ours, tuned}, base: "backlog", prepare: backlog(100_000, variant{roundTrip: 10 * time.Millisecond})},
	{name: "backlog-50ms", sides: []string{ours}, base: "backlog", prepare: backlog(100_000, variant{roundTrip: 50 * time.Millisecond})},
	{name: "backlog-relay", sides: []string{ours}, base: "backlog", prepare: backlog(100_000, variant{relay: true})},
	{name: "acknowledged", sides: []string{ours, previous}, prepare: acknowledged},
	{name: "many-tables", sides: []string{ours, previous, tuned}, prepare: manyTables(200)},
	{name: "many-tables-10x", sides: []string{ours, tuned}, long: true, base: "many-tables", prepare: manyTables(2000)},
	{name: "hot-row", sides: []string{ours, tuned}, prepare: hotRow},
	{name: "shifted-key", sides: []string{ours, tuned}, prepare: shiftedKey},
	{name: "keyless-update", sides: []string{ours}, prepare: updateAll(5_000, unkeyed)},
	{name: "keyless-update-10x", sides: []string{ours}, base: "keyless-update", prepare: updateAll(50_000, unkeyed)},
	{name: "keyed-update", sides: []string{ours}, prepare: updateAll(50_000, narrow)},
	{name: "oltp", sides: []string{ours, tuned}, long: true, prepare: oltp},
	{name: "bulk-insert", sides: []string{plain}, prepare: bulkInsert(100_000, wide)},
	{name: "held-ddl", sides: []string{ours, previous, tuned, plain}, long: true, prepare: heldDDL},
	{name: "release", sides: []string{ours}, long: true, prepare: release},
	{name: "latency", sides: []string{ours, previous, stock}, prepare: latency},
	{name: "unlock", sides: []string{ours}, prepare: unlockIdle},
	{name: "idle", sides: []string{ours, previous, stock}, prepare: idle},
	{name: "full-copy", sides: []string{ours, previous, stock}, prepare: fullCopy(100_000, wide)},
	{name: "full-copy-10x", sides: []string{ours}, long: true, base: "full-copy", prepare: fullCopy(1_000_000, wide)},
	{name: "indexed-copy", sides: []string{ours, stock}, long: true, prepare: fullCopy(400_000, indexed)},
	{name: "indexed-insert", sides: []string{plain}, long: true, prepare: bulkInsert(400_000, indexed)},
	{name: "resync", sides: []string{ours}, long: true, prepare: resync},
}

func main() {
	flag.Usage = func() {
		fmt.Fprintln(os.Stderr, "usage: bench [flags] [workload ...]\n\nWorkloads, all by default:")
		for _, w := range workloads {
			fmt.Fprintln(os.Stderr, " ", w.name)
		}
		fmt.Fprintln(os.Stderr, "\nFlags:")
		flag.PrintDefaults()
	}
	flag.Parse()
	_ = mysql.SetLogger(log.New(io.Discard, "", 0)) // It would report each target that is thrown away.
	if err := benchmark(flag.Args()); err != nil {
		fmt.Fprintln(os.Stderr, "bench:", err)
		os.Exit(1)
	}
}

func benchmark(names []string) error {
	if *runs < 1 || *longRuns < 1 || *scale <= 0 || *limit <= 0 {
		return errors.New("-runs, -long-runs, -scale and -limit must be positive")
	}
	for _, name := range names {
		if !slices.ContainsFunc(workloads, func(w workload) bool { return w.name == name }) {
			return fmt.Errorf("no workload %q; -help lists them", name)
		}
	}
	sides, err := availableSides()
	if err != nil {
		return err
	}
	var r report
	var failures error
	for _, w := range workloads {
		if len(names) > 0 && !slices.Contains(names, w.name) {
			continue
		}
		interrupted := false
		err := harness.Run(func(t harness.T) {
			defer func() { interrupted = t.Context().Err() != nil }()
			failures = errors.Join(failures, r.measure(t, w, sides))
		})
		if err != nil {
			failures = errors.Join(failures, fmt.Errorf("%s: %w", w.name, err))
		}
		if interrupted {
			break
		}
	}
	fmt.Print(r.markdown())
	return failures
}

func availableSides() (map[string]side, error) {
	sides := map[string]side{ours: {name: ours}, plain: {name: plain}}
	for name, prefix := range map[string]string{stock: "STOCK_", previous: "PREVIOUS_"} {
		program := func(variable string) harness.Program { return harness.Program(os.Getenv(prefix + variable)) }
		theirs := harness.Options{Master: program("DM_MASTER"), Worker: program("DM_WORKER"), Dmctl: program("DMCTL")}
		switch {
		case theirs.Master+theirs.Worker+theirs.Dmctl == "":
		case theirs.Master == "" || theirs.Worker == "" || theirs.Dmctl == "":
			return nil, fmt.Errorf("set all of %sDM_MASTER, %[1]sDM_WORKER and %[1]sDMCTL, or none", prefix)
		default:
			sides[name] = side{name: name, programs: theirs}
		}
	}
	if untuned, given := sides[stock]; given {
		sides[tuned] = side{name: tuned, programs: untuned.programs, syncer: map[string]any{"multiple-rows": true, "compact": true}}
	}
	return sides, nil
}

// measure runs a workload. The sides take turns, so that a drift in the machine's speed hits all alike.
func (r *report) measure(t harness.T, w workload, sides map[string]side) (failures error) {
	upstream := harness.MySQL(t, testdb.Options{Args: []string{"--innodb-buffer-pool-size=512M", "--loose-innodb-redo-log-capacity=512M"}})
	upstream.Spoil() // Starting another is quicker than dropping thousands of tables.
	r.upstream = upstream.Value("SELECT VERSION()")
	start := time.Now()
	title, run := w.prepare(upstream)
	fmt.Fprintf(os.Stderr, "%s: prepared in %s\n", w.name, time.Since(start).Round(time.Second))

	var lines []*line
	for _, name := range w.sides {
		if _, available := sides[name]; available && (*only == "" || slices.Contains(strings.Split(*only, ";"), name)) {
			lines = append(lines, &line{workload: w, title: title, side: name})
		}
	}
	r.lines = append(r.lines, lines...)
	count := *runs
	if w.long {
		count = *longRuns
	}
	for range count {
		for _, l := range lines {
			if l.failed || l.unfinished || t.Context().Err() != nil {
				continue
			}
			tr := &trial{workload: w.name, side: sides[l.side], upstream: upstream}
			err := harness.Run(func(t harness.T) {
				tr.T, tr.target = t, harness.TiDB(t)
				tr.target.Spoil() // Its store never shrinks, and would slow the next run.
				r.target = tr.target.Value("SELECT VERSION()")
				run(tr)
			})
			if l.failed = err != nil; l.failed {
				failures = errors.Join(failures, fmt.Errorf("%s, %s: %w", w.name, l.side, err))
				continue
			}
			if l.unfinished = tr.unfinished; l.unfinished {
				l.samples = nil
			}
			l.samples = append(l.samples, tr.figures)
			fmt.Fprintf(os.Stderr, "%s, %s: %v\n", w.name, l.side, tr.figures)
		}
	}
	return failures
}
