// Package config reads the files that operators write (task, source, master, worker and dmctl)
// and the TOML in which sources and subtasks are stored in etcd. Both formats are stock DM's.
package config

import (
	"net"
	"strconv"
	"strings"

	"github.com/shardmerge/dm/dm/internal/base/security"
)

// Mask stands in for a secret in text that is shown to an operator.
const Mask = security.Mask

// Security is a `security` block, or the TLS settings of a program.
type Security = security.Config

// DB says how to reach a database server.
type DB struct {
	Host             string            `yaml:"host" toml:"host"`
	Port             int               `yaml:"port" toml:"port"`
	User             string            `yaml:"user" toml:"user"`
	Password         string            `yaml:"password" toml:"password"`
	MaxAllowedPacket *int              `yaml:"max-allowed-packet" toml:"max-allowed-packet"`
	Session          map[string]string `yaml:"session" toml:"session"`
	Security         *Security         `yaml:"security" toml:"security"`
}

// Addr returns host:port.
func (d DB) Addr() string { return net.JoinHostPort(strings.Trim(d.Host, "[]"), strconv.Itoa(d.Port)) }

// String names the account and the server, so that printing a DB never shows its password.
func (d DB) String() string { return d.User + "@" + d.Addr() }

// Resolve returns the settings as they are stored in etcd, where they must work on any machine:
// the password is decrypted with key, which may be nil, and the certificate files are read in.
func (d DB) Resolve(key []byte) (DB, error) {
	d.Password = security.Decrypt(key, d.Password)
	if d.Security != nil {
		loaded, err := d.Security.Load()
		if err != nil {
			return DB{}, err
		}
		d.Security = &loaded
	}
	return d, nil
}

// shown returns the settings without their TLS files' content, and with a stand-in for the password.
func (d DB) shown(password string) DB {
	d.Password = password
	if d.Security != nil {
		bare := d.Security.WithoutContent()
		d.Security = &bare
	}
	return d
}
