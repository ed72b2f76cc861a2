package fullcopy

import (
	"cmp"
	"context"
	"database/sql"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/pingcap/tidb/pkg/util/filter"
	"go.uber.org/zap"
	"golang.org/x/sync/errgroup"

	"github.com/shardmerge/dm/dm/internal/config"
	"github.com/shardmerge/dm/dm/internal/db/dbconn"
	"github.com/shardmerge/dm/dm/internal/db/shards"
	"github.com/shardmerge/dm/dm/internal/source/binlog"
	"github.com/shardmerge/dm/dm/internal/sql/schema"
)

const (
	// lockWait bounds, in seconds, how long writes upstream queue behind a lock that we have not got yet.
	lockWait = 3
	// Tables are pinned in groups, which are small enough to be read quickly.
	groupTables = 32
	groupBytes  = 16 << 20
)

var errTablesChanged = errors.New("tables were created, dropped or converted while the snapshot was taken")

// source is an upstream table in a snapshot.
type source struct {
	shards.Shard
	estimate
	group int
}

// estimate is what the server's statistics say of a table.
type estimate struct {
	rows, bytes int64
	unversioned bool
}

// snapshot is a set of sessions that all see the upstream at one point of its binlog.
//
// Row versions do not cover DDL, so each reader also pins the tables with metadata locks, which
// make DDL on them wait. Locks can only be released from the last one taken, by rolling back to a
// savepoint; so the tables are pinned in the reverse of the order in which they are read.
type snapshot struct {
	db        *sql.DB
	lock      *sql.Conn
	readers   []*sql.Conn
	at        binlog.Location
	databases map[string]string
	// tables is in reading order: those that need the lock, then the smallest first.
	tables []source
}

// takeSnapshot returns with writes upstream still locked out.
func (c *Copy) takeSnapshot(ctx context.Context) (_ *snapshot, err error) {
	// A pool of its own, since the sessions' settings must not leak.
	db, err := dbconn.Upstream(c.Upstream.Config)
	if err != nil {
		return nil, err
	}
	s := &snapshot{db: db}
	defer func() {
		if err != nil {
			s.close()
		}
	}()
	expected, _, err := shards.List(ctx, db, c.Rules)
	if err != nil {
		return nil, err
	}
	estimates, err := s.estimates(ctx, expected)
	if err != nil {
		return nil, err
	}
	if err := s.connect(ctx, max(c.Subtask.Threads, 1), expected, estimates); err != nil {
		return nil, err
	}

	global, err := s.lockWrites(ctx, expected)
	if err != nil {
		return nil, err
	}
	if s.at, err = c.Upstream.Head(ctx); err != nil {
		if c.Subtask.Mode != config.ModeFull || dbconn.Transient(err) {
			return nil, err
		}
		c.Logger.Info("the copy has no binlog position", zap.Error(err))
		s.at = binlog.Location{}
	}
	tables, _, err := shards.List(ctx, db, c.Rules)
	if err != nil {
		return nil, err
	}
	if !global && !slices.Equal(tables, expected) {
		return nil, errTablesChanged
	}
	if s.databases, err = c.databases(ctx, db); err != nil {
		return nil, err
	}
	s.arrange(tables, estimates)
	group, ctx := errgroup.WithContext(ctx)
	for _, reader := range s.readers {
		group.Go(func() error { return s.begin(ctx, reader) })
	}
	return s, group.Wait()
}

func (s *snapshot) estimates(ctx context.Context, tables []shards.Shard) (map[schema.Name]estimate, error) {
	estimates := make(map[schema.Name]estimate, len(tables))
	var databases []any
	for _, t := range tables {
		databases = append(databases, t.Name.Schema)
	}
	if databases = slices.Compact(databases); len(databases) == 0 {
		return estimates, nil
	}
	rows, err := s.db.QueryContext(ctx, "SELECT table_schema, table_name, IFNULL(engine, ''), IFNULL(table_rows, 0), IFNULL(data_length, 0) "+
		"FROM information_schema.tables WHERE table_schema IN (?"+strings.Repeat(", ?", len(databases)-1)+")", databases...)
	if err != nil {
		return nil, err
	}
	defer rows.Close()
	for rows.Next() {
		var (
			name   schema.Name
			engine string
			e      estimate
		)
		if err := rows.Scan(&name.Schema, &name.Table, &engine, &e.rows, &e.bytes); err != nil {
			return nil, err
		}
		e.unversioned = !shards.Versioned(engine)
		estimates[name] = e
	}
	return estimates, rows.Err()
}

func (s *snapshot) connect(ctx context.Context, readers int, tables []shards.Shard, estimates map[schema.Name]estimate) error {
	// The server ends the sessions of a worker that freezes, and so frees the upstream.
	lockIdle, readerIdle := 60, 900
	if slices.ContainsFunc(tables, func(t shards.Shard) bool { return estimates[t.Name].unversioned }) {
		lockIdle, readerIdle = 28800, 28800
	}
	open := func(idle int, settings ...string) (*sql.Conn, error) {
		const unknownVariable = 1193
		conn, err := s.db.Conn(ctx)
		if err != nil {
			return nil, err
		}
		for _, setting := range append(settings, fmt.Sprintf("lock_wait_timeout = %d, wait_timeout = %d", lockWait, idle)) {
			if _, err := conn.ExecContext(ctx, "SET SESSION "+setting); err != nil && dbconn.Code(err) != unknownVariable {
				_ = conn.Close()
				return nil, err
			}
		}
		return conn, nil
	}
	for range readers {
		reader, err := open(readerIdle, "TRANSACTION ISOLATION LEVEL REPEATABLE READ",
			"character_set_results = 'binary', net_write_timeout = 600, sql_select_limit = 18446744073709551615",
			"max_execution_time = 0", "max_statement_time = 0") // MySQL's, then MariaDB's
		if err != nil {
			return err
		}
		s.readers = append(s.readers, reader)
	}
	var err error
	s.lock, err = open(lockIdle)
	return err
}

// lockWrites stops writes to the whole server or, without the privilege for that, to the tables.
func (s *snapshot) lockWrites(ctx context.Context, tables []shards.Shard) (global bool, err error) {
	_, err = s.lock.ExecContext(ctx, "FLUSH TABLES WITH READ LOCK")
	// Managed servers answer as they do to a wrong password.
	if code := dbconn.Code(err); code != 1227 && code != 1045 {
		return true, err
	}
	if len(tables) == 0 {
		return false, nil
	}
	locks := make([]string, len(tables))
	for i, t := range tables {
		locks[i] = t.Name.String() + " READ"
	}
	_, err = s.lock.ExecContext(ctx, "LOCK TABLES "+strings.Join(locks, ", "))
	if dbconn.Code(err) == codeNoTable {
		err = errTablesChanged
	}
	return false, err
}

// unlock lets writes go on. Its success also shows that the lock was held until now.
func (s *snapshot) unlock(ctx context.Context) error {
	_, err := s.lock.ExecContext(ctx, "UNLOCK TABLES")
	return err
}

func (c *Copy) databases(ctx context.Context, db *sql.DB) (map[string]string, error) {
	rows, err := db.QueryContext(ctx, "SELECT schema_name, default_collation_name FROM information_schema.schemata")
	if err != nil {
		return nil, err
	}
	defer rows.Close()
	databases := map[string]string{}
	for rows.Next() {
		var name, collation string
		if err := rows.Scan(&name, &collation); err != nil {
			return nil, err
		}
		if !filter.IsSystemSchema(name) && c.Rules.Wanted(schema.Name{Schema: name}) {
			databases[name] = canonical(collation)
		}
	}
	return databases, rows.Err()
}

func (s *snapshot) arrange(tables []shards.Shard, estimates map[schema.Name]estimate) {
	for _, t := range tables {
		s.tables = append(s.tables, source{Shard: t, estimate: estimates[t.Name]})
	}
	rank := func(t source) int64 {
		if t.unversioned {
			return -1
		}
		return t.bytes
	}
	slices.SortStableFunc(s.tables, func(a, b source) int { return cmp.Compare(rank(a), rank(b)) })
	var group, members int
	var size int64
	for i, t := range s.tables {
		if members == groupTables || members > 0 && size+t.bytes > groupBytes {
			group, members, size = group+1, 0, 0
		}
		s.tables[i].group = group
		members, size = members+1, size+t.bytes
	}
}

func (s *snapshot) begin(ctx context.Context, reader *sql.Conn) error {
	statements := []string{"START TRANSACTION WITH CONSISTENT SNAPSHOT"}
	var pins []string
	for i, t := range slices.Backward(s.tables) {
		pins = append(pins, "SELECT 1 FROM "+t.Name.String()+" WHERE FALSE")
		if i == 0 || s.tables[i-1].group != t.group {
			statements = append(statements, fmt.Sprint("SAVEPOINT before_", t.group), strings.Join(pins, " UNION ALL "))
			pins = nil
		}
	}
	for _, statement := range statements {
		if _, err := reader.ExecContext(ctx, statement); err != nil {
			return err
		}
	}
	return nil
}

// unpin lets DDL on the groups up to this one go ahead, as far as one reader is concerned.
func unpin(ctx context.Context, reader *sql.Conn, group int) error {
	_, err := reader.ExecContext(ctx, fmt.Sprint("ROLLBACK TO SAVEPOINT before_", group))
	return err
}

func (s *snapshot) close() {
	for _, conn := range append([]*sql.Conn{s.lock}, s.readers...) {
		if conn != nil {
			discard(conn)
		}
	}
	_ = s.db.Close()
}
