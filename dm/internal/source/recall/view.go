package recall

import (
	"context"
	"slices"

	"github.com/shardmerge/dm/dm/internal/source/binlog"
	"github.com/shardmerge/dm/dm/internal/sql/ddl"
	"github.com/shardmerge/dm/dm/internal/sql/schema"
)

// IsView reports whether what had a name just before a point was a view, which RENAME TABLE does not
// say. It follows the name through the history that Tables has read, up to the live upstream.
func (r *Recaller) IsView(ctx context.Context, name schema.Name, at binlog.Point) (bool, error) {
	for {
		entries := r.since(name, at)
		views := slices.DeleteFunc(slices.Clone(r.views[name]), func(e entry) bool {
			return e.point.Before(at) || len(entries) > 0 && entries[0].point.Before(e.point)
		})
		switch {
		// A statement with IF EXISTS is logged also where the name is a table's.
		case slices.ContainsFunc(views, func(e entry) bool { return !e.IfExists }):
			return true, nil
		case len(entries) == 0:
			var kind string
			err := r.Upstream.DB.QueryRowContext(ctx, "SELECT COALESCE(MAX(table_type), '') FROM information_schema.tables "+
				"WHERE table_schema = ? AND table_name = ?", name.Schema, name.Table).Scan(&kind)
			return kind == "VIEW" || kind == "SEQUENCE" || kind == "" && len(views) > 0, err
		case entries[0].Kind != ddl.RenameTable || entries[0].arrives:
			return false, nil
		}
		name, at = r.Fold(entries[0].To), entries[0].point
		at.Row++
	}
}
