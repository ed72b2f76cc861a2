// Package web holds what the HTTP API and the console share: who is let in, and the way to the leader.
package web

import (
	"bytes"
	"context"
	"errors"
	"io"
	"net"
	"net/http"
	"net/netip"
	"slices"
	"strings"
	"time"

	"go.uber.org/zap"

	"github.com/shardmerge/dm/dm/internal/base/dmerr"
	"github.com/shardmerge/dm/dm/internal/base/guard"
	"github.com/shardmerge/dm/dm/internal/config"
	"github.com/shardmerge/dm/dm/internal/control"
)

const (
	// MaxBody leaves room for the largest task file once a form has encoded it.
	MaxBody     = 4 * config.MaxFileSize
	bodyTimeout = 30 * time.Second

	// Nothing is loaded from elsewhere, no inline script runs, and no other page may frame ours.
	contentPolicy = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; " +
		"form-action 'self'; base-uri 'none'; frame-ancestors 'none'"
)

// Site is what a master gives its HTTP front ends.
type Site struct {
	Config *config.Master
	Logger *zap.Logger
	// OnLeader has here answer a request if this master leads, and else the leader's master. After an error nothing has been written.
	OnLeader func(w http.ResponseWriter, r *http.Request, here http.Handler) error
	// Actions returns those of the term in which OnLeader has accepted a request.
	Actions func(context.Context) *control.Service
	// StepDown hands the leadership to another master.
	StepDown func(context.Context) error
}

// Refuse writes a refusal in a front end's own form.
type Refuse func(w http.ResponseWriter, r *http.Request, status int, err error)

// Screen passes on only requests that are meant for this master and come from no other site's page.
// It is the first thing that every request meets.
func (s *Site) Screen(next http.Handler, refuse Refuse) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Content-Security-Policy", contentPolicy)
		w.Header().Set("X-Content-Type-Options", "nosniff")
		w.Header().Set("Referrer-Policy", "same-origin")
		w.Header().Set("Cache-Control", "no-store")
		switch {
		case !s.Config.OpenAPI:
			refuse(w, r, http.StatusNotFound, dmerr.Unsupported.New("master %q serves neither the HTTP API nor the console", s.Config.Name).
				Fix("Start every master with --openapi."))
		case !s.knownHost(r.Host):
			refuse(w, r, http.StatusForbidden, dmerr.BadRequest.New("this master does not answer to the name %q", hostOf(r.Host)).
				Fix("Use its address, or list the name in --http-allowed-hosts."))
		case foreign(r):
			refuse(w, r, http.StatusForbidden, dmerr.BadRequest.New("the request comes from another site's page").
				Fix("Use the console at /dashboard/, or call the API from a program."))
		case r.ContentLength > MaxBody:
			refuse(w, r, http.StatusRequestEntityTooLarge, errTooLarge)
		default:
			next.ServeHTTP(w, r)
		}
	})
}

var errTooLarge = dmerr.BadRequest.New("the request is over the limit of %d MiB", MaxBody>>20).Fix("Check that this is the right file.")

// knownHost keeps out a page whose own name has been made to resolve to this machine. An IP address cannot be.
func (s *Site) knownHost(hostPort string) bool {
	host := hostOf(hostPort)
	if _, err := netip.ParseAddr(host); err == nil {
		return true
	}
	known := slices.Concat([]string{"localhost", s.Config.MasterAddr, s.Config.AdvertiseAddr}, s.Config.HTTPAllowedHosts)
	return host != "" && slices.ContainsFunc(known, func(name string) bool { return hostOf(name) == host })
}

func hostOf(hostPort string) string {
	if host, _, err := net.SplitHostPort(hostPort); err == nil {
		hostPort = host
	}
	return strings.ToLower(strings.TrimSuffix(strings.Trim(hostPort, "[]"), "."))
}

var sameOrigin = http.NewCrossOriginProtection()

// foreign reports whether a browser makes the request for another site. Following a link to here is not that.
func foreign(r *http.Request) bool {
	if r.Method == http.MethodGet && r.Header.Get("Sec-Fetch-Dest") == "document" {
		return false
	}
	// The library lets every GET through, and ours reach databases.
	return sameOrigin.Check(&http.Request{Method: http.MethodPost, URL: r.URL, Host: r.Host, Header: r.Header}) != nil
}

// Buffer reads a request's body ahead of next, within the limits on its size and time.
func Buffer(next http.Handler, refuse Refuse) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		connection := http.NewResponseController(w)
		_ = connection.SetReadDeadline(time.Now().Add(bodyTimeout)) // Every connection of a real server takes one.
		body, err := io.ReadAll(http.MaxBytesReader(w, r.Body, MaxBody))
		switch {
		case errors.As(err, new(*http.MaxBytesError)):
			refuse(w, r, http.StatusRequestEntityTooLarge, errTooLarge)
		case err != nil:
			refuse(w, r, http.StatusBadRequest, dmerr.BadRequest.Wrap(err, "the request did not arrive whole").Fix("Send it again."))
		default:
			_ = connection.SetReadDeadline(time.Time{})
			r.Body, r.ContentLength, r.TransferEncoding = io.NopCloser(bytes.NewReader(body)), int64(len(body)), nil
			next.ServeHTTP(w, r)
		}
	})
}

// Lead has the leader answer with next, whose context then serves Actions and Operator.
func (s *Site) Lead(next http.Handler, refuse Refuse) http.Handler {
	here := http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if err := guard.Call(s.Logger, func() error {
			next.ServeHTTP(w, r.WithContext(context.WithValue(r.Context(), operatorKey{}, r.Header.Get(operatorHeader))))
			return nil
		}); err != nil {
			refuse(w, r, http.StatusInternalServerError, err)
		}
	})
	return Buffer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Header.Get(ForwardedHeader) == "" {
			r.Header.Set(operatorHeader, caller(r))
		}
		if err := s.OnLeader(w, r, here); err != nil {
			refuse(w, r, http.StatusServiceUnavailable, err)
		}
	}), refuse)
}

// ForwardedHeader marks a request that one master has passed to another.
const ForwardedHeader = "Dm-Forwarded"

const operatorHeader = "Dm-Operator"

type operatorKey struct{}

// Operator names who asks, for a lock's history. As with dmctl it is a courtesy, not authentication.
func Operator(ctx context.Context) string {
	operator, _ := ctx.Value(operatorKey{}).(string)
	return strings.ToValidUTF8(operator[:min(len(operator), 128)], "")
}

func caller(r *http.Request) string {
	if strings.HasPrefix(r.URL.Path, "/api/") {
		return "api@" + hostOf(r.RemoteAddr)
	}
	return "console@" + hostOf(r.RemoteAddr)
}
