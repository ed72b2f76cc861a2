package flow

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"github.com/shardmerge/dm/dm/internal/config"
	"github.com/shardmerge/dm/dm/internal/replicate/copier"
	"github.com/shardmerge/dm/dm/internal/source/binlog"
	"github.com/shardmerge/dm/dm/internal/sql/schema"
	"github.com/shardmerge/dm/dm/internal/target/checkpoint"
)

// copies gives the shards that have a Copy their jobs, one at a time for each target.
//
// While a job has a shard, a gate keeps the shard's changes from the target: at first all of them,
// then those from the snapshot on. So the job finds the target as it should be at the snapshot, and
// overwrites nothing newer. Afterwards the shard reads what it has missed.
type copies struct {
	f      *Flow
	tables map[schema.Name]*tableCopy
	jobs   int
	// suspected lists the targets whose resync waits for a search. The status surveys too, where no effect can begin.
	suspected []schema.Name
	// seen is the shardSet's count of changes when tables was last brought up to date.
	seen int
	// shown is the status as of the count in shownAt.
	shown     Copies
	shownAt   int
	shownTime time.Time
}

// tableCopy is the copy of the source's shards of one target.
type tableCopy struct {
	target schema.Name
	// shards holds those that have a Copy, by name.
	shards   []*shard
	estimate int64
	job      *copyJob

	// cause is why the last job failed, and refusals why it failed for single shards.
	cause    error
	refusals map[*shard]error
	failures int
	retryAt  time.Time

	// finished sums up the shards that are through.
	finished copier.Progress
	ended    time.Time
}

func byTarget(a, b *tableCopy) int { return a.target.Compare(b.target) }

func newCopies(f *Flow) *copies {
	c := &copies{f: f, tables: map[schema.Name]*tableCopy{}}
	for _, s := range f.shards.byName {
		// After a failover, where the snapshot lay cannot be told.
		if s.Copy != nil && s.Copy.Done && s.Copy.End != c.inEra(s.Copy.End) {
			c.restart(s)
		}
	}
	return c
}

// copiesTables reports whether the target is to have the rows that a table had before the task knew it.
func (f *Flow) copiesTables() bool {
	return f.Subtask.Mode == config.ModeAll && f.saver.source.Started == ""
}

// arrive has a table copied that comes into the task with rows.
func (c *copies) arrive(s *shard) {
	if c.f.copiesTables() {
		s.Copy = &checkpoint.Copy{Reason: checkpoint.Added, Since: c.f.out.now.UTC(), Skip: true}
		c.restart(s)
	}
}

// inherit hands a renamed table's copy, and what is known of its target, to its new name.
func (c *copies) inherit(from, to *shard, at binlog.Point) {
	if !c.f.saver.source.Pure(from.target) && !to.merged {
		c.f.stray(to.target)
	}
	if from.Copy != nil {
		to.Copy = new(*from.Copy)
		// The last readings may have been of a table that took the old name.
		to.Copy.Gap = to.Copy.Gap || to.Copy.Begun && (!to.Copy.Done || at.Before(to.Copy.End))
		c.passed(to, at)
	}
}

func (c *copies) tend() {
	f := c.f
	if f.phase != running {
		return
	}
	c.survey()
	for _, target := range c.suspected {
		f.dates.probe(target)
	}
	var due []*tableCopy
	for _, table := range c.tables {
		if len(table.shards) > 0 || table.job != nil {
			due = append(due, table)
		}
	}
	// Small tables go first, so that most tables flow soon.
	slices.SortFunc(due, func(a, b *tableCopy) int {
		return cmp.Or(cmp.Compare(a.estimate, b.estimate), byTarget(a, b))
	})
	for _, table := range due {
		switch {
		case table.job != nil:
			c.advance(table)
		case f.aside == nil:
			c.clearWay(table)
			c.open(table)
		}
	}
	c.survey()
}

// survey starts the resync of shards that have diverged, and sorts those that have a Copy by target.
func (c *copies) survey() {
	t := c.f.shards
	if c.seen == t.changes {
		return
	}
	for _, table := range c.tables {
		table.shards, table.estimate = table.shards[:0], 0
	}
	c.suspected = c.suspected[:0]
	for _, s := range t.byName {
		switch {
		case s.Table == nil && s.Vacated == nil:
			s.Copy = nil
		case s.Diverged != nil && s.Diverged.OnlyWith != 0 && s.Table != nil:
			c.suspected = append(c.suspected, s.target)
		case s.Diverged != nil && !s.Diverged.Resynced && s.Table != nil:
			c.begin(s, checkpoint.Mending)
		}
		// The copy of a table whose name stands empty waits for a table that may never come.
		if s.Copy != nil && s.Table != nil {
			table := c.tableOf(s)
			table.shards, table.estimate = append(table.shards, s), table.estimate+s.Copy.Estimate
		}
	}
	for _, table := range c.tables {
		slices.SortFunc(table.shards, byName)
	}
	slices.SortFunc(c.suspected, schema.Name.Compare)
	c.seen = t.changes
}

func (c *copies) tableOf(s *shard) *tableCopy {
	table := c.tables[s.target]
	if table == nil || !table.ended.IsZero() {
		table = &tableCopy{target: s.target, refusals: map[*shard]error{}}
		c.tables[s.target] = table
	}
	return table
}

// begin has a shard compared with its target from the start, whatever has been done so far.
func (c *copies) begin(s *shard, reason checkpoint.CopyReason) {
	if s.Copy == nil {
		s.Copy = &checkpoint.Copy{Reason: reason, Since: c.f.out.now.UTC()}
	}
	s.Copy.Contested = s.Copy.Contested || len(s.Withheld) > 0
	if s.Diverged != nil {
		divergence := *s.Diverged
		divergence.Resynced, divergence.Miscomputed, divergence.OnlyWith = true, false, 0
		s.Diverged, s.Copy.Gap = &divergence, true
	}
	c.restart(s)
}

func (c *copies) restart(s *shard) {
	if !s.Copy.Blank {
		s.Copy.Restart()
	}
	if table := c.tables[s.target]; table != nil && table.job != nil && s.gate != nil {
		table.job.outdated[s] = struct{}{}
	}
	c.f.shards.amend(s)
}

// passed takes note of a DDL. The snapshot does not cover DDL, so one that may have run while the
// shard was read puts the whole copy in doubt.
func (c *copies) passed(s *shard, at binlog.Point) {
	if s.Copy != nil && (!s.Copy.Done || at.Before(s.Copy.End)) {
		c.restart(s)
	}
}

// clearWay ends the copies that are through, and frees the shards whose trouble a copy ends.
func (c *copies) clearWay(table *tableCopy) {
	t := c.f.shards
	var lost []schema.Name
	for _, s := range table.shards {
		work := s.Copy
		state, isBlocked := s.state.(*blocked)
		switch {
		case work.Done && c.reached(s, work.End):
			c.finish(table, s)
		case isBlocked && state.unreadable && (work.Requested || work.Blank):
			lost = append(lost, s.name)
		case isBlocked && !state.unreadable && len(state.text) == 0 && work.Compare && !work.Done:
			// The snapshot has the outcome of the row that blocks it, and of all that follow.
			work.Skip, work.Contested = true, work.Contested || state.collision != nil
			work.Restart()
			t.release(s)
		}
	}
	if len(lost) > 0 {
		c.f.out.emit(Rejoin{Shards: lost})
	}
	if table.shards = slices.DeleteFunc(table.shards, func(s *shard) bool { return s.Copy == nil }); len(table.shards) == 0 {
		table.ended = c.f.out.now
	}
}

// reached reports whether the target has all that it gets of a shard's changes before a point.
func (c *copies) reached(s *shard, point binlog.Point) bool {
	t := c.f.shards
	return s.unapplied == 0 && !cmp.Or(t.cursorOf(s), &t.head.cursor).Next.Before(point)
}

func (c *copies) finish(table *tableCopy, s *shard) {
	work, now := s.Copy, c.f.out.now.UTC()
	switch {
	case s.Diverged != nil && !s.Diverged.Resynced:
	case work.Gap && work.Extra > work.Retired:
		s.Diverged = &checkpoint.Divergence{
			Reason:   "after changes were missed, " + s.target.String() + " has rows that no shard has; they may be deleted rows, or those of a shard that has left the task",
			Position: position(c.f.shards.head.cursor.From.File, c.f.shards.head.cursor.From.Offset), Since: now, Resynced: true, Extra: true,
		}
	case work.Miscomputed != "":
		s.Diverged = nil
		c.f.shards.miscomputed(s, work.Miscomputed, c.f.shards.headPosition())
	default:
		s.Diverged = nil
	}
	count(&table.finished, work)
	s.Copy = nil
	c.f.shards.amend(s)
	note := Note{Message: "a copy is complete", Table: s.name, Detail: string(work.Reason) + ": " + work.Tally.String()}
	if work.Updated+work.Deleted > 0 {
		note.Kept = Losses
	}
	c.f.out.emit(note)
}

// resync obeys an operator's, or another copy's, request.
func (c *copies) resync(order Resync) {
	var lost []schema.Name
	for _, s := range slices.SortedFunc(maps.Values(c.f.shards.byName), byName) {
		if !s.known() || order.Target != (schema.Name{}) && s.target != order.Target {
			continue
		}
		if at := s.stop(); at != nil && !order.Lacking && at.cursor.Next.File < order.OldestFile {
			lost = append(lost, s.name)
		}
		if s.Table == nil {
			continue
		}
		if order.Lacking {
			c.begin(s, checkpoint.Lacking)
			s.Copy.Contested, s.Copy.Gap = s.Copy.Contested || order.Contested, s.Copy.Gap || order.Gap
			continue
		}
		c.begin(s, checkpoint.Requested)
		if s.Copy.Requested, s.Copy.Guarded = true, false; order.DeleteExtra {
			s.Copy.DeleteExtra, s.Copy.KeepRetired = true, order.KeepRetired
		}
		table := c.tableOf(s)
		table.failures, table.retryAt = 0, time.Time{}
	}
	if len(lost) > 0 {
		c.f.out.emit(Rejoin{Shards: lost})
	}
}

// stray notes that a shard's target may have rows which no live shard has.
func (f *Flow) stray(target schema.Name) { f.saver.source.Strays.Add(target, schema.Name{}) }
