package worker_test

import (
	"cmp"
	"database/sql/driver"
	"errors"
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"
	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/shardmerge/dm/dm/internal/base/dmerr"
	"github.com/shardmerge/dm/dm/internal/cluster/rpc"
	"github.com/shardmerge/dm/dm/internal/cluster/store"
	tc "github.com/shardmerge/dm/dm/internal/testcluster"
	"github.com/shardmerge/dm/dm/pb"
)

// running returns a cluster in which worker w1 runs task t on source s0.
func running(t *testing.T, flags ...string) (*tc.Master, *tc.Worker, *tc.Run) {
	m := tc.StartMaster(t)
	m.PutSource(t, "s0")
	m.PutSubtask(t, "s0", "t", "")
	w := m.StartWorker(t, "w1", flags...)
	return m, w, tc.Receive(t, w.Runs)
}

func awaitStage(t *testing.T, m *tc.Master, task string, stage pb.Stage) (status *pb.SubTaskStatus) {
	t.Helper()
	tc.Eventually(t, func(c *assert.CollectT) {
		status = m.Status(t, "s0", task)
		assert.Equal(c, stage, status.Stage)
	})
	return status
}

func ended[T any](signal chan T) bool {
	select {
	case <-signal:
		return true
	default:
		return false
	}
}

func TestPauseResumeAndStopReturnOnceDone(t *testing.T) {
	m, w, first := running(t)
	require.Equal(t, "source-secret", first.Unit.Subtask.From.Password)
	require.NoError(t, first.Unit.Store.Check(t.Context()))

	require.True(t, m.Operate(t, pb.TaskOp_Pause, "t")[0].Result)
	require.True(t, ended(first.Ended))
	require.NoError(t, first.Last, "a pausing unit may still write")
	require.Equal(t, pb.Stage_Paused, m.Status(t, "s0", "t").Stage)

	require.True(t, m.Operate(t, pb.TaskOp_Resume, "t")[0].Result)
	second := tc.Receive(t, w.Runs)
	require.Same(t, first.Unit, second.Unit)

	m.Operate(t, pb.TaskOp_Resume, "t")
	require.True(t, ended(second.Ended), "a resume restarts a running subtask too")
	third := tc.Receive(t, w.Runs)

	require.True(t, m.Operate(t, pb.TaskOp_Delete, "t")[0].Result)
	require.True(t, ended(third.Unit.Closed))
	require.True(t, dmerr.Fenced.Has(third.Unit.Store.Check(t.Context())))

	m.PutSubtask(t, "s0", "t", "")
	require.NoError(t, tc.Receive(t, w.Runs).Unit.Store.Check(t.Context()))
	require.True(t, dmerr.Fenced.Has(third.Unit.Store.Check(t.Context())), "a new start does not revive the old unit")
}

func TestResumeReadsTheConfigsAgain(t *testing.T) {
	m, w, first := running(t)
	m.Put(t, store.PutJSON(store.TaskArgsKey("s0", "t"), store.TaskArgs{StartTime: "2024-01-02 03:04:05"}))
	m.PutSubtask(t, "s0", "t", "worker-count = 3")
	second := tc.Receive(t, w.Runs)
	require.True(t, ended(first.Unit.Closed))
	require.Equal(t, 3, second.Unit.Subtask.WorkerCount)
	require.Equal(t, "2024-01-02 03:04:05", second.Unit.StartTime)
}

func TestPassingErrorsAreRetriedAndOthersPause(t *testing.T) {
	m, w, run := running(t)
	var since string
	for _, err := range []error{
		dmerr.Target.Wrap(driver.ErrBadConn, "cannot write"),
		dmerr.Target.Wrap(dmerr.Fenced.New("claimed by another"), "cannot commit"),
		fmt.Errorf("announcing: %w", rpctypes.ErrNoLeader),
	} {
		run.Result <- err
		run = tc.Receive(t, w.Runs)
		status := m.Status(t, "s0", "t")
		require.Equal(t, pb.Stage_Running, status.Stage)
		require.Equal(t, err.Error(), status.Retrying)
		since = cmp.Or(since, status.RetryingSince)
		require.NotEmpty(t, since)
		require.Equal(t, since, status.RetryingSince)
		require.False(t, status.GetSync().Synced)
	}
	run.Unit.Connected()
	tc.Eventually(t, func(c *assert.CollectT) { assert.Empty(c, m.Status(t, "s0", "t").Retrying) })
	require.True(t, m.Status(t, "s0", "t").GetSync().Synced)

	run.Result <- dmerr.Binlog.Wrap(errors.New("key \xff"), "purged").Fix("Copy again.")
	failure := awaitStage(t, m, "t", pb.Stage_Paused).Result.Errors[0]
	require.Equal(t, []any{dmerr.Binlog.Code, "purged", "key \uFFFD", "Copy again."}, []any{failure.ErrCode, failure.Message, failure.RawCause, failure.Workaround})
	require.Empty(t, w.Runs)
	require.False(t, m.Status(t, "s0", "t").GetSync().Synced)

	skipped, err := m.HandleError(t.Context(), &pb.HandleErrorRequest{Op: pb.ErrorOp_Skip, Task: "t", BinlogPos: "b.1:4"})
	require.NoError(t, err)
	require.Equal(t, "b.1:4", skipped.Sources[0].Msg)
	tc.Receive(t, w.Runs).Result <- nil
	require.Nil(t, awaitStage(t, m, "t", pb.Stage_Finished).Result)
}

func TestRetriesGiveWayToPauseAndStop(t *testing.T) {
	m, w, run := running(t)
	for _, op := range []pb.TaskOp{pb.TaskOp_Pause, pb.TaskOp_Delete} {
		run.Result <- driver.ErrBadConn
		tc.Receive(t, w.Runs).Result <- driver.ErrBadConn
		retry := tc.Receive(t, w.Runs)
		require.True(t, m.Operate(t, op, "t")[0].Result)
		require.True(t, ended(retry.Ended))
		if op == pb.TaskOp_Pause {
			require.Empty(t, m.Status(t, "s0", "t").Retrying)
			m.Operate(t, pb.TaskOp_Resume, "t")
			run = tc.Receive(t, w.Runs)
		}
	}
	require.Empty(t, w.Runs)
}

func TestBinlogCommandLeavesAnOperatorsPause(t *testing.T) {
	m, w, run := running(t)
	run.Result <- dmerr.BadDDL.New("cannot parse")
	awaitStage(t, m, "t", pb.Stage_Paused)
	m.Operate(t, pb.TaskOp_Pause, "t")
	_, err := m.HandleError(t.Context(), &pb.HandleErrorRequest{Op: pb.ErrorOp_Skip, Task: "t"})
	require.NoError(t, err)
	require.Len(t, awaitStage(t, m, "t", pb.Stage_Paused).Result.Errors, 1)
	require.Empty(t, w.Runs)
}

func TestAPanicStaysWithItsSubtask(t *testing.T) {
	m, w, bystander := running(t)
	for _, method := range []string{"New", "Run"} {
		w.PanicIn(method)
		m.PutSubtask(t, "s0", method, "")
		tc.Eventually(t, func(c *assert.CollectT) {
			assert.Contains(c, m.Status(t, "s0", method).Result.String(), "bug in "+method)
		})
		require.Equal(t, pb.Stage_Paused, m.Status(t, "s0", method).Stage)
		w.PanicIn("")
		require.True(t, m.Operate(t, pb.TaskOp_Resume, method)[0].Result)
		require.Equal(t, method, tc.Receive(t, w.Runs).Unit.Subtask.Name)
	}
	w.PanicIn("Status")
	require.Contains(t, m.Status(t, "s0", "Run").GetMsg(), "bug in Status")
	w.PanicIn("HandleError")
	skipped, err := m.HandleError(t.Context(), &pb.HandleErrorRequest{Op: pb.ErrorOp_Skip, Task: "Run"})
	require.NoError(t, err)
	require.Contains(t, skipped.Sources[0].Msg, "bug in HandleError")
	w.PanicIn("Close")
	require.True(t, m.Operate(t, pb.TaskOp_Delete, "Run")[0].Result)

	require.False(t, ended(bystander.Ended))
	panics := w.Logs.FilterMessage("panic").All()
	require.Len(t, panics, 5)
	require.Contains(t, panics[1].ContextMap()["stack"], "(*Unit).Run")
}

func TestTheStatusSaysThatNoMasterAnswers(t *testing.T) {
	t.Parallel()
	m, w, _ := running(t)
	m.Stop(t)
	pool := rpc.NewPool(nil)
	defer pool.Close()
	conn, _, err := pool.Conn(t.Context(), w.Addr)
	require.NoError(t, err)
	warnings := func() string {
		reply, err := pb.NewWorkerClient(conn).QueryStatus(t.Context(), &pb.QueryStatusRequest{Name: "t"})
		require.NoError(t, err)
		return fmt.Sprint(reply.SubTaskStatus[0].GetSync().GetWarnings())
	}
	tc.Eventually(t, func(c *assert.CollectT) { assert.Contains(c, warnings(), "no master has answered") })
	m.Start(t)
	tc.Eventually(t, func(c *assert.CollectT) { assert.Equal(c, "[]", warnings()) })
}

func TestTasksOfOneSourceAreIndependent(t *testing.T) {
	m, w, first := running(t)
	m.PutSubtask(t, "s0", "t2", "")
	require.Equal(t, "t2", tc.Receive(t, w.Runs).Unit.Subtask.Name)
	require.Contains(t, w.Metrics(t), `puppet_running{source="s0",task="t"}`)
	require.Contains(t, w.Metrics(t), `puppet_running{source="s0",task="t2"}`)

	m.Operate(t, pb.TaskOp_Delete, "t2")
	require.False(t, ended(first.Ended))
	require.NotContains(t, w.Metrics(t), `task="t2"`)

	m.PutSubtask(t, "s0", "dump", "mode = 'dump'")
	require.Contains(t, awaitStage(t, m, "dump", pb.Stage_Paused).Result.Errors[0].Message, "task-mode dump")
	resumed := m.Operate(t, pb.TaskOp_Resume, "dump")[0]
	require.False(t, resumed.Result)
	require.Contains(t, resumed.Msg, fmt.Sprint(dmerr.Unsupported.Code))
	require.Empty(t, w.Runs)
}

func TestStatusDoesNotWaitForAHungUnit(t *testing.T) {
	m, w, _ := running(t)
	w.HangStatus(t)
	status := m.Status(t, "s0", "t")
	require.Equal(t, pb.Stage_Running, status.Stage)
	require.Contains(t, status.GetMsg(), "waiting for a database")
}

func TestLostLeaseStopsUnitsAndTheWorkerReturns(t *testing.T) {
	m, w, first := running(t)
	alive, err := m.Etcd.Get(t.Context(), store.KeepaliveKey("w1"))
	require.NoError(t, err)
	require.Regexp(t, `^\{"worker-name":"w1","join-time":"\d{4}-[^"]+"\}$`, string(alive.Kvs[0].Value))
	_, err = m.Etcd.Revoke(t.Context(), clientv3.LeaseID(alive.Kvs[0].Lease))
	require.NoError(t, err)

	// A run may start under the old binding, just before the master takes that away.
	tc.Eventually(t, func(c *assert.CollectT) { assert.NoError(c, tc.Receive(t, w.Runs).Unit.Store.Check(t.Context())) })
	require.True(t, ended(first.Unit.Closed))
	require.True(t, dmerr.Fenced.Has(first.Unit.Store.Check(t.Context())))
	native, err := store.Native(t.Context(), m.Etcd, "w1")
	require.NoError(t, err)
	require.True(t, native)
}

func TestUnitsStopWhileNoMasterConfirmsTheLease(t *testing.T) {
	m, w, first := running(t, "--keepalive-ttl", "2")
	m.Stop(t)
	tc.Receive(t, first.Unit.Closed)
	m.Start(t)
	tc.Eventually(t, func(c *assert.CollectT) { assert.NoError(c, tc.Receive(t, w.Runs).Unit.Store.Check(t.Context())) })
}

func TestNewProcessOfTheSameNameFencesTheOld(t *testing.T) {
	m, old, first := running(t)
	successor := m.StartWorker(t, "w1", "--advertise-addr", old.Addr)
	second := tc.Receive(t, successor.Runs)
	tc.Receive(t, first.Unit.Closed)
	require.True(t, dmerr.Fenced.Has(first.Last))

	tc.Eventually(t, func(c *assert.CollectT) { assert.NotZero(c, old.Logs.FilterMessageSnippet("cannot join").Len()) })
	old.Stop(t)
	require.NoError(t, second.Unit.Store.Check(t.Context()), "the old process must neither take the name back nor delete it")
}

func TestNameOfALiveWorkerIsRefused(t *testing.T) {
	m, _, run := running(t)
	m.Status(t, "s0", "t") // The master's probe of the worker then needs no time to connect.
	require.ErrorContains(t, m.StartWorker(t, "w1").Wait(t), "code=46003")
	require.NoError(t, run.Unit.Store.Check(t.Context()))
}

func TestShutdownFlushesThenHandsTheSourceOver(t *testing.T) {
	m, w, run := running(t)
	spare := m.StartWorker(t, "w2")
	w.Stop(t)
	require.True(t, ended(run.Unit.Closed))
	require.NoError(t, run.Last, "the lease must outlast the flush")
	require.NotContains(t, m.Keys(t, store.KeepalivePrefix), store.KeepaliveKey("w1"))
	require.Equal(t, "w2", tc.Receive(t, spare.Runs).Unit.Worker)
}
