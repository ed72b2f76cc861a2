package syncer

import (
	"go.uber.org/zap"

	"github.com/shardmerge/dm/dm/internal/base/dmerr"
	"github.com/shardmerge/dm/dm/internal/cluster/shardwire"
	"github.com/shardmerge/dm/dm/internal/sql/ddl"
	"github.com/shardmerge/dm/dm/internal/sql/merge"
	"github.com/shardmerge/dm/dm/internal/sql/schema"
	"github.com/shardmerge/dm/dm/internal/target/alter"
	"github.com/shardmerge/dm/dm/internal/target/journal"
)

// readChange works out what some ALTERs, which came at a statement's place, do to a shard's table.
func (r *run) readChange(s *shard, before *schema.Table, st statement, alters []ddl.Statement) (change alter.Change, unfit, err error) {
	defaults, err := r.defaults(s.name.Schema, st.event)
	if err != nil {
		return change, nil, err
	}
	change, unfit = alter.Reader{Rules: r.Rules, Defaults: defaults, Shard: s.name, Target: s.target}.Read(before, alters...)
	if !st.skipped() {
		return change, unfit, nil
	}
	if unfit != nil {
		change = alter.Change{Step: merge.Step{Alteration: schema.Unchanged(before)}, Text: st.texts()}
	}
	whole := change.Step.Alteration
	change.Step.Ignored, change.Freeing, change.Unmodelled = &whole, nil, nil
	return change, nil, nil
}

func (st statement) texts() []string {
	if st.event.Query == nil {
		return nil
	}
	return []string{st.event.Query.SQL}
}

func (r *run) alterTable(s *shard, st statement, alters ...ddl.Statement) error {
	if s.Table == nil {
		if flows, err := r.adopt(s, st.place); err != nil || !flows {
			return err
		}
	}
	change, unfit, err := r.readChange(s, s.Table, st, alters)
	if err != nil {
		return err
	}
	if unfit != nil {
		r.block(s, st.place, st.texts(), dmerr.SchemaMismatch.Wrap(unfit, "the DDL does not fit the schema that is tracked for %s", s.name).
			Fix("Give the schema from before the DDL with `binlog-schema update`, or pass the DDL over with `binlog skip`."))
		return nil
	}
	if flows, err := r.passOnUnmodelled(s, st.place, "free", change.Freeing); err != nil || !flows {
		return err
	}
	a, flows, err := r.ask(s, &question{
		questionKey: questionKey{shardwire.Alter, st.at}, place: st.place,
		text: change.Text, before: s.Table, steps: []merge.Step{change.Step},
	})
	if err != nil || !flows {
		return err
	}
	if flows, err := r.passOnUnmodelled(s, st.place, "rest", change.Unmodelled); err != nil || !flows {
		return err
	}
	return r.adoptAnswer(s, st.place, change.Step.After, a)
}

// passOnUnmodelled runs storage, partition and constraint clauses on the target, unless it is merged:
// there they are the one shard's own affair. It reports whether the shard may go on.
func (r *run) passOnUnmodelled(s *shard, p place, step string, texts []string) (bool, error) {
	if len(texts) == 0 {
		return true, nil
	}
	alone, known, err := r.alone(s, p, texts)
	if err != nil || !known {
		return false, err
	}
	if !alone {
		r.log.Info("not passing on a shard's own storage, partition or constraint DDL", zap.Strings("sql", texts))
		return true, nil
	}
	return r.execute(s, p, step, touching(texts, s.target)...)
}

// adoptAnswer takes a shard past a DDL that its lock has let through.
func (r *run) adoptAnswer(s *shard, p place, table *schema.Table, a answer) error {
	if err := r.refresh(s.target, a.plans); err != nil {
		return err
	}
	s.columns = a.columns
	r.pass(s, p, table)
	return nil
}

func touching(texts []string, names ...schema.Name) []journal.Statement {
	statements := make([]journal.Statement, len(texts))
	for i, text := range texts {
		statements[i] = journal.Statement{SQL: text, Touches: names}
	}
	return statements
}

// merges reports whether a shard mode and the routes make a table a shard, even while it is the only one.
func (r *run) merges(name schema.Name) bool { return r.inLocks() && r.Rules.Merges(name) }

// alone reports whether the shard's target holds its rows only, and whether that is known yet.
func (r *run) alone(s *shard, p place, text []string) (alone, known bool, err error) {
	if r.merges(s.name) {
		return false, true, nil
	}
	a, known, err := r.ask(s, &question{questionKey: questionKey{shardwire.Probe, p.at}, place: p, text: text})
	return !a.shared, known, err
}

// passOnAlone runs a statement on the shard's target, unless that is absent or holds other shards'
// rows. It reports whether the shard may go on.
func (r *run) passOnAlone(s *shard, st statement, verb string) (bool, error) {
	alone, known, err := r.alone(s, st.place, st.texts())
	if err != nil || !known {
		return false, err
	}
	if !alone {
		r.log.Info("a shard's rows stay in the merged table", zap.String("despite", verb), zap.Stringer("shard", s.name))
		return true, nil
	}
	if actual, err := r.actual(r.ctx, s.target); err != nil || actual == nil {
		return err == nil, err
	}
	return r.execute(s, st.place, verb, touching([]string{verb + " " + s.target.String()}, s.target)...)
}

func (r *run) truncateTable(s *shard, st statement) error {
	if r.filtered(s.name, st) {
		return nil
	}
	flows, err := r.passOnAlone(s, st, "TRUNCATE TABLE")
	if flows {
		r.pass(s, st.place, s.Table)
	}
	return err
}

// dropTable reports whether the shard is past the statement.
func (r *run) dropTable(s *shard, st statement, passOn bool) (bool, error) {
	if passOn {
		if flows, err := r.passOnAlone(s, st, "DROP TABLE"); err != nil || !flows {
			return false, err
		}
	}
	r.remove(s, st.place)
	return true, nil
}

func (r *run) remove(s *shard, p place) {
	if s.Table != nil {
		r.leaving = append(r.leaving, s)
	}
	s.columns, s.Ghosts = nil, nil
	r.pass(s, p, nil)
}
