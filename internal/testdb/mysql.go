package testdb

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"

	"github.com/shardmerge/dm/internal/proc"
)

// Commits reach the operating system but are not synced: they survive a kill, which is all a test needs.
var (
	commonSettings = []string{
		"--innodb-buffer-pool-size=64M", "--innodb-flush-log-at-trx-commit=2", "--sync-binlog=0",
		"--innodb-use-native-aio=0", "--performance-schema=OFF", "--max-connections=1000",
		"--max-allowed-packet=256M", "--character-set-server=utf8mb4",
	}
	mysqlSettings = []string{
		"--loose-mysqlx=OFF", "--loose-innodb-redo-log-capacity=32M", "--innodb-doublewrite=OFF",
		"--innodb-flush-method=nosync", "--secure-file-priv=NULL",
	}
	mariaDBSettings = []string{"--innodb-log-file-size=32M", "--innodb-doublewrite=0"}
)

// StartMySQL starts MySQL or MariaDB with a row-format binlog. The program is that of Options.Release, else
// Options.Binary, else $MYSQLD, else mysqld or mariadbd on PATH, else the one that `make setup` put in .tools/.
func StartMySQL(ctx context.Context, options Options) (*Server, error) {
	program, err := findMySQL(ctx, options)
	if err != nil {
		return nil, err
	}
	return launch(ctx, "mysql", func(s *Server) error {
		err := copyTemplate(s.path("data"), program.path, program.settings(), func(scratch, data string) error {
			return program.initialise(ctx, scratch, data)
		})
		if err != nil {
			return err
		}
		args := append(program.settings(),
			"--datadir="+s.path("data"), "--tmpdir="+s.dir, "--socket="+s.path("sock"), "--pid-file="+s.path("pid"),
			"--bind-address="+s.Host, "--port="+strconv.Itoa(s.Port), "--server-id="+strconv.Itoa(s.Port),
			"--log-bin=binlog", "--binlog-format=ROW")
		if !program.mariaDB {
			// MySQL 9 has them on unless told otherwise.
			mode := map[bool]string{false: "OFF", true: "ON"}[options.GTID]
			args = append(args, "--gtid-mode="+mode, "--enforce-gtid-consistency="+mode)
		}
		s.spec.Path, s.spec.Args = program.path, append(args, options.Args...)
		return nil
	})
}

type mysqld struct {
	path    string
	mariaDB bool
}

func findMySQL(ctx context.Context, options Options) (_ mysqld, err error) {
	named := cmp.Or(options.Binary, os.Getenv("MYSQLD"))
	if options.Release != "" {
		if named, err = options.Release.program(); err != nil {
			return mysqld{}, err
		}
	}
	candidates := []string{named}
	if named == "" {
		candidates = []string{"mysqld", "mariadbd"}
		if root, err := proc.Checkout(); err == nil {
			candidates = append(candidates, filepath.Join(root, ".tools", "mysql", "bin", "mysqld"))
		}
		// Distributions install the server outside an ordinary user's PATH.
		candidates = append(candidates, "/usr/sbin/mysqld", "/usr/sbin/mariadbd")
	}
	for _, candidate := range candidates {
		path, err := exec.LookPath(candidate)
		if err != nil {
			continue
		}
		if path, err = filepath.Abs(path); err != nil {
			return mysqld{}, err
		}
		version, err := exec.CommandContext(ctx, path, "--no-defaults", "--version").CombinedOutput()
		if err != nil {
			return mysqld{}, fmt.Errorf("run %s: %w: %s", path, err, version)
		}
		return mysqld{path: path, mariaDB: bytes.Contains(version, []byte("MariaDB"))}, nil
	}
	return mysqld{}, fmt.Errorf("no MySQL server among %q: run `make setup`, or name one in $MYSQLD", candidates)
}

func (m mysqld) settings() []string {
	own := mysqlSettings
	if m.mariaDB {
		own = mariaDBSettings
	}
	args := slices.Concat([]string{"--no-defaults"}, commonSettings, own)
	if os.Geteuid() == 0 {
		args = append(args, "--user=root")
	}
	return args
}

func (m mysqld) initialise(ctx context.Context, scratch, data string) error {
	spec := proc.Spec{
		Path: m.path, Dir: scratch, Log: filepath.Join(scratch, "log"),
		Args: append(m.settings(), "--datadir="+data, "--tmpdir="+scratch),
	}
	if !m.mariaDB {
		spec.Args = append(spec.Args, "--initialize-insecure", "--skip-log-bin")
		if err := proc.Run(ctx, spec); err != nil {
			return err
		}
		// Without this file, each copy makes up a server_uuid of its own.
		return os.Remove(filepath.Join(data, "auto.cnf"))
	}

	base := filepath.Dir(filepath.Dir(m.path))
	for _, installer := range []string{"bin/mariadb-install-db", "scripts/mariadb-install-db", "bin/mysql_install_db"} {
		if path, err := exec.LookPath(filepath.Join(base, installer)); err == nil {
			spec.Path = path
			spec.Args = append(spec.Args, "--basedir="+base, "--auth-root-authentication-method=normal", "--skip-test-db")
			return proc.Run(ctx, spec)
		}
	}
	return errors.New("no mariadb-install-db under " + base)
}
