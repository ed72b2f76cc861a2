package syncer

import (
	"go.uber.org/zap"

	"github.com/shardmerge/dm/dm/internal/base/dmerr"
	"github.com/shardmerge/dm/dm/internal/sql/schema"
	"github.com/shardmerge/dm/dm/internal/target/journal"
)

func (r *run) onRename(rd *reader, st statement) error {
	fromName, toName := r.fold(st.Table), r.fold(st.To)
	if original, ok := r.trashOf(toName); ok && original == fromName {
		// The first half of a cut-over. The table goes on under its name, as the copy.
		return nil
	}
	if original, ok := r.shadowOf(fromName); ok && original == toName {
		return r.onCutOver(rd, fromName, st)
	}
	return r.together(rd, st, fromName, toName, func(from, to *shard) error { return r.rename(from, to, st) })
}

// rename moves a table between two names, of which either is nil if it is not replicated.
func (r *run) rename(from, to *shard, st statement) error {
	if from == nil {
		if !r.filtered(to.name, st) {
			r.blockArrival(to, st, "whose rows were not replicated")
		}
		return nil
	}
	if from.Table == nil {
		if flows, err := r.adopt(from, st.place); err != nil || !flows {
			return err
		}
	}
	target := r.route(st.To)
	if target != from.target && !r.filtered(from.name, st) {
		alone, known, err := r.alone(from, st.place, st.texts())
		switch {
		case err != nil || !known:
			return err
		case to != nil && r.merges(to.name):
			r.blockArrival(to, st, "whose rows are in "+from.target.String())
			return nil
		case alone:
			if ran, err := r.renameTarget(from, target, st); err != nil || !ran {
				return err
			}
		default:
			r.log.Warn("a renamed shard's rows stay in the merged table, and only its later changes go to its new target",
				zap.Stringer("shard", from.name), zap.Stringer("renamed", st.To))
		}
	}
	if to != nil {
		if flows, err := r.enter(to, st.place, from.Table, from.Table.CreateSQL(to.target), true); err != nil || !flows {
			return err
		}
	}
	r.remove(from, st.place)
	return nil
}

func (r *run) renameTarget(from *shard, target schema.Name, st statement) (bool, error) {
	database := schema.Name{Schema: target.Schema}
	return r.execute(from, st.place, "rename",
		journal.Statement{SQL: "CREATE DATABASE IF NOT EXISTS " + database.String(), Touches: []schema.Name{database}},
		journal.Statement{SQL: "RENAME TABLE " + from.target.String() + " TO " + target.String(), Touches: []schema.Name{from.target, target}})
}

// blockArrival stops a table that a rename brings in with rows that its target has not got.
func (r *run) blockArrival(to *shard, st statement, rows string) {
	r.block(to, st.place, st.texts(), dmerr.Unsupported.New("%s takes over %s, %s, so %s lacks them", to.name, st.Table, rows, to.target).
		Fix("Copy the rows as they were at the rename into %s, and go on with `binlog skip`.", to.target))
}
