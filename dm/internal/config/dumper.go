package config

import (
	"io"
	"slices"
	"strings"

	tablefilter "github.com/pingcap/tidb/pkg/util/table-filter"
	"github.com/spf13/pflag"

	"github.com/shardmerge/dm/dm/internal/base/dmerr"
	"github.com/shardmerge/dm/dm/internal/sql/condition"
)

// CopyScope is what a `mydumpers` entry asks of the full copy, through its keys and its extra-args.
type CopyScope struct {
	// Where is a condition on the rows to copy, or empty.
	Where string
	// Threads is zero unless extra-args sets it.
	Threads int

	databases []string
	tables    tablefilter.Filter
	// inert names the arguments that only tuned the dump.
	inert []string
}

// Covers reports whether a table's old rows are copied at all.
func (s CopyScope) Covers(database, table string) bool {
	same := func(name string) bool { return strings.EqualFold(name, database) }
	return (len(s.databases) == 0 || slices.ContainsFunc(s.databases, same)) && (s.tables == nil || s.tables.MatchTable(database, table))
}

// dumpTuning holds the arguments that do not change which rows arrive, with their short forms.
var (
	dumpTuning   = map[string]string{"filesize": "F", "statement-size": "s", "rows": "r", "consistency": ""}
	dumpSwitches = map[string]string{"no-views": "W", "no-locks": "", "escape-backslash": "", "transactional-consistency": ""}
)

const useSecurity = "Put the files under the source's from.security."

// dumpRefusals holds, as name or name=value, the arguments that cannot be honoured, with the alternative.
var dumpRefusals = map[string]string{
	"ca": useSecurity, "cert": useSecurity, "key": useSecurity,
	"snapshot":             "It reads a TiDB at an earlier time. Remove it: the copy reads the present.",
	"consistency=snapshot": "It reads a TiDB. Remove it: the copy takes a consistent snapshot of its own.",
	"no-views=false":       "Remove it, and create the views on the target by hand.",
}

// Scope reads the entry. As on stock DM, an argument wins over the key of the same meaning.
func (d Dumper) Scope() (CopyScope, error) {
	var (
		scope            CopyScope
		listed, patterns []string
	)
	flags := pflag.NewFlagSet("", pflag.ContinueOnError)
	flags.SetOutput(io.Discard)
	flags.StringVar(&scope.Where, "where", d.Where, "")
	flags.IntVarP(&scope.Threads, "threads", "t", 0, "")
	flags.StringSliceVarP(&scope.databases, "database", "B", nil, "")
	flags.StringSliceVarP(&listed, "tables-list", "T", nil, "")
	flags.StringArrayVarP(&patterns, "filter", "f", nil, "")
	for name, short := range dumpTuning {
		flags.StringP(name, short, "", "")
	}
	for name, short := range dumpSwitches {
		flags.BoolP(name, short, false, "")
	}
	for _, name := range []string{"ca", "cert", "key", "snapshot"} {
		flags.String(name, "", "")
	}
	words, err := Words(d.ExtraArgs)
	for i := range words {
		words[i] = Unquoted(words[i])
	}
	if err == nil {
		err = flags.Parse(words)
	}
	switch {
	case err != nil:
		return scope, dmerr.BadConfig.New("extra-args: %v", err).Fix("Remove that argument; docs/configuration.md lists those that are known.")
	case flags.NArg() > 0:
		return scope, dmerr.BadConfig.New("extra-args: %q belongs to no argument", flags.Arg(0)).Fix("Put a value that has spaces in quotes.")
	case scope.Threads < 0 || scope.Threads > maxThreads:
		return scope, dmerr.BadConfig.New("extra-args: --threads is %d", scope.Threads).Fix("Give a number from 1 to %d.", maxThreads)
	}
	flags.Visit(func(f *pflag.Flag) {
		_, tunes := dumpTuning[f.Name]
		if _, switches := dumpSwitches[f.Name]; tunes || switches {
			scope.inert = append(scope.inert, "--"+f.Name)
		}
		for _, id := range []string{f.Name, f.Name + "=" + strings.ToLower(f.Value.String())} {
			if remedy, refused := dumpRefusals[id]; refused {
				err = dmerr.Unsupported.New("extra-args: --%s is not supported", id).Fix("%s", remedy)
			}
		}
	})
	if err != nil {
		return scope, err
	}
	if scope.tables, err = chooseTables(listed, patterns); err != nil || strings.TrimSpace(scope.Where) == "" {
		scope.Where = ""
		return scope, err
	}
	return scope, condition.CheckSyntax(scope.Where)
}

// chooseTables returns nil if neither --tables-list nor --filter is given.
func chooseTables(listed, patterns []string) (tablefilter.Filter, error) {
	if len(listed) > 0 && len(patterns) > 0 {
		return nil, dmerr.BadConfig.New("extra-args has both --tables-list and --filter").Fix("Keep one of them.")
	}
	var tables []tablefilter.Table
	for _, name := range listed {
		database, table, qualified := strings.Cut(name, ".")
		if !qualified {
			return nil, dmerr.BadConfig.New("extra-args: %q in --tables-list names no database", name).Fix("Write it as db.table.")
		}
		tables = append(tables, tablefilter.Table{Schema: database, Name: table})
	}
	switch {
	case len(tables) > 0:
		return tablefilter.CaseInsensitive(tablefilter.NewTablesFilter(tables...)), nil
	case len(patterns) == 0:
		return nil, nil
	case slices.ContainsFunc(patterns, func(p string) bool { return strings.HasPrefix(strings.TrimSpace(p), "@") }):
		return nil, dmerr.Unsupported.New("extra-args: --filter cannot name a file").Fix("Give each of its lines as a --filter.")
	}
	filter, err := tablefilter.Parse(patterns)
	if err != nil {
		return nil, dmerr.BadConfig.New("extra-args: --filter is not valid: %v", err).Fix("Write patterns such as 'db*.orders' or '!db.log'.")
	}
	return tablefilter.CaseInsensitive(filter), nil
}

func (r *reader) checkDumper(path string, d Dumper) error {
	scope, err := d.Scope()
	for _, name := range scope.inert {
		r.notice("%s in extra-args has no effect: %s", name, noDumpTool)
	}
	return r.within(path, err)
}
