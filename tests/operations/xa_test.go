//go:build integration

package operations_test

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/shardmerge/dm/tests/harness"
)

func TestP6_XATransactions(t *testing.T) {
	for _, mode := range []string{"all", "incremental"} {
		t.Run(mode, func(t *testing.T) {
			s := newSite(t, mysql(t), harness.Options{})
			s.up.Spoil()
			s.task.Mode = mode
			id := 0
			work := func(xid, end string) {
				id--
				s.up.InSession(fmt.Sprintf("XA START '%s'; INSERT INTO db1.tb VALUES (%d, 'xa'); INSERT INTO other.log VALUES (%[2]d, 'xa'); XA END '%[1]s'; %[3]s", xid, id, end))
			}
			prepare := func(xids ...string) {
				for _, xid := range xids {
					work(xid, "XA PREPARE '"+xid+"'")
				}
			}
			prepare("before, kept", "before, undone")
			s.up.Exec("FLUSH BINARY LOGS")
			s.AddSource(s.task.Sources[0])
			s.StartTask(s.task)
			s.up.Exec("XA COMMIT 'before, kept'", "XA ROLLBACK 'before, undone'")
			s.churn()
			s.exact()

			prepare("kept", "undone", "kept past a crash", "undone past a crash")
			work("at once", "XA COMMIT 'at once' ONE PHASE")
			s.up.Exec("XA COMMIT 'kept'", "XA ROLLBACK 'undone'")
			s.exact()
			s.Ctl("resume-task", "t") // This saves a checkpoint that is past the rows.
			s.Workers[0].Kill()
			require.NoError(t, s.up.Server.Restart(t.Context()))
			s.Workers[0].Restart()
			s.up.InSession("XA COMMIT 'kept past a crash'", "XA ROLLBACK 'undone past a crash'")
			s.exact()
			require.Equal(t, "4", s.down.Value("SELECT COUNT(*) FROM other.log WHERE id < 0"))
		})
	}
}
