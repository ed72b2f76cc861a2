//go:build integration

package web_test

import (
	"encoding/json"
	"io"
	"net/http"
	"regexp"
	"strconv"
	"strings"
	"testing"

	"github.com/getkin/kin-openapi/openapi3"
	"github.com/stretchr/testify/require"
	"go.etcd.io/etcd/client/pkg/v3/transport"

	"github.com/shardmerge/dm/internal/testcert"
	"github.com/shardmerge/dm/tests/harness"
)

// client calls one master over TLS, and holds every reply against the document that it serves.
type client struct {
	*http.Client
	t        *testing.T
	base     string
	document *openapi3.T
	// untried holds the operations that have not succeeded yet.
	untried map[string]bool
}

func httpsClient(t *testing.T, files testcert.Files) *http.Client {
	secure, err := transport.TLSInfo{TrustedCAFile: files.CA, CertFile: files.Cert, KeyFile: files.Key}.ClientConfig()
	require.NoError(t, err)
	return &http.Client{Timeout: harness.Patience, Transport: &http.Transport{TLSClientConfig: secure, ExpectContinueTimeout: harness.Patience}}
}

func newClient(t *testing.T, master *harness.Node, files testcert.Files) *client {
	c := &client{Client: httpsClient(t, files), t: t, base: "https://" + master.Addr, untried: map[string]bool{}}
	_, text := c.send("GET /api/v1/dm.json", "")
	var err error
	c.document, err = openapi3.NewLoader().LoadFromData([]byte(text))
	require.NoError(t, err, text)
	require.NoError(t, c.document.Validate(t.Context()))
	for _, item := range c.document.Paths.Map() {
		for _, operation := range item.Operations() {
			c.untried[operation.OperationID] = true
		}
	}
	return c
}

// send makes a request such as "GET /path", with the token unless a header replaces it.
func (c *client) send(line, body string, headers ...string) (*http.Response, string) {
	c.t.Helper()
	method, path, _ := strings.Cut(line, " ")
	request, err := http.NewRequestWithContext(c.t.Context(), method, c.base+path, strings.NewReader(body))
	require.NoError(c.t, err)
	for _, header := range append([]string{"Authorization: Bearer " + token}, headers...) {
		name, value, _ := strings.Cut(header, ": ")
		request.Header.Set(name, value)
	}
	request.Host = request.Header.Get("Host")
	reply, err := c.Do(request)
	require.NoError(c.t, err)
	defer reply.Body.Close()
	text, err := io.ReadAll(reply.Body)
	require.NoError(c.t, err)
	require.NotContains(c.t, string(text)+strings.Join(reply.Header["Warning"], ""), password, line)
	return reply, string(text)
}

var pathParameter = regexp.MustCompile(`\{[^}]*\}`)

func (c *client) operation(method, path string) *openapi3.Operation {
	for _, template := range c.document.Paths.InMatchingOrder() {
		if regexp.MustCompile("^" + pathParameter.ReplaceAllString(template, "[^/]+") + "$").MatchString(path) {
			return c.document.Paths.Value(template).GetOperation(method)
		}
	}
	return nil
}

// call makes a request of a route under /api/v1, which must answer with the status.
func (c *client) call(status int, line, body string) answer {
	c.t.Helper()
	reply, text := c.send(strings.Replace(line, " ", " /api/v1", 1), body)
	require.Equal(c.t, status, reply.StatusCode, "%s: %s", line, text)
	operation := c.operation(reply.Request.Method, reply.Request.URL.EscapedPath())
	require.NotNil(c.t, operation, line)
	promised := operation.Responses.Status(status)
	if status < http.StatusBadRequest {
		delete(c.untried, operation.OperationID)
	} else if promised == nil {
		promised = operation.Responses.Default()
	}
	require.NotNil(c.t, promised, line)
	a := answer{t: c.t, text: text, warnings: reply.Header["Warning"]}
	if len(promised.Value.Content) == 0 {
		require.Empty(c.t, text, line)
		return a
	}
	content := promised.Value.Content.Get(reply.Header.Get("Content-Type"))
	require.NotNil(c.t, content, line)
	if a.value = text; reply.Header.Get("Content-Type") == "application/json" {
		require.NoError(c.t, json.Unmarshal([]byte(text), &a.value), text)
	}
	require.NoError(c.t, content.Schema.Value.VisitJSON(a.value, openapi3.VisitAsResponse()), line)
	return a
}

type answer struct {
	t        *testing.T
	text     string
	value    any
	warnings []string
}

// at returns a part such as data.0.name: a string as it is, and anything else as JSON.
func (a answer) at(path string) string {
	a.t.Helper()
	value := a.value
	for name := range strings.SplitSeq(path, ".") {
		list, _ := value.([]any)
		object, _ := value.(map[string]any)
		if i, err := strconv.Atoi(name); err == nil && i < len(list) {
			value = list[i]
		} else {
			value = object[name]
		}
	}
	if text, ok := value.(string); ok {
		return text
	}
	text, err := json.Marshal(value)
	require.NoError(a.t, err)
	return string(text)
}

// has checks parts, given as path=value.
func (a answer) has(parts ...string) answer {
	a.t.Helper()
	for _, part := range parts {
		path, want, _ := strings.Cut(part, "=")
		require.Equal(a.t, want, a.at(path), "%s in %s", path, a.text)
	}
	return a
}

func (a answer) says(text string) answer {
	a.t.Helper()
	require.Contains(a.t, a.text, text)
	return a
}
