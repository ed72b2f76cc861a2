package optimism

import (
	"maps"
	"slices"

	"github.com/shardmerge/dm/dm/internal/sql/schema"
)

// Backup is a lock as a backup file holds it. Its JSON is a stored format.
type Backup struct {
	Head    Head            `json:"head"`
	Groups  []*Group        `json:"groups,omitempty"`
	Members []backedUpShard `json:"members,omitempty"`
}

type backedUpShard struct {
	Shard  Shard  `json:"shard"`
	Member Member `json:"member"`
}

// Backup shares its content with the lock.
func (l *Lock) Backup() Backup {
	b := Backup{Head: l.head}
	if l.head.Plan != nil {
		// How far the plan got will be unknown, so the checkpoints and the target have to tell.
		b.Head.Plan = nil
		return b
	}
	b.Groups = l.sortedGroups()
	for _, shard := range l.Shards() {
		b.Members = append(b.Members, backedUpShard{shard, l.Member(shard)})
	}
	return b
}

// Lock returns the lock, with all of it yet to be stored. The shards may have moved on since the backup,
// so what it says of one gives way to a checkpoint or a target that shows otherwise.
func (b Backup) Lock(epoch string) *Lock {
	members, sources := map[Shard]*Member{}, map[string]bool{}
	for _, m := range b.Members {
		members[m.Shard], sources[m.Shard.Source] = &m.Member, true
	}
	b.Head.Epoch, b.Head.Restored = epoch, slices.Sorted(maps.Keys(sources))
	l := Restore(b.Head, b.Groups, members)
	l.changed.head = true
	for _, g := range l.groups {
		l.touch(g)
	}
	for shard := range l.members {
		l.changed.members[shard] = struct{}{}
	}
	return l
}

// forgetRestored drops the shards known only from a backup of which outdated holds.
func (l *Lock) forgetRestored(outdated func(Shard) bool) {
	if len(l.head.Restored) == 0 {
		return
	}
	for _, shard := range l.Shards() {
		if slices.Contains(l.head.Restored, shard.Source) && outdated(shard) {
			l.remove(shard)
		}
	}
}

// confirmRestored holds what a backup says of a source's shards against its checkpoint.
func (l *Lock) confirmRestored(source string, entries map[schema.Name]Entry) {
	l.forgetRestored(func(shard Shard) bool {
		entry, member := entries[shard.Name], l.members[shard]
		if shard.Source != source || entry.Table == nil || member.At != entry.Passed && member.Before == entry.Table.Hash() {
			return false
		}
		return l.groupOf(shard).held() || !l.Schema(shard).Equal(entry.Table)
	})
	if slices.Contains(l.head.Restored, source) {
		l.head.Restored, l.changed.head = slices.DeleteFunc(slices.Clone(l.head.Restored), func(id string) bool { return id == source }), true
	}
}
