package syncer

import (
	"sync"

	"github.com/shardmerge/dm/dm/internal/base/dmerr"
	"github.com/shardmerge/dm/dm/internal/cluster/shardwire"
	"github.com/shardmerge/dm/dm/internal/db/dbconn"
	"github.com/shardmerge/dm/dm/internal/sql/merge"
	"github.com/shardmerge/dm/dm/internal/sql/schema"
	"github.com/shardmerge/dm/dm/internal/target/journal"
)

// passOn is the strategy of a task without a shard mode: every DDL goes to the target at once.
type passOn struct {
	*run
	// turns keeps two tables that are routed to one target from changing it at the same time.
	turns map[schema.Name]*sync.Mutex
}

func newPassOn(r *run) *passOn { return &passOn{run: r, turns: map[schema.Name]*sync.Mutex{}} }

func (p *passOn) enrol() error { return nil }
func (p *passOn) leave(*shard) {}
func (p *passOn) list()        {}
func (p *passOn) send() error  { return nil }

func (p *passOn) ask(s *shard, q *question) {
	if q.kind != shardwire.Alter {
		a := answer{shard: s.name, questionKey: q.questionKey, plans: unknownPlans}
		p.jobs.Go(func() { p.deliver(a) })
		return
	}
	if p.turns[s.target] == nil {
		p.turns[s.target] = &sync.Mutex{}
	}
	turn, target, before, step := p.turns[s.target], s.target, q.before, q.steps[0]
	p.runAside(s, q, turn, func() ([]journal.Statement, error) {
		actual, err := dbconn.ReadTable(p.ctx, p.Target, target)
		if err != nil {
			return nil, err
		}
		return follow(target, actual, before, step)
	})
}

// follow returns the statements that make a step's changes on the target table. What the target has
// already is left out, so a change that the operator has made by hand is not made again.
func follow(name schema.Name, actual, before *schema.Table, step merge.Step) ([]journal.Statement, error) {
	if actual == nil {
		actual = before
	}
	target := merge.NewTarget(actual)
	trial := merge.NewTrial(target, nil)
	next, err := trial.Force(trial.Advance(trial.Adopt(before, nil), step))
	if err != nil {
		return nil, dmerr.DDLRefused.Wrap(err, "the DDL cannot run on %s", name).
			Fix("Repair the target and run resume-task, or pass the DDL over with `binlog skip`.")
	}
	return journal.Altering(name, target.Statements(name, next, step.Session)), nil
}
