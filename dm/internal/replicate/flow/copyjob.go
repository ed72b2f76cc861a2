package flow

import (
	"cmp"
	"errors"
	"slices"
	"time"

	"github.com/shardmerge/dm/dm/internal/replicate/copier"
	"github.com/shardmerge/dm/dm/internal/source/binlog"
	"github.com/shardmerge/dm/dm/internal/source/snapshot"
	"github.com/shardmerge/dm/dm/internal/sql/schema"
)

// The pause after a job that failed doubles from the first to the longest.
const firstCopyPause, longestCopyPause = 200 * time.Millisecond, time.Minute

// turnPause is how long a job that has found another source at work on its table waits.
const turnPause = 500 * time.Millisecond

type jobPhase uint8

const (
	// At first a job waits for the snapshot.
	_ jobPhase = iota
	// jobGathering waits for the members to reach it.
	jobGathering
	// jobSaving waits for the checkpoint that says that rows may have been written.
	jobSaving
	jobRunning
)

type copyJob struct {
	phase   jobPhase
	members []*shard
	low     binlog.Point
	// blank says of each member whether this job is the first to write for it.
	blank []bool
	// outdated holds the members whose Copy has started again since the job was told of it.
	outdated set
}

func (c *copies) open(table *tableCopy) {
	if c.jobs >= max(c.f.Subtask.Threads, 1) || c.f.out.now.Before(table.retryAt) {
		return
	}
	members := slices.DeleteFunc(slices.Clone(table.shards), func(s *shard) bool { return s.Copy.Done || s.stop() != nil || s.Table == nil })
	if len(members) == 0 {
		return
	}
	for _, s := range members {
		s.gate = &binlog.Point{}
	}
	table.job = &copyJob{members: members, outdated: set{}}
	c.jobs++
	c.f.shards.changes++
	c.f.out.emit(OpenCopy{c.order(table)})
}

func (c *copies) order(table *tableCopy) copier.Order {
	f := c.f
	order := copier.Order{Target: table.target, Pure: f.saver.source.Pure(table.target)}
	// A table that goes missing under a failing copy is likely to be the operator's to make anew.
	order.Create = table.failures == 0 || table.job.members[0].Copy.Unprepared
	for _, s := range table.job.members {
		order.Shards = append(order.Shards, copier.Shard{Name: s.name, Table: s.Table, Columns: s.Columns, Copy: *s.Copy})
		// The changes that a copy passes over may be ones that a filter would have kept out.
		if len(f.Subtask.ExpressionFilters) > 0 || f.Rules.Ignores(s.name, []string{"delete"}, "") || f.Rules.Ignores(s.name, []string{"update"}, "") {
			order.Pure = false
		}
	}
	for _, s := range f.shards.byName {
		if s.target == table.target && s.Table != nil && s.gate == nil {
			order.Others = append(order.Others, copier.Shard{Name: s.name, Table: s.Table, Columns: s.Columns})
		}
	}
	return order
}

// inEra gives a point of the live binlog the era of the Flow's own.
func (c *copies) inEra(point binlog.Point) binlog.Point {
	point.Era = c.f.shards.head.cursor.From.Era
	return point
}

func (c *copies) opened(in CopyOpened) {
	table := c.tables[in.Target]
	// The job may have created or widened it.
	c.f.facts.changed(in.Target)
	if in.Err != nil {
		c.end(table, in.Err)
		return
	}
	table.job.phase, table.job.low = jobGathering, c.inEra(in.Low)
	for _, s := range table.job.members {
		c.moveGate(s, &table.job.low)
	}
}

func (c *copies) moveGate(s *shard, gate *binlog.Point) {
	s.gate = gate
	if state, ok := s.state.(*copying); ok && (gate == nil || state.cursor.Next.Before(*gate)) {
		c.f.shards.release(s)
	}
}

func (c *copies) advance(table *tableCopy) {
	switch job, saver := table.job, c.f.saver; {
	case job.phase == jobGathering && c.gathered(table):
		for _, s := range job.members {
			s.Copy.Begun, s.Copy.Unprepared = true, false
			job.blank, s.Copy.Blank, s.Copy.Skip = append(job.blank, s.Copy.Blank), false, false
			c.f.shards.touch(s)
		}
		job.phase = jobSaving
		saver.request(false)
	case job.phase == jobSaving && !saver.busy():
		order := c.order(table)
		for i, blank := range job.blank {
			order.Shards[i].Blank = blank
		}
		if job.phase = jobRunning; table.finished.Began.IsZero() {
			table.finished.RowsBefore = table.progress().Rows
			table.finished.Began = c.f.out.now
		}
		clear(job.outdated)
		c.f.out.emit(RunCopy{order})
	}
}

// gathered reports whether the members stand at the snapshot. One that is stopped short of it is
// left for a later job, and DDL on the way ends this one.
func (c *copies) gathered(table *tableCopy) bool {
	job, all := table.job, true
	job.members = slices.DeleteFunc(job.members, func(s *shard) bool {
		there := c.reached(s, job.low)
		if !there && s.stop() != nil && s.stateName() != Copying {
			c.moveGate(s, nil)
			return true
		}
		all = all && there
		return false
	})
	if len(job.members) == 0 || len(job.outdated) > 0 {
		c.f.out.emit(CloseCopy{table.target})
		c.end(table, nil)
		return false
	}
	return all
}

func (c *copies) stepped(target schema.Name, step copier.Step) {
	table, s := c.tables[target], c.f.shards.byName[step.Name]
	if _, outdated := table.job.outdated[s]; !outdated {
		if s.Copy.CopyProgress = step.CopyProgress; step.Done {
			s.Withheld = nil
		}
	}
	if step.Refused != nil {
		// Its changes could overwrite the very rows that it collides with.
		s.Copy.Skip, table.refusals[s] = true, step.Refused
	}
	c.f.shards.amend(s)
}

func (c *copies) ended(in CopyEnded) {
	table, cause := c.tables[in.Target], in.Err
	clear(table.refusals)
	for _, step := range in.Steps {
		c.stepped(in.Target, step)
		cause = cmp.Or(cause, step.Refused)
	}
	for _, s := range table.job.members {
		s.Copy.Until, s.Copy.End = c.inEra(in.Until), c.inEra(in.End)
	}
	c.f.facts.changed(in.Target)
	c.end(table, cause)
}

func (c *copies) end(table *tableCopy, cause error) {
	for _, s := range table.job.members {
		c.moveGate(s, nil)
	}
	table.job = nil
	c.jobs--
	c.f.shards.changes++
	if cause == nil {
		table.cause, table.failures = nil, 0
		return
	}
	if errors.Is(cause, copier.ErrBusy) {
		table.retryAt = c.f.out.now.Add(turnPause)
		return
	}
	table.retryAt = c.f.out.now.Add(min(firstCopyPause<<min(table.failures, 16), longestCopyPause))
	table.failures++
	// DDL that comes between is no trouble, unless it seems to again and again.
	if !errors.Is(cause, snapshot.ErrChanged) || table.failures > 4 {
		table.cause = cause
		c.f.out.emit(Note{Level: Trouble, Message: "a copy has failed, and is tried again", Table: table.target, Detail: cause.Error()})
	}
}
