package shardddl

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/shardmerge/dm/dm/internal/base/dmerr"
	"github.com/shardmerge/dm/dm/internal/base/guard"
	"github.com/shardmerge/dm/dm/internal/cluster/shardwire"
	"github.com/shardmerge/dm/dm/internal/cluster/store"
	"github.com/shardmerge/dm/dm/internal/config"
	"github.com/shardmerge/dm/dm/internal/sql/schema"
	"github.com/shardmerge/dm/dm/pkg/shardddl/optimism"
)

const sweepInterval = time.Second

// coordinator is the state of one reading of etcd. Only the goroutine of serve touches it.
type coordinator struct {
	Options
	ctx        context.Context
	openTarget func(*config.Subtask) target
	tasks      map[string]*task

	// loaded is set once the stored state has been read.
	loaded  bool
	touched map[*lock]struct{}
	writes  store.Batch
	parts   parts
	// broken is why the state has to be read again.
	broken error
	// stored holds what is to happen once the pending writes are in etcd.
	stored []func()

	results chan func() error
	jobs    sync.WaitGroup
}

// task is a task in a shard mode. It outlives stop-task for the sake of its locks.
type task struct {
	name    string
	sources map[string]*source
	locks   map[schema.Name]*lock
	// config and target are nil while the task is stopped.
	config *config.Subtask
	target target
	// regrouped is set while the locks have not been told of a change of sources.
	regrouped bool
}

// source is a source on which a task exists.
type source struct {
	id string
	// run is that of our worker's roster, and listed is what a stock worker has instead.
	run    string
	listed map[schema.Name]schema.Name

	enrolled bool
	// cancelEnrolment is set while the targets of a new list of shards are being read.
	cancelEnrolment context.CancelFunc
	receiptDue      bool
	deferred        map[schema.Name]question
	waking          bool
	// revoked is set if the next enrolment is of the master's own making, not the operator's.
	revoked bool
}

func (s *source) stock() bool { return s.listed != nil }

type lock struct {
	*optimism.Lock
	task *task
	// questions holds the info of each shard that has not had its last answer.
	questions map[optimism.Shard]*question
	// answered holds the shards of our workers whose last answer is still in etcd.
	answered     map[optimism.Shard]struct{}
	storedGroups map[int]struct{}
	runner       *runner
	fault        *fault
}

func (o *Optimist) serve(ctx context.Context) error {
	ctx, cancel := context.WithCancel(clientv3.WithRequireLeader(ctx))
	c := &coordinator{
		Options: o.options, ctx: ctx, openTarget: o.openTarget,
		tasks: map[string]*task{}, touched: map[*lock]struct{}{}, parts: parts{}, results: make(chan func() error),
	}
	defer func() {
		cancel()
		c.jobs.Wait()
		for _, t := range c.tasks {
			t.closeTarget()
		}
	}()
	revision, err := c.load()
	if err != nil {
		return err
	}
	c.loaded = true
	// One watch, so that a subtask, its list of shards and their DDL arrive in the order written.
	events := c.Store.Client.Watch(ctx, store.OptimismPrefix,
		clientv3.WithRange(clientv3.GetPrefixRangeEnd(shardwire.RosterPrefix)), clientv3.WithRev(revision+1))
	sweep := time.NewTicker(sweepInterval)
	defer sweep.Stop()
	for err = c.flush(); err == nil; {
		select {
		case <-ctx.Done():
			return ctx.Err()
		case reply, open := <-events:
			err = c.receive(reply, open)
		case result := <-c.results:
			err = result()
		case <-sweep.C:
			c.sweep()
		case call := <-o.calls:
			refusal := guard.Call(c.Logger, func() error { return call.work(c) })
			err = guard.Call(c.Logger, c.flush)
			call.done <- errors.Join(refusal, err)
		}
		if err == nil {
			err = c.flush()
		}
	}
	return err
}

func (c *coordinator) receive(reply clientv3.WatchResponse, open bool) error {
	if !open {
		return errors.New("the etcd watch ended")
	}
	if err := reply.Err(); err != nil {
		return fmt.Errorf("watching etcd: %w", err)
	}
	for i, event := range reply.Events {
		if i > 0 && event.Kv.ModRevision != reply.Events[i-1].Kv.ModRevision {
			c.regroup()
		}
		if err := c.onEvent(event); err != nil {
			return err
		}
	}
	c.regroup()
	return nil
}

// spawn runs slow work aside. What the work returns is then run with the state, unless ctx has ended.
func (c *coordinator) spawn(ctx context.Context, work func() func() error) {
	c.jobs.Go(func() {
		var result func() error
		if err := guard.Call(c.Logger, func() error { result = work(); return nil }); err != nil {
			result = func() error { return err }
		}
		select {
		case c.results <- func() error {
			if ctx.Err() != nil {
				return nil
			}
			return result()
		}:
		case <-ctx.Done():
		}
	})
}

func (c *coordinator) task(name string) *task {
	if c.tasks[name] == nil {
		c.tasks[name] = &task{name: name, sources: map[string]*source{}, locks: map[schema.Name]*lock{}}
	}
	return c.tasks[name]
}

// source returns nil unless the task exists on the source and is in a shard mode.
func (c *coordinator) source(task, id string) *source {
	if t := c.tasks[task]; t != nil {
		return t.sources[id]
	}
	return nil
}

func (t *task) add(state *optimism.Lock) *lock {
	l := &lock{
		Lock: state, task: t, questions: map[optimism.Shard]*question{},
		answered: map[optimism.Shard]struct{}{}, storedGroups: map[int]struct{}{},
	}
	t.locks[state.Head().Table] = l
	return l
}

// newEpoch keeps a lock's DDL apart, in the journal, from that of an earlier lock on its table.
func newEpoch() string { return strconv.FormatInt(time.Now().UnixNano(), 36) }

func (c *coordinator) newLock(t *task, table schema.Name, actual *schema.Table) *lock {
	l := t.add(optimism.NewLock(t.name, table, actual, t.config.ShardMode == config.ShardPessimistic, newEpoch()))
	c.change(l, func() { l.SetSources(t.describeSources()) })
	return l
}

func (t *task) describeSources() optimism.Sources {
	sources := optimism.Sources{Running: map[string]bool{}, Stock: map[string]bool{}}
	for _, id := range slices.Sorted(maps.Keys(t.sources)) {
		sources.Running[id] = true
		if !t.sources[id].enrolled {
			sources.Awaited = append(sources.Awaited, id)
		}
		if t.sources[id].stock() {
			sources.Stock[id] = true
		}
	}
	return sources
}

func (c *coordinator) sourcesChanged(t *task) {
	sources := t.describeSources()
	t.regrouped = false
	for _, l := range t.locks {
		c.change(l, func() { l.SetSources(sources) })
	}
}

// enrolling reports whether the task of a lock is having a source's shards enrolled, from a target
// that answers.
func (c *coordinator) enrolling(lockID string) bool {
	for _, t := range c.tasks {
		for _, s := range t.sources {
			if s.cancelEnrolment != nil && strings.HasPrefix(lockID, t.name+"-") && t.target.Trouble() == nil {
				return true
			}
		}
	}
	return false
}

func (t *task) closeTarget() {
	if t.target != nil {
		t.target.Close()
	}
	t.config, t.target = nil, nil
}

// runningLocks lists the locks of a task that is not stopped, or of all such tasks, by name.
func (c *coordinator) runningLocks(task string) []*lock {
	var locks []*lock
	for _, t := range c.tasks {
		if len(t.sources) > 0 && (task == "" || task == t.name) {
			locks = slices.AppendSeq(locks, maps.Values(t.locks))
		}
	}
	slices.SortFunc(locks, func(a, b *lock) int { return strings.Compare(a.ID(), b.ID()) })
	return locks
}

func (c *coordinator) findLock(id string) (*lock, error) {
	var listed []string
	for _, l := range c.runningLocks("") {
		if l.ID() == id {
			return l, nil
		}
		if l.Holds() {
			listed = append(listed, l.ID())
		}
	}
	remedy := "No lock holds a shard now; a stopped task has to be started first. `dmctl shard-ddl-lock` lists the locks."
	if len(listed) > 0 {
		remedy = "Quote the ID, whose backticks a shell would run. The locks that hold a shard are " + strings.Join(listed, ", ") + "."
	}
	return nil, dmerr.LockNotFound.New("there is no lock %s", id).Fix("%s", remedy)
}
