package copier

import (
	"cmp"
	"context"
	"database/sql"
	"slices"
	"strings"

	"github.com/pingcap/tidb/pkg/util/filter"

	"github.com/shardmerge/dm/dm/internal/base/dmerr"
	"github.com/shardmerge/dm/dm/internal/db/dbconn"
	"github.com/shardmerge/dm/dm/internal/db/fence"
	"github.com/shardmerge/dm/dm/internal/db/shards"
	"github.com/shardmerge/dm/dm/internal/source/binlog"
	"github.com/shardmerge/dm/dm/internal/source/snapshot"
	"github.com/shardmerge/dm/dm/internal/sql/schema"
)

// Survey returns the replicated tables, and a place in the binlog at which they were so defined.
// It needs no lock: a table that is the same before and after the place is taken for unchanged.
func (c *Copier) Survey(ctx context.Context) (tables []Table, at binlog.Location, err error) {
	const attempts = 50
	var catalog shards.Catalog
	if tables, err = c.tables(ctx, &catalog); err != nil {
		return nil, at, err
	}
	for range attempts {
		if at, err = snapshot.Visible(ctx, c.Upstream); err != nil {
			return nil, at, err
		}
		before := tables
		if tables, err = c.tables(ctx, &catalog); err != nil {
			return nil, at, err
		}
		if slices.EqualFunc(before, tables, func(a, b Table) bool { return a.Shard == b.Shard && a.Table == b.Table }) {
			// Only the binlog itself gives the place's exact set of GTIDs.
			at, err = c.Upstream.At(ctx, at.File, at.Offset)
			return tables, at, err
		}
	}
	return nil, at, dmerr.Upstream.New("DDL changed the task's tables during each of %d readings of their definitions", attempts).
		Fix("Let the DDL end, then run resume-task.")
}

func (c *Copier) tables(ctx context.Context, catalog *shards.Catalog) ([]Table, error) {
	wanted, _, err := shards.List(ctx, c.Upstream.DB, c.Rules)
	if err != nil {
		return nil, dbconn.Explain(dmerr.Upstream, c.Upstream.Config, err)
	}
	definitions, errs := catalog.ReadAll(ctx, c.Upstream.DB, shards.Names(wanted))
	var tables []Table
	for i, shard := range wanted {
		if definitions[i].Table != nil {
			tables = append(tables, Table{Shard: shard, Table: definitions[i].Table})
		}
	}
	return tables, dbconn.Explain(dmerr.Upstream, c.Upstream.Config, cmp.Or(errs...))
}

// Databases returns the collation of each wanted upstream database.
func (c *Copier) Databases(ctx context.Context) (map[string]string, error) {
	databases := map[string]string{}
	err := dbconn.Each(ctx, c.Upstream.DB, "SELECT schema_name, default_collation_name FROM information_schema.schemata", func(rows *sql.Rows) error {
		var name, collation string
		err := rows.Scan(&name, &collation)
		if !filter.IsSystemSchema(name) && c.Rules.Wanted(schema.Name{Schema: name}) {
			// Every server takes the older spelling.
			databases[name] = strings.Replace(collation, "utf8mb3", "utf8", 1)
		}
		return err
	})
	return databases, dbconn.Explain(dmerr.Upstream, c.Upstream.Config, err)
}

// Occupied returns the targets of some shards that have rows.
func (c *Copier) Occupied(ctx context.Context, tables []Table) (map[schema.Name]bool, error) {
	occupied := map[schema.Name]bool{}
	for _, t := range tables {
		if _, asked := occupied[t.Target]; asked {
			continue
		}
		found, err := dbconn.Column[int](ctx, c.Target, "SELECT 1 FROM "+t.Target.String()+" LIMIT 1")
		if err != nil && !fence.NoTable(err) {
			return nil, err
		}
		occupied[t.Target] = len(found) > 0
	}
	return occupied, nil
}
