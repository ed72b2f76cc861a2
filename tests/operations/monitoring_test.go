//go:build integration

package operations_test

import (
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/shardmerge/dm/tests/harness"
)

func (s *site) awaitLag(wanted func(seconds int64) bool) {
	s.t.Helper()
	s.Await("the lag", func() error {
		subtasks, err := s.Status("t")
		if err == nil && !wanted(subtasks[0].Sync.SecondsBehindMaster) {
			return fmt.Errorf("the status is %+v", subtasks)
		}
		return err
	})
}

func TestP10_LagGrowsWhileRowsWait(t *testing.T) {
	s := newSite(t, mysql(t), harness.Options{})
	s.up.Table("unrelated", "tb").Create(keyed)
	s.start()
	s.Ctl("pause-task", "t")
	const hour = 3600
	// Only a change of the task's own tables waits.
	s.up.InSession("SET timestamp = UNIX_TIMESTAMP() - 7200", "INSERT INTO unrelated.tb VALUES (1, 'a')",
		"SET timestamp = UNIX_TIMESTAMP() + 3600", "INSERT INTO db1.tb VALUES (-1, 'a')")
	waiting := func(seconds int64) bool { return seconds >= hour && seconds < 2*hour }
	s.awaitLag(waiting)
	s.Workers[0].Restart()
	s.awaitLag(waiting)
	s.Ctl("resume-task", "t")
	s.exact()
	s.awaitLag(func(seconds int64) bool { return seconds == 0 })
}

func TestP10_HoldsReleasesAndLossesAreOneLineEach(t *testing.T) {
	s := newSite(t, mysql(t), harness.Options{})
	s.start()
	await := func(table string, lines ...string) {
		t.Helper()
		s.Await("the history of "+table, func() error {
			if got := s.history(table); !slices.Equal(got, lines) {
				return fmt.Errorf("it is %q", got)
			}
			return nil
		})
	}
	s.hold()
	await(s.db1.String(), "a shard is held")
	s.Ctl("resume-task", "t")
	s.AwaitHeld("t", harness.ShardName("s0", s.db1))
	s.unlock("skip")
	s.exact()
	await(s.db1.String(), "a shard is held", "a shard is released")

	s.down.Exec("ALTER TABLE other.log MODIFY v VARCHAR(10)")
	s.up.Exec("INSERT INTO other.log VALUES (-1, REPEAT('x', 30))")
	s.AwaitBlocked("t", harness.ShardName("s0", s.log))
	s.Ctl("binlog", "skip", "t")
	s.up.Exec("TRUNCATE other.log")
	s.exact()
	await(s.log.String(), "a shard is blocked", "a shard is released", "a target table has lost its rows, as the upstream's has")

	s.task.Databases = []string{"db*"}
	s.update()
	await("", "an operator's repair", "an operator has taken tables out of the task")
	log, err := os.ReadFile(s.Workers[0].LogFile())
	require.NoError(t, err)
	for line, count := range map[string]int{"a shard is held": 1, "a shard is released": 2, "an operator's repair": 1} {
		require.Equal(t, count, strings.Count(string(log), line), line)
	}
}
