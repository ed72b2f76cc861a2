package worker

import (
	"cmp"
	"context"
	"errors"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"go.etcd.io/etcd/api/v3/mvccpb"
	"go.uber.org/zap"

	"github.com/shardmerge/dm/dm/internal/base/dmerr"
	"github.com/shardmerge/dm/dm/internal/base/guard"
	"github.com/shardmerge/dm/dm/internal/base/metrics"
	"github.com/shardmerge/dm/dm/internal/cluster/rpc"
	"github.com/shardmerge/dm/dm/internal/cluster/store"
	"github.com/shardmerge/dm/dm/internal/db/dbconn"
	"github.com/shardmerge/dm/dm/internal/replicate/unit"
	"github.com/shardmerge/dm/dm/pb"
)

const (
	minRetryPause = 100 * time.Millisecond
	maxRetryPause = 3 * time.Second
	// recoveryTime is how long a retry has to last, once connected, to count as a success.
	recoveryTime = 4 * time.Second
)

// order is one put of a subtask's stage key, with the configurations as they were then.
type order struct {
	stage   *mvccpb.KeyValue
	configs configs
}

// state is how far a subtask has come with an order.
type state struct {
	order *mvccpb.KeyValue
	stage pb.Stage
	// err is why the subtask has paused or, in stage Running, why it is being retried.
	err error
	// connected is when the run under way reached its databases, or zero.
	connected time.Time
	// since and last are when the first and the last of the failures in a row occurred.
	since, last time.Time
}

func (s state) recovered() bool {
	return !s.connected.IsZero() && time.Since(s.connected) > recoveryTime
}

// subtask runs one unit as its orders say.
type subtask struct {
	grant      grant
	store      store.Fenced
	secretKey  []byte
	factory    unit.Factory
	columnMaps func(ctx context.Context, task string) ([]*pb.ColumnMap, error)
	metrics    *metrics.Set
	logger     *zap.Logger
	retries    prometheus.Counter

	life    context.Context
	stop    context.CancelFunc
	closed  chan struct{}
	ordered chan struct{}

	mu        sync.Mutex
	latest    order
	interrupt context.CancelFunc
	state     state
	hosted    *hosted
	// validator is nil if the subtask has none.
	validator *validator
}

// command passes on an order, unless it is known already.
func (s *subtask) command(o order) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.latest.stage != nil && s.latest.stage.ModRevision == o.stage.ModRevision {
		return
	}
	s.latest = o
	if s.interrupt != nil {
		s.interrupt()
	}
	s.signal()
}

// serve obeys orders until the subtask's life ends.
func (s *subtask) serve() {
	defer s.exportMetrics().Close()
	defer s.host(nil)
	for {
		select {
		case <-s.life.Done():
			s.logger.Info("subtask stopped")
			return
		case <-s.ordered:
		}
		ctx, cancel := context.WithCancel(s.life)
		s.mu.Lock()
		o, before := s.latest, s.state
		s.interrupt = cancel
		s.mu.Unlock()
		if o.stage != before.order && ctx.Err() == nil {
			s.obey(ctx, o, before)
		}
		cancel()
	}
}

func (s *subtask) obey(ctx context.Context, o order, before state) {
	stage, err := store.Decode[store.Stage](o.stage)
	if err == nil {
		err = s.configure(o.configs)
	}
	if err == nil && stage.Expect == pb.Stage_Running {
		s.logger.Info("subtask running")
		if err = s.run(ctx, o); ctx.Err() != nil {
			return
		}
	}
	after := state{order: o.stage, stage: pb.Stage_Paused, err: err}
	switch {
	case err != nil:
		s.logger.Error("subtask paused by an error", zap.Error(err))
	case stage.Expect == pb.Stage_Running || before.stage == pb.Stage_Finished:
		s.logger.Info("subtask finished")
		after.stage = pb.Stage_Finished
	case before.stage == pb.Stage_Paused:
		after.err = before.err
	default:
		s.logger.Info("subtask paused")
	}
	s.set(after)
}

// run calls the unit until it finishes, fails for good or is interrupted.
func (s *subtask) run(ctx context.Context, o order) error {
	var pause time.Duration
	s.set(state{order: o.stage, stage: pb.Stage_Running})
	for {
		err := dbconn.LoginFirst(s.runOnce(ctx))
		if ctx.Err() != nil && err != nil && !errors.Is(err, context.Canceled) {
			s.logger.Warn("subtask did not stop cleanly; it resumes from its last saved progress", zap.Error(err))
		}
		if ctx.Err() != nil || !transient(err) {
			return err
		}
		if first := s.failed(err); first {
			pause = 0
		}
		s.logger.Warn("subtask failed; trying again", zap.Duration("in", pause), zap.Error(err))
		s.retries.Inc()
		if !rpc.Pause(ctx, pause) {
			return nil
		}
		pause = min(max(2*pause, minRetryPause), maxRetryPause)
	}
}

// failed records an error that will be retried, and reports whether it is the first in a row.
func (s *subtask) failed(err error) (first bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if first = s.state.err == nil || s.state.recovered(); first {
		s.state.since = time.Now()
	}
	s.state.err, s.state.last, s.state.connected = err, time.Now(), time.Time{}
	return first
}

func (s *subtask) connected() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.state.connected = time.Now()
}

// runOnce replaces a unit that has panicked, whose state is anybody's guess, by one that can take
// the operator's repair.
func (s *subtask) runOnce(ctx context.Context) error {
	h := s.hosted
	running, cancel := context.WithCancel(ctx)
	err := guard.Call(s.logger, func() error { return h.Run(running) })
	cancel()
	if dmerr.Panic.Has(err) {
		s.host(nil)
		return cmp.Or(s.configure(h.configs), err)
	}
	return err
}

func transient(err error) bool {
	if err == nil || dmerr.Panic.Has(err) {
		return false
	}
	for cause := err; cause != nil; cause = errors.Unwrap(cause) {
		if dmerr.Fenced.Has(cause) {
			return true
		}
	}
	return dbconn.Transient(err) || store.Transient(err)
}

func (s *subtask) set(next state) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.state = next
}

// current returns the state, with a stage such as Pausing while an order is not yet carried out.
func (s *subtask) current() state {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.life.Err() != nil {
		return state{stage: pb.Stage_Stopping}
	}
	if s.state.order == nil {
		return state{stage: pb.Stage_New}
	}
	if s.state.order == s.latest.stage {
		return s.state
	}
	if stage, _ := store.Decode[store.Stage](s.latest.stage); stage.Expect == pb.Stage_Running {
		return state{stage: pb.Stage_Resuming}
	}
	return state{stage: pb.Stage_Pausing}
}

func (s *subtask) labels() prometheus.Labels {
	return prometheus.Labels{"task": s.grant.task, "source": s.grant.source}
}

func (s *subtask) exportMetrics() *metrics.Scope {
	s.retries = prometheus.NewCounter(prometheus.CounterOpts{
		Name: "dm_worker_subtask_retries_total", Help: "Runs of the subtask that failed and were tried again.",
	})
	scope := s.metrics.Open(s.labels())
	scope.MustRegister(s.retries, prometheus.NewGaugeFunc(prometheus.GaugeOpts{
		Name: "dm_worker_subtask_stage", Help: "Stage of the subtask: 2 running, 3 paused, 5 finished, others in between.",
	}, func() float64 { return float64(s.current().stage) }))
	scope.MustRegister(prometheus.NewGaugeFunc(prometheus.GaugeOpts{
		Name: "dm_worker_validator_wrong_rows", Help: "Rows that the validator has reported, and that are neither mended nor ignored.",
	}, func() float64 { return float64(s.wrongRows()) }))
	return scope
}

// retryFailed obeys the last order again if an error has paused the subtask, as stock DM does
// after a binlog command. A subtask that the operator has paused stays so.
func (s *subtask) retryFailed() {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.state.order == s.latest.stage && s.state.stage == pb.Stage_Paused && s.state.err != nil {
		again := *s.latest.stage
		s.latest.stage = &again
		s.signal()
	}
}

func (s *subtask) signal() {
	select {
	case s.ordered <- struct{}{}:
	default:
	}
}
