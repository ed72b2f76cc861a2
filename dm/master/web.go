package master

import (
	"context"
	"crypto/tls"
	"errors"
	"io"
	"log"
	"net/http"
	"net/http/httputil"
	"net/url"
	"strings"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"

	"github.com/shardmerge/dm/dm/internal/cluster/rpc"
	"github.com/shardmerge/dm/dm/internal/front/console"
	"github.com/shardmerge/dm/dm/internal/front/httpapi"
	"github.com/shardmerge/dm/dm/internal/front/web"
)

// serveWeb adds the HTTP API and the console to a master's pages.
func (s *server) serveWeb(pages *http.ServeMux, clientTLS *tls.Config) {
	// Without kept connections, a request that fails was never sent to a leader that had already gone.
	transport := &http.Transport{TLSClientConfig: clientTLS, DisableKeepAlives: true}
	site := &web.Site{
		Config: s.cfg, Logger: s.logger, Actions: actions, StepDown: s.election.Evict,
		OnLeader: func(w http.ResponseWriter, r *http.Request, here http.Handler) error {
			return s.routeWeb(w, r, here, transport)
		},
	}
	s.console = console.New(site)
	pages.Handle("/api/", httpapi.New(site))
	pages.Handle(console.Root, s.console)
}

// routeWeb is route for an HTTP request.
func (s *server) routeWeb(w http.ResponseWriter, r *http.Request, handler http.Handler, transport http.RoundTripper) error {
	ctx := r.Context()
	if r.Header.Get(web.ForwardedHeader) != "" {
		ctx = metadata.NewIncomingContext(ctx, metadata.Pairs(forwardedHeader, "true"))
	}
	here := func(ctx context.Context) error {
		reply := &termReply{ResponseWriter: w}
		if handler.ServeHTTP(reply, r.WithContext(ctx)); reply.cutShort {
			return errLeaderChanged
		}
		return nil
	}
	there := func(ctx context.Context, leader *grpc.ClientConn) (err error) {
		to := &url.URL{Scheme: s.cfg.Scheme(), Host: strings.TrimPrefix(leader.Target(), "passthrough:///")}
		(&httputil.ReverseProxy{
			Transport: transport, ErrorLog: log.New(io.Discard, "", 0),
			Rewrite: func(request *httputil.ProxyRequest) {
				request.SetURL(to)
				// This master has held it against the name that the browser used, which the leader does not see.
				request.Out.Header.Del("Origin")
				request.Out.Header.Set(web.ForwardedHeader, "true")
			},
			ModifyResponse: func(reply *http.Response) error {
				if reply.StatusCode == http.StatusServiceUnavailable {
					return errLeaderChanged
				}
				clear(w.Header()) // The leader sets the same ones.
				return nil
			},
			ErrorHandler: func(http.ResponseWriter, *http.Request, error) { err = errLeaderChanged },
		}).ServeHTTP(w, r.WithContext(ctx))
		return err
	}
	again := r.Method == http.MethodGet || strings.HasPrefix(r.URL.Path, "/api/v1/cluster/masters/")
	for deadline := time.Now().Add(leaderWait); ; {
		switch err := s.onLeader(ctx, deadline, here, there); {
		case err == nil:
			return nil
		case !errors.Is(err, errLeaderChanged):
			return errors.New(status.Convert(err).Message())
		case !again || !rpc.Pause(ctx, leaderPoll):
			return web.ErrLeaderLost
		}
	}
}

// termReply holds back the refusal that the end of the term has caused, which is not an answer.
type termReply struct {
	http.ResponseWriter
	cutShort bool
}

func (r *termReply) WriteHeader(status int) {
	if r.cutShort = status == http.StatusServiceUnavailable; !r.cutShort {
		r.ResponseWriter.WriteHeader(status)
	}
}

func (r *termReply) Write(data []byte) (int, error) {
	if r.cutShort {
		return len(data), nil
	}
	return r.ResponseWriter.Write(data)
}

func (r *termReply) Unwrap() http.ResponseWriter { return r.ResponseWriter }
