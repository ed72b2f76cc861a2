package rules

import (
	"strconv"

	regexprrouter "github.com/pingcap/tidb/pkg/util/regexpr-router"

	"github.com/shardmerge/dm/dm/internal/config"
	"github.com/shardmerge/dm/dm/internal/sql/schema"
)

// numbered starts the database to which a numbering router sends a table. No server has such a name.
const numbered = "\x00"

// origins finds the route that a table takes.
type origins struct {
	source string
	routes map[string]config.RouteRule
	// router sends a table to its route's number. The library tells only where a route leads.
	router     *regexprrouter.RouteTable
	extractors map[string][]config.Extractor
}

func compileOrigins(caseSensitive bool, subtask *config.Subtask) (o origins, err error) {
	o = origins{source: subtask.SourceID, routes: map[string]config.RouteRule{}, extractors: map[string][]config.Extractor{}}
	routes := make([]config.RouteRule, len(subtask.RouteRules))
	for i, route := range subtask.RouteRules {
		number := numbered + strconv.Itoa(i)
		if o.extractors[number], err = route.Extractors(); err != nil {
			return o, err
		}
		o.routes[number], routes[i] = route, route
		routes[i].TargetSchema = number
	}
	o.router, err = config.CompileRoutes(caseSensitive, routes...)
	return o, err
}

func (o origins) number(name schema.Name) string {
	// A table that matches several routes has no target, which Route reports.
	number, _, _ := o.router.Route(name.Schema, name.Table)
	return number
}

// RouteOf returns the route that a table takes, if any.
func (r *Rules) RouteOf(name schema.Name) (config.RouteRule, bool) {
	route, ok := r.origins.routes[r.origins.number(name)]
	return route, ok
}

// Extracted returns, by column of the target, the values that a table's route gives all its rows.
func (r *Rules) Extracted(name schema.Name) map[string]string {
	var values map[string]string
	for _, e := range r.origins.extractors[r.origins.number(name)] {
		if values == nil {
			values = map[string]string{}
		}
		values[e.Column] = e.Value(name.Table, name.Schema, r.origins.source)
	}
	return values
}
