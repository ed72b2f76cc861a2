package store

import (
	"context"
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"
	clientv3 "go.etcd.io/etcd/client/v3"
	"go.uber.org/zap"
	"pgregory.net/rapid"

	"github.com/shardmerge/dm/dm/internal/base/dmerr"
	"github.com/shardmerge/dm/dm/pb"
	_ "github.com/shardmerge/dm/internal/seeded"
	"github.com/shardmerge/dm/internal/testetcd"
)

func TestKeysAndValuesAreStocks(t *testing.T) {
	joined := time.Date(2024, 5, 6, 7, 8, 9, 0, time.UTC)
	for want, op := range map[string]clientv3.Op{
		`/dm-worker/r/7730 {"name":"w0","addr":"h:1"}`:                                                       PutJSON(WorkerKey("w0"), Worker{"w0", "h:1"}),
		`/dm-worker/a/7730 {"worker-name":"w0","join-time":"2024-05-06T07:08:09Z"}`:                          PutJSON(KeepaliveKey("w0"), Keepalive{"w0", joined}),
		`/dm-master/bound-worker/7730 {"source":"s0","worker":"w0"}`:                                         PutJSON(BoundKey("w0"), Binding{"s0", "w0"}),
		`/dm-master/last-bound-worker/7730 {"source":"s0","worker":"w0"}`:                                    PutJSON(LastBoundKey("w0"), Binding{"s0", "w0"}),
		`/dm-master/stage/subtask/7330/74 {"expect":2,"source":"s0","task":"t"}`:                             Stage{pb.Stage_Running, "s0", "t"}.Put(),
		`/dm-master/leader/1f {"id":"m1","addr":"h:2"}`:                                                      PutJSON(LeaderPrefix+"1f", Candidate{"m1", "h:2"}),
		`/dm-master/upstream/subtask/7330/74 toml`:                                                           clientv3.OpPut(SubtaskKey("s0", "t"), "toml"),
		`/dm-master/v2/upstream/config/7330 toml`:                                                            clientv3.OpPut(SourceKey("s0"), "toml"),
		`/dm-master/task-cli-args/74/7330 {"start_time":"x","safe_mode_duration":"","wait_time_on_stop":""}`: PutJSON(TaskArgsKey("s0", "t"), TaskArgs{StartTime: "x"}),
	} {
		require.Equal(t, want, fmt.Sprintf("%s %s", op.KeyBytes(), op.ValueBytes()))
	}
}

func TestPartsUndoesKey(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		parts := rapid.SliceOfN(rapid.String(), 1, 5).Draw(t, "parts")
		got, err := Parts(StagePrefix, Key(StagePrefix, parts...))
		require.NoError(t, err)
		require.Equal(t, parts, got)
		require.NotContains(t, Key(StagePrefix, parts[0]+"2", "x"), Prefix(StagePrefix, parts[0]))
	})
	for _, key := range []string{StagePrefix + "zz", SubtaskKey("s", "t")} {
		_, err := Parts(StagePrefix, key)
		require.True(t, dmerr.StoredState.Has(err), key)
	}
}

func TestLeaseFencesWrites(t *testing.T) {
	cli, ctx := testetcd.Start(t), t.Context()
	lease, held, err := NewLease(ctx, cli, 4, zap.NewNop())
	require.NoError(t, err)
	_, err = cli.Put(ctx, "owner", "", clientv3.WithLease(lease.ID))
	require.NoError(t, err)
	fenced := Fenced{Client: cli, Guard: []clientv3.Cmp{lease.Holds("owner")}}
	_, err = fenced.Commit(ctx, clientv3.OpPut("k", "1"))
	require.NoError(t, err)
	done, err := fenced.CommitIf(ctx, []clientv3.Cmp{clientv3.Compare(clientv3.Value("k"), "=", "0")}, clientv3.OpPut("k", "2"))
	require.NoError(t, err)
	require.False(t, done)

	_, err = cli.Revoke(ctx, lease.ID)
	require.NoError(t, err)
	_, err = fenced.Commit(ctx, clientv3.OpPut("k", "3"))
	require.True(t, dmerr.Fenced.Has(err))
	require.True(t, dmerr.Fenced.Has(fenced.Check(ctx)))
	found, err := Read(ctx, cli, clientv3.OpGet("k"))
	require.NoError(t, err)
	require.Equal(t, "1", string(found[0][0].Value))
	<-held.Done()
	require.ErrorIs(t, context.Cause(held), ErrLeaseLost)
}

// compactedWatcher fails its first watch as etcd does when the revision has been compacted away.
type compactedWatcher struct {
	clientv3.Watcher
	used bool
}

func (w *compactedWatcher) Watch(ctx context.Context, key string, options ...clientv3.OpOption) clientv3.WatchChan {
	if !w.used {
		w.used = true
		// The real watch, from a revision that is gone, and without the notice of its creation.
		return w.Watcher.Watch(ctx, key, clientv3.WithPrefix(), clientv3.WithRev(1))
	}
	return w.Watcher.Watch(ctx, key, options...)
}

func TestChangesSurviveCompaction(t *testing.T) {
	cli, ctx := testetcd.Start(t), t.Context()
	put, err := cli.Put(ctx, "/p/a", "")
	require.NoError(t, err)
	_, err = cli.Compact(ctx, put.Header.Revision)
	require.NoError(t, err)
	cli.Watcher = &compactedWatcher{Watcher: cli.Watcher}

	changes := Changes(ctx, cli, "/p/")
	for _, step := range []string{"the new watch", "a put after it"} {
		select {
		case <-changes:
		case <-time.After(time.Minute):
			require.FailNow(t, "no signal for "+step)
		}
		_, err = cli.Put(ctx, "/p/b", step)
		require.NoError(t, err)
	}
}

func TestTransient(t *testing.T) {
	for err, want := range map[error]bool{
		rpctypes.ErrNoLeader: true, rpctypes.ErrTimeout: true, rpctypes.ErrGRPCStopped: true, context.DeadlineExceeded: true,
		rpctypes.ErrRequestTooLarge: false, rpctypes.ErrNoSpace: false, context.Canceled: false,
	} {
		require.Equal(t, want, Transient(fmt.Errorf("wrapped: %w", err)), err)
	}
	require.False(t, Transient(nil))
}
