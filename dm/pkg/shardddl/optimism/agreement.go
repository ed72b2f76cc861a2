package optimism

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/shardmerge/dm/dm/internal/sql/merge"
	"github.com/shardmerge/dm/dm/internal/sql/schema"
)

// Past is what the lock remembers of the DDL that a shard has run. Shards of one schema differ only
// in this when one has yet to drop a column and add it again, and the other has done so.
type Past struct {
	// Reworked names, in lower case, the columns that the shard has dropped, renamed or converted.
	Reworked []string `json:"reworked,omitempty"`
	// Unknown is set if the shard may have done anything: it was created from a definition of unknown
	// age, or has reworked more columns than are remembered.
	Unknown bool `json:"unknown,omitempty"`
	// Added names the latest columns that such a shard has added and not reworked. It was not born past a swap of those.
	Added []string `json:"added,omitempty"`
}

const pastLimit = 64

func (p Past) with(reworked, added []string) Past {
	after := Past{Reworked: slices.Compact(slices.Sorted(slices.Values(slices.Concat(p.Reworked, reworked)))), Unknown: p.Unknown}
	if after.Unknown {
		added = slices.DeleteFunc(slices.Concat(p.Added, added), func(name string) bool { return slices.Contains(after.Reworked, name) })
		after.Added = added[max(len(added)-pastLimit, 0):]
	}
	if len(after.Reworked) > pastLimit {
		after.Reworked, after.Unknown = nil, true
	}
	return after
}

func (p Past) added(name string) bool { return slices.Contains(p.Added, name) }

func (p Past) lacks(name string) bool { return !p.Unknown && !slices.Contains(p.Reworked, name) }

// Relink gives other columns of the target to the shards that have the identities From. It goes by
// those and not by group, because such shards flow, and may move to another group while the plan runs.
type Relink struct {
	From     []merge.ColumnID `json:"from"`
	To       *merge.Form      `json:"to"`
	Diverged string           `json:"diverged,omitempty"`
}

// agreement finds the first schema that every shard has or is known to reach, and takes the target
// straight there. It is the last resort: judging step by step keeps every value, and this may not.
func (j judge) agreement() *Plan {
	if len(j.sources.Awaited) > 0 {
		return nil
	}
	outlooks := make([]merge.Outlook, len(j.groups))
	for i, g := range j.groups {
		if outlooks[i] = g.outlook(); len(g.Passage) > 0 {
			return nil
		}
	}
	for _, stop := range merge.Stops(outlooks) {
		if plan := j.meet(stop); plan != nil {
			return plan
		}
	}
	return nil
}

// meet makes the plan by which each group takes the given number of its steps.
func (j judge) meet(stop []int) *Plan {
	travellers := make([]merge.Traveller, len(j.groups))
	for i, g := range j.groups {
		travellers[i] = merge.Traveller{
			Outlook: merge.Outlook{Form: g.Form, Steps: g.Steps[:stop[i]], Ends: g.Ends && stop[i] == len(g.Steps)}, Weight: j.weight(g),
		}
	}
	meeting, ok := j.newTrial().Meet(travellers, j.head.Pessimistic)
	undone := slices.ContainsFunc(meeting.Arrivals, func(a merge.Arrival) bool { return len(a.Undone) > 0 })
	if j.disputed = j.disputed || meeting.Disputed || undone; !ok {
		return nil
	}
	var movers []*Group
	for i, g := range j.groups {
		if stop[i] > 0 {
			movers = append(movers, g)
		}
	}
	session, first := sessionOf(movers), movers[0].sortedShards()[0]
	session.Lax = false // Not every shard need have cut its values.
	plan := &Plan{Target: meeting.Target, Statements: j.head.Target.Statements(j.head.Table, meeting.Target, session), Releases: map[int]Release{}}
	for i, g := range j.groups {
		arrival := meeting.Arrivals[i]
		refused := g.Stuck && slices.ContainsFunc(plan.Statements, func(s schema.Statement) bool { return slices.Contains(g.Refused, s.SQL) })
		if refused || j.awaitsOthers(arrival, travellers) || len(arrival.Passage)+len(arrival.Diverged) > 0 && j.hasStock(g) {
			return nil
		}
		diverged := cmp.Or(j.divergence(first, arrival.Diverged), j.otherZone(first, plan, travellers[i].Steps))
		if stop[i] > 0 {
			plan.Releases[g.ID] = Release{Form: arrival.Form, Passage: arrival.Passage, Diverged: diverged}
		} else if arrival.Moved {
			plan.Relinks = append(plan.Relinks, Relink{From: g.Form.IDs, To: arrival.Form, Diverged: diverged})
		}
	}
	// Only a plan with statements makes the workers enrol again, which is how flowing shards learn of it.
	if len(plan.Relinks) > 0 && len(plan.Statements) == 0 || j.unmappable(j.foresee(plan)) != nil {
		return nil
	}
	return plan
}

// weight lets one shard of known past outvote all others, whose columns were only matched by name.
func (l *Lock) weight(g *Group) int {
	weight := len(g.shards)
	for shard := range g.shards {
		if !l.Member(shard).Past.Unknown {
			weight += len(l.members)
		}
	}
	return weight
}

// awaitsOthers reports whether a shard is back at the others' schema by a way that they have yet to
// take. If they do take it, the target follows and no value is lost.
func (j judge) awaitsOthers(arrival merge.Arrival, travellers []merge.Traveller) bool {
	for i, g := range j.groups {
		if len(arrival.Undone) == 0 || len(travellers[i].Steps) > 0 {
			continue
		}
		for shard := range g.shards {
			past := j.Member(shard).Past
			if j.sources.Running[shard.Source] && (slices.ContainsFunc(arrival.Undone, past.lacks) || slices.ContainsFunc(arrival.Swapped, past.added)) {
				return true
			}
		}
	}
	return false
}

func (l *Lock) hasStock(g *Group) bool {
	for source := range g.bySource {
		if l.sources.Stock[source] {
			return true
		}
	}
	return false
}

// divergence names the occurrence, so that no two reasons of a shard are the same.
func (l *Lock) divergence(held Shard, columns []string) string {
	if len(columns) == 0 {
		return ""
	}
	return fmt.Sprintf("the shards came to one schema by different ways, after the DDL of %s at %s, and earlier rows may have other values in %s",
		held, l.Member(held).At, quoteAll(columns))
}

func quoteAll(names []string) string {
	quoted := make([]string, len(names))
	for i, name := range names {
		quoted[i] = schema.Quote(name)
	}
	return strings.Join(quoted, ", ")
}

// otherZone says why a shard diverges if the plan converts its rows in another time zone than its DDL did.
func (l *Lock) otherZone(held Shard, plan *Plan, steps []merge.Step) string {
	for _, statement := range plan.Statements {
		for _, step := range steps {
			if zone := statement.Session.Zone; zone != "" && step.Session.Zone != "" && step.Session.Zone != zone {
				return fmt.Sprintf("its DDL converted times in the zone %s, and the target did so in %s, for the DDL of %s at %s",
					step.Session.Zone, zone, held, l.Member(held).At)
			}
		}
	}
	return ""
}

func (l *Lock) relink(plan *Plan) {
	done := map[*Group]bool{}
	for _, relink := range plan.Relinks {
		l.eachOf(relink, func(g *Group) {
			if _, released := plan.Releases[g.ID]; !released && !done[g] {
				g.Form, g.Diverged, done[g] = relink.To, cmp.Or(relink.Diverged, g.Diverged), true
			}
		})
	}
}

func (l *Lock) eachOf(relink Relink, change func(*Group)) {
	for _, g := range l.groups {
		if g.Form != nil && slices.Equal(g.Form.IDs, relink.From) && g.Form.Table.Equal(relink.To.Table) {
			change(g)
			l.touch(g)
		}
	}
}

// passageAfter returns what is left of the passage after a step, if that is the step foreseen.
func (g *Group) passageAfter(step merge.Step) (rest []*merge.Form, foreseen bool) {
	if len(g.Passage) == 0 {
		return nil, false
	}
	next := Group{Form: g.Form}
	if len(g.Passage) > 1 {
		next.Passage = g.Passage[1:]
	}
	return next.Passage, next.flowing().Table.Equal(step.After)
}

// strand returns the form from which a shard goes on, and why it has diverged, when it leaves its
// passage for another way. The operator has then replaced its DDL, or its schema.
func (l *Lock) strand(shard Shard) (*merge.Form, string) {
	g := l.groupOf(shard)
	if len(g.Passage) == 0 {
		return g.Form, g.Diverged
	}
	form, target, incomplete := g.Passage[0].Stranded(l.head.Target)
	l.setTarget(target)
	if incomplete {
		return form, fmt.Sprintf("the shard kept a column that it was to drop after %s, and whose values were left out", l.Member(shard).At)
	}
	return form, g.Diverged
}

// Diverged says why rows of the shard on the target last came to differ from the upstream's, or is
// empty. A reason that a worker has not had before calls for a resync of the shard.
func (l *Lock) Diverged(shard Shard) string {
	if !l.Has(shard) || len(l.groupOf(shard).Passage) > 0 {
		return ""
	}
	return l.groupOf(shard).Diverged
}
