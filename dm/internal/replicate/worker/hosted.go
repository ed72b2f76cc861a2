package worker

import (
	"context"
	"encoding/json"
	"sync"
	"time"

	"github.com/shardmerge/dm/dm/internal/base/dmerr"
	"github.com/shardmerge/dm/dm/internal/base/guard"
	"github.com/shardmerge/dm/dm/internal/base/metrics"
	"github.com/shardmerge/dm/dm/internal/base/security"
	"github.com/shardmerge/dm/dm/internal/cluster/store"
	"github.com/shardmerge/dm/dm/internal/config"
	"github.com/shardmerge/dm/dm/internal/replicate/unit"
	"github.com/shardmerge/dm/dm/internal/source/binlog"
	"github.com/shardmerge/dm/dm/pb"
)

// closeTimeout is how long a closing unit's calls get to notice that they are cancelled.
const closeTimeout = 5 * time.Second

// configs holds the stored texts from which a unit is made, and the relay log, if any, that it reads.
type configs struct {
	subtask, source, args string
	relay                 binlog.Relay
}

// hosted is a unit with what has to end when it closes.
type hosted struct {
	unit.Unit
	configs configs
	scope   *metrics.Scope
	open    context.Context
	cancel  context.CancelFunc
	calls   sync.WaitGroup
}

// configure makes sure that the unit is one made from c. A unit whose configuration is unchanged
// is kept, along with what the operator has told it through the binlog commands.
func (s *subtask) configure(c configs) error {
	if s.hosted != nil && s.hosted.configs == c {
		return nil
	}
	s.host(nil)
	return guard.Call(s.logger, func() error { return s.open(c) })
}

func (s *subtask) open(c configs) error {
	env, err := s.environment(c)
	if err != nil {
		return err
	}
	h := &hosted{configs: c, scope: s.metrics.Open(s.labels())}
	defer func() {
		if h.Unit == nil {
			h.scope.Close()
		}
	}()
	env.Metrics = h.scope
	h.Unit = s.factory(env)
	h.open, h.cancel = context.WithCancel(s.life)
	s.host(h)
	return nil
}

func (s *subtask) environment(c configs) (unit.Env, error) {
	env := unit.Env{Store: s.store, Worker: s.grant.worker, Logger: s.logger, Connected: s.connected, Relay: c.relay}
	env.ColumnMaps = func(ctx context.Context) ([]*pb.ColumnMap, error) { return s.columnMaps(ctx, s.grant.task) }
	if c.source == "" {
		return env, store.NoSource(s.grant.source)
	}
	var err error
	if env.Source, err = config.DecodeSource(c.source); err != nil {
		return env, err
	}
	if env.Subtask, err = config.DecodeSubtask(c.subtask); err != nil {
		return env, err
	}
	if c.args != "" {
		var args store.TaskArgs
		if err := json.Unmarshal([]byte(c.args), &args); err != nil {
			return env, store.Corrupt(store.TaskArgsKey(s.grant.source, s.grant.task), err)
		}
		env.StartTime = args.StartTime
	}
	source, subtask := env.Source, env.Subtask
	source.From.Password = security.Decrypt(s.secretKey, source.From.Password)
	subtask.To.Password = security.Decrypt(s.secretKey, subtask.To.Password)
	subtask.From, subtask.Flavor, subtask.ServerID, subtask.EnableGTID = source.From, source.Flavor, source.ServerID, source.EnableGTID
	return env, subtask.Unsupported()
}

// host closes the present unit, if any, and puts next in its place.
func (s *subtask) host(next *hosted) {
	s.mu.Lock()
	previous := s.hosted
	s.hosted = next
	s.mu.Unlock()
	if previous == nil {
		return
	}
	previous.cancel()
	if !waitFor(&previous.calls, closeTimeout) {
		s.logger.Warn("closing the subtask while a call on it hangs")
	}
	_ = guard.Call(s.logger, func() error { // A panic is logged, and the unit is gone either way.
		previous.Close()
		return nil
	})
	previous.scope.Close()
}

// call runs f on the unit, which stays open meanwhile.
func (s *subtask) call(ctx context.Context, f func(context.Context, unit.Unit) error) error {
	s.mu.Lock()
	h := s.hosted
	if h != nil {
		h.calls.Add(1)
	}
	s.mu.Unlock()
	if h == nil {
		return dmerr.BadRequest.New("task %q is not set up on source %q", s.grant.task, s.grant.source).
			Fix("Run `query-status %s` for the reason.", s.grant.task)
	}
	defer h.calls.Done()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(h.open, cancel)()
	return guard.Call(s.logger, func() error { return f(ctx, h.Unit) })
}
