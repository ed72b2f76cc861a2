package schema

import (
	"slices"

	"github.com/pingcap/tidb/pkg/parser/ast"
	"github.com/pingcap/tidb/pkg/parser/model"

	"github.com/shardmerge/dm/dm/internal/sql/syntax"
)

// Partitioning says what decides a row's partition, as far as servers differ in that.
type Partitioning string

// The kinds of partitioning. A table has none if it is not partitioned, or if that is not known.
const (
	// ByValue is RANGE or LIST on numbers or times, in which all servers agree.
	ByValue Partitioning = "value"
	// ByText is RANGE or LIST on text, which depends on a collation.
	ByText Partitioning = "text"
	// ByHash is HASH or KEY, also of subpartitions.
	ByHash Partitioning = "hash"
)

func (t *Table) partitioningOf(options *ast.PartitionOptions) Partitioning {
	switch {
	case options == nil:
		return ""
	case slices.ContainsFunc(options.ColumnNames, func(name *ast.ColumnName) bool {
		at := t.Column(name.Name.O)
		return options.Tp != model.PartitionTypeKey && (at < 0 || t.Columns[at].Collation != "")
	}):
		return ByText
	case options.Sub == nil && (options.Tp == model.PartitionTypeRange || options.Tp == model.PartitionTypeList):
		return ByValue
	}
	return ByHash
}

func (a *alterer) setPartitioning(clause *ast.AlterTableSpec) error {
	if clause.Tp == ast.AlterTablePartition || clause.Tp == ast.AlterTableRemovePartitioning {
		a.after.PartitionedBy = a.after.partitioningOf(clause.Partition)
	}
	return nil
}

// readPartitioning needs no parser for the PARTITION BY that ts starts with.
func (t *Table) readPartitioning(ts syntax.Tokens) Partitioning {
	if !ts.Take("PARTITION BY") {
		return ""
	}
	options := &ast.PartitionOptions{}
	if ts.Take("RANGE", "LIST") {
		options.Tp = model.PartitionTypeRange
	}
	if ts.Take("COLUMNS") && ts.At(0, "(") {
		for _, name := range ts[:ts.Next(0)] {
			if name.Kind != syntax.Symbol {
				options.ColumnNames = append(options.ColumnNames, &ast.ColumnName{Name: model.NewCIStr(name.Value)})
			}
		}
	}
	if ts.Find("SUBPARTITION") < len(ts) {
		options.Sub = &ast.PartitionMethod{}
	}
	return t.partitioningOf(options)
}
