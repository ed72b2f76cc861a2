package copier

import (
	"context"
	"database/sql"
	"slices"
	"strings"

	"github.com/shardmerge/dm/dm/internal/db/dbconn"
	"github.com/shardmerge/dm/dm/internal/db/shards"
	"github.com/shardmerge/dm/dm/internal/sql/schema"
	"github.com/shardmerge/dm/dm/internal/sql/sqltext"
)

// Size is what a server's statistics say of a table.
type Size struct {
	Rows int64
	// Versioned says that a snapshot covers the table.
	Versioned bool
}

// Measure returns the sizes of tables.
func Measure(ctx context.Context, db dbconn.Querier, names []schema.Name) (map[schema.Name]Size, error) {
	const namesAtOnce = 500
	sizes, byDatabase := map[schema.Name]Size{}, map[string][]string{}
	for _, name := range names {
		byDatabase[name.Schema] = append(byDatabase[name.Schema], sqltext.String(name.Table))
	}
	for database, tables := range byDatabase {
		for some := range slices.Chunk(tables, namesAtOnce) {
			err := dbconn.Each(ctx, db, "SELECT table_schema, table_name, IFNULL(engine, ''), IFNULL(table_rows, 0) FROM information_schema.tables "+
				"WHERE table_schema = "+sqltext.String(database)+" AND table_name IN ("+strings.Join(some, ", ")+")", func(rows *sql.Rows) error {
				var name schema.Name
				var engine string
				var count int64
				err := rows.Scan(&name.Schema, &name.Table, &engine, &count)
				sizes[name] = Size{Rows: count, Versioned: shards.Versioned(engine)}
				return err
			})
			if err != nil {
				return nil, err
			}
		}
	}
	return sizes, nil
}
