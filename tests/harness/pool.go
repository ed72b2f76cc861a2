package harness

import (
	"context"
	"database/sql"
	"fmt"
	"slices"
	"strings"
	"sync"

	"github.com/shardmerge/dm/internal/testdb"
)

// idle holds the servers that no case is using, by their settings. They end with the program.
var idle = struct {
	sync.Mutex
	servers map[string][]*testdb.Server
}{servers: map[string][]*testdb.Server{}}

var systemDatabases = []string{"mysql", "sys", "information_schema", "performance_schema", "metrics_schema"}

// MySQL gives the case a MySQL server of its own, with no databases, as a source or as a target.
// It may have served an earlier case; see DB.Spoil.
func MySQL(t T, options testdb.Options) *DB {
	t.Helper()
	return lease(t, "mysql", testdb.StartMySQL, options)
}

// TiDB is MySQL's counterpart for a TiDB server.
func TiDB(t T) *DB {
	t.Helper()
	return lease(t, "tidb", testdb.StartTiDB, testdb.Options{})
}

func lease(t T, kind string, start func(context.Context, testdb.Options) (*testdb.Server, error), options testdb.Options) *DB {
	t.Helper()
	key := fmt.Sprintf("%s %#v", kind, options)
	server := takeIdle(key)
	if server == nil {
		var err error
		server, err = start(t.Context(), options)
		must(t, err)
	}
	// In UTC, a TIMESTAMP reads the same on every server.
	pool, err := sql.Open("mysql", server.DSN()+"&multiStatements=true&interpolateParams=true&time_zone=%27%2B00%3A00%27")
	must(t, err)
	db := &DB{Server: server, SQL: pool, Access: Access{Host: server.Host, Port: server.Port, User: "root"}, t: t}
	t.Cleanup(func() {
		_ = pool.Close()
		if db.spoiled || t.Failed() || server.Process().Exited() != nil {
			server.Stop()
			return
		}
		idle.Lock()
		defer idle.Unlock()
		idle.servers[key] = append(idle.servers[key], server)
	})
	for _, database := range db.Column("SHOW DATABASES") {
		if !slices.Contains(systemDatabases, strings.ToLower(database)) {
			db.Exec("SET foreign_key_checks = 0; DROP DATABASE " + Quote(database) + "; SET foreign_key_checks = 1")
		}
	}
	return db
}

func takeIdle(key string) *testdb.Server {
	idle.Lock()
	defer idle.Unlock()
	servers := idle.servers[key]
	if len(servers) == 0 {
		return nil
	}
	idle.servers[key] = servers[1:]
	return servers[0]
}
