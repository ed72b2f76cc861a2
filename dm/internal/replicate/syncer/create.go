package syncer

import (
	"regexp"

	"go.uber.org/zap"

	"github.com/shardmerge/dm/dm/internal/base/dmerr"
	"github.com/shardmerge/dm/dm/internal/cluster/shardwire"
	"github.com/shardmerge/dm/dm/internal/db/dbconn"
	"github.com/shardmerge/dm/dm/internal/sql/merge"
	"github.com/shardmerge/dm/dm/internal/sql/schema"
	"github.com/shardmerge/dm/dm/internal/target/journal"
)

func (r *run) createTable(s *shard, st statement) error {
	// MySQL logs CREATE TABLE IF NOT EXISTS also when the table did exist.
	if s.Table != nil && st.IfExists {
		return nil
	}
	defaults, err := r.defaults(s.name.Schema, st.event)
	if err != nil {
		return err
	}
	var table *schema.Table
	var text string
	if st.Like != nil {
		if table, err = r.copied(s, st); table != nil {
			text = table.CreateSQL(s.target)
		}
	} else if table, err = st.Create(defaults); err == nil {
		text, err = st.SQL(r.route, r.strict(defaults))
	}
	switch {
	case dbconn.Transient(err):
		return err
	case err != nil && st.skipped():
		return nil
	case err != nil:
		r.block(s, st.place, st.texts(), err)
		return nil
	}
	_, err = r.enter(s, st.place, table, text, !r.filtered(s.name, st))
	return err
}

// noteLike remembers what a CREATE TABLE … LIKE copies, as that table is at this point of the binlog.
// The new shard may come to the statement much later.
func (r *run) noteLike(rd *reader, s *shard, st statement) {
	model := r.shards[r.fold(*st.Like)]
	if model == nil || s.Likes[st.at] != nil {
		return
	}
	if !r.sees(rd, model, st.cursor.Next) {
		if rd == r.head && model.scanned != nil && s.stop == nil && s.scanned == nil {
			// The lane brings both shards here together.
			r.rewind(s, st.cursor)
		}
		return
	}
	table := model.Table
	if model.stop != nil {
		if table = model.stop.ahead.table; model.stop.ahead.blind {
			return
		}
	}
	if table != nil && (s.Table == nil || !st.IfExists) {
		if s.Likes == nil {
			s.Likes = map[string]*schema.Table{}
		}
		s.Likes[st.at] = table
		r.touch(s)
	}
}

// copied returns what a CREATE TABLE … LIKE made. If its model is not tracked, only the live upstream knows.
func (r *run) copied(s *shard, st statement) (*schema.Table, error) {
	if table := s.Likes[st.at]; table != nil {
		return table, nil
	}
	for _, name := range []schema.Name{r.fold(*st.Like), s.name} {
		if table, err := dbconn.ReadTable(r.ctx, r.Upstream.DB, name); err != nil || table != nil {
			return table, err
		}
	}
	return nil, dmerr.SchemaMismatch.New("%s was created like %s, and neither exists upstream any more", s.name, *st.Like).
		Fix("Put the full CREATE TABLE in its place with `binlog replace`.")
}

// enter makes a table a shard, and reports whether it flows. With create, a missing target is made
// by the given statement.
func (r *run) enter(s *shard, p place, table *schema.Table, text string, create bool) (bool, error) {
	actual, err := r.actual(r.ctx, s.target)
	if err == nil && actual == nil {
		// Another source may have made it since.
		delete(r.targets, s.target)
		actual, err = r.actual(r.ctx, s.target)
	}
	if err != nil {
		return false, err
	}
	if actual == nil && create {
		database := schema.Name{Schema: s.target.Schema}
		ran, err := r.execute(s, p, "create",
			journal.Statement{SQL: "CREATE DATABASE IF NOT EXISTS " + database.String(), Touches: []schema.Name{database}},
			journal.Statement{SQL: ifNotExists(text), Touches: []schema.Name{s.target}})
		if err != nil || !ran {
			return false, err
		}
		if actual, err = r.actual(r.ctx, s.target); err != nil {
			return false, err
		}
	}
	if actual == nil {
		actual = table
	}
	a, flows, err := r.ask(s, &question{
		questionKey: questionKey{shardwire.Create, p.at}, place: p, text: []string{text},
		steps: []merge.Step{{Alteration: schema.Unchanged(table)}}, actual: actual,
	})
	if err != nil || !flows {
		return false, err
	}
	return true, r.adoptAnswer(s, p, table, a)
}

var unguardedCreate = regexp.MustCompile(`^(CREATE (?:TABLE|DATABASE) )(?:IF NOT EXISTS )?`)

// ifNotExists lets two sources create one target at the same time.
func ifNotExists(canonical string) string {
	return unguardedCreate.ReplaceAllString(canonical, "${1}IF NOT EXISTS ")
}

// adopt takes up a table that the binlog names although no CREATE was seen, with the schema of its
// target or, failing that, of the live upstream. It reports whether the shard flows.
func (r *run) adopt(s *shard, p place) (bool, error) {
	delete(r.targets, s.target)
	table, err := r.actual(r.ctx, s.target)
	if err == nil && table == nil {
		table, err = dbconn.ReadTable(r.ctx, r.Upstream.DB, s.name)
	}
	if err != nil {
		return false, err
	}
	if table == nil {
		r.block(s, p, nil, dmerr.SchemaMismatch.New("the schema of %s is unknown: it exists neither upstream nor, as %s, on the target", s.name, s.target).
			Fix("Create %s as the table was at this position, and run resume-task.", s.target))
		return false, nil
	}
	r.log.Info("taking up a table whose CREATE precedes the start position", zap.Stringer("shard", s.name))
	p.at += "+new"
	return r.enter(s, p, table, table.CreateSQL(s.target), true)
}
