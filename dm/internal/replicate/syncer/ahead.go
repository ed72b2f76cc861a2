package syncer

import (
	"slices"

	"github.com/shardmerge/dm/dm/internal/sql/ddl"
	"github.com/shardmerge/dm/dm/internal/sql/schema"
)

// Looking ahead ends when the steps together have this many columns, which keeps an info within
// etcd's request limit. The rest is judged after a release.
const aheadColumns = 4000

// lookahead follows a held shard's later DDL, so that its lock can see a conflict pass.
type lookahead struct {
	table  *schema.Table
	ghosts ghosts
	// blind is set once the shard is gone, or a statement could not be followed.
	blind bool
}

func newLookahead(s *shard, q *question) *lookahead {
	return &lookahead{table: q.steps[0].After, ghosts: s.Ghosts}
}

// lookAhead takes note of a statement behind a shard's held DDL. It decides nothing: the shard comes
// to the statement again when it is released.
func (r *run) lookAhead(s *shard, st statement) {
	ahead, q, name := s.stop.ahead, s.stop.question, r.fold(st.Table)
	if ahead.blind {
		return
	}
	var alters []ddl.Statement
	var err error
	_, isGhost := r.shadowOf(name)
	switch {
	case isGhost && st.Kind == ddl.RenameTable:
		alters, err = ghostAlters(ahead.ghosts, name)
	case isGhost:
		ahead.ghosts, err = withGhost(ahead.ghosts, name, st)
	case st.Kind == ddl.AlterTable:
		alters = []ddl.Statement{st.Statement}
	case st.Kind == ddl.TruncateTable, st.Kind == ddl.CreateTable && st.IfExists:
	default:
		// Dropped, renamed away or replaced: this table's story ends here.
		ahead.blind, q.ends = true, true
		r.strategy.ask(s, q)
	}
	if ahead.blind = ahead.blind || err != nil; len(alters) == 0 {
		return
	}
	change, unfit, err := r.readChange(s, ahead.table, st, alters)
	if ahead.blind = unfit != nil || err != nil || len(q.steps)*len(ahead.table.Columns) > aheadColumns; ahead.blind {
		return
	}
	ahead.table, q.steps = change.Step.After, append(slices.Clip(q.steps), change.Step)
	r.strategy.ask(s, q)
}
