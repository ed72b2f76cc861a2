package election

import (
	"context"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	clientv3 "go.etcd.io/etcd/client/v3"
	"go.uber.org/zap"

	"github.com/shardmerge/dm/dm/internal/base/dmerr"
	"github.com/shardmerge/dm/dm/internal/cluster/store"
	"github.com/shardmerge/dm/internal/testetcd"
)

type candidate struct {
	*Election
	terms chan store.Fenced
	stop  func()
}

func stand(t *testing.T, cli *clientv3.Client, name string) candidate {
	ctx, cancel := context.WithCancel(context.Background())
	done := make(chan struct{})
	c := candidate{New(cli, store.Candidate{Name: name, Addr: name + ":1"}, zap.NewNop()), make(chan store.Fenced, 8), func() { cancel(); <-done }}
	go func() {
		defer close(done)
		c.Run(ctx, func(ctx context.Context, fenced store.Fenced) error {
			c.terms <- fenced
			<-ctx.Done()
			return nil
		})
	}()
	t.Cleanup(c.stop)
	return c
}

func (c candidate) term(t *testing.T) store.Fenced {
	t.Helper()
	select {
	case fenced := <-c.terms:
		return fenced
	case <-time.After(time.Minute):
		require.FailNow(t, "no term began")
		return store.Fenced{}
	}
}

func (c candidate) follows(t *testing.T, name string) {
	t.Helper()
	require.Eventually(t, func() bool { leader, _ := c.Leader(); return leader.Name == name }, time.Minute, 5*time.Millisecond)
	require.Empty(t, c.terms)
}

func TestOldestLeadsAndIsFencedAfterwards(t *testing.T) {
	cli := testetcd.Start(t)
	first := stand(t, cli, "m1")
	old := first.term(t)
	second := stand(t, cli, "m2")
	second.follows(t, "m1")
	require.NoError(t, old.Check(t.Context()))

	_, err := cli.Delete(t.Context(), string(old.Guard[0].Key))
	require.NoError(t, err)
	middle := second.term(t)
	first.follows(t, "m2")
	require.True(t, dmerr.Fenced.Has(old.Check(t.Context())))

	second.stop()
	require.True(t, dmerr.Fenced.Has(middle.Check(t.Context())), "stepping down revokes the lease")
	require.NoError(t, first.term(t).Check(t.Context()))
	require.True(t, dmerr.Fenced.Has(old.Check(t.Context())), "a new term does not revive an old one")
}

func TestKilledLeaderReturnsAheadOfTheOthers(t *testing.T) {
	cli, ctx := testetcd.Start(t), t.Context()
	lease, err := cli.Grant(ctx, 3600)
	require.NoError(t, err)
	for _, key := range []string{"/dm-master/leader/aa", "/dm-master/leader/bb"} {
		_, err = cli.Put(ctx, key, `{"id":"m1","addr":"old:1"}`, clientv3.WithLease(lease.ID))
		require.NoError(t, err)
	}
	other := stand(t, cli, "m2")
	other.follows(t, "m1")

	returned := stand(t, cli, "m1")
	fenced := returned.term(t)
	_, err = cli.Revoke(ctx, lease.ID)
	require.NoError(t, err)
	require.NoError(t, fenced.Check(ctx), "the old lease no longer matters")
	queue, err := returned.queue(ctx)
	require.NoError(t, err)
	require.Len(t, queue, 2)
	require.Equal(t, `{"id":"m1","addr":"m1:1"}`, string(queue[0].Value))
}
