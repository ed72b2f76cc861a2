package schema

import (
	"cmp"
	"encoding/json"
	"fmt"
	"strings"

	"github.com/pingcap/tidb/pkg/parser/model"
	"github.com/pingcap/tidb/pkg/parser/mysql"
	"github.com/pingcap/tidb/pkg/parser/types"

	"github.com/shardmerge/dm/dm/internal/sql/syntax"
)

// TableInfo returns t as TiDB's table model, in the JSON that stock DM stores. That model has no
// FULLTEXT or SPATIAL indexes, no DESC and no invisible columns, so they are left out.
func (t *Table) TableInfo(name string) []byte {
	info := &model.TableInfo{
		Name: model.NewCIStr(name), Charset: Charset(t.Collation), Collate: t.Collation, Comment: t.Comment,
		State: model.StatePublic, Version: model.CurrLatestTableInfoVersion,
	}
	for _, c := range t.Columns {
		appendColumnInfo(info, c)
	}
	for _, ix := range sortedIndexes(t.Indexes) {
		if ix.Kind != FulltextIndex && ix.Kind != SpatialIndex {
			t.appendIndexInfo(info, ix)
		}
	}
	encoded, _ := json.Marshal(info) // strings, numbers and lists always encode
	return encoded
}

func appendColumnInfo(table *model.TableInfo, c Column) *model.ColumnInfo {
	table.MaxColumnID++
	info := &model.ColumnInfo{
		ID: table.MaxColumnID, Name: model.NewCIStr(c.Name), Offset: len(table.Columns), FieldType: *c.fieldType(),
		State: model.StatePublic, Version: model.CurrLatestColumnInfoVersion, Comment: c.Comment,
		GeneratedExprString: c.Generated, GeneratedStored: c.Stored,
	}
	if c.Generated != "" {
		info.Dependences = map[string]struct{}{}
		for _, column := range columnsIn(c.Generated) {
			info.Dependences[column] = struct{}{}
		}
	}
	setDefaultInfo(info, c)
	table.Columns = append(table.Columns, info)
	return info
}

func setDefaultInfo(info *model.ColumnInfo, c Column) {
	if c.Default == "" {
		return
	}
	if c.Default == c.Type.now() {
		info.DefaultValue = "CURRENT_TIMESTAMP"
		return
	}
	e, err := syntax.ParseExpr(c.Default)
	value, literal := constantOf(e)
	if err != nil || !literal {
		info.DefaultValue = strings.TrimSuffix(strings.TrimPrefix(c.Default, "("), ")")
		info.DefaultIsExpr = true
		return
	}
	info.DefaultValue = value.text
	if value.raw {
		// JSON keeps arbitrary bytes only in this field.
		info.DefaultValueBit = []byte(value.text)
	}
}

func (c Column) fieldType() *types.FieldType {
	ty := c.Type
	ft := types.NewFieldType(ty.Code)
	length, scale := mysql.GetDefaultFieldLengthAndDecimal(ty.Code)
	switch f := ty.Family(); {
	case f == ClockFamily && ty.Scale > 0:
		length, scale = length+1+ty.Scale, ty.Scale
	case f == StringFamily || ty.Length > 0:
		length, scale = ty.Length, ty.Scale
	case ty.Width > 0:
		length = ty.Width
	case ty.Unsigned && f == IntegerFamily && ty.Code != mysql.TypeLonglong:
		length--
	}
	ft.SetFlen(length)
	ft.SetDecimal(scale)
	ft.SetElems(ty.Elems)
	collation := cmp.Or(c.Collation, binaryCollation)
	ft.SetCharset(Charset(collation))
	ft.SetCollate(collation)
	temporal := ty.Family() == ClockFamily || ty.Code == mysql.TypeDate
	for flag, set := range map[uint]bool{
		mysql.NotNullFlag:        !c.Nullable,
		mysql.UnsignedFlag:       ty.Unsigned || ty.Code == mysql.TypeBit || ty.Code == mysql.TypeYear,
		mysql.ZerofillFlag:       ty.Zerofill || ty.Code == mysql.TypeYear,
		mysql.BinaryFlag:         ty.Binary || temporal || ty.Code == mysql.TypeJSON,
		mysql.AutoIncrementFlag:  c.AutoIncrement,
		mysql.OnUpdateNowFlag:    c.OnUpdate != "",
		mysql.NoDefaultValueFlag: !c.Nullable && c.Default == "" && !c.AutoIncrement,
	} {
		if set {
			ft.AddFlag(flag)
		}
	}
	return ft
}

func (t *Table) appendIndexInfo(table *model.TableInfo, ix Index) {
	info := &model.IndexInfo{
		Name: model.NewCIStr(ix.Name), State: model.StatePublic, Tp: model.IndexTypeBtree, Comment: ix.Comment,
		Primary: ix.Kind == PrimaryKey, Unique: ix.Kind != PlainIndex, Invisible: ix.Invisible,
	}
	for i, part := range ix.Parts {
		var c *model.ColumnInfo
		if at := t.Column(part.Column); at >= 0 {
			c = table.Columns[at]
		} else {
			// The type of the expression is unknown here. No row is read through this column.
			c = appendColumnInfo(table, Column{
				Name: fmt.Sprintf("_V$_%s_%d", ix.Name, i), Type: Type{Code: mysql.TypeVarchar, Length: 255, Binary: true},
				Nullable: true, Generated: part.Expr,
			})
			c.Hidden = true
		}
		switch {
		case info.Primary:
			c.AddFlag(mysql.PriKeyFlag)
		case info.Unique && len(ix.Parts) == 1:
			c.AddFlag(mysql.UniqueKeyFlag)
		case i == 0:
			c.AddFlag(mysql.MultipleKeyFlag)
		}
		info.Columns = append(info.Columns, &model.IndexColumn{Name: c.Name, Offset: c.Offset, Length: cmp.Or(part.Prefix, types.UnspecifiedLength)})
	}
	// A primary key of one integer is the row's handle, and has no entry among the indexes.
	if info.Primary && len(ix.Parts) == 1 && ix.Comment == "" && mysql.IsIntegerType(table.Columns[info.Columns[0].Offset].GetType()) {
		table.PKIsHandle = true
		return
	}
	table.MaxIndexID++
	info.ID = table.MaxIndexID
	table.Indices = append(table.Indices, info)
}
