package schema

import (
	"errors"
	"slices"

	"github.com/pingcap/tidb/pkg/parser/ast"
	"github.com/pingcap/tidb/pkg/parser/mysql"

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
	tokens := syntax.Scan(createSQL, 0)
	// A server in ANSI_QUOTES mode shows it by how it quotes the table's name.
	if len(tokens) > 2 && tokens[2].Kind == syntax.Text {
		tokens = syntax.Scan(createSQL, uint64(mysql.ModeANSIQuotes))
	}
	node, err := syntax.Parse(withoutStorage(tokens), 0)
	if err != nil {
		return nil, err
	}
	create, ok := node.(*ast.CreateTableStmt)
	if !ok {
		return nil, errors.New("the statement is not a CREATE TABLE")
	}
	// MySQL 8 always prints the collation of utf8mb4; the servers that omit it mean this one.
	return FromAST(create, Defaults{Collation: "utf8mb4_0900_ai_ci", UTF8MB4: "utf8mb4_general_ci"})
}

// withoutStorage drops the partitioning and the table options that a Table does not hold, since
// each server has some that the parser lacks.
func withoutStorage(ts syntax.Tokens) syntax.Tokens {
	end := ts.Next(ts.Find("("))
	kept, options := slices.Clone(ts[:end]), ts[end:]
	for len(options) > 0 && !options.At(0, "PARTITION") {
		rest := options
		switch {
		case rest.Take("CHARSET", "CHARACTER SET", "COLLATE", "COMMENT"):
			rest.Take("=")
			rest = rest[rest.Next(0):]
		case rest.Take("WITH SYSTEM VERSIONING", "SELECT"):
			return ts
		default:
			options = options[options.Next(0):]
			continue
		}
		kept, options = append(kept, options[:len(options)-len(rest)]...), rest
	}
	return kept
}

// FromAST returns the table that a CREATE TABLE from syntax.Parse defines.
func FromAST(create *ast.CreateTableStmt, d Defaults) (*Table, error) {
	if create.ReferTable != nil || create.Select != nil {
		return nil, errors.New("the statement takes its columns from another table")
	}
	a, err := Alter(&Table{Collation: d.Resolve("", "")}, []*ast.AlterTableSpec{
		{Tp: ast.AlterTableOption, Options: create.Options},
		{Tp: ast.AlterTableAddColumns, NewColumns: create.Cols, NewConstraints: create.Constraints},
	}, d)
	return a.After, err
}
