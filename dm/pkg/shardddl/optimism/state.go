package optimism

import (
	"maps"
	"slices"
	"time"

	"github.com/shardmerge/dm/dm/internal/sql/merge"
	"github.com/shardmerge/dm/dm/internal/sql/schema"
)

// Head is the part of a lock that concerns all its shards. Head, Group and Member are stored as
// JSON, and together are the whole lock.
type Head struct {
	Task        string        `json:"task"`
	Table       schema.Name   `json:"table"`
	Pessimistic bool          `json:"pessimistic,omitempty"`
	Epoch       string        `json:"epoch"`
	Target      *merge.Target `json:"target"`
	// Shared is set once the target has had two shards: its rows are then no one shard's to drop.
	Shared    bool     `json:"shared,omitempty"`
	NextGroup int      `json:"next-group"`
	Plans     int      `json:"plans,omitempty"`
	Plan      *Plan    `json:"plan,omitempty"`
	History   []Ruling `json:"history,omitempty"`
	// Restored lists the sources whose shards are known only from a backup.
	Restored []string `json:"restored,omitempty"`
}

// Group is a state that shards share. Deciding for a group rewrites the group, not its shards.
type Group struct {
	ID int `json:"id"`
	// Form is nil while the shards' creation is held.
	Form *merge.Form `json:"form"`
	// Passage holds, after an agreement, the form that the shards' rows have now and those that their
	// next DDLs lead to, short of Form. Those DDLs have been judged already.
	Passage []*merge.Form `json:"passage,omitempty"`
	// Diverged says why the shards' rows on the target last came to differ from the upstream's.
	Diverged string `json:"diverged,omitempty"`
	// Steps holds the DDL before which the shards stand, and then those known to follow.
	Steps []merge.Step `json:"steps,omitempty"`
	Ends  bool         `json:"ends,omitempty"`
	Since time.Time    `json:"since,omitzero"`
	// Stage is a held stage, ConflictResolved until the shards have replayed their DDL, or empty.
	Stage ConflictStage `json:"stage,omitempty"`
	// Ruling is what released the shards, if an operator did.
	Ruling Action `json:"ruling,omitempty"`
	// Refusal is the target's last error for this DDL, and Refused lists the statements that it has
	// refused. With Stuck, they are not tried again unasked.
	Refusal string   `json:"refusal,omitempty"`
	Refused []string `json:"refused,omitempty"`
	Stuck   bool     `json:"stuck,omitempty"`

	shards   map[Shard]struct{}
	bySource map[string]int
	key      string
}

func (g *Group) held() bool { return len(g.Steps) > 0 }

// flowing returns the form of the rows that the shards write now.
func (g *Group) flowing() *merge.Form {
	if len(g.Passage) > 0 {
		return g.Passage[0]
	}
	return g.Form
}

func (g *Group) sortedShards() []Shard { return slices.SortedFunc(maps.Keys(g.shards), Shard.Compare) }

// Member is one shard's place in the lock, and its latest DDL.
type Member struct {
	Group  int       `json:"group"`
	At     string    `json:"at,omitempty"`
	Global string    `json:"global,omitempty"`
	DDLs   []string  `json:"ddls,omitempty"`
	Since  time.Time `json:"since,omitzero"`
	// Before is the hash of the shard's schema before that DDL.
	Before string `json:"before,omitempty"`
	// Origin is that DDL's, if its columns cannot be traced back by name.
	Origin []int `json:"origin,omitempty"`
	// Ruling is what that DDL is answered from, if an operator ruled on it.
	Ruling Action `json:"ruling,omitempty"`
	Past   Past   `json:"past,omitzero"`
	// Later is what the shard has come to know while a plan for its group runs. It counts if that fails.
	Later *Lookahead `json:"later,omitempty"`
}

// isAt reports whether a DDL is the member's latest, which a failover may have given another position.
func (m *Member) isAt(ddl DDL) bool {
	if m.Global == "" || ddl.Global == "" {
		return m.At == ddl.At
	}
	// MariaDB may give a lost transaction's GTID to another.
	return m.Global == ddl.Global && (m.At == ddl.At || slices.Equal(m.DDLs, ddl.Text))
}

// Lookahead is what is known to follow a held DDL.
type Lookahead struct {
	Steps []merge.Step `json:"steps,omitempty"`
	Ends  bool         `json:"ends,omitempty"`
}

// Effects is what a caller must store and send. A nil Group or Member is one to delete.
type Effects struct {
	Head    *Head
	Groups  map[int]*Group
	Members map[Shard]*Member
	// Answers lists the shards that are to be told their Stage.
	Answers []Shard
}

type changes struct {
	head    bool
	groups  map[int]struct{}
	members map[Shard]struct{}
	answers map[Shard]struct{}
}

func noChanges() changes {
	return changes{groups: map[int]struct{}{}, members: map[Shard]struct{}{}, answers: map[Shard]struct{}{}}
}

func (c *changes) answer(shard Shard) { c.answers[shard] = struct{}{} }

func (c *changes) answerAll(g *Group) { maps.Copy(c.answers, g.shards) }

// Effects returns what has changed since the last call. It is valid until the lock next changes.
func (l *Lock) Effects() Effects {
	e := Effects{Groups: map[int]*Group{}, Members: map[Shard]*Member{}}
	if l.changed.head {
		e.Head = &l.head
	}
	for id := range l.changed.groups {
		e.Groups[id] = l.groups[id]
	}
	for shard := range l.changed.members {
		e.Members[shard] = l.members[shard]
	}
	e.Answers = slices.SortedFunc(maps.Keys(l.changed.answers), Shard.Compare)
	l.changed = noChanges()
	return e
}

// Clone returns a lock of the same state, on which to try what would happen.
func (l *Lock) Clone() *Lock {
	head := l.head
	head.History = slices.Clone(head.History)
	var groups []*Group
	for _, g := range l.groups {
		copied := *g
		groups = append(groups, &copied)
	}
	// A Member is replaced, never changed.
	clone := Restore(head, groups, l.members)
	clone.sources, clone.unsettled, clone.disputed = l.sources, l.unsettled, l.disputed
	return clone
}

// Restore rebuilds a lock from what was stored. It decides nothing until SetSources is called.
func Restore(head Head, groups []*Group, members map[Shard]*Member) *Lock {
	l := &Lock{head: head, groups: map[int]*Group{}, members: map[Shard]*Member{}, changed: noChanges()}
	for _, g := range groups {
		g.shards, g.bySource = map[Shard]struct{}{}, map[string]int{}
		l.groups[g.ID] = g
		l.head.NextGroup = max(l.head.NextGroup, g.ID+1)
	}
	for shard, member := range members {
		if g := l.groups[member.Group]; g != nil {
			l.members[shard] = member
			g.shards[shard] = struct{}{}
			g.bySource[shard.Source]++
		} else {
			l.changed.members[shard] = struct{}{}
		}
	}
	// An earlier release stored a large join in several transactions, which may have been cut short.
	for _, g := range groups {
		if len(g.shards) == 0 {
			delete(l.groups, g.ID)
			l.changed.groups[g.ID] = struct{}{}
		}
	}
	l.reindex()
	return l
}
