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
		err := copyTemplate(s.path("data"), program, []string{tidbConfig}, func(_, data string) error {
			return bootstrapTiDB(ctx, program, data)
		})
		if err != nil {
			return err
		}
		return s.configureTiDB(program, s.path("data"), options.Args)
	})
}

// bootstrapTiDB has a server create its system tables in data, which it does before it first answers.
func bootstrapTiDB(ctx context.Context, program, data string) error {
	s, err := launch(ctx, "tidb", func(s *Server) error { return s.configureTiDB(program, data, nil) })
	if err != nil {
		return err
	}
	defer s.Stop()
	s.process.Terminate(startPatience)
	return nil
}

func (s *Server) configureTiDB(program, data string, args []string) error {
	s.spec.Path = program
	s.spec.Env = []string{"TMPDIR=" + s.dir}
	s.spec.Args = append([]string{
		"--host=" + s.Host, "-P=" + strconv.Itoa(s.Port), "--report-status=false", "--store=unistore",
		"--path=" + data, "--socket=" + s.path("sock"), "--temp-dir=" + s.path("tmp"),
		"--log-slow-query=" + s.path("slow.log"), "--config=" + s.path("tidb.toml"), "-L=warn",
	}, args...)
	return os.WriteFile(s.path("tidb.toml"), []byte(tidbConfig), 0o600)
}
