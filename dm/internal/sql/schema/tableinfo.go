package schema

import (
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/pingcap/tidb/pkg/parser/model"
	"github.com/pingcap/tidb/pkg/parser/mysql"

	"github.com/shardmerge/dm/dm/internal/base/dmerr"
	"github.com/shardmerge/dm/dm/internal/sql/syntax"
)

// FromTableInfo reads TiDB's table model, in the JSON that stock DM stores.
func FromTableInfo(encoded []byte) (*Table, error) {
	t, err := fromTableInfo(encoded)
	if err != nil {
		return nil, dmerr.StoredState.Wrap(err, "cannot read a stored table definition").
			Fix("Give the table's definition again with binlog-schema update.")
	}
	return t, nil
}

func fromTableInfo(encoded []byte) (*Table, error) {
	var info model.TableInfo
	if err := json.Unmarshal(encoded, &info); err != nil {
		return nil, err
	}
	if slices.Contains(info.Columns, nil) || slices.Contains(info.Indices, nil) {
		return nil, errors.New("it lists a null column or index")
	}
	t := &Table{Collation: Defaults{}.Resolve(info.Charset, info.Collate), Comment: info.Comment}
	// TiDB keeps the expression of an index in a hidden column.
	hidden := map[string]string{}
	for _, stored := range info.Columns {
		c, err := fromColumnInfo(stored, t.Collation)
		if err != nil {
			return nil, fmt.Errorf("column %s: %w", Quote(stored.Name.O), err)
		}
		if stored.Hidden {
			hidden[stored.Name.L] = c.Generated
			continue
		}
		t.Columns = append(t.Columns, c)
		if info.PKIsHandle && mysql.HasPriKeyFlag(stored.GetFlag()) {
			t.Indexes = append(t.Indexes, Index{Name: primaryName, Kind: PrimaryKey, Parts: []IndexPart{{Column: c.Name}}})
		}
	}
	for _, stored := range info.Indices {
		if slices.Contains(stored.Columns, nil) {
			return nil, errors.New("it lists a null index part")
		}
		if !stored.Primary || !info.PKIsHandle {
			t.Indexes = append(t.Indexes, fromIndexInfo(stored, hidden))
		}
	}
	for _, ix := range t.Indexes {
		if slices.ContainsFunc(ix.Parts, func(p IndexPart) bool { return p.Expr == "" && t.Column(p.Column) < 0 }) {
			return nil, fmt.Errorf("index %s is on a column that the table lacks", Quote(ix.Name))
		}
	}
	// A statement of no clauses checks the table and brings its indexes into normal form.
	a, err := Alter(t, nil, Defaults{})
	return a.After, err
}

func fromColumnInfo(info *model.ColumnInfo, tableCollation string) (c Column, err error) {
	flags := info.GetFlag()
	c = Column{
		Name: info.Name.O, Type: typeOf(&info.FieldType), Comment: info.Comment,
		Nullable: !mysql.HasNotNullFlag(flags), AutoIncrement: mysql.HasAutoIncrementFlag(flags),
	}
	if c.Type.collatable() {
		c.setCollation(Defaults{Collation: tableCollation}.Resolve(info.GetCharset(), info.GetCollate()))
	} else if c.Type.Family() == VectorFamily {
		c.Type.Length = info.GetFlen()
	} else if c.Type.Family() == SpatialFamily {
		c.Type.Elems = info.GetElems()
	}
	if mysql.HasOnUpdateNowFlag(flags) {
		c.OnUpdate = c.Type.now()
	}
	if info.IsGenerated() {
		c.Stored = info.GeneratedStored
		c.Generated, err = normalExpr(info.GeneratedExprString)
		return c, err
	}
	text := fmt.Sprint(info.DefaultValue)
	clock := (c.Type.followsClock() || c.Type.Code == mysql.TypeDate) && strings.HasPrefix(strings.ToUpper(text), "CURRENT_")
	switch {
	case info.DefaultValueBit != nil:
		c.Default = constant{text: string(info.DefaultValueBit), raw: true}.defaultFor(c, Defaults{})
	case info.DefaultValue == nil:
	case info.DefaultIsExpr || clock:
		e, err := syntax.ParseExpr(text)
		if err != nil {
			return c, err
		}
		err = c.setDefault(e, Defaults{})
		return c, err
	default:
		c.Default = constant{text: text}.defaultFor(c, Defaults{})
	}
	return c, nil
}

func fromIndexInfo(info *model.IndexInfo, hidden map[string]string) Index {
	ix := Index{Name: info.Name.O, Kind: PlainIndex, Invisible: info.Invisible, Comment: info.Comment}
	if info.Primary {
		ix.Name, ix.Kind = primaryName, PrimaryKey
	} else if info.Unique {
		ix.Kind = UniqueIndex
	}
	for _, c := range info.Columns {
		part := IndexPart{Column: c.Name.O, Prefix: max(c.Length, 0)}
		if expr, ok := hidden[c.Name.L]; ok {
			part = IndexPart{Expr: expr}
		}
		ix.Parts = append(ix.Parts, part)
	}
	return ix
}
