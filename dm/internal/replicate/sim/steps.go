package sim

import (
	"slices"
	"strings"
	"time"

	"github.com/shardmerge/dm/dm/internal/replicate/flow"
)

// A tick is most of a Flow's patience with one answer. A wait outlasts every timer that it has.
const (
	tick = 120 * time.Millisecond
	wait = time.Minute
)

// step is one indivisible piece of work. A script names a worker's as s0.head.
type step struct {
	name string
	// ready and take get a nil worker for a step of the master.
	ready func(*World, *worker) bool
	take  func(*World, *worker)
}

func ofRun(name string, ready func(*worker) bool, take func(*worker)) step {
	return step{name, func(_ *World, k *worker) bool { return k.run != nil && ready(k) }, func(_ *World, k *worker) { take(k) }}
}

// The steps, in the order in which a drain prefers them. It takes none of the clock's.
var (
	masterSteps = []step{
		{"master", func(w *World, _ *worker) bool { return len(w.master.inbox)+len(w.master.writes) > 0 }, func(w *World, _ *worker) { w.master.work() }},
		{"plan", func(w *World, _ *worker) bool { return w.master.planned() != nil }, func(w *World, _ *worker) { w.master.runPlan(w.master.planned()) }},
	}
	workerSteps = []step{
		{"start", func(_ *World, k *worker) bool { return k.run == nil && !k.paused && !k.stopped }, func(_ *World, k *worker) { k.start() }},
		ofRun("send", func(k *worker) bool { return len(k.outbox) > 0 && !k.stopping }, (*worker).send),
		ofRun("hear", func(k *worker) bool { return len(k.inbox) > 0 && !k.stopping }, (*worker).hear),
		ofRun("write", func(k *worker) bool { return k.writing != nil }, (*worker).write),
		ofRun("save", func(k *worker) bool { return k.saving != nil }, (*worker).save),
		ofRun("look", func(k *worker) bool { return k.looking != nil }, (*worker).look),
		ofRun("probe", func(k *worker) bool { return len(k.probes) > 0 }, (*worker).probe),
		ofRun("ddl", func(k *worker) bool { return len(k.jobs) > 0 }, func(k *worker) { k.runJob(false) }),
		ofRun("overtake", func(k *worker) bool { return len(k.jobs) > 1 }, func(k *worker) { k.runJob(true) }),
		ofRun("copy", func(k *worker) bool { return k.readyCopy() != nil }, (*worker).copy),
		ofRun("forget", func(k *worker) bool { return len(k.spent) > 0 }, (*worker).forget),
		ofRun("idle", func(k *worker) bool { return k.stirred }, func(k *worker) { k.input(flow.Idle{}) }),
		ofRun("lane", func(k *worker) bool { return k.canRead(flow.Lane) }, func(k *worker) { k.read(flow.Lane) }),
		ofRun("head", func(k *worker) bool { return k.canRead(flow.Head) }, func(k *worker) { k.read(flow.Head) }),
	}
	clockSteps = []step{
		ofRun("tick", func(*worker) bool { return true }, func(k *worker) { k.pass(tick) }),
		ofRun("wait", func(*worker) bool { return true }, func(k *worker) { k.pass(wait) }),
	}
	allSteps = slices.Concat(masterSteps, workerSteps, clockSteps)
)

// pass lets time pass, and reports whether that had any effect.
func (k *worker) pass(time time.Duration) bool {
	k.w.now = k.w.now.Add(time)
	return k.input(flow.Tick{Now: k.w.now})
}

// takeStep takes a step by its name, and reports whether it was ready.
func (w *World) takeStep(name string) bool {
	var k *worker
	steps := masterSteps
	if id, rest, found := strings.Cut(name, "."); found {
		if k, name, steps = w.worker(id), rest, allSteps[len(masterSteps):]; k == nil {
			return false
		}
	}
	at := slices.IndexFunc(steps, func(s step) bool { return s.name == name })
	return at >= 0 && w.take(steps[at], k)
}

func (w *World) take(s step, k *worker) bool {
	ready := s.ready(w, k)
	if ready {
		s.take(w, k)
		w.check()
	}
	return ready
}

func (w *World) takeFirst(steps []step, k *worker) bool {
	return slices.ContainsFunc(steps, func(s step) bool { return !slices.Contains(w.stalled, s.name) && w.take(s, k) })
}

const restlessSteps = 20000

// hurry lets the master and some workers do all that they can without time passing.
func (w *World) hurry(workers ...*worker) {
	for steps := 0; w.takeFirst(masterSteps, nil) || slices.ContainsFunc(workers, func(k *worker) bool { return w.takeFirst(workerSteps, k) }); steps++ {
		if steps > restlessSteps {
			w.fail(everyWait, "the workers and the master never come to rest")
		}
	}
}

// drain lets all happen that can without an operator, and checks what must hold then.
func (w *World) drain() {
	// A Flow sets a timer at one tick, and acts on it at a later one.
	for quiet, rounds := 0, 0; quiet < 2; rounds++ {
		// A copy that the target refuses is tried again for ever.
		if w.hurry(w.workers...); rounds > 6 && slices.ContainsFunc(w.workers, (*worker).copyFails) {
			break
		}
		quiet++
		for _, k := range w.workers {
			if k.run != nil && k.pass(wait) {
				quiet = 0
			}
		}
		// A Flow whose lane is stalled saves its progress again and again.
		if w.check(); len(w.stalled) > 0 && rounds > 4 {
			return
		} else if rounds > 100 {
			w.fail(everyWait, "the workers never come to rest")
		}
	}
	if len(w.stalled) == 0 {
		w.auditRest()
	}
}
