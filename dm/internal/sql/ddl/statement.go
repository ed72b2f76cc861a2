// Package ddl reads the statements in a binlog: what they name, what they do to a table, which
// filter events they are and how they are written for the target. It does no I/O.
package ddl

import (
	"cmp"
	"errors"
	"fmt"

	"github.com/pingcap/tidb/pkg/parser/ast"

	"github.com/shardmerge/dm/dm/internal/base/dmerr"
	"github.com/shardmerge/dm/dm/internal/sql/schema"
)

// Kind says what a Statement does.
type Kind uint8

// The kinds of statement.
const (
	// Other is anything but the DDL of databases, tables and views. It includes temporary tables.
	Other Kind = iota
	CreateDatabase
	AlterDatabase
	DropDatabase
	CreateTable
	// AlterTable includes CREATE INDEX and DROP INDEX.
	AlterTable
	// RenameTable includes ALTER TABLE ... RENAME TO.
	RenameTable
	TruncateTable
	DropTable
	// View creates, alters or drops a view.
	View
)

// Statement is a DDL about one table or database. It is never changed, and may be shared.
type Statement struct {
	Kind Kind
	// Table has only a Schema where a database is meant, and is empty for Other.
	Table schema.Name
	// To is the new name in a RenameTable.
	To schema.Name
	// Like is the table that a CreateTable copies.
	Like *schema.Name
	// IfExists stands for IF NOT EXISTS in a statement that creates.
	IfExists bool
	// Clauses are those of an AlterTable. ALGORITHM, FORCE, OPTIMIZE PARTITION and their kin make none.
	Clauses []Clause
	// Rebuilds lists the tables of an OPTIMIZE or REPAIR TABLE, whose Kind is Other.
	Rebuilds []schema.Name

	session Session
	// node is the tree of a CREATE or ALTER, and text the statement as it was typed.
	node ast.StmtNode
	text string
	// introduced is for schema.Defaults.
	introduced map[string]string
	// ignore is set for ALTER IGNORE.
	ignore bool
	// event overrides the filter event that Kind implies.
	event string
}

// Typed returns the whole statement that this one is part of, as the upstream's client sent it.
func (s Statement) Typed() string { return s.text }

// Only returns an AlterTable with some of its clauses.
func (s Statement) Only(clauses []Clause) Statement {
	s.Clauses = clauses
	return s
}

// Exchanges returns the other table of an EXCHANGE PARTITION, whose rows it changes as well.
func (s Statement) Exchanges() (schema.Name, bool) {
	for _, c := range s.Clauses {
		if c.spec.Tp == ast.AlterTableExchangePartition {
			return s.session.nameOf(c.spec.NewTable), true
		}
	}
	return schema.Name{}, false
}

// Create returns the table that a CreateTable defines. It fails for one that has Like.
func (s Statement) Create(d schema.Defaults) (*schema.Table, error) {
	create, ok := s.node.(*ast.CreateTableStmt)
	if !ok {
		return nil, s.misfit(errors.New("it is not a CREATE TABLE"))
	}
	t, err := schema.FromAST(create, s.Defaults(d))
	if err != nil {
		return nil, s.misfit(err)
	}
	return t, nil
}

// Alter applies all the clauses to a table at once, as MySQL does.
func (s Statement) Alter(before *schema.Table, d schema.Defaults) (schema.Alteration, error) {
	a, err := schema.Alter(before, s.specs(), s.Defaults(d))
	if err != nil {
		return a, s.misfit(err)
	}
	return a, nil
}

func (s Statement) misfit(cause error) error {
	return dmerr.BadDDL.Wrap(cause, "cannot apply a DDL to the tracked definition of %s", s.Table).
		Fix("Give the table's definition before this DDL with binlog-schema update, or pass over the DDL with binlog skip.")
}

func (s Statement) specs() []*ast.AlterTableSpec {
	specs := make([]*ast.AlterTableSpec, len(s.Clauses))
	for i, c := range s.Clauses {
		specs[i] = c.spec
	}
	return specs
}

// Collation returns the collation that a CreateDatabase or AlterDatabase gives its database,
// or "" if the statement leaves it as it is.
func (s Statement) Collation(d schema.Defaults) string {
	var charset, collation string
	if options := databaseOptions(s.node); options != nil {
		for _, option := range *options {
			switch option.Tp {
			case ast.DatabaseOptionCharset:
				charset = option.Value
			case ast.DatabaseOptionCollate:
				collation = option.Value
			default:
			}
		}
	}
	if charset == "" && collation == "" && s.Kind != CreateDatabase {
		return ""
	}
	d.Collation = cmp.Or(s.session.ServerCollation, d.Collation)
	return d.Resolve(charset, collation)
}

func databaseOptions(node ast.StmtNode) *[]*ast.DatabaseOption {
	switch n := node.(type) {
	case *ast.CreateDatabaseStmt:
		return &n.Options
	case *ast.AlterDatabaseStmt:
		return &n.Options
	}
	return nil
}

// ParseError is a DDL about tables or databases that could not be read.
type ParseError struct {
	// Tables holds the names that its leading words give, if they can be told.
	Tables []schema.Name
	// Err is a dmerr.BadDDL.
	Err error
}

func (e *ParseError) Error() string { return fmt.Sprint(e.Err) }
func (e *ParseError) Unwrap() error { return e.Err }
