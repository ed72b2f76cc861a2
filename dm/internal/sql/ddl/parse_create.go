package ddl

import (
	"errors"
	"strings"

	"github.com/pingcap/tidb/pkg/parser/ast"

	"github.com/shardmerge/dm/dm/internal/sql/schema"
	"github.com/shardmerge/dm/dm/internal/sql/syntax"
)

// create reads what follows CREATE. MariaDB's OR REPLACE is a drop and then a create.
func (r *reader) create(replace bool) error {
	switch {
	case r.rest.Take("DATABASE", "SCHEMA"):
		s := Statement{Kind: CreateDatabase, IfExists: r.rest.Take("IF NOT EXISTS"), Table: r.takeDatabase()}
		if replace {
			r.add(Statement{Kind: DropDatabase, Table: s.Table, IfExists: true})
		}
		return r.database(s, "CREATE DATABASE "+when(s.IfExists, "IF NOT EXISTS "))
	case r.rest.Take("TABLE"):
		return r.createTable(replace)
	case r.rest.Take("INDEX"):
		return r.index("CREATE INDEX", replace)
	case r.rest.At(0, "UNIQUE", "FULLTEXT", "SPATIAL") && r.rest.At(1, "INDEX"):
		kind := strings.ToUpper(r.rest.TakeIdentifier())
		r.rest.Take("INDEX")
		return r.index("CREATE "+kind+" INDEX", replace)
	}
	return r.view()
}

func when(wanted bool, sql string) string {
	if wanted {
		return sql
	}
	return ""
}

func (r *reader) database(s Statement, head string) (err error) {
	s.node, err = r.parse(head + s.Table.String())
	r.add(s)
	return err
}

func (r *reader) createTable(replace bool) (err error) {
	s := Statement{Kind: CreateTable, IfExists: r.rest.Take("IF NOT EXISTS"), Table: r.takeTable()}
	if s.node, err = r.parse("CREATE TABLE " + when(s.IfExists, "IF NOT EXISTS ") + s.Table.String()); err != nil {
		return err
	}
	create := s.node.(*ast.CreateTableStmt)
	if create.Select != nil {
		return errors.New("CREATE TABLE ... SELECT is logged without its rows unless binlog_format is ROW")
	}
	if create.ReferTable != nil {
		like := r.session.nameOf(create.ReferTable)
		s.Like = &like
	}
	if replace {
		r.add(Statement{Kind: DropTable, Table: s.Table, IfExists: true})
	}
	r.add(s)
	return nil
}

// alter reads what follows ALTER.
func (r *reader) alter() error {
	switch {
	case r.rest.Take("DATABASE", "SCHEMA"):
		if r.rest.At(0, "DEFAULT", "CHARACTER", "CHARSET", "COLLATE", "ENCRYPTION", "READ") {
			r.named = []schema.Name{{Schema: r.session.Schema}}
		} else {
			r.takeDatabase()
		}
		return r.database(Statement{Kind: AlterDatabase, Table: r.named[0]}, "ALTER DATABASE ")
	case r.rest.Take("TABLE"):
		return r.alterTable()
	}
	return r.view()
}

func (r *reader) alterTable() error {
	s := Statement{Kind: AlterTable, IfExists: r.rest.Take("IF EXISTS"), Table: r.takeTable()}
	node, err := r.parse("ALTER TABLE " + s.Table.String())
	if err != nil {
		return err
	}
	to := s.Table
	var specs []*ast.AlterTableSpec
	for _, spec := range node.(*ast.AlterTableStmt).Specs {
		if spec.Tp == ast.AlterTableRenameTable {
			to = r.session.nameOf(spec.NewTable)
		} else {
			specs = append(specs, spec)
		}
	}
	if s.Clauses = split(specs); len(s.Clauses) > 0 || to == s.Table {
		r.add(s)
	}
	if to != s.Table {
		r.add(Statement{Kind: RenameTable, Table: s.Table, To: to, IfExists: s.IfExists})
	}
	return nil
}

var indexKinds = map[ast.IndexKeyType]string{
	ast.IndexKeyTypeUnique: "UNIQUE", ast.IndexKeyTypeFullText: "FULLTEXT", ast.IndexKeyTypeSpatial: "SPATIAL",
}

// index reads CREATE INDEX and DROP INDEX as the ALTER TABLE that they stand for.
func (r *reader) index(head string, replace bool) (err error) {
	whole := r.rest
	r.rest = r.rest[r.rest.Find("ON"):]
	r.rest.Take("ON")
	s := Statement{Kind: AlterTable, Table: r.takeTable(), event: "create index"}
	r.rest = whole
	if s.node, err = r.parse(head); err != nil {
		return err
	}
	drop := func(name string, ifExists bool) {
		spec := &ast.AlterTableSpec{Tp: ast.AlterTableDropIndex, Name: name, IfExists: ifExists}
		s.Clauses = append(s.Clauses, Clause{Modelled: true, spec: spec, event: "drop index"})
	}
	switch n := s.node.(type) {
	case *ast.DropIndexStmt:
		s.event = "drop index"
		drop(n.IndexName, n.IfExists)
	case *ast.CreateIndexStmt:
		if replace {
			s.node = nil
			drop(n.IndexName, true)
		}
		ix := &ast.Constraint{Tp: ast.ConstraintIndex, Name: n.IndexName, Keys: n.IndexPartSpecifications, Option: n.IndexOption, IfNotExists: n.IfNotExists}
		if kind, ok := indexKinds[n.KeyType]; ok {
			ix.Name = syntax.Mask(kind, ix.Name)
		}
		spec := &ast.AlterTableSpec{Tp: ast.AlterTableAddConstraint, Constraint: ix}
		s.Clauses = append(s.Clauses, Clause{Modelled: true, spec: spec, event: s.event})
	}
	r.add(s)
	return nil
}
