package shardddl

import (
	"context"
	"sync"

	"github.com/pingcap/check"
	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/shardmerge/dm/dm/internal/cluster/shardwire"
	"github.com/shardmerge/dm/dm/pkg/shardddl/optimism"
)

// lateWatcher lets something happen between a leader's first reading and its watch.
type lateWatcher struct {
	clientv3.Watcher
	meanwhile func()
}

func (w lateWatcher) Watch(ctx context.Context, key string, options ...clientv3.OpOption) clientv3.WatchChan {
	w.meanwhile()
	return w.Watcher.Watch(ctx, key, options...)
}

func (s *optimistSuite) TestInfoLostToCompactionIsAnswered(c *check.C) {
	k, w := s.start(c, false, 2)
	k.stopMaster()
	watching, compacted := make(chan struct{}), make(chan struct{})
	k.watcher = lateWatcher{k.cli.Watcher, sync.OnceFunc(func() {
		close(watching)
		<-compacted
	})}
	k.elect()

	<-watching
	w.reach("db1", toBin)
	w.put("db1", shardwire.Alter)
	_, err := k.cli.Compact(k.ctx, k.commit(clientv3.OpPut("/test/later", "")), clientv3.WithCompactPhysical())
	close(compacted)
	c.Assert(err, check.IsNil)
	c.Assert(w.next("db1").Stage, check.Equals, optimism.ConflictSkipWaitRedirect)
}
