// Command demo gets a real shard merge stuck on conflicting DDL, and out of it with one dmctl command.
// `make demo` runs it. With -stay it leaves the way out to whoever opens the console.
package main

import (
	"flag"
	"fmt"
	"os"
	"strings"
	"time"

	"github.com/shardmerge/dm/internal/testdb"
	"github.com/shardmerge/dm/tests/harness"
)

const (
	task       = "shop"
	source     = "mysql-01"
	definition = "(id INT PRIMARY KEY, item VARCHAR(40)) CHARACTER SET utf8mb4 COLLATE utf8mb4_unicode_ci"
)

func main() {
	stay := flag.Bool("stay", false, "leave the cluster up, with a live conflict, until Ctrl-C")
	flag.Parse()
	var ended bool
	err := harness.Run(func(t harness.T) {
		if !*stay {
			start(t, 2).play()
			return
		}
		d := start(t, 6)
		d.stage()
		// From here on Ctrl-C is the way to end, and no failure.
		defer func() { ended = t.Context().Err() != nil }()
		d.stay(t.Context())
	})
	if err != nil && !ended {
		fmt.Fprintln(os.Stderr, "demo:", err)
		os.Exit(1)
	}
}

type demo struct {
	*harness.Cluster
	shards       []*harness.Table
	merged       *harness.Table
	log, logCopy *harness.Table
}

func start(t harness.T, shards int) *demo {
	say("Starting MySQL, TiDB, dm-master and dm-worker on loopback.")
	mysql, tidb := harness.MySQL(t, testdb.Options{}), harness.TiDB(t)
	d := &demo{
		Cluster: harness.NewCluster(t, harness.Options{MasterArgs: []string{"--openapi"}}),
		merged:  tidb.Table("merged", "orders"),
		log:     mysql.Table("other", "log").Create(definition),
		logCopy: tidb.Table("other", "log"),
	}
	for i := range shards {
		d.shards = append(d.shards, mysql.Table(fmt.Sprint("db", i+1), "orders").Create(definition))
	}

	say("A task copies %d shards, db*.orders, into merged.orders, and other.log as it is; then it follows the binlog.", shards)
	d.write(1000)
	upstream := &harness.Source{ID: source, DB: mysql}
	d.AddSource(upstream)
	d.StartTask(&harness.Task{
		Name: task, Mode: "all", ShardMode: "optimistic", Sources: []*harness.Source{upstream}, Target: tidb,
		Databases: []string{"db*", "other"},
		Routes: []harness.Route{
			{Database: "db*", Table: "orders", TargetDatabase: "merged", TargetTable: "orders"},
			{Database: "db*", TargetDatabase: "merged"},
		},
	})
	d.awaitRows()
	d.count()
	return d
}

func (d *demo) conflict() {
	say("Two shards get different collations, and the application goes on writing.")
	var held []string
	for i, collation := range []string{"utf8mb4_bin", "utf8mb4_general_ci"} {
		d.alter(d.shards[i], "CHARACTER SET utf8mb4 COLLATE "+collation)
		held = append(held, harness.ShardName(source, d.shards[i]))
		d.AwaitHeld(task, held...)
	}
	d.write(100)
	d.AwaitEqual(d.logCopy, d.log)
	say("Both shards are held. other.log still flows.")
	d.count()
}

func (d *demo) play() {
	d.conflict()
	d.dmctl("shard-ddl-lock", "explain")

	say("One command skips both DDLs. Nothing more is written upstream.")
	unlocked := time.Now()
	d.dmctl("shard-ddl-lock", "unlock", harness.LockID(task, d.merged), "--force-remove")
	d.awaitRows()
	say("The held rows were in TiDB %s later.", time.Since(unlocked).Round(10*time.Millisecond))
	d.count()

	say("The next DDL flows with no operator.")
	for _, shard := range d.shards {
		d.alter(shard, "ADD COLUMN note VARCHAR(10)")
		d.write(10)
	}
	d.awaitRows()
	d.AwaitNoLock(task)
	d.count()
	say("Compared row by row in SQL, TiDB holds exactly the rows of the shards and of other.log.")
}

// write inserts rows into every upstream table, and updates and deletes a few.
func (d *demo) write(rows int) {
	for _, table := range append([]*harness.Table{d.log}, d.shards...) {
		table.Insert(rows)
		harness.Churn(table)
	}
}

func (d *demo) alter(table *harness.Table, clauses string) {
	fmt.Printf("mysql> ALTER TABLE %s %s;\n", table, clauses)
	table.Alter(clauses)
}

func (d *demo) dmctl(args ...string) {
	shown := make([]string, len(args))
	for i, arg := range args {
		if shown[i] = arg; strings.Contains(arg, "`") {
			shown[i] = "'" + arg + "'"
		}
	}
	fmt.Printf("\n$ dmctl %s\n", strings.Join(shown, " "))
	fmt.Print(d.Ctl(args...).Stdout)
}

func (d *demo) awaitRows() {
	d.AwaitEqual(d.merged, d.shards...)
	d.AwaitEqual(d.logCopy, d.log)
}

func (d *demo) count() {
	rows := func(table *harness.Table) string { return table.DB.Value("SELECT COUNT(*) FROM " + table.String()) }
	var counts []string
	for _, shard := range d.shards {
		counts = append(counts, rows(shard))
	}
	fmt.Printf("    orders: %s rows in MySQL, %s in TiDB\n", strings.Join(counts, " + "), rows(d.merged))
	fmt.Printf("    log:    %s rows in MySQL, %s in TiDB\n", rows(d.log), rows(d.logCopy))
}

func say(format string, args ...any) { fmt.Printf("\n== "+format+"\n", args...) }
