package rules_test

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/shardmerge/dm/dm/internal/config"
	"github.com/shardmerge/dm/dm/internal/config/rules"
	"github.com/shardmerge/dm/dm/internal/sql/schema"
	_ "github.com/shardmerge/dm/internal/seeded"
)

func named(dotted string) schema.Name {
	database, table, _ := strings.Cut(dotted, ".")
	return schema.Name{Schema: database, Table: table}
}

// routes reads rules written as "db*.t>merged.t".
func routes(specs ...string) (all []config.RouteRule) {
	for _, spec := range specs {
		left, right, _ := strings.Cut(spec, ">")
		from, to := named(left), named(right)
		all = append(all, config.RouteRule{SchemaPattern: from.Schema, TablePattern: from.Table, TargetSchema: to.Schema, TargetTable: to.Table})
	}
	return all
}

func build(t require.TestingT, subtask config.Subtask, source config.Source) *rules.Rules {
	r, err := rules.New(&subtask, &source)
	require.NoError(t, err)
	return r
}

func TestWanted(t *testing.T) {
	list := &config.BlockAllowList{DoDBs: []string{"DB*", "~^log_[0-9]+$", "mysql"}, IgnoreTables: []config.TablePattern{{Schema: "db1", Table: "tmp*"}}}
	r := build(t, config.Subtask{BlockAllowList: list}, config.Source{})
	for name, want := range map[string]bool{
		"db1.t": true, "Db2.T": true, "db1": true, "log_7.t": true, "db2.tmp": true,
		"db1.tmp1": false, "log_x.t": false, "other": false, "mysql.user": false,
	} {
		require.Equal(t, want, r.Wanted(named(name)), name)
	}
	require.Equal(t, "DB*", list.DoDBs[0], "the config is shared, and must not change")

	r = build(t, config.Subtask{BlockAllowList: list}, config.Source{CaseSensitive: true})
	require.True(t, r.Wanted(named("DB1.t")))
	require.False(t, r.Wanted(named("db1.t")))
	require.True(t, build(t, config.Subtask{}, config.Source{}).Wanted(named("any.t")))
}

func TestRoute(t *testing.T) {
	r := build(t, config.Subtask{RouteRules: routes("db*.tb*>Merged.tb", "db*>rest", "db9.tb9>other.t", "one>all.t")}, config.Source{})
	for from, to := range map[string]string{"db1.tb1": "Merged.tb", "DB1.Log": "rest.Log", "db1": "rest", "X.Y": "X.Y", "one.a": "all.t", "one": "all"} {
		got, err := r.Route(named(from))
		require.NoError(t, err)
		require.Equal(t, named(to), got)
	}
	_, err := r.Route(named("db9.tb9"))
	require.ErrorContains(t, err, "more than one route")
}

func TestMerges(t *testing.T) {
	r := build(t, config.Subtask{
		BlockAllowList: &config.BlockAllowList{IgnoreDBs: []string{"merged", "new", "pair"}},
		RouteRules:     routes("db*.tb>merged.tb", "old>new", "a.t>pair.t", "b.t>pair.t", "a.u>pair.u", "c.t>kept.t"),
	}, config.Source{})
	for name, want := range map[string]bool{
		"db1.tb": true, "a.t": true, "c.t": true, "kept.t": true, "kept": true,
		"db1.log": false, "db1": false, "old.t": false, "old": false, "a.u": false, "kept.u": false,
	} {
		require.Equal(t, want, r.Merges(named(name)), name)
	}
}

// A wrong "no" would let one shard's DROP or TRUNCATE take the other shards' rows.
func TestMergesFindsEveryPair(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		part := func(choices ...string) string { return rapid.SampledFrom(choices).Draw(t, "part") }
		var specs []string
		for range rapid.IntRange(1, 3).Draw(t, "routes") {
			specs = append(specs, part("a1", "a2", "a*", "~^a", "m")+"."+part("", "t1", "t2", "t?")+">"+part("m", "a1")+"."+part("", "t1", "x"))
		}
		r := build(t, config.Subtask{RouteRules: routes(specs...)}, config.Source{})
		senders := map[schema.Name][]schema.Name{}
		for _, database := range []string{"a1", "a2", "a3", "m"} {
			for _, table := range []string{"", "t1", "t2", "t3", "x"} {
				name := schema.Name{Schema: database, Table: table}
				if target, err := r.Route(name); err == nil {
					senders[target] = append(senders[target], name)
				}
			}
		}
		for _, names := range senders {
			for _, name := range names {
				require.True(t, len(names) == 1 || r.Merges(name), "%v under %v", names, specs)
			}
		}
	})
}

func TestIgnores(t *testing.T) {
	type event struct {
		names []string
		sql   string
	}
	events := map[string]event{
		"insert":   {[]string{"insert"}, ""},
		"delete":   {[]string{"delete"}, ""},
		"add":      {[]string{"add column", "alter table"}, "ALTER TABLE t ADD c INT"},
		"drop":     {[]string{"drop column", "alter table"}, "ALTER TABLE t DROP c"},
		"dropdb":   {[]string{"drop database"}, "DROP DATABASE db"},
		"nameless": {nil, "CREATE PROCEDURE p() BEGIN END"},
	}
	for _, c := range []struct {
		action                   config.FilterAction
		events, pattern, ignored string
	}{
		{config.Ignore, "delete", "", "delete"},
		{config.Ignore, "all", "", "insert delete add drop dropdb"},
		{config.Ignore, "all dml", "", "insert delete"},
		{config.Ignore, "all ddl", "", "add drop dropdb"},
		{config.Ignore, "none ddl,all", "", "insert delete"},
		{config.Ignore, "none,all", "", ""},
		{config.Ignore, "alter table", "", "add drop"},
		{config.Ignore, "drop column,drop schema", "", "drop dropdb"},
		{config.Ignore, "incompatible ddl changes", "", "drop dropdb"},
		{config.Ignore, "insert", `^create\s+procedure`, "insert nameless"},
		{config.Do, "insert,add column", "", "delete drop dropdb"},
		{config.Do, "all", "^alter", "dropdb nameless"},
	} {
		rule := config.FilterRule{SchemaPattern: "DB*", Action: c.action, Events: strings.Split(c.events, ",")}
		if c.pattern != "" {
			rule.SQLPattern = []string{c.pattern}
		}
		r := build(t, config.Subtask{FilterRules: []config.FilterRule{rule}}, config.Source{})
		var ignored []string
		for label, e := range events {
			if r.Ignores(named("db.T"), e.names, e.sql) {
				ignored = append(ignored, label)
			}
			require.False(t, r.Ignores(named("other.t"), e.names, e.sql))
		}
		require.ElementsMatch(t, strings.Fields(c.ignored), ignored, "%+v", c)
	}
}

func TestTheTasksFilterReplacesTheSourcesForTheSamePatterns(t *testing.T) {
	ignore := func(table, event string) config.FilterRule {
		return config.FilterRule{SchemaPattern: "db", TablePattern: table, Events: []string{event}, Action: config.Ignore}
	}
	r := build(t, config.Subtask{FilterRules: []config.FilterRule{ignore("t", "insert")}},
		config.Source{Filters: []config.FilterRule{ignore("t", "update"), ignore("*", "delete")}})
	for event, want := range map[string]bool{"insert": true, "update": false, "delete": true} {
		require.Equal(t, want, r.Ignores(named("db.t"), []string{event}, ""), event)
	}
}

func TestShadowAndTrash(t *testing.T) {
	subtask, err := config.DecodeSubtask("online-ddl = true")
	require.NoError(t, err)
	r := build(t, *subtask, config.Source{})
	for name, want := range map[string][2]string{
		"db._t_gho": {"db.t", ""}, "db._t_a_new": {"db.t_a", ""}, "db._t_del": {"", "db.t"}, "db.t_gho": {}, "db._t_gho2": {},
	} {
		shadowed, isShadow := r.Shadow(named(name))
		trashed, isTrash := r.Trash(named(name))
		require.Equal(t, []any{named(want[0]), want[0] != "", named(want[1]), want[1] != ""}, []any{shadowed, isShadow, trashed, isTrash}, name)
	}
	subtask.OnlineDDL = false
	_, isShadow := build(t, *subtask, config.Source{}).Shadow(named("db._t_gho"))
	require.False(t, isShadow)
}
