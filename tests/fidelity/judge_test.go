//go:build integration

package fidelity_test

import (
	"cmp"
	"context"
	"database/sql"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"sync"

	"github.com/stretchr/testify/require"

	"github.com/shardmerge/dm/tests/harness"
)

// judge compares tables. What the target can do it learns by asking the target, in databases of its own.
type judge struct {
	collations
	// Each kind of question has a database, so that few tables need dropping: TiDB's DDL is slow.
	forMaking, forRunning, forStoring string

	mu     sync.Mutex
	target session
	reader reader
	// excused holds the definitions that the target has been seen to fall short of.
	excused map[string]bool
}

const askingSettings = "SET sql_mode = 'NO_AUTO_VALUE_ON_ZERO,ALLOW_INVALID_DATES', foreign_key_checks = 0"

func (r *rig) newJudge() *judge {
	j := &judge{
		collations: r.keptCollations(), excused: map[string]bool{},
		forMaking: r.name("asked"), forRunning: r.name("asked"), forStoring: r.name("asked"),
	}
	var err error
	j.target, err = newSession(r.t.Context(), r.down)
	require.NoError(r.t, err)
	require.NoError(r.t, j.target.run(r.t.Context(), askingSettings))
	j.reader = reader{j.target, r.downReader.tidb}
	return j
}

// enter takes the judge's session into a database, and returns the function that gives it back.
func (j *judge) enter(ctx context.Context, database string) (leave func(), err error) {
	j.mu.Lock()
	if j.target.run(ctx, "USE "+database) != nil {
		err = j.target.run(ctx, createDatabase(database), "USE "+database, createParent)
	}
	return j.mu.Unlock, err
}

// exact returns nil if the target's table is the upstream's. With equal rows, its definition may
// fall short where the target, when asked, refuses or ignores the same; then short is set.
func (j *judge) exact(ctx context.Context, table string, up, down snapshot) (short bool, err error) {
	err = j.sameContent(up, down)
	if err == nil && slices.Equal(up.traits, down.traits) || len(up.columns) != len(down.columns) || sameRows(up, down) != nil {
		return false, err
	}
	leave, err := j.enter(ctx, j.forMaking)
	defer leave()
	if err != nil {
		return false, err
	}
	for i, want := range up.columns {
		got := down.columns[i]
		differs := j.sameContent(up.column(i), down.column(i))
		if differs == nil {
			continue
		}
		// Only the type, the collation and the default are ever beyond a target.
		if got.kind, got.collation, got.defaults = want.kind, want.collation, want.defaults; got != want {
			return false, differs
		}
		// The other columns are there for its expressions.
		columns := list(down.columns, func(c column) string {
			return map[bool]string{true: strings.TrimSuffix(up.lines[1+i], ","), false: columnName(c) + " " + c.kind}[c.name == want.name]
		})
		if !j.ask(ctx, table, columns+") COLLATE "+cmp.Or(want.collation, "utf8mb4_bin"), func(made snapshot, refusal error) bool {
			return refusal != nil || j.sameContent(up.column(i), made.column(i)) != nil
		}) {
			return false, differs
		}
	}
	lacking, extra, n := without(up.traits, down.traits), without(down.traits, up.traits), len(up.columns)
	// A target may read these and ignore them, which would not show beside something that it refuses.
	for kind, example := range map[string]string{"CHECK": "a INT, CHECK (a > 0))", "FULLTEXT": "a TEXT, FULLTEXT (a))"} {
		ofKind := func(trait string) bool { return strings.HasPrefix(trait, kind) }
		if slices.ContainsFunc(lacking, ofKind) && j.ask(ctx, table, example, func(made snapshot, refusal error) bool {
			return refusal == nil && len(made.traits) == 0
		}) {
			lacking = slices.DeleteFunc(lacking, ofKind)
		}
	}
	if len(lacking)+len(extra) == 0 {
		return true, nil
	}
	body := strings.TrimSuffix(strings.Join(down.lines[1:1+n], "\n"), ",")
	if strings.HasSuffix(up.lines[n], ",") {
		body += ","
	}
	if !j.ask(ctx, table, body+"\n"+strings.Join(up.lines[1+n:], "\n"), func(made snapshot, refusal error) bool {
		return refusal != nil && len(extra) == 0 && len(lacking) == strings.Count(strings.Join(lacking, ""), "an expression") ||
			refusal == nil && slices.Equal(made.traits, down.traits)
	}) {
		return false, fmt.Errorf("the definitions differ:\n  only upstream: %q\n  only on the target: %q", lacking, extra)
	}
	return true, nil
}

// column returns a snapshot of one column, with its default and no rows.
func (s snapshot) column(i int) snapshot {
	return snapshot{definition: definition{columns: s.columns[i : i+1]}, defaults: s.defaults}
}

// ask has the target create a table, whose text is given from its first column on, and passes on the outcome.
func (j *judge) ask(ctx context.Context, table, body string, excuses func(made snapshot, refusal error) bool) bool {
	name := harness.Quote(table)
	if !j.excused[name+body] {
		var made snapshot
		refusal := j.create(ctx, "CREATE TABLE "+name+" ("+body)
		if refusal == nil {
			// Defaults show only beside a row. Without one they are not compared, and so excuse nothing.
			_ = j.target.run(ctx, "INSERT IGNORE INTO "+name+" () VALUES ()")
			var err error
			if made, err = readSnapshot(ctx, j.reader, name); cmp.Or(err, j.target.run(ctx, "DROP TABLE "+name)) != nil {
				return false
			}
		}
		j.excused[name+body] = (refusal == nil || refused(refusal)) && excuses(made, refusal)
	}
	return j.excused[name+body]
}

// without returns the lines of a that are left when each of b has taken one away.
func without(a, b []string) []string {
	a = slices.Clone(a)
	for _, line := range b {
		if at := slices.Index(a, line); at >= 0 {
			a = slices.Delete(a, at, at+1)
		}
	}
	return a
}

var collateClause = regexp.MustCompile(` COLLATE[ =]\w+`)

// create runs an upstream's CREATE TABLE, without the collations that a loose task leaves to the target.
func (j *judge) create(ctx context.Context, text string) error {
	_, err := j.target.ExecContext(ctx, collateClause.ReplaceAllStringFunc(text, func(clause string) string {
		return map[bool]string{true: clause}[j.collations[clause[len(" COLLATE "):]]]
	}))
	return err
}

// runs returns nil if the target, given a story's latest statement directly, runs it on its table
// as that was, and then holds the upstream's columns and rows.
func (j *judge) runs(ctx context.Context, s *story) error {
	leave, err := j.enter(ctx, j.forRunning)
	defer leave()
	if err != nil {
		return err
	}
	if s.done > 1 {
		if err := j.target.run(ctx, s.down.create); err != nil {
			return err
		}
		if err := cmp.Or(j.fill(ctx, s.former, s.down), j.target.run(ctx, s.cleared...)); err != nil {
			return err
		}
	}
	if err := j.target.run(ctx, ddlSettings); err != nil {
		return err
	}
	reset := step{}
	for _, setting := range s.latest.settings {
		// A setting that the target lacks is no reason to say that it cannot run the statement.
		if j.target.run(ctx, "SET "+setting) == nil {
			reset.settings = append(reset.settings, setting)
		}
	}
	_, verdict := j.target.ExecContext(ctx, s.latest.ddl)
	if err := cmp.Or(verdict, j.target.run(ctx, reset.reset(), askingSettings)); err != nil {
		return err
	}
	return j.keeps(ctx, s)
}

// stores returns nil if the target can hold a story's table at all: created anew, with the upstream's rows.
func (j *judge) stores(ctx context.Context, s *story) error {
	leave, err := j.enter(ctx, j.forStoring)
	defer leave()
	if err := cmp.Or(err, j.create(ctx, s.up.create)); err != nil {
		return err
	}
	return j.keeps(ctx, s)
}

// keeps returns nil if the judge's table of the story's name takes the upstream's rows, and is then exact.
func (j *judge) keeps(ctx context.Context, s *story) error {
	if err := j.fill(ctx, s.table, s.up); err != nil {
		return err
	}
	got, err := readSnapshot(ctx, j.reader, s.table)
	if err != nil {
		return err
	}
	return j.sameContent(s.up, got)
}

// fill replaces a table's rows.
func (j *judge) fill(ctx context.Context, table string, from snapshot) error {
	text := "DELETE FROM " + table
	for _, row := range from.rows {
		var values []string
		for i, c := range from.columns {
			if c.generated == "" {
				values = append(values, c.literal(row[i]))
			}
		}
		text += fmt.Sprintf("; INSERT INTO %s (%s) VALUES (%s)", table, list(from.writable(), columnName), strings.Join(values, ", "))
	}
	_, err := j.target.ExecContext(ctx, text)
	return err
}

// literal writes a value of a snapshot as SQL.
func (c column) literal(value sql.NullString) string {
	switch family := c.family(); {
	case !value.Valid:
		return "NULL"
	case c.collation != "", family == "json", family == "date", strings.Contains(family, "time"):
		return fmt.Sprintf("_utf8mb4 x'%x'", value.String)
	case c.inFull("") != "":
		return value.String
	default:
		return fmt.Sprintf("x'%x'", value.String)
	}
}
