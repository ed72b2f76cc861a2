package fullcopy

import (
	"context"
	"fmt"

	"go.uber.org/zap"

	"github.com/shardmerge/dm/dm/internal/base/dmerr"
	"github.com/shardmerge/dm/dm/internal/sql/sqltext"
)

// abandon gives up a dump whose files are not here, as when the source has moved to another
// worker. A new snapshot cannot be laid over rows of the old one, so this is safe only if they can
// be taken back: each table that has some must hold no row from anywhere else.
func (c *Copy) abandon(ctx context.Context, l *ledger, s state, cause error) (state, error) {
	targets, err := l.touched(ctx)
	if err != nil {
		return s, err
	}
	for _, target := range targets {
		var sole bool
		err := l.db.QueryRowContext(ctx, fmt.Sprintf("SELECT (SELECT COUNT(*) FROM %s) = (SELECT SUM(row_count) FROM %s) AND NOT EXISTS (%s)",
			target, l.where("target = "+sqltext.String(target)), l.sharers(target))).Scan(&sole)
		if err != nil {
			return s, err
		}
		if !sole {
			return s, c.stranded(s, target, cause).Fix("move the source back to the worker on %s, or copy %s from there to %s here, "+
				"and resume-task; or %s", s.Host, s.Dir, c.dumpDir(s.Dump), startOver)
		}
	}
	s.Phase = clearing
	return s, l.save(ctx, s)
}

const startOver = "stop-task, empty the task's target tables, and start-task --remove-meta"

func (c *Copy) stranded(s state, target string, cause error) *dmerr.Error {
	return dmerr.FullCopy.Wrap(cause, "the dump of source %s, made on %s, is partly loaded and cannot be read here; "+
		"the copy cannot start again by itself, since %s also takes rows from elsewhere", c.Subtask.SourceID, s.Host, target)
}

// touched returns the tables that rows have been loaded into, as they are written in SQL.
func (l *ledger) touched(ctx context.Context) ([]string, error) {
	return column[string](ctx, l.db, "SELECT DISTINCT target FROM "+l.where("loaded > 0"))
}

// sharers selects the marks that other sources have for a table. They are there before any row is.
func (l *ledger) sharers(target string) string {
	return fmt.Sprintf("SELECT 1 FROM %s WHERE source <> %s AND target = %s", l.name, l.source, sqltext.String(target))
}

// clear deletes the rows of an abandoned dump. TRUNCATE would be quicker, but cannot be fenced.
func (c *Copy) clear(ctx context.Context, l *ledger, s state) error {
	targets, err := l.touched(ctx)
	if err != nil {
		return err
	}
	for _, target := range targets {
		c.Logger.Info("deleting the rows of a lost dump", zap.String("table", target))
		for more := true; more; {
			if more, err = c.deleteSome(ctx, l, s, target); err != nil {
				return err
			}
		}
		// From here on another source may fill the table.
		err := l.commit(ctx, "", "DELETE FROM "+l.where("target = "+sqltext.String(target)))
		if err != nil {
			return err
		}
	}
	return l.save(ctx, state{})
}

func (c *Copy) deleteSome(ctx context.Context, l *ledger, s state, target string) (more bool, err error) {
	const rowsAtOnce = 5000
	conn, err := l.db.Conn(ctx)
	if err != nil {
		return false, err
	}
	defer func() {
		if err != nil {
			discard(conn)
		}
		_ = conn.Close()
	}()
	if _, err := conn.ExecContext(ctx, beginLocking); err != nil {
		return false, err
	}
	result, err := conn.ExecContext(ctx, fmt.Sprintf("DELETE FROM %s LIMIT %d", target, rowsAtOnce))
	if err != nil {
		return false, err
	}
	deleted, err := result.RowsAffected()
	if err != nil {
		return false, err
	}
	// Read after the DELETE, and not from a snapshot: had it met another source's row, this sees its mark.
	sharers, err := column[int](ctx, conn, l.sharers(target)+" LIMIT 1 FOR UPDATE")
	if err != nil {
		return false, err
	}
	if len(sharers) > 0 {
		return false, c.stranded(s, target, nil).Fix("%s", startOver)
	}
	_, err = conn.ExecContext(ctx, l.guarded(0, "", "")+"COMMIT")
	return deleted > 0, fenced(err)
}
