//go:build integration

package fidelity_test

import (
	"fmt"
	"math/rand/v2"
	"regexp"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/shardmerge/dm/tests/harness"
)

// draw expands the grammar for one statement about a table.
type draw struct {
	*rand.Rand
	table string
	is    definition
	// next is the table that the case goes on with, if that is another; renamed says that the first is gone.
	next    string
	renamed bool
}

func pick[T any](r *rand.Rand, from []T) T { return from[r.IntN(len(from))] }

var (
	optional    = regexp.MustCompile(`\[[^][]*\]`)
	placeholder = regexp.MustCompile(`<[a-z][a-z ]*>`)
)

func (d *draw) expand(text string) string {
	for optional.MatchString(text) {
		text = optional.ReplaceAllStringFunc(text, func(part string) string {
			return pick(d.Rand, []string{part[1 : len(part)-1], "", "", ""})
		})
	}
	return placeholder.ReplaceAllStringFunc(text, func(rule string) string {
		rule = rule[1 : len(rule)-1]
		if alternatives := grammar[rule]; alternatives != nil {
			return d.expand(pick(d.Rand, alternatives))
		}
		return d.name(rule)
	})
}

var existing = map[string]*regexp.Regexp{
	"index":           regexp.MustCompile(`(?m)^  (?:\w+ )?KEY (` + quotedName + `)`),
	"constraint name": regexp.MustCompile(`(?m)^  CONSTRAINT (` + quotedName + `)`),
	"partition":       regexp.MustCompile("(?m)^[ (]PARTITION `?(p\\w+)"),
}

// name supplies the rules that depend on the table as it is.
func (d *draw) name(rule string) string {
	c := column{name: pick(d.Rand, []string{"id", "n", "s"})}
	if len(d.is.columns) > 0 {
		c = pick(d.Rand, d.is.columns)
	}
	number := strconv.Itoa(d.IntN(100))
	switch rule {
	case "table":
		return d.table
	case "renamed table", "copied table":
		d.next, d.renamed = d.table+"x", rule == "renamed table"
		return d.next
	case "column":
		return harness.Quote(pick(d.Rand, []string{c.name, c.name, c.name, strings.ToUpper(c.name)}))
	case "column and type":
		return harness.Quote(c.name) + " " + c.kind
	case "column and new name and type":
		return harness.Quote(c.name) + " " + d.name("new name") + " " + c.kind
	case "new name":
		return strings.Replace(d.expand("<name>"), "#", number, 1)
	case "new constraint":
		return d.table + "_k" + number
	case "new partition":
		return "pn" + number
	}
	if found := existing[rule].FindAllStringSubmatch(d.is.create, -1); found != nil {
		return pick(d.Rand, found)[1]
	}
	return "p" + strconv.Itoa(d.IntN(3))
}

// pairTypes are the types of which every ordered pair is converted.
var pairTypes = []string{
	"TINYINT", "TINYINT UNSIGNED", "SMALLINT", "MEDIUMINT UNSIGNED", "INT", "INT(5) ZEROFILL", "BIGINT", "BIGINT UNSIGNED",
	"DECIMAL(10, 2)", "DECIMAL(65, 30)", "FLOAT", "FLOAT(7, 3)", "DOUBLE", "BIT(1)", "BIT(64)",
	"YEAR", "DATE", "TIME", "TIME(6)", "DATETIME", "DATETIME(6)", "TIMESTAMP NULL", "TIMESTAMP(3) NULL",
	"CHAR(10)", "VARCHAR(10)", "VARCHAR(300)", "VARCHAR(40) CHARACTER SET latin1", "TINYTEXT", "LONGTEXT",
	"BINARY(10)", "VARBINARY(300)", "BLOB", "ENUM('2', '1', 'a')", "ENUM('a', 'b', '2021-05-05')", "SET('a', 'b', '1')", "JSON", "GEOMETRY",
}

// boundaries holds values by the first word of a type. They are written by a lax session, in
// which the server brings each to the nearest that its column can hold.
var boundaries = func() map[string][]string {
	byFamily := map[string][]string{}
	for families, values := range rules(`
tinyint smallint mediumint int bigint: 0 | 1 | -1 | 2 | 42 | 2021 | 20210505 | 1e30 | -1e30
decimal: 0 | 1.5 | -2.5 | 0.005 | 1e-30 | 20210505120000.5 | 1e70 | -1e70
float double: 0 | 1.5 | -2.5 | 0.1 | 16777217 | 1e20 | 1.17549435e-38 | 5e-324 | 1.7976931348623157e308 | -1.7976931348623157e308
bit: 0 | 1 | 49 | 0x8000000000000000 | 18446744073709551615
year: 0 | 1901 | 1970 | 2021 | 2155
date datetime: '0000-00-00' | '2021-00-00' | '1000-01-01' | '1969-12-31 23:59:59.5' | '2020-02-29 23:59:59.499999' | '2021-05-05 12:00:00' | '9999-12-31 23:59:59'
timestamp: 0 | '1970-01-01 00:00:01' | '2020-02-29 23:59:59.5' | '2021-05-05 12:00:00' | '2038-01-19 03:14:07'
time: '00:00:00' | '-00:00:00.5' | '12:34:56.789012' | '24:00:00' | '838:59:59' | '-838:59:59'
char varchar tinytext text mediumtext longtext: '' | 'a' | 'A ' | '1' | '-1.5e1' | '2021-05-05' | 'é€' | '中😀' | 'q''"\\\0\n%' | '{"bb": 1}' | REPEAT('x', 300)
binary varbinary tinyblob blob mediumblob longblob: '' | 'a' | '1' | x'00' | x'610020' | x'c3a9' | x'ff275c' | REPEAT('x', 300)
enum: 1 | 2 | 1 | 2 | 3 | 'none'
set: 0 | 1 | 2 | 5 | 7
json: 'null' | 'true' | '1' | '3.0' | '"a"' | '"2021-05-05"' | '{"bb": 1, "c": [2, "é😀\\n"]}' | '18446744073709551615' | '-1e300'
geometry point: POINT(0, 0) | POINT(-1.5, 1e300)
linestring: LINESTRING(POINT(0, 0), POINT(1, 1))
geomcollection: GEOMETRYCOLLECTION(POINT(0, 0))
vector: x'0000803f0000004000004040' | x'ffff7f7f0000000001000000'
uuid: '00000000-0000-0000-0000-000000000000' | '123e4567-e89b-12d3-a456-426655440000'
inet6: '::' | '2001:db8::ff00:42:8329' | '::ffff:192.0.2.128'
`) {
		for _, family := range strings.Fields(families) {
			byFamily[family] = values
		}
	}
	return byFamily
}()

// value returns a value for a column. That of id is seldom the same twice, since it is often the key.
func (d *draw) value(c column) string {
	switch {
	case strings.EqualFold(c.name, "id") && d.IntN(8) > 0 && strings.Contains("tinyint bigint varchar", c.family()):
		return strconv.Itoa(d.IntN(120) - 10)
	case c.nullable && d.IntN(8) == 0:
		return "NULL"
	case c.defaults != noDefault && d.IntN(8) == 0:
		return "DEFAULT"
	default:
		return pick(d.Rand, boundaries[c.family()])
	}
}

func (d definition) writable() (columns []column) {
	for _, c := range d.columns {
		if c.generated == "" {
			columns = append(columns, c)
		}
	}
	return columns
}

func list[T any](items []T, text func(T) string) string {
	texts := make([]string, len(items))
	for i, item := range items {
		texts[i] = text(item)
	}
	return strings.Join(texts, ", ")
}

func columnName(c column) string { return harness.Quote(c.name) }

func (d *draw) insert(count int) string {
	columns := d.is.writable()
	rows := list(make([]bool, count), func(bool) string { return "(" + list(columns, d.value) + ")" })
	return fmt.Sprintf("INSERT IGNORE INTO %s (%s) VALUES %s", d.table, list(columns, columnName), rows)
}

func (d *draw) update() string {
	c := pick(d.Rand, d.is.writable())
	return fmt.Sprintf("UPDATE IGNORE %s SET %s = %s LIMIT 1", d.table, columnName(c), d.value(c))
}

func TestGrammarDefinesEveryRuleAndUsesIt(t *testing.T) {
	used := map[string]bool{"create": true, "change": true, "partitioned": true, "partition change": true, "setting": true, "name": true}
	d := draw{Rand: rand.New(rand.NewPCG(1, 1)), table: "t"}
	for _, alternatives := range grammar {
		for _, rule := range placeholder.FindAllString(strings.Join(alternatives, " "), -1) {
			used[strings.Trim(rule, "<>")] = true
			require.NotPanics(t, func() { d.expand(rule) }, rule)
		}
	}
	for rule := range grammar {
		require.True(t, used[rule], rule)
	}
}
