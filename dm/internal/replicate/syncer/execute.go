package syncer

import (
	"errors"
	"strings"
	"sync"

	"github.com/shardmerge/dm/dm/internal/base/dmerr"
	"github.com/shardmerge/dm/dm/internal/target/journal"
)

// ddlConcurrency bounds the connections that slow DDL on many tables takes up.
const ddlConcurrency = 8

// execute runs statements on the target for a shard's DDL, once, and reports whether they have run.
// step tells apart the uses within one DDL.
func (r *run) execute(s *shard, p place, step string, statements ...journal.Statement) (bool, error) {
	q := &question{questionKey: questionKey{execute, p.at + " " + step}, place: p}
	for _, statement := range statements {
		q.text = append(q.text, statement.SQL)
	}
	_, ran, err := r.await(s, q, func() error {
		if err := r.saveDDL(); err != nil {
			return err
		}
		r.runAside(s, q, &sync.Mutex{}, func() ([]journal.Statement, error) { return statements, nil })
		return nil
	})
	for _, statement := range statements {
		for _, name := range statement.Touches {
			delete(r.targets, name)
		}
	}
	return ran, err
}

// runAside plans statements and runs them through the journal while it has the turn, and
// answers the question with the outcome.
func (r *run) runAside(s *shard, q *question, turn sync.Locker, plan func() ([]journal.Statement, error)) {
	id := r.journalID(q.place, strings.TrimPrefix(q.at, eventOf(q.place.at)), q.kind, s.name)
	s.journaled = append(s.journaled, id)
	a := answer{shard: s.name, questionKey: q.questionKey, plans: unknownPlans}
	r.jobs.Go(func() {
		turn.Lock()
		r.ddlTurns <- struct{}{}
		statements, err := plan()
		if err == nil {
			err = r.journal.Run(r.ctx, id, statements)
		}
		<-r.ddlTurns
		turn.Unlock()
		if refusal := (*journal.Refusal)(nil); errors.As(err, &refusal) {
			a.refused = dmerr.DDLRefused.Wrap(refusal.Err, "the target refused %s", refusal.SQL).
				Fix("Repair the target and run resume-task; or pass the DDL over with `binlog skip`, or put another in its place with `binlog replace`.")
		} else if dmerr.DDLRefused.Has(err) {
			a.refused = err
		} else {
			a.failed = err
		}
		r.deliver(a)
	})
}
