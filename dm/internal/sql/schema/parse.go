package schema

import (
	"errors"
	"regexp"
	"strings"

	"github.com/pingcap/tidb/pkg/parser/ast"

	"github.com/shardmerge/dm/dm/internal/base/dmerr"
	"github.com/shardmerge/dm/dm/internal/sql/syntax"
)

// Parse reads what SHOW CREATE TABLE prints on MySQL, MariaDB or TiDB.
func Parse(createSQL string) (*Table, error) {
	t, err := parse(createSQL)
	if err != nil {
		return nil, dmerr.BadDDL.Wrap(err, "cannot read a table's definition").
			Fix("Change the table so that it does without this syntax, or leave it out of the task with block-allow-list.")
	}
	return t, nil
}

func parse(createSQL string) (*Table, error) {
	// A server in ANSI_QUOTES mode shows it by how it quotes the table's name.
	mode := uint64(syntax.MariaDB)
	if strings.HasPrefix(createSQL, `CREATE TABLE "`) {
		mode |= syntax.ANSIQuotes
	}
	tokens, err := syntax.ScanWithin(autoRandom.ReplaceAllString(createSQL, "$1 AUTO_RANDOM"), mode)
	if err != nil {
		return nil, err
	}
	// The partitions are no part of a Table, and each server defines them in ways that the parser lacks.
	partitions := tokens.Find("PARTITION")
	node, err := syntax.Parse(tokens[:partitions], 0)
	if err != nil {
		return nil, err
	}
	create, ok := node.(*ast.CreateTableStmt)
	if !ok {
		return nil, errors.New("the statement is not a CREATE TABLE")
	}
	// MySQL 8 always prints the collation of utf8mb4; the servers that omit it mean this one.
	t, err := FromAST(create, Defaults{Collation: "utf8mb4_0900_ai_ci", UTF8MB4: "utf8mb4_general_ci"})
	if err == nil {
		t.PartitionedBy = t.readPartitioning(tokens[partitions:])
	}
	return t, err
}

// autoRandom matches a column of TiDB's up to the comment that holds that attribute.
var autoRandom = regexp.MustCompile(`(?m)^(  [^'\n]+) /\*T!\[auto_rand\] AUTO_RANDOM\([\d, ]+\) \*/`)

// tidbLabels matches an ENUM or SET as TiDB prints it: with a backslash as it is, and not doubled.
var tidbLabels = regexp.MustCompile("(?m)^(  `(?:[^`]|``)*` (?:enum|set)\\()((?:'(?:[^']|'')*',?)+)")

// FromTiDB mends what TiDB prints for SHOW CREATE TABLE. In a label, \0, \n and \r stay ambiguous.
func FromTiDB(createSQL string) string {
	escape := strings.NewReplacer(`\0`, `\0`, `\n`, `\n`, `\r`, `\r`, `\`, `\\`)
	return tidbLabels.ReplaceAllStringFunc(createSQL, func(column string) string {
		parts := tidbLabels.FindStringSubmatch(column)
		return parts[1] + escape.Replace(parts[2])
	})
}

// FromAST returns the table that a CREATE TABLE from syntax.Parse defines.
func FromAST(create *ast.CreateTableStmt, d Defaults) (*Table, error) {
	if create.ReferTable != nil || create.Select != nil {
		return nil, errors.New("the statement takes its columns from another table")
	}
	a, err := Alter(&Table{Collation: d.Resolve("", "")}, []*ast.AlterTableSpec{
		{Tp: ast.AlterTableOption, Options: create.Options},
		{Tp: ast.AlterTableAddColumns, NewColumns: create.Cols, NewConstraints: create.Constraints},
		{Tp: ast.AlterTablePartition, Partition: create.Partition},
	}, d)
	return a.After, err
}
