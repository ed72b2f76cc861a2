package ctl

import (
	"context"
	"crypto/tls"
	"net"
	"os"
	"path"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/require"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"

	"github.com/shardmerge/dm/dm/pb"
)

// scriptedMaster answers each method as its script says, and like a stock master knows no others.
type scriptedMaster struct {
	pb.UnimplementedMasterServer
	addr   string
	script script

	mu       sync.Mutex
	requests []proto.Message
}

// script holds, by method, a reply, an error, or the messages of a stream.
type script map[string]any

func startMaster(t *testing.T, s script, secure *tls.Config) *scriptedMaster {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	m := &scriptedMaster{addr: listener.Addr().String(), script: s}
	options := []grpc.ServerOption{grpc.UnaryInterceptor(m.answer)}
	if secure != nil {
		options = append(options, grpc.Creds(credentials.NewTLS(secure)))
	}
	server := grpc.NewServer(options...)
	pb.RegisterMasterServer(server, m)
	go func() { _ = server.Serve(listener) }()
	t.Cleanup(server.Stop)
	return m
}

func (m *scriptedMaster) answer(_ context.Context, request any, info *grpc.UnaryServerInfo, _ grpc.UnaryHandler) (any, error) {
	answer, known := m.script[path.Base(info.FullMethod)]
	if !known {
		return nil, status.Error(codes.Unimplemented, "unknown method")
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	m.requests = append(m.requests, request.(proto.Message))
	if err, failed := answer.(error); failed {
		return nil, err
	}
	return answer, nil
}

func (m *scriptedMaster) VerifyTask(request *pb.VerifyTaskRequest, stream pb.Master_VerifyTaskServer) error {
	messages, known := m.script["VerifyTask"].([]*pb.VerifyTaskResponse)
	if !known {
		return m.UnimplementedMasterServer.VerifyTask(request, stream)
	}
	m.mu.Lock()
	m.requests = append(m.requests, request)
	m.mu.Unlock()
	for _, message := range messages {
		if err := stream.Send(message); err != nil {
			return err
		}
	}
	return nil
}

func (m *scriptedMaster) received() []proto.Message {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.requests
}

type outcome struct {
	exit           int
	stdout, stderr string
}

func dmctl(t *testing.T, args ...string) outcome {
	var stdout, stderr strings.Builder
	exit := Run(t.Context(), args, nil, &stdout, &stderr)
	return outcome{exit, stdout.String(), stderr.String()}
}

// run runs a command line in which "·" stands for a space within an argument.
func (m *scriptedMaster) run(t *testing.T, line string) outcome {
	args := strings.Fields(line)
	for i := range args {
		args[i] = strings.ReplaceAll(args[i], "·", " ")
	}
	return dmctl(t, append([]string{"--master-addr", m.addr}, args...)...)
}

// inDirWith moves the test to a new directory that holds these files.
func inDirWith(t *testing.T, files map[string]string) {
	t.Chdir(t.TempDir())
	for name, text := range files {
		require.NoError(t, os.MkdirAll(filepath.Dir(name), 0o700))
		require.NoError(t, os.WriteFile(name, []byte(text), 0o600))
	}
}

func (m *scriptedMaster) Resync(request *pb.ResyncRequest, stream pb.Master_ResyncServer) error {
	m.mu.Lock()
	m.requests = append(m.requests, request)
	m.mu.Unlock()
	return stream.Send(m.script["Resync"].(*pb.ResyncResponse))
}

func (m *scriptedMaster) FinishTask(request *pb.FinishTaskRequest, stream pb.Master_FinishTaskServer) error {
	m.mu.Lock()
	m.requests = append(m.requests, request)
	m.mu.Unlock()
	return stream.Send(m.script["FinishTask"].(*pb.FinishTaskResponse))
}
