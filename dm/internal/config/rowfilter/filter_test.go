package rowfilter_test

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/shardmerge/dm/dm/internal/config"
	"github.com/shardmerge/dm/dm/internal/config/rowfilter"
	"github.com/shardmerge/dm/dm/internal/sql/row"
	"github.com/shardmerge/dm/dm/internal/sql/schema"
)

var name = schema.Name{Schema: "db", Table: "t"}

func compile(t *testing.T, subtask config.Subtask, rules ...config.ExpressionFilter) (*rowfilter.Filter, error) {
	table, err := schema.Parse("CREATE TABLE t (id INT, at TIMESTAMP NULL, doc JSON, s VARCHAR(9) COLLATE gbk_bin) COLLATE utf8mb4_bin")
	require.NoError(t, err)
	for _, rule := range rules {
		rule.Schema, rule.Table = "DB", "t"
		subtask.ExpressionFilters = append(subtask.ExpressionFilters, rule)
	}
	return rowfilter.New(&subtask, name, table)
}

func image(id string) row.Row {
	return row.Row{{Kind: row.Number, Text: id}, {Kind: row.Temporal, Text: "2024-01-01 20:00:00"}, {}, {}}
}

func TestEachExpressionSeesItsOwnKindOfChange(t *testing.T) {
	f, err := compile(t, config.Subtask{},
		config.ExpressionFilter{InsertValueExpr: "id = 1"},
		config.ExpressionFilter{DeleteValueExpr: "id = 2"},
		config.ExpressionFilter{UpdateOldValueExpr: "id = 3", UpdateNewValueExpr: "id = 4"},
		config.ExpressionFilter{UpdateNewValueExpr: "id = 5"},
		config.ExpressionFilter{InsertValueExpr: "id = NULL"})
	require.NoError(t, err)
	for _, c := range []struct {
		before, after row.Row
		skips         bool
	}{
		{nil, image("1"), true}, {nil, image("2"), false}, {nil, image("5"), false},
		{image("2"), nil, true}, {image("1"), nil, false}, {image("3"), nil, false},
		{image("3"), image("4"), true}, {image("3"), image("9"), false}, {image("9"), image("4"), false},
		{image("9"), image("5"), true}, {image("2"), image("1"), false},
	} {
		skips, err := f.Skips(row.Change{Before: c.before, After: c.after}, 0)
		require.NoError(t, err)
		require.Equal(t, c.skips, skips, "%v to %v", c.before, c.after)
	}
}

func TestTimestampsAreReadInTheTasksZone(t *testing.T) {
	for zone, want := range map[string]bool{"": false, "+8:00": true, "Asia/Shanghai": true} {
		f, err := compile(t, config.Subtask{Timezone: zone}, config.ExpressionFilter{InsertValueExpr: "at >= '2024-01-02'"})
		require.NoError(t, err)
		skips, err := f.Skips(row.Change{After: image("1")}, 0)
		require.NoError(t, err)
		require.Equal(t, want, skips, zone)
	}
}

func TestOtherTablesHaveNoFilter(t *testing.T) {
	f, err := compile(t, config.Subtask{CaseSensitive: true}, config.ExpressionFilter{InsertValueExpr: "TRUE"})
	require.NoError(t, err)
	require.Nil(t, f)
	skips, err := f.Skips(row.Change{After: image("1")}, 0)
	require.NoError(t, err)
	require.False(t, skips)
}

func TestAnExpressionOnAnAbsentColumnDropsNothing(t *testing.T) {
	f, err := compile(t, config.Subtask{},
		config.ExpressionFilter{InsertValueExpr: "gone IS NULL"},
		config.ExpressionFilter{UpdateOldValueExpr: "id = 1", UpdateNewValueExpr: "NOT later = 1"},
		config.ExpressionFilter{DeleteValueExpr: "id = 1"})
	require.NoError(t, err)
	require.Equal(t, []string{"`gone`", "`later`"}, f.Absent())
	for _, change := range []row.Change{{After: image("1")}, {Before: image("1"), After: image("1")}, {Before: image("1")}} {
		skips, err := f.Skips(change, 0)
		require.NoError(t, err)
		require.Equal(t, change.After == nil, skips)
	}
}

func TestRefusals(t *testing.T) {
	for text, want := range map[string]string{
		"doc->'id' = 1":             "not a JSON path",
		"NOW(6) > at":               "number of arguments",
		"s = 'a'":                   "collation gbk_bin",
		"id > RAND()":               "function RAND",
		"id IN (SELECT 1)":          "not supported",
		"id & 1":                    "not supported",
		"id = _latin1'1'":           "the literal",
		"CASE id WHEN 1 THEN 1 END": "not supported",
		"ABS(id, 1)":                "number of arguments",
		"id =":                      "not an SQL expression",
		"id FROM t":                 "not an SQL expression",
		"id = 1 junk":               "not an SQL expression",
		"id, id":                    "not an SQL expression",
		"*":                         "not an SQL expression",
	} {
		_, err := compile(t, config.Subtask{}, config.ExpressionFilter{DeleteValueExpr: text})
		require.ErrorContains(t, err, want, text)
		require.ErrorContains(t, err, "`db`.`t`")
	}
}

func TestABadDateIsAnErrorNotAVerdict(t *testing.T) {
	f, err := compile(t, config.Subtask{}, config.ExpressionFilter{InsertValueExpr: "at < 'soon'"})
	require.NoError(t, err)
	_, err = f.Skips(row.Change{After: image("1")}, 0)
	require.ErrorContains(t, err, `"soon" is not a date`)
}
