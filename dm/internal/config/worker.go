package config

import (
	"cmp"
	"flag"

	"github.com/shardmerge/dm/dm/internal/base/dmerr"
)

// WorkerSample is what dm-worker --print-sample-config prints.
const WorkerSample = `# Settings of dm-worker. A flag of the same name wins.
name = "worker1"
worker-addr = "127.0.0.1:8262"
join = "127.0.0.1:8261"

# Seconds of silence after which the master gives this worker's source to another.
keepalive-ttl = 60

log-level = "info"
# log-file = "dm-worker.log"

# ssl-ca = "ca.pem"
# ssl-cert = "worker.pem"
# ssl-key = "worker.key"
`

// Worker holds dm-worker's settings. After ParseWorker, addresses are host:port.
type Worker struct {
	Program
	WorkerAddr string `toml:"worker-addr"`
	// KeepAliveTTL is the worker's lease, in seconds.
	KeepAliveTTL      int64  `toml:"keepalive-ttl"`
	RelayKeepAliveTTL int64  `toml:"relay-keepalive-ttl"`
	RelayDir          string `toml:"relay-dir"`
}

const defaultRelayTTL = 1800

func (w *Worker) flags() *flag.FlagSet {
	fs := w.Program.flags("dm-worker")
	fs.StringVar(&w.WorkerAddr, "worker-addr", "", "`host:port` to listen on, for the master")
	fs.Int64Var(&w.KeepAliveTTL, "keepalive-ttl", 60, "`seconds` of silence after which this worker counts as lost")
	fs.StringVar(&w.RelayDir, "relay-dir", "", "`directory` of this worker's relay log, in place of the source's relay-dir")
	fs.Int64Var(&w.RelayKeepAliveTTL, "relay-keepalive-ttl", defaultRelayTTL, "no effect")
	return fs
}

// ParseWorker reads dm-worker's arguments, without the program's name, and its --config file.
func ParseWorker(args []string) (*Worker, error) {
	w := new(Worker)
	run, err := w.parse(w.flags(), args, w)
	if run && err == nil {
		err = w.complete()
	}
	if err != nil {
		return nil, err
	}
	return w, nil
}

func (w *Worker) complete() error {
	if err := w.Program.complete("worker-addr", &w.WorkerAddr); err != nil {
		return err
	}
	if len(w.Endpoints()) == 0 {
		return dmerr.BadConfig.New("join is not set").Fix("Give the master's address: --join=127.0.0.1:8261.")
	}
	if w.KeepAliveTTL < 1 {
		return dmerr.BadConfig.New("keepalive-ttl is %d", w.KeepAliveTTL).Fix("Give a number of seconds, at least 1.")
	}
	w.Name = cmp.Or(w.Name, w.AdvertiseAddr)
	return nil
}

// Notices names the settings that are set although they have no effect.
func (w *Worker) Notices() []string {
	notices := w.notices()
	if w.RelayKeepAliveTTL != defaultRelayTTL {
		notices = append(notices, "relay-keepalive-ttl has no effect: a source moves after keepalive-ttl, with or without a relay log")
	}
	return notices
}

// MaskedTOML returns the settings in force as a --config file, without secrets.
func (w *Worker) MaskedTOML() (string, error) {
	shown := *w
	shown.Security = w.WithoutContent()
	return encodeTOML(shown)
}
