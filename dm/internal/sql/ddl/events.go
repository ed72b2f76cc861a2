package ddl

import (
	"cmp"
	"slices"
	"strings"

	"github.com/pingcap/tidb/pkg/parser/ast"
	"github.com/pingcap/tidb/pkg/parser/mysql"
	"github.com/pingcap/tidb/pkg/parser/types"

	"github.com/shardmerge/dm/dm/internal/sql/schema"
)

// The names in this file are those that the event lists of task files use.

var kindEvents = map[Kind]string{
	CreateDatabase: "create database", AlterDatabase: "alter database", DropDatabase: "drop database",
	CreateTable: "create table", AlterTable: "alter table", RenameTable: "rename table",
	TruncateTable: "truncate table", DropTable: "drop table",
}

var specEvents = map[ast.AlterTableType]string{
	ast.AlterTableAddColumns:          "add column",
	ast.AlterTableAddConstraint:       "modify constraint",
	ast.AlterTableAlterColumn:         "modify default value",
	ast.AlterTableCoalescePartitions:  "coalesce table partition",
	ast.AlterTableDropColumn:          "drop column",
	ast.AlterTableDropIndex:           "drop index",
	ast.AlterTableDropPartition:       "drop table partition",
	ast.AlterTableDropPrimaryKey:      "drop primary key",
	ast.AlterTableExchangePartition:   "exchange table partition",
	ast.AlterTableRenameColumn:        "rename column",
	ast.AlterTableRenameIndex:         "rename index",
	ast.AlterTableReorganizePartition: "reorganize table partition",
	ast.AlterTableTruncatePartition:   "truncate table partition",
}

var optionEvents = map[ast.TableOptionType]string{
	ast.TableOptionCharset: "modify charset", ast.TableOptionCollate: "modify collation", ast.TableOptionEngine: "modify storage engine",
}

// Events returns the filter event of the statement as a whole. Other has none.
func (s Statement) Events() []string {
	if event := cmp.Or(s.event, kindEvents[s.Kind]); event != "" {
		return []string{event}
	}
	return nil
}

// Events returns the filter events of a clause, the most specific first. It needs the table before
// the statement only to tell what a MODIFY or CHANGE does.
func (c Clause) Events(before *schema.Table) []string {
	if c.event != "" {
		return []string{c.event}
	}
	fine := specEvents[c.spec.Tp]
	switch c.spec.Tp {
	case ast.AlterTableOption:
		fine = optionEvents[c.spec.Options[0].Tp]
	case ast.AlterTableModifyColumn:
		fine = redefinitionEvent(before, c.spec.NewColumns[0].Name, c.spec)
	case ast.AlterTableChangeColumn:
		fine = redefinitionEvent(before, c.spec.OldColumnName, c.spec)
	default:
	}
	if fine == "" {
		return []string{kindEvents[AlterTable]}
	}
	return []string{fine, kindEvents[AlterTable]}
}

// redefinitionEvent names the gravest thing that a MODIFY or CHANGE does to its column.
func redefinitionEvent(before *schema.Table, name *ast.ColumnName, spec *ast.AlterTableSpec) string {
	if before == nil || before.Column(name.Name.O) < 0 {
		return ""
	}
	old := before.Columns[before.Column(name.Name.O)]
	c, err := schema.ColumnFromAST(spec.NewColumns[0], before.Collation, schema.Defaults{})
	if err != nil {
		return ""
	}
	return cmp.Or(
		typeEvent(old.Type, c.Type),
		when(old.AutoIncrement && !c.AutoIncrement, "remove auto increment"),
		when(old.Default != c.Default, "modify default value"),
		when(schema.Charset(old.Collation) != schema.Charset(c.Collation), "modify charset"),
		when(old.Collation != c.Collation, "modify collation"),
		when(spec.Position != nil && spec.Position.Tp != ast.ColumnPositionNone, "modify columns order"),
		when(!strings.EqualFold(old.Name, c.Name), "rename column"),
	)
}

// typeEvent is empty for a type that stays or only grows.
func typeEvent(from, to schema.Type) string {
	const narrower, coarser, converted = "value range decrease", "precision decrease", "modify column"
	padded := from.Code == mysql.TypeString && from.Binary
	exactNumber := from.Code == mysql.TypeNewDecimal || mysql.IsIntegerType(from.Code)
	from.Binary, to.Binary = false, false
	from.Zerofill, to.Zerofill, from.Width, to.Width = false, false, 0, 0
	grows := schema.Holds(schema.Column{Type: to}, schema.Column{Type: from})
	both := func(is func(byte) bool) bool { return is(from.Code) && is(to.Code) }
	switch same := from.Code == to.Code; {
	case from.Equal(to):
		return ""
	case same && (exactNumber || padded):
		return coarser
	case same && (from.Code == mysql.TypeEnum || from.Code == mysql.TypeSet):
		return when(len(to.Elems) < len(from.Elems) || !slices.Equal(to.Elems[:len(from.Elems)], from.Elems), narrower)
	case same || both(mysql.IsIntegerType):
		return when(!grows || from.Unsigned != to.Unsigned, narrower)
	case from.IsString() && to.IsString():
		return when(!grows || both(types.IsTypeChar), converted)
	}
	return converted
}
