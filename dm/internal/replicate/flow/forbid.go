package flow

import (
	"slices"

	"github.com/shardmerge/dm/dm/internal/base/dmerr"
	"github.com/shardmerge/dm/dm/internal/source/binlog"
	"github.com/shardmerge/dm/dm/internal/sql/ddl"
	"github.com/shardmerge/dm/dm/internal/sql/schema"
	"github.com/shardmerge/dm/dm/internal/target/checkpoint"
)

// A filter with the action Error blocks a shard before the event has any effect. What an operator has
// put in the event's place is the answer to that, and is not judged again.

func (st statement) answered() bool {
	return st.skipped() || st.repair.Kind == checkpoint.Replace || st.occasion.Query == nil
}

func (f *Flow) forbid(name schema.Name, event, at string) error {
	return dmerr.BadDDL.New("a filter with the action Error stops %s at %s (%s)", name, at, event).
		Fix("Keep it from the target with `binlog skip`, put other DDL in its place with `binlog replace`, or change the filter with `update-task`.")
}

// forbidden judges a statement as a whole. An ALTER TABLE is left to forbiddenClauses.
func (f *Flow) forbidden(s *shard, st statement) error {
	if st.answered() || st.Kind == ddl.AlterTable || !f.Rules.Forbids(s.name, st.Events(), st.Typed()) || f.filtered(s.name, st) {
		return nil
	}
	return f.forbid(s.name, st.Events()[0], st.at)
}

// forbiddenClauses judges the ALTERs of one step, which for an online schema change are those of its copy.
func (t turn) forbiddenClauses(alters []ddl.Statement) error {
	rules, name := t.f.Rules, t.s.name
	for _, alter := range alters {
		for _, clause := range alter.Clauses {
			events, spellings := slices.Concat(clause.Events(t.s.Table), alter.Events()), []string{clause.Typed, alter.Typed()}
			if !t.st.answered() && rules.Forbids(name, events, spellings...) && !rules.Ignores(name, events, spellings...) {
				return t.f.forbid(name, events[0], t.st.at)
			}
		}
	}
	return nil
}

func (f *Flow) forbiddenRows(s *shard, event *binlog.Event) error {
	if kind := event.Rows.Kind.String(); f.Rules.Forbids(s.name, []string{kind}) {
		return f.forbid(s.name, kind, placeOf(event, 0).at)
	}
	return nil
}
