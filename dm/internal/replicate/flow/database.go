package flow

import (
	"time"

	"github.com/shardmerge/dm/dm/internal/base/dmerr"
	"github.com/shardmerge/dm/dm/internal/sql/ddl"
	"github.com/shardmerge/dm/dm/internal/sql/schema"
	"github.com/shardmerge/dm/dm/internal/target/checkpoint"
)

// databasePatience replaces patience in a DROP DATABASE, which a CREATE DATABASE may be right behind.
const databasePatience = 5 * time.Second

// database is a statement about a whole database. It never stops a table: what the target refuses
// is reported, and each table's own CREATE makes sure of its database.
type database struct {
	dispatch
	name schema.Name
	st   statement
}

func (d database) handle() error {
	f, st := d.f, d.st
	if !f.Rules.Wanted(d.name) {
		return nil
	}
	passOn := !f.filtered(d.name, st)
	if st.Kind == ddl.DropDatabase {
		return d.drop(passOn)
	}
	databases := f.saver.source.Databases
	if _, known := databases[d.name.Schema]; !d.atHead() || st.failed() || known && st.Kind == ddl.CreateDatabase && st.IfExists {
		return nil
	}
	defaults := d.o.Query.Defaults()
	defaults.Collation = d.o.Query.ServerCollation
	collation := st.Collation(defaults)
	// An ALTER DATABASE of anything but the collation is about the upstream's server.
	if passOn && collation != "" && (st.Kind == ddl.CreateDatabase || !f.merges(d.name)) {
		if err := d.define(defaults); err != nil {
			return err
		}
	}
	if collation != "" {
		d.setCollation(collation)
	}
	return nil
}

// setCollation follows the database at the head, and keeps how it was for the shards that are behind.
func (d database) setCollation(collation string) {
	source, name := &d.f.saver.source, d.name.Schema
	if t := d.f.shards; len(t.stopped)+len(t.behind) > 0 && source.Databases[name] != collation {
		source.Former = append(source.Former, checkpoint.FormerCollation{Database: name, Collation: source.Databases[name], Until: d.st.cursor.Next})
	}
	if source.Databases[name] = collation; collation == "" {
		delete(source.Databases, name)
	}
}

func (d database) define(defaults schema.Defaults) error {
	text, err := d.st.SQL(d.f.route, d.f.strict(defaults))
	if err != nil {
		return err
	}
	return d.run(ifNotExists(text), func(found Found) bool { return found.Exists != (d.st.Kind == ddl.CreateDatabase) })
}

// run runs a statement on the target's database, if it is needed for what is there.
func (d database) run(text string, needed func(Found) bool) error {
	f, target := d.f, d.f.route(d.name)
	if !f.asker.ranForDatabase(target, d.st.place) {
		if found, err := f.facts.look(Look{Subject: TargetDatabase, Name: target}); err != nil || !needed(found) {
			return err
		}
	}
	refused, err := f.asker.runForDatabase(target, d.st.place, text)
	switch {
	case err != nil:
		return err
	case refused != nil:
		cause := dmerr.From(refused)
		f.report.warn(d.st.at, dmerr.DDLRefused.Wrap(cause.Cause, "%s", cause.Message).Fix("Change the target's database by hand if it matters.").Error())
	default:
		f.report.statements++
	}
	return nil
}

// drop drops each of the database's tables as DROP TABLE would, when that shard gets here. The
// database itself goes only if it is not a merged one and that leaves it empty.
func (d database) drop(passOn bool) error {
	f, target := d.f, d.f.route(d.name)
	for _, s := range f.shards.inDatabase(d.name.Schema, func(s *shard) bool { return s.known() || s.Vacated != nil }) {
		err := d.turn(s, d.st, func(t turn) error {
			if s.Table == nil && s.Vacated == nil {
				return nil
			}
			return t.drop(passOn && s.target.Schema == target.Schema)
		})
		if err != nil {
			return err
		}
	}
	if d.st.failed() {
		return nil
	}
	if d.atHead() {
		d.setCollation("")
	}
	if !passOn || f.merges(d.name) || !d.atHead() && !d.o.worked {
		return nil
	}
	for _, s := range f.shards.byName {
		if s.target.Schema == target.Schema && (s.Table != nil || s.stop() != nil || len(s.verdicts) > 0) {
			return nil
		}
	}
	return d.run("DROP DATABASE IF EXISTS "+target.String(), func(found Found) bool {
		d.spare(found.Names)
		return found.Exists && len(found.Names) == 0
	})
}

// spare notes the target's tables that no tracked table accounts for, as turn.spare does.
func (d database) spare(tables []schema.Name) {
	for _, table := range tables {
		name := schema.Name{Schema: d.name.Schema, Table: table.Table}
		if s := d.concerned(name); s != nil && s.target == table && !s.Shared && !s.Leftover {
			d.f.out.emit(Note{Level: Warning, Message: "keeping a target table that the dropped database may not have had", Table: table, At: d.st.at})
			s.Leftover = true
			d.f.shards.amend(s)
		}
	}
}
