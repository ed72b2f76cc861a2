package dbconn

import (
	"context"
	"database/sql"
	"database/sql/driver"
)

// Each runs a query and calls visit for each row.
func Each(ctx context.Context, q Querier, query string, visit func(*sql.Rows) error) error {
	rows, err := q.QueryContext(ctx, query)
	if err != nil {
		return err
	}
	defer func() { _ = rows.Close() }()
	for rows.Next() {
		if err := visit(rows); err != nil {
			return err
		}
	}
	return rows.Err()
}

// Column returns the values of a query that selects one.
func Column[T any](ctx context.Context, q Querier, query string) (values []T, err error) {
	err = Each(ctx, q, query, func(rows *sql.Rows) error {
		values = append(values, *new(T))
		return rows.Scan(&values[len(values)-1])
	})
	return values, err
}

// Discard ends a connection's session, with its settings, transaction and locks, instead of pooling it.
func Discard(conn *sql.Conn) { _ = conn.Raw(func(any) error { return driver.ErrBadConn }) }
