package precheck

import (
	"context"
	"database/sql"
	"fmt"
	"slices"
	"strings"

	"github.com/shardmerge/dm/dm/internal/db/dbconn"
	"github.com/shardmerge/dm/dm/internal/sql/extract"
	"github.com/shardmerge/dm/dm/internal/sql/schema"
)

// Counters that run side by side meet at their ends, so each shard's lowest and highest ids are compared.
const idsInAll, leastIDsOfEach, mostIDsOfEach = 200_000, 10, 2000

// checkAutoIncrement finds where several counters feed one key of the target.
func (m *merge) checkAutoIncrement(ctx context.Context) {
	if len(m.shards) < 2 || len(m.variants) == 0 {
		return
	}
	first, target := m.variants[0][0], m.actual
	if target == nil {
		target = extract.Keyed(first.Table, first.from.rules.Extracted(first.Name))
	}
	for _, key := range target.Keys() {
		id := key.Parts[0].Column
		if i := first.Table.Column(id); len(key.Parts) > 1 || i < 0 || !first.Table.Columns[i].AutoIncrement {
			continue
		}
		severity := warning
		problem := fmt.Sprintf("each of its %d shards numbers the key %s by itself, and a number that two of them use stops the second", len(m.shards), schema.Quote(id))
		if collision := m.collision(ctx, id); collision != "" {
			if problem = collision; !m.task.AllowsDuplicates() {
				severity = m.severity()
			}
		}
		m.add(severity, itemAutoIncrement, m.where(), problem, "keep the shards' numbers apart; or "+m.extraction(first))
		return
	}
}

// collision describes an id that two shards have, if it finds one. A shard that cannot be read is another check's finding.
func (m *merge) collision(ctx context.Context, id string) string {
	limit, owners := min(max(idsInAll/len(m.shards), leastIDsOfEach), mostIDsOfEach)/2, map[string]int{}
	pools := map[*upstream]*sql.DB{}
	for i, s := range m.shards {
		if pools[s.from] == nil {
			db, err := dbconn.Upstream(s.from.source.From)
			if err != nil {
				continue
			}
			defer db.Close()
			pools[s.from] = db
		}
		end := fmt.Sprintf("(SELECT %s FROM %s ORDER BY 1", schema.Quote(id), s.Name)
		values, _ := dbconn.Column[string](ctx, pools[s.from], fmt.Sprintf("%s LIMIT %d) UNION (%s DESC LIMIT %[2]d)", end, limit, end[1:]))
		for _, value := range values {
			if owner, taken := owners[value]; taken {
				return fmt.Sprintf("%s and %s both have a row with %s = %s, and the target's key takes only one of them", m.shards[owner], s, schema.Quote(id), value)
			}
			owners[value] = i
		}
	}
	return ""
}

// extraction spells out the route and the target table that tell the shards' rows apart.
func (m *merge) extraction(first shard) string {
	route, routed := first.from.rules.RouteOf(first.Name)
	if !routed {
		route.SchemaPattern, route.TablePattern = first.Name.Schema, first.Name.Table
	}
	if route.TablePattern == "" {
		route.TablePattern = first.Name.Table
	}
	text := fmt.Sprintf("{schema-pattern: %q, table-pattern: %q, target-schema: %q, target-table: %q", route.SchemaPattern, route.TablePattern, m.name.Schema, m.name.Table)
	constants := map[string]string{}
	for _, part := range []struct {
		kind string
		of   func(shard) string
	}{
		{"table", func(s shard) string { return s.Name.Table }},
		{"schema", func(s shard) string { return s.Name.Schema }},
		{"source", func(s shard) string { return s.from.subtask.SourceID }},
	} {
		if slices.ContainsFunc(m.shards, func(s shard) bool { return part.of(s) != part.of(first) }) {
			text += fmt.Sprintf(`, extract-%s: {%[1]s-regexp: "(.*)", target-column: "c_%[1]s"}`, part.kind)
			constants["c_"+part.kind] = ""
		}
	}
	return "route the shards with " + text + "} into this table, which the copy creates if the target has none: " +
		strings.Join(strings.Fields(extract.Keyed(first.Table, constants).CreateSQL(m.name)), " ")
}

// checkExtracted looks at the columns that a route fills.
func (m *merge) checkExtracted() {
	for _, s := range m.shards {
		for column, value := range s.from.rules.Extracted(s.Name) {
			switch {
			case s.Table != nil && s.Table.Column(column) >= 0:
				m.add(failure, itemTableSchema, m.where(), fmt.Sprintf("a route extracts a value into %s, which %s has itself", schema.Quote(column), s),
					"choose a target-column that no shard has")
				return
			case value == "":
				m.add(warning, itemTableSchema, m.where(), fmt.Sprintf("a route extracts nothing from the name of %s, so its rows get '' in %s", s, schema.Quote(column)),
					"correct the route's regular expression")
				return
			}
		}
	}
}
