package testcluster

import (
	"context"
	"sync"
	"testing"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/shardmerge/dm/dm/internal/replicate/unit"
	"github.com/shardmerge/dm/dm/pb"
)

// Unit is a unit that moves no data.
type Unit struct {
	unit.Env
	// Closed closes with the unit.
	Closed chan struct{}
	worker *Worker
}

// Run is one call of a unit's Run.
type Run struct {
	Unit *Unit
	// Result makes the call return what is sent on it.
	Result chan error
	// Ended closes when the call returns.
	Ended chan struct{}
	// Last is the result of checking the unit's fence as the call was interrupted.
	Last error
	// Busy keeps an interrupted call from returning for as long as the test holds it.
	Busy sync.Mutex
}

func (w *Worker) newUnit(env unit.Env) unit.Unit {
	w.panicIn("New")
	return &Unit{Env: env, Closed: make(chan struct{}), worker: w}
}

// PanicIn makes the units' method of that name panic, or their making for "New", until it is called again.
func (w *Worker) PanicIn(method string) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.panics = method
}

func (w *Worker) panicIn(method string) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.panics == method {
		panic("bug in " + method)
	}
}

// HangStatus makes the units' Status block, whatever its context says, until the test ends.
func (w *Worker) HangStatus(t testing.TB) {
	w.mu.Lock()
	defer w.mu.Unlock()
	frozen := make(chan struct{})
	w.frozen = frozen
	t.Cleanup(func() { close(frozen) })
}

// Run registers a metric, as a real unit may each time, and waits to be told its result.
func (u *Unit) Run(ctx context.Context) error {
	u.worker.panicIn("Run")
	u.Metrics.MustRegister(prometheus.NewGauge(prometheus.GaugeOpts{Name: "puppet_running", Help: "Set by every run."}))
	run := &Run{Unit: u, Result: make(chan error, 1), Ended: make(chan struct{})}
	defer close(run.Ended)
	u.worker.Runs <- run
	select {
	case err := <-run.Result:
		return err
	case <-ctx.Done():
		run.Busy.Lock()
		defer run.Busy.Unlock()
		flush, cancel := context.WithTimeout(context.Background(), flushTimeout)
		defer cancel()
		run.Last = u.Store.Check(flush)
		return ctx.Err()
	}
}

// Status reports a sync unit that has caught up.
func (u *Unit) Status(context.Context) *pb.SubTaskStatus {
	u.worker.panicIn("Status")
	u.worker.mu.Lock()
	frozen := u.worker.frozen
	u.worker.mu.Unlock()
	if frozen != nil {
		<-frozen
	}
	return &pb.SubTaskStatus{Unit: pb.UnitType_Sync, Status: &pb.SubTaskStatus_Sync{Sync: &pb.SyncStatus{Synced: true}}}
}

// HandleError echoes the position.
func (u *Unit) HandleError(_ context.Context, request *pb.HandleWorkerErrorRequest) (string, error) {
	u.worker.panicIn("HandleError")
	return request.BinlogPos, nil
}

// EndDivergence has nothing to end.
func (u *Unit) EndDivergence(context.Context, *pb.EndDivergenceRequest) error { return nil }

// OperateSchema echoes the source and the table.
func (u *Unit) OperateSchema(_ context.Context, request *pb.OperateWorkerSchemaRequest) (string, error) {
	return request.Source + " " + request.Table, nil
}

// Close closes Closed.
func (u *Unit) Close() {
	close(u.Closed)
	u.worker.panicIn("Close")
}
