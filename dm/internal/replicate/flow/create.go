package flow

import (
	"regexp"

	"github.com/shardmerge/dm/dm/internal/base/dmerr"
	"github.com/shardmerge/dm/dm/internal/cluster/shardwire"
	"github.com/shardmerge/dm/dm/internal/sql/extract"
	"github.com/shardmerge/dm/dm/internal/sql/merge"
	"github.com/shardmerge/dm/dm/internal/sql/schema"
	"github.com/shardmerge/dm/dm/internal/target/journal"
)

// createLike follows CREATE TABLE … LIKE, whose model must be taken as it is at this point of the binlog.
func (d dispatch) createLike(s *shard, st statement) error {
	t := d.f.shards
	model := t.byName[d.f.Fold(*st.Like)]
	level := model != nil && d.sees(model, st.place)
	if level && s.Likes[st.at] == nil && (s.Table == nil || s.state != nil || !st.IfExists) {
		// The new shard may come to the statement much later.
		if table := model.tableAhead(); table != nil {
			if s.Likes == nil {
				s.Likes = map[string]*schema.Table{}
			}
			s.Likes[st.at] = table
			t.touch(s)
		}
	}
	if !level || model.stop() != nil || model.Table == nil || model.merged {
		return d.turn(s, st, func(own turn) error {
			if model == nil || s.Likes[st.at] != nil || s.Table != nil && st.IfExists || !t.before(model, st.place) || level && model.stop() == nil {
				return own.create(nil)
			}
			if !level && model.scan() != nil {
				t.rewind(s, st.cursor)
			} else {
				t.follow(s, model, st.stop())
			}
			return errStopped
		})
	}
	// The model's target has what its tracked schema lacks, such as partitions. It has to stay as it is until it is copied.
	err := d.turn(s, st, func(own turn) error { return own.create(model) })
	if w := s.waiting(); err == nil && w != nil && w.question.kind == execute && w.cursor.Next == st.cursor.Next {
		t.follow(model, s, st.stop())
	}
	return err
}

// create follows a CREATE TABLE. model is set if it is LIKE that shard, whose target is at the same place.
func (t turn) create(model *shard) error {
	f, s, st := t.f, t.s, t.st
	// MySQL logs CREATE TABLE IF NOT EXISTS also when the table did exist.
	if s.Table != nil && st.IfExists {
		return nil
	}
	if err := t.endVacancy(); err != nil {
		return err
	}
	table, text, err := t.definition(model)
	if err != nil {
		return err
	}
	var leftover Found
	if s.Leftover || !s.merged && f.saver.source.Pure(s.target) {
		if leftover, err = f.facts.look(Look{Subject: TargetRows, Name: s.target}); err != nil {
			return err
		}
	}
	if f.filtered(s.name, st) {
		text = ""
	}
	if err := t.enter(table, text); err != nil {
		return err
	}
	if leftover.Exists {
		f.stray(s.target)
	}
	if leftover.Exists && s.Leftover {
		t.diverge("it was created anew, and " + s.target.String() + " has rows from before")
	}
	s.Leftover = false
	return nil
}

// definition returns the table that a CREATE TABLE makes, and the statement that makes its target.
func (t turn) definition(model *shard) (table *schema.Table, text string, err error) {
	f, s, st := t.f, t.s, t.st
	if st.Like == nil {
		defaults, err := f.defaults(s.name, st)
		if err != nil {
			return nil, "", err
		}
		if table, err = st.Create(defaults); err == nil {
			text, err = st.SQL(f.route, f.strict(defaults))
		}
		return table, text, err
	}
	if table, err = t.copied(); err != nil {
		return nil, "", err
	}
	// Without a shard mode, a target that the routes merge has whatever any of its shards did last.
	if model != nil && !f.sameOnTarget(model.target, s.target) && !f.Rules.Merges(model.name) {
		if actual, err := f.facts.targetNow(model.target); err != nil || actual != nil {
			return table, "CREATE TABLE " + s.target.String() + " LIKE " + model.target.String(), err
		}
	}
	return table, table.CreateSQL(s.target), nil
}

// copied returns what a CREATE TABLE … LIKE made. If its model is not tracked, the upstream may still show it.
func (t turn) copied() (*schema.Table, error) {
	if table := t.s.Likes[t.st.at]; table != nil {
		return table, nil
	}
	after := t.st.cursor
	after.Next.Row++
	for _, name := range []schema.Name{t.f.Fold(*t.st.Like), t.s.name} {
		if found, err := t.f.facts.look(Look{Subject: SourceTable, Name: name, At: after}); isWait(err) || found.Table != nil {
			return found.Table, err
		}
	}
	return nil, dmerr.SchemaMismatch.New("%s was created like %s, which is not tracked, and the upstream has changed or dropped both since", t.s.name, *t.st.Like).
		Fix("Put the full CREATE TABLE in its place with `binlog replace`.")
}

// enter makes a table a shard. A missing target is made by the given statement, if there is one.
func (t turn) enter(table *schema.Table, text string) error {
	f, s := t.f, t.s
	if twin := t.earlierTwin(); twin != nil {
		f.shards.follow(s, twin, t.st.stop())
		return errStopped
	}
	if keyed := extract.Keyed(table, f.Rules.Extracted(s.name)); keyed != table && text != "" {
		text = keyed.CreateSQL(s.target)
	}
	actual, err := f.facts.target(s.target)
	if err == nil && (actual == nil || !s.merged) {
		// Another source, or another spelling of the name, may have made or dropped it since.
		actual, err = f.facts.targetNow(s.target)
	}
	if err == nil && actual == nil && text != "" {
		err = t.execute("create", createDatabaseOf(s.target), journal.Statement{SQL: ifNotExists(text), Touches: []schema.Name{s.target}})
	}
	if err != nil {
		return err
	}
	if s.merged && actual != nil {
		if err := t.extendPartitions("create", text); err != nil {
			return err
		}
	}
	q := t.question(shardwire.Create)
	if q.steps, q.actual = []merge.Step{{Alteration: schema.Unchanged(table)}}, actual; actual == nil {
		q.actual = table
	}
	if text != "" {
		q.stop.text = []string{text}
	}
	v, err := f.asker.ask(s, q)
	if err != nil {
		return err
	}
	t.pass(table)
	f.shards.heed(s, v, t.st.at)
	return nil
}

// earlierTwin returns a shard that stands at an earlier place, and has the same target although no
// lock merges the two. It may be about to drop that target, or to create and fill it.
func (t turn) earlierTwin() *shard {
	if t.s.merged {
		return nil
	}
	var twin *shard
	for _, some := range []set{t.f.shards.stopped, t.f.shards.behind} {
		for other := range some {
			if t.f.sameOnTarget(other.target, t.s.target) && other.stateName() != Blocked &&
				t.f.shards.cursorOf(other).Next.Before(t.st.cursor.Next) && other != t.s && (twin == nil || byName(other, twin) < 0) {
				twin = other
			}
		}
	}
	return twin
}

func createDatabaseOf(table schema.Name) journal.Statement {
	database := schema.Name{Schema: table.Schema}
	return journal.Statement{SQL: "CREATE DATABASE IF NOT EXISTS " + database.String(), Touches: []schema.Name{database}}
}

var unguardedCreate = regexp.MustCompile(`^(CREATE (?:TABLE|DATABASE) )(?:IF NOT EXISTS )?`)

// ifNotExists lets two sources create one target at the same time.
func ifNotExists(canonical string) string {
	return unguardedCreate.ReplaceAllString(canonical, "${1}IF NOT EXISTS ")
}

// adopt takes up the table if the binlog names it although no CREATE was seen.
func (t turn) adopt() error {
	if t.s.Table != nil {
		return nil
	}
	found, err := t.f.facts.look(Look{Subject: SourceTable, Name: t.s.name, At: t.st.cursor})
	if err != nil {
		return err
	}
	if found.Table == nil {
		return dmerr.SchemaMismatch.New("the schema of %s at this position is unknown", t.s.name).
			Fix("Give it with `binlog-schema update`.")
	}
	t.st.at += "+new"
	if err := t.enter(found.Table, found.Table.CreateSQL(t.s.target)); err != nil {
		return err
	}
	t.f.copies.arrive(t.s)
	t.note(Info, "took up a table whose CREATE precedes the start position", "")
	return nil
}
