// Package rpc holds what masters and workers share in listening for and making gRPC calls.
package rpc

import (
	"context"
	"crypto/tls"
	"io"
	"log"
	"net"
	"net/http"
	"time"

	"github.com/soheilhy/cmux"
	"go.uber.org/zap"
	"google.golang.org/grpc"
	"google.golang.org/grpc/keepalive"

	"github.com/shardmerge/dm/dm/internal/base/dmerr"
	"github.com/shardmerge/dm/dm/internal/base/guard"
)

// greetingTimeout bounds how long a new connection may stay silent.
const greetingTimeout = 30 * time.Second

// Listen opens the port that a flag names. With TLS settings, every connection passes them before
// any service sees it. Without, it warns if other machines can connect.
func Listen(flag, addr string, settings *tls.Config, logger *zap.Logger) (net.Listener, error) {
	listener, err := net.Listen("tcp", addr)
	if err != nil {
		return nil, dmerr.BadConfig.Wrap(err, "cannot listen on %s", addr).
			Fix("Give --%s a free port on an address of this machine.", flag)
	}
	if warning := exposure(listener.Addr(), settings); warning != "" {
		logger.Warn(warning+": anyone who reaches it can read database passwords or change tasks; set ssl-ca, ssl-cert and ssl-key",
			zap.String(flag, addr))
	}
	if settings == nil {
		return listener, nil
	}
	settings = settings.Clone()
	// HTTP/2 is taken for gRPC, so a client that offers both, as Prometheus does, gets HTTP/1.1.
	settings.NextProtos = []string{"http/1.1", "h2"}
	return tls.NewListener(listener, settings), nil
}

func exposure(addr net.Addr, settings *tls.Config) string {
	tcp, ok := addr.(*net.TCPAddr)
	switch {
	case ok && tcp.IP.IsLoopback():
		return ""
	case settings == nil:
		return "listening beyond loopback without TLS"
	case settings.ClientAuth != tls.RequireAndVerifyClientCert:
		return "listening beyond loopback without client certificates"
	}
	return ""
}

// ServerOptions makes a server notice a client that is frozen or gone, and outlive a handler's panic.
func ServerOptions(logger *zap.Logger) []grpc.ServerOption {
	return []grpc.ServerOption{
		grpc.KeepaliveEnforcementPolicy(keepalive.EnforcementPolicy{MinTime: time.Second, PermitWithoutStream: true}),
		grpc.KeepaliveParams(keepalive.ServerParameters{Time: pingInterval + pingInterval/2, Timeout: pingTimeout}),
		grpc.ChainUnaryInterceptor(func(ctx context.Context, request any, _ *grpc.UnaryServerInfo, handler grpc.UnaryHandler) (reply any, err error) {
			err = guard.Call(logger, func() error {
				reply, err = handler(ctx, request)
				return err
			})
			return reply, err
		}),
		grpc.ChainStreamInterceptor(func(service any, stream grpc.ServerStream, _ *grpc.StreamServerInfo, handler grpc.StreamHandler) error {
			return guard.Call(logger, func() error { return handler(service, stream) })
		}),
	}
}

// Serve answers gRPC and HTTP/1 on one listener, until stop closes it and all its connections.
// An error on failed before then means that the listener has broken.
func Serve(listener net.Listener, services *grpc.Server, pages http.Handler) (failed <-chan error, stop func()) {
	split := cmux.New(listener)
	split.SetReadTimeout(greetingTimeout)
	calls, requests := split.Match(cmux.HTTP2()), split.Match(cmux.HTTP1Fast())
	web := HTTPServer(pages)
	errs := make(chan error, 3)
	go func() { errs <- services.Serve(calls) }()
	go func() { errs <- web.Serve(requests) }()
	go func() { errs <- split.Serve() }()
	return errs, func() {
		split.Close()
		_ = listener.Close()
		services.Stop()
		_ = web.Close()
	}
}

// HTTPServer returns a server that keeps quiet about its clients' mistakes.
func HTTPServer(handler http.Handler) *http.Server {
	return &http.Server{Handler: handler, ReadHeaderTimeout: greetingTimeout, ErrorLog: log.New(io.Discard, "", 0)}
}
