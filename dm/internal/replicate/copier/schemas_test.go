//go:build integration

package copier

import (
	"fmt"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/shardmerge/dm/dm/internal/base/dmerr"
	"github.com/shardmerge/dm/dm/internal/config"
)

func TestValuesAreKept(t *testing.T) {
	const everyByte = "00010a0d1a22275c7f80a0c3ff"
	columns := []struct {
		typ    string
		values []string
	}{
		{"BIGINT UNSIGNED", []string{"18446744073709551615", "0"}},
		{"BIGINT", []string{"-9223372036854775808"}},
		{"DECIMAL(65,30)", []string{"-99999999999999999999999999999999999.000000000000000000000000000001"}},
		{"FLOAT", []string{"1.2345678e0", "16777216", "3.4028234e38", "1e-45"}},
		{"DOUBLE", []string{"0.30000000000000004e0", "1.7976931348623157e308", "5e-324"}},
		{"BIT(64)", []string{"18446744073709551615", "0", "49"}},
		{"YEAR", []string{"0", "2000", "1901"}},
		{"TIME(6)", []string{"'-838:59:58.999999'", "'-00:00:00.5'"}},
		{"DATE", []string{"'0000-00-00'", "'2020-00-00'", "'2021-02-30'"}},
		{"DATETIME(6)", []string{"'0000-00-00 00:00:00'", "'9999-12-31 23:59:59.999999'"}},
		{"TIMESTAMP(3) NULL", []string{"'2021-10-31 00:30:00.123'", "'0000-00-00 00:00:00'"}},
		{"BINARY(6)", []string{"x'6100'", "''"}},
		{"BLOB", []string{"REPEAT(x'" + everyByte + "', 500)", "x'" + everyByte + "'", "''"}},
		{"VARCHAR(20)", []string{`'😀 \\ '' " \0 \n?'`, "''", "'pad  '"}},
		{"VARCHAR(4) CHARACTER SET latin1", []string{"'é€ÿ'", "_latin1 x'81'"}},
		{"VARCHAR(4) CHARACTER SET latin1 COLLATE latin1_german2_ci", []string{"'ß'"}},
		{"VARCHAR(4) CHARACTER SET gbk", []string{"'中文'", "_gbk x'955c'"}},
		{"VARCHAR(4) CHARACTER SET big5", []string{"'許功蓋'"}},
		{"TEXT CHARACTER SET cp1251", []string{"'жук'"}},
		{"VARCHAR(4) CHARACTER SET utf16", []string{"'a😀'"}},
		{"TEXT CHARACTER SET utf8mb3", []string{"'ж'"}},
		{"VARCHAR(4) COLLATE utf8mb4_0900_as_cs", []string{"'Åb'"}},
		{"ENUM('1','0','é') CHARACTER SET latin1", []string{"'0'", "'é'", "'1'"}},
		{"SET('a','b','c')", []string{"'a,c'", "''"}},
	}
	onBothTargets(t, func(f *fixture) {
		f.exec(f.up, "SET GLOBAL time_zone = '+05:30'")
		defer f.exec(f.up, "SET GLOBAL time_zone = SYSTEM")
		definitions := []string{"id INT PRIMARY KEY AUTO_INCREMENT", "g INT AS (c6 + 1)", "s INT AS (c6 + 2) STORED"}
		var names []string
		for i, c := range columns {
			names = append(names, fmt.Sprint("c", i))
			definitions = append(definitions, names[i]+" "+c.typ)
		}
		f.exec(f.up, "CREATE TABLE $up.`a ``b``.%é` ("+strings.Join(definitions, ", ")+")")
		for n := range 5 {
			values := []string{strconv.Itoa(n)}
			for _, c := range columns {
				values = append(values, append(c.values, "NULL", "NULL", "NULL", "NULL")[n])
			}
			f.exec(f.up, "INSERT INTO $up.`a ``b``.%é` (id, "+strings.Join(names, ", ")+") VALUES ("+strings.Join(values, ", ")+")")
		}
		f.run()

		for i, c := range columns {
			read := names[i]
			float := c.typ == "FLOAT" || c.typ == "DOUBLE"
			if float {
				read += " * 1e0"
			}
			query := "SELECT id, g, s, " + read + " FROM %s.`a ``b``.%%é`"
			want, got := f.rows(f.up, fmt.Sprintf(query, "$up")), f.rows(f.down, fmt.Sprintf(query, "$to"))
			if float {
				want, got = doubles(want), doubles(got)
			}
			require.Equal(f, want, got, c.typ)
		}
	})
}

// doubles respells the last value of each row, since servers print exponents differently.
func doubles(rows []string) []string {
	for i, row := range rows {
		at := strings.LastIndex(row, "|") + 1
		if value, err := strconv.ParseFloat(row[at:], 64); err == nil {
			rows[i] = row[:at] + fmt.Sprint(value)
		}
	}
	return rows
}

func TestJSONKeepsItsTypes(t *testing.T) {
	onBothTargets(t, func(f *fixture) {
		f.exec(f.up, "CREATE TABLE $up.j (id INT PRIMARY KEY, j JSON)", `INSERT INTO $up.j VALUES
			(1, '{"a": 3.0, "b": 3, "c": "2020-01-02", "d": [null, true, "\\\\ \'"]}'),
			(2, JSON_OBJECT('a', DATE'2020-01-02', 'b', 3e0, 'c', '2020-01-02', 'd', JSON_ARRAY(TIME'-10:00:00.5', '10:00:00.000000', FALSE, NULL))),
			(3, JSON_OBJECT('a', TIMESTAMP'2020-01-02 03:04:05.6', 'b', 18446744073709551615, 'c', x'00ff', 'd', JSON_OBJECT('x ."y', '', 'é', 'ü'))),
			(4, CAST(DATE'2020-01-02' AS JSON)), (5, 'null'), (6, NULL), (7, JSON_ARRAY(0.1e0 + 0.2e0, 1.2345678901234567e-200))`)
		f.run()
		query := "SELECT id, JSON_TYPE(j), j IS NULL"
		for _, path := range []string{"$.a", "$.b", "$.c", "$.d[0]", "$.d[1]", "$.d[2]", "$.d[3]"} {
			query += ", JSON_TYPE(j->'" + path + "')"
		}
		query += `, IF(id = 1, j->>'$.d[2]', j->>'$.a'), j->>'$.d[0]' = '-10:00:00.500000', j->>'$.d."é"', j->'$[1]' = 1.2345678901234567e-200`
		require.Equal(f, f.rows(f.up, query+" FROM $up.j"), f.rows(f.down, query+" FROM $to.j"))
	})

	f := newFixture(t, tidbServer)
	f.exec(f.up, "CREATE TABLE $up.j (j JSON)", "INSERT INTO $up.j VALUES (JSON_ARRAY(0.12345678901234567890123))")
	err := f.try()
	require.ErrorContains(t, err, "would lose digits")
}

func TestEveryKindOfKeySplitsExactly(t *testing.T) {
	f := newFixture(t, mysqlServer)
	keys := map[string]string{
		"BIGINT UNSIGNED":                      "18446744073709551615 - n * n",
		"DECIMAL(30,10)":                       "10000000000000000000 + n / 1000",
		"VARCHAR(20)":                          "CONCAT(ELT(n % 4 + 1, 'a', 'B', 'é', '😀'), n % 50)",
		"VARCHAR(20) COLLATE latin1_danish_ci": "CONCAT(ELT(n % 4 + 1, 'Ø', 'z', 'å', ''''), n)",
		"BINARY(16)":                           "UNHEX(MD5(n))",
		"DATETIME(3)":                          "'2020-01-01' + INTERVAL n * 1000 MICROSECOND",
		"ENUM('z','a','m')":                    "n % 3 + 1",
	}
	var tables []string
	for typ, value := range keys {
		table := fmt.Sprint("k", len(tables))
		tables = append(tables, table)
		f.exec(f.up, "CREATE TABLE $up."+table+" (k "+typ+", n INT, PRIMARY KEY (k, n))")
		f.fill("$up."+table, value+", n", 1, 500)
	}
	f.run()
	for _, table := range tables {
		require.Equal(t, f.rows(f.up, "SELECT * FROM $up."+table), f.rows(f.down, "SELECT * FROM $to."+table))
	}
}

func TestTargetIsWidenedAcrossSources(t *testing.T) {
	onBothTargets(t, func(f *fixture) {
		f.exec(f.up,
			"CREATE TABLE $up.tb1 (id INT PRIMARY KEY, v VARCHAR(5) NOT NULL, mine INT NOT NULL, at DATETIME)",
			"CREATE TABLE $up.tb2 (id INT PRIMARY KEY, v VARCHAR(20), at DATETIME(6), extra INT NOT NULL)",
			"CREATE TABLE $up.tb3 (at DATETIME(3), id INT PRIMARY KEY, v VARCHAR(10) NOT NULL)",
			"INSERT INTO $up.tb1 VALUES (1, 'five5', 7, '2020-01-01')",
			"INSERT INTO $up.tb2 VALUES (2, REPEAT('x', 20), '2020-01-01 00:00:00.123456', 8), (3, NULL, NULL, 9)",
			"INSERT INTO $up.tb3 VALUES ('2020-01-01 00:00:00.123', 4, 'ten')")
		var runs []<-chan error
		for i := 1; i <= 3; i++ {
			f.subtask.SourceID = fmt.Sprint("s", i)
			f.subtask.BlockAllowList = &config.BlockAllowList{DoTables: []config.TablePattern{{Schema: f.names.Replace("$up"), Table: fmt.Sprint("tb", i)}}}
			_, done := f.start(f.copier())
			runs = append(runs, done)
		}
		for _, done := range runs {
			require.NoError(f, <-done)
		}
		require.Equal(f, []string{
			"1|five5|2020-01-01 00:00:00.000000|7|<null>", "2|xxxxxxxxxxxxxxxxxxxx|2020-01-01 00:00:00.123456|<null>|8",
			"3|<null>|<null>|<null>|9", "4|ten|2020-01-01 00:00:00.123000|<null>|<null>",
		}, f.rows(f.down, "SELECT id, v, at, mine, extra FROM $to.tb"))
	})
}

func TestIncompatibleShardsStopBeforeAnyRow(t *testing.T) {
	f := newFixture(t, tidbServer)
	f.shards()
	f.exec(f.up, "UPDATE $up.tb2 SET v = id", "ALTER TABLE $up.tb2 MODIFY v INT")
	err := f.try()
	require.True(t, dmerr.SchemaMismatch.Has(err), "%v", err)
	require.ErrorContains(t, err, "`tb2`: column `v`")
	require.Empty(t, f.rows(f.down, "SELECT * FROM $to.tb"))

	f.subtask.IgnoreCheckingItems = []string{"table_schema"}
	f.run()
	f.requireShardsCopied()
}

func TestCreateKeepsTheUpstreamsDefinition(t *testing.T) {
	f := newFixture(t, tidbServer)
	f.exec(f.up,
		"CREATE TABLE $up.parts (id INT PRIMARY KEY, v TEXT) CHARSET latin1 PARTITION BY HASH (id) PARTITIONS 3",
		"CREATE TABLE $up.tb1 (id INT PRIMARY KEY)",
		"CREATE TABLE $up.child (id INT, hidden INT INVISIBLE, CONSTRAINT fk FOREIGN KEY (id) REFERENCES $up.tb1 (id))",
		"CREATE TABLE $up.vintage (v VARCHAR(9) COMMENT 'COLLATE latin1_swedish_ci') COLLATE latin1_german2_ci",
		"INSERT INTO $up.child (id, hidden) VALUES (1, 2)")
	f.subtask.CollationCompatible, f.subtask.PoolSize = config.CollationStrict, 1
	err := f.try()
	require.ErrorContains(t, err, "collation_compatible: loose")

	f.subtask.CollationCompatible = config.CollationLoose
	f.run()
	for table, want := range map[string]string{
		"parts": "PARTITION BY HASH", "tb": "COLLATE=utf8mb4_0900_ai_ci", "child": "`tb` (`id`)",
		"vintage": "COMMENT 'COLLATE latin1_swedish_ci'",
	} {
		require.Contains(t, f.rows(f.down, "SHOW CREATE TABLE $to."+table)[0], want)
	}
	require.Equal(t, []string{"1|2"}, f.rows(f.down, "SELECT id, hidden FROM $to.child"))
}
