package apply

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"slices"
	"strings"

	"go.uber.org/zap"

	"github.com/shardmerge/dm/dm/internal/db/dbconn"
	"github.com/shardmerge/dm/dm/internal/db/fence"
	"github.com/shardmerge/dm/dm/internal/sql/sqltext"
)

const (
	// pageBytes is the most marks that a slot keeps in its own row.
	pageBytes = 1024
	// packetSlack is left for the protocol's own bytes.
	packetSlack = 64
)

var errTooLarge = errors.New("its statement is larger than max_allowed_packet")

// slot is one writer's row of the marks table, as last committed.
type slot struct {
	id int
	// seq grows by one with each commit, and by two with each attempt that is known to have failed.
	seq int64
	slotMarks
}

type slotMarks struct {
	latest []byte
	pages  int
	// bytes counts the marks of all pages.
	bytes int
}

// adding returns the slot's marks with more added, and the statement of a new page if one is due.
func (s *slot) adding(marks []byte, m *marksTable) (slotMarks, []string) {
	next := slotMarks{latest: slices.Concat(s.latest, marks), pages: s.pages, bytes: s.bytes + len(marks)}
	if len(next.latest) <= pageBytes {
		return next, nil
	}
	next.pages++
	page := "INSERT INTO " + m.into() + m.values(s.id, next.pages, "", next.latest)
	next.latest = nil
	return next, []string{page}
}

// advance returns the statement that stores the next marks. It changes no row if the token or the
// sequence has moved. That test is outside the WHERE, since TiDB skips its planner only for a bare
// primary key. seq comes last, since MySQL's assignments see the ones before them.
func (s *slot) advance(next slotMarks, m *marksTable) string {
	current := fmt.Sprintf("token = '%s' AND seq = %d", m.token, s.seq)
	return fmt.Sprintf("UPDATE %s SET marks = IF(%s, %s, marks), seq = IF(%[2]s, seq + 1, seq) WHERE %[4]s",
		m.name, current, sqltext.Bytes(next.latest), m.slotRow(s.id))
}

// transact commits the statements together with the slot's next marks. With a refusal, nothing was
// committed and nothing will be. With an error, the outcome is unknown or the claim is lost.
func (a *Applier) transact(ctx context.Context, s *slot, next slotMarks, statements []string) (refusal, err error) {
	// No other writer touches these keys, so TiDB's locks would be a cost with no use.
	begin, commit := "BEGIN OPTIMISTIC", "COMMIT"
	if !a.db.TiDB {
		// Someone else's lock on one table must not keep the round from landing.
		begin, commit = "SET lock_wait_timeout = 1, innodb_lock_wait_timeout = 5;BEGIN", "COMMIT;SET "+dbconn.UsualLockWaits
	}
	refusal = fence.Retry(ctx, func() error {
		packets, failure := pack(slices.Concat([]string{begin, s.advance(next, &a.marks), fence.Guard}, statements, []string{commit}), a.db.MaxPacket-packetSlack)
		if failure != nil {
			return failure
		}
		if failure = fence.Exec(ctx, a.db.DB, packets...); failure != nil {
			var committed bool
			if committed, err = a.settle(ctx, s); err != nil {
				return nil
			}
			if !committed {
				s.seq += 2
				if dbconn.Transient(failure) {
					a.logger.Info("a transaction on the target failed for a passing reason", zap.Int("slot", s.id), zap.Error(failure))
				}
				return failure
			}
		}
		s.seq++
		s.slotMarks = next
		return nil
	})
	if refusal != nil && ctx.Err() != nil {
		return nil, ctx.Err()
	}
	return refusal, err
}

// settle finds out whether the slot's last attempt committed. It first moves the sequence on, so
// that an attempt that is still on its way can no longer succeed.
func (a *Applier) settle(ctx context.Context, s *slot) (committed bool, err error) {
	m := &a.marks
	mine := fmt.Sprintf("%s AND token = '%s'", m.slotRow(s.id), m.token)
	var seq int64
	err = fence.Retry(ctx, func() error {
		err := fence.Exec(ctx, a.db.DB, fmt.Sprintf("%s; UPDATE %s SET seq = seq + 2 WHERE %s AND seq = %d; COMMIT", lockingBegin(a.db), m.name, mine, s.seq))
		if err != nil {
			return err
		}
		return a.db.QueryRowContext(ctx, fmt.Sprintf("SELECT seq FROM %s WHERE %s", m.name, mine)).Scan(&seq)
	})
	switch {
	case fence.NoTable(err), errors.Is(err, sql.ErrNoRows):
		return false, m.fenced()
	case err == nil && seq != s.seq+1 && seq != s.seq+2:
		return false, fmt.Errorf("slot %d is at sequence %d after an attempt from %d: the target has lost or gained commits", s.id, seq, s.seq)
	}
	return seq == s.seq+1, err
}

// pack joins statements into as few packets as the limit allows. A transaction in one packet holds
// no locks for a worker that freezes.
func pack(statements []string, limit int) ([]string, error) {
	var packets []string
	start, size := 0, 0
	for i, statement := range statements {
		if len(statement) > limit {
			return nil, errTooLarge
		}
		if size+len(statement) > limit {
			packets = append(packets, strings.Join(statements[start:i], ";"))
			start, size = i, 0
		}
		size += len(statement) + 1
	}
	return append(packets, strings.Join(statements[start:], ";")), nil
}
