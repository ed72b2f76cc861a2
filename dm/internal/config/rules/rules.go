// Package rules answers, for an upstream table, what a task does with it: whether it is
// replicated, to where, and which of its events.
package rules

import (
	"regexp"
	"slices"

	"github.com/pingcap/tidb/pkg/util/filter"
	regexprrouter "github.com/pingcap/tidb/pkg/util/regexpr-router"

	"github.com/shardmerge/dm/dm/internal/base/dmerr"
	"github.com/shardmerge/dm/dm/internal/config"
	"github.com/shardmerge/dm/dm/internal/sql/schema"
)

// Rules holds the compiled rules of one subtask. It is safe for concurrent use.
type Rules struct {
	caseSensitive bool
	list          *filter.Filter
	router        *regexprrouter.RouteTable
	routes        []route
	origins       origins
	filters       eventFilters
	// forbids is set if a filter has the action Error.
	forbids       bool
	scope         config.CopyScope
	shadow, trash []*regexp.Regexp
}

// New compiles a subtask's rules together with those of its source, which may be nil.
// Names are case-sensitive if either says so.
func New(subtask *config.Subtask, source *config.Source) (*Rules, error) {
	if source == nil {
		source = new(config.Source)
	}
	r := &Rules{caseSensitive: subtask.CaseSensitive || source.CaseSensitive}
	var err error
	if r.list, err = subtask.BlockAllowList.Compile(r.caseSensitive); err != nil {
		return nil, err
	}
	if r.router, err = config.CompileRoutes(r.caseSensitive, subtask.RouteRules...); err != nil {
		return nil, err
	}
	if r.routes, err = compileRoutes(r.caseSensitive, subtask.RouteRules); err != nil {
		return nil, err
	}
	if r.origins, err = compileOrigins(r.caseSensitive, subtask); err != nil {
		return nil, err
	}
	if r.filters, err = compileFilters(r.caseSensitive, subtask.FilterRules, source.Filters); err != nil {
		return nil, err
	}
	r.forbids = slices.ContainsFunc(slices.Concat(subtask.FilterRules, source.Filters), func(f config.FilterRule) bool { return f.Action == config.Error })
	// An incremental task has no copy for the mydumper's keys to narrow.
	if subtask.Mode != config.ModeIncremental {
		if r.scope, err = subtask.Scope(); err != nil {
			return nil, err
		}
	}
	if !subtask.OnlineDDL {
		return r, nil
	}
	if r.shadow, err = config.CompileTableRules(subtask.ShadowTableRules); err != nil {
		return nil, err
	}
	if r.trash, err = config.CompileTableRules(subtask.TrashTableRules); err != nil {
		return nil, err
	}
	return r, nil
}

// Wanted reports whether the block-allow list lets a table through, or a database if name has no
// table. System databases are never wanted. For a shadow or trash table, ask about its real table.
func (r *Rules) Wanted(name schema.Name) bool {
	return !filter.IsSystemSchema(name.Schema) && r.list.Match(&filter.Table{Schema: name.Schema, Name: name.Table})
}

// Route returns the name that a table or database has on the target.
func (r *Rules) Route(name schema.Name) (schema.Name, error) {
	database, table, err := r.router.Route(name.Schema, name.Table)
	if err != nil {
		return schema.Name{}, dmerr.BadConfig.New("%s matches more than one route", name).
			Fix("Narrow the patterns under routes, so that at most one route with a table-pattern, or else one without, matches it.")
	}
	if name.Table == "" {
		table = ""
	}
	return schema.Name{Schema: database, Table: table}, nil
}

// Shadow returns the table that name is to replace, if it is an online schema change's new copy.
func (r *Rules) Shadow(name schema.Name) (realName schema.Name, ok bool) {
	return realTable(r.shadow, name)
}

// Trash returns the table that name belongs to, if it is an online schema change's log or old copy.
func (r *Rules) Trash(name schema.Name) (realName schema.Name, ok bool) {
	return realTable(r.trash, name)
}

func realTable(rules []*regexp.Regexp, name schema.Name) (schema.Name, bool) {
	for _, rule := range rules {
		if groups := rule.FindStringSubmatch(name.Table); groups != nil && groups[1] != "" {
			return schema.Name{Schema: name.Schema, Table: groups[1]}, true
		}
	}
	return schema.Name{}, false
}
