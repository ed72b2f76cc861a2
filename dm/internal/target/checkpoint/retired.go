package checkpoint

import (
	"context"
	"crypto/sha256"
	"database/sql"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/shardmerge/dm/dm/internal/db/dbconn"
	"github.com/shardmerge/dm/dm/internal/db/fence"
	"github.com/shardmerge/dm/dm/internal/sql/schema"
)

// Retirement is a statement at which a shard has left rows in a merged target. Its JSON is a stored format.
type Retirement struct {
	Target   schema.Name `json:"target"`
	Position string      `json:"position"`
}

// Record lists rows of one target that no live shard has. It knows a row by the hexadecimal name that
// package compare gives its key.
type Record struct {
	tables  Tables
	subject string
}

// Retired returns the record of the rows that dropped or truncated shards have left in a target.
func (t Tables) Retired(target schema.Name) Record { return Record{t, target.String()} }

// Forsaken returns the record of the rows that a shard has given up in changes which its copy has passed over.
func (t Tables) Forsaken(shard schema.Name, copySince time.Time) Record {
	return Record{t, fmt.Sprintf("%q %s %d", t.Source, shard, copySince.UnixNano())}
}

// RetiredSuffix ends the name of the records' table.
const RetiredSuffix = "_retired_rows"

const namesAtOnce = 2000

func (r Record) table() string {
	return schema.Name{Schema: r.tables.MetaSchema, Table: r.tables.Task + RetiredSuffix}.String()
}

func (r Record) key() string {
	return fmt.Sprintf("X'%.8x'", sha256.Sum256([]byte(r.subject)))
}

// Add records how many rows there are of each name.
func (r Record) Add(ctx context.Context, db *dbconn.TargetDB, rows map[string]int) error {
	for names := range slices.Chunk(slices.Sorted(maps.Keys(rows)), namesAtOnce) {
		key, values := r.key(), make([]string, len(names))
		for i, name := range names {
			values[i] = fmt.Sprintf("(%s, X'%s', %d)", key, name, rows[name])
		}
		insert := "REPLACE INTO " + r.table() + " (subject, name, copies) VALUES " + strings.Join(values, ",")
		err := fence.Exec(ctx, db.DB, insert)
		if fence.NoTable(err) {
			err = fence.Exec(ctx, db.DB, "CREATE TABLE IF NOT EXISTS "+r.table()+
				" (subject BINARY(8) NOT NULL, name BINARY(16) NOT NULL, copies BIGINT NOT NULL, PRIMARY KEY (subject, name))", insert)
		}
		if err != nil {
			return fmt.Errorf("writing %s: %w", r.table(), err)
		}
	}
	return nil
}

// Among returns those of some names for which at least so many rows are on record.
func (r Record) Among(ctx context.Context, db *dbconn.TargetDB, rows map[string]int) (map[string]bool, error) {
	found := map[string]bool{}
	for names := range slices.Chunk(slices.Sorted(maps.Keys(rows)), namesAtOnce) {
		query := fmt.Sprintf("SELECT LOWER(HEX(name)), copies FROM %s WHERE subject = %s AND name IN (X'%s')", r.table(), r.key(), strings.Join(names, "',X'"))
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
