//go:build integration

package faults_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/shardmerge/dm/tests/harness"
)

// kind is a column type and values that are hard to carry. key says whether it can be a primary key.
type kind struct {
	definition string
	key        bool
	values     []string
}

var kinds = []kind{
	{"BINARY(6)", true, []string{"x'010000000000'", "x'000000000000'", "x'012000000020'", "x'ff275c0d0a1a'"}},
	{"VARBINARY(6)", true, []string{"''", "x'00'", "x'0000'", "x'20'", "x'bf27'"}},
	{"TINYINT UNSIGNED", true, []string{"0", "128", "255"}},
	{"SMALLINT UNSIGNED", true, []string{"0", "32768", "65535"}},
	{"MEDIUMINT", true, []string{"-8388608", "-1", "8388607"}},
	{"MEDIUMINT UNSIGNED", true, []string{"0", "8388608", "16777215"}},
	{"INT UNSIGNED", true, []string{"0", "2147483648", "4294967295"}},
	{"BIGINT", true, []string{"-9223372036854775808", "-1", "9223372036854775807"}},
	{"BIGINT UNSIGNED", true, []string{"0", "18446744073709551614", "18446744073709551615"}},
	{"DECIMAL(65,30)", true, []string{"-0.000000000000000000000000000001", "0", strings.Repeat("9", 35) + "." + strings.Repeat("9", 30)}},
	{"FLOAT", false, []string{"0.1", "16777215", "-3.40282e38", "1.17549e-38", "1.2345678"}},
	{"DOUBLE", false, []string{"0.1", "1.7976931348623157e308", "-2.2250738585072014e-308", "0.30000000000000004"}},
	{"BIT(1)", true, []string{"0", "1"}},
	{"BIT(12)", false, []string{"0", "1", "49", "4095"}},
	{"BIT(64)", true, []string{"0", "49", "18446744073709551615"}},
	{"ENUM('2','1','it''s','é')", true, []string{"'1'", "'2'", "'it''s'", "'é'"}},
	{"SET('2','1','c')", true, []string{"''", "'1'", "'2,c'"}},
	{"YEAR", true, []string{"0", "1901", "2155"}},
	{"TIME", true, []string{"'-838:59:59'", "'-00:00:01'", "'838:59:59'"}},
	{"TIME(1)", true, []string{"'-00:00:00.1'", "'-01:00:01.9'"}},
	{"TIME(6)", true, []string{"'-00:00:00.000001'", "'-12:34:56.789012'", "'100:00:00.5'"}},
	{"DATE", true, []string{"'0000-00-00'", "'2020-00-00'", "'2021-02-31'", "'9999-12-31'"}},
	{"DATETIME(6)", true, []string{"'0000-00-00 00:00:00'", "'2021-03-14 02:30:00.000001'", "'9999-12-31 23:59:59.999999'"}},
	{"TIMESTAMP(3)", true, []string{"'0000-00-00 00:00:00'", "'1970-01-01 05:45:01'", "'2021-11-07 11:15:00.5'", "'2021-11-07 12:15:00.5'", "'2038-01-19 08:59:07.999'"}},
	{"CHAR(100) CHARACTER SET utf8mb4 COLLATE utf8mb4_bin", true, []string{"''", "'😀'", "'😁'", `'a\\''"\0%_'`, "REPEAT('😀', 100)"}},
	{"VARCHAR(20) CHARACTER SET latin1 COLLATE latin1_bin", true, []string{"'é'", "'€ÿ'", "'Ã©'"}},
	{"VARCHAR(20) CHARACTER SET gbk", true, []string{"'汉字'", "_gbk x'955c'", "'a'"}},
	{"TEXT CHARACTER SET utf8mb4 COLLATE utf8mb4_general_ci", false, []string{"'a'", "'A'", "'a '", "'á'", "REPEAT('ü', 30000)"}},
	{"LONGBLOB", false, []string{"''", "REPEAT(x'00ff275c', 20000)"}},
	{"JSON", false, []string{`'3.5'`, `'3'`, `'"3"'`, `'null'`, `'{"b": [1, 2.5, true], "é": "😀\\n\\""}'`, `'18446744073709551615'`}},
}

// sameValues has both sides show a column in a form that hides no difference and makes none.
func sameValues(f *flow, column, definition string) {
	expression := map[string]string{"FLOAT": "CAST(%s AS DOUBLE)", "YEAR": "%s + 0"}[definition]
	if expression == "" {
		return
	}
	for _, table := range append([]*harness.Table{f.target}, f.shards...) {
		table.Supplies[column] = fmt.Sprintf(expression, harness.Quote(column))
	}
}

// created has the task create a table, from the upstream's DDL.
func (r *rig) created(name, definition string) *flow {
	return r.add(r.down.Table("other", name), r.up.Table("other", name).Create(definition))
}

func TestF7_EveryTypeAsValueAndAsKey(t *testing.T) {
	onBothTargets(t, func(t *testing.T, mysqlTarget bool) {
		r := newRig(t, setup{mysqlTarget: mysqlTarget})
		for db, zone := range map[*harness.DB]string{r.up: "-08:00", r.down: "+09:00"} {
			db.Spoil()
			db.Exec("SET GLOBAL time_zone = '" + zone + "'")
		}
		r.Workers[0].Env = append(r.Workers[0].Env, "TZ=America/New_York")
		r.Workers[0].Restart()
		r.start()

		// Each phase arrives before the next, so that no change is folded into another.
		var inserts, updates, deletes []string
		for i, k := range kinds {
			// Without a key, a row is found by all of its values.
			tables := []*flow{r.created(fmt.Sprint("bag", i), "(v "+k.definition+" NULL, n INT)")}
			if k.key {
				tables = append(tables, r.created(fmt.Sprint("keyed", i), "(v "+k.definition+" PRIMARY KEY, n INT)"))
			} else {
				tables = append(tables, r.created(fmt.Sprint("keyed", i), "(v "+k.definition+", n INT, id INT AUTO_INCREMENT PRIMARY KEY)"))
			}
			for _, f := range tables {
				sameValues(f, "v", k.definition)
				rows := "(" + strings.Join(k.values, ", 0), (") + ", 0)"
				if f == tables[0] {
					rows += ", (NULL, 0), " + rows
				}
				inserts = append(inserts, fmt.Sprintf("INSERT INTO %s (v, n) VALUES %s", f.from(), rows))
				updates = append(updates, fmt.Sprintf("UPDATE %s SET n = 1 ORDER BY CRC32(v) DESC LIMIT %d", f.from(), len(k.values)+2))
				deletes = append(deletes, fmt.Sprintf("DELETE FROM %s ORDER BY CRC32(v) LIMIT %d", f.from(), len(k.values)-1))
			}
		}
		for _, phase := range [][]string{inserts, updates, deletes} {
			r.up.InSession(append([]string{"SET sql_mode = 'ALLOW_INVALID_DATES', time_zone = '+05:45'"}, phase...)...)
			r.exact()
		}
		r.Ctl("verify-task", taskName)
	})
}

func TestF5_JSONKeepsItsTypes(t *testing.T) {
	r := newRig(t, setup{})
	const definition = "(id INT, j JSON, f FLOAT)"
	// The two servers print some values differently, so this table is compared by type and value.
	docs := &flow{target: r.down.Table("other", "docs").Create(definition), shards: []*harness.Table{r.up.Table("other", "docs").Create(definition)}}
	log := r.copied("log", keyed)
	r.start()
	values := []struct{ expression, kind string }{
		{"CAST('3.0' AS JSON)", "DOUBLE"},
		{"3", "INTEGER"},
		{"18446744073709551615", "UNSIGNED INTEGER"},
		{"1.25", "DOUBLE"},
		{"'2020-01-02'", "STRING"},
		{"DATE '2020-01-02'", "DATE"},
		{"CAST('2020-01-02 03:04:05.5' AS DATETIME(6))", "DATETIME"},
		{"CAST('-01:02:03' AS TIME)", "TIME"},
		{"TRUE", "BOOLEAN"},
	}
	for id, v := range values {
		r.up.Exec(fmt.Sprintf("INSERT INTO %s VALUES (%d, JSON_OBJECT('v', %s), 0.1), (%[2]d, JSON_OBJECT('v', %[3]s), 1.2345678)", docs.from(), id, v.expression))
	}
	for _, change := range []string{"DO 0", "UPDATE other.docs SET f = 7.7 WHERE f < 1", "DELETE FROM other.docs WHERE f < 2"} {
		r.up.Exec(change)
		r.awaitSynced()
		const rows = "SELECT CONCAT(id, ' ', ROUND(f * 100)) FROM other.docs ORDER BY 1"
		require.Equal(t, r.up.Column(rows), r.down.Column(rows), change)
	}
	for id, v := range values {
		got, err := r.down.Query(fmt.Sprintf("SELECT JSON_TYPE(j->'$.v'), j = JSON_OBJECT('v', %s) FROM other.docs WHERE id = %d", v.expression, id))
		require.NoError(t, err)
		require.Equal(t, [][]string{{v.kind, "1"}}, got, v.expression)
	}

	r.up.Exec("INSERT INTO other.docs VALUES (100, JSON_OBJECT('v', 0.12345678901234567890123), 0)")
	require.Contains(t, r.blocked(docs.from()), "0.12345678901234567890123")
	require.False(t, docs.target.Has(100))
	r.flowsOn(log)
}

func TestF6_ExpressionIndexesAndGeneratedColumns(t *testing.T) {
	r := newRig(t, setup{shardMode: "optimistic"})
	r.task.Syncer = map[string]any{"worker-count": 8, "batch": 1}
	r.start()
	const generated = "(id INT PRIMARY KEY, v VARCHAR(40), n INT AS (CHAR_LENGTH(v)) VIRTUAL, u VARCHAR(40) AS (UPPER(v)) STORED, UNIQUE KEY (u))"
	lower := r.created("lowered", "(id INT PRIMARY KEY, v VARCHAR(40) COLLATE utf8mb4_bin, UNIQUE KEY l ((LOWER(v))))")
	stored := r.created("stored", generated)
	r.created("only_index", "(id INT, v VARCHAR(40), UNIQUE KEY l ((LOWER(v))))")
	r.created("bag", "(id INT, n INT AS (id + 1) VIRTUAL, v VARCHAR(40))")
	late := r.add(r.down.Table("merged", "late"), r.up.Table("db1", "late").Create(keyed), r.up.Table("db2", "late").Create(keyed))
	r.churn()
	for _, shard := range late.shards {
		shard.Alter("ADD UNIQUE KEY l ((LOWER(v))), ADD COLUMN n INT AS (CHAR_LENGTH(v)) VIRTUAL")
		r.churn()
	}
	r.exact()

	// One unique value passes from row to row, so the writers must keep these changes in order.
	for _, f := range []*flow{lower, stored} {
		text := "BEGIN;"
		for i := range 50 {
			text += fmt.Sprintf("UPDATE %s SET v = 'x%d' WHERE id = %d; INSERT INTO %[1]s (id, v) VALUES (%[4]d, '%[5]s');",
				f.from(), i, -i, -i-1, []string{"baton", "BATON"}[i%2])
		}
		r.up.Exec(text + "COMMIT")
	}
	r.churn()
	r.exact()
}

func TestF10_AwkwardNamesAndStatements(t *testing.T) {
	r := newRig(t, setup{shardMode: "optimistic"})
	r.start()
	names := []string{"back`tick", "dot.ted", "with space", "100%s_", "UPPER", "表Таблица", `quo'te"\`, "select"}
	var merged []*flow
	for _, name := range names {
		definition := "(id INT PRIMARY KEY, " + harness.Quote(name) + " VARCHAR(40), KEY " + harness.Quote(name) + " (" + harness.Quote(name) + "))"
		r.add(r.down.Table("other"+name, name), r.up.Table("other"+name, name).Create(definition))
		merged = append(merged, r.add(r.down.Table("merged", name), r.up.Table("db"+name, name).Create(definition), r.up.Table("db2", name).Create(definition)))
	}
	r.churn()
	r.exact()

	// The commands that the lock prints work as they are.
	var held []string
	for _, f := range merged {
		f.alter("RENAME COLUMN " + harness.Quote(f.target.Name) + " TO " + harness.Quote(f.target.Name+"2"))
		held = append(held, f.name())
	}
	r.AwaitHeld(taskName, held...)
	r.Workers[0].Restart()
	r.AwaitHeld(taskName, held...)
	locks, err := r.Locks(taskName)
	require.NoError(t, err)
	for _, lock := range locks {
		for _, command := range lock.Held[0].Commands {
			if strings.Contains(command, "exec") {
				r.Shell(command)
				break
			}
		}
	}
	for _, f := range merged {
		f.shards[1].Supplies[f.target.Name+"2"] = harness.Quote(f.target.Name)
	}
	r.churn()
	r.exact()

	plain := r.created("plain", keyed)
	for _, statements := range [][]string{
		{"/* a; b */ ALTER /* c */ TABLE other.plain -- d\n ADD COLUMN a INT COMMENT 'it''s /* e */; `f`' # g"},
		{"ALTER TABLE other.plain /*!50100 ADD COLUMN b INT */ /*!99999 , ADD COLUMN never INT */"},
		{"SET sql_mode = 'ANSI_QUOTES'", "USE other", `ALTER TABLE "plain" ADD COLUMN "c""d" VARCHAR(20) DEFAULT 'e"f'`},
		{"SET sql_mode = 'NO_BACKSLASH_ESCAPES'", `ALTER TABLE other.plain ADD COLUMN e VARCHAR(20) DEFAULT 'g\'`},
		{`ALTER TABLE other.plain ADD COLUMN f VARCHAR(20) DEFAULT "h\\i"`},
		{"SET NAMES latin1", "ALTER TABLE other.plain ADD COLUMN `caf\xe9` VARCHAR(20) DEFAULT '\xe9'"},
	} {
		r.up.InSession(statements...)
		plain.churn()
	}
	r.exact()
	r.Ctl("verify-task", taskName)
}
