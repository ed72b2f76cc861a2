//go:build integration

package faults_test

import (
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/shardmerge/dm/tests/harness"
)

// loadIDs numbers the rows that a load writes, clear of the harness's own.
var loadIDs atomic.Int64

// load inserts, updates and deletes rows of tables with a column id until it is stopped. column
// names the one to write. In a table without a key, each row is inserted three times, and only one
// of them is updated or deleted.
func (r *rig) load(column string, tables ...*harness.Table) (stop func()) {
	copies := make([]int, len(tables))
	for i, table := range tables {
		if copies[i] = 1; len(table.DB.Column("SELECT 1 FROM information_schema.statistics WHERE table_schema = ? AND table_name = ?", table.Database, table.Name)) == 0 {
			copies[i] = 3
		}
	}
	done, failed := make(chan struct{}), make(chan error, 1)
	go func() {
		defer close(failed)
		for {
			for i, table := range tables {
				id := 100_000_000 + 2*loadIDs.Add(1)
				text := "BEGIN;"
				for range copies[i] {
					text += fmt.Sprintf("INSERT INTO %s (id, %s) VALUES (%d, 'kept'), (%d, 'gone');", table, column, id, id+1)
				}
				text += fmt.Sprintf("UPDATE %s SET %s = 'u%d' WHERE id = %[3]d LIMIT 1; DELETE FROM %[1]s WHERE id = %[3]d + 1 LIMIT 1; COMMIT", table, column, id)
				if _, err := table.DB.SQL.Exec(text); err != nil {
					failed <- err
					return
				}
			}
			select {
			case <-done:
				return
			case <-time.After(20 * time.Millisecond):
			}
		}
	}()
	end := sync.OnceValue(func() error {
		close(done)
		return <-failed
	})
	r.t.Cleanup(func() { _ = end() })
	return func() { require.NoError(r.t, end()) }
}

// numbers returns a derived table whose column n counts from 0 up to a power of ten.
func numbers(digits int) string {
	const ten = "(SELECT 0 d UNION SELECT 1 UNION SELECT 2 UNION SELECT 3 UNION SELECT 4 UNION SELECT 5 UNION SELECT 6 UNION SELECT 7 UNION SELECT 8 UNION SELECT 9)"
	sum, from := "d0.d", ten+" d0"
	for i := 1; i < digits; i++ {
		sum, from = fmt.Sprintf("(%s) * 10 + d%d.d", sum, i), fmt.Sprintf("%s, %s d%d", from, ten, i)
	}
	return fmt.Sprintf("(SELECT %s AS n FROM %s) numbers", sum, from)
}
