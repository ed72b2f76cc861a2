package control_test

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/shardmerge/dm/dm/internal/base/dmerr"
	tc "github.com/shardmerge/dm/dm/internal/testcluster"
	"github.com/shardmerge/dm/dm/pb"
)

// The unit cannot stop, and the master would wait for it for an hour, so only being overtaken ends a command.
func TestAnOvertakenCommandSaysSo(t *testing.T) {
	m := tc.StartMaster(t, "--config", tc.File(t, "rpc-timeout = '1h'"))
	m.PutSource(t, "s0")
	m.PutSubtask(t, "s0", "t", "")
	run := tc.Receive(t, m.StartWorker(t, "w1").Runs)
	run.Busy.Lock()
	defer run.Busy.Unlock()

	begin := func(op pb.TaskOp, passing pb.Stage) <-chan *pb.OperateTaskResponse {
		replies := make(chan *pb.OperateTaskResponse, 1)
		go func() {
			reply, _ := m.OperateTask(t.Context(), &pb.OperateTaskRequest{Op: op, Name: "t"})
			replies <- reply
		}()
		if op != pb.TaskOp_Delete {
			tc.Eventually(t, func(c *assert.CollectT) { assert.Equal(c, passing, m.Status(t, "s0", "t").Stage) })
		}
		return replies
	}
	overtaken := func(replies <-chan *pb.OperateTaskResponse, by string) {
		t.Helper()
		source := tc.Receive(t, replies).Sources[0]
		require.False(t, source.Result)
		require.Contains(t, source.Msg, fmt.Sprint(dmerr.Overtaken.Code))
		require.Contains(t, source.Msg, by)
	}
	pause := begin(pb.TaskOp_Pause, pb.Stage_Pausing)
	resume := begin(pb.TaskOp_Resume, pb.Stage_Resuming)
	overtaken(pause, "resume-task")
	pause = begin(pb.TaskOp_Pause, pb.Stage_Pausing)
	overtaken(resume, "pause-task")
	stop := begin(pb.TaskOp_Delete, pb.Stage_Stopping)
	overtaken(pause, "stop-task")
	m.PutSubtask(t, "s0", "t", "")
	overtaken(stop, "start-task")
}
