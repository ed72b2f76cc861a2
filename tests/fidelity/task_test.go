//go:build integration

package fidelity_test

import (
	"context"
	"database/sql"
	"database/sql/driver"
	"errors"
	"fmt"
	"strings"
	"sync"
	"time"

	"github.com/shardmerge/dm/tests/harness"
)

// task is a task that many cases share. Its methods may be called from any goroutine.
type task struct {
	*rig
	spec  *harness.Task
	file  string
	beats int64

	mu       sync.Mutex
	latest   harness.Subtask
	latestAt time.Time
}

// newTask prepares a task of these databases, and of one with its own name for catchUp.
func (r *rig) newTask(spec harness.Task) *task {
	spec.Name, spec.Sources, spec.Target = r.name("task"), []*harness.Source{r.source}, r.down
	spec.Databases = append(spec.Databases, spec.Name)
	if spec.Mode == "incremental" {
		spec.From = map[string]harness.Position{r.source.ID: r.up.Position()}
	}
	return &task{rig: r, spec: &spec, file: r.cluster.WriteFile(spec.Name+".yaml", spec.YAML())}
}

// start returns when the task follows the binlog.
func (k *task) start(ctx context.Context) error {
	if err := k.cluster.Try("start-task", k.file).Err(); err != nil {
		return err
	}
	create := createDatabase(k.spec.Name) + "; CREATE TABLE " + k.spec.Name + ".beat (n BIGINT PRIMARY KEY)"
	if _, err := k.up.SQL.ExecContext(ctx, create); err != nil {
		return err
	}
	return k.catchUp(ctx)
}

func (k *task) stop() error { return k.cluster.Try("stop-task", k.spec.Name).Err() }

// catchUp waits until the task has read all that the upstream has logged. The status cannot tell
// while a table is blocked, so a row is sent through. Tables that wait for their DDL may still lag.
func (k *task) catchUp(ctx context.Context) error {
	k.mu.Lock()
	k.beats++
	beat := k.beats
	k.mu.Unlock()
	if _, err := k.up.SQL.ExecContext(ctx, "INSERT INTO "+k.spec.Name+".beat VALUES (?)", beat); err != nil {
		return err
	}
	sent := time.Now()
	return eventually(ctx, func() error {
		err := k.down.SQL.QueryRowContext(ctx, "SELECT n FROM "+k.spec.Name+".beat WHERE n = ?", beat).Scan(new(int64))
		if err == nil {
			return nil
		}
		if time.Since(sent) > 2*time.Second {
			if _, stopped := k.status(time.Now().Add(-time.Second)); stopped != nil {
				return stopped
			}
		}
		return fmt.Errorf("a row of an untroubled table has not arrived: %w", err)
	})
}

// errFinal marks a failure that waiting does not end.
var errFinal = errors.New("failed")

// status returns what query-status has said at or after a time. It fails if the whole subtask has stopped.
func (k *task) status(since time.Time) (harness.Subtask, error) {
	k.mu.Lock()
	defer k.mu.Unlock()
	if k.latestAt.Before(since) {
		asked := time.Now()
		subtasks, err := k.cluster.Status(k.spec.Name)
		if err != nil {
			return harness.Subtask{}, err
		}
		k.latest, k.latestAt = subtasks[0], asked
	}
	s := k.latest
	switch {
	case s.Stage == "Paused" && len(s.Result.Errors) > 0:
		return s, fmt.Errorf("%w: the whole subtask has paused: %+v", errFinal, s.Result.Errors)
	case s.Sync.Synced && len(s.Sync.HeldShards)+len(s.Sync.DivergedTables) > 0:
		return s, fmt.Errorf("%w: the status says synced, and yet: %+v", errFinal, s.Sync)
	}
	return s, nil
}

// standing is how the status lists a table.
type standing int

const (
	unlisted standing = iota
	busy              // its DDL runs
	mending           // it is diverged, and its resync is due or under way
	blocked
	diverged // and its resync fails, or cannot mend it
)

// notice is what the status says of a table.
type notice struct {
	standing
	reason   string
	commands []string
}

func (n notice) told() bool { return n.standing >= blocked && n.reason != "" && len(n.commands) > 0 }

// notices returns the status's entries for the tables of a database.
func notices(s harness.Subtask, database string) map[string]notice {
	found := map[string]notice{}
	for _, table := range s.Sync.DivergedTables {
		if table.Database == database {
			n := notice{mending, table.Reason, table.Commands}
			if strings.Contains(table.Reason, "the target computes other values") {
				n.standing = diverged
			}
			for _, resync := range s.Copies {
				if resync.Target == tableName(database, table.Table) && resync.Error != "" {
					n.standing, n.reason = diverged, n.reason+"; its resync fails: "+resync.Error
				}
			}
			found[table.Table] = n
		}
	}
	for _, held := range s.Sync.HeldShards {
		if held.Database == database {
			n := notice{busy, held.Reason, held.Commands}
			if held.Stage == "blocked" {
				n.standing = blocked
			}
			found[held.Table] = n
		}
	}
	return found
}

// eventually is harness.Eventually for any goroutine.
func eventually(ctx context.Context, check func() error) error {
	for start := time.Now(); ; {
		err, waited := check(), time.Since(start)
		if err == nil || errors.Is(err, errFinal) || waited > harness.Patience {
			return err
		}
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-time.After(min(20*time.Millisecond+waited/4, time.Second)):
		}
	}
}

// session is a connection whose settings no other user of the pool inherits.
type session struct{ *sql.Conn }

func newSession(ctx context.Context, db *harness.DB) (session, error) {
	conn, err := db.SQL.Conn(ctx)
	return session{conn}, err
}

func (s session) run(ctx context.Context, statements ...string) error {
	for _, statement := range statements {
		if _, err := s.ExecContext(ctx, statement); err != nil {
			return fmt.Errorf("%.2000s: %w", strings.TrimSpace(statement), err)
		}
	}
	return nil
}

func (s session) close() { _ = s.Raw(func(any) error { return driver.ErrBadConn }) }
