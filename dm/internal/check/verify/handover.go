package verify

import (
	"context"
	"database/sql"
	"fmt"
	"maps"
	"math"
	"regexp"
	"slices"

	"github.com/shardmerge/dm/dm/internal/base/dmerr"
	"github.com/shardmerge/dm/dm/internal/db/compare"
	"github.com/shardmerge/dm/dm/internal/db/dbconn"
	"github.com/shardmerge/dm/dm/internal/db/shards"
	"github.com/shardmerge/dm/dm/internal/sql/schema"
)

// Handover is what, besides its rows, decides whether the target can take the shards' place.
type Handover struct {
	// Definitions says how the target's tables fall short of their shards'.
	Definitions []string
	// NotCarriedOver lists what no task gives a target, or what this one was told to leave.
	NotCarriedOver []string
	Counters       []Counter
}

// Counter is the first AUTO_INCREMENT value that neither a target table nor any of its shards has given out.
type Counter struct {
	Target schema.Name
	Next   uint64
}

// Inspect reads the definitions on both sides.
func Inspect(ctx context.Context, options Options) (h Handover, err error) {
	r, to := &run{Options: options}, options.Subtasks[0].To
	if r.target, err = dbconn.Target(ctx, to); err != nil {
		return h, err
	}
	defer r.target.Close()
	defer r.closeSources()
	byTarget, err := r.openSources(ctx)
	if err != nil {
		return h, err
	}
	for _, name := range slices.SortedFunc(maps.Keys(byTarget), shards.Compare) {
		actual, err := r.catalog.Read(ctx, r.target, name)
		if err != nil {
			return h, dbconn.Explain(dmerr.Target, to, err)
		}
		if actual.Table != nil {
			r.inspect(&h, name, actual, byTarget[name])
		}
	}
	for _, u := range r.sources {
		objects, err := u.otherObjects(ctx)
		if err != nil {
			return h, dbconn.Explain(dmerr.Upstream, u.source.From, err)
		}
		h.NotCarriedOver = append(h.NotCarriedOver, objects...)
	}
	return h, nil
}

var constraint = regexp.MustCompile("(?m)^\\s*CONSTRAINT `.*` (FOREIGN KEY|CHECK) ")

func (r *run) inspect(h *Handover, name schema.Name, actual shards.Definition, members []*compare.Table) {
	short, left := shortfalls(actual.Table, r.target.TiDB, members)
	next, constraints := actual.Counter(), math.MaxInt
	for _, m := range members {
		own := r.definitions[m]
		next, constraints = max(next, own.Counter()), min(constraints, len(constraint.FindAllString(own.Create, -1)))
	}
	if has := len(constraint.FindAllString(actual.Create, -1)); has < constraints {
		left = append(left, fmt.Sprintf("it has %d of the shards' %d foreign keys and checks", has, constraints))
	}
	for _, line := range short {
		h.Definitions = append(h.Definitions, name.String()+": "+line)
	}
	for _, line := range left {
		h.NotCarriedOver = append(h.NotCarriedOver, name.String()+": "+line)
	}
	if slices.ContainsFunc(actual.Table.Columns, func(c schema.Column) bool { return c.AutoIncrement }) {
		h.Counters = append(h.Counters, Counter{name, next})
	}
}

// objectQueries give each object's kind, database and name, and the table by which the task's lists judge it.
var objectQueries = []string{
	"SELECT 'view', table_schema, table_name, '' FROM information_schema.views",
	"SELECT 'trigger', trigger_schema, trigger_name, event_object_table FROM information_schema.triggers",
	"SELECT LOWER(routine_type), routine_schema, routine_name, '' FROM information_schema.routines",
	"SELECT 'event', event_schema, event_name, '' FROM information_schema.events",
	"SELECT 'sequence', table_schema, table_name, '' FROM information_schema.tables WHERE table_type = 'SEQUENCE'",
}

// otherObjects lists what the task's databases hold besides tables, as far as the account may see it.
func (u *upstream) otherObjects(ctx context.Context) (objects []string, err error) {
	for _, query := range objectQueries {
		if err := dbconn.Each(ctx, u.db, query, func(rows *sql.Rows) error {
			var kind, table string
			var name schema.Name
			err := rows.Scan(&kind, &name.Schema, &name.Table, &table)
			if u.rules.Wanted(schema.Name{Schema: name.Schema, Table: table}) {
				objects = append(objects, fmt.Sprintf("%s %s-%s", kind, u.subtask.SourceID, name))
			}
			return err
		}); err != nil {
			return nil, err
		}
	}
	slices.Sort(objects)
	return objects, nil
}
