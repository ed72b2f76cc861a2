package ddl

import (
	"slices"

	"github.com/pingcap/tidb/pkg/parser/ast"
	"github.com/pingcap/tidb/pkg/parser/mysql"

	"github.com/shardmerge/dm/dm/internal/sql/schema"
	"github.com/shardmerge/dm/dm/internal/sql/syntax"
)

// Doubt says why the target may be left with other rows than the upstream by what the statement does
// besides defining columns, or returns "".
func (s Statement) Doubt(before *schema.Table) string {
	for _, c := range s.Clauses {
		switch kind := c.spec.Tp; {
		case c.MovesFiles():
			return "the rows of a tablespace that is discarded or imported are not in the binlog"
		case kind == ast.AlterTableTruncatePartition && !c.spec.OnAllPartitions && before.PartitionedBy != schema.ByValue,
			kind == ast.AlterTableExchangePartition && before.PartitionedBy != schema.ByValue,
			kind == ast.AlterTableDropPartition && before.PartitionedBy == schema.ByText:
			return "the target may have had other rows in partition " + schema.Quote(c.spec.PartitionNames[0].O) + " than the upstream"
		case s.ignore && c.dropsRows():
			return "the rows that ALTER IGNORE removes are not in the binlog"
		}
	}
	return ""
}

// RebuildDoubt is Doubt for one of a statement's Rebuilds. A full-text index has InnoDB copy the rows, and
// these statements then put zero for a date that their session finds invalid, even in strict mode.
func RebuildDoubt(t *schema.Table) string {
	if slices.ContainsFunc(t.Indexes, func(ix schema.Index) bool { return ix.Kind == schema.FulltextIndex }) {
		for _, c := range t.Columns {
			if c.Type.Code == mysql.TypeDate || c.Type.Code == mysql.TypeDatetime {
				return "rebuilding the table may have zeroed invalid dates in column " + schema.Quote(c.Name) + ", which the binlog does not show"
			}
		}
	}
	return ""
}

// dropsRows reports whether ALTER IGNORE may remove rows to satisfy the clause.
func (c Clause) dropsRows() bool {
	switch c.spec.Tp {
	case ast.AlterTableAddConstraint:
		_, keywords := syntax.Unmask(c.spec.Constraint.Name)
		plain := c.spec.Constraint.Tp == ast.ConstraintIndex || c.spec.Constraint.Tp == ast.ConstraintKey
		return !plain || keywords == "UNIQUE" || keywords == "PRIMARY"
	case ast.AlterTableDropIndex, ast.AlterTableRenameIndex, ast.AlterTableRenameColumn, ast.AlterTableIndexInvisible, ast.AlterTableAlterColumn:
		return false
	default:
		return true
	}
}

// MovesFiles reports whether the clause discards or imports a tablespace, which no other server can follow.
func (c Clause) MovesFiles() bool {
	return slices.Contains([]ast.AlterTableType{
		ast.AlterTableImportTablespace, ast.AlterTableImportPartitionTablespace,
		ast.AlterTableDiscardTablespace, ast.AlterTableDiscardPartitionTablespace,
	}, c.spec.Tp)
}

// EmptiesPartition reports whether the clause takes away the rows of partitions that it names.
func (c Clause) EmptiesPartition() bool {
	return c.spec.Tp == ast.AlterTableTruncatePartition || c.spec.Tp == ast.AlterTableDropPartition || c.spec.Tp == ast.AlterTableExchangePartition
}
