package sim

import (
	"cmp"
	"slices"
	"strings"

	"github.com/shardmerge/dm/dm/internal/base/dmerr"
	"github.com/shardmerge/dm/dm/internal/replicate/flow"
	"github.com/shardmerge/dm/dm/pkg/shardddl/optimism"
)

func (w *World) showOutcome(req optimism.Request, outcome optimism.Outcome, err error) {
	switch id := w.Lock().ID(); {
	case err != nil:
		w.logf("refused: %s\n%s", brief(strings.ReplaceAll(dmerr.From(err).Message, id, "L")),
			strings.ReplaceAll(dmerr.From(err).Remedy, "shard-ddl-lock unlock '"+id+"'", "..."))
	case outcome.Repeated:
		w.logf("already done")
	case req.DryRun:
		w.logf("would release %d and run [%s]", outcome.Ruling.Count, brief(strings.Join(outcome.Statements, "; ")))
	}
	for _, risk := range outcome.Risks {
		w.logf("risk: %s", brief(risk))
	}
}

func (w *World) showStatus() {
	if !w.states {
		w.showLock(w.Lock())
		return
	}
	for _, k := range w.workers {
		if k.run == nil {
			w.logf("%s is not running", k.id)
		} else {
			w.showProgress(k, k.flow.Progress())
		}
	}
}

func (w *World) showProgress(k *worker, p flow.Progress) {
	if p.Settled() && p.Applied.Point() == k.end.Point() {
		w.logf("%s is synced", k.id)
		return
	}
	w.logf("%s is applied up to %s:%d", k.id, p.Applied.File, p.Applied.Offset)
	for _, name := range k.names {
		if s := k.shown[name]; s.At != "" {
			w.logf("%s", strings.TrimSuffix(w.label(k.shard(name))+" is "+string(s.State)+" at "+s.At+": "+brief(s.WaitsFor), ": "))
		}
	}
	for _, table := range p.Diverged {
		w.logf("%s has diverged: %s", w.label(k.shard(table.Name)), brief(table.Reason))
	}
	for _, table := range p.Vacated {
		w.logf("%s is vacated", w.label(k.shard(table.Name)))
	}
}

func (w *World) showLock(l *optimism.Lock) {
	if l == nil || !l.Listed() {
		w.logf("not listed")
	}
	if l == nil {
		return
	}
	reports := l.Report()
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

func (w *World) showTarget(label string) {
	_, name := splitTable(cmp.Or(label, Merged.Schema))
	t := w.target.tables[name]
	if t == nil {
		w.logf("there is no such table")
		return
	}
	w.logf("%s", brief(oneLine(strings.TrimPrefix(t.def.CreateSQL(name), "CREATE TABLE "+name.String()))))
	for _, r := range slices.SortedStableFunc(slices.Values(t.rows), func(a, b *record) int { return a.id - b.id }) {
		w.logf("%s", t.show(r))
	}
}
