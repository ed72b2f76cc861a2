package optimism

import (
	"cmp"
	"slices"

	"github.com/shardmerge/dm/dm/internal/sql/merge"
	"github.com/shardmerge/dm/dm/internal/sql/schema"
)

// judge looks for held groups that can go on unaided. It changes nothing that is stored.
type judge struct {
	*Lock
	groups []*Group
}

// hearing is the outcome of letting some groups take their step together.
type hearing struct {
	trial     *merge.Trial
	moves     []merge.Move
	target    *merge.Target
	contested []merge.Facet
}

func (j judge) newTrial() *merge.Trial {
	trial := merge.NewTrial(j.head.Target, formsOf(j.groups))
	for _, g := range j.groups {
		if g.Form != nil {
			trial.Expect(g.outlook())
		}
	}
	return trial
}

func stepOf(trial *merge.Trial, g *Group) merge.Move {
	if g.Form == nil {
		return trial.Enter(g.Steps[0].After)
	}
	return trial.Advance(g.Form, g.Steps[0])
}

// knownForms lists the groups' forms, and then those that their held DDL leads to.
func (j judge) knownForms() []*merge.Form {
	forms, trial := formsOf(j.groups), j.newTrial()
	for _, g := range j.groups {
		if g.held() && g.Form != nil {
			forms = append(forms, stepOf(trial, g).Form)
		}
	}
	return forms
}

func (j judge) without(some []*Group) []*Group {
	return slices.DeleteFunc(slices.Clone(j.groups), func(g *Group) bool { return slices.Contains(some, g) })
}

func (j judge) hear(movers ...*Group) hearing {
	trial := j.newTrial()
	moves := make([]merge.Move, len(movers))
	for i, g := range movers {
		moves[i] = stepOf(trial, g)
	}
	return j.hearMoves(trial, movers, moves)
}

func (j judge) hearMoves(trial *merge.Trial, movers []*Group, moves []merge.Move) hearing {
	h := hearing{trial: trial, moves: moves}
	forms := formsOf(j.without(movers))
	h.target, h.contested = trial.Resolve(forms, moves...)
	// The shards of a stopped source hold nobody, but the target keeps serving them if it can.
	if stopped := j.stoppedForms(); len(stopped) > 0 && len(h.contested) == 0 {
		if wide, contested := trial.Resolve(slices.Concat(forms, stopped), moves...); len(contested) == 0 {
			h.target = wide
		}
	}
	if j.head.Pessimistic {
		for _, move := range moves {
			forms = append(forms, move.Form)
		}
		for _, move := range moves {
			h.contested = append(h.contested, trial.Unanimous(forms, move)...)
		}
	}
	return h
}

func (j judge) stoppedForms() []*merge.Form {
	stopped := formsOf(slices.DeleteFunc(j.sortedGroups(), j.active))
	if len(stopped) == 0 {
		return nil
	}
	return merge.Reconcile(j.head.Target, append(stopped, formsOf(j.groups)...))[:len(stopped)]
}

// grant turns a hearing into a plan, unless something is contested or must wait for a source.
func (j judge) grant(h hearing, movers ...*Group) *Plan {
	if len(h.contested) > 0 {
		return nil
	}
	session := sessionOf(movers)
	session.Lax = session.Lax && !j.head.Shared // the rows of a shard that has left must not be cut
	statements := j.head.Target.Statements(j.head.Table, h.target, session)
	plan := &Plan{Target: h.target, Statements: statements, Releases: map[int]Release{}}
	if len(plan.Statements) > 0 && (len(j.sources.Awaited) > 0 || j.forestalls(h, movers) || j.retracted(h, movers)) {
		return nil
	}
	for i, g := range movers {
		release := Release{Form: h.moves[i].Form}
		if g.Steps[0].Session.Zone != "" {
			release.Diverged = j.otherZone(g.sortedShards()[0], plan, g.Steps[:1])
		}
		plan.Releases[g.ID] = release
	}
	if j.unmappable(j.foresee(plan)) != nil {
		return nil
	}
	return plan
}

// sessionOf returns the first session that the groups' DDLs ask for.
func sessionOf(movers []*Group) (session schema.Session) {
	for _, g := range movers {
		session = cmp.Or(session, g.Steps[0].Session)
	}
	return session
}

// forestalls reports whether a hearing would change the target against a DDL that is held already.
// One of the two is a mistake, and it is not yet known which.
func (j judge) forestalls(h hearing, movers []*Group) bool {
	return slices.ContainsFunc(j.without(movers), func(other *Group) bool {
		return other.held() && other.Stage.Held() && !other.Stuck && slices.ContainsFunc(h.moves, func(move merge.Move) bool {
			return move.Forestalls(stepOf(h.trial, other), j.head.Target, h.target)
		})
	})
}

// retracted reports whether a hearing would carry out what a held shard is known to correct.
func (j judge) retracted(h hearing, movers []*Group) bool {
	for i, g := range movers {
		if len(g.Steps) > 1 && h.trial.Retracts(g.outlook(), h.moves[i], h.target, j.outlooksBeside(g)) {
			return true
		}
	}
	return false
}

func (j judge) outlooksBeside(g *Group) []merge.Outlook {
	var others []merge.Outlook
	for _, other := range j.without([]*Group{g}) {
		if other.Form != nil {
			others = append(others, other.outlook())
		}
	}
	return others
}

// next finds a release: of one group, of several that need each other, of one whose later DDL shows
// that its conflict will pass, or of all that are held, because their later DDL ends in agreement.
func (j judge) next() *Plan {
	held := slices.DeleteFunc(slices.Clone(j.groups), func(g *Group) bool { return !g.held() })
	willing := slices.DeleteFunc(slices.Clone(held), func(g *Group) bool { return g.Stuck })
	for _, g := range willing {
		if plan := j.grant(j.hear(g), g); plan != nil {
			return plan
		}
	}
	for _, movers := range j.parties(willing) {
		if plan := j.together(movers); plan != nil {
			return plan
		}
	}
	// Those with most behind them go first: the others may then need no waiver, under which rows can block.
	slices.SortStableFunc(held, func(a, b *Group) int { return len(b.Steps) - len(a.Steps) })
	for _, g := range held {
		if plan := j.heal(g); plan != nil {
			return plan
		}
	}
	if len(held) == 0 {
		return nil
	}
	return j.agreement()
}

// parties lists the sets of groups that might go together: all, and then each group with those that
// do not contradict it. One that is a step further on must not keep the others from catching up.
func (j judge) parties(groups []*Group) [][]*Group {
	parties, trial := [][]*Group{groups}, j.newTrial()
	moves := map[*Group]merge.Move{}
	for _, g := range groups {
		moves[g] = stepOf(trial, g)
	}
	for _, g := range groups {
		party := slices.DeleteFunc(slices.Clone(groups), func(other *Group) bool { return moves[g].Contradicts(moves[other]) })
		if !slices.ContainsFunc(parties, func(known []*Group) bool { return slices.Equal(known, party) }) {
			parties = append(parties, party)
		}
	}
	return parties
}

func (j judge) together(movers []*Group) *Plan {
	for len(movers) > 1 {
		h := j.hear(movers...)
		if len(h.contested) == 0 {
			return j.seconded(j.grant(h, movers...), movers)
		}
		var rest []*Group
		for i, g := range movers {
			if !h.moves[i].Touches(h.contested) {
				rest = append(rest, g)
			}
		}
		if len(rest) == len(movers) {
			break
		}
		movers = rest
	}
	return nil
}

// seconded refuses a plan that adds a column which some held shard knows nothing of. Shards that are
// held together run one migration, so that column is likely to be a mistake, about to be corrected.
func (j judge) seconded(plan *Plan, groups []*Group) *Plan {
	if plan == nil || slices.ContainsFunc(groups, func(g *Group) bool { return g.held() && !g.outlook().Wants(j.head.Target, plan.Target) }) {
		return nil
	}
	return plan
}

func (j judge) heal(g *Group) *Plan {
	if g.Form == nil {
		return nil
	}
	h, stopped := j.obstacles(g)
	// What the target will come to serve is unknown until every source has named its shards. And a
	// step that it could serve is not healed by that.
	exact := g.Stuck || j.head.Pessimistic || len(j.sources.Awaited) > 0 || len(h.contested) == 0
	trial := j.newTrial()
	// obstacles used a trial of its own; this one hands out the same identities, in the same order.
	move, ok := trial.Heal(g.outlook(), stopped, j.outlooksBeside(g), exact)
	if !ok {
		return nil
	}
	plan := j.grant(j.hearMoves(trial, []*Group{g}, []merge.Move{move}), g)
	if plan != nil && g.Stuck && len(plan.Statements) > 0 {
		return nil
	}
	return j.seconded(plan, j.groups)
}

// obstacles returns the facets that keep a held group from going on alone.
func (j judge) obstacles(g *Group) (hearing, []merge.Facet) {
	h := j.hear(g)
	if g.Stuck || len(h.contested) == 0 {
		return h, h.trial.Changes(h.moves[0])
	}
	return h, h.contested
}

// contradicts reports whether a group's step goes against what another shard did or waits to do.
func (j judge) contradicts(g *Group) bool {
	h := j.hear(g)
	return h.trial.Redefines(h.moves[0], h.contested) || slices.ContainsFunc(j.groups, func(other *Group) bool {
		return other != g && other.held() && other.Stage.Held() && h.moves[0].Contradicts(stepOf(h.trial, other))
	})
}

func (g *Group) outlook() merge.Outlook {
	return merge.Outlook{Form: g.Form, Steps: g.Steps, Ends: g.Ends}
}

// future is a group's form once a plan has run.
type future struct {
	group  *Group
	form   *merge.Form
	target *merge.Target
}

func (j judge) foresee(plan *Plan) []future {
	var futures []future
	var forms []*merge.Form
	for _, g := range j.groups {
		form := g.Form
		if release, ok := plan.Releases[g.ID]; ok {
			form = release.Form
		}
		if form != nil {
			futures, forms = append(futures, future{group: g, target: plan.Target}), append(forms, form)
		}
	}
	if plan.Ruled {
		forms = merge.Reconcile(plan.Target, forms)
	}
	for i, form := range forms {
		futures[i].form = form
	}
	return futures
}

// unmappable returns a shard that would need a column map although a stock worker serves it.
func (j judge) unmappable(futures []future) *Shard {
	if len(j.sources.Stock) == 0 {
		return nil
	}
	for _, f := range futures {
		if len(f.form.Columns(f.target)) == 0 {
			continue
		}
		for _, shard := range f.group.sortedShards() {
			if j.sources.Stock[shard.Source] {
				return &shard
			}
		}
	}
	return nil
}
