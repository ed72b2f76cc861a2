package harness

import (
	"fmt"
	"strings"
	"sync/atomic"
)

// serial numbers the rows and values that the harness writes, so no two shards ever share a key.
var serial atomic.Int64

// Churn changes each table in two transactions: it inserts four rows, updates the oldest and the
// newest, and deletes the second oldest. A table needs an integer column id; the other columns,
// whatever they are by now, get values of their type. Text takes up to 8 characters.
func Churn(tables ...*Table) {
	for _, t := range tables {
		t.DB.t.Helper()
		t.Insert(4)
		ids := t.DB.Column("SELECT id FROM " + t.String() + " ORDER BY id LIMIT 2")
		statements := []string{"BEGIN"}
		for _, id := range []string{ids[0], t.DB.Value("SELECT MAX(id) FROM " + t.String())} {
			assignments := []string{"id = id"}
			for _, column := range t.valueColumns() {
				assignments = append(assignments, Quote(column.Name)+" = "+freshValue(column))
			}
			statements = append(statements, fmt.Sprintf("UPDATE %s SET %s WHERE id = %s", t, strings.Join(assignments, ", "), id))
		}
		statements = append(statements, fmt.Sprintf("DELETE FROM %s WHERE id = %s", t, ids[1]), "COMMIT")
		t.DB.Exec(strings.Join(statements, "; "))
	}
}

// Insert adds rows in one statement, as Churn does, and returns the id of the last.
func (t *Table) Insert(count int) (id int64) {
	t.DB.t.Helper()
	columns := t.valueColumns()
	names := "id"
	for _, column := range columns {
		names += ", " + Quote(column.Name)
	}
	rows := make([]string, count)
	for i := range rows {
		id = serial.Add(1)
		rows[i] = fmt.Sprint("(", id)
		for _, column := range columns {
			rows[i] += ", " + freshValue(column)
		}
		rows[i] += ")"
	}
	t.DB.Exec(fmt.Sprintf("INSERT INTO %s (%s) VALUES %s", t, names, strings.Join(rows, ", ")))
	return id
}

// Has reports whether the table holds a row with this id.
func (t *Table) Has(id int64) bool {
	t.DB.t.Helper()
	return len(t.DB.Column("SELECT 1 FROM "+t.String()+" WHERE id = ?", id)) > 0
}

func (t *Table) valueColumns() []Column {
	t.DB.t.Helper()
	all, err := t.Columns()
	must(t.DB.t, err)
	var columns []Column
	for _, column := range all {
		if generated := strings.HasSuffix(column.Extra, " GENERATED"); column.Name != "id" && !generated {
			columns = append(columns, column)
		}
	}
	return columns
}

func freshValue(column Column) string {
	n := serial.Add(1)
	switch {
	case strings.Contains(column.Type, "char"), strings.Contains(column.Type, "text"):
		return fmt.Sprintf("'ë%d'", n%10_000_000)
	case strings.HasPrefix(column.Type, "date"), strings.HasPrefix(column.Type, "timestamp"):
		return fmt.Sprintf("FROM_UNIXTIME(%d)", 1_700_000_000+n)
	case strings.HasPrefix(column.Type, "tinyint"), strings.HasPrefix(column.Type, "smallint"):
		return fmt.Sprint(n % 128)
	}
	return fmt.Sprint(n)
}
