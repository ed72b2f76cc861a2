package ddl

import (
	"slices"
	"strings"

	"github.com/pingcap/tidb/pkg/parser/ast"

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

// Zeroes returns the dates for which the statement puts zero if the server copies its table's rows. That it
// may do for any ALTER, as its engine and settings decide. A strict session refuses such an ALTER, but no OPTIMIZE or REPAIR.
func (s Statement) Zeroes() schema.InvalidDates {
	d := s.Defaults(schema.Defaults{})
	if s.Rebuilds != nil {
		d.SQLMode &^= schema.StrictModes
	}
	return d.Zeroes()
}

// Garbles returns a column whose labels the statement spoils, or "". CONVERT TO keeps the bytes of the labels
// that the statement does not define anew, and each server has its own way to read them in the new character set.
func (s Statement) Garbles(before *schema.Table, a schema.Alteration) string {
	for i, c := range a.After.Columns {
		if a.Origin[i] == schema.NewColumn {
			continue
		}
		old := before.Columns[a.Origin[i]]
		if !old.LabelsSurvive(c.Collation) && !slices.ContainsFunc(s.Clauses, func(c Clause) bool { return c.defines(old.Name) }) &&
			slices.ContainsFunc(s.Clauses, func(c Clause) bool { return schema.Converts(c.spec) }) {
			return c.Name
		}
	}
	return ""
}

// defines reports whether the clause gives a column a new definition.
func (c Clause) defines(column string) bool {
	return c.spec.Tp == ast.AlterTableModifyColumn && strings.EqualFold(c.spec.NewColumns[0].Name.Name.O, column) ||
		c.spec.Tp == ast.AlterTableChangeColumn && strings.EqualFold(c.spec.OldColumnName.Name.O, column)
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
