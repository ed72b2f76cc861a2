package merge

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/shardmerge/dm/dm/internal/sql/schema"
	_ "github.com/shardmerge/dm/internal/seeded"
)

func parse(t require.TestingT, columns string) *schema.Table {
	table, err := schema.Parse("CREATE TABLE t (" + columns + ") DEFAULT CHARSET=utf8mb4 COLLATE=utf8mb4_bin")
	require.NoError(t, err)
	return table
}

func TestWiden(t *testing.T) {
	for _, c := range []struct{ table, shard, want, conflict string }{
		{table: "a bigint, b int", shard: "A int not null", want: "a bigint, b int"},
		{table: "a varchar(5) not null", shard: "a varchar(9)", want: "a varchar(9)"},
		{table: "a varchar(5) default 'x'", shard: "a varchar(3)", want: "a varchar(5) default 'x'"},
		{table: "a varchar(9) charset latin1", shard: "a varchar(5)", want: "a varchar(9)"},
		{table: "a varchar(9) charset latin1", shard: "a varchar(5) charset gbk", want: "a varchar(9)"},
		{table: "a text", shard: "a text charset big5", want: "a mediumtext"},
		{table: "a int not null", shard: "b int not null, c int not null default 1", want: "a int, b int, c int not null default 1"},
		{table: "a int", shard: "a int, g int as (a + 1)", want: "a int"},
		{table: "a int", shard: "a datetime", conflict: "`a` is "},
		{table: "a int, g int as (a + 1)", shard: "a int, g int", conflict: "generated"},
		{table: "a int, b int not null, primary key (b)", shard: "a int", conflict: "primary key"},
	} {
		table := parse(t, c.table)
		fit := Widen(table, parse(t, c.shard))
		require.Equal(t, parse(t, c.table), table, "the argument was changed")
		if c.conflict != "" {
			require.Contains(t, strings.Join(fit.Conflicts, ";"), c.conflict, "%+v", c)
			continue
		}
		require.Empty(t, fit.Conflicts, "%+v", c)
		require.Equal(t, parse(t, c.want), fit.Widened, "%+v", c)
		require.Equal(t, c.table == c.want, len(fit.Changes) == 0, "%+v", c)
	}
}

func TestWidenedHoldsBoth(t *testing.T) {
	types := rapid.SampledFrom([]string{
		"tinyint", "int unsigned", "bigint", "decimal(5,2)", "decimal(9,0)", "float", "double", "char(3)", "varchar(2)",
		"varchar(7) charset latin1", "varchar(4) charset gbk", "text", "blob", "varbinary(3)", "binary(2)", "date", "datetime(3)",
		"enum('a')", "enum('b','a')", "json",
	})
	rapid.Check(t, func(t *rapid.T) {
		table, shard := parse(t, "a "+types.Draw(t, "table")), parse(t, "a "+types.Draw(t, "shard"))
		fit := Widen(table, shard)
		require.True(t, schema.Holds(fit.Widened.Columns[0], table.Columns[0]))
		require.Equal(t, len(fit.Conflicts) == 0, schema.Holds(fit.Widened.Columns[0], shard.Columns[0]))
		require.Empty(t, Widen(fit.Widened, shard).Changes)
	})
}
