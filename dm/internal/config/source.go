package config

import "github.com/shardmerge/dm/dm/internal/base/dmerr"

// The kinds of upstream server.
const (
	FlavorMySQL   = "mysql"
	FlavorMariaDB = "mariadb"
)

// Source is one upstream server: a source file, and its stored form.
type Source struct {
	Enable     bool   `yaml:"enable" toml:"enable"`
	SourceID   string `yaml:"source-id" toml:"source-id"`
	From       DB     `yaml:"from" toml:"from"`
	EnableGTID bool   `yaml:"enable-gtid" toml:"enable-gtid"`
	// Flavor and ServerID are zero when the file omits them. The master fills them in.
	Flavor        string       `yaml:"flavor" toml:"flavor"`
	ServerID      uint32       `yaml:"server-id" toml:"server-id"`
	CaseSensitive bool         `yaml:"case-sensitive" toml:"case-sensitive"`
	Filters       []FilterRule `yaml:"filters" toml:"filters"`

	AutoFixGTID     bool           `yaml:"auto-fix-gtid" toml:"auto-fix-gtid"`
	MetaDir         string         `yaml:"meta-dir" toml:"meta-dir"`
	Charset         string         `yaml:"charset" toml:"charset"`
	EnableRelay     bool           `yaml:"enable-relay" toml:"enable-relay"`
	RelayDir        string         `yaml:"relay-dir" toml:"relay-dir"`
	RelayBinlogName string         `yaml:"relay-binlog-name" toml:"relay-binlog-name"`
	RelayBinlogGTID string         `yaml:"relay-binlog-gtid" toml:"relay-binlog-gtid"`
	Purge           Purge          `yaml:"purge" toml:"purge"`
	Checker         Checker        `yaml:"checker" toml:"checker"`
	Tracer          map[string]any `yaml:"tracer" toml:"tracer"`

	notices []string
	foreign foreign
}

// Purge says when relay files are deleted: every Interval seconds, those older than Expires hours,
// and more while the disk has less than RemainSpace GiB free. Zero turns each off.
type Purge struct {
	Interval    int64 `yaml:"interval" toml:"interval"`
	Expires     int64 `yaml:"expires" toml:"expires"`
	RemainSpace int64 `yaml:"remain-space" toml:"remain-space"`
}

// Checker says how a stock worker resumes a subtask that has failed.
type Checker struct {
	CheckEnable     bool     `yaml:"check-enable" toml:"check-enable"`
	BackoffRollback Duration `yaml:"backoff-rollback" toml:"backoff-rollback"`
	BackoffMax      Duration `yaml:"backoff-max" toml:"backoff-max"`
	CheckInterval   Duration `yaml:"check-interval" toml:"check-interval"`
	BackoffMin      Duration `yaml:"backoff-min" toml:"backoff-min"`
	BackoffJitter   bool     `yaml:"backoff-jitter" toml:"backoff-jitter"`
	BackoffFactor   float64  `yaml:"backoff-factor" toml:"backoff-factor"`
}

func (s *Source) setDefaults() {
	*s = Source{
		Enable:   true,
		RelayDir: "relay-dir",
		Purge:    Purge{Interval: 3600, RemainSpace: 15},
		Checker: Checker{
			CheckEnable: true, BackoffRollback: 5 * minute, BackoffMax: 5 * minute, CheckInterval: 5 * second,
			BackoffMin: second, BackoffJitter: true, BackoffFactor: 2,
		},
	}
}

// DecodeSource reads a source as it is stored in etcd.
func DecodeSource(text string) (*Source, error) {
	s := defaults[Source]()
	var err error
	if s.foreign, err = decodeStored("source", text, &s); err != nil {
		return nil, err
	}
	return &s, nil
}

// TOML returns the source as it is stored in etcd, password included.
func (s *Source) TOML() (string, error) { return encodeStored(s, s.foreign) }

// MaskedYAML returns the source as a source file, without its secrets.
func (s *Source) MaskedYAML() (string, error) { return s.YAML(Mask) }

// YAML is MaskedYAML with another stand-in for the password.
func (s *Source) YAML(password string) (string, error) {
	shown := *s
	shown.From = s.From.shown(password)
	return encodeYAML(shown)
}

// KeepRelay carries over what `start-relay` may have stored, unless the source's file says otherwise.
func (s *Source) KeepRelay(stored *Source, file string) error {
	r, err := readYAML("the source file", file, new(Source))
	if err != nil {
		return err
	}
	if _, named := r.lines["relay-dir"]; !named {
		s.RelayDir = stored.RelayDir
	}
	if _, named := r.lines["enable-relay"]; !named && stored.EnableRelay {
		s.EnableRelay = true
		s.notices = append(s.notices, "the file does not set enable-relay, so the source keeps its relay log; `stop-relay` ends it")
	}
	return nil
}

// CheckEnabled fails for a source on which no task may run.
func (s *Source) CheckEnabled() error {
	if s.Enable {
		return nil
	}
	return dmerr.BadConfig.New("source %q is disabled", s.SourceID).Fix("Set enable: true in its file, and run `operate-source update`.")
}

// Notices names the keys that the source file sets although they have no effect.
func (s *Source) Notices() []string { return s.notices }
