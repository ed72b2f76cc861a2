//go:build integration

package binlog

import (
	"database/sql"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/shardmerge/dm/dm/internal/sql/row"
	"github.com/shardmerge/dm/internal/testdb"
)

// TestJSON rebuilds each decoded document on MySQL and TiDB, and compares a value in it with the source's.
func TestJSON(t *testing.T) {
	u := startUpstream(t, testdb.Options{})
	u.run(t, "CREATE TABLE d.j (v JSON)")
	if u.mariaDB {
		events := u.record(t, `INSERT INTO d.j VALUES ('[3.0,  1]')`)
		changes, err := decodeAll(events, parseTable(t, "v JSON"))
		require.NoError(t, err)
		require.Equal(t, []row.Change{{After: row.Row{{Kind: row.JSON, Text: "[3.0,  1]"}}}}, changes)
		return
	}
	tidb, table := testdb.TiDB(t), u.table(t, "j")
	for _, c := range []struct {
		value    string
		kind     row.Kind
		jsonType string
	}{
		{"CAST('3.0' AS JSON)", row.JSON, "DOUBLE"},
		{"1e300", row.JSON, "DOUBLE"},
		{"-1.5e-9", row.JSON, "DOUBLE"},
		{"-5", row.JSON, "INTEGER"},
		{"-70000", row.JSON, "INTEGER"},
		{"-9223372036854775808", row.JSON, "INTEGER"},
		{"18446744073709551615", row.JSON, "UNSIGNED INTEGER"},
		{"TRUE", row.JSON, "BOOLEAN"},
		{"CAST('null' AS JSON)", row.JSON, "NULL"},
		{`'"\\''\n\t\0\Z😀<'`, row.JSON, "STRING"},
		{"JSON_OBJECT()", row.JSON, "OBJECT"},
		{"JSON_OBJECT('k', JSON_ARRAY(70000, -1, FALSE, REPEAT('x', 70000)))", row.JSON, "OBJECT"},
		{"12.50", row.JSON, "DOUBLE"},
		{"CAST(-300 AS DECIMAL(9,2))", row.JSON, "DOUBLE"},
		{"0.12345678901234567890123", row.Unfit, ""},
		{"DATE '2024-02-29'", row.Expr, "DATE"},
		// MySQL itself alters a time of 32 hours or more as it puts it in a document.
		{"TIME '-31:02:03.000004'", row.Expr, "TIME"},
		{"TIMESTAMP '2024-02-29 01:02:03.5'", row.Expr, "DATETIME"},
		{"X'00ff27'", row.Expr, "BLOB"},
	} {
		for path, document := range map[string]string{
			"$":            "JSON_EXTRACT(JSON_ARRAY(%), '$[0]')",
			`$."é'\\?"[1]`: `JSON_OBJECT('é''\\?', JSON_ARRAY(3e0, %, 'it''s'), '', NULL)`,
		} {
			t.Run(c.value+" at "+path, func(t *testing.T) {
				document = strings.Replace(document, "%", c.value, 1)
				changes, err := decodeAll(u.record(t, "TRUNCATE d.j", "INSERT INTO d.j VALUES ("+document+")"), table)
				require.NoError(t, err)
				got := changes[0].After[0]
				require.Equal(t, c.kind, got.Kind, got.Text)
				if got.Kind == row.Unfit {
					require.Contains(t, got.Text, c.value)
					return
				}
				rebuilt := got.Text
				if got.Kind == row.JSON {
					rebuilt = "CAST(" + quoted(got.Text) + " AS JSON)"
				}
				var equal bool
				var stored string
				require.NoError(t, u.DB.QueryRow("SELECT v = "+rebuilt+", v FROM d.j").Scan(&equal, &stored))
				require.True(t, equal, "%s is not %s", got.Text, stored)

				var texts [2]string
				for i, db := range []*sql.DB{u.DB, tidb.DB} {
					var jsonType string
					value := "JSON_EXTRACT(" + rebuilt + ", " + quoted(path) + ")"
					require.NoError(t, db.QueryRow("SELECT JSON_TYPE("+value+"), JSON_UNQUOTE("+value+")").Scan(&jsonType, &texts[i]), got.Text)
					require.Equal(t, c.jsonType, jsonType, "server %d: %s", i, got.Text)
				}
				// The servers print doubles and the subtypes of binary strings differently.
				if c.jsonType == "BLOB" {
					require.True(t, strings.HasSuffix(texts[1], ":AP8n"), texts[1])
				} else if c.jsonType != "DOUBLE" {
					require.Equal(t, texts[0], texts[1])
				}
			})
		}
	}
}

func quoted(s string) string { return "'" + strings.NewReplacer(`\`, `\\`, "'", "''").Replace(s) + "'" }
