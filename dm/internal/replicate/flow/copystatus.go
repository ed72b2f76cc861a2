package flow

import (
	"maps"
	"slices"
	"time"

	"github.com/shardmerge/dm/dm/internal/replicate/copier"
	"github.com/shardmerge/dm/dm/internal/target/checkpoint"
)

// copyMemory is how long the status shows what a resync has done.
const copyMemory = time.Hour

// Copies is what the status shows of copies and resyncs.
type Copies struct {
	Tables []copier.Progress
	// Unfinished counts the tables that are not through, and First says that some are in the task's first copy.
	Unfinished int
	First      bool
	// Requested says that an operator has asked for one of them.
	Requested bool
	// Refused holds the shards whose rows do not flow until their copy succeeds.
	Refused []Stopped
}

func count(p *copier.Progress, work *checkpoint.Copy) {
	if p.Reason == "" || work.Since.Before(p.Since) {
		p.Reason, p.Since = work.Reason, work.Since
	}
	p.Rows, p.Bytes = p.Rows+work.Rows, p.Bytes+work.Bytes
	if p.Add(work.Tally); work.Done {
		p.Estimate += work.Rows
	} else {
		p.Estimate += work.Estimate
	}
}

func (t *tableCopy) progress() copier.Progress {
	p, held := t.finished, false
	for _, s := range t.shards {
		if s.Copy != nil {
			count(&p, s.Copy)
			held = held || s.stateName() == Held || s.stateName() == Blocked
		}
	}
	switch p.Target, p.Cause, p.Failures = t.target, t.cause, t.failures; {
	case len(t.shards) == 0:
		p.State, p.Cause = copier.Finished, nil
	case t.cause != nil:
		p.State = copier.Failing
	case held && t.job == nil:
		p.State = copier.Held
	case t.job != nil || !p.Began.IsZero():
		p.State = copier.Copying
	default:
		p.State = copier.Waiting
	}
	return p
}

func (c *copies) describe() (all Copies) {
	for _, table := range slices.SortedFunc(maps.Values(c.tables), byTarget) {
		if len(table.shards) == 0 && table.job == nil && (table.finished.Reason == "" || c.f.out.now.Sub(table.ended) > copyMemory) {
			delete(c.tables, table.target)
			continue
		}
		all.Tables, all.Unfinished = append(all.Tables, table.progress()), all.Unfinished+min(len(table.shards), 1)
		for _, s := range table.shards {
			all.First, all.Requested = all.First || s.Copy.Reason == checkpoint.FirstCopy, all.Requested || s.Copy.Requested
			cause := table.refusals[s]
			if len(table.refusals) == 0 && s.Copy.Skip {
				cause = table.cause
			}
			if cause != nil {
				all.Refused = append(all.Refused, Stopped{Name: s.name, State: Blocked, Since: s.Copy.Since, Cause: cause})
			}
		}
	}
	if !all.First {
		all.Tables = slices.DeleteFunc(all.Tables, func(p copier.Progress) bool { return p.Reason == checkpoint.FirstCopy })
	}
	return all
}

// progress is cheap while nothing changes.
func (c *copies) progress() Copies {
	c.survey()
	if now := c.f.out.now; c.shownAt != c.seen || len(c.tables) > 0 && now.Sub(c.shownTime) > time.Minute {
		c.shown, c.shownAt, c.shownTime = c.describe(), c.seen, now
	}
	return c.shown
}
