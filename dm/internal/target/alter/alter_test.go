package alter_test

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/shardmerge/dm/dm/internal/config"
	"github.com/shardmerge/dm/dm/internal/config/rules"
	"github.com/shardmerge/dm/dm/internal/sql/ddl"
	"github.com/shardmerge/dm/dm/internal/sql/schema"
	"github.com/shardmerge/dm/dm/internal/target/alter"
)

func read(t *testing.T, alters ...string) (before *schema.Table, change alter.Change) {
	t.Helper()
	before, err := schema.Parse("CREATE TABLE t (id INT PRIMARY KEY, a INT, b INT, UNIQUE KEY u (a), KEY fk (b))")
	require.NoError(t, err)
	unfiltered, err := rules.New(&config.Subtask{}, &config.Source{})
	require.NoError(t, err)
	var statements []ddl.Statement
	for _, clauses := range alters {
		some, err := ddl.Parse("ALTER TABLE d.t "+clauses, ddl.Session{})
		require.NoError(t, err)
		statements = append(statements, some...)
	}
	reader := alter.Reader{Rules: unfiltered, Shard: schema.Name{Schema: "d", Table: "t"}, Target: schema.Name{Schema: "to", Table: "t"}}
	change, err = reader.Read(before, statements...)
	require.NoError(t, err)
	return before, change
}

func TestDropConstraintTakesEffectOnce(t *testing.T) {
	for name, isKey := range map[string]bool{"u": true, "U": true, "PRIMARY": true, "fk": false, "a_check": false} {
		before, change := read(t, "DROP CONSTRAINT "+schema.Quote(name))
		require.Empty(t, change.Unmodelled, name)
		if isKey {
			require.Equal(t, -1, change.Step.After.Index(name), name)
			require.Empty(t, change.Freeing, name)
		} else {
			require.True(t, change.Step.After.Equal(before), name)
			require.Equal(t, []string{"ALTER TABLE `to`.`t` DROP CONSTRAINT " + schema.Quote(name)}, change.Freeing)
		}
	}
}

func TestConstraintsAreLiftedBeforeTheStep(t *testing.T) {
	_, change := read(t, "DROP b, ADD CONSTRAINT c CHECK (a > 0), DROP FOREIGN KEY fk", "DROP CHECK c")
	require.Equal(t, []string{"ALTER TABLE `to`.`t` DROP FOREIGN KEY `fk`"}, change.Freeing)
	require.Len(t, change.Unmodelled, 2)
	require.Equal(t, "ALTER TABLE `to`.`t` DROP CONSTRAINT `c`", change.Unmodelled[1])
}
