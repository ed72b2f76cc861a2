package checkpoint

import (
	"context"
	"encoding/json"
	"fmt"
	"strings"

	"github.com/shardmerge/dm/dm/internal/base/dmerr"
	"github.com/shardmerge/dm/dm/internal/db/dbconn"
	"github.com/shardmerge/dm/dm/internal/sql/schema"
)

// Format is the version of the rows in the state table.
const Format = 1

// statementBytes bounds one INSERT, well below any max_allowed_packet in use.
const statementBytes = 512 << 10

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
				Fix("Restore the table from a backup, or start again with start-task --remove-meta.")
		}
	}
	if err := rows.Err(); err != nil || !found {
		return nil, err
	}
	return state, nil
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

// Update collects the statements of one checkpoint.
type Update struct {
	tables          Tables
	deletes         []string
	ours, stockRows []string
}

// NewUpdate starts a checkpoint.
func (t Tables) NewUpdate() *Update { return &Update{tables: t} }

// Clear first deletes all of the source's rows from our table, and with stockToo from stock's.
func (u *Update) Clear(stockToo bool) {
	source := schema.Literal(u.tables.Source)
	u.deletes = append(u.deletes, "DELETE FROM "+u.tables.state().String()+" WHERE source = "+source)
	if stockToo {
		u.deletes = append(u.deletes, "DELETE FROM "+u.tables.stock().String()+" WHERE id = "+source)
	}
}

// Source stores the source's state.
func (u *Update) Source(source Source) { u.put(schema.Name{}, source) }

// Shard stores a shard's state.
func (u *Update) Shard(name schema.Name, shard Shard) { u.put(name, shard) }

// Delete removes a shard from both tables.
func (u *Update) Delete(name schema.Name) {
	source, database, table := schema.Literal(u.tables.Source), schema.Literal(name.Schema), schema.Literal(name.Table)
	u.deletes = append(u.deletes,
		fmt.Sprintf("DELETE FROM %s WHERE source = %s AND up_schema = %s AND up_table = %s", u.tables.state(), source, database, table),
		fmt.Sprintf("DELETE FROM %s WHERE id = %s AND cp_schema = %s AND cp_table = %s", u.tables.stock(), source, database, table))
}

func (u *Update) put(name schema.Name, state any) {
	text, err := json.Marshal(state)
	if err != nil {
		panic(err) // The state holds nothing that JSON cannot.
	}
	u.ours = append(u.ours, fmt.Sprintf("(%s,%s,%s,%d,%s)", schema.Literal(u.tables.Source),
		schema.Literal(name.Schema), schema.Literal(name.Table), Format, schema.Literal(string(text))))
}

// Statements returns the SQL of the checkpoint, to be run in one transaction.
func (u *Update) Statements() []string {
	statements := batched(u.deletes, "REPLACE INTO "+u.tables.state().String()+" VALUES ", u.ours, "")
	return batched(statements, "INSERT INTO "+u.tables.stock().String()+stockInsert, u.stockRows, stockUpsert)
}

func batched(statements []string, head string, rows []string, tail string) []string {
	for len(rows) > 0 {
		count, size := 0, 0
		for count < len(rows) && size < statementBytes {
			size += len(rows[count])
			count++
		}
		statements, rows = append(statements, head+strings.Join(rows[:count], ",")+tail), rows[count:]
	}
	return statements
}
