//go:build integration

package harness

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/shardmerge/dm/internal/testdb"
)

// Every suite rests on Equals, so it has to see each kind of difference.
func TestEquals(t *testing.T) {
	mysql, tidb := MySQL(t, testdb.Options{}), TiDB(t)
	a := mysql.Table("d", "a").Create("(id INT, v VARCHAR(9), f DOUBLE)")
	b := mysql.Table("d", "b").Create("(w VARCHAR(9), id INT, unused INT)")
	b.Supplies["v"] = "w"
	target := tidb.Table("d", "t").Create("(f DOUBLE, id INT, v VARCHAR(9) COLLATE utf8mb4_general_ci)")
	mysql.Exec("INSERT INTO d.a VALUES (1, 'x', 1e20), (1, 'x', 1e20)", "INSERT INTO d.b VALUES (NULL, 2, NULL)")

	const same = "(1e20, 1, 'x'), (1e20, 1, 'x'), (NULL, 2, NULL)"
	with := func(rows string) error {
		tidb.Exec("DELETE FROM d.t", "INSERT INTO d.t VALUES "+rows)
		return target.Equals(a, b)
	}
	require.ErrorContains(t, with("(1e20, 1, 'x'), (NULL, 2, NULL)"), "1 missing")
	require.ErrorContains(t, with(same+", (NULL, 2, NULL)"), "1 extra")
	require.Error(t, with("(1e20, 1, 'x'), (1e20, 1, 'X'), (NULL, 2, NULL)"))
	require.Error(t, with("(1e20, 1, 'x'), (1e20, 1, 'x'), (NULL, 2, 'NULL')"))
	require.NoError(t, with(same))

	mysql.Exec("UPDATE d.b SET unused = 1")
	require.ErrorContains(t, target.Equals(a, b), "no column")
}

func TestDDLJobs(t *testing.T) {
	tidb := TiDB(t)
	table := tidb.Table("d", "t").Create("(id INT)")
	table.Alter("ADD earlier INT")
	tidb.Exec("DROP TABLE d.t")

	table.Create("(id INT)")
	table.Alter("ADD a INT, ADD b INT")
	table.Alter("COLLATE utf8mb4_general_ci")
	require.Equal(t, []string{"ALTER TABLE `d`.`t` ADD a INT, ADD b INT", "ALTER TABLE `d`.`t` COLLATE utf8mb4_general_ci"}, table.DDLJobs())
}
