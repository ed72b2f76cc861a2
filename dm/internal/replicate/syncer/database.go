package syncer

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/shardmerge/dm/dm/internal/base/dmerr"
	"github.com/shardmerge/dm/dm/internal/db/dbconn"
	"github.com/shardmerge/dm/dm/internal/sql/ddl"
	"github.com/shardmerge/dm/dm/internal/sql/schema"
	"github.com/shardmerge/dm/dm/internal/target/journal"
)

func (r *run) onDatabase(rd *reader, st statement) error {
	name := r.fold(st.Table)
	if !r.Rules.Wanted(name) {
		return nil
	}
	target, passOn := r.route(name), !r.filtered(name, st)
	if st.Kind == ddl.DropDatabase {
		return r.dropDatabase(rd, name, target, passOn, st)
	}
	_, known := r.source.Databases[name.Schema]
	if rd != r.head || known && st.Kind == ddl.CreateDatabase && st.IfExists {
		return nil
	}
	defaults := schema.Defaults{Collation: st.event.Query.ServerCollation, UTF8MB4: st.event.Query.UTF8MB4Collation}
	if collation := st.Collation(defaults); collation != "" {
		r.source.Databases[name.Schema] = collation
	}
	if !passOn || st.Kind == ddl.AlterDatabase && r.merges(name) {
		return nil
	}
	_, exists, err := dbconn.ShowCreate(r.ctx, r.Target, target)
	if err != nil || exists == (st.Kind == ddl.CreateDatabase) {
		return err
	}
	text, err := st.SQL(r.route, r.strict(defaults))
	if err != nil {
		return err
	}
	return r.runForDatabase(target, st, ifNotExists(text))
}

// dropDatabase drops each of the database's tables as DROP TABLE would, when that shard gets here.
// The database itself goes only if it is not a merged one and that leaves it empty.
func (r *run) dropDatabase(rd *reader, name, target schema.Name, passOn bool, st statement) error {
	shards := slices.DeleteFunc(slices.Collect(maps.Values(r.shards)), func(s *shard) bool {
		return s.name.Schema != name.Schema || s.Table == nil && s.stop == nil
	})
	slices.SortFunc(shards, func(a, b *shard) int { return strings.Compare(a.name.Table, b.name.Table) })
	for _, s := range shards {
		reached, err := r.reach(rd, s, st)
		if err == nil && reached {
			rd.worked = true
			_, err = r.dropTable(s, st, passOn && s.target.Schema == target.Schema)
		}
		if err != nil {
			return err
		}
	}
	if rd == r.head {
		delete(r.source.Databases, name.Schema)
	}
	if !passOn || r.merges(name) || len(shards) == 0 && rd != r.head {
		return nil
	}
	for _, s := range r.shards {
		if s.target.Schema == target.Schema && (s.Table != nil || s.stop != nil || len(s.verdicts) > 0) {
			return nil
		}
	}
	var tables int
	if err := r.Target.QueryRowContext(r.ctx,
		"SELECT COUNT(*) FROM information_schema.tables WHERE table_schema = "+schema.Literal(target.Schema)).Scan(&tables); err != nil {
		return fmt.Errorf("counting the tables of %s: %w", target, err)
	}
	if tables > 0 && r.inLocks() {
		return nil
	}
	clear(r.targets)
	return r.runForDatabase(target, st, "DROP DATABASE IF EXISTS "+target.String())
}

// runForDatabase runs DDL that belongs to no shard. It is quick, so everything waits for it.
func (r *run) runForDatabase(target schema.Name, st statement, text string) error {
	if err := r.saveDDL(); err != nil {
		return err
	}
	id := r.journalID(st.place, target)
	err := r.journal.Run(r.ctx, id, touching([]string{text}, target))
	if refusal := (*journal.Refusal)(nil); errors.As(err, &refusal) {
		return dmerr.DDLRefused.Wrap(refusal.Err, "the target refused %s", text).
			Fix("Repair the target and run resume-task, or pass it over with `dmctl binlog skip %s -s %s -b %s`.", r.tables.Task, r.tables.Source, st.at)
	}
	if err == nil {
		r.counter.statements.Add(1)
		r.spent, r.unsavedDDL = append(r.spent, id), true
		r.saveSoon()
	}
	return err
}
