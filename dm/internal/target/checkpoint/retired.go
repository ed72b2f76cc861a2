package checkpoint

import (
	"context"
	"crypto/sha256"
	"database/sql"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/shardmerge/dm/dm/internal/db/dbconn"
	"github.com/shardmerge/dm/dm/internal/db/fence"
	"github.com/shardmerge/dm/dm/internal/sql/schema"
)

// Retirement is a statement at which a shard has left rows in a merged target. Its JSON is a stored format.
type Retirement struct {
	Target   schema.Name `json:"target"`
	Position string      `json:"position"`
}

// Retired is the record of the rows that dropped or truncated shards have left in one target. It knows a
// row by the hexadecimal name that package compare gives its key.
type Retired struct {
	MetaSchema, Task string
	Target           schema.Name
}

// RetiredSuffix ends the name of the record's table.
const RetiredSuffix = "_retired_rows"

const namesAtOnce = 2000

func (r Retired) table() string {
	return schema.Name{Schema: r.MetaSchema, Table: r.Task + RetiredSuffix}.String()
}

func (r Retired) target() string {
	return fmt.Sprintf("X'%.8x'", sha256.Sum256([]byte(r.Target.String())))
}

// Add records how many rows there are of each name.
func (r Retired) Add(ctx context.Context, db *dbconn.TargetDB, rows map[string]int) error {
	for names := range slices.Chunk(slices.Sorted(maps.Keys(rows)), namesAtOnce) {
		target, values := r.target(), make([]string, len(names))
		for i, name := range names {
			values[i] = fmt.Sprintf("(%s, X'%s', %d)", target, name, rows[name])
		}
		insert := "REPLACE INTO " + r.table() + " (target, name, copies) VALUES " + strings.Join(values, ",")
		err := fence.Exec(ctx, db.DB, insert)
		if fence.NoTable(err) {
			err = fence.Exec(ctx, db.DB, "CREATE TABLE IF NOT EXISTS "+r.table()+
				" (target BINARY(8) NOT NULL, name BINARY(16) NOT NULL, copies BIGINT NOT NULL, PRIMARY KEY (target, name))", insert)
		}
		if err != nil {
			return fmt.Errorf("writing %s: %w", r.table(), err)
		}
	}
	return nil
}

// Among returns those of some names for which at least so many rows are on record.
func (r Retired) Among(ctx context.Context, db *dbconn.TargetDB, rows map[string]int) (map[string]bool, error) {
	found := map[string]bool{}
	for names := range slices.Chunk(slices.Sorted(maps.Keys(rows)), namesAtOnce) {
		query := fmt.Sprintf("SELECT LOWER(HEX(name)), copies FROM %s WHERE target = %s AND name IN (X'%s')", r.table(), r.target(), strings.Join(names, "',X'"))
		err := dbconn.Each(ctx, db, query, func(result *sql.Rows) error {
			var name string
			var copies int
			err := result.Scan(&name, &copies)
			found[name] = rows[name] <= copies
			return err
		})
		if fence.NoTable(err) {
			break
		}
		if err != nil {
			return nil, fmt.Errorf("reading %s: %w", r.table(), err)
		}
	}
	return found, nil
}
