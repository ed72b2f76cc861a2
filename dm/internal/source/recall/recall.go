// Package recall finds out how an upstream table was defined at a place in the binlog, for a table
// whose CREATE lies before where a task has read.
//
// Rows are read by position, so a wrong definition puts values in the wrong columns unnoticed. The
// live upstream is right if no DDL on the table lies between the place and now. Otherwise the target
// is the last resort, and is taken only if that DDL leads from it to what the upstream shows.
package recall

import (
	"context"
	"errors"
	"slices"

	"github.com/shardmerge/dm/dm/internal/db/dbconn"
	"github.com/shardmerge/dm/dm/internal/db/shards"
	"github.com/shardmerge/dm/dm/internal/source/binlog"
	"github.com/shardmerge/dm/dm/internal/sql/ddl"
	"github.com/shardmerge/dm/dm/internal/sql/schema"
)

// attempts bounds how often a table is read again because DDL ran on it meanwhile.
const attempts = 5

// Finding is how a table was.
type Finding struct {
	// Exists and Absent are both false if that cannot be told.
	Exists, Absent bool
	// Table is nil if the table was absent, or if there is Doubt.
	Table *schema.Table
	Doubt error
}

// Recaller answers for one source. It is not safe for concurrent use.
type Recaller struct {
	Upstream binlog.Source
	// Target returns the definition of an upstream table's target, or nil.
	Target func(context.Context, schema.Name) (*schema.Table, error)
	// Fold returns a name as the upstream stores it.
	Fold func(schema.Name) schema.Name

	// history holds the DDL between from and to, by the tables and databases that it names.
	history map[schema.Name][]entry
	// views holds the statements about views in the same way.
	views map[schema.Name][]entry
	// redefined holds, by database, the last statement that has changed its collation or dropped it.
	redefined map[string]binlog.Point
	from, to  binlog.Location
}

// entry is a statement about one table or database. Its Kind is ddl.Other if it cannot be read.
type entry struct {
	ddl.Statement
	point binlog.Point
	query *binlog.Query
	// arrives is set for the table that a rename leads to.
	arrives bool
}

// Tables returns how tables were just before a point, whose transaction starts at from.
func (r *Recaller) Tables(ctx context.Context, from binlog.Location, at binlog.Point, names ...schema.Name) (map[schema.Name]Finding, error) {
	if r.history == nil || from.Point().Before(r.from.Point()) {
		r.history, r.views, r.from, r.to = map[schema.Name][]entry{}, map[schema.Name][]entry{}, from, from
		r.redefined = map[string]binlog.Point{}
	}
	findings := map[schema.Name]Finding{}
	for attempt := 1; len(names) > 0; attempt++ {
		wanted := slices.Clone(names)
		for _, name := range names {
			if last, _ := r.follow(name, at); last != name {
				wanted = append(wanted, last)
			}
		}
		began, live, err := r.readLive(ctx, wanted)
		if err != nil {
			return nil, err
		}
		var again []schema.Name
		for _, name := range names {
			last, alters := r.follow(name, at)
			renamed, read := live[last]
			if (!read || len(r.since(name, began))+len(r.since(last, began)) > 0) && attempt < attempts {
				again = append(again, name)
				continue
			}
			story := story{name: name, entries: r.since(name, at), live: live[name]}
			if last != name && renamed.table != nil {
				story.entries, story.live = alters, renamed
			}
			if findings[name], err = story.judge(func() (*schema.Table, error) { return r.Target(ctx, name) }); err != nil {
				return nil, err
			}
		}
		names = again
	}
	return findings, nil
}

// follow returns the name under which a table lives on, and the statements about it but for the renames.
// If it has been dropped or cannot be followed, that is the name given.
func (r *Recaller) follow(name schema.Name, at binlog.Point) (last schema.Name, others []entry) {
	for last = name; ; {
		entries := r.since(last, at)
		end := slices.IndexFunc(entries, func(e entry) bool { return e.Kind != ddl.AlterTable && e.Kind != ddl.TruncateTable })
		if end < 0 {
			return last, append(others, entries...)
		}
		move := entries[end]
		if move.Kind != ddl.RenameTable || move.arrives || move.query.ErrorCode != 0 {
			return name, nil
		}
		last, at, others = r.Fold(move.To), move.point, append(others, entries[:end]...)
		at.Row++
	}
}

// definition is a table as a server shows it. Both are nil if it does not exist.
type definition struct {
	table      *schema.Table
	unreadable error
}

// readLive reads the tables, and the history up to a head after that. began is a head before it.
func (r *Recaller) readLive(ctx context.Context, names []schema.Name) (began binlog.Point, live map[schema.Name]definition, err error) {
	head, err := r.head(ctx)
	if err != nil {
		return began, nil, err
	}
	began, live = head.Point(), map[schema.Name]definition{}
	read, errs := new(shards.Catalog).ReadAll(ctx, r.Upstream.DB, names)
	for i, name := range names {
		if err := errs[i]; err != nil && (dbconn.Transient(err) || ctx.Err() != nil) {
			return began, nil, err
		}
		live[name] = definition{read[i].Table, errs[i]}
	}
	if head, err = r.head(ctx); err != nil {
		return began, nil, err
	}
	return began, live, r.scan(ctx, head.Point())
}

func (r *Recaller) head(ctx context.Context) (binlog.Location, error) {
	head, err := r.Upstream.Head(ctx)
	head.Era = r.from.Era
	return head, err
}

func (r *Recaller) scan(ctx context.Context, head binlog.Point) error {
	if !r.to.Point().Before(head) {
		return nil
	}
	upstream := r.Upstream
	upstream.ServerID = 0
	stream, err := upstream.Open(ctx, r.to, func(schema.Name) bool { return false })
	if err != nil {
		return err
	}
	defer stream.Close()
	var pending []binlog.Event
	for event := range stream.Events() {
		if event.Query != nil {
			pending = append(pending, event)
		}
		if event.Next == nil {
			continue
		}
		for _, statement := range pending {
			r.record(statement.Point, statement.Query)
		}
		if r.to, pending = *event.Next, nil; !r.to.Point().Before(head) {
			return nil
		}
	}
	return stream.Err()
}

func (r *Recaller) record(point binlog.Point, query *binlog.Query) {
	add := func(name schema.Name, e entry) {
		e.point, e.query, name = point, query, r.Fold(name)
		r.history[name] = append(r.history[name], e)
	}
	statements, err := ddl.Parse(query.SQL, query.Session())
	if unread := (*ddl.ParseError)(nil); errors.As(err, &unread) {
		for _, name := range unread.Tables {
			if name.Table != "" {
				add(name, entry{})
			}
		}
	}
	for i, statement := range statements {
		switch point.Row = uint32(i); statement.Kind {
		case ddl.RenameTable:
			add(statement.Table, entry{Statement: statement})
			add(statement.To, entry{Statement: statement, arrives: true})
		case ddl.CreateTable, ddl.AlterTable, ddl.TruncateTable, ddl.DropTable:
			add(statement.Table, entry{Statement: statement})
		case ddl.DropDatabase:
			add(statement.Table, entry{Statement: statement})
			r.redefined[r.Fold(statement.Table).Schema] = point
		case ddl.AlterDatabase:
			if statement.Collation(query.Defaults()) != "" {
				r.redefined[r.Fold(statement.Table).Schema] = point
			}
		case ddl.View:
			name := r.Fold(statement.Table)
			r.views[name] = append(r.views[name], entry{Statement: statement, point: point})
		default:
		}
	}
}

// since returns the statements about a table and its database from a point on, in order.
func (r *Recaller) since(name schema.Name, at binlog.Point) []entry {
	entries := slices.Concat(r.history[name], r.history[schema.Name{Schema: name.Schema}])
	slices.SortStableFunc(entries, func(a, b entry) int { return a.point.Compare(b.point) })
	return slices.DeleteFunc(entries, func(e entry) bool { return e.point.Before(at) })
}
