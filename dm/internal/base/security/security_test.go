package security_test

import (
	"bytes"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"errors"
	"io"
	"math/big"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/shardmerge/dm/dm/internal/base/security"
)

// issue returns a config for name, signed by issuer or, without one, by itself as a CA.
func issue(t *testing.T, name string, issuer *security.Config) security.Config {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	require.NoError(t, err)
	template := &x509.Certificate{
		SerialNumber: big.NewInt(1), Subject: pkix.Name{CommonName: name}, NotAfter: time.Now().Add(time.Hour),
		IsCA: issuer == nil, BasicConstraintsValid: true,
	}
	parent := tls.Certificate{Leaf: template, PrivateKey: key}
	var c security.Config
	if issuer != nil {
		parent, err = tls.X509KeyPair(issuer.SSLCertBytes, issuer.SSLKeyBytes)
		require.NoError(t, err)
		c.SSLCABytes = issuer.SSLCertBytes
	}
	certificate, err := x509.CreateCertificate(rand.Reader, template, parent.Leaf, &key.PublicKey, parent.PrivateKey)
	require.NoError(t, err)
	private, err := x509.MarshalPKCS8PrivateKey(key)
	require.NoError(t, err)
	c.SSLCertBytes = pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: certificate})
	c.SSLKeyBytes = pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: private})
	return c
}

// greet returns what went wrong on either side of one exchange.
func greet(t *testing.T, server, client security.Config) error {
	serverTLS, err := server.Server()
	require.NoError(t, err)
	clientTLS, err := client.Client()
	require.NoError(t, err)
	listener, err := tls.Listen("tcp", "127.0.0.1:0", serverTLS)
	require.NoError(t, err)
	defer func() { require.NoError(t, listener.Close()) }()
	served := make(chan error, 1)
	go func() {
		conn, err := listener.Accept()
		if err == nil {
			_, err = conn.Write([]byte("hello"))
			_ = conn.Close()
		}
		served <- err
	}()
	conn, err := (&tls.Dialer{Config: clientTLS}).DialContext(t.Context(), "tcp", listener.Addr().String())
	if err == nil {
		_, err = io.ReadAll(conn)
		_ = conn.Close()
	}
	return errors.Join(err, <-served)
}

func TestHandshakes(t *testing.T) {
	ca, otherCA := issue(t, "ca", nil), issue(t, "other", nil)
	server, client, stranger := issue(t, "master", &ca), issue(t, "ctl", &ca), issue(t, "ctl", &otherCA)
	allowing := func(c security.Config, names ...string) security.Config {
		c.CertAllowedCN = names
		return c
	}
	require.NoError(t, greet(t, server, client))
	require.NoError(t, greet(t, allowing(server, "worker", "ctl"), allowing(client, "master")))
	require.ErrorContains(t, greet(t, allowing(server, "worker"), client), `for "ctl", which cert-allowed-cn`)
	require.ErrorContains(t, greet(t, server, allowing(client, "worker")), `for "master", which cert-allowed-cn`)
	require.ErrorContains(t, greet(t, server, security.Config{SSLCABytes: ca.SSLCertBytes}), "didn't provide a certificate")
	require.ErrorContains(t, greet(t, server, stranger), "unknown authority")
	stranger.SSLCABytes = ca.SSLCertBytes
	require.Error(t, greet(t, server, stranger))
}

func TestIncompleteSettings(t *testing.T) {
	ca := issue(t, "ca", nil)
	for want, c := range map[string]security.Config{
		"no certificate to listen":  {SSLCABytes: ca.SSLCertBytes},
		"only one of":               {SSLCertBytes: ca.SSLCertBytes},
		"without ssl-ca":            {CertAllowedCN: []string{"a"}},
		"holds no certificate":      {SSLCABytes: []byte("text")},
		"cannot read ssl-key":       {SSLKey: filepath.Join(t.TempDir(), "absent")},
		"not a file":                {SSLCA: t.TempDir()},
		"ssl-ca-base64 is not":      {SSLCABase64: "!"},
		"not a certificate and its": {SSLCertBytes: ca.SSLCertBytes, SSLKeyBytes: issue(t, "b", nil).SSLKeyBytes},
	} {
		_, err := c.Server()
		require.ErrorContains(t, err, want)
	}
	off, err := security.Config{}.Server()
	require.NoError(t, err)
	require.Nil(t, off)
}

func TestPasswords(t *testing.T) {
	path := filepath.Join(t.TempDir(), "key")
	require.NoError(t, os.WriteFile(path, []byte(strings.Repeat("ab", 32)+"\r\n"), 0o600))
	key, err := security.ReadKey(path)
	require.NoError(t, err)
	require.Equal(t, bytes.Repeat([]byte{0xab}, 32), key)

	// Made with `openssl enc -aes-256-cfb` and an IV of sixteen 0x01.
	const known = "AQEBAQEBAQEBAQEBAQEBAUDY/TyjxX/7Q5J2SROeMnCXp+Ay/Z1BgPc="
	require.Equal(t, "a password of two blocks", security.Decrypt(key, known))
	require.Equal(t, known, security.Decrypt(nil, known))
	for _, password := range []string{"", "pässword", "YWJj"} {
		sealed, err := security.Encrypt(key, password)
		require.NoError(t, err)
		require.Equal(t, password, security.Decrypt(key, sealed))
		require.Equal(t, password, security.Decrypt(key, password))
	}
	_, err = security.Encrypt(nil, "x")
	require.ErrorContains(t, err, "--secret-key-path")

	require.NoError(t, os.WriteFile(path, []byte("abcd"), 0o600))
	_, err = security.ReadKey(path)
	require.ErrorContains(t, err, "64 hexadecimal digits")
}

func TestShownSettingsDoNotTurnTLSOff(t *testing.T) {
	for key, c := range map[string]security.Config{
		"ssl-ca": {SSLCABase64: "Y2E="}, "ssl-cert": {SSLCertBytes: []byte("certificate")}, "ssl-key": {SSLKeyBase64: "a2V5"},
	} {
		_, err := c.WithoutContent().Client()
		require.ErrorContains(t, err, key+" is masked")
	}
	require.Equal(t, security.Config{SSLCA: "ca.pem"}, security.Config{SSLCA: "ca.pem", SSLCABytes: []byte("ca")}.WithoutContent())
}
