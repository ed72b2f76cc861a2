package shardddl

import (
	"context"
	"errors"
	"maps"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/stretchr/testify/require"
	"go.etcd.io/etcd/api/v3/mvccpb"
	clientv3 "go.etcd.io/etcd/client/v3"
	"go.uber.org/zap"

	"github.com/shardmerge/dm/dm/internal/cluster/store"
	"github.com/shardmerge/dm/dm/internal/config"
	"github.com/shardmerge/dm/dm/internal/sql/ddl"
	"github.com/shardmerge/dm/dm/internal/sql/schema"
	"github.com/shardmerge/dm/dm/internal/target/journal"
	"github.com/shardmerge/dm/dm/pb"
)

const (
	lockID     = "t-`merged`.`tb`"
	leaderKey  = "/test/leader"
	toBin      = "CHARACTER SET utf8mb4 COLLATE utf8mb4_bin"
	toGeneral  = "CHARACTER SET utf8mb4 COLLATE utf8mb4_general_ci"
	renameV    = "RENAME COLUMN `v` TO `w`"
	waitAtMost = time.Minute
)

var (
	merged    = schema.Name{Schema: "merged", Table: "tb"}
	baseTable = must(statement("CREATE TABLE d.tb (id INT PRIMARY KEY, v VARCHAR(40)) COLLATE utf8mb4_unicode_ci").Create(schema.Defaults{}))
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func statement(sql string) ddl.Statement { return must(ddl.Parse(sql, ddl.Session{}))[0] }

func onTarget(clause string) string { return "ALTER TABLE `merged`.`tb` " + clause }

var errReadOnly = errors.New("the target is read-only")

// memoryTarget is one table, with a journal that outlives any master.
type memoryTarget struct {
	mu          sync.Mutex
	table       *schema.Table
	progress    map[string]int
	ran         []string
	revoked     int
	refuse      string
	checkpoints map[schema.Name]*schema.Table
	// afterRun is called once a plan's statements have taken effect, before the master hears so.
	afterRun func(context.Context) error
	// failing makes statements that contain it fail with errReadOnly, and down makes all calls of a plan.
	failing string
	down    bool
}

func (m *memoryTarget) with(work func()) {
	m.mu.Lock()
	defer m.mu.Unlock()
	work()
}

func (m *memoryTarget) statements() (ran []string) {
	m.with(func() { ran = slices.Clone(m.ran) })
	return ran
}

func (m *memoryTarget) Table(context.Context, schema.Name) (table *schema.Table, _ error) {
	m.with(func() { table = m.table })
	return table, nil
}

func (m *memoryTarget) StockSchemas(context.Context, string) (tables map[schema.Name]*schema.Table, _ error) {
	m.with(func() { tables = maps.Clone(m.checkpoints) })
	return tables, nil
}

func (m *memoryTarget) Run(ctx context.Context, _ schema.Name, id string, statements []journal.Statement, _ func(error)) (err error) {
	var after func(context.Context) error
	m.with(func() {
		for after = m.afterRun; m.progress[id] < len(statements); m.progress[id]++ {
			sql := statements[m.progress[id]].SQL
			if m.down || m.failing != "" && strings.Contains(sql, m.failing) {
				err = errReadOnly
				return
			}
			if m.refuse != "" && strings.Contains(sql, m.refuse) {
				err = &journal.Refusal{Index: m.progress[id], SQL: sql, Err: errors.New("unsupported by this target")}
				delete(m.progress, id)
				return
			}
			m.table, m.ran = must(statement(sql).Alter(m.table, schema.Defaults{})).After, append(m.ran, sql)
		}
	})
	if err == nil && after != nil {
		return after(ctx)
	}
	return err
}

func (m *memoryTarget) Abandon(_ context.Context, _ schema.Name, id string) (done int, err error) {
	m.with(func() {
		if done = m.progress[id]; m.down {
			err = errors.New("no route to the target")
		}
	})
	return done, err
}

func (m *memoryTarget) Forget(_ context.Context, _ schema.Name, id string) error {
	m.with(func() { delete(m.progress, id) })
	return nil
}

func (m *memoryTarget) Revoke(context.Context) error {
	m.with(func() { m.revoked++ })
	return nil
}

func (*memoryTarget) Trouble() error { return nil }
func (*memoryTarget) Close()         {}

// meter counts a master's writing transactions, and can depose it after a number of them.
type meter struct {
	clientv3.KV
	bytes, largest, deposeIn atomic.Int64
}

type meteredTxn struct {
	clientv3.Txn
	meter  *meter
	writes bool
}

func (m *meter) Txn(ctx context.Context) clientv3.Txn {
	return &meteredTxn{Txn: m.KV.Txn(ctx), meter: m}
}

func (t *meteredTxn) If(conditions ...clientv3.Cmp) clientv3.Txn {
	t.Txn = t.Txn.If(conditions...)
	return t
}

func (t *meteredTxn) Then(ops ...clientv3.Op) clientv3.Txn {
	for _, op := range ops {
		t.writes = t.writes || op.IsPut()
		t.meter.bytes.Add(int64(len(op.KeyBytes()) + len(op.ValueBytes())))
	}
	t.meter.largest.Store(max(t.meter.largest.Load(), int64(len(ops))))
	t.Txn = t.Txn.Then(ops...)
	return t
}

func (t *meteredTxn) Commit() (*clientv3.TxnResponse, error) {
	reply, err := t.Txn.Commit()
	if t.writes && t.meter.deposeIn.Add(-1) == 0 {
		must(t.meter.Put(context.Background(), leaderKey, "another"))
	}
	return reply, err
}

// cluster is task t on a real etcd, with a leading Optimist and a target in memory.
type cluster struct {
	*Optimist
	t      require.TestingT
	ctx    context.Context
	cancel context.CancelFunc
	cli    *clientv3.Client
	target *memoryTarget
	// watcher is what the next leader watches etcd through.
	watcher clientv3.Watcher

	terms    int
	meter    *meter
	abdicate context.CancelFunc
	ended    chan error
	// slowToPause keeps workers reporting that they run, whatever their stage key says.
	slowToPause atomic.Bool
}

// newCluster empties etcd. No master leads yet.
func newCluster(t require.TestingT, cli *clientv3.Client) *cluster {
	k := &cluster{t: t, cli: cli, watcher: cli.Watcher, target: &memoryTarget{table: baseTable, progress: map[string]int{}}}
	k.ctx, k.cancel = context.WithCancel(context.Background())
	k.commit(clientv3.OpDelete("/", clientv3.WithPrefix()))
	return k
}

func (k *cluster) close() {
	k.stopMaster()
	k.cancel()
}

func (k *cluster) stopMaster() {
	if k.abdicate != nil {
		k.abdicate()
		<-k.stopped
	}
}

// elect starts a new leader, and leaves any earlier one running.
func (k *cluster) elect() {
	k.terms++
	name := strconv.Itoa(k.terms)
	k.commit(clientv3.OpPut(leaderKey, name))
	k.meter = &meter{KV: k.cli.KV}
	cli := clientv3.NewCtxClient(k.ctx)
	cli.KV, cli.Watcher = k.meter, k.watcher
	o := NewOptimist(Options{
		Store:  store.Fenced{Client: cli, Guard: []clientv3.Cmp{clientv3.Compare(clientv3.Value(leaderKey), "=", name)}},
		Logger: zap.NewNop(), Status: k.status,
	})
	o.openTarget = func(*config.Subtask) target { return k.target }
	ctx, abdicate := context.WithCancel(k.ctx)
	ended := make(chan error, 1)
	go func() { ended <- o.Run(ctx) }()
	k.Optimist, k.abdicate, k.ended = o, abdicate, ended
}

func (k *cluster) failOver() {
	k.stopMaster()
	k.elect()
}

func (k *cluster) status(_ context.Context, source, task string) (*pb.SubTaskStatus, error) {
	if k.slowToPause.Load() {
		return &pb.SubTaskStatus{Name: task, Stage: pb.Stage_Running}, nil
	}
	return &pb.SubTaskStatus{Name: task, Stage: k.stage(source)}, nil
}

func (k *cluster) stage(source string) pb.Stage {
	kv := k.get(store.StageKey(source, "t"))
	if kv == nil {
		return pb.Stage_Stopped
	}
	return must(store.Decode[store.Stage](kv)).Expect
}

func (k *cluster) setStage(source string, stage pb.Stage) int64 {
	return k.commit(store.Stage{Expect: stage, Source: source, Task: "t"}.Put())
}

func (k *cluster) startTask(mode config.ShardMode, sources ...string) {
	var ops []clientv3.Op
	for _, source := range sources {
		subtask := &config.Subtask{Name: "t", SourceID: source, Mode: config.ModeIncremental, ShardMode: mode}
		ops = append(ops, clientv3.OpPut(store.SubtaskKey(source, "t"), must(subtask.TOML())),
			store.Stage{Expect: pb.Stage_Running, Source: source, Task: "t"}.Put())
	}
	k.commit(ops...)
}

func (k *cluster) stopTask(sources ...string) {
	var ops []clientv3.Op
	for _, source := range sources {
		ops = append(ops, clientv3.OpDelete(store.SubtaskKey(source, "t")), clientv3.OpDelete(store.StageKey(source, "t")))
	}
	k.commit(ops...)
}

func (k *cluster) commit(ops ...clientv3.Op) int64 {
	revision, err := store.Fenced{Client: k.cli}.Commit(k.ctx, ops...)
	require.NoError(k.t, err)
	return revision
}

func (k *cluster) scan(prefix string) []*mvccpb.KeyValue {
	return must(k.cli.Get(context.Background(), prefix, clientv3.WithPrefix())).Kvs
}

func (k *cluster) get(key string) *mvccpb.KeyValue {
	if found := must(k.cli.Get(context.Background(), key)).Kvs; len(found) > 0 {
		return found[0]
	}
	return nil
}

func (k *cluster) await(what string, reached func() bool) {
	for deadline := time.Now().Add(waitAtMost); !reached(); time.Sleep(2 * time.Millisecond) {
		require.True(k.t, time.Now().Before(deadline), "still waiting for %s", what)
	}
}

// catchUp returns once the leader has dealt with all that has been written. It takes infos in order,
// and deletes one of a task that does not exist.
func (k *cluster) catchUp() {
	const key = store.OptimismPrefix + "info/00/00/00/00"
	k.commit(clientv3.OpPut(key, "{}"))
	k.await("the leader to catch up", func() bool { return k.get(key) == nil })
}

// request names a shard of source s0, if database is given.
func request(op pb.UnlockDDLLockOp, database string, forceRemove bool) *pb.UnlockDDLLockRequest {
	req := &pb.UnlockDDLLockRequest{ID: lockID, Op: op, ForceRemove: forceRemove}
	if database != "" {
		req.Sources, req.Database, req.Table = []string{"s0"}, database, "tb"
	}
	return req
}

func (k *cluster) unlock(op pb.UnlockDDLLockOp, database string, forceRemove bool) string {
	reply, err := k.UnlockLock(k.ctx, request(op, database, forceRemove))
	require.NoError(k.t, err)
	return reply
}

func (k *cluster) locks() []*pb.DDLLock {
	locks, err := k.ShowLocks(k.ctx, "", nil)
	require.NoError(k.t, err)
	return locks
}

func (k *cluster) rulings() []*pb.Ruling {
	rulings, err := k.History(k.ctx, lockID)
	require.NoError(k.t, err)
	return rulings
}
