package web

import (
	"crypto/hmac"
	"crypto/sha256"
	"encoding/hex"
	"net/http"
	"strconv"
	"strings"
	"time"

	"github.com/shardmerge/dm/dm/internal/base/dmerr"
)

const (
	sessionCookie = "dm_session"
	sessionLength = 12 * time.Hour
)

// Admit passes on only requests that have the token or a session, if the master has a token.
func (s *Site) Admit(next http.Handler, refuse Refuse) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		scheme, token, _ := strings.Cut(r.Header.Get("Authorization"), " ")
		if s.Config.HTTPToken == "" || strings.EqualFold(scheme, "Bearer") && s.isToken(token) || s.hasSession(r) {
			next.ServeHTTP(w, r)
			return
		}
		w.Header().Set("WWW-Authenticate", "Bearer")
		refuse(w, r, http.StatusUnauthorized, dmerr.BadRequest.New("the token is missing or wrong").
			Fix("Send `Authorization: Bearer` and the content of the master's --http-token-path."))
	})
}

// SignIn gives the browser a session, and reports whether the token has earned one.
func (s *Site) SignIn(w http.ResponseWriter, token string) bool {
	if !s.isToken(token) {
		return false
	}
	s.setSession(w, s.session(time.Now().Add(sessionLength).Unix()), int(sessionLength.Seconds()))
	return true
}

// SignOut has the browser forget its session.
func (s *Site) SignOut(w http.ResponseWriter) { s.setSession(w, "", -1) }

func (s *Site) setSession(w http.ResponseWriter, value string, seconds int) {
	http.SetCookie(w, &http.Cookie{
		Name: sessionCookie, Value: value, Path: "/", MaxAge: seconds, HttpOnly: true, Secure: s.Config.Enabled(), SameSite: http.SameSiteLaxMode,
	})
}

// session is its end, signed with the token: every master can check it, and it does not give the token away.
func (s *Site) session(ends int64) string {
	text := strconv.FormatInt(ends, 10)
	return text + "." + hex.EncodeToString(s.sign("session "+text))
}

func (s *Site) hasSession(r *http.Request) bool {
	for _, cookie := range r.CookiesNamed(sessionCookie) {
		text, _, _ := strings.Cut(cookie.Value, ".")
		ends, err := strconv.ParseInt(text, 10, 64)
		if err == nil && time.Now().Unix() < ends && hmac.Equal([]byte(cookie.Value), []byte(s.session(ends))) {
			return true
		}
	}
	return false
}

// isToken compares digests, so that the time it takes tells nothing of the token or its length.
func (s *Site) isToken(given string) bool {
	return hmac.Equal(s.sign(strings.TrimSpace(given)), s.sign(s.Config.HTTPToken))
}

func (s *Site) sign(text string) []byte {
	mac := hmac.New(sha256.New, []byte(s.Config.HTTPToken))
	mac.Write([]byte(text))
	return mac.Sum(nil)
}
