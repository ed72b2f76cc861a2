package syncer

import (
	"errors"
	"time"

	"go.uber.org/zap"

	"github.com/shardmerge/dm/dm/internal/base/dmerr"
	"github.com/shardmerge/dm/dm/internal/cluster/shardwire"
	"github.com/shardmerge/dm/dm/internal/sql/merge"
	"github.com/shardmerge/dm/dm/internal/sql/schema"
)

// patience is how long every table waits for an answer about one. After that the one shard is
// stopped, and reads its rows again when the answer comes.
const patience = 200 * time.Millisecond

// rolloutEvents is how many events must lie ready for ALTERs of one target to count as a rollout.
const rolloutEvents = 32

// strategy decides how a shard's DDL reaches the target: through a lock, or directly. Its answers
// arrive on the run's channel.
type strategy interface {
	// enrol makes the run's shards known, and returns once rows may be written.
	enrol() error
	ask(s *shard, q *question)
	// leave says that a shard is gone, and list that the set of shards has changed.
	leave(s *shard)
	list()
	// send delivers what the other methods have queued.
	send() error
}

// execute is the kind of question that the worker puts to the target itself.
const execute shardwire.Kind = "execute"

type questionKey struct {
	kind shardwire.Kind
	at   string
}

// question is what a shard needs to know before it can pass a DDL.
type question struct {
	questionKey
	place  place
	text   []string
	before *schema.Table
	steps  []merge.Step
	ends   bool
	actual *schema.Table
}

type answer struct {
	shard schema.Name
	questionKey
	// held is the reason if the shard is held. With redirect, it is to ask again.
	held     string
	redirect bool
	// refused blocks the shard; failed ends the run.
	refused, failed error

	columns map[string]string
	shared  bool
	plans   int
}

// ask puts a question, and reports whether the shard may go on now. If not, it has been stopped.
func (r *run) ask(s *shard, q *question) (answer, bool, error) {
	return r.await(s, q, func() error {
		// The lock remembers only a shard's latest DDL, so the checkpoint must be past the one before.
		// It must also have heard of the shards that were dropped before this statement.
		if s.unsaved || len(r.leaving) > 0 || r.unsavedDDL && !r.inLocks() {
			if err := r.save(false); err != nil {
				return err
			}
		}
		r.strategy.ask(s, q)
		return nil
	})
}

func (r *run) await(s *shard, q *question, put func() error) (answer, bool, error) {
	if a, known := s.verdicts[q.questionKey]; known {
		return a, true, nil
	}
	if err := put(); err != nil {
		return answer{}, false, err
	}
	if r.runsAhead(s, q) {
		r.slow[s.target]++
		r.wait(s, q, "")
		return answer{}, false, nil
	}
	if err := r.strategy.send(); err != nil {
		return answer{}, false, err
	}
	timeout := time.NewTimer(patience)
	defer timeout.Stop()
	for {
		select {
		case <-r.ctx.Done():
			return answer{}, false, r.ctx.Err()
		case <-timeout.C:
			r.slow[s.target]++
			r.wait(s, q, "")
			return answer{}, false, nil
		case a := <-r.answers:
			var err error
			switch {
			case a.shard != s.name || a.questionKey != q.questionKey || a.failed != nil:
				err = errors.Join(r.onAnswer(a), r.strategy.send())
			case a.redirect:
				r.strategy.ask(s, q)
				err = r.strategy.send()
			case a.held != "":
				r.wait(s, q, a.held)
				return a, false, nil
			case a.refused != nil:
				r.block(s, q.place, q.text, a.refused)
				return a, false, nil
			default:
				s.remember(a)
				return a, true, nil
			}
			if err != nil {
				return answer{}, false, err
			}
		}
	}
}

// runsAhead reports whether an answer is not worth waiting for: it is queued behind others, or a
// rollout lies ready to be read, whose questions are cheaper asked and answered in bulk.
func (r *run) runsAhead(s *shard, q *question) bool {
	if q.kind == shardwire.Alter && s.scanned == nil && r.inLocks() && !r.env.Subtask.StrictOptimistic {
		previous := r.altered
		r.altered = s
		if previous != nil && previous != s && previous.target == s.target && len(r.head.events()) >= rolloutEvents {
			if time.Since(r.rollout) > 2*patience {
				r.rollout = time.Now()
			}
			return true
		}
	}
	return r.slow[s.target] > 0 || len(r.ddlTurns) == cap(r.ddlTurns)
}

// rollingOut reports whether more shards are about to fall behind, which is worth waiting a moment
// for rather than starting the lane again for each.
func (r *run) rollingOut() bool {
	return r.laneStale && len(r.head.events()) > 0 && time.Since(r.rollout) < patience
}

func (s *shard) remember(a answer) {
	if s.verdicts == nil {
		s.verdicts = map[questionKey]answer{}
	}
	s.verdicts[a.questionKey] = a
}

// wait stops a shard until its question is answered.
func (r *run) wait(s *shard, q *question, held string) {
	why := &stop{place: q.place, text: q.text, question: q}
	if len(q.steps) > 0 && r.inLocks() {
		why.ahead = newLookahead(s, q)
	}
	r.halt(s, why)
	r.hold(s, held)
}

func (r *run) hold(s *shard, reason string) {
	if reason == "" {
		return
	}
	if s.stop.held == "" {
		r.log.Info("a shard is held", zap.Stringer("shard", s.name), zap.String("at", s.stop.at), zap.String("why", reason))
	}
	s.stop.held, r.statusStale = reason, true
}

// onAnswer takes an answer for a shard that has stopped to wait for it.
func (r *run) onAnswer(a answer) error {
	if a.failed != nil {
		return a.failed
	}
	s := r.shards[a.shard]
	if s == nil || s.stop == nil || s.stop.question == nil || s.stop.question.questionKey != a.questionKey {
		return nil
	}
	if !s.stop.answered && s.stop.held == "" {
		r.slow[s.target]--
	}
	s.stop.answered = true
	switch {
	case a.redirect:
		r.strategy.ask(s, s.stop.question)
	case a.held != "":
		r.hold(s, a.held)
	case a.refused != nil:
		r.block(s, s.stop.place, s.stop.text, a.refused)
	default:
		s.remember(a)
		r.release(s)
	}
	return nil
}

// frozen returns why nothing may flow: in strict mode, because a shard is held.
func (r *run) frozen() error {
	if !r.env.Subtask.StrictOptimistic {
		return nil
	}
	for s := range r.stopped {
		if s.stop.held != "" {
			return dmerr.ShardDDLPaused.Wrap(errors.New(s.stop.held), "strict-optimistic-shard-mode has paused the task at a conflict of %s", s.name).
				Fix("Rule on it with `dmctl shard-ddl-lock unlock`; the task then goes on by itself.")
		}
	}
	return nil
}

func (r *run) deliver(a answer) {
	select {
	case r.answers <- a:
	case <-r.ctx.Done():
	}
}

// pass records that a shard is past a DDL, with the schema that it has from there on.
func (r *run) pass(s *shard, p place, table *schema.Table) {
	if (s.Table == nil) != (table == nil) {
		r.relist, s.newborn = true, table != nil
	}
	s.Table, s.Passed = r.shapes.Of(table), p.at
	delete(s.Likes, p.at)
	r.spent = append(r.spent, s.journaled...)
	s.writer, s.verdicts, s.journaled, s.unsaved, r.unsavedDDL = nil, nil, nil, true, true
	r.counter.statements.Add(1)
	r.touch(s)
	r.saveSoon()
}
