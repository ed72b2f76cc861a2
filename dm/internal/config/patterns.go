package config

import (
	"regexp"
	"slices"
	"strings"

	"github.com/pingcap/tidb/pkg/util/filter"
	regexprrouter "github.com/pingcap/tidb/pkg/util/regexpr-router"
	router "github.com/pingcap/tidb/pkg/util/table-router"
	selector "github.com/pingcap/tidb/pkg/util/table-rule-selector"

	"github.com/shardmerge/dm/dm/internal/base/dmerr"
)

// A rule is checked by compiling it, here, with the code that a worker uses. TiDB's matchers
// write to the rules that they are given, so they get copies.

func badPattern(err error) error {
	return dmerr.BadConfig.New("a pattern is not valid: %v", err).
		Fix(`Use a name, a wildcard pattern with ?, [a-z] and one final *, or "~" and a regular expression.`)
}

// Compile returns the list's matcher. A nil list matches everything.
func (l *BlockAllowList) Compile(caseSensitive bool) (*filter.Filter, error) {
	var rules filter.Rules
	if l != nil {
		rules = filter.Rules{
			DoDBs: slices.Clone(l.DoDBs), IgnoreDBs: slices.Clone(l.IgnoreDBs),
			DoTables: filterTables(l.DoTables), IgnoreTables: filterTables(l.IgnoreTables),
		}
	}
	matcher, err := filter.New(caseSensitive, &rules)
	if err != nil {
		return nil, badPattern(err)
	}
	return matcher, nil
}

func filterTables(patterns []TablePattern) []*filter.Table {
	tables := make([]*filter.Table, len(patterns))
	for i, p := range patterns {
		tables[i] = &filter.Table{Schema: p.Schema, Name: p.Table}
	}
	return tables
}

// CompileRoutes returns the router for some routes.
func CompileRoutes(caseSensitive bool, routes ...RouteRule) (*regexprrouter.RouteTable, error) {
	rules := make([]*router.TableRule, len(routes))
	for i, r := range routes {
		if r.SchemaPattern == "" || r.TargetSchema == "" {
			return nil, dmerr.BadConfig.New("a route lacks schema-pattern or target-schema").Fix("Set both.")
		}
		if _, err := (&BlockAllowList{DoDBs: nonEmpty(r.SchemaPattern, r.TablePattern)}).Compile(caseSensitive); err != nil {
			return nil, err
		}
		if _, err := r.Extractors(); err != nil {
			return nil, err
		}
		rules[i] = &router.TableRule{SchemaPattern: r.SchemaPattern, TablePattern: r.TablePattern, TargetSchema: r.TargetSchema, TargetTable: r.TargetTable}
	}
	table, err := regexprrouter.NewRegExprRouter(caseSensitive, rules)
	if err != nil {
		return nil, badPattern(err)
	}
	return table, nil
}

func nonEmpty(texts ...string) []string {
	return slices.DeleteFunc(texts, func(text string) bool { return text == "" })
}

// Patterns returns the rule's schema and table pattern as they are matched.
func (f FilterRule) Patterns(caseSensitive bool) TablePattern {
	if caseSensitive {
		return TablePattern{f.SchemaPattern, f.TablePattern}
	}
	return TablePattern{strings.ToLower(f.SchemaPattern), strings.ToLower(f.TablePattern)}
}

// Statements returns one expression for all of sql-pattern, or nil if that is empty.
func (f FilterRule) Statements() (*regexp.Regexp, error) {
	if len(f.SQLPattern) == 0 {
		return nil, nil
	}
	statements, err := regexp.Compile(statementsRegexp(f.SQLPattern))
	if err != nil {
		return nil, dmerr.BadConfig.New("sql-pattern is not valid: %v", err).Fix("Write regular expressions in RE2 syntax.")
	}
	return statements, nil
}

func statementsRegexp(patterns []string) string { return "(?i)" + strings.Join(patterns, "|") }

func (f FilterRule) check() error {
	switch {
	case f.SchemaPattern == "":
		return dmerr.BadConfig.New("schema-pattern is not set").Fix(`Set it, to "*" for every database.`)
	case strings.HasPrefix(f.SchemaPattern, "~") || strings.HasPrefix(f.TablePattern, "~"):
		return dmerr.BadConfig.New("a filter's schema-pattern and table-pattern cannot be regular expressions").
			Fix("Use a wildcard pattern with ?, [a-z] and one final *.")
	case f.Action == "":
		return dmerr.BadConfig.New("action is not set").Fix("Set it to Do, Ignore or Error.")
	case slices.Contains(f.Events, "") || slices.Contains(f.SQLPattern, ""):
		return dmerr.BadConfig.New("events or sql-pattern has an empty item").Fix("Remove it.")
	}
	if err := selector.NewTrieSelector().Insert(f.SchemaPattern, f.TablePattern, f, selector.Insert); err != nil {
		return badPattern(err)
	}
	_, err := f.Statements()
	return err
}

// CompileTableRules compiles shadow-table-rules or trash-table-rules. Each matches a whole name,
// and its one group is the name of the real table.
func CompileTableRules(rules []string) ([]*regexp.Regexp, error) {
	const remedy = `Write a regular expression with one group around the real table's name, such as "^_(.+)_gho$".`
	compiled := make([]*regexp.Regexp, len(rules))
	for i, rule := range rules {
		re, err := regexp.Compile(tableRuleRegexp(rule))
		if err != nil {
			return nil, dmerr.BadConfig.New("%q is not valid: %v", rule, err).Fix(remedy)
		}
		if re.NumSubexp() != 1 {
			return nil, dmerr.BadConfig.New("%q has %d groups", rule, re.NumSubexp()).Fix(remedy)
		}
		compiled[i] = re
	}
	return compiled, nil
}

func tableRuleRegexp(rule string) string { return "^(?:" + rule + ")$" }
