// Package testcert makes short-lived certificates for loopback servers and their clients.
package testcert

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"errors"
	"net"
	"os"
	"path/filepath"
	"time"
)

// Files holds the paths of three PEM files.
type Files struct{ CA, Cert, Key string }

// Flags returns the files as dm-master, dm-worker and dmctl take them.
func (f Files) Flags() []string {
	return []string{"--ssl-ca=" + f.CA, "--ssl-cert=" + f.Cert, "--ssl-key=" + f.Key}
}

// Authority is a CA whose files, and those of the certificates it issues, lie in one directory.
type Authority struct {
	dir  string
	cert *x509.Certificate
	key  *ecdsa.PrivateKey
}

// NewAuthority creates a CA in dir.
func NewAuthority(dir string) (*Authority, error) {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return nil, err
	}
	a := &Authority{dir: dir, cert: template("test CA"), key: key}
	a.cert.IsCA, a.cert.KeyUsage = true, x509.KeyUsageCertSign
	return a, a.sign(a.cert, key, filepath.Join(dir, "ca.pem"))
}

// Issue creates a certificate with this common name, good for a client and for a server on 127.0.0.1.
func (a *Authority) Issue(name string) (Files, error) {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return Files{}, err
	}
	encoded, err := x509.MarshalPKCS8PrivateKey(key)
	if err != nil {
		return Files{}, err
	}
	cert := template(name)
	cert.KeyUsage = x509.KeyUsageDigitalSignature
	cert.ExtKeyUsage = []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth, x509.ExtKeyUsageClientAuth}
	cert.IPAddresses = []net.IP{net.IPv4(127, 0, 0, 1)}
	f := Files{CA: filepath.Join(a.dir, "ca.pem"), Cert: filepath.Join(a.dir, name+"-cert.pem"), Key: filepath.Join(a.dir, name+"-key.pem")}
	return f, errors.Join(a.sign(cert, key, f.Cert), writePEM(f.Key, "PRIVATE KEY", encoded))
}

func template(name string) *x509.Certificate {
	return &x509.Certificate{
		Subject: pkix.Name{CommonName: name}, BasicConstraintsValid: true,
		NotBefore: time.Now().Add(-time.Hour), NotAfter: time.Now().Add(24 * time.Hour),
	}
}

func (a *Authority) sign(cert *x509.Certificate, key *ecdsa.PrivateKey, path string) error {
	signed, err := x509.CreateCertificate(rand.Reader, cert, a.cert, key.Public(), a.key)
	if err != nil {
		return err
	}
	return writePEM(path, "CERTIFICATE", signed)
}

func writePEM(path, kind string, content []byte) error {
	return os.WriteFile(path, pem.EncodeToMemory(&pem.Block{Type: kind, Bytes: content}), 0o600)
}
