//go:build integration

package binlog

import (
	"database/sql"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/shardmerge/dm/dm/internal/base/dmerr"
	"github.com/shardmerge/dm/dm/internal/sql/row"
	"github.com/shardmerge/dm/dm/internal/sql/schema"
	"github.com/shardmerge/dm/internal/testdb"
)

type typeCase struct {
	column string
	kind   row.Kind
	// selected is the expression that prints the value as the decoder should.
	selected string
	values   []string
}

func typeCases() []typeCase {
	const raw = "CAST(v AS BINARY)"
	nines := strings.Repeat("9", 35) + "." + strings.Repeat("9", 30)
	cases := []typeCase{
		{"TINYINT", row.Number, "v", []string{"-128", "127", "0"}},
		{"TINYINT UNSIGNED", row.Number, "v", []string{"255"}},
		{"SMALLINT", row.Number, "v", []string{"-32768", "32767"}},
		{"SMALLINT UNSIGNED", row.Number, "v", []string{"65535"}},
		{"MEDIUMINT", row.Number, "v", []string{"-8388608", "8388607", "-1"}},
		{"MEDIUMINT UNSIGNED", row.Number, "v", []string{"16777215"}},
		{"INT", row.Number, "v", []string{"-2147483648", "2147483647"}},
		{"INT UNSIGNED", row.Number, "v", []string{"4294967295"}},
		{"BIGINT", row.Number, "v", []string{"-9223372036854775808", "9223372036854775807"}},
		{"BIGINT UNSIGNED", row.Number, "v", []string{"18446744073709551615"}},
		{"DECIMAL(65,30)", row.Number, "v", []string{nines, "-" + nines, "0", "-0.000000000000000000000000000001", "1000000000.5"}},
		{"DECIMAL(10,2)", row.Number, "v", []string{"-12345678.09", "0.5", "100"}},
		{"DECIMAL(4,4)", row.Number, "v", []string{"-0.0012", "0.9999"}},
		{"DECIMAL(18,0)", row.Number, "v", []string{"-1000000000", "0", "999999999999999999"}},
		{"FLOAT", row.Float, "v + 0e0", []string{"0.1", "-3.4e38", "16777217", "1e-30"}},
		{"DOUBLE", row.Float, "v", []string{"0.1", "1.7976931348623157e308", "-2.2250738585072014e-308"}},
		{"BIT(1)", row.Number, "v+0", []string{"0", "1"}},
		{"BIT(13)", row.Number, "v+0", []string{"8191", "256"}},
		{"BIT(64)", row.Number, "CAST(v AS UNSIGNED)", []string{"18446744073709551615", "1"}},
		{"YEAR", row.Number, "v+0", []string{"0", "1901", "2155"}},
		{"DATE", row.Temporal, "v", []string{"'0000-00-00'", "'2024-00-00'", "'9999-12-31'", "'0001-02-03'"}},
		{"ENUM('a','é','') CHARSET latin1", row.Text, "v", []string{"'é'", "3"}},
		{"ENUM('a','é') CHARSET utf16", row.Text, "v", []string{"'é'", "'unknown'"}},
		{"ENUM('a','')", row.Number, "v+0", []string{"'unknown'"}},
		{"SET('a','b','c','d','e','f','g','h','i')", row.Text, "v", []string{"''", "'i,a'", "511"}},
		{"BINARY(6)", row.Bytes, "v", []string{"X'0100'", "''", "X'ff0000000020'"}},
		{"BINARY(255)", row.Bytes, "v", []string{"'a'"}},
		{"VARBINARY(300)", row.Bytes, "v", []string{"X'0000'", "REPEAT(X'ff', 300)"}},
		{"CHAR(255) CHARSET utf8mb4", row.Text, raw, []string{"'a  '", "REPEAT('😀', 255)"}},
		{"CHAR(4) CHARSET utf16", row.Text, raw, []string{"'é '", "'😀'"}},
		{"VARCHAR(20) CHARSET latin1", row.Text, raw, []string{"'é€ '", "''"}},
		{"VARCHAR(200) CHARSET gbk", row.Text, raw, []string{"'中文'"}},
		{"TINYTEXT", row.Text, raw, []string{"'a'"}},
		{"BLOB", row.Bytes, "v", []string{"REPEAT('b', 300)"}},
		{"MEDIUMTEXT", row.Text, raw, []string{"REPEAT('c', 70000)"}},
		{"LONGBLOB", row.Bytes, "v", []string{"REPEAT('d', 17000000)"}},
		{"GEOMETRY", row.Bytes, raw, []string{"ST_GeomFromText('LINESTRING(0 0, 1 2)')"}},
	}
	for scale := range 7 {
		cases = append(cases,
			typeCase{fmt.Sprintf("TIME(%d)", scale), row.Temporal, "v", []string{
				"'-838:59:59'", "'838:59:59'", "'-00:00:00.123456'", "'-01:02:03.000001'", "'-00:00:01.1'", "'12:34:56.444444'", "0",
			}},
			typeCase{fmt.Sprintf("DATETIME(%d)", scale), row.Temporal, "v", []string{"'0000-00-00'", "'9999-12-31 23:59:59.123444'", "'1000-00-01 00:00:00.01'"}},
			typeCase{fmt.Sprintf("TIMESTAMP(%d) NULL", scale), row.Temporal, "v", []string{"'0000-00-00'", "'2038-01-19 03:14:07.123444'", "'1970-01-02 00:00:01'"}})
	}
	return cases
}

// checkType compares what the binlog says of inserts, updates and deletes with SELECT.
func (u *upstream) checkType(t *testing.T, c typeCase) {
	// The columns around the value show a wrong size, or a wrong count in the optional metadata.
	u.run(t, "DROP TABLE IF EXISTS d.v", "CREATE TABLE d.v (id INT PRIMARY KEY, v "+c.column+", s INT DEFAULT -7, "+
		"u INT UNSIGNED DEFAULT 4000000000, l VARCHAR(2) CHARSET latin1 DEFAULT 'é')")
	tuples := []string{"(0, NULL)"}
	for i, v := range c.values {
		tuples = append(tuples, fmt.Sprintf("(%d, %s)", i+1, v))
	}
	events := u.record(t, "SET sql_mode = '', time_zone = '+05:30'", "INSERT INTO d.v (id, v) VALUES "+strings.Join(tuples, ", "))
	stored, err := u.DB.Query("SELECT id, " + c.selected + " FROM d.v ORDER BY id")
	require.NoError(t, err)
	defer stored.Close()
	var inserts, updates, deletes []row.Change
	for stored.Next() {
		var id string
		var v sql.NullString
		require.NoError(t, stored.Scan(&id, &v))
		var want row.Value
		if v.Valid {
			want = row.Value{Kind: c.kind, Text: v.String}
		}
		if want.Kind == row.Float {
			number, err := strconv.ParseFloat(v.String, 64)
			require.NoError(t, err)
			want.Text = strconv.FormatFloat(number, 'g', -1, 64)
		}
		image := func(s string) row.Row {
			return row.Row{{Kind: row.Number, Text: id}, want, {Kind: row.Number, Text: s}, {Kind: row.Number, Text: "4000000000"}, {Kind: row.Text, Text: "\xe9"}}
		}
		inserts = append(inserts, row.Change{After: image("-7")})
		updates = append(updates, row.Change{Before: image("-7"), After: image("8")})
		deletes = append(deletes, row.Change{Before: image("8")})
	}
	require.NoError(t, stored.Err())
	require.Len(t, inserts, len(tuples))
	events = append(events, u.record(t, "SET sql_mode = ''", "UPDATE d.v SET s = 8", "DELETE FROM d.v WHERE s = 8")...)
	plain := strings.NewReplacer(" COMPRESSED", "", "VECTOR(3)", "VARBINARY(12)").Replace(c.column)
	got, err := decodeAll(events, parseTable(t, "id INT, v "+plain+", s INT, u INT UNSIGNED, l VARCHAR(2) CHARSET latin1"))
	require.NoError(t, err)
	require.Equal(t, append(append(inserts, updates...), deletes...), got)
}

func TestValues(t *testing.T) {
	for _, release := range testdb.Releases {
		t.Run(string(release), func(t *testing.T) {
			u, cases, levels := startUpstream(t, testdb.Options{Release: release}), typeCases(), []string{"DEFAULT", "FULL"}
			switch release {
			case testdb.MySQL57:
				levels = []string{""}
			case testdb.MySQL9:
				cases = []typeCase{{"VECTOR(3)", row.Bytes, "v", []string{"TO_VECTOR('[1, -2.5, 3e9]')", "TO_VECTOR('[0]')"}}}
			case testdb.MySQL8020, testdb.MySQL84:
				cases = slices.DeleteFunc(cases, func(c typeCase) bool { return c.column != "YEAR" })
			case testdb.MariaDB:
				long := []string{"''", "'short'", "REPEAT('é', 255)"}
				cases = append(cases, typeCase{"VARCHAR(255) COMPRESSED CHARSET latin1", row.Text, "CAST(v AS BINARY)", long},
					typeCase{"BLOB COMPRESSED", row.Bytes, "v", long})
			default:
			}
			for _, metadata := range levels {
				if metadata != "" {
					u.run(t, "SET GLOBAL binlog_row_metadata = "+metadata)
				}
				for _, c := range cases {
					t.Run(metadata+" "+c.column, func(t *testing.T) { u.checkType(t, c) })
				}
			}
			if u.mariaDB {
				u.checkMariaDB(t)
			}
		})
	}
}

func (u *upstream) checkMariaDB(t *testing.T) {
	u.run(t, "SET GLOBAL mysql56_temporal_format = OFF", "SET GLOBAL column_compression_zlib_wrap = ON")
	u.checkType(t, typeCase{"BLOB COMPRESSED", row.Bytes, "v", []string{"REPEAT('z', 9000)"}})
	for _, c := range typeCases() {
		if strings.Contains(c.column, "(0)") {
			t.Run("old "+c.column, func(t *testing.T) { u.checkType(t, c) })
		}
	}
	u.run(t, "CREATE SEQUENCE d.seq NOCACHE", "CREATE TABLE d.alike SELECT * FROM d.seq LIMIT 0")
	events := u.record(t, "DO NEXTVAL(d.seq)", "INSERT INTO d.alike SELECT * FROM d.seq", "INSERT INTO d.t VALUES (NEXTVAL(d.seq))")
	require.Len(t, outline(events), 2)
	require.Contains(t, outline(events)[0], "insert alike")
	require.Contains(t, outline(events)[1], "insert t")
}

func parseTable(t *testing.T, columns string) *schema.Table {
	t.Helper()
	table, err := schema.Parse("CREATE TABLE x (" + columns + ") DEFAULT CHARSET=utf8mb4")
	require.NoError(t, err)
	return table
}

func TestSchemas(t *testing.T) {
	u := startUpstream(t, testdb.Options{})
	u.run(t, "SET GLOBAL binlog_row_metadata = MINIMAL")

	t.Run("a wider schema reads the rows and a wrong one is refused", func(t *testing.T) {
		const narrow = "a INT UNSIGNED, b VARCHAR(5) CHARSET latin1, c ENUM('x','y'), e BINARY(2), f DECIMAL(4,1)"
		events := u.record(t, "CREATE TABLE d.w ("+narrow+")", "INSERT INTO d.w VALUES (4000000000, 'é', 'y', 'q', 1.5)")
		wide := parseTable(t, "a BIGINT, b TEXT CHARSET latin1, c ENUM('x','y','z'), e VARBINARY(9), f DECIMAL(20,5)")
		require.Equal(t, []string{"4000000000 \xe9 y q\x00 1.5"}, inserted(t, events, wide))
		for _, wrong := range [][2]string{
			{", f DECIMAL(4,1)", ""}, {"f DECIMAL(4,1)", "f DECIMAL(4,1), g INT"}, {"a INT UNSIGNED", "a DATE"},
			{"latin1", "utf8mb4"}, {"latin1", "utf16"}, {",'y'", ""}, {"BINARY(2)", "BINARY(3)"},
			{"INT UNSIGNED", "INT"}, {"INT UNSIGNED", "MEDIUMINT UNSIGNED"}, {"VARCHAR(5)", "VARCHAR(4)"}, {"VARCHAR(5)", "CHAR(5)"},
			{"DECIMAL(4,1)", "DECIMAL(9,0)"}, {"DECIMAL(4,1)", "DECIMAL(4,2)"}, {"DECIMAL(4,1)", "DECIMAL(4,1) UNSIGNED"},
		} {
			_, err := decodeAll(events, parseTable(t, strings.Replace(narrow, wrong[0], wrong[1], 1)))
			require.True(t, dmerr.SchemaMismatch.Has(err), "%v: %v", wrong, err)
		}
	})

	t.Run("full metadata shows names and labels", func(t *testing.T) {
		u.run(t, "SET GLOBAL binlog_row_metadata = FULL")
		const right = "qty INT, price INT, e ENUM('open','payé') CHARSET latin1, s SET('a','b'), at DATETIME(3), f DOUBLE, b BIT(9), x MEDIUMTEXT"
		events := u.record(t, "CREATE TABLE d.n ("+right+")", "INSERT INTO d.n (qty, price, e, s) VALUES (1, 2, 'open', 'a')")
		require.Equal(t, []string{"1 2 open a    "}, inserted(t, events, parseTable(t, strings.Replace(right, "qty", "QTY", 1))))
		for _, wrong := range [][2]string{
			{"qty INT, price INT", "price INT, qty INT"}, {"('open'", "('new','open'"}, {"payé", "paye"}, {"'a','b'", "'b','a'"}, {",'b'", ""},
			{"DATETIME(3)", "DATETIME(2)"}, {"DOUBLE", "FLOAT"}, {"BIT(9)", "BIT(8)"}, {"MEDIUMTEXT", "TEXT"},
		} {
			_, err := decodeAll(events, parseTable(t, strings.Replace(right, wrong[0], wrong[1], 1)))
			require.True(t, dmerr.SchemaMismatch.Has(err), "%v: %v", wrong, err)
		}
	})

	t.Run("hidden columns", func(t *testing.T) {
		indexes := "UNIQUE ((LOWER(LEFT(b, 5)))), INDEX ((CAST(j->'$.n' AS UNSIGNED ARRAY))), INDEX ((CAST(j->'$.s' AS CHAR(9) ARRAY))), " +
			"INDEX ((CAST(j->'$.n' AS DECIMAL(5,2) ARRAY))), INDEX ((a + 1))"
		if u.mariaDB {
			indexes = "UNIQUE (b)"
		}
		const doc = `{"n": [1, 2], "s": ["x"]}`
		events := u.record(t, "CREATE TABLE d.h (a INT, b TEXT, j JSON, v INT AS (a * 2), s INT AS (a * 3) STORED, "+indexes+")",
			"ALTER TABLE d.h ADD z INT UNSIGNED DEFAULT 4000000000",
			"INSERT INTO d.h (a, b, j) VALUES (1, 'Q', '"+doc+"'), (5, 'R', NULL)", "UPDATE d.h SET a = 2 WHERE a = 1", "DELETE FROM d.h WHERE a = 5")
		require.Equal(t, []string{"1 Q " + doc + " 2 3 4000000000", "5 R  10 15 4000000000", "2 Q " + doc + " 4 6 4000000000", ""},
			inserted(t, events, u.table(t, "h")))
		if !u.mariaDB {
			events = u.record(t, "SET sql_generate_invisible_primary_key = ON", "CREATE TABLE d.g (a INT)", "INSERT INTO d.g VALUES (9)")
			require.Equal(t, []string{"1 9"}, inserted(t, events, u.table(t, "g")))
			require.Equal(t, []string{"9"}, inserted(t, events, parseTable(t, "a INT")))
		}
	})

	t.Run("partial images are refused", func(t *testing.T) {
		u.run(t, "CREATE TABLE d.p (id INT PRIMARY KEY, a INT, j JSON)", "INSERT INTO d.p VALUES (1, 1, JSON_ARRAY(1, REPEAT('x', 99)))")
		settings := map[string]string{"binlog_row_image": "MINIMAL"}
		if !u.mariaDB {
			settings["binlog_row_value_options"] = "PARTIAL_JSON"
		}
		for name, value := range settings {
			events := u.record(t, "SET "+name+" = "+value, "UPDATE d.p SET a = a + 1, j = JSON_SET(j, '$[0]', a)")
			_, err := decodeAll(events, u.table(t, "p"))
			require.True(t, dmerr.Binlog.Has(err), "%v", err)
			require.Contains(t, dmerr.From(err).Remedy, name)
		}
	})
}
