//go:build integration

// Package fidelity_test runs statements on a real upstream and through a real cluster, and compares the
// two servers with plain SQL. A case ends as exact or as told; docs/guarantees.md says what those mean.
package fidelity_test

import (
	"database/sql"
	"flag"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/shardmerge/dm/internal/testdb"
	"github.com/shardmerge/dm/tests/harness"
)

var onlySetups = flag.String("setups", "", "a pattern for the set-ups to run, whose names are like 8.4,gtid,full,tidb")

const (
	byPosition, byGTID            = "position", "gtid"
	minimalMetadata, fullMetadata = "minimal", "full"
	intoTiDB, intoMySQL           = "tidb", "mysql"
)

// setup is one way to replicate: from which server, how, and into which.
type setup struct {
	upstream                 testdb.Release
	follow, metadata, target string
}

func (s setup) words() []string { return []string{string(s.upstream), s.follow, s.metadata, s.target} }
func (s setup) String() string  { return strings.Join(s.words(), ",") }

// allSetups lists every combination, by upstream.
func allSetups() (all []setup) {
	for _, upstream := range testdb.Releases {
		for _, follow := range []string{byPosition, byGTID} {
			for _, metadata := range []string{minimalMetadata, fullMetadata} {
				for _, target := range []string{intoTiDB, intoMySQL} {
					if upstream != testdb.MySQL57 || metadata == minimalMetadata {
						all = append(all, setup{upstream, follow, metadata, target})
					}
				}
			}
		}
	}
	return all
}

// usualSetups has one for each upstream, and between them every way to follow, metadata and target.
var usualSetups = []setup{
	{testdb.MySQL57, byPosition, minimalMetadata, intoTiDB},
	{testdb.MySQL8020, byGTID, minimalMetadata, intoMySQL},
	{testdb.MySQL8033, byGTID, fullMetadata, intoTiDB},
	{testdb.MySQL84, byPosition, fullMetadata, intoMySQL},
	{testdb.MySQL9, byPosition, minimalMetadata, intoMySQL},
	{testdb.MariaDB, byGTID, minimalMetadata, intoTiDB},
}

// chosen returns those of setups that -setups lets run.
func chosen(t *testing.T, setups []setup) []setup {
	pattern, err := regexp.Compile(*onlySetups)
	require.NoError(t, err)
	return slices.DeleteFunc(slices.Clone(setups), func(s setup) bool { return !pattern.MatchString(s.String()) })
}

// lab is one cluster, and the servers that its set-ups have needed so far.
type lab struct {
	t         *testing.T
	cluster   *harness.Cluster
	upstreams map[testdb.Release]*harness.DB
	targets   map[string]*harness.DB
	names     int
}

func newLab(t *testing.T) *lab {
	return &lab{
		t: t, cluster: harness.NewCluster(t, harness.Options{}),
		upstreams: map[testdb.Release]*harness.DB{}, targets: map[string]*harness.DB{},
	}
}

// name returns a name that no other database, task or source of the lab has.
func (l *lab) name(stem string) string {
	l.names++
	return fmt.Sprintf("%s_%04d", stem, l.names)
}

// rig is a lab in one set-up.
type rig struct {
	*lab
	setup
	up, down             *harness.DB
	source               *harness.Source
	upReader, downReader reader
}

// with puts the lab in a set-up while body runs. body stops the tasks that it starts.
func (l *lab) with(s setup, body func(*rig)) {
	r := &rig{lab: l, setup: s, up: l.upstreamServer(s.upstream), down: l.targetServer(s.target)}
	if s.upstream != testdb.MySQL57 {
		r.up.Exec("SET GLOBAL binlog_row_metadata = " + strings.ToUpper("'"+s.metadata+"'"))
	}
	if s.upstream != testdb.MariaDB {
		switchGTIDs(r.up, s.follow == byGTID)
	}
	for db, into := range map[*harness.DB]*reader{r.up: &r.upReader, r.down: &r.downReader} {
		// A virtual column's value depends on the settings of the session that reads it.
		pool, err := sql.Open("mysql", db.Server.DSN()+"&sql_mode=''&time_zone=%27%2B00%3A00%27")
		require.NoError(l.t, err)
		defer pool.Close()
		pool.SetMaxIdleConns(8)
		*into = reader{pool, db == r.down && s.target == intoTiDB}
	}
	r.source = &harness.Source{ID: l.name("source"), DB: r.up, GTID: s.follow == byGTID}
	l.cluster.AddSource(r.source)
	body(r)
	l.cluster.Ctl("operate-source", "stop", r.source.ID)
}

// switchGTIDs spares a second server. MySQL changes the mode one step at a time.
func switchGTIDs(db *harness.DB, on bool) {
	steps := []string{"gtid_mode = ON_PERMISSIVE", "gtid_mode = OFF_PERMISSIVE", "gtid_mode = OFF", "enforce_gtid_consistency = OFF"}
	if on {
		steps = []string{"enforce_gtid_consistency = ON", "gtid_mode = OFF_PERMISSIVE", "gtid_mode = ON_PERMISSIVE", "gtid_mode = ON"}
	}
	if on != (db.Value("SELECT @@gtid_mode") == "ON") {
		db.Exec("SET GLOBAL " + strings.Join(steps, "; SET GLOBAL "))
	}
}

// thrifty turns off what costs a server time at each DDL or while it waits, and changes no result.
var thrifty = []string{
	"--innodb-stats-persistent=OFF", "--innodb-adaptive-hash-index=OFF", "--innodb-sync-spin-loops=0",
	"--loose-innodb-log-writer-threads=OFF", "--loose-innodb-log-spin-cpu-pct-hwm=0", "--innodb-sort-buffer-size=64K",
	"--loose-innodb-ddl-threads=1", "--loose-innodb-parallel-read-threads=1", "--innodb-purge-threads=1",
	"--loose-internal-tmp-mem-storage-engine=MEMORY", "--thread-cache-size=64",
}

func (l *lab) upstreamServer(release testdb.Release) *harness.DB {
	if l.upstreams[release] == nil {
		l.upstreams[release] = harness.MySQL(l.t, testdb.Options{Release: release, Args: thrifty})
	}
	return l.upstreams[release]
}

func (l *lab) targetServer(kind string) *harness.DB {
	switch {
	case l.targets[kind] != nil:
	case kind == intoTiDB:
		l.targets[kind] = harness.TiDB(l.t)
		// It is busy even when idle, and the more so the more DDL it has run.
		l.targets[kind].Spoil()
	default:
		l.targets[kind] = harness.MySQL(l.t, testdb.Options{Release: testdb.MySQL8033, Args: append([]string{"--skip-log-bin"}, thrifty...)})
	}
	return l.targets[kind]
}

// createDatabase names a collation that every server has, since their defaults differ.
func createDatabase(name string) string {
	return "CREATE DATABASE " + harness.Quote(name) + " CHARACTER SET utf8mb4 COLLATE utf8mb4_general_ci"
}
