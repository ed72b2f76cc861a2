package shards

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/shardmerge/dm/dm/internal/sql/schema"
)

func parse(t require.TestingT, columns string) *schema.Table {
	table, err := schema.Parse("CREATE TABLE t (" + columns + ") DEFAULT CHARSET=utf8mb4 COLLATE=utf8mb4_bin")
	require.NoError(t, err)
	return table
}

func TestRowKey(t *testing.T) {
	for columns, want := range map[string][]string{
		"a int not null, b int not null, unique key u (a), primary key (b, a)": {"b", "a"},
		"a int, b int not null, unique key u (a), unique key w (b)":            {"b"},
		"a int, b int not null, unique key u (a, b), key k (b)":                nil,
		"a int not null, unique key u ((a + 1))":                               nil,
	} {
		require.Equal(t, want, RowKey(parse(t, columns)), columns)
	}
}
