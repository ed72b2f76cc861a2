package precheck

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"sync"

	"github.com/shardmerge/dm/dm/internal/base/dmerr"
	"github.com/shardmerge/dm/dm/internal/db/dbconn"
)

// item names a check, as ignore-checking-items does.
type item string

const (
	itemAutoIncrement        item = "auto_increment_ID"
	itemBinlogDB             item = "binlog_db"
	itemBinlogEnable         item = "binlog_enable"
	itemBinlogFormat         item = "binlog_format"
	itemBinlogRowImage       item = "binlog_row_image"
	itemConnNumber           item = "conn_number"
	itemDumpPrivilege        item = "dump_privilege"
	itemMetaPosition         item = "meta_position"
	itemOnlineDDL            item = "online_ddl"
	itemReplicationPrivilege item = "replication_privilege"
	itemServerID             item = "server_id"
	itemShardSchema          item = "schema_of_shard_tables"
	itemTableEmpty           item = "downstream_table_empty"
	itemTableSchema          item = "table_schema"
	itemTargetPrivilege      item = "target_privilege"
	itemVersion              item = "version"

	// itemConnection cannot be ignored.
	itemConnection item = "connection"
)

type severity string

const (
	failure severity = "error"
	warning severity = "warning"
)

const defaultLimit = 10

type finding struct {
	severity severity
	item     item
	where    string
	problem  string
	remedy   string
}

// findings collects from several goroutines.
type findings struct {
	ignores func(item string) bool

	mu   sync.Mutex
	list []finding
}

func (f *findings) add(severity severity, item item, where, problem, remedy string) {
	if item != itemConnection && f.ignores(string(item)) {
		return
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	f.list = append(f.list, finding{severity, item, where, problem, remedy})
}

// unusable records a database that cannot be reached or logged in to.
func (f *findings) unusable(where string, err error) {
	problem, remedy := explain(err, "check its address and account, and that it is running")
	f.add(failure, itemConnection, where, problem, remedy)
}

// broken records a check that a database did not let us make.
func (f *findings) broken(item item, where, attempt string, err error) {
	if dbconn.Transient(err) {
		f.unusable(where, err)
		return
	}
	problem, remedy := explain(err, fmt.Sprintf("mend the cause, or add %q to ignore-checking-items", item))
	f.add(failure, item, where, "cannot "+attempt+": "+problem, remedy)
}

// explain splits an error into its cause and its remedy, if it has one.
func explain(err error, fallback string) (problem, remedy string) {
	e := dmerr.From(err)
	problem = e.Message
	if e.Cause != nil {
		cause, _ := explain(e.Cause, "")
		problem += ": " + cause
	}
	return problem, cmp.Or(e.Remedy, fallback)
}

func (f *findings) report(options Options) Report {
	if len(f.list) == 0 {
		return Report{Passed: true}
	}
	// Sources are inspected in parallel; within one, the order is that of the checks.
	slices.SortStableFunc(f.list, func(a, b finding) int { return cmp.Compare(a.where, b.where) })
	f.list = slices.Compact(f.list)

	var text strings.Builder
	failures := f.write(&text, failure, options.Errors, "--error")
	warnings := f.write(&text, warning, options.Warnings, "--warn")
	fmt.Fprintf(&text, "%s, %s", count(failures, "error"), count(warnings, "warning"))
	return Report{Passed: failures == 0, Text: text.String()}
}

func (f *findings) write(text *strings.Builder, severity severity, limit int, flag string) (total int) {
	limit = max(0, cmp.Or(limit, defaultLimit))
	for _, found := range f.list {
		if found.severity != severity {
			continue
		}
		if total++; total <= limit {
			fmt.Fprintf(text, "%s [%s] %s: %s\n  remedy: %s\n", severity, found.item, found.where, found.problem, found.remedy)
		}
	}
	if total > limit {
		fmt.Fprintf(text, "%s not shown; `check-task %s %d` lists all\n", count(total-limit, "more "+string(severity)), flag, total)
	}
	return total
}

func count(n int, noun string) string {
	if n == 1 {
		return "1 " + noun
	}
	return fmt.Sprintf("%d %ss", n, noun)
}

// some lists the first few items, so that a finding about thousands of shards stays one line.
func some[T any](items []T) string {
	const shown = 3
	var names []string
	for _, item := range items[:min(shown, len(items))] {
		names = append(names, fmt.Sprint(item))
	}
	text := strings.Join(names, ", ")
	if len(items) > shown {
		text += fmt.Sprintf(" and %d more", len(items)-shown)
	}
	return text
}
