//go:build integration

package chaos_test

import (
	"fmt"
	"io"
	"log"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/go-sql-driver/mysql"
	"github.com/stretchr/testify/require"

	"github.com/shardmerge/dm/internal/testdb"
	"github.com/shardmerge/dm/tests/harness"
)

func init() {
	// The driver would report every connection that a fault breaks.
	_ = mysql.SetLogger(log.New(io.Discard, "", 0))
}

// killableTiDB returns a TiDB whose transactions stay whole over a kill. Its embedded store keeps
// locks in memory alone, so it would lose all but the first batch of a commit that goes in several.
func killableTiDB(t *testing.T) *harness.DB {
	db := harness.TiDB(t)
	db.Spoil()
	db.Exec("SET GLOBAL tidb_txn_commit_batch_size = 1073741824")
	return db
}

// A difference after a chaos run is the cluster's doing only if the databases themselves are sound.
func TestServersKeepCommitsOverAKill(t *testing.T) {
	const rowsEach = 100
	for name, db := range map[string]*harness.DB{"TiDB": killableTiDB(t), "MySQL": harness.MySQL(t, testdb.Options{})} {
		db.Exec("CREATE DATABASE d", "CREATE TABLE d.t (txn INT, n INT, pad TEXT, PRIMARY KEY (txn, n))")
		var started, committed atomic.Int64
		var acknowledged sync.Map
		var writers sync.WaitGroup
		for range 3 {
			writers.Go(func() {
				for {
					txn := started.Add(1)
					rows := make([]string, rowsEach)
					for n := range rows {
						rows[n] = fmt.Sprintf("(%d, %d, REPEAT('x', 600))", txn, n)
					}
					if _, err := db.SQL.Exec("INSERT INTO d.t VALUES " + strings.Join(rows, ", ")); err != nil {
						return
					}
					acknowledged.Store(txn, true)
					committed.Add(1)
				}
			})
		}
		harness.Eventually(t, "commits on "+name, func() error { return atLeast(committed.Load(), 40) })
		db.Server.Kill()
		writers.Wait()
		require.NoError(t, db.Server.Restart(t.Context()))

		require.Empty(t, db.Column("SELECT txn FROM d.t GROUP BY txn HAVING COUNT(*) != ?", rowsEach), "%s tore transactions", name)
		present := db.Column("SELECT DISTINCT txn FROM d.t")
		for txn := range acknowledged.Range {
			require.Contains(t, present, fmt.Sprint(txn), "%s lost a commit", name)
		}
	}
}

func atLeast(got, want int64) error {
	if got < want {
		return fmt.Errorf("at %d of %d", got, want)
	}
	return nil
}
