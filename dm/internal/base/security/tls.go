package security

import (
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/shardmerge/dm/dm/internal/base/dmerr"
)

func (c Config) wanted() bool { return c.Enabled() || len(c.CertAllowedCN) > 0 }

// Server returns the TLS settings of a listener, or nil if TLS is off. With a CA, every client
// needs a certificate that it signed, and one whose common name is allowed if names are listed.
func (c Config) Server() (*tls.Config, error) {
	if !c.wanted() {
		return nil, nil
	}
	m, err := c.parse()
	if err != nil {
		return nil, err
	}
	if m.certificates == nil {
		return nil, dmerr.BadConfig.New("ssl-ca is set, but there is no certificate to listen with").Fix("Set ssl-cert and ssl-key too.")
	}
	server := &tls.Config{MinVersion: tls.VersionTLS12, Certificates: m.certificates, NextProtos: []string{"h2", "http/1.1"}}
	if m.authority != nil {
		server.ClientCAs = m.authority
		server.ClientAuth = tls.RequireAndVerifyClientCert
		server.VerifyConnection = c.VerifyPeer
	}
	return server, nil
}

// Client returns the TLS settings for calling a master, a worker or a database, or nil if TLS is
// off. The server needs a certificate that the CA signed, with an allowed common name if names are
// listed. As in stock DM its host name is not compared: MySQL's own certificates carry none.
// Without a CA the connection is encrypted, but the server is not verified.
func (c Config) Client() (*tls.Config, error) {
	if !c.wanted() {
		return nil, nil
	}
	m, err := c.parse()
	if err != nil {
		return nil, err
	}
	return &tls.Config{
		MinVersion:         tls.VersionTLS12,
		Certificates:       m.certificates,
		InsecureSkipVerify: true, //nolint:gosec // VerifyConnection checks the chain.
		VerifyConnection: func(state tls.ConnectionState) error {
			if m.authority == nil {
				return nil
			}
			options := x509.VerifyOptions{Roots: m.authority, Intermediates: x509.NewCertPool()}
			for _, link := range state.PeerCertificates[1:] {
				options.Intermediates.AddCert(link)
			}
			if _, err := state.PeerCertificates[0].Verify(options); err != nil {
				return err
			}
			return c.VerifyPeer(state)
		},
	}, nil
}

// VerifyPeer refuses a connection whose peer's common name is not in cert-allowed-cn, if that is
// set. It suits tls.Config.VerifyConnection, and relies on the chain having been verified.
func (c Config) VerifyPeer(state tls.ConnectionState) error {
	if len(c.CertAllowedCN) == 0 {
		return nil
	}
	if len(state.PeerCertificates) == 0 {
		return errors.New("the peer sent no certificate")
	}
	name := state.PeerCertificates[0].Subject.CommonName
	if !slices.ContainsFunc(c.CertAllowedCN, func(allowed string) bool { return strings.TrimSpace(allowed) == name }) {
		return fmt.Errorf("the peer's certificate is for %q, which cert-allowed-cn does not list", name)
	}
	return nil
}
