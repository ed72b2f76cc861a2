package syncer

import (
	"database/sql"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"go.uber.org/zap"

	"github.com/shardmerge/dm/dm/internal/base/dmerr"
	"github.com/shardmerge/dm/dm/internal/source/binlog"
	"github.com/shardmerge/dm/dm/internal/sql/ddl"
	"github.com/shardmerge/dm/dm/internal/sql/schema"
	"github.com/shardmerge/dm/dm/internal/target/checkpoint"
)

// statement is the part of a binlog statement that concerns one table or database.
type statement struct {
	ddl.Statement
	place
	event *binlog.Event
}

// skipped reports a `binlog skip`: schemas still follow the statement, the target does not.
func (st statement) skipped() bool { return st.repair.Kind == checkpoint.Skip }

func (r *run) onQuery(rd *reader, event *binlog.Event) error {
	repair, _ := r.repairAt(event)
	parsed, err := parse(event, repair)
	if unread := (*ddl.ParseError)(nil); errors.As(err, &unread) {
		if repair.Kind == checkpoint.Skip {
			return nil
		}
		return r.onUnparsed(rd, event, unread)
	}
	for i, one := range parsed {
		st := statement{Statement: one, place: placeOf(event, uint32(i)), event: event}
		if st.cursor.Next.Before(rd.cursor.Next) {
			continue
		}
		if i > 0 {
			st.at += "+" + strconv.Itoa(i)
		}
		st.place = st.repaired(repair)
		rd.enter(st.place)
		if err := r.onStatement(rd, st); err != nil {
			return err
		}
	}
	return err
}

// parse reads a statement as its own session would, with the operator's repair of it.
func parse(event *binlog.Event, repair checkpoint.Repair) ([]ddl.Statement, error) {
	query := event.Query
	original, err := ddl.Parse(query.SQL, query.Session())
	if err != nil && repair.Kind != checkpoint.Replace {
		return nil, err
	}
	added, err := parseRepair(repair.SQL)
	if err != nil {
		return nil, err
	}
	from := min(int(repair.From), len(original))
	if repair.Kind == checkpoint.Replace {
		return slices.Concat(original[:from], added), nil
	}
	return slices.Concat(original[:from], added, original[from:]), nil
}

func (r *run) onStatement(rd *reader, st statement) error {
	switch st.Kind {
	case ddl.Other, ddl.View:
		if rd == r.head {
			// Only the first words: the rest of a GRANT or CREATE USER may hold a password.
			words := strings.Fields(st.event.Query.SQL)
			r.log.Info("passing over a statement that defines no table",
				zap.String("begins", strings.Join(words[:min(len(words), 2)], " ")), zap.String("at", st.at))
		}
		return nil
	case ddl.CreateDatabase, ddl.AlterDatabase, ddl.DropDatabase:
		return r.onDatabase(rd, st)
	case ddl.RenameTable:
		return r.onRename(rd, st)
	default:
	}
	name := r.fold(st.Table)
	if other, ok := st.Exchanges(); ok {
		return r.together(rd, st, name, r.fold(other), func(partitioned, plain *shard) error { return r.exchange(partitioned, plain, st) })
	}
	if _, trash := r.trashOf(name); trash {
		return nil
	}
	s, err := r.concerned(rd, name)
	if err != nil || s == nil {
		return err
	}
	if st.Like != nil && name == s.name {
		r.noteLike(rd, s, st)
	}
	if reached, err := r.reach(rd, s, st); err != nil || !reached {
		return err
	}
	switch {
	case name != s.name:
		return r.onGhost(s, name, st)
	case st.Kind == ddl.CreateTable:
		return r.createTable(s, st)
	case st.Kind == ddl.AlterTable:
		return r.alterTable(s, st, st.Statement)
	case st.Kind == ddl.TruncateTable:
		return r.truncateTable(s, st)
	default:
		_, err := r.dropTable(s, st, !r.filtered(s.name, st))
		return err
	}
}

// concerned returns the shard that a table is, or is an online schema change's copy of. It returns
// nil if that is not replicated, or cannot be the reader's.
func (r *run) concerned(rd *reader, name schema.Name) (*shard, error) {
	if original, ok := r.shadowOf(name); ok {
		name = original
	}
	if !r.replicates(name) || rd != r.head && r.shards[name] == nil {
		return nil, nil
	}
	return r.shard(name)
}

// reach reports whether a shard is to act on a statement now, with all its earlier rows written. A
// held shard only takes note of it.
func (r *run) reach(rd *reader, s *shard, st statement) (bool, error) {
	if !r.sees(rd, s, st.cursor.Next) || s.appliedByStock(st.event) {
		return false, nil
	}
	rd.worked = true
	if s.stop != nil {
		r.lookAhead(s, st)
		return false, nil
	}
	return r.settle(s)
}

// onUnparsed blocks the tables that a statement names. If it names none, nothing is safe to go on.
func (r *run) onUnparsed(rd *reader, event *binlog.Event, unread *ddl.ParseError) error {
	p := placeOf(event, 0)
	cause := dmerr.From(unread.Err)
	err := dmerr.BadDDL.Wrap(cause.Cause, "%s (at %s)", cause.Message, p.at).
		Fix("Put DDL with the same effect in its place with `dmctl binlog replace %s -s %s -b %s <sql>`, or pass it over with `binlog skip`.",
			r.tables.Task, r.tables.Source, p.at)
	if len(unread.Tables) == 0 && rd == r.head {
		return err
	}
	for _, name := range unread.Tables {
		if name = r.fold(name); name.Table == "" {
			if rd == r.head && r.Rules.Wanted(name) {
				return err
			}
			continue
		}
		s, failure := r.concerned(rd, name)
		switch {
		case failure != nil:
			return failure
		case s == nil || !r.sees(rd, s, p.cursor.Next) || s.appliedByStock(event) || r.Rules.Ignores(s.name, nil, event.Query.SQL):
		case s.stop != nil:
			s.stop.ahead.blind = true
		default:
			if failure := r.blockAfterRows(s, p, []string{event.Query.SQL}, err); failure != nil {
				return failure
			}
		}
	}
	return nil
}

// fold returns a name as the upstream stores it, which is how row events give it.
func (r *run) fold(name schema.Name) schema.Name {
	if !r.foldNames {
		return name
	}
	return schema.Name{Schema: strings.ToLower(name.Schema), Table: strings.ToLower(name.Table)}
}

// route is for the names within a statement. One that no rule can route stays, for the target to judge.
func (r *run) route(name schema.Name) schema.Name {
	if routed, err := r.Rules.Route(r.fold(name)); err == nil {
		return routed
	}
	return name
}

// filtered reports whether a whole statement is kept from the target.
func (r *run) filtered(name schema.Name, st statement) bool {
	text, err := st.SQL(nil, nil)
	if err != nil {
		text = st.event.Query.SQL
	}
	return st.skipped() || r.Rules.Ignores(name, st.Events(), text, st.Typed())
}

// defaults returns what a statement leaves to its session and its table's database.
func (r *run) defaults(database string, event *binlog.Event) (schema.Defaults, error) {
	d := schema.Defaults{Collation: r.source.Databases[database], MariaDB: r.env.Source.Flavor == "mariadb"}
	server := ""
	if query := event.Query; query != nil {
		d.UTF8MB4, d.Zone, server = query.UTF8MB4Collation, query.Zone, query.ServerCollation
	}
	if d.Collation != "" {
		return d, nil
	}
	err := r.Upstream.DB.QueryRowContext(r.ctx,
		"SELECT default_collation_name FROM information_schema.schemata WHERE schema_name = ?", database).Scan(&d.Collation)
	if errors.Is(err, sql.ErrNoRows) {
		d.Collation, err = server, nil
	}
	if err != nil {
		return d, fmt.Errorf("reading the collation of database %s: %w", schema.Quote(database), err)
	}
	r.source.Databases[database] = d.Collation
	return d, nil
}

// strict returns the defaults to write out in a statement for the target, or nil to leave them implied.
func (r *run) strict(d schema.Defaults) *schema.Defaults {
	if r.env.Subtask.CollationCompatible == "strict" {
		return &d
	}
	return nil
}
