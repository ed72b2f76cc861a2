// Package harness runs real clusters between real databases, and sees them only from outside: through
// dmctl, SQL and etcd. One suite can therefore judge our programs, stock's, or any mix.
//
// The programs come from the checkout's bin/, unless DM_MASTER, DM_WORKER, DMCTL or TIDB_SERVER
// names another. Whatever goes wrong ends the run through T.Fatalf, and everything that a run
// started is stopped when it ends.
package harness

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"slices"
	"syscall"
	"time"
)

// T is the part of testing.TB that the harness uses. Outside a test, Run provides one.
type T interface {
	Helper()
	Logf(format string, args ...any)
	Fatalf(format string, args ...any)
	Failed() bool
	Cleanup(func())
	Context() context.Context
}

// Run gives a program that is not a test its T. It returns the failure, if any, after cleaning up;
// the log is printed only then. Ctrl-C cancels the context. As in a test, only body's own goroutine may fail.
func Run(body func(T)) (err error) {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	r := &run{ctx: ctx}
	r.attempt(func() { body(r) })
	for _, cleanup := range slices.Backward(r.cleanups) {
		r.attempt(cleanup)
	}
	if ctx.Err() != nil {
		return errors.New("interrupted")
	}
	if r.Failed() {
		_, _ = os.Stderr.Write(r.log)
	}
	return r.failure
}

type run struct {
	ctx      context.Context
	cleanups []func()
	log      []byte
	failure  error
}

func (r *run) attempt(step func()) {
	defer func() {
		if cause := recover(); cause != nil && cause != r {
			panic(cause)
		}
	}()
	step()
}

func (r *run) Helper()                         {}
func (r *run) Logf(format string, args ...any) { r.log = fmt.Appendf(r.log, format+"\n", args...) }
func (r *run) Failed() bool                    { return r.failure != nil }
func (r *run) Cleanup(cleanup func())          { r.cleanups = append(r.cleanups, cleanup) }
func (r *run) Context() context.Context        { return r.ctx }

func (r *run) Fatalf(format string, args ...any) {
	r.failure = errors.Join(r.failure, fmt.Errorf(format, args...))
	panic(r)
}

// Patience is how long any wait may last. DM_TEST_PATIENCE overrides it, with a duration such as 20s.
var Patience = func() time.Duration {
	text := os.Getenv("DM_TEST_PATIENCE")
	if text == "" {
		return 90 * time.Second
	}
	patience, err := time.ParseDuration(text)
	if err != nil {
		panic(fmt.Sprintf("DM_TEST_PATIENCE: %v", err))
	}
	return patience
}()

// Eventually polls until check returns nil. After Patience it fails with check's last error.
// It polls at a tenth of the time waited so far, so it overshoots a wait by about that much.
func Eventually(t T, what string, check func() error) {
	t.Helper()
	for start := time.Now(); ; {
		err := check()
		if err == nil {
			return
		}
		waited := time.Since(start)
		if waited > Patience {
			t.Fatalf("waited %s for %s: %v", Patience, what, err)
		}
		select {
		case <-t.Context().Done():
			t.Fatalf("interrupted while waiting for %s", what)
		case <-time.After(min(5*time.Millisecond+waited/10, 500*time.Millisecond)):
		}
	}
}

func must(t T, err error) {
	t.Helper()
	if err != nil {
		t.Fatalf("%v", err)
	}
}
