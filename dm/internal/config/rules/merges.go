package rules

import (
	"strings"

	"github.com/pingcap/tidb/pkg/util/filter"

	"github.com/shardmerge/dm/dm/internal/config"
	"github.com/shardmerge/dm/dm/internal/sql/schema"
)

// route is a rule with a matcher for its table pattern alone.
type route struct {
	config.RouteRule
	tables *filter.Filter
}

func compileRoutes(caseSensitive bool, rules []config.RouteRule) ([]route, error) {
	routes := make([]route, len(rules))
	for i, rule := range rules {
		var list config.BlockAllowList
		if rule.TablePattern != "" {
			list.DoDBs = []string{rule.TablePattern}
		}
		tables, err := list.Compile(caseSensitive)
		if err != nil {
			return nil, err
		}
		routes[i] = route{rule, tables}
	}
	return routes, nil
}

// Merges reports whether the routes could send another table to the same target as name or, for a
// database, another database or some of its tables. It goes by the patterns, not by what exists
// now, and errs towards true.
func (r *Rules) Merges(name schema.Name) bool {
	target, err := r.Route(name)
	if err != nil {
		return true
	}
	// A table that no route matches keeps its name.
	if r.alsoReaches(target, name, target) {
		return true
	}
	for _, rule := range r.routes {
		// MySQL may, and TiDB does, take names that differ in case for the same.
		if !strings.EqualFold(rule.TargetSchema, target.Schema) {
			continue
		}
		if name.Table == "" {
			if !literal(rule.SchemaPattern) || !r.same(rule.SchemaPattern, name.Schema) {
				return true
			}
			continue
		}
		other, single := schema.Name{Schema: rule.SchemaPattern, Table: target.Table}, literal(rule.SchemaPattern)
		switch {
		case rule.TargetTable == "" && rule.tables.Match(&filter.Table{Schema: target.Table}):
		case strings.EqualFold(rule.TargetTable, target.Table):
			other.Table, single = rule.TablePattern, single && literal(rule.TablePattern)
		default:
			continue
		}
		if !single || r.alsoReaches(other, name, target) {
			return true
		}
	}
	return false
}

// alsoReaches reports whether other is not name, and is replicated to target.
func (r *Rules) alsoReaches(other, name, target schema.Name) bool {
	if r.same(other.Schema, name.Schema) && r.same(other.Table, name.Table) || !r.Wanted(other) {
		return false
	}
	routed, err := r.Route(other)
	return err != nil || strings.EqualFold(routed.Schema, target.Schema) && strings.EqualFold(routed.Table, target.Table)
}

func (r *Rules) same(a, b string) bool { return a == b || !r.caseSensitive && strings.EqualFold(a, b) }

// literal reports whether a pattern matches one name only.
func literal(pattern string) bool {
	return pattern != "" && pattern[0] != '~' && !strings.ContainsAny(pattern, "*?[")
}
