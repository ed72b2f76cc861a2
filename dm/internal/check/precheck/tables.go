package precheck

import (
	"context"
	"fmt"
	"regexp"
	"slices"

	"github.com/shardmerge/dm/dm/internal/config"
	"github.com/shardmerge/dm/dm/internal/config/rules"
	"github.com/shardmerge/dm/dm/internal/db/dbconn"
	"github.com/shardmerge/dm/dm/internal/db/shards"
	"github.com/shardmerge/dm/dm/internal/sql/schema"
)

// shard is an upstream table. Its Table is nil if its definition could not be read.
type shard struct {
	shards.Shard
	shards.Definition
	from *upstream
}

func (s shard) String() string { return s.from.subtask.SourceID + "-" + s.Name.String() }

var cascade = regexp.MustCompile(`(?m)^\s*CONSTRAINT .* FOREIGN KEY .* ON (DELETE|UPDATE) (CASCADE|SET NULL)`)

// checkTables lists the source's shards, and checks each one by itself.
func (u *upstream) checkTables(ctx context.Context) {
	wanted, ghosts, err := shards.List(ctx, u.db, u.rules)
	if err != nil {
		u.broken(itemTableSchema, u.where(), "list the tables", err)
		return
	}
	u.listed = true
	if len(wanted) == 0 {
		u.add(warning, itemTableSchema, u.where(), "no table passes block-allow-list",
			"correct the list, or grant the account SELECT on the tables, which it cannot see otherwise")
	}
	if len(ghosts) > 0 && u.follows() && u.checkpoint == nil {
		u.add(warning, itemOnlineDDL, u.where(),
			"an online schema change seems to be under way in "+some(ghosts)+"; the task cannot follow one whose start it has not read",
			"wait for its cut-over, or drop the ghost table if it was abandoned")
	}

	definitions, errs := u.catalog.ReadAll(ctx, u.db, shards.Names(wanted))
	var keyless, cascading, unversioned, hidden []schema.Name
	for i, s := range wanted {
		definition := definitions[i]
		u.tables = append(u.tables, shard{Shard: s, Definition: definition, from: u})
		switch {
		case denied(errs[i]):
			hidden = append(hidden, s.Name)
		case dbconn.Transient(errs[i]):
			u.unusable(u.where(), errs[i])
			return
		case errs[i] != nil:
			problem, remedy := explain(errs[i], "leave "+s.Name.String()+" out with block-allow-list")
			u.add(u.schemaSeverity(), itemTableSchema, u.where(), problem, remedy)
		}
		if definition.Table == nil {
			continue
		}
		if u.follows() {
			u.checkFilters(u.tables[len(u.tables)-1])
		}
		if u.subtask.Mode != config.ModeIncremental {
			u.checkWhere(ctx, s.Name)
		}
		if shards.RowKey(definition.Table) == nil {
			keyless = append(keyless, s.Name)
		}
		if cascade.MatchString(definition.Create) {
			cascading = append(cascading, s.Name)
		}
		if !shards.Versioned(definition.Engine()) {
			unversioned = append(unversioned, s.Name)
		}
	}

	warn := func(applies bool, names []schema.Name, problem, remedy string) {
		if applies && len(names) > 0 {
			u.add(warning, itemTableSchema, u.where(), fmt.Sprintf(problem, some(names)), remedy)
		}
	}
	warn(!u.copies(), hidden, "the account may not read the definition of %s, so it was not checked", "grant it SELECT on the tables")
	warn(u.follows(), keyless, "there is no primary key or NOT NULL unique index in %s, so each update or delete searches the target",
		"add a primary key if such a table is large and its rows change")
	warn(u.follows(), cascading, "a foreign key of %s cascades, and the binlog leaves cascaded changes out, so the target will keep rows and values that the upstream has lost",
		"have the application change the dependent rows itself, or run `dmctl resync --delete-extra --keep-retired` before you rely on those tables")
	warn(u.copies(), unversioned, "the engine of %s is not InnoDB, so writes upstream wait for each of the copy's queries, or for the whole table if it has no key",
		"convert it to InnoDB, or copy at a quiet time")
}

// schemaSeverity is how much a schema that does not fit matters. Unless a copy is about to be
// taken, the live upstream may be past the position that the task starts from, or in mid-conflict.
func (u *upstream) schemaSeverity() severity {
	if u.fresh() {
		return failure
	}
	return warning
}

// checkRoutes finds the routes that match no table in any source that uses them.
func (c *check) checkRoutes() {
	var order []string
	matched := map[string]bool{}
	for _, u := range c.sources {
		for _, route := range u.subtask.RouteRules {
			label := fmt.Sprintf("schema-pattern %q", route.SchemaPattern)
			if route.TablePattern != "" {
				label += fmt.Sprintf(" and table-pattern %q", route.TablePattern)
			}
			if _, seen := matched[label]; !seen {
				order = append(order, label)
			}
			matched[label] = matched[label] || !u.listed || u.matches(route)
		}
	}
	for _, label := range order {
		if !matched[label] {
			c.add(warning, itemTableSchema, "task", "the route with "+label+" matches no table that passes block-allow-list",
				"correct its patterns; a table that no route matches keeps its own name on the target")
		}
	}
}

// matches tries a route by itself, towards a database that no table is in.
func (u *upstream) matches(route config.RouteRule) bool {
	const probe = "\x00"
	alone := *u.subtask
	route.TargetSchema = probe
	alone.RouteRules = []config.RouteRule{route}
	r, err := rules.New(&alone, u.source)
	return err != nil || slices.ContainsFunc(u.tables, func(s shard) bool {
		target, err := r.Route(s.Name)
		return err != nil || target.Schema == probe
	})
}
