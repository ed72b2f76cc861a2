package rules_test

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/shardmerge/dm/dm/internal/config"
	"github.com/shardmerge/dm/dm/internal/config/rules"
	"github.com/shardmerge/dm/dm/internal/sql/schema"
)

func TestExtractedFollowsTheRouteThatATableTakes(t *testing.T) {
	r, err := rules.New(&config.Subtask{SourceID: "mysql-02", RouteRules: []config.RouteRule{
		{SchemaPattern: "shop_*", TargetSchema: "shop", ExtractSchema: &config.SchemaExtractor{TargetColumn: "db", Regexp: "(?i)shop_(.*)"}},
		{
			SchemaPattern: "shop_*", TablePattern: "t_*", TargetSchema: "shop", TargetTable: "t",
			ExtractTable:  &config.TableExtractor{TargetColumn: "tbl", Regexp: `t_(\d+)_(\d+)`},
			ExtractSource: &config.SourceExtractor{TargetColumn: "src", Regexp: "-(.*)"},
		},
	}}, nil)
	require.NoError(t, err)
	for name, want := range map[schema.Name]map[string]string{
		{Schema: "Shop_A", Table: "log"}:   {"db": "A"},
		{Schema: "shop_1", Table: "t_3_4"}: {"tbl": "34", "src": "02"},
		{Schema: "shop_1", Table: "t_x"}:   {"tbl": "", "src": "02"},
		{Schema: "other", Table: "t_3_4"}:  nil,
	} {
		require.Equal(t, want, r.Extracted(name), "%s", name)
	}
}
