package syncer

import (
	"maps"
	"slices"

	"github.com/shardmerge/dm/dm/internal/base/dmerr"
	"github.com/shardmerge/dm/dm/internal/sql/ddl"
	"github.com/shardmerge/dm/dm/internal/sql/schema"
)

// An online schema change alters an empty copy of a table (the ghost), fills it, and swaps it in.
// The ghost's rows are not replicated. Its ALTERs are kept, and become the table's own at the swap.

type ghosts = map[string][]string

func (r *run) shadowOf(name schema.Name) (schema.Name, bool) {
	original, ok := r.Rules.Shadow(name)
	return original, ok && r.env.Subtask.OnlineDDL
}

func (r *run) trashOf(name schema.Name) (schema.Name, bool) {
	original, ok := r.Rules.Trash(name)
	return original, ok && r.env.Subtask.OnlineDDL
}

func (r *run) onGhost(s *shard, ghost schema.Name, st statement) error {
	kept, err := withGhost(s.Ghosts, ghost, st)
	if err != nil {
		r.block(s, st.place, st.texts(), err)
		return nil
	}
	s.Ghosts = kept
	r.touch(s)
	r.saveSoon()
	return nil
}

// withGhost returns the ghosts' ALTERs after a statement about one of them.
func withGhost(before ghosts, ghost schema.Name, st statement) (ghosts, error) {
	after := ghosts{}
	maps.Copy(after, before)
	switch st.Kind {
	case ddl.CreateTable:
		after[ghost.Table] = []string{}
	case ddl.DropTable:
		delete(after, ghost.Table)
	case ddl.AlterTable:
		text, err := st.SQL(nil, nil)
		if err != nil {
			return nil, err
		}
		after[ghost.Table] = append(slices.Clip(after[ghost.Table]), text)
	default:
	}
	return after, nil
}

// ghostAlters returns what a ghost has had done to it.
func ghostAlters(kept ghosts, ghost schema.Name) ([]ddl.Statement, error) {
	texts, ok := kept[ghost.Table]
	if !ok {
		return nil, dmerr.BadDDL.New("%s is swapped in, but was created before the task's start position, so what changed is unknown", ghost).
			Fix("Put the migration's ALTER TABLE, on the real table, in this statement's place with `binlog replace`.")
	}
	var alters []ddl.Statement
	for _, text := range texts {
		parsed, err := ddl.Parse(text, ddl.Session{})
		if err != nil {
			return nil, err
		}
		alters = append(alters, parsed...)
	}
	return alters, nil
}

func (r *run) onCutOver(rd *reader, ghost schema.Name, st statement) error {
	s, err := r.concerned(rd, ghost)
	if err != nil || s == nil {
		return err
	}
	if reached, err := r.reach(rd, s, st); err != nil || !reached {
		return err
	}
	alters, err := ghostAlters(s.Ghosts, ghost)
	if err != nil && !st.skipped() {
		r.block(s, st.place, st.texts(), err)
		return nil
	}
	if len(alters) > 0 {
		if err := r.alterTable(s, st, alters...); err != nil || s.stop != nil {
			return err
		}
	}
	delete(s.Ghosts, ghost.Table)
	r.touch(s)
	return nil
}
