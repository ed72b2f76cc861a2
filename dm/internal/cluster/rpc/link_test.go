package rpc

import (
	"context"
	"net"
	"net/http"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/zap"
	"go.uber.org/zap/zaptest/observer"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/shardmerge/dm/dm/pb"
)

// link is a listener whose present connections can go silent: they carry nothing, and stay open.
type link struct {
	net.Listener
	silenced atomic.Int32
}

type linkConn struct {
	net.Conn
	link *link
	born int32
}

func (l *link) Accept() (net.Conn, error) {
	conn, err := l.Listener.Accept()
	return &linkConn{conn, l, l.silenced.Load()}, err
}

func (c *linkConn) silent() bool { return c.link.silenced.Load() != c.born }

func (c *linkConn) Read(data []byte) (int, error) {
	for {
		if n, err := c.Conn.Read(data); err != nil || !c.silent() {
			return n, err
		}
	}
}

func (c *linkConn) Write(data []byte) (int, error) {
	if c.silent() {
		return len(data), nil
	}
	return c.Conn.Write(data)
}

func (c *linkConn) Close() error {
	if c.silent() {
		return nil
	}
	return c.Conn.Close()
}

// stubMaster runs one function for a unary call and for a streaming one.
type stubMaster struct {
	pb.UnimplementedMasterServer
	handle func(plaintext string)
}

func (m stubMaster) Encrypt(_ context.Context, request *pb.EncryptRequest) (*pb.EncryptResponse, error) {
	m.handle(request.Plaintext)
	return &pb.EncryptResponse{}, nil
}

func (m stubMaster) VerifyTask(request *pb.VerifyTaskRequest, _ pb.Master_VerifyTaskServer) error {
	m.handle(request.Task)
	return nil
}

func serveStub(t *testing.T, logger *zap.Logger, handle func(l *link, word string)) func() pb.MasterClient {
	listener, err := Listen("addr", "127.0.0.1:0", nil, logger)
	require.NoError(t, err)
	l, services, pool := &link{Listener: listener}, grpc.NewServer(ServerOptions(logger)...), NewPool(nil)
	pb.RegisterMasterServer(services, stubMaster{handle: func(word string) { handle(l, word) }})
	_, stop := Serve(l, services, http.NotFoundHandler())
	t.Cleanup(stop)
	t.Cleanup(pool.Close)
	return func() pb.MasterClient {
		conn, _, err := pool.Conn(t.Context(), l.Addr().String())
		require.NoError(t, err)
		return pb.NewMasterClient(conn)
	}
}

func TestASilentLinkEndsItsCallAndIsReplaced(t *testing.T) {
	t.Parallel()
	client := serveStub(t, zap.NewNop(), func(l *link, word string) {
		if word == "hush" {
			l.silenced.Add(1)
		}
	})
	_, err := client().Encrypt(t.Context(), &pb.EncryptRequest{Plaintext: "hush"})
	require.Equal(t, codes.Unavailable, status.Code(err))
	require.ErrorContains(t, err, "keepalive")
	_, err = client().Encrypt(t.Context(), &pb.EncryptRequest{})
	require.NoError(t, err)
}

func TestAPanicCostsOneCall(t *testing.T) {
	core, logs := observer.New(zap.ErrorLevel)
	client := serveStub(t, zap.New(core), func(_ *link, word string) {
		if word != "" {
			panic(word)
		}
	})()
	_, err := client.Encrypt(t.Context(), &pb.EncryptRequest{Plaintext: "oops"})
	assert.ErrorContains(t, err, "internal error has occurred: oops")
	stream, err := client.VerifyTask(t.Context(), &pb.VerifyTaskRequest{Task: "again"})
	require.NoError(t, err)
	_, err = stream.Recv()
	assert.ErrorContains(t, err, "internal error has occurred: again")
	_, err = client.Encrypt(t.Context(), &pb.EncryptRequest{})
	require.NoError(t, err)
	require.Contains(t, logs.All()[0].ContextMap()["stack"], "stubMaster.Encrypt")
}
