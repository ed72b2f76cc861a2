package shards

import (
	"github.com/shardmerge/dm/dm/internal/sql/merge"
	"github.com/shardmerge/dm/dm/internal/sql/schema"
)

// Widen is merge.Widen.
func Widen(table, shard *schema.Table) merge.Fit { return merge.Widen(table, shard) }

// RowKey returns the columns of a key that tells the table's rows apart: the primary key, or else
// a unique index on NOT NULL columns. It is nil for a keyless table.
func RowKey(t *schema.Table) []string {
	var key []string
	for _, ix := range t.Keys() {
		var columns []string
		for _, part := range ix.Parts {
			if i := t.Column(part.Column); part.Expr == "" && i >= 0 && !t.Columns[i].Nullable {
				columns = append(columns, t.Columns[i].Name)
			}
		}
		if len(columns) == len(ix.Parts) && (key == nil || ix.Kind == schema.PrimaryKey) {
			key = columns
		}
	}
	return key
}
