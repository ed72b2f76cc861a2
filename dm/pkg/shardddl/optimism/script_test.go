package optimism_test

import (
	"cmp"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/cockroachdb/datadriven"
	"github.com/stretchr/testify/require"

	"github.com/shardmerge/dm/dm/internal/base/dmerr"
	"github.com/shardmerge/dm/dm/pkg/shardddl/optimism"
)

// TestScripts runs the scenarios in testdata; -rewrite updates their output. Shard dbN is the table
// dbN.tb, and s1/dbN puts it on a source other than s0. After each command the workers and the
// master do all that they can, the lock is audited and reloaded, and what happened is printed.
//
//	start [shards=(db1,db2)] [pessimistic] [stock=s0]   input: the table, and SQL patterns as "ignore X"
//	upstream [source=s0] [unread]   input: DDL, or rows as "db1 id=1 v=x" (x*90 repeats); unread stops short
//	unlock skip|exec [shard=db1] [force-remove] [at=bin:1] [dry-run]
//	repair    input: DDL run on the target by hand
//	refuse    input: text of the statements that the target refuses
//	resume | stop source=s0 | begin source=s0 (the task starts, but not its worker yet)
//	read source=s0   only this source's worker does what it can
//	status | target
func TestScripts(t *testing.T) {
	datadriven.Walk(t, "testdata", func(t *testing.T, path string) {
		var w *world
		datadriven.RunTest(t, path, func(t *testing.T, d *datadriven.TestData) string {
			if d.Cmd == "start" {
				w = newWorld(t, setupOf(d))
			} else {
				w.t, w.log = t, nil
				w.command(t, d)
			}
			if !d.HasArg("unread") && !slices.Contains([]string{"begin", "read", "repair"}, d.Cmd) {
				w.drain()
				w.auditLock()
				w.reload()
			}
			return strings.Join(w.log, "\n")
		})
	})
}

func values(d *datadriven.TestData, key string, fallback ...string) []string {
	if arg, ok := d.Arg(key); ok {
		return arg.Vals
	}
	return fallback
}

func setupOf(d *datadriven.TestData) setup {
	s := setup{table: baseTable, shards: values(d, "shards", "db1", "db2"), stock: values(d, "stock"), pessimistic: d.HasArg("pessimistic")}
	for line := range strings.Lines(d.Input) {
		if pattern, ok := strings.CutPrefix(strings.TrimSpace(line), "ignore "); ok {
			s.ignore = append(s.ignore, pattern)
		} else {
			s.table = line
		}
	}
	return s
}

func (w *world) command(t *testing.T, d *datadriven.TestData) {
	s := w.source(values(d, "source", "s0")[0])
	switch d.Cmd {
	case "upstream":
		for line := range strings.Lines(d.Input) {
			require.NoError(t, w.upstreamLine(s, strings.TrimSpace(line)), line)
		}
	case "read":
		w.drainSources(s)
	case "unlock":
		w.scriptUnlock(d)
	case "repair":
		w.repair(d.Input)
	case "refuse":
		w.refuse = d.Input
	case "resume":
		for _, s := range w.sources {
			s.crash()
		}
	case "stop", "begin":
		w.setStopped(s, d.Cmd == "stop")
	case "status":
		w.status()
	case "target":
		w.showTarget()
	default:
		t.Fatalf("unknown command %s", d.Cmd)
	}
}

func (w *world) upstreamLine(s *source, line string) error {
	fields := strings.Fields(line)
	up := w.upstream[fields[0]]
	if up == nil {
		return w.runDDL(s, line)
	}
	row := map[*slot]*string{}
	for _, field := range fields[1:] {
		name, value, _ := strings.Cut(field, "=")
		unit, times, _ := strings.Cut(value, "*")
		count, err := strconv.Atoi(cmp.Or(times, "1"))
		if err != nil || up.slot(name) == nil {
			return cmp.Or[error](err, missingColumn(name))
		}
		value = strings.Repeat(unit, count)
		row[up.slot(name)] = &value
	}
	id, err := strconv.Atoi(*row[up.slot("id")])
	if err != nil {
		return err
	}
	return w.writeRow(fields[0], id, row)
}

func (w *world) scriptUnlock(d *datadriven.TestData) {
	req := optimism.Request{
		Action: optimism.Action(d.CmdArgs[0].Key), ForceRemove: d.HasArg("force-remove"), DryRun: d.HasArg("dry-run"), At: values(d, "at", "")[0],
	}
	req.Shard.Schema = values(d, "shard", "")[0]
	outcome, err := w.unlock(req)
	switch {
	case err != nil:
		w.logf("refused: %s\n%s", brief(strings.ReplaceAll(dmerr.From(err).Message, w.lock.ID(), "L")),
			strings.ReplaceAll(dmerr.From(err).Remedy, "shard-ddl-lock unlock '"+w.lock.ID()+"'", "..."))
	case outcome.Repeated:
		w.logf("already done")
	case req.DryRun:
		w.logf("would release %d and run [%s]", outcome.Ruling.Count, brief(strings.Join(outcome.Statements, "; ")))
	}
	for _, risk := range outcome.Risks {
		w.logf("risk: %s", brief(risk))
	}
}

func (w *world) status() {
	if !w.lock.Listed() {
		w.logf("not listed")
	}
	reports := w.lock.Report()
	slices.SortFunc(reports, func(a, b optimism.GroupReport) int { return a.Shards[0].Compare(b.Shards[0]) })
	for _, report := range reports {
		shards := brief(optimism.Summarise(report.Shards, 5))
		if report.Hold != nil {
			w.logf("%s held: %s", shards, brief(report.Hold.Reason()))
		}
		for _, difference := range report.Differences {
			w.logf("%s %s: %s", shards, map[bool]string{true: "waived", false: "served"}[difference.Waived], brief(difference.String()))
		}
	}
}

func (w *world) showTarget() {
	w.logf("%s", brief(strings.Join(strings.Fields(strings.TrimPrefix(w.target.def.CreateSQL(merged), "CREATE TABLE `merged`.`tb`")), " ")))
	for _, id := range w.target.ids() {
		w.logf("%s", w.target.show(id))
	}
	if !slices.ContainsFunc(w.runningReplicas(), func(r *replica) bool { return len(r.queue) > 0 }) {
		w.auditRows()
	}
}
