// Package httpapi serves /api/v1. It translates each route of package spec into an action of package control.
package httpapi

import (
	"context"
	"encoding/json"
	"errors"
	"net/http"
	"strconv"
	"strings"

	"github.com/getkin/kin-openapi/openapi3"

	"github.com/shardmerge/dm/dm/internal/base/dmerr"
	"github.com/shardmerge/dm/dm/internal/control"
	"github.com/shardmerge/dm/dm/internal/front/httpapi/spec"
	"github.com/shardmerge/dm/dm/internal/front/web"
)

// api holds the routes' handlers. One that returns an error has its reply passed over.
type api struct {
	actions  func(context.Context) *control.Service
	stepDown func(context.Context) error
}

// New returns the handler of /api/.
func New(site *web.Site) http.Handler {
	unreadable := func(w http.ResponseWriter, r *http.Request, err error) {
		refuse(w, r, http.StatusBadRequest, dmerr.BadRequest.New("%v", err).Fix(seeDocs))
	}
	handlers := spec.NewStrictHandlerWithOptions(api{site.Actions, site.StepDown}, nil,
		spec.StrictHTTPServerOptions{RequestErrorHandlerFunc: unreadable, ResponseErrorHandlerFunc: fail})
	routes := spec.HandlerWithOptions(handlers, spec.StdHTTPServerOptions{BaseRouter: new(router), ErrorHandlerFunc: unreadable})
	return site.Screen(site.Admit(site.Lead(routes, refuse), refuse), refuse)
}

const seeDocs = "See /api/v1/docs."

// router holds each request against its operation in the document before the generated code sees it.
type router struct {
	// templates is apart since tasks/templates/{name} and tasks/{name}/status overlap, which one ServeMux does not allow.
	templates, rest http.ServeMux
}

func (m *router) mux(path string) *http.ServeMux {
	if strings.HasPrefix(path+"/", "/api/v1/tasks/templates/") {
		return &m.templates
	}
	return &m.rest
}

func (m *router) HandleFunc(pattern string, handler func(http.ResponseWriter, *http.Request)) {
	method, path, _ := strings.Cut(pattern, " ")
	m.mux(path).HandleFunc(pattern, func(w http.ResponseWriter, r *http.Request) {
		e := exchange{operation: spec.Document().Paths.Find(path).GetOperation(method), header: w.Header()}
		r = r.WithContext(context.WithValue(r.Context(), exchangeKey{}, e))
		if err := validate(r, e.operation); err != nil {
			refuse(w, r, http.StatusBadRequest, err)
			return
		}
		handler(w, r)
	})
}

func (m *router) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	mux := m.mux(r.URL.EscapedPath())
	if _, pattern := mux.Handler(r); pattern == "" {
		refuse(w, r, http.StatusNotFound, dmerr.BadRequest.New("there is no route %s %s", r.Method, r.URL.Path).Fix(seeDocs))
		return
	}
	mux.ServeHTTP(w, r)
}

// exchange is what a request's context holds beside the term.
type exchange struct {
	operation *openapi3.Operation
	header    http.Header
}

type exchangeKey struct{}

// maxWarnings and maxWarning keep a reply's headers within what clients and proxies take.
const maxWarnings, maxWarning = 10, 400

// warn adds remarks to the reply as Warning headers, since stock's bodies have no place for them.
func warn(ctx context.Context, remarks ...string) {
	header := ctx.Value(exchangeKey{}).(exchange).header
	for _, remark := range remarks {
		if len(header["Warning"]) < maxWarnings {
			header.Add("Warning", "299 - "+strconv.QuoteToASCII(remark[:min(len(remark), maxWarning)]))
		}
	}
}

// stored is the end of an action whose change stands whatever the workers make of it. As on stock
// DM that is a success, and the status has the rest.
func stored(ctx context.Context, results []control.SourceResult, err error) error {
	for _, result := range results {
		if result.Err != nil {
			warn(ctx, "source "+result.Source+": "+errorOf(result.Err).Plain())
		}
	}
	return err
}

// done is the end of an action that only a worker can carry out.
func done(results []control.SourceResult, err error) error {
	if err != nil {
		return err
	}
	return control.FirstFailure(results)
}

func fail(w http.ResponseWriter, r *http.Request, err error) {
	status, err := web.Failure(r.Context(), err)
	if web.Missing(err) && r.Context().Value(exchangeKey{}).(exchange).operation.Responses.Status(http.StatusNotFound) != nil {
		status = http.StatusNotFound
	}
	refuse(w, r, status, err)
}

func refuse(w http.ResponseWriter, _ *http.Request, status int, err error) {
	e := errorOf(err)
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(status)
	_ = json.NewEncoder(w).Encode(spec.Error{ErrorCode: int(e.Code), ErrorMsg: e.Error()}) // The client has gone.
}

func errorOf(err error) *dmerr.Error {
	if e := (*dmerr.Error)(nil); errors.As(err, &e) {
		return e
	}
	return dmerr.Parse(err.Error())
}

// value returns an optional field's value, or zero.
func value[T any](field *T) (v T) {
	set(&v, field)
	return v
}

// set gives a setting the value of an optional field, if that is there.
func set[T any](setting, field *T) {
	if field != nil {
		*setting = *field
	}
}

// optional leaves a zero value out of a reply.
func optional[T comparable](v T) *T {
	if v == *new(T) {
		return nil
	}
	return &v
}

// each converts a list. The result is never nil, which would be null in a reply.
func each[In, Out any](items []In, convert func(In) Out) []Out {
	converted := make([]Out, len(items))
	for i, item := range items {
		converted[i] = convert(item)
	}
	return converted
}

func list(texts []string) []string { return append([]string{}, texts...) }
