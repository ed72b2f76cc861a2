package dbconn

import (
	"cmp"
	"context"
	"database/sql"
	"slices"
	"strings"

	"github.com/pingcap/tidb/pkg/util/filter"

	"github.com/shardmerge/dm/dm/internal/sql/schema"
)

// Querier is a pool, a connection or a transaction.
type Querier interface {
	QueryContext(ctx context.Context, query string, args ...any) (*sql.Rows, error)
}

// ListTables returns the base tables outside the system databases, sorted by name.
func ListTables(ctx context.Context, db *sql.DB) ([]schema.Name, error) {
	rows, err := db.QueryContext(ctx,
		"SELECT table_schema, table_name FROM information_schema.tables WHERE table_type IN ('BASE TABLE', 'SYSTEM VERSIONED')")
	if err != nil {
		return nil, err
	}
	defer func() { _ = rows.Close() }()
	var names []schema.Name
	for rows.Next() {
		var name schema.Name
		if err := rows.Scan(&name.Schema, &name.Table); err != nil {
			return nil, err
		}
		if !filter.IsSystemSchema(name.Schema) {
			names = append(names, name)
		}
	}
	slices.SortFunc(names, schema.Name.Compare)
	return names, rows.Err()
}

const (
	codeNoDatabase = 1049
	codeNoTable    = 1146
)

// ShowCreate returns the statement that creates a table or view, or a database if name has no table.
func ShowCreate(ctx context.Context, q Querier, name schema.Name) (text string, found bool, err error) {
	query := "SHOW CREATE TABLE "
	if name.Table == "" {
		query = "SHOW CREATE DATABASE "
	}
	rows, err := q.QueryContext(ctx, query+name.String())
	if code := Code(err); code == codeNoDatabase || code == codeNoTable {
		return "", false, nil
	}
	if err != nil {
		return "", false, err
	}
	defer func() { _ = rows.Close() }()
	columns, err := rows.Columns()
	if err != nil || !rows.Next() {
		return "", false, cmp.Or(err, rows.Err())
	}
	// A view has two more columns than a table.
	fields := make([]any, len(columns))
	for i := range fields {
		fields[i] = new(sql.RawBytes)
	}
	fields[1] = &text
	if err := rows.Scan(fields...); err != nil {
		return "", false, err
	}
	if strings.Contains(text, `\`) {
		if err := rows.Close(); err != nil {
			return "", false, err
		}
		return mendTiDB(ctx, q, text)
	}
	return text, true, nil
}

// mendTiDB returns a definition with its backslashes as MySQL would print them.
func mendTiDB(ctx context.Context, q Querier, text string) (string, bool, error) {
	rows, err := q.QueryContext(ctx, "SELECT 1 FROM DUAL WHERE CONCAT(VERSION(), @@version_comment) LIKE '%TiDB%'")
	if err != nil {
		return "", false, err
	}
	defer func() { _ = rows.Close() }()
	if rows.Next() {
		text = schema.FromTiDB(text)
	}
	return text, rows.Err() == nil, rows.Err()
}

// ReadTable returns a table's definition, or nil if there is no such table.
func ReadTable(ctx context.Context, q Querier, name schema.Name) (*schema.Table, error) {
	text, found, err := ShowCreate(ctx, q, name)
	if !found {
		return nil, err
	}
	return schema.Parse(text)
}
