package snapshot

import (
	"context"
	"database/sql"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/shardmerge/dm/dm/internal/db/dbconn"
	"github.com/shardmerge/dm/dm/internal/source/binlog"
	"github.com/shardmerge/dm/dm/internal/sql/schema"
)

// The server's counters that tell how far its engine is behind its binlog.
const (
	// MariaDB says outright up to where the binlog is committed.
	committedFile, committedOffset = "binlog_snapshot_file", "binlog_snapshot_position"
	// MySQL counts a transaction without a GTID from its logging until its commit.
	anonymousInFlight = "ongoing_anonymous_transaction_count"
)

// Visible returns the end of the binlog, once every transaction before it can be read.
//
// A server logs a transaction before its engine commits it, and with semi-synchronous replication
// the gap lasts until a replica has answered. Visible takes no lock and needs no privilege of its own.
func Visible(ctx context.Context, source binlog.Source) (binlog.Location, error) {
	head, err := source.Head(ctx)
	if err != nil {
		return head, err
	}
	w := &commitWait{source: source, head: head}
	for pause := time.Millisecond; ; pause = min(2*pause, 100*time.Millisecond) {
		if done, err := w.poll(ctx); done || err != nil {
			return head, err
		}
		select {
		case <-time.After(pause):
		case <-ctx.Done():
			return head, ctx.Err()
		}
	}
}

type commitWait struct {
	source binlog.Source
	head   binlog.Location
	// owned holds the GTIDs that have been in flight since the first look.
	owned map[string]bool
	// later is an end of the binlog that was read before the counters.
	later binlog.Location
}

func (w *commitWait) poll(ctx context.Context) (bool, error) {
	status := map[string]string{}
	err := dbconn.Each(ctx, w.source.DB, fmt.Sprintf("SHOW STATUS WHERE Variable_name IN ('%s', '%s', '%s')", committedFile, committedOffset, anonymousInFlight),
		func(rows *sql.Rows) error {
			var name, value string
			err := rows.Scan(&name, &value)
			status[strings.ToLower(name)] = value
			return err
		})
	if err != nil {
		return false, err
	}
	count, isMySQL := status[anonymousInFlight]
	if !isMySQL {
		offset, err := strconv.ParseUint(status[committedOffset], 10, 64)
		if err != nil {
			return false, fmt.Errorf("the server does not say how much of its binlog is committed: %w", err)
		}
		return !binlog.NewLocation(0, status[committedFile], offset, "").Point().Before(w.head.Point()), nil
	}
	if done, err := w.anonymousDone(ctx, count); !done || err != nil {
		return false, err
	}
	return w.ownedDone(ctx)
}

// anonymousDone reports whether all transactions in flight lie past the head. On a busy server the
// count is never 0; but commits keep the binlog's order, so those in flight are the last ones logged.
func (w *commitWait) anonymousDone(ctx context.Context, count string) (done bool, err error) {
	inFlight, err := strconv.Atoi(count)
	if err != nil || inFlight == 0 {
		return err == nil, err
	}
	if w.later.File != "" {
		// A file ends only when all its transactions are committed.
		if w.later.File != w.head.File {
			return true, nil
		}
		if logged, err := w.loggedSince(ctx, inFlight); logged >= inFlight || err != nil {
			return err == nil, err
		}
	}
	w.later, err = w.source.Head(ctx)
	return false, err
}

// loggedSince counts the transactions between the head and later, but stops soon after enough.
func (w *commitWait) loggedSince(ctx context.Context, enough int) (logged int, err error) {
	const eventsAtOnce = 500
	var ordered bool
	if err := w.source.DB.QueryRowContext(ctx, "SELECT @@GLOBAL.binlog_order_commits").Scan(&ordered); err != nil || !ordered {
		return 0, err
	}
	for from, before := w.head.Offset, uint64(0); from > before && from < w.later.Offset && logged < enough && err == nil; {
		before = from
		query := fmt.Sprintf("SHOW BINLOG EVENTS IN %s FROM %d LIMIT %d", schema.Literal(w.head.File), from, eventsAtOnce)
		err = dbconn.Each(ctx, w.source.DB, query, func(rows *sql.Rows) error {
			var kind string
			var start uint64
			var ignored any
			err := rows.Scan(&ignored, &start, &kind, &ignored, &from, &ignored)
			if kind == "Anonymous_Gtid" && start < w.later.Offset {
				logged++
			}
			return err
		})
	}
	return logged, err
}

// ownedDone reports whether the GTIDs that were in flight at the first look are no longer. A session
// owns its GTID from the logging until the commit.
func (w *commitWait) ownedDone(ctx context.Context) (bool, error) {
	var text string
	if err := w.source.DB.QueryRowContext(ctx, "SELECT @@GLOBAL.gtid_owned").Scan(&text); err != nil {
		return false, err
	}
	now := map[string]bool{}
	// Each server's GTIDs are listed as uuid:number#session:number#session.
	for server := range strings.SplitSeq(text, ",") {
		uuid, numbers, _ := strings.Cut(strings.TrimSpace(server), ":")
		for number := range strings.SplitSeq(numbers, ":") {
			if id := uuid + ":" + number; strings.Contains(number, "#") && (w.owned == nil || w.owned[id]) {
				now[id] = true
			}
		}
	}
	w.owned = now
	return len(now) == 0, nil
}
