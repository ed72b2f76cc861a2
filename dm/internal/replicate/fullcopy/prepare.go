package fullcopy

import (
	"context"
	"crypto/sha256"
	"database/sql"
	"fmt"
	"maps"
	"slices"
	"strings"

	"go.uber.org/zap"
	"golang.org/x/sync/errgroup"

	"github.com/shardmerge/dm/dm/internal/base/dmerr"
	"github.com/shardmerge/dm/dm/internal/config"
	"github.com/shardmerge/dm/dm/internal/db/dbconn"
	"github.com/shardmerge/dm/dm/internal/db/shards"
	"github.com/shardmerge/dm/dm/internal/sql/ddl"
	"github.com/shardmerge/dm/dm/internal/sql/schema"
)

// preparer makes the target ready for a dump. Every step may be repeated.
type preparer struct {
	*Copy
	manifest   *manifest
	collations collations
}

func (c *Copy) prepare(ctx context.Context, m *manifest) error {
	p := &preparer{Copy: c, manifest: m}
	var err error
	if p.collations, err = readCollations(ctx, c.Target); err != nil {
		return err
	}
	if err := p.createDatabases(ctx); err != nil {
		return err
	}
	byTarget := m.shardsByTarget()
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(max(c.Subtask.PoolSize, 1))
	for _, first := range m.Creates {
		group.Go(func() error {
			if err := p.createTable(ctx, first); err != nil {
				return err
			}
			target := m.Tables[first.Table].Target
			return p.widen(ctx, target, byTarget[target])
		})
	}
	return group.Wait()
}

func (p *preparer) strict() bool { return p.Subtask.CollationCompatible == config.CollationStrict }

// adapt returns DDL with the collations that the target has, unless the task forbids the change.
func (p *preparer) adapt(statement string) string {
	if p.strict() {
		return statement
	}
	adapted := p.collations.adapt(statement)
	if adapted != statement {
		p.Logger.Info("replaced a collation that the target lacks", zap.String("statement", adapted))
	}
	return adapted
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
func (p *preparer) createDatabases(ctx context.Context) error {
	m := p.manifest
	origins := map[string]string{} // target to upstream
	note := func(target, upstream string) {
		if known, ok := origins[target]; !ok || upstream < known {
			origins[target] = upstream
		}
	}
	bare := maps.Clone(m.Databases)
	for _, t := range m.Tables {
		note(t.Target.Schema, t.Name.Schema)
		delete(bare, t.Name.Schema)
	}
	for name := range bare {
		target, err := p.Rules.Route(schema.Name{Schema: name})
		if err != nil {
			return err
		}
		note(target.Schema, name)
	}
	existing, err := column[string](ctx, p.Target, "SHOW DATABASES")
	if err != nil {
		return err
	}
	for _, name := range existing {
		delete(origins, name)
	}
	for _, name := range slices.Sorted(maps.Keys(origins)) {
		statement := "CREATE DATABASE IF NOT EXISTS " + schema.Quote(name)
		if collation := m.Databases[origins[name]]; collation != "" {
			statement = p.adapt(statement + " " + schema.CollationSQL(collation))
		}
		if _, err := p.Target.ExecContext(ctx, statement); err != nil {
			return p.refused(err, statement)
		}
	}
	return nil
}

// createTable runs the upstream's own CREATE TABLE. If the target will not have that, it gets the
// columns and indexes alone.
func (p *preparer) createTable(ctx context.Context, first creation) error {
	t := p.manifest.Tables[first.Table]
	if _, exists, err := dbconn.ShowCreate(ctx, p.Target, t.Target); err != nil || exists {
		return err
	}
	run := func(statement string) error {
		statement = p.adapt("CREATE TABLE IF NOT EXISTS " + strings.TrimPrefix(statement, "CREATE TABLE "))
		_, err := p.Target.ExecContext(ctx, statement)
		return p.refused(err, statement)
	}
	statement, err := p.routed(t, first.SQL)
	if err == nil {
		if err = run(statement); !dmerr.DDLRefused.Has(err) {
			return err
		}
	}
	if err := run(p.manifest.Definitions[t.Definition].CreateSQL(t.Target)); err != nil {
		return err
	}
	p.Logger.Warn("created a table without its partitioning, constraints and options", zap.Stringer("table", t.Target), zap.Error(err))
	return nil
}

func (p *preparer) routed(t table, create string) (string, error) {
	statements, err := ddl.Parse(create, ddl.Session{Schema: t.Name.Schema})
	if err != nil {
		return "", err
	}
	if len(statements) != 1 || statements[0].Kind != ddl.CreateTable {
		return "", fmt.Errorf("the definition of %s is not one CREATE TABLE", t.Name)
	}
	var implied *schema.Defaults
	if p.strict() {
		// A server that has another default for utf8mb4 always prints the collation.
		implied = &schema.Defaults{Collation: p.manifest.Databases[t.Name.Schema], UTF8MB4: "utf8mb4_general_ci"}
	}
	return statements[0].SQL(func(name schema.Name) schema.Name {
		if target, err := p.Rules.Route(name); err == nil {
			return target
		}
		return name
	}, implied)
}

// widen alters a target table until it holds the rows of all its shards.
func (p *preparer) widen(ctx context.Context, target schema.Name, members []int) error {
	if statements, err := p.widening(ctx, p.Target, target, members); err != nil || len(statements) == 0 {
		return err
	}
	// Other sources widen the same table, and two plans made from one reading could undo each other.
	// The DDL runs in the session that holds the lock, which the server ends if this worker freezes.
	conn, err := p.Target.Conn(ctx)
	if err != nil {
		return err
	}
	defer discard(conn)
	if _, err := conn.ExecContext(ctx, "SET SESSION wait_timeout = 60"); err != nil {
		return err
	}
	lock := fmt.Sprintf("dm-widen-%.24x", sha256.Sum256([]byte(strings.ToLower(target.String()))))
	for held := (sql.NullBool{}); !held.Bool; {
		if err := conn.QueryRowContext(ctx, "SELECT GET_LOCK(?, 10)", lock).Scan(&held); err != nil {
			return p.refused(err, "GET_LOCK, which guards the widening of "+target.String())
		}
	}
	statements, err := p.widening(ctx, conn, target, members)
	if err != nil {
		return err
	}
	for _, statement := range statements {
		if err := p.Owner(ctx); err != nil {
			return err
		}
		text := p.adapt(statement.SQL)
		p.Logger.Info("widening the target", zap.String("statement", text))
		if _, err := conn.ExecContext(ctx, text); err != nil {
			return p.refused(err, text)
		}
	}
	return nil
}

func (p *preparer) widening(ctx context.Context, q dbconn.Querier, target schema.Name, members []int) ([]schema.Statement, error) {
	actual, err := dbconn.ReadTable(ctx, q, target)
	if err != nil {
		return nil, err
	}
	if actual == nil {
		return nil, dmerr.FullCopy.New("%s was dropped from the target", target).Fix("resume-task, which creates it again")
	}
	wide, seen := actual, map[int]bool{}
	for _, member := range members {
		t := p.manifest.Tables[member]
		if seen[t.Definition] {
			continue
		}
		seen[t.Definition] = true
		fit := shards.Widen(wide, p.manifest.Definitions[t.Definition])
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
