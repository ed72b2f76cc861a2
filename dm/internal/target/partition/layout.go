// Package partition keeps a partitioned target able to take the rows of the shards that are merged
// into it. It only ever adds partitions: a shard that drops one leaves its rows in the target.
package partition

import (
	"slices"
	"strconv"
	"strings"

	"github.com/pingcap/tidb/pkg/parser/ast"
	"github.com/pingcap/tidb/pkg/parser/model"

	"github.com/shardmerge/dm/dm/internal/base/dmerr"
	"github.com/shardmerge/dm/dm/internal/sql/syntax"
)

// Layout is what a statement says of a table's partitions.
type Layout struct {
	// method is nil if the statement does not give one.
	method *ast.PartitionMethod
	parts  []*ast.PartitionDefinition
	// replaces is set if the statement does away with the table's earlier partitioning.
	replaces bool
}

// Read returns what a CREATE TABLE or an ALTER TABLE of one clause says of the values that the table
// takes from then on. It returns nil if that is nothing.
func Read(sql string) (*Layout, error) {
	tokens := syntax.Scan(sql, 0)
	if tokens.Find("PARTITION", "PARTITIONING") == len(tokens) {
		return nil, nil
	}
	creates := tokens.At(0, "CREATE")
	if creates {
		// The rest may have options that the parser lacks.
		at := tokens.Find("PARTITION")
		if !tokens.At(at+1, "BY") {
			return nil, nil
		}
		tokens = slices.Concat(syntax.Scan("ALTER TABLE t ", 0), tokens[at:])
	}
	node, err := syntax.Parse(tokens, 0)
	if err != nil {
		return nil, dmerr.DDLRefused.Wrap(err, "cannot read a table's partitions").
			Fix("Give the target the partitions that it needs by hand, and go on with `binlog skip`.")
	}
	alter, ok := node.(*ast.AlterTableStmt)
	if !ok || len(alter.Specs) != 1 {
		return nil, nil
	}
	switch spec := alter.Specs[0]; spec.Tp {
	case ast.AlterTableAddPartitions, ast.AlterTableReorganizePartition:
		return &Layout{parts: spec.PartDefinitions}, nil
	case ast.AlterTablePartition:
		return &Layout{method: &spec.Partition.PartitionMethod, parts: spec.Partition.Definitions, replaces: !creates}, nil
	case ast.AlterTableRemovePartitioning:
		return &Layout{replaces: true}, nil
	default:
		return nil, nil
	}
}

// bounded reports whether there may be values that no partition takes.
func (l *Layout) bounded() bool {
	if l == nil || l.method.Tp != model.PartitionTypeRange && l.method.Tp != model.PartitionTypeList {
		return false
	}
	return !slices.ContainsFunc(l.parts, func(part *ast.PartitionDefinition) bool {
		switch clause := part.Clause.(type) {
		case *ast.PartitionDefinitionClauseLessThan:
			_, last := clause.Exprs[0].(*ast.MaxValueExpr)
			return last
		case *ast.PartitionDefinitionClauseIn:
			return len(clause.Values) == 0 || slices.ContainsFunc(clause.Values, func(value []ast.ExprNode) bool {
				_, rest := value[0].(*ast.DefaultExpr)
				return rest
			})
		default:
			return false
		}
	})
}

// divides says how rows are divided, in a text that is equal for equal ways.
func (l *Layout) divides() string {
	var by []string
	for _, column := range l.method.ColumnNames {
		by = append(by, "`"+column.Name.O+"`")
	}
	if l.method.Expr != nil {
		// What cannot be printed was not parsed.
		text, _ := syntax.Print(syntax.Bare(l.method.Expr))
		by = append(by, text)
	}
	return strings.ToLower(l.method.Tp.String() + " " + strings.Join(by, ","))
}

func (l *Layout) has(name string) bool {
	return slices.ContainsFunc(l.parts, func(part *ast.PartitionDefinition) bool { return strings.EqualFold(part.Name.O, name) })
}

const nameLimit = 64

// freeName numbers a name that a partition has already.
func (l *Layout) freeName(name string) string {
	stem := []rune(name)
	for n := 2; l.has(name); n++ {
		suffix := "_" + strconv.Itoa(n)
		name = string(stem[:min(len(stem), nameLimit-len(suffix))]) + suffix
	}
	return name
}

// note lists a partition that the table has gained.
func (l *Layout) note(name string, clause ast.PartitionDefinitionClause) {
	l.parts = append(l.parts, &ast.PartitionDefinition{Name: model.NewCIStr(name), Clause: clause})
}

// rest returns a partition for all the values that the others do not take.
func (l *Layout) rest() *ast.PartitionDefinition {
	part := &ast.PartitionDefinition{Name: model.NewCIStr("p_rest"), Clause: &ast.PartitionDefinitionClauseIn{}}
	if l.method.Tp == model.PartitionTypeRange {
		part.Clause = &ast.PartitionDefinitionClauseLessThan{
			Exprs: slices.Repeat([]ast.ExprNode{&ast.MaxValueExpr{}}, max(1, len(l.method.ColumnNames))),
		}
	}
	return part
}

// definition writes a partition's values under a name, without its storage options.
func definition(name string, clause ast.PartitionDefinitionClause) (string, error) {
	return syntax.Print(&ast.AlterTableSpec{
		Tp: ast.AlterTableAddPartitions, PartDefinitions: []*ast.PartitionDefinition{{Name: model.NewCIStr(name), Clause: clause}},
	})
}
