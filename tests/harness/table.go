package harness

import (
	"database/sql"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
)

// Table is a table on one server.
type Table struct {
	DB             *DB
	Database, Name string
	// Supplies says, for a shard, which SQL expression a target column is expected to hold, where
	// that is not the shard's column of the same name. A column that a shard lacks is otherwise NULL.
	Supplies map[string]string
}

// Table names a table of this server, which need not exist yet.
func (db *DB) Table(database, name string) *Table {
	return &Table{DB: db, Database: database, Name: name, Supplies: map[string]string{}}
}

// String returns the quoted name.
func (t *Table) String() string { return Quote(t.Database) + "." + Quote(t.Name) }

// Create creates the table, and its database if need be. The definition starts at the parenthesis.
func (t *Table) Create(definition string) *Table {
	t.DB.t.Helper()
	t.DB.Exec("CREATE DATABASE IF NOT EXISTS "+Quote(t.Database), "CREATE TABLE "+t.String()+" "+definition)
	return t
}

// Alter runs ALTER TABLE with these clauses.
func (t *Table) Alter(clauses string) {
	t.DB.t.Helper()
	t.DB.Exec("ALTER TABLE " + t.String() + " " + clauses)
}

// Collation returns the table's default collation.
func (t *Table) Collation() string {
	t.DB.t.Helper()
	return t.DB.Value("SELECT table_collation FROM information_schema.tables WHERE table_schema = ? AND table_name = ?", t.Database, t.Name)
}

// Column describes a column as SHOW COLUMNS does.
type Column struct{ Name, Type, Default, Extra string }

// Columns returns the table's columns in order.
func (t *Table) Columns() ([]Column, error) {
	rows, err := t.DB.Query("SHOW COLUMNS FROM " + t.String())
	columns := make([]Column, len(rows))
	for i, row := range rows {
		columns[i] = Column{Name: row[0], Type: row[1], Default: row[4], Extra: row[5]}
	}
	return columns, err
}

// DDLJobs returns the DDL that has taken effect on a TiDB table since it was created, oldest first.
// A statement that changes nothing leaves no job.
func (t *Table) DDLJobs() []string {
	t.DB.t.Helper()
	// A job of several clauses has one row for each.
	return t.DB.Column(`SELECT MAX(query) FROM information_schema.ddl_jobs
		WHERE state IN ('done', 'synced') AND job_type != 'create table' AND table_id =
			(SELECT tidb_table_id FROM information_schema.tables WHERE table_schema = ? AND table_name = ?)
		GROUP BY job_id ORDER BY job_id`, t.Database, t.Name)
}

// Equals returns nil if the table holds exactly the rows of the shards, each as often, and
// otherwise says how they differ. Columns are matched by name, and values byte for byte.
func (t *Table) Equals(shards ...*Table) error {
	columns, err := t.Columns()
	if err != nil {
		return err
	}
	surplus := map[string]int{}
	if err := t.tally(columns, surplus, +1); err != nil {
		return err
	}
	for _, shard := range shards {
		if err := shard.tally(columns, surplus, -1); err != nil {
			return err
		}
	}
	if len(surplus) == 0 {
		return nil
	}
	const shown = 10
	var report strings.Builder
	for _, row := range slices.Sorted(maps.Keys(surplus))[:min(shown, len(surplus))] {
		verdict := "extra"
		if surplus[row] < 0 {
			verdict = "missing"
		}
		fmt.Fprintf(&report, "\n  %d %s:%.300s", max(surplus[row], -surplus[row]), verdict, row)
	}
	return fmt.Errorf("%s differs from its shards in %d distinct rows:%s", t, len(surplus), &report)
}

// tally adds weight to the count of each of the table's rows, as the target's columns would hold it.
func (t *Table) tally(target []Column, counts map[string]int, weight int) error {
	expressions, err := t.project(target)
	if err != nil {
		return err
	}
	query := "SELECT " + strings.Join(expressions, ", ") + " FROM " + t.String()
	return t.DB.scan(t.DB.t.Context(), query, nil, func(types []*sql.ColumnType, values []sql.RawBytes) {
		var row strings.Builder
		for i, value := range values {
			row.WriteString(" " + target[i].Name + "=" + render(types[i], value))
		}
		if counts[row.String()] += weight; counts[row.String()] == 0 {
			delete(counts, row.String())
		}
	})
}

// project returns the expression for each target column. It fails if that would leave values out.
func (t *Table) project(target []Column) ([]string, error) {
	own, err := t.Columns()
	if err != nil {
		return nil, err
	}
	expressions := make([]string, len(target))
	for i, column := range target {
		expression, given := t.Supplies[column.Name]
		switch {
		case given:
		case slices.ContainsFunc(own, func(c Column) bool { return strings.EqualFold(c.Name, column.Name) }):
			expression = Quote(column.Name)
		default:
			expression = "NULL"
		}
		expressions[i] = expression
	}
	for _, column := range own {
		if slices.ContainsFunc(expressions, func(e string) bool {
			return strings.EqualFold(e, column.Name) || strings.Contains(strings.ToLower(e), strings.ToLower(Quote(column.Name)))
		}) {
			continue
		}
		rows, err := t.DB.Query("SELECT 1 FROM " + t.String() + " WHERE " + Quote(column.Name) + " IS NOT NULL LIMIT 1")
		if err != nil {
			return nil, err
		}
		if len(rows) > 0 {
			return nil, fmt.Errorf("the target has no column for the values in %s.%s", t, Quote(column.Name))
		}
	}
	return expressions, nil
}

func render(kind *sql.ColumnType, value sql.RawBytes) string {
	if value == nil {
		return "NULL"
	}
	text := string(value)
	// MySQL and TiDB spell the same floating-point number differently. MySQL prints six digits of a
	// FLOAT; to compare all of them, have both sides supply CAST(`column` AS DOUBLE).
	if digits, float := map[string]int{"FLOAT": 6, "DOUBLE": -1}[kind.DatabaseTypeName()]; float {
		if number, err := strconv.ParseFloat(text, 64); err == nil {
			text = strconv.FormatFloat(number, 'g', digits, 64)
		}
	}
	return strconv.Quote(text)
}
