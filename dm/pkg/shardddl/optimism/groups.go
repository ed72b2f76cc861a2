package optimism

import (
	"cmp"
	"crypto/sha256"
	"encoding/json"
	"maps"
	"slices"

	"github.com/shardmerge/dm/dm/internal/sql/merge"
)

// fingerprint is equal for values that are stored alike.
func fingerprint(values ...any) string {
	digest := sha256.New()
	if err := json.NewEncoder(digest).Encode(values); err != nil {
		panic(err) // The lock's types hold nothing that JSON cannot.
	}
	return string(digest.Sum(nil))
}

func (g *Group) state() string {
	if g.key == "" {
		g.key = fingerprint(g.Form, g.Steps, g.Ends, g.Passage, g.Diverged)
	}
	return g.key
}

func (l *Lock) groupOf(shard Shard) *Group { return l.groups[l.members[shard].Group] }

func (l *Lock) sortedGroups() []*Group {
	return slices.SortedFunc(maps.Values(l.groups), func(a, b *Group) int { return cmp.Compare(a.ID, b.ID) })
}

// activeGroups lists the groups that have a shard on a source which runs the task.
func (l *Lock) activeGroups() []*Group {
	return slices.DeleteFunc(l.sortedGroups(), func(g *Group) bool { return !l.active(g) })
}

func (l *Lock) active(g *Group) bool {
	for source := range g.bySource {
		if l.sources.Running[source] {
			return true
		}
	}
	return false
}

func formsOf(groups []*Group) []*merge.Form {
	forms := make([]*merge.Form, 0, len(groups))
	for _, g := range groups {
		if g.Form != nil {
			forms = append(forms, g.Form)
		}
	}
	return forms
}

// planned reports whether the running plan will release the group.
func (l *Lock) planned(g *Group) bool {
	if l.head.Plan == nil {
		return false
	}
	_, ok := l.head.Plan.Releases[g.ID]
	return ok
}

// reindex lists the groups that shards may join. A decision covers only the shards that were in its
// group when it was made, so a planned or redirected group takes no more.
func (l *Lock) reindex() {
	l.open = make(map[string]*Group, len(l.groups))
	for _, g := range l.sortedGroups() {
		if g.Stage != ConflictResolved && !l.planned(g) && l.open[g.state()] == nil {
			l.open[g.state()] = g
		}
	}
}

// touch notes that a group has changed.
func (l *Lock) touch(g *Group) {
	g.key = ""
	l.changed.groups[g.ID] = struct{}{}
}

func (l *Lock) setForm(g *Group, form *merge.Form) {
	if g.Form != form {
		g.Form = form
		l.touch(g)
	}
}

// place puts a shard into the group with the given state, which is made if there is none.
func (l *Lock) place(shard Shard, member Member, state Group) {
	state.key = ""
	g := l.open[state.state()]
	if g == nil {
		g = l.newGroup(state)
		l.open[g.state()] = g
	} else if state.Stage.Held() && !g.Stage.Held() {
		// The shard has been told to wait, so the group must end with a redirect.
		g.Stage = state.Stage
		l.changed.groups[g.ID] = struct{}{}
	}
	l.move(shard, member, g)
}

func (l *Lock) newGroup(state Group) *Group {
	g := &state
	g.ID, g.shards, g.bySource = l.head.NextGroup, map[Shard]struct{}{}, map[string]int{}
	l.head.NextGroup++
	l.groups[g.ID] = g
	l.changed.groups[g.ID] = struct{}{}
	return g
}

func (l *Lock) move(shard Shard, member Member, g *Group) {
	if old := l.members[shard]; old == nil || old.Group != g.ID {
		l.remove(shard)
		l.unsettled = l.unsettled || l.disputed || !l.active(g)
		g.shards[shard] = struct{}{}
		g.bySource[shard.Source]++
	}
	member.Group = g.ID
	l.members[shard] = &member
	l.changed.members[shard] = struct{}{}
	if len(l.members) > 1 && !l.head.Shared {
		l.head.Shared, l.changed.head = true, true
	}
}

func (l *Lock) remove(shard Shard) {
	if l.members[shard] == nil {
		return
	}
	g := l.groupOf(shard)
	delete(l.members, shard)
	l.unsettled = l.unsettled || l.disputed
	l.changed.members[shard] = struct{}{}
	delete(g.shards, shard)
	if g.bySource[shard.Source]--; g.bySource[shard.Source] == 0 {
		delete(g.bySource, shard.Source)
		l.unsettled = l.unsettled || !l.active(g)
	}
	if len(g.shards) == 0 {
		delete(l.groups, g.ID)
		l.changed.groups[g.ID] = struct{}{}
		if l.open[g.state()] == g {
			delete(l.open, g.state())
		}
	}
}

// foldLimit bounds the shards that one decision rewrites to fold their group into its twin.
const foldLimit = 16

// fold empties small groups into others of the same state, so that a rollout keeps to a few groups.
func (l *Lock) fold() {
	l.reindex()
	budget := foldLimit
	for _, g := range l.sortedGroups() {
		twin := l.open[g.state()]
		if twin == nil || twin == g || g.held() || g.Stage == ConflictResolved || len(g.shards) > budget {
			continue
		}
		budget -= len(g.shards)
		for _, shard := range g.sortedShards() {
			l.move(shard, *l.members[shard], twin)
		}
	}
}
