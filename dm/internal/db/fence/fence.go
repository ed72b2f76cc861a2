// Package fence holds what the target's bookkeeping tables share: tokens, the compare-and-swap
// that claims one, and a statement that stops a packet whose sender has lost its claim.
package fence

import (
	"context"
	"crypto/rand"
	"database/sql"
	"database/sql/driver"
	"errors"
	"slices"
	"time"

	"github.com/cenkalti/backoff/v4"
	"github.com/go-sql-driver/mysql"

	"github.com/shardmerge/dm/dm/internal/db/dbconn"
)

// FailIf returns a statement that fails if the condition is true. A server abandons a
// multi-statement packet at its first error, and outside stored programs an overflow is the one
// error that MySQL and TiDB both raise on a condition.
func FailIf(condition string) string { return overflow + "(" + condition + ")" }

const overflow = "SET @dm_guard = 18446744073709551615 + "

// Guard fails unless the statement before it changed exactly one row.
const Guard = overflow + "(ROW_COUNT() <> 1)"

const (
	errOverflow = 1690
	// quickRetries is how long a failure may go unreported.
	quickRetries = time.Second
)

// Token returns 26 random characters that need no escaping.
func Token() string { return rand.Text() }

// HasCode reports whether err is a server's reply with one of these error numbers.
func HasCode(err error, codes ...uint16) bool {
	var reply *mysql.MySQLError
	return errors.As(err, &reply) && slices.Contains(codes, reply.Number)
}

// Tripped reports whether err is the failure of a Guard or a FailIf.
func Tripped(err error) bool { return HasCode(err, errOverflow) }

// NoTable reports whether err says that a table or its database does not exist.
func NoTable(err error) bool { return HasCode(err, 1146, 1049) }

// Exec sends the packets on one connection. If one fails, it leaves no transaction open and no
// setting changed.
func Exec(ctx context.Context, db *sql.DB, packets ...string) error {
	conn, err := db.Conn(ctx)
	if err != nil {
		return err
	}
	defer func() { _ = conn.Close() }()
	for _, packet := range packets {
		if _, err = conn.ExecContext(ctx, packet); err == nil {
			continue
		}
		if _, lost := conn.ExecContext(ctx, "ROLLBACK;"+dbconn.ResetSession+", "+dbconn.UsualLockWaits); lost != nil {
			_ = conn.Raw(func(any) error { return driver.ErrBadConn })
		}
		return err
	}
	return nil
}

// Retry rides out a lost race or a dropped connection. It starts no try later than a second after
// the first, so that anything longer reaches the caller, whose retries show in the status.
func Retry(ctx context.Context, try func() error) error {
	policy := backoff.NewExponentialBackOff()
	policy.InitialInterval, policy.Multiplier, policy.MaxElapsedTime = 10*time.Millisecond, 3, quickRetries
	return backoff.Retry(func() error {
		err := try()
		if err != nil && !dbconn.Transient(err) {
			return backoff.Permanent(err)
		}
		return err
	}, backoff.WithContext(policy, ctx))
}

// Claim replaces a stored token with a new one, which it returns. It asks owner between reading and
// swapping, so a claimant that was deposed meanwhile finds its successor's token, and is asked again.
// swap must end in a tripped Guard if the stored token is not old.
func Claim(ctx context.Context, owner func(context.Context) error, read func() (string, error), swap func(old, token string) error) (string, error) {
	token := Token()
	err := Retry(ctx, func() error {
		for {
			old, err := read()
			if err != nil || old == token {
				return err
			}
			if owner != nil {
				if err := owner(ctx); err != nil {
					return err
				}
			}
			if err := swap(old, token); !Tripped(err) {
				return err
			}
		}
	})
	return token, err
}
