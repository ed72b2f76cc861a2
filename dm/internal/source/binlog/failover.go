package binlog

import (
	"context"

	"github.com/shardmerge/dm/dm/internal/source/binlog/gtid"
)

// Executed returns the transactions that the server has.
func (s Source) Executed(ctx context.Context) (gtid.Executed, error) {
	mariaDB, err := s.isMariaDB(ctx)
	if err != nil {
		return gtid.Executed{}, err
	}
	query := "SELECT @@GLOBAL.gtid_executed"
	if mariaDB {
		query = "SELECT @@GLOBAL.gtid_binlog_state"
	}
	text, err := s.value(ctx, query)
	if err != nil {
		return gtid.Executed{}, err
	}
	return gtid.ParseExecuted(text)
}

// Find returns where some transactions start, from a location's file on. It reads until it has them all,
// or to the head.
func (s Source) Find(ctx context.Context, from Location, wanted map[gtid.ID]bool) (map[gtid.ID]Point, error) {
	found := map[gtid.ID]Point{}
	if len(wanted) == 0 {
		return found, nil
	}
	_, err := s.scan(ctx, from.File, func(r *reader) {
		r.onBegin = func(id gtid.ID, _ uint32) error {
			if at := r.at.Point(); wanted[id] {
				at.Era = from.Era
				found[id] = at
			}
			if len(found) == len(wanted) {
				return errFound
			}
			return nil
		}
	})
	return found, err
}

// EventSize returns the server's setting for where it cuts a statement's rows into events. Two servers
// with one setting cut a transaction alike. MySQL 5.7 does not show its own.
func (s Source) EventSize(ctx context.Context) (string, error) {
	rows, err := s.query(ctx, "SHOW GLOBAL VARIABLES LIKE 'binlog_row_event_max_size'")
	if err != nil || len(rows) == 0 {
		return "", err
	}
	return rows[0][1], nil
}
