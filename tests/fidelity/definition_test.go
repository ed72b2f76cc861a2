//go:build integration

package fidelity_test

import (
	"context"
	"database/sql"
	"encoding/hex"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/shardmerge/dm/tests/harness"
)

// definition is a table as its server shows it, in a spelling that all the servers share.
type definition struct {
	create  string // SHOW CREATE TABLE, as it is
	columns []column
	// lines holds create by lines: the head, one for each column, then the rest.
	lines []string
	// traits holds one line for each index and constraint, the partitioning and the comment, sorted.
	traits []string
}

type column struct {
	name, kind, collation, comment string
	nullable, autoIncrement        bool
	onUpdate                       bool
	generated                      string // VIRTUAL, STORED or nothing
	defaults                       defaultKind
}

type defaultKind string

const (
	noDefault         defaultKind = "no default"
	constantDefault   defaultKind = "a constant default"
	clockDefault      defaultKind = "the time by default"
	expressionDefault defaultKind = "an expression by default"
)

// family returns the type's first word.
func (c column) family() string { return firstWord.FindString(c.kind) }

type querier interface {
	QueryContext(ctx context.Context, query string, args ...any) (*sql.Rows, error)
}

// reader reads tables on one server.
type reader struct {
	querier
	tidb bool
}

func query(ctx context.Context, db querier, text string, args ...any) ([][]sql.NullString, error) {
	rows, err := db.QueryContext(ctx, text, args...)
	if err != nil {
		return nil, fmt.Errorf("%.300s: %w", text, err)
	}
	defer rows.Close()
	names, err := rows.Columns()
	if err != nil {
		return nil, err
	}
	var result [][]sql.NullString
	for rows.Next() {
		row, into := make([]sql.NullString, len(names)), make([]any, len(names))
		for i := range row {
			into[i] = &row[i]
		}
		if err := rows.Scan(into...); err != nil {
			return nil, err
		}
		result = append(result, row)
	}
	return result, rows.Err()
}

const quotedName = "`(?:[^`]|``)*`"

var (
	firstWord = regexp.MustCompile(`^\w+`)
	quoted    = regexp.MustCompile(`(?s)` + quotedName + `|'(?:[^'\\]|\\.|'')*'`)
	// How a number is padded for display is not compared.
	display = regexp.MustCompile(`^(\w*int|year)\(\d+\)| zerofill$| /\*.*\*/$`)
	// MySQL keeps what it shows of labels and comments in utf8mb3.
	beyondMB3     = regexp.MustCompile(`[\x{10000}-\x{10FFFF}]`)
	defaultClause = regexp.MustCompile(`(?i) DEFAULT (?:(\(?(?:current_timestamp|now\())|(\(|\w+\(|current_date))`)
)

func readDefinition(ctx context.Context, db reader, table string) (d definition, err error) {
	shown, err := query(ctx, db, "SHOW CREATE TABLE "+table)
	if err != nil {
		return d, err
	}
	d.create = shown[0][1].String
	columns, err := query(ctx, db, "SHOW FULL COLUMNS FROM "+table)
	if err != nil {
		return d, err
	}
	if db.tidb {
		d.create = escapeBackslashes(d.create)
		for _, row := range columns {
			row[1].String = escapeBackslashes(row[1].String)
		}
	}
	lines := splitLines(d.create)
	if len(lines) < len(columns)+2 {
		return d, fmt.Errorf("%s changed while it was read", table)
	}
	for i, row := range columns {
		d.columns = append(d.columns, readColumn(row, lines[1+i]))
	}
	d.lines, d.traits = lines, readTraits(lines[1:])
	return d, nil
}

var (
	quotedByTiDB  = regexp.MustCompile(quotedName + `|'(?:[^']|'')*'`)
	loneBackslash = regexp.MustCompile(`\\[nr0]?`)
	// TiDB prints a line break, and a backslash before an n, alike.
	ambiguous = strings.NewReplacer(`\\n`, `\n`, `\\r`, `\r`, `\\0`, `\0`)
)

// escapeBackslashes turns what TiDB shows into SQL.
func escapeBackslashes(shown string) string {
	return quotedByTiDB.ReplaceAllStringFunc(shown, func(text string) string {
		return loneBackslash.ReplaceAllStringFunc(text, func(found string) string {
			if text[0] == '\'' && found == `\` {
				return `\\`
			}
			return found
		})
	})
}

// splitLines splits at the line breaks outside quotes.
func splitLines(text string) []string {
	return strings.Split(quoted.ReplaceAllStringFunc(text, strings.NewReplacer("\n", `\n`).Replace), "\n")
}

// readColumn takes a row of SHOW FULL COLUMNS, and the column's line of SHOW CREATE TABLE.
func readColumn(row []sql.NullString, line string) column {
	extra := strings.ToUpper(row[6].String)
	c := column{
		name: row[0].String, kind: row[1].String, collation: strings.Replace(row[2].String, "utf8mb3", "utf8", 1),
		nullable: row[3].String == "YES", comment: beyondMB3.ReplaceAllString(row[8].String, "?"), defaults: noDefault,
		autoIncrement: strings.Contains(extra, "AUTO_INCREMENT"), onUpdate: strings.Contains(extra, "ON UPDATE"),
	}
	if c.collation == "binary" || c.collation == "" {
		c.kind, c.collation = asASCII(c.kind), ""
	}
	c.kind = beyondMB3.ReplaceAllString(display.ReplaceAllString(c.kind, "$1"), "?")
	c.kind = strings.Replace(ambiguous.Replace(c.kind), "geometrycollection", "geomcollection", 1)
	for _, storage := range []string{"VIRTUAL", "STORED"} {
		if strings.Contains(extra, storage+" GENERATED") {
			c.generated = storage
		}
	}
	switch clause := defaultClause.FindStringSubmatch(quoted.ReplaceAllString(line, "''")); {
	case clause != nil && clause[1] != "":
		c.defaults = clockDefault
	case clause != nil:
		c.defaults = expressionDefault
	case row[5].Valid && c.generated == "":
		c.defaults = constantDefault
	}
	return c
}

var hexLabel = regexp.MustCompile(`\bx'((?:[0-9a-f]{2})+)'`)

// asASCII spells binary labels as MariaDB shows them, with a question mark for each other byte. The rows show those.
func asASCII(kind string) string {
	shown := []byte(hexLabel.ReplaceAllStringFunc(kind, func(label string) string {
		bytes, _ := hex.DecodeString(label[2 : len(label)-1])
		return "'" + string(bytes) + "'"
	}))
	for i, b := range shown {
		if b >= utf8.RuneSelf {
			shown[i] = '?'
		}
	}
	return string(shown)
}

var (
	indexLine      = regexp.MustCompile(`^  ((?:PRIMARY |UNIQUE |FULLTEXT |SPATIAL )?KEY) (` + quotedName + ` ?)?\((.*)`)
	keyPart        = regexp.MustCompile(`^` + quotedName + `(?:\(\d+\))?`)
	foreignKeyLine = regexp.MustCompile(`^  CONSTRAINT .* (FOREIGN KEY \(.*?\)) REFERENCES (?:` + quotedName + `\.)?(` + quotedName + `) ?(\(.*?\))`)
	commentOption  = regexp.MustCompile(` COMMENT[ =]('(?:[^'\\]|\\.|'')*')`)
	partitioning   = regexp.MustCompile(`\b(?:SUB)?PARTITION BY (?:LINEAR )?(RANGE|LIST|HASH|KEY)`)
	partitionCount = regexp.MustCompile(`\bPARTITIONS (\d+)`)
	partitionLine  = regexp.MustCompile("^[ (]PARTITION `?(\\w+)`?(?: VALUES (?:LESS THAN|IN) \\(?(MAXVALUE|.*?\\)))?")
)

// readTraits takes the lines of SHOW CREATE TABLE. Servers name constraints and print expressions
// each in their own way, so neither is compared.
func readTraits(lines []string) (traits []string) {
	for i, line := range lines {
		bare := quoted.ReplaceAllString(line, "''")
		if index := indexLine.FindStringSubmatch(line); index != nil {
			trait := index[1] + " " + strings.ToLower(strings.TrimSpace(index[2])) + " (" + strings.Join(keyParts(index[3]), ",") + ")" + readComment(line)
			if strings.Contains(bare, " INVISIBLE") || strings.Contains(bare, " IGNORED") {
				trait += " INVISIBLE"
			}
			traits = append(traits, trait)
		} else if key := foreignKeyLine.FindStringSubmatch(line); key != nil {
			traits = append(traits, strings.ReplaceAll(strings.ToLower(strings.Join(key[1:], " ")), ", ", ","))
		} else if check, ok := strings.CutPrefix(bare, "  CONSTRAINT '' CHECK "); ok && strings.Contains(check, "''") {
			// One that names no column is left out: some releases drop it with any column.
			traits = append(traits, "CHECK")
		} else if strings.HasPrefix(line, ")") {
			if comment := readComment(line); comment != "" {
				traits = append(traits, "TABLE"+comment)
			}
			traits = append(traits, readPartitions(lines[i+1:])...)
			break
		}
	}
	slices.Sort(traits)
	return traits
}

func readComment(line string) string {
	if comment := commentOption.FindStringSubmatch(line); comment != nil {
		return " COMMENT " + beyondMB3.ReplaceAllString(ambiguous.Replace(comment[1]), "?")
	}
	return ""
}

// keyParts reads an index's columns, up to the parenthesis that closes their list.
func keyParts(text string) (parts []string) {
	bare := quoted.ReplaceAllStringFunc(text, func(q string) string { return strings.Repeat("q", len(q)) })
	for start, depth, i := 0, 0, 0; i < len(bare) && depth >= 0; i++ {
		depth += map[byte]int{'(': 1, ')': -1}[bare[i]]
		if depth < 0 || depth == 0 && bare[i] == ',' {
			part := keyPart.FindString(strings.TrimSpace(text[start:i]))
			if part == "" {
				part = "an expression"
			}
			parts, start = append(parts, strings.ToLower(part)), i+1
		}
	}
	return parts
}

func readPartitions(lines []string) []string {
	text := strings.Join(lines, "\n")
	methods := partitioning.FindAllString(text, -1)
	if methods == nil {
		return nil
	}
	var bounded []string
	count := 0
	for _, line := range lines {
		if p := partitionLine.FindStringSubmatch(line); p != nil && p[1] != "BY" {
			if count++; p[2] != "" {
				values := strings.Split(strings.NewReplacer(" ", "", "(", "", ")", "").Replace(p[2]), ",")
				// MySQL moves a list's NULL to the front.
				if at := slices.Index(values, "NULL"); at > 0 {
					values = slices.Insert(slices.Delete(values, at, at+1), 0, "NULL")
				}
				bounded = append(bounded, p[1]+":"+strings.Join(values, ","))
			}
		}
	}
	if given := partitionCount.FindStringSubmatch(text); given != nil {
		count, _ = strconv.Atoi(given[1])
	}
	return []string{fmt.Sprint(methods, " in ", max(count, 1), bounded)}
}

// collations says which of the upstream's collations the target must keep. A loose task leaves
// the others to the target: a character set's default, and those that the target lacks.
type collations map[string]bool

func (r *rig) keptCollations() collations {
	kept := collations{}
	for _, name := range r.down.Column("SHOW COLLATION") {
		kept[strings.Replace(name, "utf8mb3", "utf8", 1)] = true
	}
	for _, name := range r.up.Column("SELECT default_collate_name FROM information_schema.character_sets") {
		delete(kept, strings.Replace(name, "utf8mb3", "utf8", 1))
	}
	return kept
}

// sameColumns returns nil if the target's columns are the upstream's, in order.
func (kept collations) sameColumns(up, down definition) error {
	if len(up.columns) != len(down.columns) {
		return fmt.Errorf("%d columns upstream, %d on the target", len(up.columns), len(down.columns))
	}
	for i, want := range up.columns {
		got := down.columns[i]
		charset := func(c column) string { name, _, _ := strings.Cut(c.collation, "_"); return name }
		if !kept[want.collation] && charset(want) == charset(got) {
			got.collation = want.collation
		}
		if strings.EqualFold(got.name, want.name) {
			got.name = want.name
		}
		// One server's constant is another's expression: MySQL has no other way to give TEXT a default.
		if both := []defaultKind{want.defaults, got.defaults}; slices.Contains(both, expressionDefault) && !slices.Contains(both, noDefault) {
			got.defaults = want.defaults
		}
		if got != want {
			return fmt.Errorf("column %s differs:\n  upstream %+v\n  target   %+v", harness.Quote(want.name), want, got)
		}
	}
	return nil
}
