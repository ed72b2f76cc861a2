//go:build integration

package fidelity_test

import (
	"cmp"
	"context"
	"database/sql"
	"errors"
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
	// excused holds the differences that the target has been seen to make by itself.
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

// exact returns nil if the target's table is the upstream's. It may lack what the target accepts
// in a CREATE TABLE and then ignores, as TiDB does a FULLTEXT index.
func (j *judge) exact(ctx context.Context, table string, up, down snapshot) error {
	if err := j.sameContent(up, down); err != nil || slices.Equal(up.traits, down.traits) {
		return err
	}
	leave, err := j.enter(ctx, j.forMaking)
	defer leave()
	if err != nil {
		return err
	}
	difference := fmt.Sprintf("only upstream: %q\n  only on the target: %q", without(up.traits, down.traits), without(down.traits, up.traits))
	if _, asked := j.excused[table+difference]; !asked {
		var made definition
		if err = j.create(ctx, up.create); err == nil {
			made, err = readDefinition(ctx, j.reader, harness.Quote(table))
			err = cmp.Or(err, j.target.run(ctx, "DROP TABLE "+harness.Quote(table)))
		}
		j.excused[table+difference] = err == nil && slices.Equal(made.traits, down.traits)
	}
	if !j.excused[table+difference] {
		return errors.New("the definitions differ:\n  " + difference)
	}
	return nil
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
	case c.inFull("") != "":
		return value.String
	case c.collation != "", family == "json", family == "date", strings.Contains(family, "time"):
		return fmt.Sprintf("_utf8mb4 x'%x'", value.String)
	default:
		return fmt.Sprintf("x'%x'", value.String)
	}
}
