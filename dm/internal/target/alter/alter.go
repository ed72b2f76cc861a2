// Package alter turns an upstream ALTER TABLE into a step of its shard, as the task's filters see it.
package alter

import (
	"cmp"
	"slices"

	"github.com/shardmerge/dm/dm/internal/base/dmerr"
	"github.com/shardmerge/dm/dm/internal/config/rules"
	"github.com/shardmerge/dm/dm/internal/sql/ddl"
	"github.com/shardmerge/dm/dm/internal/sql/merge"
	"github.com/shardmerge/dm/dm/internal/sql/schema"
)

// Change is what one or more ALTER TABLE statements do to a shard.
type Change struct {
	// Step follows every clause, filtered or not, because the rows that come after do.
	Step merge.Step
	// Text holds the statements with the target's name, for people to read.
	Text []string
	// Unmodelled holds, one to a statement, the unfiltered clauses that are not part of the step:
	// partitioning, foreign keys, checks and storage options.
	Unmodelled []string
	// Freeing is like Unmodelled, but must reach the target before the step, which may drop a
	// column or an index that these clauses' constraints use.
	Freeing []string
	// Diverges says why the target's rows may differ from the upstream's once it has followed the
	// change, or is empty. DivergesMerged stands in for it where the target holds other tables' rows too.
	Diverges, DivergesMerged string
	// Recomputed is as in schema.Effect.
	Recomputed string
	// Garbled names a column whose labels the upstream has spoiled, which no target can follow.
	Garbled string
}

// Reader reads the statements of one shard.
type Reader struct {
	Rules    *rules.Rules
	Defaults schema.Defaults
	// Shard is the table whose filters apply, whatever table the statements name.
	Shard, Target schema.Name
}

// Read applies statements in order, as one change.
func (r Reader) Read(before *schema.Table, statements ...ddl.Statement) (Change, error) {
	change := Change{Step: merge.Step{Alteration: schema.Unchanged(before)}}
	ignored, kept, filtered := part{Alteration: change.Step.Alteration}, part{Alteration: change.Step.Alteration}, false
	doubt, mergedDoubt, session := "", "", r.Defaults
	for _, statement := range statements {
		table := change.Step.After
		next, err := statement.Alter(table, r.Defaults)
		if err != nil {
			return Change{}, err
		}
		change.Step.Alteration = change.Step.Then(next)
		text, err := statement.SQL(to(r.Target, statement), nil)
		if err != nil {
			return Change{}, err
		}
		change.Text = append(change.Text, text)
		dropped, rest, err := r.filter(&change, table, statement)
		if err != nil {
			return Change{}, err
		}
		if filtered = filtered || len(dropped) > 0; len(dropped) > 0 {
			ignored.add(statement.Only(dropped), r.Defaults)
		}
		kept.add(statement.Only(rest), r.Defaults)
		change.Garbled = cmp.Or(change.Garbled, statement.Only(rest).Garbles(table, next))
		// A merged table does not follow a shard's partitions.
		mergedDoubt = cmp.Or(mergedDoubt, statement.Only(slices.DeleteFunc(slices.Clone(rest), ddl.Clause.EmptiesPartition)).Doubt(table))
		doubt, session = cmp.Or(doubt, statement.Only(rest).Doubt(table)), statement.Defaults(r.Defaults)
	}
	followed := change.Step.Alteration
	if kept.err == nil {
		followed = kept.Alteration
	}
	effect := schema.EffectOf(before, followed, session)
	// The rows of other tables must not be cut to fit this one's new type.
	effect.Session.Lax = effect.Session.Lax && !r.Rules.Merges(r.Shard)
	change.Step.Session, change.Diverges, change.DivergesMerged = effect.Session, cmp.Or(doubt, effect.Doubt), cmp.Or(mergedDoubt, effect.MergedDoubt)
	change.Recomputed = effect.Recomputed
	switch {
	case !filtered:
	case ignored.err == nil:
		change.Step.Ignored = &ignored.Alteration
	case kept.err == nil:
		change.Step.Kept = &kept.Alteration
	default:
		return Change{}, dmerr.BadDDL.Wrap(ignored.err, "the filtered clauses of %s and the others depend on each other", change.Text[len(change.Text)-1]).
			Fix("Change the filter, or pass the statement over with `dmctl binlog skip`.")
	}
	return change, nil
}

// filter sorts a statement's clauses into those that the filters drop and the rest, and notes
// those to pass on as text.
func (r Reader) filter(change *Change, table *schema.Table, statement ddl.Statement) (ignored, kept []ddl.Clause, err error) {
	// A later statement may lift what an earlier one has added.
	first := len(change.Unmodelled) == 0
	spellings, err := r.spellings(statement)
	if err != nil {
		return nil, nil, err
	}
	for i, clause := range statement.Clauses {
		if r.Rules.Ignores(r.Shard, append(clause.Events(table), statement.Events()...), spellings[i]...) {
			ignored = append(ignored, clause)
			continue
		}
		if kept = append(kept, clause); clause.Modelled || clause.DropsKey(table) || clause.MovesFiles() || clause.Idle(change.Step.After) {
			continue
		}
		text, err := statement.Only([]ddl.Clause{clause}).SQL(r.route(statement), nil)
		if err != nil {
			return nil, nil, err
		}
		if first && clause.Frees() {
			change.Freeing = append(change.Freeing, text)
		} else {
			change.Unmodelled = append(change.Unmodelled, text)
		}
	}
	return ignored, kept, nil
}

// spellings returns the texts that an sql-pattern sees of each clause. The whole statement as it was
// typed is among them, unless the patterns tell its clauses apart.
func (r Reader) spellings(statement ddl.Statement) ([][]string, error) {
	all, verdicts := make([][]string, len(statement.Clauses)), map[bool]bool{}
	for i, clause := range statement.Clauses {
		text, err := statement.Only([]ddl.Clause{clause}).SQL(to(r.Shard, statement), nil)
		if err != nil {
			return nil, err
		}
		all[i] = []string{text, clause.Typed}
		verdicts[r.Rules.Ignores(r.Shard, nil, all[i]...)] = true
	}
	for i := range all {
		if len(verdicts) == 1 {
			all[i] = append(all[i], statement.Typed())
		}
	}
	return all, nil
}

// part follows some clauses of each statement, until one depends on a clause that was left out.
type part struct {
	schema.Alteration
	err error
}

func (p *part) add(statement ddl.Statement, defaults schema.Defaults) {
	if p.err != nil {
		return
	}
	var next schema.Alteration
	if next, p.err = statement.Alter(p.After, defaults); p.err == nil {
		p.Alteration = p.Then(next)
	}
}

// to names the statement's own table differently.
func to(name schema.Name, statement ddl.Statement) func(schema.Name) schema.Name {
	return func(table schema.Name) schema.Name {
		if table == statement.Table {
			return name
		}
		return table
	}
}

// route also routes the other tables that a clause names.
func (r Reader) route(statement ddl.Statement) func(schema.Name) schema.Name {
	return func(table schema.Name) schema.Name {
		if table == statement.Table {
			return r.Target
		}
		if routed, err := r.Rules.Route(table); err == nil {
			return routed
		}
		return table
	}
}
