package harness

import (
	"cmp"
	"context"
	"database/sql"
	"fmt"
	"strconv"
	"strings"

	"github.com/shardmerge/dm/internal/testdb"
)

// DB is a database server in the hands of one case.
type DB struct {
	Server *testdb.Server // to kill, restart or measure
	SQL    *sql.DB        // root, in UTC, with several statements allowed in one call
	Access Access         // what source and task files say of it

	t       T
	spoiled bool
}

// Access is how a cluster reaches a database.
type Access struct {
	Host     string         `yaml:"host"`
	Port     int            `yaml:"port"`
	User     string         `yaml:"user"`
	Password string         `yaml:"password"`
	Settings map[string]any `yaml:",inline"` // further keys, such as security or session
}

// Spoil keeps the server from later cases. Call it before changing its global variables or users.
func (db *DB) Spoil() { db.spoiled = true }

// Proxy puts a proxy between the server and the sources and tasks that are created from now on.
// The case's own statements still go straight to the server.
func (db *DB) Proxy() *testdb.Proxy {
	db.t.Helper()
	proxy, err := testdb.StartProxy(db.Server.Addr())
	must(db.t, err)
	db.t.Cleanup(proxy.Close)
	db.Access.Port = proxy.Port
	return proxy
}

// Exec runs statements in order.
func (db *DB) Exec(statements ...string) {
	db.t.Helper()
	for _, statement := range statements {
		if _, err := db.SQL.ExecContext(db.t.Context(), statement); err != nil {
			db.t.Fatalf("%.500s: %v", statement, err)
		}
	}
}

// InSession runs statements on one connection, which is then closed with its session's settings.
func (db *DB) InSession(statements ...string) {
	db.t.Helper()
	db.SQL.SetMaxIdleConns(0)
	defer db.SQL.SetMaxIdleConns(2)
	conn, err := db.SQL.Conn(db.t.Context())
	must(db.t, err)
	defer conn.Close()
	for _, statement := range statements {
		if _, err := conn.ExecContext(db.t.Context(), statement); err != nil {
			db.t.Fatalf("%.500s: %v", statement, err)
		}
	}
}

// Query returns a result as text, with NULL as "NULL". It leaves failure to the caller, who may be polling.
func (db *DB) Query(query string, args ...any) ([][]string, error) {
	var result [][]string
	err := db.scan(db.t.Context(), query, args, func(_ []*sql.ColumnType, values []sql.RawBytes) {
		row := make([]string, len(values))
		for i, value := range values {
			if row[i] = string(value); value == nil {
				row[i] = "NULL"
			}
		}
		result = append(result, row)
	})
	return result, err
}

func (db *DB) scan(ctx context.Context, query string, args []any, visit func([]*sql.ColumnType, []sql.RawBytes)) error {
	rows, err := db.SQL.QueryContext(ctx, query, args...)
	if err != nil {
		return fmt.Errorf("%s: %w", query, err)
	}
	defer rows.Close()
	types, err := rows.ColumnTypes()
	if err != nil {
		return err
	}
	values, targets := make([]sql.RawBytes, len(types)), make([]any, len(types))
	for i := range values {
		targets[i] = &values[i]
	}
	for rows.Next() {
		if err := rows.Scan(targets...); err != nil {
			return err
		}
		visit(types, values)
	}
	return rows.Err()
}

// Column returns the first column of a result.
func (db *DB) Column(query string, args ...any) []string {
	db.t.Helper()
	rows, err := db.Query(query, args...)
	must(db.t, err)
	column := make([]string, len(rows))
	for i, row := range rows {
		column[i] = row[0]
	}
	return column
}

// Value returns the one value of a result.
func (db *DB) Value(query string, args ...any) string {
	db.t.Helper()
	column := db.Column(query, args...)
	if len(column) != 1 {
		db.t.Fatalf("%s: got %d rows, want 1", query, len(column))
	}
	return column[0]
}

// Quote returns a name as an SQL identifier.
func Quote(name string) string { return "`" + strings.ReplaceAll(name, "`", "``") + "`" }

// Position is a place in a server's binlog.
type Position struct {
	File   string `yaml:"binlog-name"`
	Offset uint64 `yaml:"binlog-pos"`
	GTID   string `yaml:"binlog-gtid,omitempty"`
}

// String returns file:offset, as dmctl takes it.
func (p Position) String() string { return fmt.Sprintf("%s:%d", p.File, p.Offset) }

// Before reports whether p comes earlier than q in the binlog of one server.
func (p Position) Before(q Position) bool {
	return cmp.Or(cmp.Compare(p.File, q.File), cmp.Compare(p.Offset, q.Offset)) < 0
}

// Position returns the end of the server's binlog.
func (db *DB) Position() Position {
	db.t.Helper()
	rows, err := db.Query("SHOW MASTER STATUS")
	if err != nil { // MySQL 8.4 has only the newer spelling.
		rows, err = db.Query("SHOW BINARY LOG STATUS")
	}
	must(db.t, err)
	status := rows[0]
	if len(status) < 5 { // MariaDB
		status = append(status, db.Value("SELECT @@gtid_binlog_pos"))
	}
	offset, err := strconv.ParseUint(status[1], 10, 64)
	must(db.t, err)
	return Position{File: status[0], Offset: offset, GTID: strings.ReplaceAll(status[4], "\n", "")}
}

// Checkpoint returns where a source of a task resumes, from the checkpoint table on this target.
func (db *DB) Checkpoint(task, source string) (p Position, err error) {
	query := "SELECT binlog_name, binlog_pos, IFNULL(binlog_gtid, '') FROM dm_meta." + Quote(task+"_syncer_checkpoint") +
		" WHERE id = ? AND is_global"
	if err := db.SQL.QueryRowContext(db.t.Context(), query, source).Scan(&p.File, &p.Offset, &p.GTID); err != nil {
		return Position{}, fmt.Errorf("read the checkpoint of %s: %w", source, err)
	}
	return p, nil
}
