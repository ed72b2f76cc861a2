//go:build integration

package condition_test

import (
	"database/sql"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/shardmerge/dm/dm/internal/config"
	"github.com/shardmerge/dm/dm/internal/db/dbconn"
	"github.com/shardmerge/dm/dm/internal/sql/condition"
	"github.com/shardmerge/dm/dm/internal/sql/row"
	"github.com/shardmerge/dm/dm/internal/sql/schema"
	"github.com/shardmerge/dm/internal/testdb"
)

const sampleTable = `CREATE TABLE d.t (
	i INT, big BIGINT, u BIGINT UNSIGNED, de DECIMAL(20,4), f FLOAT, db DOUBLE, bt BIT(8), y YEAR,
	ci VARCHAR(20) COLLATE utf8mb4_general_ci, bi VARCHAR(20) COLLATE utf8mb4_bin, ai VARCHAR(20) COLLATE utf8mb4_0900_ai_ci,
	la VARCHAR(20) COLLATE latin1_swedish_ci, vb VARBINARY(20), e ENUM('b','a','Abc'), st SET('a','b'),
	d DATE, dt DATETIME(3), ts TIMESTAMP NULL, tm TIME(1), j JSON)`

var sampleRows = []string{
	`1, 9007199254740993, 18446744073709551615, 1.5, 0.1, 0.1, 5, 2024, 'abc', 'abc', 'abc', 'abc', 'abc', 'Abc', 'a,b',
		'2024-02-29', '2024-02-29 00:00:00', '2024-02-29 20:00:00', '10:00:00', '{"id": 2, "s": "abc", "a": [1, 2.5, "x"], "b": true, "n": null}'`,
	`-7, 9007199254740992, 3, -0.3333, 2.5, -1e10, 0, 1999, 'ABC ', 'ABC ', 'ABC ', 'ABC ', 'ABC ', 'b', 'b',
		'1999-12-31', '2024-02-29 12:30:00.5', '2001-01-01 00:00:00', '-01:30:00.5', '{"id": "2", "s": "ABC", "a": [], "b": 1, "n": 9007199254740993}'`,
	`0, 0, 0, 0, 0, 0, 255, 2000, 'Äé', 'Äé', 'Äé', 'Äé', 'Äé', 'a', '', '2025-01-01', '1970-01-01', '2030-06-01 12:00:00', '100:00:00', '1'`,
	`12, 3, 12, 12, 12, 3, 1, 2012, '12x', '12', '', '1_%', '3', 'a', 'a', '2024-03-01', '2024-02-28 23:59:59.999', NULL, '00:00:00', NULL`,
	strings.Repeat("NULL, ", 19) + "NULL",
}

// expand returns pattern with its $ signs replaced by every combination of the choices.
func expand(pattern string, choices ...string) []string {
	if len(choices) == 0 {
		return []string{pattern}
	}
	var all []string
	for choice := range strings.SplitSeq(choices[0], ";") {
		// A dollar sign that is chosen is a JSON path's.
		for _, text := range expand(strings.Replace(pattern, "$", strings.ReplaceAll(choice, "$", "\x00"), 1), choices[1:]...) {
			all = append(all, strings.ReplaceAll(text, "\x00", "$"))
		}
	}
	return all
}

func expressions() (all []string) {
	const (
		numbers   = "i;big;de;f;db;bt"
		texts     = "ci;bi;ai;la;vb"
		relations = "=;<;<=>"
	)
	for _, group := range [][]string{
		expand("$ $ $", numbers+";u", "=;!=;<;<=;>;>=;<=>", "0;1;-7;1.5;0.1;1e-1;9007199254740993;NULL;'12';i;de"),
		expand("$ $ $", texts, relations, "'abc';'ABC';'ABC ';'ae';'äÉ';'z';'';12;0;NULL"),
		expand("$ $ $", "e;st", "=;<=>", "'a';'abc';'a,b';'';1;3"),
		expand("$ $ $", "d;dt;ts", relations, "'2024-02-29';'2024-02-29 12:30:00.5';'2024-03-01 04:00:00';20240229;d;dt"),
		expand("tm $ $", relations, "'10:00:00';'-01:30:00.5';100000"),
		expand("y $ 2000", relations),
		expand("$ $ $", "bt;u;i + 0x31;vb;ci", relations, "b'101';0x32;0x616263"),
		expand("$ $ $ $ $", "i;de;db", "+;-;*;/;%;DIV", "3;-2;0;0.5;2e0;'2';NULL", "=;<", "0;1;-1;4;0.5;0.3333"),
		expand("i / 3 * 3 $ i", relations),
		expand("$ $ LIKE $", texts+";e", ";NOT", `'a%';'%C';'___';'__';'ä_';'1\_\%';'1|_|%' ESCAPE '|';'';NULL`),
		expand("$ LIKE $", "i;de;d;dt", "'1%';'%.5%';'2024-02-29%'"),
		expand("$ $ IN ($)", "i;de;ci;bi;e", ";NOT", "1, 12;'abc', '12';0, NULL;'abc', 12"),
		expand("$ $ BETWEEN $", "i;de;ci;bi", ";NOT", "0 AND 12;'a' AND 'b';NULL AND 0;'1' AND 100"),
		expand("$ BETWEEN '2024-02-29' AND '2024-03-01'", "d;dt;ts"),
		expand("$ IS $ $", "i;db;ci;d;i + 1", ";NOT", "NULL;TRUE;FALSE"),
		expand("j IS $ NULL", ";NOT"),
		expand("j$$ $ $", "->;->>", `'$.id';"$.s";'$.a[1]';'$.b';'$.n';'$.none'`, "=;!=;<;<=>", "2;'2';2.5;'abc';TRUE;1;'null';9007199254740993;i"),
		expand("j->'$.$' + 1 = 3", "$", "id;s;b"),
		expand("$ LIKE $", "j->>'$.s';j->'$.s'", `'a%';'"a%'`),
		expand("j->>'$.s' IN ($)", "$", "'abc', 'x';'ABC'"),
		expand("JSON_LENGTH($) = $", "j;j, '$.a';j, '$.none'", "0;1;3;5"),
		expand("JSON_CONTAINS($)", `j, '{"id": 2}';j, '2.5', '$.a';j, '"x"', '$.a';j, '1';j, '1', '$.none'`),
		expand("$ $ $", "d;dt;ts", relations, "NOW();CURRENT_TIMESTAMP;CURDATE();UTC_TIMESTAMP();UTC_DATE();NOW() - INTERVAL 1 DAY;DATE_ADD(NOW(), INTERVAL -4 HOUR)"),
		expand("$ $ INTERVAL $ = $", "d;dt", "+;-", "1 YEAR;1 MONTH;i DAY;'12:30' HOUR_MINUTE;0.5 SECOND;NULL DAY",
			"'2025-02-28';'2024-01-29';'2024-03-01';'2024-02-29 12:30:00';'2024-02-29 12:30:01'"),
		{"UNIX_TIMESTAMP() = 1709236800"},
		expand("$ ($ $ $)", ";NOT;!", "i;NULL;de > 0", "AND;OR;XOR", "ci;NULL;0;TRUE"),
		expand("$($) $ $", "ABS;SQRT;-", "i;de;db;ci", "=;>", "1;7"),
		expand("$($) = $", "LENGTH;CHAR_LENGTH", texts+";i;de;db;d", "2;3;4;6;10"),
		expand("$($) = $", "LOWER;UPPER", texts, "'abc';'ABC';'äé'"),
		expand("CONCAT($, '-', $) = $", "ci;bi;i", "i;de;d", "'ABC-1';'1-1.5000';'abc-2024-02-29'"),
		expand("$($) = $", "YEAR;MONTH;DAY", "d;dt;ts", "2024;2;3;29"),
		expand("DATE($) = $", "dt;ts", "'2024-02-29';d"),
		expand("MOD(i, 2) = $", "0;1;-1"),
	} {
		all = append(all, group...)
	}
	return all
}

func TestAgreesWithMySQL(t *testing.T) {
	server := testdb.MySQL(t, testdb.Options{})
	db, err := dbconn.Upstream(config.DB{Host: server.Host, Port: server.Port, User: "root"})
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, db.Close()) })
	db.SetMaxOpenConns(1)
	exec := func(statement string) {
		_, err := db.ExecContext(t.Context(), statement)
		require.NoError(t, err, statement)
	}
	exec("CREATE DATABASE d")
	exec(sampleTable)
	exec("INSERT INTO d.t VALUES (" + strings.Join(sampleRows, "), (") + ")")
	table, err := dbconn.ReadTable(t.Context(), db, schema.Name{Schema: "d", Table: "t"})
	require.NoError(t, err)
	rows := query(t, db, "SELECT i, big, u, de, f + 0e0, db, bt + 0, y, ci, bi, ai, CAST(la AS BINARY), vb, e, st, d, dt, ts, tm, j FROM d.t")
	exec("SET time_zone = '+08:00', timestamp = 1709236800")
	now := time.Unix(1709236800, 0)

	t.Run("expressions", func(t *testing.T) {
		for _, text := range expressions() {
			// The second form tells false from NULL.
			for _, text := range []string{text, "(" + text + ") IS NULL"} {
				c, err := condition.Compile(text, table, time.FixedZone("", 8*3600))
				require.NoError(t, err)
				for i, answer := range query(t, db, "SELECT ("+text+") IS TRUE FROM d.t") {
					if holds, err := c.Holds(rows[i], now); err != nil || holds != (answer[0].Text == "1") {
						t.Errorf("%s on row %d: got %v, %v; MySQL says %s", text, i, holds, err, answer[0].Text)
					}
				}
			}
		}
	})

	t.Run("order of latin1", func(t *testing.T) {
		var bytes []string
		for b := range 256 {
			bytes = append(bytes, fmt.Sprintf("(_latin1 x'%02x')", b))
		}
		exec("CREATE TABLE d.l (a VARCHAR(1) COLLATE latin1_swedish_ci)")
		exec("INSERT INTO d.l VALUES " + strings.Join(bytes, ","))
		text := schema.Column{Type: table.Columns[table.Column("la")].Type, Collation: "latin1_swedish_ci"}
		a, b := text, text
		a.Name, b.Name = "a", "b"
		less, err := condition.Compile("a < b", &schema.Table{Columns: []schema.Column{a, b}}, time.UTC)
		require.NoError(t, err)
		for _, pair := range query(t, db, "SELECT CAST(x.a AS BINARY), CAST(y.a AS BINARY), x.a < y.a FROM d.l x, d.l y WHERE x.a >= '!' AND y.a >= '!'") {
			holds, err := less.Holds(pair, now)
			require.NoError(t, err)
			require.Equal(t, pair[2].Text == "1", holds, "%x < %x", pair[0].Text, pair[1].Text)
		}
	})
}

// query returns rows as the binlog gives them. A condition goes by the column's type, not the value's kind.
func query(t *testing.T, db *sql.DB, statement string) (all []row.Row) {
	rows, err := db.QueryContext(t.Context(), statement)
	require.NoError(t, err, statement)
	defer func() { require.NoError(t, rows.Close()) }()
	columns, err := rows.Columns()
	require.NoError(t, err)
	for rows.Next() {
		fields := make([]any, len(columns))
		for i := range fields {
			fields[i] = new(sql.NullString)
		}
		require.NoError(t, rows.Scan(fields...))
		values := make(row.Row, len(fields))
		for i, field := range fields {
			if field := field.(*sql.NullString); field.Valid {
				values[i] = row.Value{Kind: row.Text, Text: field.String}
			}
		}
		all = append(all, values)
	}
	require.NoError(t, rows.Err(), statement)
	return all
}
