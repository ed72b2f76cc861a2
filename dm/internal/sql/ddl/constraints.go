package ddl

import (
	"slices"

	"github.com/pingcap/tidb/pkg/parser/ast"
)

// since reports whether the server is at least of the release given for its flavour.
func (s Session) since(mysql, mariaDB [3]int) bool {
	if s.MariaDB {
		mysql = mariaDB
	}
	return slices.Compare(s.Release[:], mysql[:]) >= 0
}

// Before these releases a server reads the clause and then ignores it, whereas the target may enforce it.
func (s Session) makesChecks() bool { return s.since([3]int{8, 0, 16}, [3]int{10, 2, 1}) }

func (s Session) makesInlineReferences() bool { return s.since([3]int{9}, [3]int{10, 5}) }

// constraints takes the checks and references out of columns' definitions, and returns those of
// them and of the others that the server has made, as constraints of the table. A statement
// that no server has run, such as an operator's, stays as it is.
func (s Session) constraints(columns []*ast.ColumnDef, others []*ast.Constraint) (made []*ast.Constraint) {
	if s.Release == [3]int{} {
		return others
	}
	for _, def := range columns {
		def.Options = slices.DeleteFunc(def.Options, func(o *ast.ColumnOption) bool {
			switch {
			case o.Tp == ast.ColumnOptionCheck && s.MariaDB:
				// It ends when its column is next defined, but would stay on the target and refuse rows.
			case o.Tp == ast.ColumnOptionCheck:
				made = append(made, &ast.Constraint{Tp: ast.ConstraintCheck, Name: o.ConstraintName, Expr: o.Expr, Enforced: o.Enforced})
			case o.Tp == ast.ColumnOptionReference && s.makesInlineReferences():
				key := &ast.IndexPartSpecification{Column: def.Name, Length: -1}
				made = append(made, &ast.Constraint{Tp: ast.ConstraintForeignKey, Keys: []*ast.IndexPartSpecification{key}, Refer: o.Refer})
			}
			return o.Tp == ast.ColumnOptionCheck || o.Tp == ast.ColumnOptionReference
		})
	}
	return slices.DeleteFunc(append(made, others...), func(c *ast.Constraint) bool {
		return c.Tp == ast.ConstraintCheck && !s.makesChecks()
	})
}

// withConstraints returns a clause with its constraints as clauses of their own, so that they reach the target.
func (s Session) withConstraints(spec *ast.AlterTableSpec) (specs []*ast.AlterTableSpec) {
	others := spec.NewConstraints
	if spec.NewConstraints = nil; spec.Tp == ast.AlterTableAddConstraint {
		others = []*ast.Constraint{spec.Constraint}
	} else {
		specs = append(specs, spec)
	}
	for _, c := range s.constraints(spec.NewColumns, others) {
		specs = append(specs, &ast.AlterTableSpec{Tp: ast.AlterTableAddConstraint, Constraint: c})
	}
	return specs
}
