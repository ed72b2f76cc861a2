package optimism

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/shardmerge/dm/dm/internal/base/dmerr"
	"github.com/shardmerge/dm/dm/internal/sql/merge"
	"github.com/shardmerge/dm/dm/internal/sql/schema"
)

// Action is what an operator rules on a held DDL.
type Action string

// The actions.
const (
	// Skip leaves the target as it is.
	Skip Action = "skip"
	// Exec runs the DDL on the target.
	Exec Action = "exec"
)

// Request is an operator's unlock.
type Request struct {
	Action Action
	// ForceRemove rules on every held shard, and takes the lock off the list.
	ForceRemove bool
	// Shard narrows the held shards by those of its fields that are set.
	Shard Shard
	// At, if set, must be the held DDL's occurrence.
	At       string
	Operator string
	Time     time.Time
	// DryRun asks what would happen, and changes nothing.
	DryRun bool
}

func (r Request) names(shard Shard) bool {
	matches := func(wanted, value string) bool { return wanted == "" || wanted == value }
	return matches(r.Shard.Source, shard.Source) && matches(r.Shard.Schema, shard.Schema) && matches(r.Shard.Table, shard.Table)
}

func (r Request) describeShard() string {
	var given []string
	for _, part := range [][2]string{{"source", r.Shard.Source}, {"database", r.Shard.Schema}, {"table", r.Shard.Table}} {
		if part[1] != "" {
			given = append(given, fmt.Sprintf("%s %q", part[0], part[1]))
		}
	}
	return strings.Join(given, ", ")
}

// Outcome is what an unlock does.
type Outcome struct {
	Ruling Ruling
	// Repeated is set when the ruling was made before, and nothing is done now.
	Repeated   bool
	Statements []string
	// Risks says what may happen to data.
	Risks []string
}

// Unlock rules on what is held now. It accepts a shard in ConflictSkipWaitRedirect as it does one in
// ConflictDetected. The shards are released at once, or when the plan that this starts has run. A
// refusal changes nothing.
func (l *Lock) Unlock(req Request) (Outcome, error) {
	if plan := l.head.Plan; plan != nil {
		return Outcome{}, dmerr.UnlockRefused.New("lock %s is running DDL on the target: %s", l.ID(), plan.Statements[0].SQL).
			Fix("Wait for it to end, or cancel it on the target; then unlock again if a shard is still held.")
	}
	held := l.HeldShards()
	named := slices.DeleteFunc(slices.Clone(held), func(shard Shard) bool {
		return !req.names(shard) || req.At != "" && req.At != l.members[shard].At
	})
	clearsOnly := req.ForceRemove && req.At == "" && len(held) == 0 && l.Listed()
	if len(named) == 0 && !clearsOnly {
		if ruling, ok := l.repeats(req); ok {
			return Outcome{Ruling: ruling, Repeated: true}, nil
		}
		if !req.ForceRemove || req.Action == Exec || req.At != "" || len(held) == 0 || !slices.ContainsFunc(l.Shards(), req.names) {
			return Outcome{}, l.refuseUnheld(req, held)
		}
	}
	if len(named) > 1 && !req.ForceRemove {
		return Outcome{}, dmerr.UnlockRefused.New("%d held shards of lock %s match; a ruling needs one", len(named), l.ID()).
			Fix("%s", l.choices(named))
	}
	j := l.judge()
	plan, caveats, err := j.rule(req, named)
	if err != nil {
		return Outcome{}, err
	}
	released := held
	if !req.ForceRemove {
		released = slices.DeleteFunc(held, func(shard Shard) bool {
			_, ok := plan.Releases[l.members[shard].Group]
			return !ok || req.Action == Skip && shard != named[0]
		})
	}
	futures := j.foresee(plan)
	if shard := j.unmappable(futures); shard != nil {
		return Outcome{}, dmerr.UnlockRefused.New(
			"after this ruling the columns of %s would go by other names on the target, and the stock dm-worker of source %s cannot map columns",
			shard, shard.Source).Fix("Run the same rename on the other shards, or serve the source with this project's dm-worker and unlock again.")
	}
	outcome := Outcome{Ruling: l.newRuling(req, named, released, plan), Risks: l.risks(plan, futures, caveats)}
	for _, statement := range plan.Statements {
		outcome.Statements = append(outcome.Statements, statement.SQL)
	}
	if req.DryRun {
		return outcome, nil
	}
	if req.Action == Skip && !req.ForceRemove {
		l.singleOut(named[0], plan)
	}
	l.record(outcome.Ruling)
	l.begin(plan)
	l.settle()
	return outcome, nil
}

// rule makes the plan for a request, and says where the target will show other values than the shards.
func (j judge) rule(req Request, named []Shard) (plan *Plan, caveats []string, err error) {
	trial := j.newTrial()
	moves := map[int]merge.Move{}
	for _, g := range j.groups {
		if g.held() {
			moves[g.ID] = stepOf(trial, g)
		}
	}
	plan = &Plan{Target: trial.Target(), Releases: map[int]Release{}, Ruled: true, Clears: req.ForceRemove}
	if req.Action == Exec && len(named) > 0 {
		winner := moves[j.members[named[0]].Group]
		if slices.ContainsFunc(named, func(shard Shard) bool { return !moves[j.members[shard].Group].Agrees(winner) }) {
			return nil, nil, dmerr.UnlockRefused.New("the held DDLs of lock %s differ, and only one can run", j.ID()).
				Fix("Name the shard whose DDL is to run; the others are skipped:%s", j.commandLines(named, " --force-remove", Exec))
		}
		if plan.Target, err = trial.Force(winner); err != nil {
			return nil, nil, dmerr.UnlockRefused.Wrap(err, "the DDL of %s cannot run on the target", named[0]).
				Fix("Skip it instead: %s", j.Command(named[0], Skip))
		}
		session := j.groupOf(named[0]).Steps[0].Session
		session.Lax = false // the rows of the other shards must not be cut
		plan.Statements = j.head.Target.Statements(j.head.Table, plan.Target, session)
		for id, move := range moves {
			if move.Agrees(winner) {
				plan.Releases[id] = Release{Form: move.Form, Ruling: Exec}
			}
		}
	}
	for id, move := range moves {
		_, executed := plan.Releases[id]
		if !executed && (req.ForceRemove || req.Action == Skip && id == j.members[named[0]].Group) {
			plan.Releases[id] = Release{Form: trial.Skip(move), Ruling: Skip}
			caveats = append(caveats, aboutColumns(trial.Stale(move), "keeps the values from before the drop")...)
		}
		if _, released := plan.Releases[id]; released {
			caveats = append(caveats, aboutColumns(trial.Unfilled(move), "lacks the values that the DDL filled in upstream")...)
		}
	}
	return plan, slices.Compact(slices.Sorted(slices.Values(caveats))), nil
}

func aboutColumns(names []string, what string) []string {
	lines := make([]string, len(names))
	for i, name := range names {
		lines[i] = fmt.Sprintf("the target's column %s %s, until their rows are updated", schema.Quote(name), what)
	}
	return lines
}

// singleOut makes a plan for a shard's group apply to that shard alone.
func (l *Lock) singleOut(shard Shard, plan *Plan) {
	shared := l.groupOf(shard)
	if len(shared.shards) == 1 {
		return
	}
	own := l.newGroup(*shared)
	l.move(shard, *l.members[shard], own)
	plan.Releases = map[int]Release{own.ID: plan.Releases[shared.ID]}
}

func (l *Lock) risks(plan *Plan, futures []future, caveats []string) []string {
	var risks []string
	for _, name := range l.head.Target.Lost(plan.Target) {
		risks = append(risks, fmt.Sprintf("the target's column %s is dropped with all its values", schema.Quote(name)))
	}
	risks = append(risks, caveats...)
	for _, f := range futures {
		var known []string
		if f.group.Form != nil {
			known = f.group.Form.Risks(l.head.Target)
		}
		for _, risk := range f.form.Risks(f.target) {
			if !slices.Contains(known, risk) {
				risks = append(risks, fmt.Sprintf("%s: %s; such a row blocks its shard until the target is repaired",
					Summarise(f.group.sortedShards(), 1), risk))
			}
		}
	}
	return risks
}

func (l *Lock) refuseUnheld(req Request, held []Shard) error {
	remedy := "Nothing needs unlocking. `dmctl query-status " + ShellWord(l.head.Task) + "` shows whether rows flow."
	if len(held) > 0 {
		remedy = l.choices(held)
	}
	known := slices.DeleteFunc(l.Shards(), func(shard Shard) bool { return !req.names(shard) })
	switch {
	case len(known) == 0 && req.Shard != Shard{}:
		return dmerr.UnlockRefused.New("lock %s has no shard with %s; its shards are %s",
			l.ID(), req.describeShard(), Summarise(l.Shards(), listedShards)).Fix("%s", remedy)
	case len(held) == 0:
		return dmerr.UnlockRefused.New("no shard of lock %s is held", l.ID()).Fix("%s", remedy)
	case slices.ContainsFunc(held, req.names):
		return dmerr.UnlockRefused.New("the DDL held in lock %s is not the one at %s", l.ID(), req.At).Fix("%s", remedy)
	default:
		return dmerr.UnlockRefused.New("%s is not held in lock %s", Summarise(known, listedShards), l.ID()).Fix("%s", remedy)
	}
}

func (l *Lock) choices(shards []Shard) string {
	return "Choose one of:" + l.commandLines(shards, "", Skip, Exec) + "\n" + l.ForceCommand()
}

// commandLines gives the commands for the first few shards, one of each group.
func (l *Lock) commandLines(shards []Shard, suffix string, actions ...Action) string {
	var lines strings.Builder
	shown := map[int]int{}
	for _, shard := range shards {
		group := l.members[shard].Group
		if shown[group]++; shown[group] > 2 || len(shown) > listedShards {
			continue
		}
		for _, action := range actions {
			lines.WriteString("\n" + l.Command(shard, action) + suffix)
		}
	}
	return lines.String()
}
