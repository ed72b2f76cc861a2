package httpapi

import (
	"fmt"
	"slices"
	"strings"

	"github.com/shardmerge/dm/dm/internal/base/dmerr"
	"github.com/shardmerge/dm/dm/internal/config"
	"github.com/shardmerge/dm/dm/internal/front/httpapi/spec"
)

// rules is the part of a subtask that table_migrate_rule stands for. One entry of that is an entry
// of the allow list, a route and a filter at once.
type rules struct {
	list    config.BlockAllowList
	routes  []config.RouteRule
	filters []config.FilterRule
}

func rulesIn(s *config.Subtask) rules {
	return rules{value(s.BlockAllowList), s.RouteRules, s.FilterRules}
}

func (r rules) setIn(s *config.Subtask) {
	s.BlockAllowList, s.BlackWhiteList, s.RouteRules, s.FilterRules = nil, nil, r.routes, r.filters
	if len(r.list.DoDBs)+len(r.list.DoTables)+len(r.list.IgnoreDBs)+len(r.list.IgnoreTables) > 0 {
		s.BlockAllowList = &r.list
	}
}

// differences names the blocks of a task file in which two sets of rules differ by more than their order.
func (r rules) differences(other rules) (keys []string) {
	a, b := r.list, other.list
	if !alike(a.DoDBs, b.DoDBs) || !alike(a.DoTables, b.DoTables) || !alike(a.IgnoreDBs, b.IgnoreDBs) || !alike(a.IgnoreTables, b.IgnoreTables) {
		keys = append(keys, "block-allow-list")
	}
	if !alike(r.routes, other.routes) {
		keys = append(keys, "routes")
	}
	if !alike(r.filters, other.filters) {
		keys = append(keys, "filters")
	}
	return keys
}

// alike compares by printed form, in which an empty list is the same as none.
func alike[T any](a, b []T) bool {
	printed := func(items []T) []string {
		return slices.Sorted(slices.Values(each(items, func(item T) string { return fmt.Sprintf("%q", any(item)) })))
	}
	return slices.Equal(printed(a), printed(b))
}

// rulesJSON returns a subtask's table rules, and adds the filters that they name.
func rulesJSON(s *config.Subtask, filters map[string]spec.EventFilter) (shown []spec.TableRule) {
	places := map[config.TablePattern]int{}
	rule := func(database, table string) *spec.TableRule {
		pattern := config.TablePattern{Schema: database, Table: table}
		if _, known := places[pattern]; !known {
			places[pattern] = len(shown)
			shown = append(shown, spec.TableRule{Source: spec.TableRuleSource{SourceName: s.SourceID, Schema: database, Table: table}})
		}
		return &shown[places[pattern]]
	}
	for _, route := range s.RouteRules {
		rule(route.SchemaPattern, route.TablePattern).Target = &spec.TableRuleTarget{Schema: &route.TargetSchema, Table: optional(route.TargetTable)}
	}
	list := value(s.BlockAllowList)
	for _, database := range list.DoDBs {
		rule(database, "")
	}
	for _, table := range list.DoTables {
		rule(table.Schema, table.Table)
	}
	for i, filter := range s.FilterRules {
		// An entry made for a filter would add its tables to the task, so a filter without one is not shown.
		_, listed := places[config.TablePattern{Schema: filter.SchemaPattern, Table: filter.TablePattern}]
		_, whole := places[config.TablePattern{Schema: filter.SchemaPattern, Table: "*"}]
		if filter.Action == config.Ignore && (listed || whole && filter.TablePattern == "") {
			name := fmt.Sprintf("%s-filter-rule-%d", s.SourceID, i)
			filters[name] = spec.EventFilter{IgnoreEvent: optionalList(filter.Events), IgnoreSQL: optionalList(filter.SQLPattern)}
			rule(filter.SchemaPattern, filter.TablePattern).BinlogFilterRule = &[]string{name}
		}
	}
	return shown
}

func optionalList(texts []string) *[]string {
	if len(texts) == 0 {
		return nil
	}
	return &texts
}

// rulesOf is the inverse of rulesJSON.
func rulesOf(source string, given []spec.TableRule, filters map[string]spec.EventFilter) (r rules, err error) {
	given = slices.DeleteFunc(slices.Clone(given), func(rule spec.TableRule) bool { return rule.Source.SourceName != source })
	// With both do-dbs and do-tables, a table would have to be in both.
	byTable := slices.ContainsFunc(given, func(rule spec.TableRule) bool { return rule.Source.Table != "" })
	listed, filtered := map[config.TablePattern]bool{}, map[config.TablePattern]int{}
	for _, rule := range given {
		pattern := config.TablePattern{Schema: rule.Source.Schema, Table: rule.Source.Table}
		entry := pattern
		if byTable && entry.Table == "" {
			entry.Table = "*"
		}
		switch {
		case listed[entry]:
		case byTable:
			r.list.DoTables = append(r.list.DoTables, entry)
		default:
			r.list.DoDBs = append(r.list.DoDBs, entry.Schema)
		}
		listed[entry] = true
		if database, table := value(value(rule.Target).Schema), value(value(rule.Target).Table); database+table != "" {
			r.routes = append(r.routes, config.RouteRule{SchemaPattern: pattern.Schema, TablePattern: pattern.Table, TargetSchema: database, TargetTable: table})
		}
		for _, name := range value(rule.BinlogFilterRule) {
			filter, defined := filters[name]
			if !defined {
				return r, dmerr.BadRequest.New("a table rule names the filter %q, which is not defined", name).Fix("Define it under binlog_filter_rule.")
			}
			// A pattern can have only one filter.
			if _, known := filtered[pattern]; !known {
				filtered[pattern] = len(r.filters)
				r.filters = append(r.filters, config.FilterRule{SchemaPattern: pattern.Schema, TablePattern: pattern.Table, Action: config.Ignore})
			}
			merged := &r.filters[filtered[pattern]]
			merged.Events, merged.SQLPattern = append(merged.Events, value(filter.IgnoreEvent)...), append(merged.SQLPattern, value(filter.IgnoreSQL)...)
		}
	}
	return r, nil
}

// applyRules gives a subtask a request's rules, unless they are its own as the API shows them.
func applyRules(given spec.Task, s *config.Subtask) error {
	wanted, err := rulesOf(s.SourceID, given.TableMigrateRule, value(given.BinlogFilterRule))
	if err != nil {
		return err
	}
	filters := map[string]spec.EventFilter{}
	shown, err := rulesOf(s.SourceID, rulesJSON(s, filters), filters)
	if err != nil || len(wanted.differences(shown)) == 0 {
		return err
	}
	if lost := rulesIn(s).differences(shown); len(lost) > 0 {
		return dmerr.Unsupported.New("the rules of source %q cannot be changed here, since table_migrate_rule cannot hold all of its %s",
			s.SourceID, strings.Join(lost, " and ")).Fix("Change the task's file, in the console or with `dmctl update-task`.")
	}
	wanted.setIn(s)
	return nil
}
