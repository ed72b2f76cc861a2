package recall

import (
	"context"
	"database/sql"
	"errors"

	"github.com/shardmerge/dm/dm/internal/source/binlog"
	"github.com/shardmerge/dm/dm/internal/sql/schema"
)

// Collation returns what a table's database gave its tables just before a point, and whether it still does.
// If the database has been changed since, the table's own collation stands in, if that can be told.
func (r *Recaller) Collation(ctx context.Context, from binlog.Location, at binlog.Point, table schema.Name) (collation string, lasts bool, err error) {
	err = r.Upstream.DB.QueryRowContext(ctx,
		"SELECT default_collation_name FROM information_schema.schemata WHERE schema_name = ?", table.Schema).Scan(&collation)
	if err != nil && !errors.Is(err, sql.ErrNoRows) {
		return "", false, err
	}
	findings, err := r.Tables(ctx, from, at, table)
	if err != nil {
		return "", false, err
	}
	if changed, known := r.redefined[table.Schema]; !known || changed.Before(at) {
		return collation, collation != "", nil
	}
	if own := findings[table].Table; own != nil {
		return own.Collation, false, nil
	}
	return "", false, nil
}
