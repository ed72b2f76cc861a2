package testdb

import (
	"context"
	"os"
	"strconv"

	"github.com/shardmerge/dm/internal/proc"
)

// tidbConfig turns off background work that only costs a short-lived server time.
const tidbConfig = `
split-table = false
[performance]
stats-lease = "0"
force-init-stats = false
[instance]
tidb_enable_slow_log = false
tidb_enable_collect_execution_info = false
`

// StartTiDB starts TiDB on its embedded store. The program is Options.Binary, else $TIDB_SERVER,
// else the checkout's bin/tidb-server.
func StartTiDB(ctx context.Context, options Options) (*Server, error) {
	program := options.Binary
	if program == "" {
		var err error
		if program, err = proc.Built("TIDB_SERVER", "tidb-server"); err != nil {
			return nil, err
		}
	}
	return launch(ctx, "tidb", func(s *Server) error {
		s.spec.Path = program
		s.spec.Env = []string{"TMPDIR=" + s.dir}
		s.spec.Args = append([]string{
			"--host=" + s.Host, "-P=" + strconv.Itoa(s.Port), "--report-status=false", "--store=unistore",
			"--path=" + s.path("data"), "--socket=" + s.path("sock"), "--temp-dir=" + s.path("tmp"),
			"--log-slow-query=" + s.path("slow.log"), "--config=" + s.path("tidb.toml"), "-L=warn",
		}, options.Args...)
		return os.WriteFile(s.path("tidb.toml"), []byte(tidbConfig), 0o600)
	})
}
