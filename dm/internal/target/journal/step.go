package journal

import (
	"context"
	"database/sql/driver"
	"errors"
	"fmt"
	"strings"

	"github.com/go-sql-driver/mysql"
	"go.uber.org/zap"

	"github.com/shardmerge/dm/dm/internal/base/dmerr"
	"github.com/shardmerge/dm/dm/internal/db/dbconn"
	"github.com/shardmerge/dm/dm/internal/db/fence"
	"github.com/shardmerge/dm/dm/internal/sql/schema"
	"github.com/shardmerge/dm/dm/internal/target/dialect"
)

var (
	errRunning   = errors.New("the target is still running an earlier attempt")
	errOvertaken = errors.New("another attempt has claimed the statement")
)

// advance takes id's entry as far as it can without waiting.
func (j *Journal) advance(ctx context.Context, id string, statements []Statement) error {
	e, err := j.enter(ctx, id, statements)
	if err != nil {
		return err
	}
	for ; e.step < len(e.statements); e.step++ {
		ran := false
		if e.fingerprint != "" {
			if ran, err = j.tookEffect(ctx, e); ran {
				_, err = j.db.ExecContext(ctx, j.finishStep(e, e.token))
			}
		}
		if err == nil && !ran {
			j.wait(id, "")
			err = j.runStep(ctx, e)
		}
		var refusal *Refusal
		if errors.As(err, &refusal) {
			// A passing failure leaves the entry claimed, to be run and refused again.
			if lost := fence.Retry(ctx, func() error { return j.release(ctx, e) }); lost != nil {
				return lost
			}
		}
		if err != nil {
			return err
		}
		e.fingerprint = ""
	}
	return nil
}

// marker is in the text of each statement of an attempt, to find it by on the server.
func marker(token string) string { return "/* dm-ddl " + token + " */" }

// runStep runs the entry's next statement, in the first form that the target takes.
func (j *Journal) runStep(ctx context.Context, e *entry) error {
	ran := false
	err := dialect.Target{DB: j.db, Loose: j.loose, Logger: j.logger}.Run(ctx, e.statements[e.step].SQL, func(sql string) error {
		err := j.attempt(ctx, e, sql)
		if ran = err == nil; !ran && !errors.As(err, new(*Refusal)) {
			return bookkeepingError{err}
		}
		return err
	})
	if lost := (bookkeepingError{}); errors.As(err, &lost) {
		return lost.err
	}
	if err == nil && !ran {
		_, err = j.db.ExecContext(ctx, j.finishStep(e, e.token))
	}
	return err
}

// bookkeepingError hides from package dialect a server's error that is no verdict on the statement.
type bookkeepingError struct{ err error }

func (e bookkeepingError) Error() string { return e.err.Error() }

// settings returns the assignments that give the connection a statement's session.
func (j *Journal) settings(s schema.Session) string {
	var sql string
	if j.db.TiDB {
		sql += ", tidb_allow_remove_auto_inc = 1"
	}
	if s.Zone != "" {
		sql += ", time_zone = " + schema.Literal(s.Zone)
	}
	if s.Lax {
		sql += ", sql_mode = " + schema.Literal(strings.TrimPrefix(dbconn.TargetSQLMode, "STRICT_ALL_TABLES,"))
	}
	return sql
}

// attempt runs one form of the entry's next statement.
func (j *Journal) attempt(ctx context.Context, e *entry, sql string) error {
	s := e.statements[e.step]
	before, err := j.fingerprint(ctx, s)
	if err != nil {
		return err
	}
	conn, err := j.db.Conn(ctx)
	if err != nil {
		return err
	}
	defer func() {
		if s.Session != (schema.Session{}) {
			// No row may be written in that session.
			_ = conn.Raw(func(any) error { return driver.ErrBadConn })
		}
		_ = conn.Close()
	}()

	token := fence.Token()
	j.logger.Info("running a DDL on the target", zap.String("scope", j.scope), zap.String("sql", sql))
	_, err = conn.ExecContext(ctx, marker(token)+strings.Join([]string{
		"SET @dm_began = '" + token + "'",
		j.claimStep(e, token, before),
		fence.Guard + ", @dm_running = '" + token + "'",
		"SET @dm_began = @dm_began" + j.settings(s.Session),
		// The line break ends a comment that closes the statement.
		strings.TrimRight(sql, "; \t\r\n") + "\n",
		"SET @dm_running = NULL",
		j.finishStep(e, token),
	}, ";"+marker(token)))
	if err == nil {
		e.token = token
		return nil
	}
	if dbconn.Transient(err) || ctx.Err() != nil {
		return err
	}
	// The variables tell a failure of the statement from one of the bookkeeping around it.
	var began, reached bool
	if lost := conn.QueryRowContext(ctx, "SELECT @dm_began <=> ?, @dm_running <=> ?", token, token).Scan(&began, &reached); lost != nil {
		return lost
	}
	switch {
	case reached:
		e.token = token
	case fence.Tripped(err):
		return errOvertaken
	case began || dbconn.Code(err) == 0:
		return j.orFenced(err)
	}
	// TiDB parses the whole packet before it runs any of it, and its parser refuses more than bad syntax.
	return e.refusal(withoutBookkeeping(err))
}

// withoutBookkeeping ends a syntax error's quotation, which runs on through the packet, with the statement.
func withoutBookkeeping(err error) error {
	var reply *mysql.MySQLError
	if !errors.As(err, &reply) {
		return err
	}
	text, _, found := strings.Cut(reply.Message, "\n;/*")
	if !found {
		return err
	}
	// TiDB quotes in double quotes, MySQL in single ones.
	quote := "'"
	if strings.Contains(text, `near "`) {
		quote = `"`
	}
	return &mysql.MySQLError{Number: reply.Number, SQLState: reply.SQLState, Message: text + quote}
}

// tookEffect finds out what became of the attempt that last claimed the entry's step.
func (j *Journal) tookEffect(ctx context.Context, e *entry) (bool, error) {
	s := e.statements[e.step]
	// In this order: a statement leaves the process list only after its job is queued.
	running, err := j.inProcessList(ctx, e.token)
	job := noJob
	if err == nil && !running && j.db.TiDB {
		job, err = j.job(ctx, e.token, s.Touches)
	}
	switch {
	case err != nil:
		return false, err
	case running || job == jobRunning:
		return false, fmt.Errorf("%w of %s", errRunning, s.SQL)
	case job != noJob:
		return job == jobDone, nil
	}
	now, err := j.fingerprint(ctx, s)
	if err != nil {
		return false, err
	}
	if now == e.fingerprint && strings.HasPrefix(now, blind) {
		return false, j.undecided(ctx, e)
	}
	return now != e.fingerprint, nil
}

// undecided hands the operator a statement that must not run twice and that leaves no trace.
func (j *Journal) undecided(ctx context.Context, e *entry) error {
	token := fence.Token()
	// The attempt may have recorded its end since the entry was read.
	if _, err := j.db.ExecContext(ctx, j.claimStep(e, token, e.fingerprint)+";"+fence.Guard); fence.Tripped(err) {
		return errOvertaken
	} else if err != nil {
		return err
	}
	e.token = token
	return e.refusal(dmerr.DDLRefused.New(
		"it was interrupted, and the tables look the same whether it ran or not").
		Fix("Look at the tables' rows on the target. If it did not run, run `dmctl resume-task`; if it did, skip it with `dmctl binlog skip`. " +
			"With InnoDB tables and the PROCESS privilege, the target's user can tell unaided."))
}
