package checkpoint

import (
	"context"
	"encoding/json"
	"fmt"
	"strings"

	"github.com/shardmerge/dm/dm/internal/base/dmerr"
	"github.com/shardmerge/dm/dm/internal/db/dbconn"
	"github.com/shardmerge/dm/dm/internal/db/fence"
	"github.com/shardmerge/dm/dm/internal/sql/schema"
)

// Format is the version of the rows in the state table.
const Format = 1

// Tables names the checkpoint of one task on one source.
type Tables struct {
	MetaSchema, Task, Source string
}

func (t Tables) state() schema.Name {
	return schema.Name{Schema: t.MetaSchema, Table: t.Task + "_syncer_state"}
}

// Create makes the tables that are missing.
func (t Tables) Create(ctx context.Context, db *dbconn.TargetDB) error {
	_, err := db.ExecContext(ctx, "CREATE DATABASE IF NOT EXISTS "+schema.Quote(t.MetaSchema)+";"+
		"CREATE TABLE IF NOT EXISTS "+t.state().String()+` (
			source VARBINARY(128) NOT NULL,
			up_schema VARBINARY(512) NOT NULL,
			up_table VARBINARY(512) NOT NULL,
			format INT NOT NULL,
			state LONGBLOB NOT NULL,
			PRIMARY KEY (source, up_schema, up_table));`+
		"CREATE TABLE IF NOT EXISTS "+t.stock().String()+stockColumns)
	if err != nil {
		return fmt.Errorf("creating the checkpoint tables in %s: %w", schema.Quote(t.MetaSchema), err)
	}
	return nil
}

// Read returns the stored state, or nil if there is none. Equal schemas share one Table.
func (t Tables) Read(ctx context.Context, db *dbconn.TargetDB) (*State, error) {
	rows, err := db.QueryContext(ctx, "SELECT up_schema, up_table, format, state FROM "+t.state().String()+
		" WHERE source = "+schema.Literal(t.Source))
	if err != nil {
		return nil, fmt.Errorf("reading %s: %w", t.state(), err)
	}
	defer func() { _ = rows.Close() }()
	state, found, interned := &State{Shards: map[schema.Name]*Shard{}}, false, Interned{}
	for rows.Next() {
		var name schema.Name
		var format int
		var text []byte
		if err := rows.Scan(&name.Schema, &name.Table, &format, &text); err != nil {
			return nil, fmt.Errorf("reading %s: %w", t.state(), err)
		}
		if format > Format {
			return nil, dmerr.StoredState.New("%s is in format %d, and this dm-worker reads up to %d", t.state(), format, Format).
				Fix("Run the newer dm-worker that wrote it.")
		}
		if name.Table == "" {
			found, err = true, json.Unmarshal(text, &state.Source)
		} else {
			shard := &Shard{}
			err = json.Unmarshal(text, shard)
			shard.Table, state.Shards[name] = interned.Of(shard.Table), shard
		}
		if err != nil {
			return nil, dmerr.StoredState.Wrap(err, "the row of %s in %s is damaged", name, t.state()).
				Fix("Restore the table from a backup, or delete that row and run `dmctl resync`.")
		}
	}
	if err := rows.Err(); err != nil || !found {
		return nil, err
	}
	return state, nil
}

// Exists reports whether the source has a checkpoint, ours or a stock worker's.
func (t Tables) Exists(ctx context.Context, db *dbconn.TargetDB) (bool, error) {
	if state, err := t.Read(ctx, db); state != nil || err != nil && !fence.NoTable(err) {
		return true, err
	}
	stock, err := t.ReadStockPositions(ctx, db)
	return stock != nil && stock.Global.File != "", err
}

// Shares reports whether another source of the task has, or has had, a shard that goes to a target table.
func (t Tables) Shares(ctx context.Context, db *dbconn.TargetDB, target schema.Name, foldCase bool) (bool, error) {
	name, err := json.Marshal(target)
	if err != nil {
		return false, err
	}
	sought, state := `"target":`+string(name), "state"
	if foldCase {
		sought, state = strings.ToLower(sought), "CAST(LOWER(CONVERT(state USING utf8mb4)) AS BINARY)"
	}
	var shared bool
	err = db.QueryRowContext(ctx, fmt.Sprintf("SELECT EXISTS (SELECT 1 FROM %s WHERE source <> %s AND LOCATE(X'%x', %s) > 0)",
		t.state(), schema.Literal(t.Source), sought, state)).Scan(&shared)
	return shared, err
}

// Interned makes equal schemas one, so that memory grows with distinct schemas and not with shards.
type Interned map[string]*schema.Table

// Of returns the one Table that equals the given one, or nil for nil.
func (i Interned) Of(table *schema.Table) *schema.Table {
	if table == nil {
		return nil
	}
	hash := table.Hash()
	if i[hash] == nil {
		i[hash] = table
	}
	return i[hash]
}
