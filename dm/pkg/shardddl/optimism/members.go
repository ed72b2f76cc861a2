package optimism

import (
	"maps"
	"slices"

	"github.com/shardmerge/dm/dm/internal/sql/merge"
	"github.com/shardmerge/dm/dm/internal/sql/schema"
)

// Sources is what the lock needs to know of its task's sources.
type Sources struct {
	// Running holds the sources on which the task exists. The others' shards keep their waivers
	// and rulings, but have no say.
	Running map[string]bool
	// Awaited lists the sources that have yet to name their shards. Until they have, the target is
	// changed only by a ruling.
	Awaited []string
	// Stock holds the sources served by a stock worker, which cannot map columns.
	Stock map[string]bool
}

// SetSources tells the lock of its task's sources.
func (l *Lock) SetSources(sources Sources) {
	l.sources, l.unsettled = sources, true
	l.reconcile()
	l.settle()
}

// SetPessimistic chooses whether every change waits for all shards, or only one that must.
func (l *Lock) SetPessimistic(pessimistic bool) {
	l.changed.head = l.changed.head || l.head.Pessimistic != pessimistic
	l.head.Pessimistic = pessimistic
}

// Entry is a shard as its worker's checkpoint has it.
type Entry struct {
	// Table is nil if the worker stands before the shard's CREATE, or does not say.
	Table *schema.Table
	// Passed is the occurrence of the last DDL that the checkpoint is past.
	Passed string
	// Dropped names target columns that the shard is known to have dropped.
	Dropped []string
	// Columns is what Lock.Columns last said of the shard. A lock that does not know the shard keeps to it.
	Columns map[string]string
}

// Enrol makes the entries the source's shards. A shard that the lock knows keeps its state, held or
// ruled, if the checkpoint stands just before its latest DDL. Otherwise the checkpoint is right.
func (l *Lock) Enrol(source string, entries map[schema.Name]Entry) {
	l.confirmRestored(source, entries)
	for shard := range l.members {
		if _, listed := entries[shard.Name]; shard.Source == source && !listed {
			l.retire(shard)
		}
	}
	shards := make([]Shard, 0, len(entries))
	for name := range entries {
		shards = append(shards, Shard{source, name})
	}
	slices.SortFunc(shards, Shard.Compare)
	hashes, newcomers := map[*schema.Table]string{}, map[*schema.Table]*Group{}
	for _, shard := range shards {
		entry, member := entries[shard.Name], l.members[shard]
		if entry.Table == nil {
			continue
		}
		if hashes[entry.Table] == "" {
			hashes[entry.Table] = entry.Table.Hash()
		}
		switch twin := newcomers[entry.Table]; {
		case member != nil && member.At != entry.Passed && member.Before == hashes[entry.Table]:
		case member == nil && len(entry.Columns) > 0:
			trial := merge.NewTrial(l.head.Target, nil)
			form := trial.Recall(entry.Table, entry.Columns)
			l.setTarget(trial.Target())
			l.place(shard, Member{}, Group{Form: form})
		case member == nil && twin != nil && entry.Dropped == nil:
			l.move(shard, Member{}, twin)
		case member == nil && entry.Dropped == nil:
			l.adopt(shard, entry.Table)
			newcomers[entry.Table] = l.groupOf(shard)
		default:
			l.adopt(shard, entry.Table, entry.Dropped...)
		}
	}
	l.reconcile()
	l.settle()
}

// Adopt takes a shard's schema on trust, whatever the shard had or was held at.
func (l *Lock) Adopt(shard Shard, table *schema.Table) {
	l.adopt(shard, table)
	l.reconcile()
	l.settle()
}

// adopt makes sure that the shard flows with the given schema.
func (l *Lock) adopt(shard Shard, table *schema.Table, dropped ...string) {
	var earlier *merge.Form
	var diverged string
	if l.members[shard] != nil {
		if g := l.groupOf(shard); !g.held() && g.flowing().Table.Equal(table) {
			return
		}
		earlier, diverged = l.strand(shard)
	}
	form := earlier
	if earlier == nil || !earlier.Table.Equal(table) {
		trial := merge.NewTrial(l.head.Target, formsOf(l.activeGroups()))
		if member := l.Member(shard); member.Origin != nil && member.Before == table.Hash() && len(member.Origin) == len(earlier.IDs) {
			// The operator has replaced the DDL while its answer was on the way.
			form = trial.Retrace(table, earlier, member.Origin)
		} else {
			form = trial.Adopt(table, earlier).WithDropped(l.head.Target, dropped)
		}
		l.setTarget(trial.Target())
	}
	l.place(shard, Member{Past: l.Member(shard).Past}, Group{Form: form, Diverged: diverged})
}

// Leave removes a shard that was dropped. Its rows stay in the target, so nothing is narrowed or
// dropped on that account, but shards that waited for it are released.
func (l *Lock) Leave(shard Shard) {
	l.retire(shard)
	if l.unsettled {
		l.reconcile()
		l.settle()
	}
}

func (l *Lock) retire(shard Shard) {
	if l.Schema(shard) != nil {
		l.setTarget(l.head.Target.Retire(l.groupOf(shard).flowing()))
	}
	l.remove(shard)
}

// Observe takes the target table as the database shows it now, recomputes the waivers, and tries
// again any DDL that the target refused. It does nothing while a plan runs.
func (l *Lock) Observe(actual *schema.Table) {
	if l.head.Plan != nil {
		return
	}
	if !actual.Equal(l.head.Target.Table) {
		l.forgetRestored(func(Shard) bool { return true })
		l.setTarget(l.head.Target.Observe(actual, nil, l.judge().knownForms()))
		l.unsettled = true
	}
	for _, g := range l.groups {
		if g.Stuck {
			g.Stuck, g.Refused, l.unsettled = false, nil, true
			l.touch(g)
		}
	}
	if l.unsettled {
		l.reconcile()
		l.settle()
	}
}

func (l *Lock) setTarget(target *merge.Target) {
	if target != l.head.Target {
		l.head.Target, l.changed.head = target, true
	}
}

// reconcile lets the groups rest with the target as it is. A running plan does so when it ends.
func (l *Lock) reconcile() {
	if l.head.Plan != nil {
		return
	}
	groups := slices.DeleteFunc(l.activeGroups(), func(g *Group) bool { return g.Form == nil })
	for i, form := range merge.Reconcile(l.head.Target, formsOf(groups)) {
		l.setForm(groups[i], form)
	}
	l.fold()
}

// Has reports whether the shard belongs to the lock.
func (l *Lock) Has(shard Shard) bool { return l.members[shard] != nil }

// Shards lists the lock's shards, those of stopped sources included.
func (l *Lock) Shards() []Shard { return slices.SortedFunc(maps.Keys(l.members), Shard.Compare) }

// Member returns the shard's latest DDL.
func (l *Lock) Member(shard Shard) Member {
	if member := l.members[shard]; member != nil {
		return *member
	}
	return Member{}
}

// Schema returns the schema with which the shard's rows flow, or nil if it has none yet.
func (l *Lock) Schema(shard Shard) *schema.Table {
	if !l.Has(shard) || l.groupOf(shard).Form == nil {
		return nil
	}
	return l.groupOf(shard).flowing().Table
}

// Columns says where the shard's values go when not to the column of their own name: from the
// lower-case name to the target's, or to "" for values that are not written.
func (l *Lock) Columns(shard Shard) map[string]string {
	if l.Schema(shard) == nil {
		return nil
	}
	return l.groupOf(shard).flowing().Columns(l.head.Target)
}

// ColumnMaps returns the Columns of every shard that has any.
func (l *Lock) ColumnMaps() map[Shard]map[string]string {
	all := map[Shard]map[string]string{}
	for _, g := range l.groups {
		if g.Form == nil {
			continue
		}
		if columns := g.flowing().Columns(l.head.Target); columns != nil {
			for shard := range g.shards {
				all[shard] = columns
			}
		}
	}
	return all
}

// Peculiar lists the shards that have Columns or have Diverged, which a starting worker must be told.
func (l *Lock) Peculiar() []Shard {
	var shards []Shard
	for _, g := range l.sortedGroups() {
		if g.Form != nil && (g.Diverged != "" || g.flowing().Columns(l.head.Target) != nil) {
			shards = append(shards, g.sortedShards()...)
		}
	}
	return shards
}

// Empty reports whether the lock has no shard.
func (l *Lock) Empty() bool { return len(l.members) == 0 }

// Head returns the part of the lock that concerns all its shards. It must not be changed.
func (l *Lock) Head() *Head { return &l.head }

// Obsolete reports whether the lock has nothing left to remember.
func (l *Lock) Obsolete() bool { return l.Empty() && !l.head.Shared && l.head.Plan == nil }
