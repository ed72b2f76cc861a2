//go:build integration

package chaos_test

import (
	"context"
	"database/sql/driver"
	"errors"
	"fmt"
	"math/rand/v2"
	"os/exec"
	"runtime"
	"strings"
	"sync/atomic"
	"time"

	"github.com/go-sql-driver/mysql"

	"github.com/shardmerge/dm/tests/harness"
)

const (
	errDuplicateKey = 1062
	errNoSuchTable  = 1146
	errUnknownXID   = 1397
	errDuplicateXID = 1440
)

// source is an upstream server as the load uses it: each of its writes takes effect exactly once,
// even if the server is killed before it answers.
type source struct {
	*harness.Source
	w        *world
	number   int
	receipts atomic.Int64
}

// abort fails the run, and ends the calling goroutine of the load.
func (w *world) abort(format string, args ...any) {
	w.cancel(fmt.Errorf(format, args...))
	runtime.Goexit()
}

func (w *world) sleep(d time.Duration) {
	select {
	case <-w.ctx.Done():
		runtime.Goexit()
	case <-time.After(d):
	}
}

func errorNumber(err error) uint16 {
	if refusal := (*mysql.MySQLError)(nil); errors.As(err, &refusal) {
		return refusal.Number
	}
	return 0
}

// persist repeats an attempt for as long as it fails for want of a server.
func (s *source) persist(what string, attempt func() error) {
	for start := time.Now(); ; s.w.sleep(50 * time.Millisecond) {
		err := attempt()
		if err == nil {
			return
		}
		if errorNumber(err) != 0 || time.Since(start) > harness.Patience {
			s.w.abort("%s: %.300s: %w", s.ID, what, err)
		}
	}
}

// transact commits the statements with a receipt, which tells a second attempt that the first got through.
func (s *source) transact(statements ...string) {
	receipt := s.receipts.Add(1)
	var changed int64
	s.persist(strings.Join(statements, "; "), func() error {
		txn, err := s.DB.SQL.BeginTx(s.w.ctx, nil)
		if err != nil {
			return err
		}
		defer func() { _ = txn.Rollback() }()
		if _, err := txn.Exec("INSERT INTO attic.receipts VALUES (?)", receipt); errorNumber(err) == errDuplicateKey {
			s.w.count("upstream commits whose reply was lost", 1)
			return nil
		} else if err != nil {
			return err
		}
		changed = 0
		for _, statement := range statements {
			result, err := txn.Exec(statement)
			if err != nil {
				return err
			}
			rows, _ := result.RowsAffected() // This driver always knows.
			changed += rows
		}
		return txn.Commit()
	})
	s.w.count("upstream transactions", 1)
	s.w.count("upstream rows changed", changed)
}

// transactXA prepares a statement, and decides its fate a little later.
func (s *source) transactXA(xid, fate, statement string) {
	receipt := int64(-1)
	if fate == "COMMIT" {
		receipt = s.receipts.Add(1)
	}
	s.persist("XA "+xid, func() error {
		conn, err := s.DB.SQL.Conn(s.w.ctx)
		if err != nil {
			return err
		}
		// A session that fails half way must not go back to the pool.
		defer func() { _ = conn.Raw(func(any) error { return driver.ErrBadConn }) }()
		decide := fmt.Sprintf("XA %s '%s'", fate, xid)
		// An earlier attempt may have got as far as preparing.
		if _, err := conn.ExecContext(s.w.ctx, decide); errorNumber(err) != errUnknownXID {
			return err
		}
		_, err = conn.ExecContext(s.w.ctx, fmt.Sprintf("XA START '%s'; INSERT INTO attic.receipts VALUES (%d); %s; XA END '%[1]s'; XA PREPARE '%[1]s'", xid, receipt, statement))
		switch number := errorNumber(err); {
		case number == errDuplicateKey:
			return nil
		case number == errDuplicateXID:
			return errors.New("an earlier attempt's session has not ended")
		case err != nil:
			return err
		}
		s.w.sleep(100 * time.Millisecond)
		_, err = conn.ExecContext(s.w.ctx, decide)
		return err
	})
	s.w.count("upstream XA "+fate, 1)
}

// define runs a DDL that changes the table's definition, which tells whether an unanswered attempt ran.
func (s *source) define(table *harness.Table, statement string) {
	before := s.definition(table)
	s.persist(statement, func() error {
		if s.definition(table) != before {
			return nil
		}
		_, err := s.DB.SQL.ExecContext(s.w.ctx, statement)
		return err
	})
	if table.Database != "attic" {
		s.w.count("DDL upstream", 1)
	}
}

func (s *source) definition(table *harness.Table) (text string) {
	s.persist("read "+table.String(), func() error {
		var name string
		err := s.DB.SQL.QueryRowContext(s.w.ctx, "SHOW CREATE TABLE "+table.String()).Scan(&name, &text)
		if errorNumber(err) == errNoSuchTable {
			return nil
		}
		return err
	})
	return text
}

// dmctl is Cluster.Try for the load, which knows no better than an operator which masters are up.
func (w *world) dmctl(args ...string) harness.Reply {
	ctx, cancel := context.WithTimeout(w.ctx, 10*time.Second)
	defer cancel()
	first := rand.IntN(len(w.masters))
	masters := append(append([]string{}, w.masters[first:]...), w.masters[:first]...)
	cmd := exec.CommandContext(ctx, string(w.cluster.Dmctl), append([]string{"--master-addr=" + strings.Join(masters, ",")}, args...)...)
	var stdout, stderr strings.Builder
	cmd.Stdout, cmd.Stderr = &stdout, &stderr
	_ = cmd.Run() // The exit code tells.
	return harness.Reply{Args: args, Stdout: stdout.String(), Stderr: stderr.String(), Exit: cmd.ProcessState.ExitCode()}
}
