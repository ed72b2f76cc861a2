package alter_test

import (
	"testing"
	"time"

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

func TestDivergence(t *testing.T) {
	const (
		agrees, merged, own, both = "agrees", "differs if merged", "differs unless merged", "differs"
		byRange                   = "PARTITION BY RANGE (id) (PARTITION p VALUES LESS THAN (5))"
	)
	unfiltered, err := rules.New(&config.Subtask{}, &config.Source{})
	require.NoError(t, err)
	for _, c := range []struct{ column, options, alter, want string }{
		{"INT", "", "TABLE t MODIFY c VARCHAR(20)", agrees},
		{"INT(5) ZEROFILL", "", "TABLE t MODIFY c VARCHAR(20)", both},
		{"INT", "", "TABLE t MODIFY c ENUM('2','1')", both},
		{"DOUBLE", "", "TABLE t MODIFY c VARCHAR(30)", both},
		{"JSON", "", "TABLE t MODIFY c TEXT", both},
		{"TIMESTAMP", "", "TABLE t MODIFY c DATETIME", agrees},
		{"DECIMAL(5,2)", "", "TABLE t MODIFY c DECIMAL(5,1)", merged},
		{"INT", "", "TABLE t ADD d TIMESTAMP DEFAULT NOW()", merged},
		{"INT", "", "TABLE t ADD d CHAR(36) DEFAULT (UUID())", both},
		{"INT", "", "TABLE t ADD d SERIAL", both},
		{"INT", "", "IGNORE TABLE t ADD UNIQUE (c)", both},
		{"INT", "", "IGNORE TABLE t ADD KEY (c)", agrees},
		{"INT", "", "TABLE t IMPORT TABLESPACE", both},
		{"INT", byRange, "TABLE t TRUNCATE PARTITION p", agrees},
		{"INT", "PARTITION BY KEY (id) PARTITIONS 6", "TABLE t TRUNCATE PARTITION p1", own},
		{"INT", "PARTITION BY LINEAR HASH (id) PARTITIONS 6", "TABLE t TRUNCATE PARTITION ALL", agrees},
		{"CHAR(1)", "PARTITION BY LIST COLUMNS (c) (PARTITION p VALUES IN ('a'))", "TABLE t DROP PARTITION p", own},
	} {
		before, err := schema.Parse("CREATE TABLE t (id INT, c " + c.column + ") " + c.options)
		require.NoError(t, err)
		statements, err := ddl.Parse("ALTER "+c.alter, ddl.Session{Schema: "d", SQLMode: schema.StrictModes, Time: time.Unix(1, 0)})
		require.NoError(t, err)
		change, err := alter.Reader{Rules: unfiltered, Shard: statements[0].Table, Target: statements[0].Table}.Read(before, statements...)
		require.NoError(t, err)
		got := map[[2]bool]string{{false, false}: agrees, {false, true}: merged, {true, false}: own, {true, true}: both}
		require.Equal(t, c.want, got[[2]bool{change.Diverges != "", change.DivergesMerged != ""}], "%+v", c)
	}
}
