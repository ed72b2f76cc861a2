package config

import (
	"cmp"
	"flag"
	"os"
	"regexp"
	"strings"

	"github.com/shardmerge/dm/dm/internal/base/dmerr"
	"github.com/shardmerge/dm/dm/internal/base/security"
)

// MasterSample is what dm-master --print-sample-config prints.
const MasterSample = `# Settings of dm-master. A flag of the same name wins.
name = "master1"
master-addr = "127.0.0.1:8261"
data-dir = "default.master1"

# Masters talk to each other here. For three of them, list all in initial-cluster.
peer-urls = "http://127.0.0.1:8291"
initial-cluster = "master1=http://127.0.0.1:8291"

log-level = "info"
# log-file = "dm-master.log"

# The HTTP API at /api/v1 and the console at /dashboard/, on master-addr.
# openapi = true
# http-token-path = "token.txt"

# master-addr also serves etcd, which holds the database passwords. Off loopback, set these.
# ssl-ca = "ca.pem"
# ssl-cert = "master.pem"
# ssl-key = "master.key"
`

// Master holds dm-master's settings. After ParseMaster, addresses are host:port, and peer URLs
// have the scheme that the TLS settings call for.
type Master struct {
	Program
	MasterAddr              string   `toml:"master-addr"`
	DataDir                 string   `toml:"data-dir"`
	PeerURLs                string   `toml:"peer-urls"`
	AdvertisePeerURLs       string   `toml:"advertise-peer-urls"`
	InitialCluster          string   `toml:"initial-cluster"`
	InitialClusterState     string   `toml:"initial-cluster-state"`
	MaxTxnOps               uint     `toml:"max-txn-ops"`
	MaxRequestBytes         uint     `toml:"max-request-bytes"`
	AutoCompactionMode      string   `toml:"auto-compaction-mode"`
	AutoCompactionRetention string   `toml:"auto-compaction-retention"`
	QuotaBackendBytes       int64    `toml:"quota-backend-bytes"`
	RPCTimeout              Duration `toml:"rpc-timeout"`
	RPCRateLimit            float64  `toml:"rpc-rate-limit"`
	RPCRateBurst            int      `toml:"rpc-rate-burst"`
	SecretKeyPath           string   `toml:"secret-key-path"`
	// SecretKey is the content of SecretKeyPath, or nil.
	SecretKey []byte `toml:"-"`

	// OpenAPI serves the HTTP API and the console. After ParseMaster it includes Experimental's.
	OpenAPI          bool     `toml:"openapi"`
	HTTPAllowedHosts []string `toml:"http-allowed-hosts"`
	HTTPTokenPath    string   `toml:"http-token-path"`
	// HTTPToken is the content of HTTPTokenPath.
	HTTPToken string `toml:"-"`

	V1SourcesPath string `toml:"v1-sources-path"`
	Experimental  struct {
		OpenAPI bool `toml:"openapi,omitempty"`
	} `toml:"experimental"`
}

const (
	defaultRateLimit = 10
	defaultRateBurst = 40
)

func (m *Master) flags() *flag.FlagSet {
	fs := m.Program.flags("dm-master")
	fs.StringVar(&m.MasterAddr, "master-addr", "", "`host:port` to listen on, for dmctl, workers and etcd clients")
	fs.StringVar(&m.DataDir, "data-dir", "", "`directory` of the embedded etcd (default: default.<name>)")
	fs.StringVar(&m.PeerURLs, "peer-urls", "http://127.0.0.1:8291", "`URLs` to listen on for other masters")
	fs.StringVar(&m.AdvertisePeerURLs, "advertise-peer-urls", "", "`URLs` at which other masters reach this one (default: peer-urls)")
	fs.StringVar(&m.InitialCluster, "initial-cluster", "", "the first masters, as `name=URL,...` (default: this one)")
	fs.UintVar(&m.MaxTxnOps, "max-txn-ops", 2048, "most operations in one etcd transaction")
	fs.UintVar(&m.MaxRequestBytes, "max-request-bytes", 1536<<10, "most bytes in one etcd request")
	fs.StringVar(&m.AutoCompactionMode, "auto-compaction-mode", "periodic", "how etcd's history is cut: periodic or revision")
	fs.StringVar(&m.AutoCompactionRetention, "auto-compaction-retention", "1h", "how much of etcd's history is kept")
	fs.Int64Var(&m.QuotaBackendBytes, "quota-backend-bytes", 2<<30, "most bytes in etcd's database")
	fs.StringVar(&m.SecretKeyPath, "secret-key-path", "", "`file` with the key, 64 hexadecimal digits, that decrypts passwords")
	fs.BoolVar(&m.OpenAPI, "openapi", false, "serve the HTTP API at /api/v1 and the console at /dashboard/")
	fs.StringVar(&m.HTTPTokenPath, "http-token-path", "", "`file` with a token that the HTTP API and the console then ask for")
	fs.Func("http-allowed-hosts", "further host `names` under which the HTTP API and the console answer, with commas", func(names string) error {
		m.HTTPAllowedHosts = splitList(names)
		return nil
	})
	fs.StringVar(&m.V1SourcesPath, "v1-sources-path", "", "not supported")
	return fs
}

// ParseMaster reads dm-master's arguments, without the program's name, and its --config file.
func ParseMaster(args []string) (*Master, error) {
	m := &Master{InitialClusterState: "new", RPCTimeout: 30 * second, RPCRateLimit: defaultRateLimit, RPCRateBurst: defaultRateBurst}
	run, err := m.parse(m.flags(), args, m)
	if run && err == nil {
		err = m.complete()
	}
	if err != nil {
		return nil, err
	}
	return m, nil
}

func (m *Master) complete() error {
	if m.V1SourcesPath != "" {
		return dmerr.Unsupported.New("v1-sources-path is not supported").
			Fix("Remove the setting. Upgrade a DM 1.0 cluster with stock dm-master first, then start this one on its data directory.")
	}
	if err := m.Program.complete("master-addr", &m.MasterAddr); err != nil {
		return err
	}
	if m.RPCTimeout <= 0 {
		return dmerr.BadConfig.New("rpc-timeout is not positive").Fix(`Write a duration such as "30s".`)
	}
	if m.InitialClusterState != "new" && m.InitialClusterState != "existing" {
		return dmerr.BadConfig.New("%q is not an initial-cluster-state", m.InitialClusterState).Fix("Use new or existing.")
	}
	if m.Name == "" {
		host, err := os.Hostname()
		if err != nil {
			return dmerr.BadConfig.Wrap(err, "cannot name this master after its host").Fix("Set --name.")
		}
		m.Name = "dm-master-" + host
	}
	m.DataDir = cmp.Or(m.DataDir, "default."+m.Name)
	if err := m.completePeers(); err != nil {
		return err
	}
	if err := m.completeHTTP(); err != nil {
		return err
	}
	var err error
	m.SecretKey, err = security.ReadKey(m.SecretKeyPath)
	return err
}

// httpToken is what fits in a header, and is too long to be guessed.
var httpToken = regexp.MustCompile(`^[!-~]{16,512}$`)

func (m *Master) completeHTTP() error {
	m.OpenAPI = m.OpenAPI || m.Experimental.OpenAPI
	for _, host := range m.HTTPAllowedHosts {
		if !hostName.MatchString(host) {
			return dmerr.BadConfig.New("http-allowed-hosts: %q is not a host name", host).
				Fix("Write each name in full, without a scheme or a port. IP addresses need no entry.")
		}
	}
	if m.HTTPTokenPath == "" {
		return nil
	}
	text, err := ReadFile(m.HTTPTokenPath)
	if err != nil {
		return err
	}
	if m.HTTPToken = strings.TrimSpace(text); !httpToken.MatchString(m.HTTPToken) {
		return dmerr.BadConfig.New("%s does not hold a token", m.HTTPTokenPath).
			Fix("Write 16 to 512 ASCII characters without spaces to it, as `openssl rand -hex 32` does.")
	}
	return nil
}

func (m *Master) completePeers() error {
	var err error
	if m.PeerURLs, err = m.peerList("peer-urls", cmp.Or(m.PeerURLs, "127.0.0.1:8291")); err != nil {
		return err
	}
	if m.AdvertisePeerURLs, err = m.peerList("advertise-peer-urls", cmp.Or(m.AdvertisePeerURLs, m.PeerURLs)); err != nil {
		return err
	}
	members := splitList(m.InitialCluster)
	if len(members) == 0 {
		m.InitialCluster = m.alone()
		return nil
	}
	for i, member := range members {
		name, url, named := strings.Cut(member, "=")
		if !named {
			return dmerr.BadConfig.New("initial-cluster: %q has no name", member).Fix("Write each master as name=http://host:port.")
		}
		if url, err = m.peerList("initial-cluster", url); err != nil {
			return err
		}
		members[i] = name + "=" + url
	}
	m.InitialCluster = strings.Join(members, ",")
	return nil
}

// alone returns the initial cluster of this master by itself.
func (m *Master) alone() string {
	return m.Name + "=" + strings.ReplaceAll(m.AdvertisePeerURLs, ",", ","+m.Name+"=")
}

func (m *Master) peerList(key, list string) (string, error) {
	urls := Endpoints(list)
	for i, addr := range urls {
		host, err := hostOf(key, addr)
		if err != nil {
			return "", err
		}
		if host == "" {
			addr = "0.0.0.0" + addr
		}
		urls[i] = m.Scheme() + "://" + addr
	}
	return strings.Join(urls, ","), nil
}

// Scheme returns "https" if TLS is on, else "http".
func (p *Program) Scheme() string {
	if p.Enabled() {
		return "https"
	}
	return "http"
}

// Notices names the settings that are set although they have no effect.
func (m *Master) Notices() []string {
	notices := m.notices()
	if m.Join != "" && m.InitialCluster != m.alone() {
		notices = append(notices, "initial-cluster has no effect beside join: the members are learnt from the running cluster")
	}
	if m.RPCRateLimit != defaultRateLimit || m.RPCRateBurst != defaultRateBurst {
		notices = append(notices, "rpc-rate-limit and rpc-rate-burst have no effect")
	}
	if !m.OpenAPI && (m.HTTPTokenPath != "" || len(m.HTTPAllowedHosts) > 0) {
		notices = append(notices, "http-token-path and http-allowed-hosts have no effect without openapi")
	}
	return notices
}

// MaskedTOML returns the settings in force as a --config file, without secrets.
func (m *Master) MaskedTOML() (string, error) {
	shown := *m
	shown.Security = m.WithoutContent()
	return encodeTOML(shown)
}
