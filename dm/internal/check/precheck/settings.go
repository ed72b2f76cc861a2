package precheck

import (
	"context"
	"database/sql"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/shardmerge/dm/dm/internal/config"
	"github.com/shardmerge/dm/dm/internal/db/dbconn"
	"github.com/shardmerge/dm/dm/internal/sql/schema"
)

// table runs a query and returns its rows as text, in which NULL is empty.
func table(ctx context.Context, db *sql.DB, query string) ([][]string, error) {
	rows, err := db.QueryContext(ctx, query)
	if err != nil {
		return nil, err
	}
	defer rows.Close()
	columns, err := rows.Columns()
	if err != nil {
		return nil, err
	}
	values, into := make([]sql.NullString, len(columns)), make([]any, len(columns))
	for i := range values {
		into[i] = &values[i]
	}
	var all [][]string
	for rows.Next() {
		if err := rows.Scan(into...); err != nil {
			return nil, err
		}
		row := make([]string, len(values))
		for i, value := range values {
			row[i] = value.String
		}
		all = append(all, row)
	}
	return all, rows.Err()
}

// variables returns the settings that are checked. Those that a server lacks are left out.
func variables(ctx context.Context, db *sql.DB) (map[string]string, error) {
	rows, err := table(ctx, db, "SHOW GLOBAL VARIABLES WHERE Variable_name IN ('version', 'server_id', 'log_bin', "+
		"'binlog_format', 'binlog_row_image', 'binlog_row_value_options', 'gtid_mode', 'max_connections', 'log_slave_updates', 'log_replica_updates')")
	settings := map[string]string{}
	for _, row := range rows {
		settings[row[0]] = row[1]
	}
	return settings, err
}

func (u *upstream) checkSettings(ctx context.Context) {
	settings, err := variables(ctx, u.db)
	if err != nil {
		u.broken(itemVersion, u.where(), "read the server's settings", err)
		return
	}
	if version := settings["version"]; !supported(version) {
		u.add(warning, itemVersion, u.where(), "the server's version, "+version+", is not a supported one",
			"use MySQL 5.7 or later, or MariaDB 10.2 or later")
	}
	if u.copies() {
		// The readers, the lock and one for the catalog.
		u.checkConnections(u.where(), settings, u.subtask.Threads+2, "threads under mydumpers")
	}
	if !u.follows() {
		return
	}
	if settings["log_bin"] != "ON" {
		u.add(failure, itemBinlogEnable, u.where(), "the server writes no binlog",
			"restart it with --log-bin, or use `task-mode: full` for a copy alone")
		return
	}
	if settings["server_id"] == "0" {
		u.add(failure, itemServerID, u.where(), "server_id is 0, so the server refuses replicas",
			"SET GLOBAL server_id to a number that no other server has, and put it in the server's configuration")
	}
	expect := func(item item, name, want string) {
		if got, ok := settings[name]; ok && !strings.EqualFold(got, want) {
			u.add(failure, item, u.where(), fmt.Sprintf("%s is %s, so the binlog does not hold whole rows", name, got),
				fmt.Sprintf("SET GLOBAL %s = '%s', put it in the server's configuration, and reconnect its clients", name, want))
		}
	}
	expect(itemBinlogFormat, "binlog_format", "ROW")
	expect(itemBinlogRowImage, "binlog_row_image", "FULL")
	expect(itemBinlogRowImage, "binlog_row_value_options", "")
	if mode, ok := settings["gtid_mode"]; ok && u.source.EnableGTID && mode != "ON" {
		u.add(failure, itemBinlogEnable, u.where(), "the source has enable-gtid, but the server's gtid_mode is "+mode,
			"turn gtid_mode ON, or set `enable-gtid: false` in the source file")
	}
	u.checkRelaying(ctx, settings)
	u.checkLoggedDatabases(ctx)
}

func supported(version string) bool {
	var major, minor int
	if _, err := fmt.Sscanf(strings.TrimPrefix(version, "5.5.5-"), "%d.%d", &major, &minor); err != nil {
		return false
	}
	least := []int{5, 7}
	if strings.Contains(version, "MariaDB") {
		least = []int{10, 2}
	}
	return slices.Compare([]int{major, minor}, least) >= 0 && !strings.Contains(version, "TiDB")
}

func (c *check) checkConnections(where string, settings map[string]string, need int, option string) {
	// TiDB's zero means no limit.
	if limit, _ := strconv.Atoi(settings["max_connections"]); limit > 0 && limit < need {
		c.add(failure, itemConnNumber, where, fmt.Sprintf("the full copy needs %d connections, and max_connections is %d", need, limit),
			"raise max_connections, or lower "+option)
	}
}

func (c *check) checkTargetConnections(ctx context.Context) {
	need := 0
	for _, u := range c.sources {
		if u.copies() {
			need += u.subtask.PoolSize + 1
		}
	}
	if need == 0 {
		return
	}
	settings, err := variables(ctx, c.target.DB)
	if err != nil {
		c.broken(itemConnNumber, "target", "read the server's settings", err)
		return
	}
	c.checkConnections("target", settings, need, "pool-size under loaders")
}

// checkLoggedDatabases finds the databases whose changes the server keeps out of its binlog.
func (u *upstream) checkLoggedDatabases(ctx context.Context) {
	status, err := table(ctx, u.db, "SHOW MASTER STATUS")
	if dbconn.Code(err) == syntaxError {
		status, err = table(ctx, u.db, "SHOW BINARY LOG STATUS")
	}
	if err != nil && !denied(err) {
		u.broken(itemBinlogDB, u.where(), "read the binlog's status", err)
	}
	if len(status) == 0 {
		return
	}
	do, ignore := status[0][2], status[0][3]
	listed := func(list, database string) bool {
		return slices.ContainsFunc(strings.Split(list, ","), func(name string) bool {
			return name == database || !u.subtask.CaseSensitive && strings.EqualFold(name, database)
		})
	}
	var unlogged []schema.Name
	for _, s := range u.tables {
		if do != "" && !listed(do, s.Name.Schema) || do == "" && listed(ignore, s.Name.Schema) {
			unlogged = append(unlogged, schema.Name{Schema: s.Name.Schema})
		}
	}
	if unlogged = slices.Compact(unlogged); len(unlogged) > 0 {
		u.add(failure, itemBinlogDB, u.where(), "binlog-do-db or binlog-ignore-db keeps "+some(unlogged)+" out of the binlog",
			"change that option and restart the server, or leave the database out with block-allow-list")
	}
}

// checkStart makes sure that the binlog still holds the place where reading begins.
func (u *upstream) checkStart(ctx context.Context) {
	const noBinlog = 1381
	files, err := table(ctx, u.db, "SHOW BINARY LOGS")
	if err != nil {
		if !denied(err) && dbconn.Code(err) != noBinlog {
			u.broken(itemMetaPosition, u.where(), "list the binlog files", err)
		}
		return
	}
	severity, unlessRelayed := failure, ""
	if u.source.EnableRelay {
		severity, unlessRelayed = warning, ", unless the relay log has it"
	}
	switch {
	case u.checkpoint != nil:
		// Only a warning: the worker may know a later position, and has the last word.
		if problem := u.unavailable(ctx, *u.checkpoint, files); problem != "" {
			u.add(warning, itemMetaPosition, u.where(), "the stored checkpoint cannot be resumed"+unlessRelayed+": "+problem,
				"restore the binlog files, or start the task and run `dmctl resync`")
		}
	case u.subtask.Mode != config.ModeIncremental:
	case u.options.StartTime != "":
		u.checkStartTime(ctx)
	case u.subtask.Meta != nil:
		if problem := u.unavailable(ctx, *u.subtask.Meta, files); problem != "" {
			u.add(severity, itemMetaPosition, u.where(), "the task's meta cannot be read from"+unlessRelayed+": "+problem,
				"give meta a position that the server still has, or use `task-mode: all`")
		}
	}
}

// unavailable says why the binlog cannot be read from a position, if it cannot.
func (u *upstream) unavailable(ctx context.Context, at config.Meta, files [][]string) string {
	if at.BinlogGTID != "" && (u.source.EnableGTID || at.BinlogName == "") {
		if _, err := u.binlog().Locate(ctx, at.BinlogGTID); err != nil && !denied(err) {
			problem, _ := explain(err, "")
			return problem
		}
		return ""
	}
	if at.BinlogName == "" || len(files) == 0 {
		return ""
	}
	i := slices.IndexFunc(files, func(file []string) bool { return file[0] == at.BinlogName })
	if i < 0 {
		return fmt.Sprintf("the server has no binlog %s; it has %s to %s", at.BinlogName, files[0][0], files[len(files)-1][0])
	}
	if size, _ := strconv.ParseUint(files[i][1], 10, 64); uint64(at.BinlogPos) > size {
		return fmt.Sprintf("offset %d is past the end of %s, which has %d bytes", at.BinlogPos, at.BinlogName, size)
	}
	return ""
}
