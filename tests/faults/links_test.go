//go:build integration

package faults_test

import (
	"fmt"
	"maps"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/shardmerge/dm/internal/testdb"
	"github.com/shardmerge/dm/tests/harness"
)

func TestX7_X8_TheTargetTakesNoWrites(t *testing.T) {
	r := newRig(t, setup{mysqlTarget: true})
	bag := r.copied("bag", keyless)
	r.start()
	retries := func(cause string) {
		r.t.Helper()
		bag.churn()
		r.awaitStatus("a retry after "+cause, func(s harness.Subtask) bool {
			return s.Stage == "Running" && !s.Sync.Synced && strings.Contains(s.Retrying, cause)
		})
	}

	r.in("read-only")
	r.down.Spoil()
	r.down.Exec("SET GLOBAL super_read_only = ON")
	retries("read-only")
	r.down.Exec("SET GLOBAL read_only = OFF")
	r.exact()

	for _, code := range []uint16{1836, 8175, 8176, 8229, 9006, 9008, 9010, 9011} {
		r.in("error %d", code)
		end := r.downProxy.Refuse(code, "not now", testdb.Containing("`other`.`bag`"))
		retries(fmt.Sprint(code))
		end()
		r.Ctl("resume-task", taskName)
		r.exact()
	}

	r.in("silent")
	r.downProxy.SetSilent(true)
	retries("the link is silent")
	r.Ctl("pause-task", taskName)
	r.downProxy.SetSilent(false)
	r.Ctl("resume-task", taskName)
	r.exact()
}

func TestS8_AnotherSourceDropsTheKey(t *testing.T) {
	r := newRig(t, setup{shardMode: "optimistic", twoSources: true, mysqlTarget: true})
	f := r.merged("tb", "(id INT NOT NULL, v INT, UNIQUE u (id))")
	r.start()
	other := f.shards[1]
	other.DB.Exec("INSERT INTO " + other.String() + " VALUES (1, 0)")
	r.exact()
	f.from().Alter("DROP INDEX u")
	r.awaitSynced()
	require.Empty(t, r.down.Column("SHOW INDEX FROM "+f.target.String()))
	other.DB.Exec("UPDATE " + other.String() + " SET v = 1")
	r.exact()
}

func TestX13_OneCommandOvertakesAnother(t *testing.T) {
	// The worker has to keep its source while it is frozen.
	r := newRig(t, setup{mysqlTarget: true, cluster: harness.Options{WorkerArgs: []string{"--keepalive-ttl=120"}}})
	bag := r.copied("bag", keyless)
	r.start()
	for _, second := range []string{"resume-task", "resume-task", "resume-task", "stop-task"} {
		// The worker cannot obey the first command before the second is stored.
		r.Workers[0].Freeze()
		send := func(command string) <-chan harness.Reply {
			before, reply := r.stages(), make(chan harness.Reply, 1)
			go func() { reply <- r.Try(command, taskName) }()
			r.Await(command+" to be stored", func() error {
				if maps.Equal(before, r.stages()) {
					return fmt.Errorf("the stages are %v", before)
				}
				return nil
			})
			return reply
		}
		overtaken := send("pause-task")
		later := send(second)
		require.ErrorContains(t, (<-overtaken).Err(), "overtaken")
		r.Workers[0].Thaw()
		require.NoError(t, (<-later).Err())
		bag.churn()
	}
	r.start()
	r.exact()
}

func (r *rig) stages() map[string]string {
	r.t.Helper()
	keys, err := r.Keys("/dm-master/stage/subtask/")
	require.NoError(r.t, err)
	return keys
}
