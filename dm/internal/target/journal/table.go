package journal

import (
	"context"
	"database/sql"
	"encoding/json"
	"errors"
	"fmt"

	"github.com/shardmerge/dm/dm/internal/base/dmerr"
	"github.com/shardmerge/dm/dm/internal/db/fence"
	"github.com/shardmerge/dm/dm/internal/sql/schema"
	"github.com/shardmerge/dm/dm/internal/sql/sqltext"
)

// version is the format of the journal's rows.
const version = 1

// A scope's row with an empty entry holds its runner's token. Every write is one statement that
// commits by itself, so a runner that freezes holds no locks.
const columns = `(
	scope VARBINARY(64) NOT NULL,
	entry VARBINARY(64) NOT NULL,
	name BLOB NOT NULL,
	version INT NOT NULL,
	token VARBINARY(64) NOT NULL,
	statements LONGBLOB NOT NULL,
	step INT NOT NULL DEFAULT 0,
	fingerprint VARBINARY(80) NOT NULL DEFAULT '',
	PRIMARY KEY (scope, entry)) ENGINE=InnoDB`

// entry is the stored state of one id.
type entry struct {
	key        string
	statements []Statement
	// step counts the statements that are known to have taken effect.
	step int
	// token changes with every claim of a step, and marks the statements of that attempt.
	token string
	// fingerprint is what the target was like when the step was claimed, or empty if it was not.
	fingerprint string
}

func (j *Journal) claim(ctx context.Context, owner func(context.Context) error) (err error) {
	j.token, err = fence.Claim(ctx, owner, func() (string, error) { return j.readToken(ctx) }, func(old, token string) error {
		_, err := j.db.ExecContext(ctx, fmt.Sprintf("UPDATE %s SET token = '%s' WHERE scope = %s AND entry = '' AND token = %s; %s",
			j.table, token, digest(j.scope), sqltext.String(old), fence.Guard))
		return err
	})
	return err
}

// readToken returns the scope's token. The first reader creates the table and the scope's row.
func (j *Journal) readToken(ctx context.Context) (token string, err error) {
	query := fmt.Sprintf("%s VALUES (%s, '', %s, %d, '%s', ''); SELECT MAX(IF(entry = '', token, '')), MAX(version) FROM %s WHERE scope = %[2]s",
		j.insert(), digest(j.scope), sqltext.String(j.scope), version, fence.Token(), j.table)
	var stored int
	if err = j.db.QueryRowContext(ctx, query).Scan(&token, &stored); fence.NoTable(err) {
		create := fmt.Sprintf("CREATE DATABASE IF NOT EXISTS %s; CREATE TABLE IF NOT EXISTS %s %s; ", schema.Quote(j.table.Schema), j.table, columns)
		err = j.db.QueryRowContext(ctx, create+query).Scan(&token, &stored)
	}
	if stored > version {
		return "", dmerr.StoredState.New("%s has format %d, and this release reads up to format %d", j.table, stored, version).
			Fix("Run the task on the release that last ran it.")
	}
	return token, err
}

func (j *Journal) insert() string {
	return "INSERT IGNORE INTO " + j.table.String() + " (scope, entry, name, version, token, statements)"
}

// held is the condition that c is the scope's row and has our token.
func (j *Journal) held() string {
	return fmt.Sprintf("c.scope = %s AND c.entry = '' AND c.token = '%s'", digest(j.scope), j.token)
}

// ours returns a join in which e is an entry of the scope, and which is empty once we are deposed.
func (j *Journal) ours() string {
	return fmt.Sprintf("%s AS e JOIN %[1]s AS c ON e.scope = %s AND %s", j.table, digest(j.scope), j.held())
}

// expand returns the statements that this target is to run.
func (j *Journal) expand(statements []Statement) []Statement {
	var all []Statement
	for _, s := range statements {
		if !j.db.TiDB || s.OnTiDB == nil {
			all = append(all, s)
			continue
		}
		for i, sql := range s.OnTiDB {
			s.SQL, s.Continues = sql, i > 0
			all = append(all, s)
		}
	}
	return all
}

// callers returns how many of the caller's statements are complete after so many stored ones.
func (e *entry) callers(stored int) int {
	complete := stored
	for _, s := range e.statements[:min(stored+1, len(e.statements))] {
		if s.Continues {
			complete--
		}
	}
	return complete
}

// refusal blames the entry's next statement.
func (e *entry) refusal(err error) *Refusal {
	return &Refusal{Index: e.callers(e.step), SQL: e.statements[e.step].SQL, Err: err}
}

// enter stores the statements unless id is known, and returns its entry.
func (j *Journal) enter(ctx context.Context, id string, statements []Statement) (*entry, error) {
	stored, err := json.Marshal(j.expand(statements))
	if err != nil {
		return nil, err
	}
	e := &entry{key: digest(id)}
	query := fmt.Sprintf("%s SELECT c.scope, %s, %s, %d, '%s', %s FROM %s AS c WHERE %s; "+
		"SELECT e.statements, e.step, e.token, e.fingerprint FROM %s WHERE e.entry = %[2]s",
		j.insert(), e.key, sqltext.Bytes([]byte(id)), version, fence.Token(), sqltext.Bytes(stored), j.table, j.held(), j.ours())
	if err := j.db.QueryRowContext(ctx, query).Scan(&stored, &e.step, &e.token, &e.fingerprint); err != nil {
		return nil, j.orFenced(err)
	}
	if err := json.Unmarshal(stored, &e.statements); err != nil {
		return nil, dmerr.StoredState.Wrap(err, "entry %q of %s is damaged", id, j.table).
			Fix("Restore the table; or finish that DDL on the target by hand, delete the entry and run resume-task.")
	}
	return e, nil
}

// claimStep returns the statement that gives e's step to the attempt with that token, provided that
// we are the runner and that nobody has moved the entry since we read it.
func (j *Journal) claimStep(e *entry, token, fingerprint string) string {
	return fmt.Sprintf("UPDATE %s SET e.token = '%s', e.fingerprint = '%s' WHERE e.entry = %s AND e.token = %s AND e.step = %d",
		j.ours(), token, fingerprint, e.key, sqltext.String(e.token), e.step)
}

// finishStep returns the statement that records that an attempt took effect. That is true whoever
// says it, so it needs no fence.
func (j *Journal) finishStep(e *entry, token string) string {
	return fmt.Sprintf("UPDATE %s SET step = %d, fingerprint = '' WHERE scope = %s AND entry = %s AND token = %s AND step = %d",
		j.table, e.step+1, digest(j.scope), e.key, sqltext.String(token), e.step)
}

// release gives up the claim of a step that was refused. Once a statement has run, the entry stays:
// a plan made from the half-changed table, or the same one from its start, would repeat a swap.
func (j *Journal) release(ctx context.Context, e *entry) error {
	if e.step == 0 {
		return j.remove(ctx, "entry = "+e.key+" AND token = "+sqltext.String(e.token))
	}
	query := fmt.Sprintf("%s; SELECT 1 FROM %s AS c WHERE %s", j.claimStep(e, e.token, ""), j.table, j.held())
	return j.orFenced(j.db.QueryRowContext(ctx, query).Scan(new(int)))
}

// remove deletes the entries that meet the condition.
func (j *Journal) remove(ctx context.Context, condition string) error {
	// MySQL deletes through a join only with a default database, and reads the table that it deletes
	// from only through a derived table.
	held := fmt.Sprintf("FROM %s AS c WHERE %s", j.table, j.held())
	query := fmt.Sprintf("DELETE FROM %s WHERE scope = %s AND %s AND (SELECT n FROM (SELECT COUNT(*) AS n %s) AS held) = 1; SELECT 1 %[4]s",
		j.table, digest(j.scope), condition, held)
	return j.orFenced(j.db.QueryRowContext(ctx, query).Scan(new(int)))
}

// orFenced takes the absence of our rows for the loss of the scope.
func (j *Journal) orFenced(err error) error {
	if errors.Is(err, sql.ErrNoRows) || fence.NoTable(err) {
		return dmerr.Fenced.New("this process no longer runs the DDL of %s in %s", j.scope, j.table).
			Fix("Run `dmctl query-status` to see whether the task was stopped or has moved.")
	}
	return err
}
