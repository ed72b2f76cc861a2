package syncer

import (
	"context"
	"errors"
	"time"

	"github.com/shardmerge/dm/dm/internal/base/dmerr"
	"github.com/shardmerge/dm/dm/internal/replicate/flow"
)

// commandPatience is how long an operator's command waits for the target to store it.
const commandPatience = 10 * time.Second

// command is an operator's order on its way to the run.
type command struct {
	order flow.Order
	reply chan flow.Reply
}

// replies holds, by ID, where the replies go that a Flow owes.
type replies map[int]chan flow.Reply

func (r replies) await(c command) flow.Command {
	id := 0
	for r[id] != nil {
		id++
	}
	r[id] = c.reply
	return flow.Command{ID: id, Order: c.order}
}

func (r replies) send(reply flow.Reply) {
	r[reply.ID] <- reply
	delete(r, reply.ID)
}

func (r replies) abandon(cause error) {
	for id := range r {
		r.send(flow.Reply{ID: id, Err: notStored(cause)})
	}
}

func notStored(cause error) error {
	return dmerr.Target.Wrap(cause, "the target has not confirmed that it stored the command").
		Fix("query-status shows what the target says. Once it takes writes, repeat the command unless it has had its effect.")
}

// command gives an order to the run under way or, if there is none, to a Flow that is made for the
// purpose. So it works alike on a running, a held and a paused task, and survives a crash.
func (s *Syncer) command(ctx context.Context, links Links, order flow.Order) (string, error) {
	ctx, cancel := context.WithTimeoutCause(ctx, commandPatience, errors.New("no answer within "+commandPatience.String()))
	defer cancel()
	c := command{order: order, reply: make(chan flow.Reply, 1)}
	select {
	case s.commands <- c:
	case s.turn <- struct{}{}:
		err := s.obeyAlone(ctx, links, c)
		if <-s.turn; err != nil {
			return "", err
		}
	case <-ctx.Done():
	}
	select {
	case reply := <-c.reply:
		return reply.Text, reply.Err
	case <-ctx.Done():
		return "", notStored(context.Cause(ctx))
	}
}

// obeyAlone needs no run: a Flow that has not begun asks for nothing but checkpoints.
func (s *Syncer) obeyAlone(ctx context.Context, links Links, c command) error {
	applier, state, err := s.claim(ctx, links)
	if err != nil {
		return err
	}
	if state == nil {
		return s.notStarted()
	}
	f := flow.New(s.settings(links), flow.Start{State: state}, time.Now())
	for input := flow.Input(flow.Command{Order: c.order}); input != nil; {
		effects := f.Step(input)
		input = nil
		for _, effect := range effects {
			switch e := effect.(type) {
			case flow.Save:
				if err := applier.Commit(ctx, s.tables.Statements(e.Changes)); err != nil {
					return err
				}
				input = flow.Saved{}
			case flow.Note:
				s.history.note(e)
			case flow.Reply:
				c.reply <- e
			}
		}
	}
	s.history.flush()
	// The stopped shards stay in the status as the last run left them.
	shown := *s.shown.Load()
	shown.Diverged = f.Progress().Diverged
	s.shown.Store(&shown)
	return nil
}
