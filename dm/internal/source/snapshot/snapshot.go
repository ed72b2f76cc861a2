// Package snapshot reads upstream tables as they were within a short stretch of the binlog. It takes
// no global lock and writes nothing, and needs only the privileges SELECT and REPLICATION.
package snapshot

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"sync"

	"github.com/shardmerge/dm/dm/internal/db/dbconn"
	"github.com/shardmerge/dm/dm/internal/db/shards"
	"github.com/shardmerge/dm/dm/internal/source/binlog"
	"github.com/shardmerge/dm/dm/internal/sql/schema"
)

// ErrChanged says that DDL has changed a table since the snapshot was taken.
var ErrChanged = errors.New("the table was altered while it was read")

// Window is where in the binlog a snapshot lies. It has every transaction before Low and none from
// High on; of those between, it may have any.
type Window struct {
	Low, High binlog.Location
}

// Snapshot is one session with one view of the data. It keeps no lock between its queries, so DDL
// waits for one query at most. Its methods take turns.
type Snapshot struct {
	Window
	// Drifts says that each query has a later view of its own, so that High does not hold. MariaDB
	// frees a table only with the view; where a snapshot must be exact, its DDL waits until Close.
	Drifts bool
	source binlog.Source

	mu   sync.Mutex
	conn *sql.Conn
	// locked says that the session holds LOCK TABLES in place of a view.
	locked bool
	// raw says that text comes in each column's own character set.
	raw bool
	// definitions holds what each table was when it was first read.
	definitions map[schema.Name]shards.Definition
	catalog     shards.Catalog
}

// Take returns a snapshot of a source.
func Take(ctx context.Context, source binlog.Source) (*Snapshot, error) {
	return open(ctx, source, func(s *Snapshot) error {
		if err := s.conn.QueryRowContext(ctx, "SELECT VERSION() LIKE '%MariaDB%'").Scan(&s.Drifts); err != nil {
			return err
		}
		return s.place(ctx)
	})
}

// TakeUnplaced returns a snapshot with no window, for which the source needs no binlog.
func TakeUnplaced(ctx context.Context, source binlog.Source) (*Snapshot, error) {
	return open(ctx, source, func(s *Snapshot) error { return s.begin(ctx) })
}

func open(ctx context.Context, source binlog.Source, start func(*Snapshot) error) (*Snapshot, error) {
	// The server ends the session of a worker that freezes, and with it the view.
	conn, err := session(ctx, source.DB, "TRANSACTION ISOLATION LEVEL REPEATABLE READ",
		"wait_timeout = 900, net_write_timeout = 600, sql_select_limit = 18446744073709551615",
		"max_execution_time = 0", "max_statement_time = 0") // MySQL's, then MariaDB's
	if err != nil {
		return nil, err
	}
	s := &Snapshot{source: source, conn: conn, definitions: map[schema.Name]shards.Definition{}}
	if err := start(s); err != nil {
		s.Close()
		return nil, err
	}
	return s, nil
}

func session(ctx context.Context, db *sql.DB, settings ...string) (*sql.Conn, error) {
	const unknownVariable = 1193
	conn, err := db.Conn(ctx)
	if err != nil {
		return nil, err
	}
	for _, setting := range settings {
		if _, err := conn.ExecContext(ctx, "SET SESSION "+setting); err != nil && dbconn.Code(err) != unknownVariable {
			dbconn.Discard(conn)
			return nil, err
		}
	}
	return conn, nil
}

// place takes a new view, and notes its window.
func (s *Snapshot) place(ctx context.Context) (err error) {
	if s.Low, err = Visible(ctx, s.source); err != nil {
		return err
	}
	if err := s.begin(ctx); err != nil {
		return err
	}
	s.High, err = s.source.Head(ctx)
	return err
}

func (s *Snapshot) begin(ctx context.Context) error {
	// An earlier view would be committed, and MariaDB would then log its savepoint as a transaction.
	return s.exec(ctx, "ROLLBACK", "START TRANSACTION WITH CONSISTENT SNAPSHOT", "SAVEPOINT unlocked")
}

func (s *Snapshot) exec(ctx context.Context, statements ...string) error {
	for _, statement := range statements {
		if _, err := s.conn.ExecContext(ctx, statement); err != nil {
			return err
		}
	}
	return nil
}

// Close ends the session.
func (s *Snapshot) Close() { dbconn.Discard(s.conn) }

// Define returns a table's definition. Every later reading of it fails with ErrChanged unless the
// table is still so defined.
func (s *Snapshot) Define(ctx context.Context, table schema.Name) (definition shards.Definition, err error) {
	err = s.pinned(ctx, table, func() error {
		definition = s.definitions[table]
		return nil
	})
	return definition, err
}

// Read runs a query on one table, with text in UTF-8.
func (s *Snapshot) Read(ctx context.Context, table schema.Name, query string, visit func(*sql.Rows) error) error {
	return s.pinned(ctx, table, func() error { return s.query(ctx, false, query, visit) })
}

func (s *Snapshot) query(ctx context.Context, raw bool, query string, visit func(*sql.Rows) error) error {
	if raw != s.raw {
		if err := s.exec(ctx, "SET character_set_results = "+map[bool]string{false: "utf8mb4", true: "'binary'"}[raw]); err != nil {
			return err
		}
		s.raw = raw
	}
	return dbconn.Each(ctx, s.conn, query, visit)
}

// pinned does some work while DDL on a table has to wait. A view covers rows but not definitions,
// so it first makes sure of the table's.
func (s *Snapshot) pinned(ctx context.Context, table schema.Name, work func() error) error {
	const noDatabase, noTable, rebuilt = 1049, 1146, 1412
	s.mu.Lock()
	defer s.mu.Unlock()
	err := s.pin(ctx, table)
	if err == nil {
		err = work()
	}
	if code := dbconn.Code(err); code == noDatabase || code == noTable || code == rebuilt {
		err = fmt.Errorf("%w: %s", ErrChanged, table)
	}
	switch {
	case s.locked:
		return err
	case s.Drifts:
		return errors.Join(err, s.begin(ctx))
	default:
		// This frees the table's metadata lock, and keeps the view.
		return errors.Join(err, s.exec(ctx, "ROLLBACK TO SAVEPOINT unlocked"))
	}
}

func (s *Snapshot) pin(ctx context.Context, table schema.Name) error {
	if err := s.exec(ctx, "SELECT 1 FROM "+table.String()+" WHERE FALSE"); err != nil {
		return err
	}
	now, err := s.catalog.Read(ctx, s.conn, table)
	if err != nil {
		return err
	}
	first, known := s.definitions[table]
	if now.Table == nil || known && first.Table != now.Table {
		return fmt.Errorf("%w: %s", ErrChanged, table)
	}
	if !known {
		s.definitions[table] = now
	}
	return nil
}
