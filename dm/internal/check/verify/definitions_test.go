package verify

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/shardmerge/dm/dm/internal/db/compare"
	"github.com/shardmerge/dm/dm/internal/sql/schema"
)

func TestShortfalls(t *testing.T) {
	parse := func(columns string) *schema.Table {
		table, err := schema.Parse("CREATE TABLE t (" + columns + ") COLLATE utf8mb4_bin")
		require.NoError(t, err)
		return table
	}
	for _, c := range []struct {
		target      string
		shards      []string
		short, left string
	}{
		{target: "a bigint primary key, b varchar(9), own int, key k (b, own)", shards: []string{"a int not null, b varchar(4), unique key u (a), key other (b)"}},
		{target: "a int", shards: []string{"a int, unique key u (a)", "a int"}},
		{target: "a int, key k (a)", shards: []string{"a int, unique key u (a)", "a int, unique key w (a)"}, short: "UNIQUE KEY `u` (`a`) is missing"},
		{target: "a int, b int, unique key u (a, b)", shards: []string{"a int, b int, unique key u (a)"}, short: "`u` (`a`) is missing"},
		{target: "a int, b int, key k (b, a)", shards: []string{"a int, b int, key k (a)"}, short: "KEY `k` (`a`) is missing"},
		{target: "a int", shards: []string{"a int", "a int, b int"}, short: "column `b` is missing"},
		{target: "a int", shards: []string{"a int", "a bigint"}, short: "cannot hold"},
		{target: "a int not null", shards: []string{"a int"}, short: "is NOT NULL"},
		{target: "a int primary key", shards: []string{"a int primary key auto_increment"}, short: "lacks AUTO_INCREMENT"},
		{target: "a int default 1", shards: []string{"a int default 2"}, short: "DEFAULT"},
		{target: "a int default 1", shards: []string{"a int default 2", "a int default 1"}},
		{target: "a int, b int", shards: []string{"a int, b int as (a + 1)"}, short: "not generated"},
		{target: "a text", shards: []string{"a text, fulltext key f (a)"}, left: "FULLTEXT"},
		{target: "a text", shards: []string{"a text collate utf8mb4_general_ci"}, left: "collation utf8mb4_general_ci"},
	} {
		var members []*compare.Table
		for _, columns := range c.shards {
			members = append(members, &compare.Table{Definition: parse(columns)})
		}
		short, left := shortfalls(parse(c.target), true, members)
		for want, got := range map[*string][]string{&c.short: short, &c.left: left} {
			require.Len(t, got, min(len(*want), 1), c)
			require.Contains(t, strings.Join(got, ""), *want, c)
		}
	}

	ruled := &compare.Table{Definition: parse("w int, unique key u (w)"), Columns: map[string]string{"w": "v"}, Constants: map[string]string{"shop": "1"}}
	short, left := shortfalls(parse("v int, shop varchar(64), unique key u (v, shop)"), true, []*compare.Table{ruled})
	require.Empty(t, short)
	require.Equal(t, []string{"the name `w`, whose values are in `v` by a ruling"}, left)
}
