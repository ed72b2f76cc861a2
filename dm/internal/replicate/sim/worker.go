package sim

import (
	"cmp"
	"errors"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/shardmerge/dm/dm/internal/replicate/flow"
	"github.com/shardmerge/dm/dm/internal/sql/schema"
	"github.com/shardmerge/dm/dm/internal/target/checkpoint"
)

// worker stands for package syncer: it carries out a Flow's effects, each in steps of its own.
type worker struct {
	w *World
	*source
	ledger *ledger
	// run is nil between two runs. paused and stopped keep the next from starting.
	*run
	paused, stopped bool
	wasBlocked      bool
	// enrolments numbers the rosters.
	enrolments int
	// shown holds the shards' states as last seen, which stay in the status after a run.
	shown map[schema.Name]flow.Stopped
}

// run is all that a crash loses.
type run struct {
	flow *flow.Flow
	// streams holds the index of each one's next event, or -1 while it is closed.
	streams [2]int
	// stirred is set if there has been an input since the last Idle.
	stirred  bool
	stopping bool

	writing *round
	saving  *pending[flow.Save]
	looking *pending[flow.Look]
	probes  []*pending[flow.Probe]
	jobs    []*job
	copies  []*copyJob
	spent   []string
	// failedCopies holds why each shard's last copy failed, if it did.
	failedCopies map[schema.Name]error

	// roster names the latest enrolment. outbox goes to etcd, and inbox has come from it.
	roster string
	outbox []message
	inbox  []flow.Input
}

// pending is an effect that takes one step to happen, and another for the Flow to hear of it.
type pending[E flow.Effect] struct {
	effect  E
	outcome flow.Input
}

func newWorker(s *source) *worker {
	k := &worker{w: s.w, source: s, ledger: &ledger{}, shown: map[schema.Name]flow.Stopped{}}
	first := checkpoint.Changes{Clear: true, Source: checkpoint.Source{Head: checkpoint.At(s.end), Copied: true}, Shards: map[schema.Name]*checkpoint.Shard{}}
	for name, t := range s.tables {
		if k.w.replicates(name) {
			first.Shards[name] = &checkpoint.Shard{Table: t.def, Target: k.w.route(name)}
		}
		if k.w.replicates(name) && k.w.copying {
			first.Shards[name].Copy = &checkpoint.Copy{Reason: checkpoint.FirstCopy, Blank: true, Skip: true}
			k.w.auditLapse(s, k.w.route(name))
		}
	}
	k.w.target.ledgers[s] = k.ledger
	k.commitCheckpoint(first)
	return k
}

func (k *worker) open() {
	settings := flow.Settings{Subtask: k.w.subtask, Source: k.id, Rules: k.w.rules, Decode: k.decode}
	k.run = &run{flow: flow.New(settings, flow.Start{State: k.ledger.claim()}, k.w.now), streams: [2]int{-1, -1}, failedCopies: map[schema.Name]error{}}
}

func (k *worker) start() {
	k.open()
	k.input(flow.Begin{})
}

func (k *worker) crash() {
	k.run = nil
	clear(k.shown)
}

// halt ends the run as pause-task does: only its rows and its checkpoint are still written.
func (k *worker) halt() {
	if k.run != nil && !k.stopping {
		k.stopping, k.looking, k.probes, k.jobs, k.outbox, k.inbox = true, nil, nil, nil, nil, nil
		k.input(flow.Stop{})
	}
}

// command gives an order to the run or, if there is none, to a Flow that is made for the purpose.
func (k *worker) command(order flow.Order) {
	if k.run != nil {
		k.input(flow.Command{Order: order})
		return
	}
	k.open()
	for k.give(flow.Command{Order: order}); k.saving != nil; {
		k.commitCheckpoint(k.saving.effect.Changes)
		k.saving = nil
		k.give(flow.Saved{})
	}
	k.run = nil
}

// input gives the Flow an input, checks what it shows, and reports whether there was any effect.
func (k *worker) input(input flow.Input) bool {
	r := k.run
	_, idle := input.(flow.Idle)
	r.stirred = !idle
	effects := k.give(input)
	k.watchStates(r.flow)
	k.w.auditProgress(k, r.flow.Progress())
	return effects
}

func (k *worker) give(input flow.Input) bool {
	effects := k.flow.Step(input)
	for _, effect := range effects {
		k.begin(effect)
	}
	return len(effects) > 0
}

func (k *worker) begin(effect flow.Effect) {
	switch e := effect.(type) {
	case flow.Open:
		k.streams[e.Stream] = k.index(e.From)
	case flow.CloseLane:
		k.streams[flow.Lane] = -1
	case flow.Write:
		k.expect(k.writing == nil && k.saving == nil, "a Write")
		k.writing = &round{changes: e.Changes}
	case flow.Save:
		k.expect(k.writing == nil && k.saving == nil, "a Save")
		k.saving = &pending[flow.Save]{effect: frozen(e)}
	case flow.Look:
		k.expect(k.looking == nil, "a Look")
		k.looking = &pending[flow.Look]{effect: e}
	case flow.Probe:
		k.probes = append(k.probes, &pending[flow.Probe]{effect: e})
	case flow.Enrol:
		k.enrolments++
		k.roster, k.inbox = strconv.Itoa(k.enrolments), nil
		k.outbox = append(k.outbox, message{source: k.id, run: k.roster, roster: &e})
	case flow.Ask:
		k.ask(e)
	case flow.Execute:
		k.jobs = append(k.jobs, &job{Execute: e})
	case flow.OpenCopy:
		k.copies = append(k.copies, &copyJob{Order: e.Order})
	case flow.RunCopy:
		k.runCopy(e.Order)
	case flow.CloseCopy:
		k.closeCopy(e.Target)
	case flow.Cancel:
		k.jobs = slices.DeleteFunc(k.jobs, func(j *job) bool { return j.Job == e.Job })
	case flow.Forget:
		k.spent = append(k.spent, e.IDs...)
	case flow.Note:
		if strings.Contains(e.Message, "panic") {
			k.w.violate(contract, "%s: %s", e.Message, e.Detail)
		}
	case flow.Reply:
		k.w.audit.reply = &e
		if e.Err != nil {
			k.w.logf("refused: %s", brief(firstLine(e.Err)))
		}
	case flow.Done:
		k.run = nil
	case flow.List:
		// Only a stock master reads it.
	default:
		k.w.violate(contract, "the model does not know the effect %T", e)
	}
}

func (k *worker) expect(alone bool, what string) {
	if !alone {
		k.w.violate(contract, "%s begins while another effect is under way", what)
	}
}

// frozen copies a checkpoint, as the driver does by turning it into SQL at once.
func frozen(e flow.Save) flow.Save {
	e.Source.Databases, e.Source.Repairs = maps.Clone(e.Source.Databases), maps.Clone(e.Source.Repairs)
	e.Source.Strays = maps.Clone(e.Source.Strays)
	for _, shard := range e.Shards {
		if shard != nil && shard.Copy != nil {
			shard.Copy = new(*shard.Copy)
		}
		if shard != nil && shard.Cursor != nil {
			shard.Cursor = new(*shard.Cursor)
		}
		if shard != nil {
			shard.Applied, shard.Likes = slices.Clone(shard.Applied), maps.Clone(shard.Likes)
		}
	}
	return e
}

func (k *worker) ask(e flow.Ask) {
	if k.roster == "" {
		return
	}
	if len(e.Question.Steps) > 0 && slices.Contains(k.w.stock, k.id) {
		e.Question.Steps, e.Question.Ends = e.Question.Steps[:1], false
	}
	k.outbox = append(k.outbox, message{source: k.id, run: k.roster, ask: &e})
}

func (k *worker) send() {
	for _, m := range k.outbox {
		k.w.master.put(m)
	}
	k.outbox = nil
}

// deliver queues what the master has put for an enrolment.
func (k *worker) deliver(run string, input flow.Input) {
	if k.run != nil && k.roster == run {
		k.inbox = append(k.inbox, input)
	}
}

func (k *worker) hear() {
	input := k.inbox[0]
	k.inbox = k.inbox[1:]
	k.input(input)
}

func (k *worker) canRead(stream flow.Stream) bool {
	head, lane := k.flow.Reads()
	next := k.streams[stream]
	return next >= 0 && next < len(k.binlog) && [...]bool{flow.Head: head, flow.Lane: lane}[stream]
}

func (k *worker) read(stream flow.Stream) {
	e := k.binlog[k.streams[stream]]
	if stream == flow.Lane && e.Txn.Point().File < k.kept {
		k.streams[stream] = -1
		k.input(flow.LaneLost{Err: errors.New("the binlog is purged")})
		return
	}
	k.streams[stream]++
	ready := len(k.binlog) - k.streams[stream]
	if k.w.busy {
		ready *= 32
	}
	k.input(&flow.Event{Event: e.Event, Stream: stream, Ready: ready})
}

// fenced ends the run if the master has revoked its right to write.
func (k *worker) fenced() bool {
	if k.ledger.revoked {
		k.crash()
	}
	return k.ledger.revoked
}

func (k *worker) save() {
	switch p := k.saving; {
	case p.outcome != nil:
		k.saving = nil
		k.input(p.outcome)
	case !k.fenced():
		k.commitCheckpoint(p.effect.Changes)
		p.outcome = flow.Saved{}
	}
}

func (k *worker) commitCheckpoint(changes checkpoint.Changes) {
	k.ledger.save(changes)
	k.w.auditCheckpoint(k.source, changes)
}

func (k *worker) look() {
	switch p := k.looking; {
	case p.outcome != nil:
		k.looking = nil
		k.input(p.outcome)
	case p.effect.Subject == flow.SourceCollation:
		p.outcome = flow.Found{Collation: Defaults.Collation, Exists: true}
	case p.effect.Subject == flow.SourceTable:
		p.outcome = k.recall(p.effect.Name, p.effect.At)
	default:
		p.outcome = k.w.target.look(k.source, p.effect)
	}
}

func (k *worker) probe() {
	if p := k.probes[0]; p.outcome == nil {
		p.outcome = k.w.target.probe(p.effect)
	} else {
		k.probes = k.probes[1:]
		k.input(p.outcome)
	}
}

// watchStates notes each shard's change of state.
func (k *worker) watchStates(f *flow.Flow) {
	for _, name := range k.names {
		was, is := k.shown[name], f.Describe(name)
		was.State = cmp.Or(was.State, flow.Flowing)
		if k.shown[name] = is; was.State == is.State {
			continue
		}
		switch label := k.w.label(k.shard(name)); {
		case is.State == flow.Blocked:
			k.wasBlocked = true
			k.w.logf("%s: blocked: %s", label, brief(firstLine(is.Cause)))
		case k.w.states:
			k.w.logf("%s: %s", label, is.State)
		}
		if f == k.w.audit.watched[k] {
			k.w.audit.transitions[Transition{was.State, is.State}]++
		}
	}
	k.w.audit.watched[k] = f
}
