package validate

import (
	"context"
	"crypto/sha256"
	"database/sql"
	"encoding/json"
	"fmt"

	"github.com/shardmerge/dm/dm/internal/base/dmerr"
	"github.com/shardmerge/dm/dm/internal/config"
	"github.com/shardmerge/dm/dm/internal/db/compare"
	"github.com/shardmerge/dm/dm/internal/db/dbconn"
	"github.com/shardmerge/dm/dm/internal/db/fence"
	"github.com/shardmerge/dm/dm/internal/source/binlog"
	"github.com/shardmerge/dm/dm/internal/sql/schema"
	"github.com/shardmerge/dm/dm/internal/sql/sqltext"
	"github.com/shardmerge/dm/dm/pb"
)

// book is what a source's validator stores on the target: its place, and the rows that it has reported.
type book struct {
	db      *dbconn.TargetDB
	subtask *config.Subtask
}

// record is a validator's place. Its JSON is a stored format.
type record struct {
	// Server is whose binlog At is in. Every change before At has been judged.
	Server string          `json:"server"`
	At     binlog.Location `json:"at"`
	// Started is the --start-time that has been honoured.
	Started   string `json:"started,omitempty"`
	Processed counts `json:"processed"`
}

// finding describes a wrong row. Its JSON is a stored format.
type finding struct {
	Shard     string `json:"shard"`
	ShardRow  string `json:"shard-row"`
	TargetRow string `json:"target-row"`
	Kind      string `json:"kind"`
	Time      string `json:"time"`
	Message   string `json:"message"`
}

// rowID names a row of the target in any process.
type rowID struct {
	target string
	key    [sha256.Size]byte
}

func idOf(target schema.Name, g *compare.Group) rowID { return rowID{target.String(), g.Fingerprint()} }

// tally counts the reported rows by state.
type tally map[pb.ValidateErrorState]int64

func (b book) table(suffix string) string {
	return schema.Name{Schema: b.subtask.MetaSchema, Table: b.subtask.Name + suffix}.String()
}

func (b book) states() string { return b.table("_validation_state") }
func (b book) errors() string { return b.table("_validation_error") }
func (b book) source() string { return sqltext.String(b.subtask.SourceID) }
func (b book) own() string    { return " WHERE source = " + b.source() }

func (b book) create(ctx context.Context) error {
	_, err := b.db.ExecContext(ctx, "CREATE TABLE IF NOT EXISTS "+b.states()+" (source VARBINARY(128) NOT NULL PRIMARY KEY, state MEDIUMBLOB NOT NULL);"+
		"CREATE TABLE IF NOT EXISTS "+b.errors()+` (
			id BIGINT UNSIGNED NOT NULL AUTO_INCREMENT PRIMARY KEY,
			source VARBINARY(128) NOT NULL,
			target VARBINARY(600) NOT NULL,
			row_key BINARY(32) NOT NULL,
			status INT NOT NULL,
			finding MEDIUMBLOB NOT NULL,
			UNIQUE KEY one_row (source, target, row_key))`)
	return err
}

// each takes tables that do not exist yet for empty.
func (b book) each(ctx context.Context, query string, visit func(*sql.Rows) error) error {
	if err := dbconn.Each(ctx, b.db, query, visit); !fence.NoTable(err) {
		return err
	}
	return nil
}

func (b book) decode(text []byte, into any) error {
	if err := json.Unmarshal(text, into); err != nil {
		return dmerr.StoredState.Wrap(err, "a row of %s or %s is damaged", b.states(), b.errors()).Fix("Drop both tables; the validator then starts afresh.")
	}
	return nil
}

// record is zero if none is stored.
func (b book) record(ctx context.Context) (stored record, err error) {
	err = b.each(ctx, "SELECT state FROM "+b.states()+b.own(), func(rows *sql.Rows) error {
		var text []byte
		if err := rows.Scan(&text); err != nil {
			return err
		}
		return b.decode(text, &stored)
	})
	return stored, err
}

func (b book) save(ctx context.Context, r record) error {
	text, err := json.Marshal(r)
	if err == nil {
		_, err = b.db.ExecContext(ctx, fmt.Sprintf("REPLACE INTO %s VALUES (%s, %s)", b.states(), b.source(), sqltext.Bytes(text)))
	}
	return err
}

func (b book) tally(ctx context.Context) (tally, error) {
	counted := tally{}
	return counted, b.each(ctx, "SELECT status, COUNT(*) FROM "+b.errors()+b.own()+" GROUP BY status", func(rows *sql.Rows) error {
		var state pb.ValidateErrorState
		var count int64
		err := rows.Scan(&state, &count)
		counted[state] = count
		return err
	})
}

// standing returns the state of each reported row that is not resolved.
func (b book) standing(ctx context.Context) (map[rowID]pb.ValidateErrorState, error) {
	states := map[rowID]pb.ValidateErrorState{}
	query := fmt.Sprintf("SELECT target, row_key, status FROM %s%s AND status <> %d", b.errors(), b.own(), pb.ValidateErrorState_ResolvedErr)
	return states, b.each(ctx, query, func(rows *sql.Rows) error {
		var (
			id    rowID
			key   []byte
			state pb.ValidateErrorState
		)
		err := rows.Scan(&id.target, &key, &state)
		copy(id.key[:], key)
		states[id] = state
		return err
	})
}

// report stores a wrong row. One that was resolved is new again, under its old id.
func (b book) report(ctx context.Context, id rowID, f finding) error {
	text, err := json.Marshal(f)
	if err != nil {
		return err
	}
	_, err = b.db.ExecContext(ctx, fmt.Sprintf("INSERT INTO %s (source, target, row_key, status, finding) VALUES (%s, %s, %s, %d, %s) "+
		"ON DUPLICATE KEY UPDATE finding = %[6]s, status = IF(status = %[7]d, status, %[5]d)",
		b.errors(), b.source(), sqltext.String(id.target), sqltext.Bytes(id.key[:]), pb.ValidateErrorState_NewErr, sqltext.Bytes(text), pb.ValidateErrorState_IgnoredErr))
	return err
}

// mended resolves a row that has been found right.
func (b book) mended(ctx context.Context, id rowID) error {
	_, err := b.db.ExecContext(ctx, fmt.Sprintf("UPDATE %s SET status = %d%s AND target = %s AND row_key = %s AND status = %d",
		b.errors(), pb.ValidateErrorState_ResolvedErr, b.own(), sqltext.String(id.target), sqltext.Bytes(id.key[:]), pb.ValidateErrorState_NewErr))
	return err
}

func (b book) list(ctx context.Context, state pb.ValidateErrorState) (all []*pb.ValidationError, err error) {
	query := "SELECT id, target, status, finding FROM " + b.errors() + b.own()
	if state != pb.ValidateErrorState_InvalidErr {
		query += fmt.Sprintf(" AND status = %d", state)
	}
	err = b.each(ctx, query+" ORDER BY id", func(rows *sql.Rows) error {
		var text []byte
		var f finding
		e := &pb.ValidationError{Source: b.subtask.SourceID}
		if err := rows.Scan(&e.Id, &e.DstTable, &e.Status, &text); err != nil {
			return err
		}
		err := b.decode(text, &f)
		e.SrcTable, e.SrcData, e.DstData, e.ErrorType, e.Time, e.Message = f.Shard, f.ShardRow, f.TargetRow, f.Kind, f.Time, f.Message
		all = append(all, e)
		return err
	})
	return all, err
}

func (b book) operate(ctx context.Context, request *pb.OperateValidationErrorRequest) (known bool, err error) {
	where := b.own()
	if !request.IsAllError {
		where += fmt.Sprintf(" AND id = %d", request.ErrId)
	}
	var statement string
	switch request.Op {
	case pb.ValidationErrOp_IgnoreErrOp:
		statement = fmt.Sprintf("UPDATE %s SET status = %d", b.errors(), pb.ValidateErrorState_IgnoredErr)
	case pb.ValidationErrOp_ResolveErrOp:
		statement = fmt.Sprintf("UPDATE %s SET status = %d", b.errors(), pb.ValidateErrorState_ResolvedErr)
	case pb.ValidationErrOp_ClearErrOp:
		statement = "DELETE FROM " + b.errors()
	default:
		return false, dmerr.BadRequest.New("an error cannot be given the operation %s", request.Op).Fix("Ignore, resolve or clear it.")
	}
	if err := b.each(ctx, "SELECT 1 FROM "+b.errors()+where+" LIMIT 1", func(*sql.Rows) error { known = true; return nil }); err != nil || !known {
		return request.IsAllError, err
	}
	_, err = b.db.ExecContext(ctx, statement+where)
	return true, err
}
