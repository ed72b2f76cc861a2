package apply

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/shardmerge/dm/dm/internal/sql/row"
	"github.com/shardmerge/dm/dm/internal/sql/schema"
)

func TestNullFitsAMissingColumnOnlyWithoutADefault(t *testing.T) {
	actual, err := schema.Parse("CREATE TABLE t (id INT PRIMARY KEY)")
	require.NoError(t, err)
	for definition, fits := range map[string]bool{"c INT": true, "c INT DEFAULT NULL": true, "c INT DEFAULT 7": false} {
		source, err := schema.Parse("CREATE TABLE t (id INT PRIMARY KEY, " + definition + ")")
		require.NoError(t, err)
		_, reason := NewPlan(Table{Source: source, Actual: actual}).columns[1].fit(row.Value{})
		require.Equal(t, fits, reason == "", definition)
	}
}
