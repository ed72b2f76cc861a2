package ctl

import (
	"cmp"
	"net"
	"os"
	"strings"
	"time"

	"github.com/spf13/pflag"

	"github.com/shardmerge/dm/dm/internal/base/dmerr"
	"github.com/shardmerge/dm/dm/internal/base/security"
	"github.com/shardmerge/dm/dm/internal/config"
)

const defaultTimeout = 10 * time.Minute

// settings holds the flags that say how to reach a master.
type settings struct {
	file    string
	masters []string
	timeout string
	tls     security.Config
}

// endpoint is the settings after flags, file and environment are merged, in that order of precedence.
type endpoint struct {
	addrs   []string
	timeout time.Duration // zero unless it was given
	tls     security.Config
}

func (s *settings) declare(flags *pflag.FlagSet) {
	flags.StringSliceVar(&s.masters, "master-addr", nil, "host:port of one or more masters (default $DM_MASTER_ADDR)")
	flags.StringVar(&s.file, "config", "", "TOML file with master-addr, rpc-timeout and the ssl- settings")
	flags.StringVar(&s.timeout, "rpc-timeout", "", "how long to wait for the master's reply (default 10m)")
	flags.StringVar(&s.tls.SSLCA, "ssl-ca", "", "PEM file of the CA that signed the masters' certificates")
	flags.StringVar(&s.tls.SSLCert, "ssl-cert", "", "PEM file of the certificate to present")
	flags.StringVar(&s.tls.SSLKey, "ssl-key", "", "PEM file of that certificate's key")
}

func (s *settings) resolve() (e endpoint, err error) {
	file := &config.Ctl{}
	if s.file != "" {
		if file, err = config.ReadCtl(s.file); err != nil {
			return endpoint{}, err
		}
	}
	e = endpoint{tls: file.Security, timeout: time.Duration(file.RPCTimeout)}
	e.tls.SSLCA = cmp.Or(s.tls.SSLCA, file.SSLCA)
	e.tls.SSLCert = cmp.Or(s.tls.SSLCert, file.SSLCert)
	e.tls.SSLKey = cmp.Or(s.tls.SSLKey, file.SSLKey)

	if s.timeout != "" {
		if e.timeout, err = time.ParseDuration(s.timeout); err != nil || e.timeout <= 0 {
			return endpoint{}, dmerr.BadConfig.New("--rpc-timeout %q is not a positive duration", s.timeout).Fix("Write it as 30s or 10m.")
		}
	}

	const remedy = "Give --master-addr host:port, or set DM_MASTER_ADDR. Separate several masters with commas."
	e.addrs = config.Endpoints(cmp.Or(strings.Join(s.masters, ","), file.MasterAddr, os.Getenv("DM_MASTER_ADDR")))
	if len(e.addrs) == 0 {
		return endpoint{}, dmerr.BadConfig.New("no master is named").Fix(remedy)
	}
	for _, addr := range e.addrs {
		if _, _, err := net.SplitHostPort(addr); err != nil {
			return endpoint{}, dmerr.BadConfig.Wrap(err, "%q is not a master's address", addr).Fix(remedy)
		}
	}
	return e, nil
}
