package fullcopy

import (
	"context"
	"database/sql"
	"database/sql/driver"
	"encoding/json"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"

	"github.com/shardmerge/dm/dm/internal/base/dmerr"
	"github.com/shardmerge/dm/dm/internal/config"
	"github.com/shardmerge/dm/dm/internal/db/dbconn"
	"github.com/shardmerge/dm/dm/internal/sql/schema"
	"github.com/shardmerge/dm/dm/internal/sql/sqltext"
)

// Each source has three kinds of row. Part 0 holds its state, the parts below hold its packed
// Result in pieces, and each part above is the mark of a part of the dump.
const ledgerColumns = `(
	source VARBINARY(128) NOT NULL,
	part INT NOT NULL,
	token BIGINT NOT NULL,
	step BIGINT NOT NULL DEFAULT 0,
	target VARBINARY(1024) NOT NULL DEFAULT '',
	loaded BIGINT NOT NULL DEFAULT 0,
	row_count BIGINT NOT NULL DEFAULT 0,
	body MEDIUMBLOB,
	PRIMARY KEY (source, part))`

// beginLocking starts a transaction that waits for rivals rather than losing to them at its commit.
const beginLocking = "BEGIN /*T! PESSIMISTIC */;"

type phase string

// Before a dump is complete, the phase is empty.
const (
	loading  phase = "loading"
	clearing phase = "clearing" // the rows of a lost dump are being taken back
	complete phase = "complete"
)

// state is a stored format.
type state struct {
	Version int    `json:"version"`
	Phase   phase  `json:"phase"`
	Dump    string `json:"dump"`
	Host    string `json:"host"`
	Dir     string `json:"dir"`
	Bytes   int64  `json:"bytes"`
}

// ledger is one source's rows of <task>_loader_checkpoint. A transaction counts only if the row
// that it changes still has this ledger's token.
type ledger struct {
	db     *dbconn.TargetDB
	name   schema.Name
	source string // as a literal
	token  int64
}

func newLedger(db *dbconn.TargetDB, subtask *config.Subtask) *ledger {
	return &ledger{
		db:     db,
		name:   schema.Name{Schema: subtask.MetaSchema, Table: subtask.Name + "_loader_checkpoint"},
		source: sqltext.String(subtask.SourceID),
	}
}

func (l *ledger) where(condition string) string {
	return fmt.Sprintf("%s WHERE source = %s AND %s", l.name, l.source, condition)
}

func (l *ledger) unreadable(cause error) error {
	return dmerr.StoredState.Wrap(cause, "cannot read the state of the full copy in %s", l.name).
		Fix("run the version that wrote it; or empty the target tables and start the task again with --remove-meta")
}

// state is zero until a dump has been registered.
func (l *ledger) state(ctx context.Context) (state, error) {
	const noDatabase, noColumn, noTable = 1049, 1054, 1146
	var body []byte
	err := l.db.QueryRowContext(ctx, "SELECT body FROM "+l.where("part = 0")).Scan(&body)
	switch code := dbconn.Code(err); {
	case code == noDatabase, code == noTable, errors.Is(err, sql.ErrNoRows), err == nil && body == nil:
		return state{}, nil
	case code == noColumn:
		return state{}, l.unreadable(err)
	case err != nil:
		return state{}, err
	}
	var s state
	if err := json.Unmarshal(body, &s); err != nil {
		return state{}, l.unreadable(err)
	}
	if s.Version != formatVersion {
		return state{}, l.unreadable(fmt.Errorf("it has version %d, not %d", s.Version, formatVersion))
	}
	return s, nil
}

// claim fences off every earlier claimant. The token is read before owner is asked, so a worker
// that freezes at any step cannot take the ledger back from its successor.
func (l *ledger) claim(ctx context.Context, owner func(context.Context) error) (state, error) {
	if err := owner(ctx); err != nil {
		return state{}, err
	}
	err := l.exec(ctx, fmt.Sprintf("CREATE DATABASE IF NOT EXISTS %s; CREATE TABLE IF NOT EXISTS %s %s; "+
		"INSERT IGNORE INTO %[2]s (source, part, token) VALUES (%[4]s, 0, 0)",
		schema.Quote(l.name.Schema), l.name, ledgerColumns, l.source))
	if err != nil {
		return state{}, err
	}
	if err := l.db.QueryRowContext(ctx, "SELECT token FROM "+l.where("part = 0")).Scan(&l.token); err != nil {
		return state{}, err
	}
	if err := owner(ctx); err != nil {
		return state{}, err
	}
	token := rand.Int64()
	if err := l.commit(ctx, "", fmt.Sprintf("UPDATE %s SET token = %d WHERE source = %s", l.name, token, l.source)); err != nil {
		return state{}, err
	}
	l.token = token
	return l.state(ctx)
}

// guarded returns statements that change one row, and fail unless it had our token and met the
// condition. The server decides, so a whole transaction is one request, and a client that freezes
// holds no lock.
func (l *ledger) guarded(part int, assignments, condition string) string {
	return fmt.Sprintf("UPDATE %[1]s SET step = step + 1%[5]s WHERE source = %[2]s AND part = %[3]d AND token = %[4]d%[6]s;"+
		"INSERT INTO %[1]s (source, part, token) VALUES (%[2]s, %[3]d, IF(ROW_COUNT() = 1, 0, NULL)) ON DUPLICATE KEY UPDATE step = step;",
		l.name, l.source, part, l.token, assignments, condition)
}

// commit changes the state row, and runs the statements with it.
func (l *ledger) commit(ctx context.Context, assignments string, statements ...string) error {
	return fenced(l.exec(ctx, beginLocking+l.guarded(0, assignments, "")+strings.Join(append(statements, "COMMIT"), ";")))
}

// fenced names the failure of a guard.
func fenced(err error) error {
	const nullInNotNull = 1048
	if dbconn.Code(err) == nullInNotNull {
		return errFenced()
	}
	return err
}

func errFenced() error {
	return dmerr.Fenced.New("another worker has taken over the full copy").Fix("none is needed: this worker stops")
}

// exec runs statements on one connection, and leaves no transaction open on it.
func (l *ledger) exec(ctx context.Context, statements string) error {
	conn, err := l.db.Conn(ctx)
	if err != nil {
		return err
	}
	defer conn.Close()
	if _, err = conn.ExecContext(ctx, statements); err != nil {
		discard(conn)
	}
	return err
}

// discard ends a connection's session, with its transaction and locks, instead of pooling it.
func discard(conn *sql.Conn) { _ = conn.Raw(func(any) error { return driver.ErrBadConn }) }

func (l *ledger) save(ctx context.Context, s state) error {
	s.Version = formatVersion
	body, err := json.Marshal(s)
	if err != nil {
		return err
	}
	return l.commit(ctx, ", body = "+sqltext.Bytes(body))
}

// register stores a complete dump's result and marks. They count from the last step, which is the
// state's.
func (l *ledger) register(ctx context.Context, s state, m *manifest) error {
	const pieceBytes, marksAtOnce = 128 << 10, 500
	packed, err := m.pack()
	if err != nil {
		return err
	}
	statements := []string{"DELETE FROM " + l.where("part <> 0")}
	number := 0
	for piece := range slices.Chunk(packed, pieceBytes) {
		number--
		statements = append(statements, fmt.Sprintf("INSERT INTO %s (source, part, token, body) VALUES (%s, %d, %d, %s)",
			l.name, l.source, number, l.token, sqltext.Bytes(piece)))
	}
	marks := make([]string, len(m.Parts))
	for i, p := range m.Parts {
		marks[i] = fmt.Sprintf("(%s, %d, %d, %s)", l.source, i+1, l.token, sqltext.String(m.Tables[p.Table].Target.String()))
	}
	for some := range slices.Chunk(marks, marksAtOnce) {
		statements = append(statements, fmt.Sprintf("INSERT INTO %s (source, part, token, target) VALUES %s", l.name, strings.Join(some, ",")))
	}
	for _, statement := range statements {
		if err := l.commit(ctx, "", statement); err != nil {
			return err
		}
	}
	return l.save(ctx, s)
}

func (l *ledger) result(ctx context.Context) (*Result, error) {
	pieces, err := column[[]byte](ctx, l.db, "SELECT body FROM "+l.where("part < 0 ORDER BY part DESC"))
	if err != nil {
		return nil, err
	}
	stored, err := unpack(slices.Concat(pieces...))
	if err != nil {
		return nil, l.unreadable(err)
	}
	return stored.result(), nil
}

// loaded returns the bytes that have been loaded of each part.
func (l *ledger) loaded(ctx context.Context) ([]int64, error) {
	return column[int64](ctx, l.db, "SELECT loaded FROM "+l.where("part > 0 ORDER BY part"))
}

// mark returns the bytes that have been loaded of one part, which must still be ours.
func (l *ledger) mark(ctx context.Context, part int) (int64, error) {
	var token, loaded int64
	err := l.db.QueryRowContext(ctx, "SELECT token, loaded FROM "+l.where(fmt.Sprint("part = ", part))).Scan(&token, &loaded)
	if errors.Is(err, sql.ErrNoRows) || err == nil && token != l.token {
		return 0, errFenced()
	}
	return loaded, err
}

// column returns the values of a query that selects one.
func column[T any](ctx context.Context, q dbconn.Querier, query string) ([]T, error) {
	rows, err := q.QueryContext(ctx, query)
	if err != nil {
		return nil, err
	}
	defer rows.Close()
	var values []T
	for rows.Next() {
		var value T
		if err := rows.Scan(&value); err != nil {
			return nil, err
		}
		values = append(values, value)
	}
	return values, rows.Err()
}
