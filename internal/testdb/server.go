// Package testdb starts real, disposable MySQL and TiDB servers on loopback, for tests, benchmarks
// and the demo. No server outlives the program that started it.
package testdb

import (
	"context"
	"database/sql"
	"os"
	"path/filepath"
	"testing"
	"time"

	_ "github.com/go-sql-driver/mysql" // the driver of Server.DB

	"github.com/shardmerge/dm/internal/proc"
)

// startPatience allows for a small machine that is busy with other servers.
const startPatience = 4 * time.Minute

// Options configures a server.
type Options struct {
	GTID    bool     // MySQL only; MariaDB always has GTIDs
	Args    []string // appended to the command line, where they override the defaults
	Binary  string   // the server program, in place of the one that would be found
	Release Release  // MySQL only; it takes precedence over Binary
}

// Server is a running database server. Its user root has no password.
type Server struct {
	Host string
	Port int
	DB   *sql.DB // root's connection pool, in utf8mb4; it stays valid over a restart

	dir     string
	spec    proc.Spec
	process *proc.Process
}

// MySQL starts a MySQL server that stops when the test ends.
func MySQL(t testing.TB, options Options) *Server {
	t.Helper()
	return forTest(t, StartMySQL, options)
}

// TiDB starts a TiDB server that stops when the test ends.
func TiDB(t testing.TB) *Server {
	t.Helper()
	return forTest(t, StartTiDB, Options{})
}

func forTest(t testing.TB, start func(context.Context, Options) (*Server, error), options Options) *Server {
	t.Helper()
	s, err := start(t.Context(), options)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(s.Stop)
	return s
}

// launch gives a new server a port and a directory, has prepare fill in the rest, and starts it.
func launch(ctx context.Context, name string, prepare func(*Server) error) (*Server, error) {
	port, err := proc.FreePort()
	if err != nil {
		return nil, err
	}
	dir, err := proc.TempDir(name)
	if err != nil {
		return nil, err
	}
	s := &Server{Host: "127.0.0.1", Port: port, dir: dir, spec: proc.Spec{Dir: dir, Log: filepath.Join(dir, "log")}}
	if s.DB, err = sql.Open("mysql", s.DSN()); err != nil {
		return nil, err
	}
	if err = prepare(s); err == nil {
		err = s.Restart(ctx)
	}
	if err != nil {
		s.Stop()
		return nil, err
	}
	return s, nil
}

// Addr returns host:port.
func (s *Server) Addr() string { return proc.Loopback(s.Port) }

// DSN returns root's data source name. Further parameters can be appended after an "&".
func (s *Server) DSN() string { return "root@tcp(" + s.Addr() + ")/?charset=utf8mb4" }

// Pid returns the id of the server's current process.
func (s *Server) Pid() int { return s.process.Pid() }

// Process returns the server's current process, to freeze or measure it.
func (s *Server) Process() *proc.Process { return s.process }

// Log returns the last lines of the server's log.
func (s *Server) Log(lines int) string { return proc.Tail(s.spec.Log, lines) }

// Kill ends the server as a crash would. Its data stays, for Restart.
func (s *Server) Kill() {
	if s.process != nil {
		s.process.Kill()
	}
}

// Restart kills the server if it runs, starts it on the same port and data, and waits until it answers.
func (s *Server) Restart(ctx context.Context) error {
	s.Kill()
	// Drop the pooled connections to the previous process.
	s.DB.SetMaxIdleConns(0)
	s.DB.SetMaxIdleConns(8)

	process, err := proc.Start(s.spec)
	if err != nil {
		return err
	}
	s.process = process
	ctx, cancel := context.WithTimeout(ctx, startPatience)
	defer cancel()
	return process.Await(ctx, s.DB.PingContext)
}

// Stop ends the server and deletes its data.
func (s *Server) Stop() {
	s.Kill()
	_ = s.DB.Close()
	_ = os.RemoveAll(s.dir)
}

func (s *Server) path(name string) string { return filepath.Join(s.dir, name) }
