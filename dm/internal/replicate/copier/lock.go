package copier

import (
	"context"
	"crypto/sha256"
	"database/sql"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/shardmerge/dm/dm/internal/db/dbconn"
	"github.com/shardmerge/dm/dm/internal/sql/schema"
)

// lockIdle is after how many seconds the target frees the lock of a worker that has frozen.
const lockIdle = 60

// lockTable returns a session that holds a named lock on the target, by which sources take turns at a table.
// Without wait it fails with ErrBusy while another has the lock.
func (c *Copier) lockTable(ctx context.Context, purpose string, table schema.Name, wait bool) (*sql.Conn, error) {
	conn, err := c.Target.Conn(ctx)
	if err != nil {
		return nil, err
	}
	name := fmt.Sprintf("dm-%s-%.24x", purpose, sha256.Sum256([]byte(strings.ToLower(table.String()))))
	_, err = conn.ExecContext(ctx, fmt.Sprint("SET SESSION wait_timeout = ", lockIdle))
	for held := (sql.NullBool{}); !held.Bool && err == nil; {
		if wait {
			err = conn.QueryRowContext(ctx, "SELECT GET_LOCK(?, 10)", name).Scan(&held)
		} else if err = conn.QueryRowContext(ctx, "SELECT GET_LOCK(?, 0)", name).Scan(&held); err == nil && !held.Bool {
			err = ErrBusy
		}
	}
	if err != nil {
		dbconn.Discard(conn)
		return nil, fmt.Errorf("taking the turn at %s with GET_LOCK: %w", table, err)
	}
	return conn, nil
}

// ErrBusy says that a job has to wait for another source's.
var ErrBusy = errors.New("another source is at work on the table")

// turn keeps other sources from comparing a table, or from copying into one without a key. A job that
// has it waits for their shards to flow, so none may wait for it with its own shards standing still.
type turn struct{ cancel context.CancelFunc }

func (j *Job) takeTurn(ctx context.Context) (*turn, error) {
	if peers, err := j.Peers(ctx); err != nil || len(peers) == 0 {
		return nil, err
	}
	conn, err := j.lockTable(ctx, "rows", j.order.Target, j.borrowed)
	if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithCancel(ctx)
	go func() {
		defer dbconn.Discard(conn)
		for conn.PingContext(ctx) == nil {
			select {
			case <-time.After(lockIdle * time.Second / 4):
			case <-ctx.Done():
			}
		}
	}()
	return &turn{cancel}, nil
}

func (t *turn) end() {
	if t != nil {
		t.cancel()
	}
}
