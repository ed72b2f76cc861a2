package scheduler

import (
	"testing"

	"github.com/stretchr/testify/require"
	clientv3 "go.etcd.io/etcd/client/v3"
	"go.uber.org/zap"

	"github.com/shardmerge/dm/dm/internal/base/dmerr"
	"github.com/shardmerge/dm/dm/internal/cluster/store"
	"github.com/shardmerge/dm/dm/internal/config"
	"github.com/shardmerge/dm/dm/pb"
	"github.com/shardmerge/dm/internal/testetcd"
)

type fixture struct {
	*Scheduler
	t *testing.T
}

func newFixture(t *testing.T) fixture {
	return fixture{New(store.Fenced{Client: testetcd.Start(t)}, zap.NewNop()), t}
}

func (f fixture) ok(_ int64, err error) {
	f.t.Helper()
	require.NoError(f.t, err)
}

func (f fixture) refuses(kind dmerr.Kind) func(int64, error) {
	return func(_ int64, err error) {
		f.t.Helper()
		require.True(f.t, kind.Has(err), "%v", err)
	}
}

func (f fixture) online(name string, native bool) {
	require.NoError(f.t, f.Register(f.t.Context(), store.Worker{Name: name, Addr: name + ":1"}, ""))
	f.ok(f.store.Commit(f.t.Context(), clientv3.OpPut(store.KeepaliveKey(name), "{}")))
	if native {
		f.ok(f.store.Commit(f.t.Context(), clientv3.OpPut(store.NativeWorkerKey(name), "")))
	}
}

func (f fixture) offline(name string) {
	f.ok(f.store.Commit(f.t.Context(), clientv3.OpDelete(store.KeepaliveKey(name))))
}

// bindings balances, and returns each bound worker's source.
func (f fixture) bindings() map[string]string {
	f.ok(f.Balance(f.t.Context()))
	c, err := f.Load(f.t.Context())
	require.NoError(f.t, err)
	bound := map[string]string{}
	for _, w := range c.Workers {
		if w.Source != "" {
			bound[w.Name] = w.Source
		}
	}
	return bound
}

func sources(ids ...string) (all []*config.Source) {
	for _, id := range ids {
		all = append(all, &config.Source{SourceID: id})
	}
	return all
}

func TestSourcesFollowTheWorkers(t *testing.T) {
	f, ctx := newFixture(t), t.Context()
	f.online("a", true)
	f.online("b", true)
	f.ok(f.AddSources(ctx, sources("s0"), "b"))
	f.ok(f.AddSources(ctx, sources("s1"), ""))
	require.Equal(t, map[string]string{"a": "s1", "b": "s0"}, f.bindings())

	f.offline("a")
	f.offline("b")
	require.Empty(t, f.bindings())
	f.online("a", true)
	f.online("b", true)
	require.Equal(t, map[string]string{"a": "s1", "b": "s0"}, f.bindings(), "each gets its last source back")

	f.online("c-stock", false)
	f.online("d", true)
	f.offline("a")
	require.Equal(t, map[string]string{"b": "s0", "d": "s1"}, f.bindings())
	f.online("a", true)
	require.Equal(t, map[string]string{"b": "s0", "d": "s1"}, f.bindings(), "a source that has a worker stays")

	f.ok(f.RemoveSources(ctx, []string{"s1"}))
	require.Equal(t, map[string]string{"b": "s0"}, f.bindings())
	last, err := store.Read(ctx, f.store.Client, store.Scan(store.LastBoundPrefix))
	require.NoError(t, err)
	require.Len(t, last[0], 1)
}

func TestASpareWithARelayLogGoesBeforeAFormerWorker(t *testing.T) {
	f, ctx := newFixture(t), t.Context()
	for _, name := range []string{"former", "present", "spare"} {
		f.online(name, true)
	}
	f.ok(f.AddSources(ctx, sources("s0"), "former"))
	f.ok(f.TransferSource(ctx, "s0", "present"))
	f.ok(f.StartRelay(ctx, RelayRequest{Source: "s0", Workers: []string{"spare"}}))
	f.offline("present")
	require.Equal(t, map[string]string{"spare": "s0"}, f.bindings())
}

func TestSourceWithATaskGetsTheOnlyWorker(t *testing.T) {
	f := newFixture(t)
	f.ok(f.AddSources(t.Context(), sources("s0", "s1"), ""))
	f.ok(f.store.Commit(t.Context(), store.Stage{Expect: pb.Stage_Running, Source: "s1", Task: "t"}.Put()))
	f.online("a", true)
	require.Equal(t, map[string]string{"a": "s1"}, f.bindings())
}

func TestRefusals(t *testing.T) {
	f, ctx := newFixture(t), t.Context()
	f.online("stock", false)
	f.ok(f.AddSources(ctx, sources("s0"), "stock"))
	f.refuses(dmerr.SourceExists)(f.AddSources(ctx, sources("s1", "s0"), ""))
	f.refuses(dmerr.BadRequest)(f.AddSources(ctx, sources("s1", "s1"), ""))
	f.refuses(dmerr.BadRequest)(f.AddSources(ctx, sources("s1"), "stock"))
	f.refuses(dmerr.SourceMissing)(f.UpdateSources(ctx, sources("s1")))

	f.refuses(dmerr.Unsupported)(f.StartTask(ctx, []*config.Subtask{{Name: "t", SourceID: "s0", ShardMode: config.ShardPessimistic}}, ""))
	task := []*config.Subtask{{Name: "t", SourceID: "s0"}}
	f.ok(f.StartTask(ctx, task, "2024-01-02 03:04:05"))
	f.refuses(dmerr.TaskExists)(f.StartTask(ctx, task, ""))
	f.refuses(dmerr.BadRequest)(f.UpdateSources(ctx, sources("s0")))
	f.ok(f.SetStage(ctx, "t", nil, pb.Stage_Paused))
	f.ok(f.UpdateSources(ctx, sources("s0")))
	f.refuses(dmerr.BadRequest)(f.RemoveSources(ctx, []string{"s0"}))
	f.ok(f.StopTask(ctx, "t", nil))
	f.refuses(dmerr.TaskMissing)(f.SetStage(ctx, "t", nil, pb.Stage_Running))
	f.ok(f.RemoveSources(ctx, []string{"s0"}))

	left, err := store.Read(ctx, f.store.Client, store.Scan("/dm-master/"))
	require.NoError(t, err)
	require.Empty(t, left[0])
}

func TestNameMovesToAnotherAddress(t *testing.T) {
	f, ctx := newFixture(t), t.Context()
	f.online("ours", true)
	f.online("stock", false)
	move := func(name, silent string) error {
		return f.Register(ctx, store.Worker{Name: name, Addr: "new:1"}, silent)
	}
	require.True(t, dmerr.WorkerNameTaken.Has(move("ours", "")))
	require.NoError(t, move("ours", "ours:1"))
	require.True(t, dmerr.WorkerNameTaken.Has(move("stock", "stock:1")), "a silent stock worker may wake, and cannot be fenced")
	f.offline("stock")
	require.NoError(t, move("stock", ""))
}

func TestDeposedSchedulerWritesNothing(t *testing.T) {
	f, ctx := newFixture(t), t.Context()
	f.online("a", true)
	f.ok(f.AddSources(ctx, sources("s0"), ""))
	f.store.Guard = []clientv3.Cmp{clientv3.Compare(clientv3.Version("leader"), ">", 0)}
	require.True(t, dmerr.Fenced.Has(f.Run(ctx)))
	c, err := f.Load(ctx)
	require.NoError(t, err)
	require.Nil(t, c.WorkerOf("s0"))
}
