package optimism

import (
	"maps"
	"slices"
	"strconv"
	"time"

	"github.com/shardmerge/dm/dm/internal/sql/merge"
	"github.com/shardmerge/dm/dm/internal/sql/schema"
)

// Forecast says what would become of a DDL.
type Forecast struct {
	Stage ConflictStage
	Hold  *Hold
	// Statements lists all that would then run on the target, also for the DDL of the shards that it releases.
	Statements []schema.Statement
	// Heals is set if the shard is held now, and the step would release it.
	Heals bool
	// Diverged lists the shards whose rows would have to be copied again.
	Diverged []Shard
}

// Latest returns a shard's schema after all the DDL that is known of it.
func (l *Lock) Latest(shard Shard) *schema.Table {
	g := l.groupOf(shard)
	if g.held() {
		return g.Steps[len(g.Steps)-1].After
	}
	return g.Form.Table
}

// rehearsal plays the workers and the target on a clone of a lock.
type rehearsal struct {
	*Lock
	// questions holds each shard's DDL that has yet to pass.
	questions  map[Shard]DDL
	statements []schema.Statement
}

// Forecast judges a step as the shard's next after those that are known, and changes nothing.
func (l *Lock) Forecast(shard Shard, step merge.Step) Forecast {
	r := rehearsal{Lock: l.Clone(), questions: map[Shard]DDL{}}
	for _, g := range r.activeGroups() {
		if g.held() {
			for _, held := range r.runningShards(g) {
				r.questions[held] = DDL{At: r.Member(held).At, Before: r.Schema(held), Steps: g.Steps, Ends: g.Ends}
			}
		}
	}
	r.play()
	r.statements = nil
	earlier := map[Shard]string{}
	for _, other := range r.Shards() {
		earlier[other] = r.Diverged(other)
	}
	if !r.Has(shard) {
		return Forecast{Stage: ConflictNone}
	}
	ddl, heals := r.questions[shard]
	if !heals {
		g := r.groupOf(shard)
		g.Passage, ddl = nil, DDL{At: "forecast", Before: g.Form.Table}
	}
	ddl.Steps, ddl.Ends = append(slices.Clip(ddl.Steps), step), false
	r.ask(shard, ddl)
	r.play()
	forecast := Forecast{Stage: ConflictNone, Statements: r.statements, Heals: heals}
	if _, held := r.questions[shard]; held {
		return Forecast{Stage: r.Stage(shard), Hold: r.judge().hold(r.groupOf(shard))}
	}
	for _, other := range r.Shards() {
		if r.Diverged(other) != earlier[other] {
			forecast.Diverged = append(forecast.Diverged, other)
		}
	}
	return forecast
}

func (r *rehearsal) ask(shard Shard, ddl DDL) {
	r.questions[shard] = ddl
	r.Announce(shard, ddl, time.Time{})
}

// play goes on until every shard is held or has passed all its known DDL.
func (r *rehearsal) play() {
	for moved := true; moved; {
		moved = false
		for _, shard := range slices.SortedFunc(maps.Keys(r.questions), Shard.Compare) {
			r.runPlans()
			moved = r.advance(shard) || moved
		}
	}
	r.runPlans()
}

func (r *rehearsal) runPlans() {
	for plan := r.Plan(); plan != nil; plan = r.Plan() {
		r.statements = append(r.statements, plan.Statements...)
		r.Finish(plan.Target.Table)
	}
}

func (r *rehearsal) advance(shard Shard) bool {
	ddl := r.questions[shard]
	switch {
	case r.groupOf(shard).held():
		return false
	case len(ddl.Steps) > 1:
		r.ask(shard, DDL{At: ddl.At + "+" + strconv.Itoa(len(ddl.Steps)), Before: ddl.Steps[0].After, Steps: ddl.Steps[1:], Ends: ddl.Ends})
	default:
		if delete(r.questions, shard); ddl.Ends {
			r.Leave(shard)
		}
	}
	return true
}
