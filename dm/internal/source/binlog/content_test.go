//go:build integration

package binlog

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/shardmerge/dm/dm/internal/base/dmerr"
	"github.com/shardmerge/dm/internal/testdb"
)

func TestContent(t *testing.T) {
	u := startUpstream(t, testdb.Options{})
	table := u.table(t, "t")
	u.run(t, "CREATE TABLE d.isam (id INT) ENGINE=MyISAM")

	t.Run("unwanted rows count and control statements do not", func(t *testing.T) {
		events := u.record(t, "BEGIN", "INSERT INTO other.t VALUES (1)", "SAVEPOINT s", "INSERT INTO d.t VALUES (1), (2)",
			"DELETE FROM other.t", "UPDATE d.t SET id = 3 WHERE id = 1", "DELETE FROM d.t WHERE id > 0", "COMMIT")
		require.Equal(t, []string{"2 insert t", "4 update t", "5 delete t"}, outline(events))
	})

	t.Run("CREATE TABLE SELECT", func(t *testing.T) {
		events := u.record(t, "CREATE TABLE d.c SELECT 7 AS n")
		require.Equal(t, []string{"1 CREATE TABLE", "2 insert c"}, outline(events))
		require.NotContains(t, queries(events)[0].SQL, "TRANSACTION")
		require.Equal(t, []string{"7"}, inserted(t, events, u.table(t, "c")))
	})

	t.Run("a statement comes in UTF-8 with its settings", func(t *testing.T) {
		const ansiQuotes = 4
		all := queries(u.record(t, "USE d", "SET NAMES latin1", "SET sql_mode = 'ANSI_QUOTES', collation_server = 'utf8mb4_bin'",
			"CREATE TABLE \"\xe9\x80\" (a INT)", "CREATE TABLE \"\xe8\" SELECT 1 AS \"\xe0\"", "DROP TABLE \"\xe9\x80\"",
			"SET NAMES gbk", "CREATE TABLE \"\xd6\xd0\" (a INT)"))
		require.Len(t, all, 4)
		want := &Query{Schema: "d", SQL: `CREATE TABLE "é€" (a INT)`, SQLMode: ansiQuotes, ServerCollation: "utf8mb4_bin", UTF8MB4Collation: "utf8mb4_0900_ai_ci"}
		if u.mariaDB {
			want.UTF8MB4Collation = "utf8mb4_general_ci"
		}
		want.Charset, want.Time, want.MariaDB = "latin1", all[0].Time, u.mariaDB
		var version string
		require.NoError(t, u.DB.QueryRow("SELECT VERSION()").Scan(&version))
		_, err := fmt.Sscanf(version, "%d.%d.%d", &want.Release[0], &want.Release[1], &want.Release[2])
		require.NoError(t, err)
		require.Equal(t, want, all[0])
		require.Contains(t, all[1].SQL, `"à"`)
		require.Contains(t, all[2].SQL, `"é€"`)
		require.Contains(t, all[3].SQL, `"中"`)
	})

	t.Run("a TIMESTAMP default comes with its time zone", func(t *testing.T) {
		all := queries(u.record(t, "SET time_zone = '-03:30'", "CREATE TABLE d.tz (a TIMESTAMP NULL DEFAULT '2020-01-01 00:00:00')"))
		require.NotNil(t, all[0].Zone)
		require.Equal(t, "-03:30", time.Now().In(all[0].Zone).Format("-07:00"))
	})

	t.Run("rolled-back rows are dropped", func(t *testing.T) {
		events := u.record(t, "BEGIN", "INSERT INTO d.t VALUES (10)", "SAVEPOINT `a b`", "INSERT INTO d.t VALUES (11)",
			"INSERT INTO d.isam VALUES (12)", "ROLLBACK TO `A b`", "INSERT INTO d.t VALUES (13)", "COMMIT",
			"BEGIN", "INSERT INTO d.t VALUES (14)", "INSERT INTO d.isam VALUES (15)", "CREATE TEMPORARY TABLE d.tmp (a INT)", "ROLLBACK")
		require.ElementsMatch(t, []string{"10", "12", "13", "15"}, inserted(t, events, table))
	})

	t.Run("statement format stops only wanted tables", func(t *testing.T) {
		const format = "SET binlog_format = STATEMENT"
		require.Empty(t, outline(u.record(t, format, "USE d", "INSERT INTO other.t SELECT id + RAND() FROM t")))
		events := u.record(t, format, "USE d", "/* note */ UPDATE t SET id = 31 WHERE id = 10", "CREATE TABLE s SELECT 1 AS n")
		require.Equal(t, []string{"1 update t", "1 CREATE TABLE", "2 insert s"}, outline(events))
		_, err := decodeAll(events, table)
		require.Contains(t, dmerr.From(err).Remedy, "binlog_format = ROW")
		require.Equal(t, []string{"1 update t", "2 update c"}, outline(u.record(t, format, "UPDATE d.t, d.c SET id = 33, n = 8 WHERE id = 31")))

		from := u.head(t)
		u.run(t, "CREATE FUNCTION other.f() RETURNS INT DETERMINISTIC BEGIN INSERT INTO d.t VALUES (32); RETURN 1; END", format, "DO other.f()")
		require.ErrorContains(t, failure(t, open(t, u.Source, from)), "any table")
	})

	t.Run("compression", func(t *testing.T) {
		setting := "SET binlog_transaction_compression = ON"
		if u.mariaDB {
			setting = "SET GLOBAL log_bin_compress = ON, log_bin_compress_min_len = 10"
		}
		from := u.head(t)
		events := u.record(t, setting, "CREATE TABLE d.z (v TEXT)", "BEGIN", "INSERT INTO other.t VALUES (1)",
			"INSERT INTO d.z VALUES (REPEAT('a', 50000)), ('b')", "UPDATE d.z SET v = 'c' WHERE v <> 'b'", "COMMIT")
		require.Less(t, u.head(t).Offset-from.Offset, uint64(5000), "the server did not compress")
		require.Equal(t, "CREATE TABLE d.z (v TEXT)", queries(events)[0].SQL)
		require.Equal(t, []string{strings.Repeat("a", 50000), "b", "c"}, inserted(t, events, u.table(t, "z")))
	})

	if u.mariaDB {
		// MySQL 8 takes such rows out of its binlog.
		t.Run("a rollback of rows that were sent stops the stream", func(t *testing.T) {
			from := u.head(t)
			u.run(t, "CREATE TABLE d.big (v LONGBLOB)", "BEGIN", "INSERT INTO d.big VALUES ('')", "SAVEPOINT s",
				"INSERT INTO d.big VALUES (REPEAT('x', 5000000))", "INSERT INTO d.isam VALUES (1)", "ROLLBACK TO s", "COMMIT")
			require.ErrorContains(t, failure(t, open(t, u.Source, from)), "rolls back")
		})

		t.Run("a two-phase ALTER comes once", func(t *testing.T) {
			events := u.record(t, "SET binlog_alter_two_phase = ON", "ALTER TABLE d.z ADD w INT")
			require.Equal(t, []string{"1 ALTER TABLE"}, outline(events))
		})
	}
}
