package web

import (
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"go.uber.org/zap"

	"github.com/shardmerge/dm/dm/internal/config"
)

func newSite(token string) *Site {
	cfg := &config.Master{OpenAPI: true, MasterAddr: ":8261", HTTPAllowedHosts: []string{"DM.example"}, HTTPToken: token}
	cfg.AdvertiseAddr = "m1.example:8261"
	return &Site{Config: cfg, Logger: zap.NewNop(), OnLeader: func(w http.ResponseWriter, r *http.Request, here http.Handler) error {
		here.ServeHTTP(w, r)
		return nil
	}}
}

func serve(s *Site, r *http.Request, handler http.HandlerFunc) *httptest.ResponseRecorder {
	refuse := func(w http.ResponseWriter, _ *http.Request, status int, err error) {
		http.Error(w, err.Error(), status)
	}
	reply := httptest.NewRecorder()
	s.Screen(s.Admit(s.Lead(handler, refuse), refuse), refuse).ServeHTTP(reply, r)
	return reply
}

func status(s *Site, method, host string, headers ...string) int {
	r := httptest.NewRequest(method, "/api/v1/tasks", nil)
	r.Host = host
	for _, header := range headers {
		name, value, _ := strings.Cut(header, ": ")
		r.Header.Set(name, value)
	}
	return serve(s, r, func(http.ResponseWriter, *http.Request) {}).Code
}

func TestOnlyKnownHostNamesAreAnswered(t *testing.T) {
	for _, host := range []string{"localhost:8261", "LOCALHOST", "127.0.0.1:8261", "[::1]:8261", "[::1]", "m1.example:443", "dm.example.", "dm.example:8261"} {
		require.Equal(t, http.StatusOK, status(newSite(""), "GET", host), host)
	}
	for _, host := range []string{"", ":8261", "other.example", "localhost.other.example:8261", "127.0.0.1.other.example", "x.dm.example"} {
		require.Equal(t, http.StatusForbidden, status(newSite(""), "GET", host), host)
	}
}

func TestOtherSitesAreRefused(t *testing.T) {
	s := newSite("")
	for _, method := range []string{"GET", "HEAD", "OPTIONS", "POST", "PUT", "DELETE"} {
		for _, header := range []string{
			"Sec-Fetch-Site: cross-site", "Sec-Fetch-Site: same-site", "Origin: http://other.example", "Origin: http://localhost:3000", "Origin: null",
		} {
			require.Equal(t, http.StatusForbidden, status(s, method, "localhost:8261", header), "%s %s", method, header)
		}
		for _, header := range []string{"Sec-Fetch-Site: same-origin", "Sec-Fetch-Site: none", "Origin: http://localhost:8261", "User-Agent: curl"} {
			require.Equal(t, http.StatusOK, status(s, method, "localhost:8261", header), "%s %s", method, header)
		}
	}
	const cross = "Sec-Fetch-Site: cross-site"
	require.Equal(t, http.StatusOK, status(s, "GET", "localhost", cross, "Sec-Fetch-Dest: document"), "a link")
	require.Equal(t, http.StatusForbidden, status(s, "POST", "localhost", cross, "Sec-Fetch-Dest: document"), "a form")
	require.Equal(t, http.StatusForbidden, status(s, "GET", "localhost", cross, "Sec-Fetch-Dest: iframe"), "a frame")
}

func TestTokenAndSession(t *testing.T) {
	const token = "0123456789abcdef"
	s := newSite(token)
	signedIn := httptest.NewRecorder()
	require.False(t, s.SignIn(signedIn, token+"0"))
	require.Empty(t, signedIn.Header())
	require.True(t, s.SignIn(signedIn, token+"\n"))
	cookie, err := http.ParseSetCookie(signedIn.Header().Get("Set-Cookie"))
	require.NoError(t, err)
	require.True(t, cookie.HttpOnly)
	require.NotContains(t, cookie.Value, token)

	later := time.Now().Add(time.Hour).Unix()
	_, signature, _ := strings.Cut(cookie.Value, ".")
	for header, want := range map[string]int{
		"Authorization: Bearer " + token:                        http.StatusOK,
		"Authorization: bearer " + token:                        http.StatusOK,
		"Cookie: dm_session=" + cookie.Value:                    http.StatusOK,
		"Accept: */*":                                           http.StatusUnauthorized,
		"Authorization: Bearer ":                                http.StatusUnauthorized,
		"Authorization: Bearer " + token[1:]:                    http.StatusUnauthorized,
		"Authorization: Basic " + token:                         http.StatusUnauthorized,
		"Cookie: dm_session=" + token:                           http.StatusUnauthorized,
		"Cookie: dm_session=" + s.session(time.Now().Unix()-1):  http.StatusUnauthorized,
		"Cookie: dm_session=9999999999." + signature:            http.StatusUnauthorized,
		"Cookie: dm_session=" + newSite("other").session(later): http.StatusUnauthorized,
		ForwardedHeader + ": true":                              http.StatusUnauthorized,
	} {
		require.Equal(t, want, status(s, "GET", "localhost", header), header)
	}
}

func TestBodiesAreLimited(t *testing.T) {
	for size, want := range map[int]int{MaxBody: http.StatusOK, MaxBody + 1: http.StatusRequestEntityTooLarge} {
		for _, announced := range []int64{int64(size), -1} {
			r := httptest.NewRequest("POST", "http://localhost/api/v1/tasks", strings.NewReader(strings.Repeat("a", size)))
			r.ContentLength = announced
			require.Equal(t, want, serve(newSite(""), r, func(_ http.ResponseWriter, r *http.Request) {
				body, err := io.ReadAll(r.Body)
				require.NoError(t, err)
				require.Len(t, body, size)
			}).Code)
		}
	}
}

func TestPanicIsAnswered(t *testing.T) {
	reply := serve(newSite(""), httptest.NewRequest("GET", "http://localhost/", nil), func(http.ResponseWriter, *http.Request) { panic("fault") })
	require.Equal(t, http.StatusInternalServerError, reply.Code)
}

func TestOffByDefault(t *testing.T) {
	s := newSite("")
	s.Config.OpenAPI = false
	reply := serve(s, httptest.NewRequest("GET", "http://localhost/", nil), nil)
	require.Equal(t, http.StatusNotFound, reply.Code)
	require.Contains(t, reply.Body.String(), "--openapi")
}
