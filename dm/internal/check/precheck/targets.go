package precheck

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/shardmerge/dm/dm/internal/config"
	"github.com/shardmerge/dm/dm/internal/db/shards"
	"github.com/shardmerge/dm/dm/internal/sql/extract"
	"github.com/shardmerge/dm/dm/internal/sql/schema"
)

// merge is one target table and its shards.
type merge struct {
	*check
	name   schema.Name
	actual *schema.Table // nil if the target has no such table
	shards []shard
	// variants groups the shards by definition, so the work grows with the distinct ones.
	variants [][]shard
}

func (c *check) checkTargets(ctx context.Context) {
	merges := map[schema.Name]*merge{}
	for _, u := range c.sources {
		for _, s := range u.tables {
			if merges[s.Target] == nil {
				merges[s.Target] = &merge{check: c, name: s.Target}
			}
			merges[s.Target].include(s)
		}
	}
	names := slices.SortedFunc(maps.Keys(merges), shards.Compare)
	c.checkTargetPrivileges(ctx, names)
	c.checkTargetConnections(ctx)

	var missing, occupied []schema.Name
	definitions, errs := c.catalog.ReadAll(ctx, c.target.DB, names)
	for i, name := range names {
		m := merges[name]
		if err := errs[i]; err != nil {
			if !denied(err) {
				c.broken(itemTableSchema, "target", "read "+name.String(), err)
			}
			continue
		}
		m.actual = definitions[i].Table
		m.checkShards()
		m.checkAutoIncrement(ctx)
		m.checkExtracted()
		switch {
		case m.actual != nil:
			m.checkFit()
			if m.fresh() && m.occupied(ctx) {
				occupied = append(occupied, name)
			}
		case m.shards[0].from.subtask.Mode == config.ModeIncremental:
			missing = append(missing, name)
		}
	}
	if len(missing) > 0 {
		c.add(warning, itemTableSchema, "target", "there is no table "+some(missing)+", and an incremental task creates only those that its binlog creates",
			"create it as the shards were at the start position, or use `task-mode: all`")
	}
	if len(occupied) > 0 {
		c.add(warning, itemTableEmpty, "target", "there are rows in "+some(occupied)+" already; the full copy keeps them, and stops if one differs from a shard's row with its key",
			"none is needed for rows of others; `dmctl resync` brings those of an earlier copy up to date")
	}
}

func (m *merge) include(s shard) {
	m.shards = append(m.shards, s)
	if s.Table == nil {
		return
	}
	i := slices.IndexFunc(m.variants, func(v []shard) bool { return v[0].Table == s.Table })
	if i < 0 {
		i = slices.IndexFunc(m.variants, func(v []shard) bool { return v[0].Table.Equal(s.Table) })
	}
	if i < 0 {
		m.variants = append(m.variants, []shard{s})
		return
	}
	m.variants[i] = append(m.variants[i], s)
}

func (m *merge) where() string { return "target table " + m.name.String() }

// fresh reports whether every shard is about to be copied as it is now.
func (m *merge) fresh() bool {
	return !slices.ContainsFunc(m.shards, func(s shard) bool { return !s.from.fresh() })
}

func (m *merge) severity() severity {
	if m.fresh() {
		return failure
	}
	return warning
}

// checkShards compares the shards with each other.
func (m *merge) checkShards() {
	follows := m.shards[0].from.follows()
	if len(m.shards) > 1 && m.task.ShardMode == config.ShardNone && follows {
		m.add(warning, itemShardSchema, m.where(),
			fmt.Sprintf("%d shards are merged without a shard-mode, so the DDL of each runs on the target, DROP and TRUNCATE too", len(m.shards)),
			"set `shard-mode: optimistic`, or filter the shards' DDL out")
	}
	if len(m.variants) < 2 {
		return
	}
	first := m.variants[0][0]
	joined := first.Table
	for _, variant := range m.variants[1:] {
		fit := shards.Widen(joined, variant[0].Table)
		joined = fit.Widened
		differences := differences(first.Table, variant[0].Table)
		severity, remedy := warning, "alter the shards to agree, unless a schema change is being rolled out"
		switch {
		// A target that exists may hold both sides of a conflict; checkFit has the say then.
		case len(fit.Conflicts) > 0 && m.actual == nil:
			severity, remedy = m.severity(), "alter the shards to agree, or create the target with a type that holds both"
		case m.task.ShardMode == config.ShardPessimistic && follows && !sameColumns(first.Table, variant[0].Table):
			severity, remedy = m.severity(), "alter the shards to agree, as pessimistic mode requires, or use `shard-mode: optimistic`"
		}
		if len(differences) > 0 {
			m.add(severity, itemShardSchema, m.where(),
				fmt.Sprintf("compared with %s, the schema of %s has %s", first, some(variant), some(differences)), remedy)
		}
	}
}

func sameColumns(a, b *schema.Table) bool {
	return slices.EqualFunc(a.Columns, b.Columns, func(x, y schema.Column) bool {
		return strings.EqualFold(x.Name, y.Name) && x.Type.String() == y.Type.String()
	})
}

// differences describes b in terms of a, leaving out comments, which harm nothing.
func differences(a, b *schema.Table) []string {
	var found []string
	for _, column := range b.Columns {
		column.Comment = ""
		i := a.Column(column.Name)
		if i < 0 {
			found = append(found, "an extra column "+schema.Quote(column.Name))
			continue
		}
		other := a.Columns[i]
		other.Name, other.Comment = column.Name, ""
		if other.Definition() != column.Definition() {
			found = append(found, column.Definition()+" in place of "+other.Definition())
		}
	}
	for _, column := range a.Columns {
		if b.Column(column.Name) < 0 {
			found = append(found, "no column "+schema.Quote(column.Name))
		}
	}
	if len(found) == 0 && !sameColumns(a, b) {
		found = append(found, "its columns in another order")
	}
	for _, key := range keysLacking(b, a) {
		found = append(found, "an extra "+key)
	}
	for _, key := range keysLacking(a, b) {
		found = append(found, "no "+key)
	}
	if a.Collation != b.Collation {
		found = append(found, "the collation "+b.Collation+" in place of "+a.Collation)
	}
	return found
}

// keysLacking describes the keys of a that b does not have under any name.
func keysLacking(a, b *schema.Table) []string {
	var lacking []string
	for _, key := range a.Keys() {
		if !slices.ContainsFunc(b.Keys(), func(other schema.Index) bool { return slices.Equal(key.Parts, other.Parts) }) {
			lacking = append(lacking, key.Definition())
		}
	}
	return lacking
}

// checkFit compares the shards with the table that the target has.
func (m *merge) checkFit() {
	for _, variant := range m.variants {
		filled, _ := extract.With(variant[0].Table, m.actual, variant[0].from.rules.Extracted(variant[0].Name))
		fit := shards.Widen(m.actual, filled)
		problem := "it cannot take every row of " + some(variant) + ": "
		switch {
		case len(fit.Conflicts) > 0:
			m.add(m.severity(), itemTableSchema, m.where(), problem+some(fit.Conflicts), "alter the target so that it holds the shard's values")
		case len(fit.Changes) == 0:
		case variant[0].from.copies():
			m.add(warning, itemTableSchema, m.where(), problem+some(fit.Changes), "none is needed: the full copy widens the target")
		default:
			m.add(warning, itemTableSchema, m.where(), problem+some(fit.Changes),
				"none is needed if the DDL that made the difference is still to be replicated; otherwise alter the target")
		}
	}
}

func (m *merge) occupied(ctx context.Context) bool {
	err := m.target.QueryRowContext(ctx, "SELECT 1 FROM "+m.name.String()+" LIMIT 1").Scan(new(int))
	if err != nil && !errors.Is(err, sql.ErrNoRows) && !denied(err) {
		m.broken(itemTableEmpty, "target", "look for rows in "+m.name.String(), err)
	}
	return err == nil
}
