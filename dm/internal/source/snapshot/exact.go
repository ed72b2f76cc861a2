package snapshot

import (
	"context"
	"database/sql"
	"slices"
	"strings"

	"github.com/shardmerge/dm/dm/internal/base/dmerr"
	"github.com/shardmerge/dm/dm/internal/db/dbconn"
	"github.com/shardmerge/dm/dm/internal/source/binlog"
	"github.com/shardmerge/dm/dm/internal/sql/schema"
)

const (
	// Taking a view is cheap, and reading its window from the binlog is not: so many views are tried for each reading.
	viewsPerReading = 20
	readingsInAll   = 100
)

// TakeExact returns a snapshot whose window holds no change to some tables. Rows without a key need
// that, since a change to them cannot be repeated harmlessly.
//
// It needs a moment at which they are not written. It makes one with LOCK TABLES if the account may,
// and else looks for one. Tables that have no row versions, such as MyISAM's, stay locked until Close.
func TakeExact(ctx context.Context, source binlog.Source, tables []schema.Name, versioned bool) (*Snapshot, error) {
	return open(ctx, source, func(s *Snapshot) (err error) {
		if !versioned {
			if s.locked, err = lock(ctx, s.conn, tables); err != nil {
				return err
			}
			if s.locked {
				s.Low, err = Visible(ctx, source)
				s.High = s.Low
				return err
			}
		}
		for reading := range readingsInAll {
			// Most tables are quiet at the first try, and no writer need wait.
			if reading == 0 {
				err = s.place(ctx)
			} else {
				err = s.placeQuietly(ctx, tables)
			}
			if err != nil {
				return err
			}
			if written, err := Written(ctx, source, s.Window, tables); err != nil || !written {
				return err
			}
		}
		return TooBusy(tables[0])
	})
}

// TooBusy is the error for a table without a key that was never left alone.
func TooBusy(table schema.Name) error {
	return dmerr.Upstream.New("%s or its target has no key, and it is written too often to be read without a lock", table).
		Fix("Grant LOCK TABLES on it to the source's account, or give both a primary key.")
}

func (s *Snapshot) placeQuietly(ctx context.Context, tables []schema.Name) error {
	holder, err := session(ctx, s.source.DB, "wait_timeout = 60")
	if err != nil {
		return err
	}
	defer dbconn.Discard(holder)
	if locked, err := lock(ctx, holder, tables); err != nil {
		return err
	} else if locked {
		return s.place(ctx)
	}
	for range viewsPerReading {
		if err := s.place(ctx); err != nil || s.Low.Point() == s.High.Point() {
			return err
		}
	}
	return nil
}

// lock keeps writers from some tables, and reports whether it could. Writers queue behind a lock that
// is waited for, so it waits only briefly.
func lock(ctx context.Context, conn *sql.Conn, tables []schema.Name) (bool, error) {
	const databaseDenied, tableDenied, timeout, deadlock = 1044, 1142, 1205, 1213
	locks := make([]string, len(tables))
	for i, table := range tables {
		locks[i] = table.String() + " READ"
	}
	if _, err := conn.ExecContext(ctx, "SET SESSION lock_wait_timeout = 1"); err != nil {
		return false, err
	}
	_, err := conn.ExecContext(ctx, "LOCK TABLES "+strings.Join(locks, ", "))
	if slices.Contains([]uint16{databaseDenied, tableDenied, timeout, deadlock}, dbconn.Code(err)) {
		return false, nil
	}
	return err == nil, err
}

// Written reports whether the binlog changes rows of some tables within a window.
func Written(ctx context.Context, source binlog.Source, w Window, tables []schema.Name) (bool, error) {
	if w.Low.Point() == w.High.Point() {
		return false, nil
	}
	// Positions on the present server are all that matters here, and the subtask's own stream has the source's replica id.
	source.GTID, source.Era, source.ServerID = false, nil, 0
	stream, err := source.Open(ctx, binlog.NewLocation(0, w.Low.File, w.Low.Offset, ""), func(name schema.Name) bool { return slices.Contains(tables, name) })
	if err != nil {
		return false, err
	}
	defer stream.Close()
	for event := range stream.Events() {
		if !event.Point.Before(w.High.Point()) {
			return false, nil
		}
		if event.Rows != nil {
			return true, nil
		}
	}
	return false, stream.Err()
}
