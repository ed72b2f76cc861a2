package master_test

import (
	"errors"
	"io"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/shardmerge/dm/dm/internal/base/dmerr"
	"github.com/shardmerge/dm/dm/internal/cluster/store"
	tc "github.com/shardmerge/dm/dm/internal/testcluster"
	"github.com/shardmerge/dm/dm/pb"
)

func alive(t *testing.T, m *tc.Master) map[string]bool {
	reply, err := m.ListMember(t.Context(), &pb.ListMemberRequest{Master: true})
	require.NoError(t, err)
	masters := map[string]bool{}
	for _, master := range reply.Members[0].GetMaster().Masters {
		masters[master.Name] = master.Alive
	}
	return masters
}

func TestFollowersForwardAndTakeOver(t *testing.T) {
	var (
		masters []*tc.Master
		members []string
	)
	for _, name := range []string{"m1", "m2", "m3"} {
		m := tc.NewMaster(t, name, nil)
		masters, members = append(masters, m), append(members, name+"="+m.PeerURL)
	}
	for _, m := range masters {
		m.Start(t, "--initial-cluster", strings.Join(members, ","))
	}
	name := masters[0].Leader(t)
	for _, m := range masters {
		require.Equal(t, name, m.Leader(t))
	}
	i := slices.IndexFunc(masters, func(m *tc.Master) bool { return m.Name == name })
	leader, follower := masters[i], masters[(i+1)%3]
	require.Contains(t, follower.Metrics(t), "dm_master_is_leader 0")

	follower.PutSource(t, "s0")
	follower.PutSubtask(t, "s0", "t", "")
	w := follower.StartWorker(t, "w1")
	first := tc.Receive(t, w.Runs)
	require.True(t, follower.Operate(t, pb.TaskOp_Pause, "t")[0].Result)
	shown, err := leader.GetCfg(t.Context(), &pb.GetCfgRequest{Type: pb.CfgType_MasterType, Name: follower.Name})
	require.NoError(t, err)
	require.Contains(t, shown.Cfg, follower.Addr)

	stream, err := follower.VerifyTask(t.Context(), &pb.VerifyTaskRequest{Task: "nope"})
	require.NoError(t, err)
	refused(t, dmerr.TaskMissing)(stream.Recv())
	_, err = stream.Recv()
	require.True(t, errors.Is(err, io.EOF), err)

	leader.Stop(t)
	require.NotEqual(t, name, follower.Leader(t))
	require.False(t, alive(t, follower)[name])
	require.True(t, follower.Operate(t, pb.TaskOp_Resume, "t")[0].Result)
	require.Same(t, first.Unit, tc.Receive(t, w.Runs).Unit, "a new leader does not disturb the workers")
}

func TestJoin(t *testing.T) {
	first, second := tc.StartMaster(t), tc.NewMaster(t, "m2", nil)
	second.Start(t, "--join", first.Addr)
	require.Equal(t, "m1", second.Leader(t))
	members, err := first.Etcd.MemberList(t.Context())
	require.NoError(t, err)
	for _, member := range members.Members {
		require.False(t, member.IsLearner, member.Name)
	}
	second.Stop(t)
	second.Start(t, "--join", first.Addr)
	second.Leader(t)
	tc.Eventually(t, func(c *assert.CollectT) { assert.Equal(c, map[string]bool{"m1": true, "m2": true}, alive(t, second)) })

	twin := tc.NewMaster(t, "m2", nil)
	twin.Start(t, "--join", first.Addr)
	require.ErrorContains(t, twin.Wait(t), `a master named "m2"`)
	require.Len(t, alive(t, first), 2)
}

func TestDeposedLeaderStandsAgain(t *testing.T) {
	m := tc.StartMaster(t)
	m.Put(t, clientv3.OpDelete(store.LeaderPrefix, clientv3.WithPrefix()))
	tc.Eventually(t, func(c *assert.CollectT) { assert.Equal(c, 2, m.Logs.FilterMessage("leading the cluster").Len()) })
	m.PutSource(t, "s0")
	m.PutSubtask(t, "s0", "t", "")
	tc.Receive(t, m.StartWorker(t, "w1").Runs)
	require.Contains(t, m.Metrics(t), "dm_master_is_leader 1")
}
