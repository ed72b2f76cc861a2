// Package security builds the TLS settings of listeners, clients and database connections, and
// encrypts passwords as stock DM does.
package security

import (
	"crypto/tls"
	"crypto/x509"
	"encoding/base64"
	"os"

	"github.com/shardmerge/dm/dm/internal/base/dmerr"
)

// Config names a CA, a certificate and its key, each as a path, as base64 or as content.
// Content wins over base64, and base64 over a path.
type Config struct {
	SSLCA         string   `yaml:"ssl-ca" toml:"ssl-ca"`
	SSLCert       string   `yaml:"ssl-cert" toml:"ssl-cert"`
	SSLKey        string   `yaml:"ssl-key" toml:"ssl-key"`
	CertAllowedCN []string `yaml:"cert-allowed-cn" toml:"cert-allowed-cn"`

	SSLCABytes   []byte `yaml:"ssl-ca-bytes,omitempty" toml:"ssl-ca-bytes"`
	SSLCertBytes []byte `yaml:"ssl-cert-bytes,omitempty" toml:"ssl-cert-bytes"`
	SSLKeyBytes  []byte `yaml:"ssl-key-bytes,omitempty" toml:"ssl-key-bytes"`

	SSLCABase64   string `yaml:"ssl-ca-base64,omitempty" toml:"ssl-ca-base64"`
	SSLCertBase64 string `yaml:"ssl-cert-base64,omitempty" toml:"ssl-cert-base64"`
	SSLKeyBase64  string `yaml:"ssl-key-base64,omitempty" toml:"ssl-key-base64"`
}

// Enabled reports whether any of the CA, the certificate and the key is given.
func (c Config) Enabled() bool {
	return c.SSLCA+c.SSLCert+c.SSLKey+c.SSLCABase64+c.SSLCertBase64+c.SSLKeyBase64 != "" ||
		len(c.SSLCABytes)+len(c.SSLCertBytes)+len(c.SSLKeyBytes) > 0
}

// Load returns the config with its content read in, so that it works where the files are absent.
func (c Config) Load() (Config, error) {
	var err error
	if c.SSLCABytes, err = content("ssl-ca", c.SSLCABytes, c.SSLCABase64, c.SSLCA); err != nil {
		return Config{}, err
	}
	if c.SSLCertBytes, err = content("ssl-cert", c.SSLCertBytes, c.SSLCertBase64, c.SSLCert); err != nil {
		return Config{}, err
	}
	if c.SSLKeyBytes, err = content("ssl-key", c.SSLKeyBytes, c.SSLKeyBase64, c.SSLKey); err != nil {
		return Config{}, err
	}
	return c, nil
}

// Mask stands in for a secret in text that is shown to an operator.
const Mask = "******"

// WithoutContent returns the paths and the allowed names, which are safe to show. Content that has no path
// gets Mask for one, so that a file made from the result is refused and does not turn TLS off.
func (c Config) WithoutContent() Config {
	shown := func(loaded []byte, encoded, path string) string {
		if path == "" && len(loaded)+len(encoded) > 0 {
			return Mask
		}
		return path
	}
	return Config{
		SSLCA: shown(c.SSLCABytes, c.SSLCABase64, c.SSLCA), SSLCert: shown(c.SSLCertBytes, c.SSLCertBase64, c.SSLCert),
		SSLKey: shown(c.SSLKeyBytes, c.SSLKeyBase64, c.SSLKey), CertAllowedCN: c.CertAllowedCN,
	}
}

func content(key string, loaded []byte, encoded, path string) ([]byte, error) {
	switch {
	case len(loaded) > 0:
		return loaded, nil
	case encoded != "":
		decoded, err := base64.StdEncoding.DecodeString(encoded)
		if err != nil {
			return nil, dmerr.BadConfig.Wrap(err, "%s-base64 is not base64", key).Fix("Encode the whole PEM file, as `base64 -w0` does.")
		}
		return decoded, nil
	case path == Mask:
		return nil, dmerr.BadConfig.New("%s is masked, as `config` prints it", key).Fix("Give the path of the PEM file, or its content under %s-base64.", key)
	case path != "":
		return readPEM(key, path)
	}
	return nil, nil
}

// maxPEMSize is far above any certificate bundle, and keeps a wrong path from filling etcd.
const maxPEMSize = 1 << 20

func readPEM(key, path string) ([]byte, error) {
	const remedy = "Give the path of a PEM file on this machine. dmctl reads the files that a task or source file names."
	info, err := os.Stat(path)
	if err == nil && (!info.Mode().IsRegular() || info.Size() == 0 || info.Size() > maxPEMSize) {
		return nil, dmerr.BadConfig.New("%s: %s is empty, over 1 MiB or not a file", key, path).Fix(remedy)
	}
	data, err := os.ReadFile(path)
	if err != nil {
		return nil, dmerr.BadConfig.Wrap(err, "cannot read %s", key).Fix(remedy)
	}
	return data, nil
}

// material is a Config in parsed form. Either part may be nil.
type material struct {
	authority    *x509.CertPool
	certificates []tls.Certificate
}

func (c Config) parse() (material, error) {
	c, err := c.Load()
	if err != nil {
		return material{}, err
	}
	var m material
	if len(c.SSLCABytes) > 0 {
		m.authority = x509.NewCertPool()
		if !m.authority.AppendCertsFromPEM(c.SSLCABytes) {
			return material{}, dmerr.BadConfig.New("ssl-ca holds no certificate").Fix("Give the CA's certificate in PEM form.")
		}
	} else if len(c.CertAllowedCN) > 0 {
		return material{}, dmerr.BadConfig.New("cert-allowed-cn is set without ssl-ca, so anyone could claim those names").
			Fix("Set ssl-ca to the CA that signs the peers' certificates.")
	}
	if (len(c.SSLCertBytes) == 0) != (len(c.SSLKeyBytes) == 0) {
		return material{}, dmerr.BadConfig.New("only one of ssl-cert and ssl-key is set").Fix("Set both.")
	}
	if len(c.SSLCertBytes) > 0 {
		pair, err := tls.X509KeyPair(c.SSLCertBytes, c.SSLKeyBytes)
		if err != nil {
			return material{}, dmerr.BadConfig.Wrap(err, "ssl-cert and ssl-key are not a certificate and its key").
				Fix("Give both in PEM form, the key unencrypted.")
		}
		m.certificates = []tls.Certificate{pair}
	}
	return m, nil
}
