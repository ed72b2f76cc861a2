package validate

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/shardmerge/dm/dm/internal/base/dmerr"
	"github.com/shardmerge/dm/dm/internal/config"
	"github.com/shardmerge/dm/dm/internal/db/compare"
	"github.com/shardmerge/dm/dm/internal/db/shards"
	"github.com/shardmerge/dm/dm/internal/source/binlog"
	"github.com/shardmerge/dm/dm/internal/sql/schema"
)

// table is the work on one table of the target.
type table struct {
	name schema.Name
	// layout is nil until the table is prepared, and again after DDL or a failure.
	*layout
	// keyColumns are those by which the keys in changed and suspects were made.
	keyColumns []string
	// problem is why the table could not be checked in the round of that number.
	problem error
	failed  int

	changed  map[schema.Name]*changes
	suspects map[uint64]suspect
	sweep    sweep
}

// layout is a table with all its shards, as they were defined at one time.
type layout struct {
	*compare.Comparison
	own      map[schema.Name]*compare.Table
	prepared time.Time
	// signature is equal for two layouts that compare alike.
	signature string
	// keepsRows says that a filter lets rows stay in the target which their shard has no more.
	keepsRows bool
}

// changes holds the keys that the binlog has named for one shard, and that are yet to be checked.
type changes struct {
	keys compare.Groups
	// gone holds those whose last change took the row away.
	gone  map[uint64]bool
	since binlog.Location
	counts
	bytes int64
}

// suspect is a key that differed at one look.
type suspect struct {
	*compare.Group
	// shard and since are zero if the sweep has found it, and not the binlog.
	shard schema.Name
	since binlog.Location
	gone  bool
	// ripe is the end of the binlog after that look. If the key has changed before it, that explains the difference.
	ripe binlog.Point
}

// stray reports whether the target has all that the shards have under the key, and so something more.
func (s suspect) stray() bool {
	lacking, _ := s.Unmatched()
	return len(lacking) == 0
}

func (r *run) table(name schema.Name) *table {
	if r.tables[name] == nil {
		r.tables[name] = &table{name: name, changed: map[schema.Name]*changes{}, suspects: map[uint64]suspect{}}
	}
	return r.tables[name]
}

// attempt keeps a table's failure to that table, and to this round.
func (r *run) attempt(ctx context.Context, t *table, work func() error) {
	if t.problem != nil && t.failed == r.number {
		return
	}
	var err error
	if t.layout == nil {
		err = r.prepare(ctx, t)
	}
	if err == nil {
		err = work()
	}
	if t.problem, t.failed = err, r.number; err != nil {
		t.layout, t.sweep = nil, sweep{}
	}
}

// prepare lines a table up with its shards as they are defined now.
func (r *run) prepare(ctx context.Context, t *table) error {
	if !r.surveyed {
		if err := r.survey(ctx); err != nil {
			return err
		}
	}
	var catalog shards.Catalog
	definition, err := catalog.Read(ctx, r.book.db, t.name)
	if err != nil {
		return err
	}
	if definition.Table == nil {
		return dmerr.SchemaMismatch.New("the target has no table %s", t.name)
	}
	l := &layout{own: map[schema.Name]*compare.Table{}, prepared: time.Now()}
	signature := []string{definition.Table.Hash()}
	var members []*compare.Table
	for _, s := range r.sources() {
		names := s.byTarget[t.name]
		definitions, errs := catalog.ReadAll(ctx, s.upstream.DB, names)
		if err := cmp.Or(errs...); err != nil {
			return err
		}
		for i, name := range names {
			if definitions[i].Table == nil {
				continue
			}
			member := &compare.Table{
				Source: s.id(), Name: name, Definition: definitions[i].Table, Columns: r.ruled(s.id(), name),
				Constants: s.rules.Extracted(name), Where: s.rules.Copied(name), Read: compare.Live(s.upstream.DB),
			}
			if members = append(members, member); s == r.own {
				l.own[name] = member
			}
			l.keepsRows = l.keepsRows || s.filtered(name) || s.rules.Ignores(name, []string{binlog.Delete.String()})
			signature = append(signature, fmt.Sprint(member, member.Definition.Hash(), member.Columns))
		}
	}
	if len(l.own) == 0 {
		return dmerr.SchemaMismatch.New("the source has no shard of %s now", t.name)
	}
	limits := compare.DefaultLimits
	limits.Keys = r.env.Subtask.Validator.BatchQuerySize
	target := &compare.Table{Name: t.name, Definition: definition.Table, TiDB: r.book.db.TiDB, Read: compare.Live(r.book.db)}
	if l.Comparison, err = compare.New(target, members, limits); err != nil {
		return err
	}
	if !slices.Equal(l.KeyColumns(), t.keyColumns) {
		// The keys at hand mean nothing now. The sweep covers their rows.
		t.keyColumns, t.sweep = l.KeyColumns(), sweep{}
		clear(t.changed)
		clear(t.suspects)
	}
	if t.keyColumns == nil {
		return dmerr.Unsupported.New("%s and its shards have no key with an index on all of them, so only `dmctl verify-task` can compare it", t.name)
	}
	l.signature, t.layout = strings.Join(signature, " "), l
	return nil
}

func (r *run) ruled(source string, name schema.Name) map[string]string {
	for _, ruling := range r.rulings {
		if ruling.Source == source && ruling.Database == name.Schema && ruling.Table == name.Table {
			return ruling.Columns
		}
	}
	return nil
}

// filtered reports whether the task's filters make a shard's rows differ on purpose.
func (s *source) filtered(name schema.Name) bool {
	return s.rules.Ignores(name, []string{binlog.Insert.String()}) || s.rules.Ignores(name, []string{binlog.Update.String()}) ||
		slices.ContainsFunc(s.subtask.ExpressionFilters, func(f config.ExpressionFilter) bool {
			return strings.EqualFold(f.Schema, name.Schema) && strings.EqualFold(f.Table, name.Table)
		})
}
