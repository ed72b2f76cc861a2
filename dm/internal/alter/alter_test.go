package alter_test

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/shardmerge/dm/dm/internal/alter"
	"github.com/shardmerge/dm/dm/internal/config"
	"github.com/shardmerge/dm/dm/internal/ddl"
	"github.com/shardmerge/dm/dm/internal/rules"
	"github.com/shardmerge/dm/dm/internal/schema"
)

func TestDropConstraintTakesEffectOnce(t *testing.T) {
	before, err := schema.Parse("CREATE TABLE t (id INT PRIMARY KEY, a INT, b INT, UNIQUE KEY u (a), KEY fk (b))")
	require.NoError(t, err)
	unfiltered, err := rules.New(&config.Subtask{}, &config.Source{})
	require.NoError(t, err)
	reader := alter.Reader{Rules: unfiltered, Shard: schema.Name{Schema: "d", Table: "t"}, Target: schema.Name{Schema: "to", Table: "t"}}
	for name, isKey := range map[string]bool{"u": true, "U": true, "PRIMARY": true, "fk": false, "a_check": false} {
		statements, err := ddl.Parse("ALTER TABLE d.t DROP CONSTRAINT "+schema.Quote(name), ddl.Session{})
		require.NoError(t, err)
		change, err := reader.Read(before, statements...)
		require.NoError(t, err)
		if isKey {
			require.Equal(t, -1, change.Step.After.Index(name), name)
			require.Empty(t, change.Unmodelled, name)
		} else {
			require.True(t, change.Step.After.Equal(before), name)
			require.Equal(t, []string{"ALTER TABLE `to`.`t` DROP CONSTRAINT " + schema.Quote(name)}, change.Unmodelled)
		}
	}
}
