package shardddl

import (
	"cmp"
	"errors"
	"maps"
	"slices"
	"time"

	"github.com/shardmerge/dm/dm/internal/base/dmerr"
	"github.com/shardmerge/dm/dm/internal/base/guard"
	"github.com/shardmerge/dm/dm/internal/cluster/shardwire"
	"github.com/shardmerge/dm/dm/pb"
	"github.com/shardmerge/dm/dm/pkg/shardddl/optimism"
)

// fault is a panic in a lock. The lock then decides nothing until a worker of its task starts again:
// shards with a DDL are held, and the others flow.
type fault struct {
	cause error
	since time.Time
}

// change works on a lock and has its effects stored. It reports whether the work was done.
func (c *coordinator) change(l *lock, work func()) bool {
	c.touched[l] = struct{}{}
	return c.consult(l, work)
}

// consult works on a lock unless it has a fault, and reports whether the work was done.
func (c *coordinator) consult(l *lock, work func()) bool {
	if l.fault != nil {
		return false
	}
	err := guard.Call(c.Logger, func() error { work(); return nil })
	if err == nil {
		return true
	}
	l.stopPlan()
	l.fault = &fault{cause: errors.New(dmerr.From(err).Message), since: now()}
	// The panic may have left half a decision in memory.
	c.broken = errors.Join(c.broken, c.reloadLock(l))
	for _, q := range l.questions {
		c.holdAtFault(l, *q)
	}
	return false
}

func (l *lock) faultError() error {
	if l.fault == nil {
		return nil
	}
	return dmerr.Panic.Wrap(l.fault.cause, "lock %s has judged no DDL since %s", l.ID(), l.fault.since.Format(time.RFC3339)).
		Fix("Report it with the stack in the master's log. `dmctl resume-task %s` tries again; if the error comes back, "+
			"pass the DDL over with `binlog skip` or put another in its place with `binlog replace`.", optimism.ShellWord(l.task.name))
}

// holdAtFault keeps a question for when the lock works again, and tells our worker to wait.
func (c *coordinator) holdAtFault(l *lock, q question) {
	if l.questions[q.Shard()] = &q; q.Question == nil || q.Question.Kind == shardwire.Leave {
		return
	}
	op := newOperation(q.Task, q.Target(), q.Shard(), optimism.ConflictSkipWaitRedirect)
	op.Message, op.Answer = l.faultError().Error(), &shardwire.Answer{Run: q.Question.Run, Kind: q.Question.Kind, At: q.Question.At}
	c.writes.Put(shardwire.OperationKey(q.Task, q.Source, q.Shard().Name), op)
}

// retryFaults lets a task's locks decide again. Their questions wait for resume, like any that came
// during an enrolment.
func (c *coordinator) retryFaults(t *task) {
	for _, l := range t.locks {
		if l.fault == nil {
			continue
		}
		for shard, q := range l.questions {
			if s := t.sources[shard.Source]; s != nil && s.deferred[shard.Name].Info == nil {
				s.deferred[shard.Name] = *q
			}
		}
		l.fault = nil
		c.change(l, func() { l.SetSources(t.describeSources()) })
	}
}

// heldAtFault describes the shards of one source, or of all, that wait for a lock with a fault.
func (l *lock) heldAtFault(source string) []*pb.HeldShard {
	var held []*pb.HeldShard
	for _, shard := range slices.SortedFunc(maps.Keys(l.questions), optimism.Shard.Compare) {
		q := l.questions[shard]
		asked := cmp.Or(q.Question, &shardwire.Question{})
		if source != "" && shard.Source != source || asked.Kind == shardwire.Leave {
			continue
		}
		held = append(held, &pb.HeldShard{
			Shard: shard.String(), Source: shard.Source, Database: shard.Schema, Table: shard.Table, LockID: l.ID(),
			Stage: string(optimism.ConflictSkipWaitRedirect), DDLs: q.DDLs, Since: l.fault.since.Format(time.RFC3339), Position: asked.At,
			Reason: l.faultError().Error(), WaitingFor: "resume-task", Commands: []string{l.resumeCommand()},
		})
	}
	return held
}

func (l *lock) resumeCommand() string { return "dmctl resume-task " + optimism.ShellWord(l.task.name) }
