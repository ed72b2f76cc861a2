package optimism

import (
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/shardmerge/dm/dm/internal/sql/merge"
)

// listedShards is how many shards a message names before it counts the rest.
const listedShards = 5

// GroupReport describes shards that are in one state.
type GroupReport struct {
	Shards []Shard
	// Differences compares the schema with which the shards' rows flow to the target.
	Differences []merge.Difference
	// Hold is nil unless the shards stand before a DDL.
	Hold *Hold
}

// Hold says why shards stand before a DDL.
type Hold struct {
	Stage ConflictStage
	// Obstacles compares the schema after the DDL to the target, where it matters.
	Obstacles []merge.Difference
	// WaitingFor says what would release the shards without an operator.
	WaitingFor string
	// Refusal is the target's error, if it has refused the DDL.
	Refusal string
	// Ahead counts the DDLs known to follow.
	Ahead int
}

// Reason sums the hold up in a sentence.
func (h *Hold) Reason() string {
	parts := make([]string, 0, len(h.Obstacles)+2)
	for _, obstacle := range h.Obstacles {
		parts = append(parts, obstacle.String())
	}
	if h.Refusal != "" {
		parts = append(parts, "the target refused the DDL: "+h.Refusal)
	}
	return strings.Join(append(parts, "waiting for "+h.WaitingFor), "; ")
}

// Report describes the shards of the running sources, grouped by state.
func (l *Lock) Report() []GroupReport {
	j := l.judge()
	var reports []GroupReport
	seen := map[string]int{}
	for _, g := range j.groups {
		shards := l.runningShards(g)
		state := g.state() + g.Refusal
		if at, twin := seen[state]; twin && !g.held() {
			reports[at].Shards = append(reports[at].Shards, shards...)
			slices.SortFunc(reports[at].Shards, Shard.Compare)
			continue
		}
		seen[state] = len(reports)
		report := GroupReport{Shards: shards}
		if g.Form != nil {
			report.Differences = g.Form.Differences(l.head.Target)
		}
		if g.held() {
			report.Hold = j.hold(g)
		}
		reports = append(reports, report)
	}
	return reports
}

// Obstacles says why a shard stands before its DDL, in time independent of the number of shards.
func (l *Lock) Obstacles(shard Shard) []merge.Difference {
	if !l.Has(shard) || !l.groupOf(shard).held() {
		return nil
	}
	h, stopped := l.judge().obstacles(l.groupOf(shard))
	return h.trial.Describe(h.moves[0], stopped)
}

// Refusal returns the target's error, if it has refused the shard's held DDL.
func (l *Lock) Refusal(shard Shard) string {
	if !l.Has(shard) {
		return ""
	}
	return l.groupOf(shard).Refusal
}

// Refuses reports whether the target has refused one of the statements for the shard's held DDL.
func (l *Lock) Refuses(shard Shard, statements []string) bool {
	return l.Has(shard) && slices.ContainsFunc(l.groupOf(shard).Refused, func(sql string) bool { return slices.Contains(statements, sql) })
}

// StoppedShards lists the shards of the sources on which the task is stopped.
func (l *Lock) StoppedShards() []Shard {
	return slices.DeleteFunc(l.Shards(), func(shard Shard) bool { return l.sources.Running[shard.Source] })
}

func (j judge) hold(g *Group) *Hold {
	h, stopped := j.obstacles(g)
	hold := &Hold{Stage: g.Stage, Obstacles: h.trial.Describe(h.moves[0], stopped), Refusal: g.Refusal, Ahead: len(g.Steps) - 1}
	var awaited []Shard
	for _, other := range j.without([]*Group{g}) {
		form := other.Form
		if other.held() {
			form = stepOf(h.trial, other).Form
		}
		if form.Lacks(h.moves[0], stopped) {
			awaited = append(awaited, j.runningShards(other)...)
		}
	}
	slices.SortFunc(awaited, Shard.Compare)
	switch {
	case j.head.Plan != nil:
		hold.WaitingFor = "the target to finish " + j.head.Plan.Statements[0].SQL
	case g.Stuck:
		hold.WaitingFor = "a repair of the target followed by resume-task, or a ruling"
	case len(h.contested) == 0 && len(j.sources.Awaited) > 0:
		hold.WaitingFor = "source " + strings.Join(j.sources.Awaited, ", ") + " to start replicating"
	case len(awaited) > 0:
		hold.WaitingFor = Summarise(awaited, listedShards) + " to make the same change, or this shard to undo it"
	default:
		hold.WaitingFor = "this shard to undo the change, or a ruling"
	}
	return hold
}

func (l *Lock) runningShards(g *Group) []Shard {
	return slices.DeleteFunc(g.sortedShards(), func(shard Shard) bool { return !l.sources.Running[shard.Source] })
}

// HeldShards is the lock's conflict table: the shards that an unlock can rule on.
func (l *Lock) HeldShards() []Shard {
	var held []Shard
	for _, g := range l.activeGroups() {
		if g.held() && g.Stage.Held() {
			held = append(held, l.runningShards(g)...)
		}
	}
	slices.SortFunc(held, Shard.Compare)
	return held
}

// Holds reports whether any shard stands before a DDL.
func (l *Lock) Holds() bool { return slices.ContainsFunc(l.activeGroups(), (*Group).held) }

// Listed reports whether a shard is held or differs from the target beyond its waivers.
func (l *Lock) Listed() bool {
	return l.Holds() || slices.ContainsFunc(formsOf(l.activeGroups()), func(form *merge.Form) bool {
		return slices.ContainsFunc(form.Differences(l.head.Target), func(d merge.Difference) bool { return !d.Waived })
	})
}

// Summarise names the first few shards and counts the rest.
func Summarise(shards []Shard, limit int) string {
	names := make([]string, 0, limit)
	for _, shard := range shards[:min(len(shards), limit)] {
		names = append(names, shard.String())
	}
	if rest := len(shards) - len(names); rest > 0 {
		return fmt.Sprintf("%s and %d more", strings.Join(names, ", "), rest)
	}
	return strings.Join(names, ", ")
}

// Command returns the unlock that rules on the shard's held DDL, ready for a shell.
func (l *Lock) Command(shard Shard, action Action) string {
	return fmt.Sprintf("dmctl shard-ddl-lock unlock %s --action %s -s %s -d %s -t %s --at %s", ShellWord(l.ID()), action,
		ShellWord(shard.Source), ShellWord(shard.Schema), ShellWord(shard.Table), ShellWord(l.Member(shard).At))
}

// ForceCommand returns the unlock that rules on every held DDL, ready for a shell.
func (l *Lock) ForceCommand() string {
	return "dmctl shard-ddl-lock unlock " + ShellWord(l.ID()) + " --force-remove"
}

var plainWord = regexp.MustCompile(`^[\w.:/-]+$`)

// ShellWord quotes a text, where it needs it, for a command that an operator pastes.
func ShellWord(text string) string {
	if plainWord.MatchString(text) {
		return text
	}
	return "'" + strings.ReplaceAll(text, "'", `'\''`) + "'"
}
