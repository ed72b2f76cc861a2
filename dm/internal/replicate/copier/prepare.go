package copier

import (
	"context"
	"database/sql"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"

	"go.uber.org/zap"
	"golang.org/x/sync/errgroup"

	"github.com/shardmerge/dm/dm/internal/base/dmerr"
	"github.com/shardmerge/dm/dm/internal/base/guard"
	"github.com/shardmerge/dm/dm/internal/config"
	"github.com/shardmerge/dm/dm/internal/db/dbconn"
	"github.com/shardmerge/dm/dm/internal/db/shards"
	"github.com/shardmerge/dm/dm/internal/sql/ddl"
	"github.com/shardmerge/dm/dm/internal/sql/extract"
	"github.com/shardmerge/dm/dm/internal/sql/schema"
	"github.com/shardmerge/dm/dm/internal/target/dialect"
)

// Table is a shard with its definition.
type Table struct {
	shards.Shard
	Table *schema.Table
	// Columns is its lock's column map, if it has one.
	Columns map[string]string
}

// placed returns the columns that the shard needs on the target, under their names there.
func (t Table) placed() *schema.Table {
	if len(t.Columns) == 0 {
		return t.Table
	}
	placed := &schema.Table{Collation: t.Table.Collation}
	for _, column := range t.Table.Columns {
		if name, moved := t.Columns[strings.ToLower(column.Name)]; moved {
			column.Name = name
		}
		if column.Name != "" {
			placed.Columns = append(placed.Columns, column)
		}
	}
	return placed
}

func namesOf(tables []Table) []schema.Name {
	names := make([]schema.Name, len(tables))
	for i, t := range tables {
		names[i] = t.Name
	}
	return names
}

// preparer makes the target ready for some shards. Every step may be repeated.
type preparer struct {
	*Copier
	// databases holds the collation of each wanted upstream database.
	databases map[string]string
}

// Prepare creates the shards' targets where they are missing, and widens them until they hold the
// shards' rows. It also creates the routes of the given databases. It returns what failed, by target.
func (c *Copier) Prepare(ctx context.Context, tables []Table, databases []string) map[schema.Name]error {
	byTarget, failures := map[schema.Name][]Table{}, map[schema.Name]error{}
	for _, t := range tables {
		byTarget[t.Target] = append(byTarget[t.Target], t)
	}
	p := &preparer{Copier: c}
	if err := p.createDatabases(ctx, tables, databases); err != nil {
		failures[schema.Name{}] = err
		for target := range byTarget {
			failures[target] = err
		}
		return failures
	}
	var mu sync.Mutex
	var group errgroup.Group
	group.SetLimit(max(c.Subtask.PoolSize, 1))
	for target, members := range byTarget {
		group.Go(func() error {
			err := guard.Call(c.Logger, func() error {
				if err := p.createTable(ctx, members[0]); err != nil {
					return err
				}
				return p.widen(ctx, target, members)
			})
			if err != nil {
				mu.Lock()
				defer mu.Unlock()
				failures[target] = err
			}
			return nil
		})
	}
	_ = group.Wait()
	return failures
}

func (p *preparer) strict() bool { return p.Subtask.CollationCompatible == config.CollationStrict }

// run runs DDL in a form that the target has words for.
func (p *preparer) run(ctx context.Context, db interface {
	ExecContext(context.Context, string, ...any) (sql.Result, error)
}, statement string) error {
	err := dialect.Target{DB: p.Target, Loose: !p.strict(), Logger: p.Logger}.Run(ctx, statement, func(text string) error {
		_, err := db.ExecContext(ctx, text)
		return err
	})
	return p.refused(err, statement)
}

func (p *preparer) refused(err error, statement string) error {
	const unknownCharset, unknownCollation = 1115, 1273
	code := dbconn.Code(err)
	if code == 0 || dbconn.Transient(err) {
		return err
	}
	remedy := "bring the target to that state by hand, in a way that it accepts, then resume-task"
	if p.strict() && (code == unknownCharset || code == unknownCollation) {
		remedy += "; or set `collation_compatible: loose`, which picks a collation that the target has"
	}
	return dmerr.DDLRefused.Wrap(err, "the target refuses %s", statement).Fix("%s", remedy)
}

// createDatabases creates those that tables go to, and the routes of those that have no table.
func (p *preparer) createDatabases(ctx context.Context, tables []Table, databases []string) (err error) {
	if p.databases, err = p.Databases(ctx); err != nil {
		return err
	}
	origins := map[string]string{} // target to upstream
	note := func(target, upstream string) {
		if known, ok := origins[target]; !ok || upstream < known {
			origins[target] = upstream
		}
	}
	filled := map[string]bool{}
	for _, t := range tables {
		note(t.Target.Schema, t.Name.Schema)
		filled[t.Name.Schema] = true
	}
	for _, name := range databases {
		if filled[name] {
			continue
		}
		target, err := p.Rules.Route(schema.Name{Schema: name})
		if err != nil {
			return err
		}
		note(target.Schema, name)
	}
	existing, err := dbconn.Column[string](ctx, p.Target, "SHOW DATABASES")
	if err != nil {
		return err
	}
	for _, name := range existing {
		delete(origins, name)
	}
	for _, name := range slices.Sorted(maps.Keys(origins)) {
		statement := "CREATE DATABASE IF NOT EXISTS " + schema.Quote(name)
		if collation := p.databases[origins[name]]; collation != "" {
			statement += " " + schema.CollationSQL(collation)
		}
		if err := p.run(ctx, p.Target, statement); err != nil {
			return err
		}
	}
	return nil
}

// createTable runs the upstream's own CREATE TABLE. If the target will not have that, it gets the
// columns and indexes alone.
func (p *preparer) createTable(ctx context.Context, t Table) error {
	if _, exists, err := dbconn.ShowCreate(ctx, p.Target, t.Target); err != nil || exists {
		return err
	}
	run := func(statement string) error {
		return p.run(ctx, p.Target, "CREATE TABLE IF NOT EXISTS "+strings.TrimPrefix(statement, "CREATE TABLE "))
	}
	live, err := new(shards.Catalog).Read(ctx, p.Upstream.DB, t.Name)
	if dbconn.Transient(err) {
		return err
	}
	statement, err := p.routed(t, live)
	if keyed := extract.Keyed(t.Table, p.Rules.Extracted(t.Name)); keyed != t.Table {
		return run(keyed.CreateSQL(t.Target))
	}
	if err == nil {
		if err = run(statement); !dmerr.DDLRefused.Has(err) {
			return err
		}
	}
	if err := run(t.Table.CreateSQL(t.Target)); err != nil {
		return err
	}
	p.Logger.Warn("created a table without its partitioning, constraints and options", zap.Stringer("table", t.Target), zap.Error(err))
	return nil
}

func (p *preparer) routed(t Table, live shards.Definition) (string, error) {
	if live.Table == nil || !live.Table.Equal(t.Table) {
		return "", fmt.Errorf("%s has changed upstream since", t.Name)
	}
	statements, err := ddl.Parse(live.Create, ddl.Session{Schema: t.Name.Schema})
	if err != nil {
		return "", err
	}
	if len(statements) != 1 || statements[0].Kind != ddl.CreateTable {
		return "", fmt.Errorf("the definition of %s is not one CREATE TABLE", t.Name)
	}
	var implied *schema.Defaults
	if p.strict() {
		// A server that has another default for utf8mb4 always prints the collation.
		implied = &schema.Defaults{Collation: p.databases[t.Name.Schema], UTF8MB4: "utf8mb4_general_ci"}
	}
	return statements[0].SQL(func(name schema.Name) schema.Name {
		if target, err := p.Rules.Route(name); err == nil {
			return target
		}
		return name
	}, implied)
}

// widen alters a target table until it holds the rows of all its shards.
func (p *preparer) widen(ctx context.Context, target schema.Name, members []Table) error {
	if statements, err := p.widening(ctx, p.Target, target, members); err != nil || len(statements) == 0 {
		return err
	}
	// Other sources widen the same table, and two plans made from one reading could undo each other.
	// The DDL runs in the session that holds the lock, which the server ends if this worker freezes.
	conn, err := p.lockTable(ctx, "widen", target, true)
	if err != nil {
		return err
	}
	defer dbconn.Discard(conn)
	statements, err := p.widening(ctx, conn, target, members)
	if err != nil {
		return err
	}
	for _, statement := range statements {
		if err := p.Owner(ctx); err != nil {
			return err
		}
		p.Logger.Info("widening the target", zap.String("statement", statement.SQL))
		if err := p.run(ctx, conn, statement.SQL); err != nil {
			return err
		}
	}
	return nil
}

func (p *preparer) widening(ctx context.Context, q dbconn.Querier, target schema.Name, members []Table) ([]schema.Statement, error) {
	actual, err := dbconn.ReadTable(ctx, q, target)
	if err != nil {
		return nil, err
	}
	if actual == nil {
		return nil, dmerr.FullCopy.New("%s was dropped from the target", target).Fix("resume-task, which creates it again")
	}
	wide, seen := actual, map[*schema.Table]bool{}
	for _, t := range members {
		filled, _ := extract.With(t.placed(), actual, p.Rules.Extracted(t.Name))
		if seen[filled] {
			continue
		}
		seen[filled] = true
		fit := shards.Widen(wide, filled)
		// Whoever turns the check off has chosen the target's types; strict mode still guards the rows.
		if len(fit.Conflicts) > 0 && !p.Subtask.IgnoresCheck("table_schema") {
			return nil, dmerr.SchemaMismatch.New("%s cannot take every row of shard %s-%s: %s",
				target, p.Subtask.SourceID, t.Name, strings.Join(fit.Conflicts, "; ")).
				Fix("alter the target so that it holds the shard's values, then resume-task; " +
					"or add table_schema to ignore-checking-items, to let the target convert them")
		}
		wide = fit.Widened
	}
	alteration := schema.Unchanged(actual)
	alteration.After = wide
	for len(alteration.Origin) < len(wide.Columns) {
		alteration.Origin = append(alteration.Origin, schema.NewColumn)
	}
	return schema.Diff(target, actual, alteration), nil
}
