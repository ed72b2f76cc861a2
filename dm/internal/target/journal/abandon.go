package journal

import (
	"context"
	"database/sql"
	"encoding/json"
	"errors"
	"fmt"

	"github.com/shardmerge/dm/dm/internal/db/dbconn"
	"github.com/shardmerge/dm/dm/internal/db/fence"
	"github.com/shardmerge/dm/dm/internal/sql/sqltext"
)

// Abandon returns how many of an id's statements have taken effect, for a runner that has stopped
// running it and never will again. It fails while the target is still at work on one. It needs no
// Journal, since a target that takes no writes allows none.
func Abandon(ctx context.Context, db *dbconn.TargetDB, o Options, id string) (done int, err error) {
	j, e := newJournal(db, o), &entry{key: digest(id)}
	where := fmt.Sprintf("scope = %s AND entry = %s", digest(j.scope), e.key)
	var stored []byte
	err = db.QueryRowContext(ctx, fmt.Sprintf("SELECT statements, step, token, fingerprint FROM %s WHERE %s", j.table, where)).
		Scan(&stored, &e.step, &e.token, &e.fingerprint)
	if errors.Is(err, sql.ErrNoRows) || fence.NoTable(err) {
		return 0, nil
	}
	if err = errors.Join(err, json.Unmarshal(stored, &e.statements)); err != nil {
		return 0, err
	}
	if done = e.step; e.fingerprint != "" {
		ran, err := j.tookEffect(ctx, e)
		if err != nil {
			return 0, err
		}
		if ran {
			done++
		}
	}
	// A new token stops an attempt that is still on its way.
	result, err := db.ExecContext(ctx, fmt.Sprintf("UPDATE %s SET token = '%s', step = %d, fingerprint = '' WHERE %s AND token = %s AND step = %d",
		j.table, fence.Token(), done, where, sqltext.String(e.token), e.step))
	if fence.HasCode(err, errReadOnly, errReadOnlyMode, errSuperReadOnly) {
		// So does a target that refuses every write.
		return e.callers(done), nil
	} else if err != nil {
		return 0, err
	}
	if changed, err := result.RowsAffected(); err != nil || changed == 0 {
		return 0, errors.Join(errOvertaken, err)
	}
	return e.callers(done), nil
}

const (
	errSuperReadOnly = 1290
	errReadOnly      = 1792
	errReadOnlyMode  = 1836
)
