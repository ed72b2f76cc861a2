// Package testcluster runs real masters and workers inside a test. The workers' units are puppets,
// so that the test sees each call on them and decides how it ends.
package testcluster

import (
	"context"
	"crypto/tls"
	"errors"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	clientv3 "go.etcd.io/etcd/client/v3"
	"go.uber.org/zap"
	"go.uber.org/zap/zaptest/observer"
	"google.golang.org/grpc"

	"github.com/shardmerge/dm/dm/internal/cluster/rpc"
	"github.com/shardmerge/dm/dm/internal/cluster/store"
	"github.com/shardmerge/dm/dm/internal/config"
	"github.com/shardmerge/dm/dm/internal/replicate/unit"
	"github.com/shardmerge/dm/dm/internal/replicate/worker"
	"github.com/shardmerge/dm/dm/master"
	"github.com/shardmerge/dm/dm/pb"
	"github.com/shardmerge/dm/internal/testetcd"
)

// patience bounds every wait. It only keeps a broken test from hanging.
const patience = time.Minute

// flushTimeout bounds the last call of an interrupted unit, which may find the master gone.
const flushTimeout = 3 * time.Second

// Process is a program that runs in a goroutine.
type Process struct {
	Name, Addr string
	Logs       *observer.ObservedLogs

	cancel context.CancelFunc
	done   chan struct{}
	err    error
}

func (p *Process) start(t testing.TB, run func(context.Context, *zap.Logger) error) {
	core, logs := observer.New(zap.InfoLevel)
	ctx, cancel := context.WithCancel(context.Background())
	done := make(chan struct{})
	p.Logs, p.cancel, p.done = logs, cancel, done
	go func() {
		defer close(done)
		p.err = run(ctx, zap.New(core))
	}()
	t.Cleanup(func() {
		cancel()
		<-done
		if t.Failed() {
			for _, line := range logs.All() {
				t.Log(p.Name, line.Message, line.ContextMap())
			}
		}
	})
}

// Stop does what SIGTERM does, and requires a clean end.
func (p *Process) Stop(t testing.TB) {
	t.Helper()
	p.cancel()
	if err := p.Wait(t); !errors.Is(err, context.Canceled) {
		require.NoError(t, err)
	}
}

// Wait returns the error with which the program ends.
func (p *Process) Wait(t testing.TB) error {
	t.Helper()
	Receive(t, p.done)
	return p.err
}

// Metrics returns the program's /metrics page.
func (p *Process) Metrics(t testing.TB) string {
	t.Helper()
	request, err := http.NewRequestWithContext(t.Context(), http.MethodGet, "http://"+p.Addr+"/metrics", nil)
	require.NoError(t, err)
	reply, err := http.DefaultClient.Do(request)
	require.NoError(t, err)
	defer func() { _ = reply.Body.Close() }()
	page, err := io.ReadAll(reply.Body)
	require.NoError(t, err)
	return string(page)
}

// Master is a master, with clients of its two services.
type Master struct {
	Process
	pb.MasterClient
	Etcd    *clientv3.Client
	PeerURL string
	Dir     string
}

// NewMaster chooses a master's ports and data directory. Its clients use the TLS settings.
func NewMaster(t testing.TB, name string, settings *tls.Config) *Master {
	t.Helper()
	m := &Master{Process: Process{Name: name, Addr: testetcd.FreeAddr(t)}, PeerURL: "http://" + testetcd.FreeAddr(t), Dir: t.TempDir()}
	var err error
	m.Etcd, err = clientv3.New(clientv3.Config{
		Endpoints: []string{m.Addr}, TLS: settings, Logger: zap.NewNop(), DialOptions: []grpc.DialOption{rpc.QuickReconnect()},
	})
	require.NoError(t, err)
	t.Cleanup(func() { _ = m.Etcd.Close() })
	m.MasterClient = pb.NewMasterClient(m.Etcd.ActiveConnection())
	return m
}

// Start starts the master, or starts it again, with further flags.
func (m *Master) Start(t testing.TB, flags ...string) {
	t.Helper()
	cfg, err := config.ParseMaster(append([]string{"--name", m.Name, "--master-addr", m.Addr, "--peer-urls", m.PeerURL, "--data-dir", m.Dir}, flags...))
	require.NoError(t, err)
	m.start(t, func(ctx context.Context, logger *zap.Logger) error { return master.Run(ctx, cfg, logger) })
}

// StartMaster returns a cluster of one master that leads.
func StartMaster(t testing.TB, flags ...string) *Master {
	t.Helper()
	m := NewMaster(t, "m1", nil)
	m.Start(t, flags...)
	m.Leader(t)
	return m
}

// Leader waits until the master can name the leader.
func (m *Master) Leader(t testing.TB) (name string) {
	t.Helper()
	Eventually(t, func(c *assert.CollectT) {
		reply, err := m.ListMember(t.Context(), &pb.ListMemberRequest{Leader: true})
		if assert.NoError(c, err) && assert.True(c, reply.Result, reply.Msg) {
			name = reply.Members[0].GetLeader().Name
		}
	})
	return name
}

// Put writes to etcd behind the master's back.
func (m *Master) Put(t testing.TB, ops ...clientv3.Op) {
	t.Helper()
	_, err := m.Etcd.Txn(t.Context()).Then(ops...).Commit()
	require.NoError(t, err)
}

// Keys returns the keys under a prefix, with their values.
func (m *Master) Keys(t testing.TB, prefix string) map[string]string {
	t.Helper()
	found, err := store.Read(t.Context(), m.Etcd, store.Scan(prefix))
	require.NoError(t, err)
	keys := map[string]string{}
	for _, kv := range found[0] {
		keys[string(kv.Key)] = string(kv.Value)
	}
	return keys
}

// PutSource stores a source that no server stands behind.
func (m *Master) PutSource(t testing.TB, id string) {
	t.Helper()
	m.Put(t, clientv3.OpPut(store.SourceKey(id), "source-id = '"+id+"'\nflavor = 'mysql'\n[from]\nhost = '127.0.0.1'\nuser = 'reader'\npassword = 'source-secret'\n"))
}

// PutSubtask stores a running subtask, with further lines of TOML.
func (m *Master) PutSubtask(t testing.TB, source, task, extra string) {
	t.Helper()
	if !strings.HasPrefix(extra, "mode =") {
		extra = "mode = 'incremental'\n" + extra
	}
	text := "name = '" + task + "'\nsource-id = '" + source + "'\n" + extra + "\n[to]\nhost = '127.0.0.1'\nuser = 'writer'\npassword = 'target-secret'\n"
	m.Put(t, clientv3.OpPut(store.SubtaskKey(source, task), text), store.Stage{Expect: pb.Stage_Running, Source: source, Task: task}.Put())
}

// Operate pauses, resumes or stops a task, and requires the master to accept.
func (m *Master) Operate(t testing.TB, op pb.TaskOp, task string, sources ...string) []*pb.CommonWorkerResponse {
	t.Helper()
	reply, err := m.OperateTask(t.Context(), &pb.OperateTaskRequest{Op: op, Name: task, Sources: sources})
	require.NoError(t, err)
	require.True(t, reply.Result, reply.Msg)
	return reply.Sources
}

// Status returns the status of a task on a source.
func (m *Master) Status(t testing.TB, source, task string) *pb.SubTaskStatus {
	t.Helper()
	reply, err := m.QueryStatus(t.Context(), &pb.QueryStatusListRequest{Name: task, Sources: []string{source}})
	require.NoError(t, err)
	require.True(t, reply.Result, reply.Msg)
	return reply.Sources[0].SubTaskStatus[0]
}

// Worker is a worker whose units are puppets.
type Worker struct {
	Process
	// Runs delivers each call of a unit's Run.
	Runs chan *Run

	mu     sync.Mutex
	frozen chan struct{}
	panics string
}

// StartWorker starts a worker that joins the master.
func (m *Master) StartWorker(t testing.TB, name string, flags ...string) *Worker {
	t.Helper()
	w := &Worker{Runs: make(chan *Run, 64)}
	m.join(t, &w.Process, w.newUnit, name, flags)
	return w
}

// StartWorkerWith starts a worker whose units are the caller's.
func (m *Master) StartWorkerWith(t testing.TB, newUnit func(unit.Env) unit.Unit, name string) *Process {
	t.Helper()
	p := &Process{}
	m.join(t, p, newUnit, name, nil)
	return p
}

func (m *Master) join(t testing.TB, p *Process, newUnit func(unit.Env) unit.Unit, name string, flags []string) {
	t.Helper()
	p.Name, p.Addr = name, testetcd.FreeAddr(t)
	cfg, err := config.ParseWorker(append([]string{"--name", name, "--worker-addr", p.Addr, "--join", m.Addr}, flags...))
	require.NoError(t, err)
	p.start(t, func(ctx context.Context, logger *zap.Logger) error { return worker.Run(ctx, cfg, newUnit, logger) })
}

// Receive returns the next value on a channel.
func Receive[T any](t testing.TB, values <-chan T) (value T) {
	t.Helper()
	select {
	case value = <-values:
	case <-time.After(patience):
		require.FailNow(t, "nothing was received")
	}
	return value
}

// Eventually repeats check until it passes.
func Eventually(t testing.TB, check func(*assert.CollectT)) {
	t.Helper()
	require.EventuallyWithT(t, check, patience, 10*time.Millisecond)
}

// File returns the path of a new file that holds the text.
func File(t testing.TB, text string) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), "file")
	require.NoError(t, os.WriteFile(path, []byte(text), 0o600))
	return path
}
