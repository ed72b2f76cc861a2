//go:build integration

package fidelity_test

import (
	"context"
	"database/sql"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/shardmerge/dm/tests/harness"
)

// snapshot is a table with all its values.
type snapshot struct {
	definition
	rows [][]sql.NullString
	// defaults holds the value of each constant default, by column. Servers give it only beside a row.
	defaults map[string]sql.NullString
}

func tableName(database, table string) string {
	return harness.Quote(database) + "." + harness.Quote(table)
}

func readSnapshot(ctx context.Context, db reader, table string) (snapshot, error) {
	d, err := readDefinition(ctx, db, table)
	if err != nil {
		return snapshot{}, err
	}
	return d.withRows(ctx, db, table)
}

func (d definition) withRows(ctx context.Context, db querier, table string) (s snapshot, err error) {
	var values, defaults, defaulted []string
	for _, c := range d.columns {
		values = append(values, c.inFull(harness.Quote(c.name)))
		if c.defaults == constantDefault {
			defaults, defaulted = append(defaults, c.inFull("DEFAULT("+harness.Quote(c.name)+")")), append(defaulted, c.name)
		}
	}
	s = snapshot{definition: d, defaults: map[string]sql.NullString{}}
	if s.rows, err = query(ctx, db, "SELECT "+strings.Join(slices.Concat(values, defaults), ", ")+" FROM "+table); err != nil {
		return s, err
	}
	for i, row := range s.rows {
		for j, name := range defaulted {
			s.defaults[name] = row[len(values)+j]
		}
		s.rows[i] = row[:len(values)]
	}
	return s, nil
}

// inFull returns an expression that shows all of a value, and no padding.
func (c column) inFull(value string) string {
	switch family := c.family(); {
	case family == "float", family == "double":
		return value + " + 0e0"
	case family == "decimal", family == "bit", family == "year", strings.HasSuffix(family, "int") && !strings.HasSuffix(family, "point"):
		return value + " + 0"
	case family == "json":
		// MySQL 5.7 prints the double 3.0 as it does the integer.
		return strings.ReplaceAll("CONCAT(@, IF(JSON_TYPE(@) = 'DOUBLE' AND CAST(@ AS CHAR) NOT REGEXP '[.e]', '.0', ''))", "@", value)
	default:
		return value
	}
}

// spellDefault keeps six digits of a FLOAT, to which MySQL rounds a default whenever it rebuilds the table.
func (c column) spellDefault(value sql.NullString) string {
	if number, err := strconv.ParseFloat(value.String, 64); err == nil && c.family() == "float" {
		return strconv.FormatFloat(number+0, 'e', 5, 64)
	}
	return c.spell(value)
}

// spell returns a text that is equal for equal values, on any server.
func (c column) spell(value sql.NullString) string {
	if !value.Valid {
		return "NULL"
	}
	switch c.family() {
	case "float", "double":
		if number, err := strconv.ParseFloat(value.String, 64); err == nil {
			// Adding zero drops the sign of a zero, which SQL cannot tell either.
			return strconv.FormatFloat(number+0, 'g', -1, 64)
		}
	case "json":
		decoder := json.NewDecoder(strings.NewReader(value.String))
		decoder.UseNumber()
		var document any
		if decoder.Decode(&document) == nil {
			return fmt.Sprintf("%#v", typedNumbers(document))
		}
	}
	return strconv.Quote(value.String)
}

// typedNumbers tells 3 from 3.0, but not 1e20 from 1.0e+20.
func typedNumbers(document any) any {
	switch v := document.(type) {
	case json.Number:
		if number, err := v.Float64(); err == nil && strings.ContainsAny(string(v), ".eE") {
			return [1]float64{number}
		}
		return [1]json.Number{v}
	case []any:
		for i := range v {
			v[i] = typedNumbers(v[i])
		}
	case map[string]any:
		for key := range v {
			v[key] = typedNumbers(v[key])
		}
	}
	return document
}

// sameRows returns nil if both hold the same rows, each as often, in the upstream's columns.
func sameRows(up, down snapshot) error {
	surplus := map[string]int{}
	for weight, side := range map[int]snapshot{-1: up, +1: down} {
		lines := make([]string, len(side.rows))
		for _, c := range up.columns {
			at := slices.IndexFunc(side.columns, func(other column) bool { return strings.EqualFold(other.name, c.name) })
			if at < 0 {
				return fmt.Errorf("the target lacks column %s", harness.Quote(c.name))
			}
			for i, row := range side.rows {
				lines[i] += " " + c.name + "=" + c.spell(row[at])
			}
		}
		for _, line := range lines {
			surplus[line] += weight
		}
	}
	var differences []string
	for line, count := range surplus {
		if count != 0 {
			differences = append(differences, fmt.Sprintf("\n %.600s (%+d on the target)", line, count))
		}
	}
	if slices.Sort(differences); len(differences) > 0 {
		return errors.New("the rows differ:" + strings.Join(differences[:min(len(differences), 8)], ""))
	}
	return nil
}

// sameContent returns nil if the columns, their defaults and the rows are the same.
func (kept collations) sameContent(up, down snapshot) error {
	if err := kept.sameColumns(up.definition, down.definition); err != nil {
		return err
	}
	for _, c := range up.columns {
		want, constant := up.defaults[c.name]
		if got, too := down.defaults[c.name]; constant && too && c.spellDefault(want) != c.spellDefault(got) {
			return fmt.Errorf("the default of %s is %s upstream, %s on the target", harness.Quote(c.name), c.spell(want), c.spell(got))
		}
	}
	return sameRows(up, down)
}
