package checkpoint

import (
	"context"
	"database/sql"
	"fmt"

	"github.com/shardmerge/dm/dm/internal/base/dmerr"
	"github.com/shardmerge/dm/dm/internal/db/dbconn"
	"github.com/shardmerge/dm/dm/internal/db/fence"
	"github.com/shardmerge/dm/dm/internal/source/binlog"
	"github.com/shardmerge/dm/dm/internal/sql/schema"
)

const (
	stockColumns = ` (
		id VARCHAR(32) NOT NULL, cp_schema VARCHAR(128) NOT NULL, cp_table VARCHAR(128) NOT NULL,
		binlog_name VARCHAR(128), binlog_pos INT UNSIGNED, binlog_gtid TEXT,
		exit_safe_binlog_name VARCHAR(128) DEFAULT '', exit_safe_binlog_pos INT UNSIGNED DEFAULT 0, exit_safe_binlog_gtid TEXT,
		table_info JSON NOT NULL, is_global BOOLEAN,
		create_time TIMESTAMP NOT NULL DEFAULT CURRENT_TIMESTAMP,
		update_time TIMESTAMP NOT NULL DEFAULT CURRENT_TIMESTAMP ON UPDATE CURRENT_TIMESTAMP,
		UNIQUE KEY uk_id_schema_table (id, cp_schema, cp_table)) CHARACTER SET utf8mb4 COLLATE utf8mb4_bin`
	stockInsert = ` (id, cp_schema, cp_table, binlog_name, binlog_pos, binlog_gtid,
		exit_safe_binlog_name, exit_safe_binlog_pos, exit_safe_binlog_gtid, table_info, is_global) VALUES `
	stockUpsert = ` ON DUPLICATE KEY UPDATE binlog_name = VALUES(binlog_name), binlog_pos = VALUES(binlog_pos),
		binlog_gtid = VALUES(binlog_gtid), exit_safe_binlog_name = '', exit_safe_binlog_pos = 0, exit_safe_binlog_gtid = '',
		table_info = VALUES(table_info)`
)

func (t Tables) stock() schema.Name {
	return schema.Name{Schema: t.MetaSchema, Table: t.Task + "_syncer_checkpoint"}
}

func (t Tables) stockRows(stock *Stock) []string {
	if stock == nil {
		return nil
	}
	rows := []string{t.stockRow(schema.Name{}, stock.Global, "'null'")}
	for name, shard := range stock.Shards {
		rows = append(rows, t.stockRow(name, shard.At, schema.Literal(string(shard.Table.TableInfo(name.Table)))))
	}
	return rows
}

func (t Tables) stockRow(name schema.Name, at binlog.Location, tableInfo string) string {
	return fmt.Sprintf("(%s,%s,%s,%s,%d,%s,'',0,'',%s,%t)",
		schema.Literal(t.Source), schema.Literal(name.Schema), schema.Literal(name.Table),
		schema.Literal(at.File), stockOffset(at), schema.Literal(at.GTID()), tableInfo, name.Schema == "")
}

// stockOffset returns a location's offset as stock's table holds it. One that its column cannot
// hold becomes the start of the file, which is still a lower bound.
func stockOffset(at binlog.Location) uint64 {
	const firstEvent = 4
	if at.Offset >= 1<<32 {
		return firstEvent
	}
	return at.Offset
}

// Stock is a source's rows in stock's checkpoint table.
type Stock struct {
	// Global is where reading restarts. Its File is empty if the row is missing.
	Global binlog.Location
	// SafeUntil is set if a stock worker stopped cleanly, to where it had read.
	SafeUntil binlog.Location
	Shards    map[schema.Name]StockShard
}

// StockShard is how far one table is applied, which may be to the middle of a transaction.
type StockShard struct {
	At    binlog.Location
	Table *schema.Table
}

// ReadStock returns the source's rows in stock's table, or nil if there is no such table.
func (t Tables) ReadStock(ctx context.Context, db *dbconn.TargetDB) (*Stock, error) {
	return t.readStock(ctx, db, "table_info")
}

// ReadStockPositions is ReadStock without the schemas.
func (t Tables) ReadStockPositions(ctx context.Context, db *dbconn.TargetDB) (*Stock, error) {
	return t.readStock(ctx, db, "'null'")
}

func (t Tables) readStock(ctx context.Context, db *dbconn.TargetDB, infoColumn string) (*Stock, error) {
	rows, err := db.QueryContext(ctx, `SELECT cp_schema, cp_table, binlog_name, binlog_pos, binlog_gtid,
		exit_safe_binlog_name, exit_safe_binlog_pos, `+infoColumn+" FROM "+t.stock().String()+" WHERE id = "+schema.Literal(t.Source))
	if fence.NoTable(err) {
		return nil, nil
	}
	if err != nil {
		return nil, fmt.Errorf("reading %s: %w", t.stock(), err)
	}
	defer func() { _ = rows.Close() }()
	stock, interned := &Stock{Shards: map[schema.Name]StockShard{}}, Interned{}
	for rows.Next() {
		var name schema.Name
		var file, gtid, safeFile sql.NullString
		var offset, safeOffset sql.Null[uint64]
		var info []byte
		if err := rows.Scan(&name.Schema, &name.Table, &file, &offset, &gtid, &safeFile, &safeOffset, &info); err != nil {
			return nil, fmt.Errorf("reading %s: %w", t.stock(), err)
		}
		at := binlog.NewLocation(0, file.String, offset.V, gtid.String)
		switch {
		case name.Schema == "":
			stock.Global, stock.SafeUntil = at, binlog.NewLocation(0, safeFile.String, safeOffset.V, "")
		case name.Table == "":
		case string(info) == "null":
			stock.Shards[name] = StockShard{At: at}
		default:
			table, err := schema.FromTableInfo(info)
			if err != nil {
				return nil, dmerr.StoredState.Wrap(err, "cannot read the schema of %s in %s", name, t.stock()).
					Fix("Delete that row; the schema is then taken from the target table.")
			}
			stock.Shards[name] = StockShard{At: at, Table: interned.Of(table)}
		}
	}
	return stock, rows.Err()
}
