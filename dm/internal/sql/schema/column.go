package schema

import (
	"fmt"
	"strings"

	"github.com/pingcap/tidb/pkg/parser/ast"
	"github.com/pingcap/tidb/pkg/parser/mysql"

	"github.com/shardmerge/dm/dm/internal/sql/syntax"
)

// ColumnFromAST returns the column that a definition makes in a table of the given collation.
func ColumnFromAST(def *ast.ColumnDef, tableCollation string, d Defaults) (Column, error) {
	return columnOf(def, tableCollation, "", d)
}

// columnOf takes in converted the collation of a CONVERT TO, which overrides the column's own.
func columnOf(def *ast.ColumnDef, tableCollation, converted string, d Defaults) (Column, error) {
	c := Column{Name: def.Name.Name.O, Type: typeOf(def.Tp), Nullable: true}
	name, srid, spatial := syntax.Spatial(def.Tp)
	switch {
	case spatial:
		name = strings.Replace(name, "geomcollection", "geometrycollection", 1)
		c.Type = Type{Code: mysql.TypeGeometry, Elems: strings.Fields(name + " " + srid)}
	case c.Type.Code == mysql.TypeJSON && d.MariaDB:
		c.Type.Code, c.Collation = mysql.TypeLongBlob, "utf8mb4_bin"
	case c.Type.collatable():
		c.setCollation(collationOf(def, tableCollation, d))
		if !c.Type.Binary && converted != "" {
			c.setCollation(withBinaryAttribute(def, converted))
		}
		if length := def.Tp.GetFlen(); c.Type.family() == blobFamily && length > 0 {
			c.Type.Code = blobCode(int64(length) * int64(charWidth(c.Collation)))
		}
	}
	for _, option := range def.Options {
		if err := c.take(option, d); err != nil {
			return Column{}, fmt.Errorf("column %s: %w", Quote(c.Name), err)
		}
	}
	return c, nil
}

func collationOf(def *ast.ColumnDef, tableCollation string, d Defaults) string {
	charset, collation := def.Tp.GetCharset(), def.Tp.GetCollate()
	for _, option := range def.Options {
		if option.Tp == ast.ColumnOptionCollate {
			collation = option.StrValue
		}
	}
	d.Collation = tableCollation
	return withBinaryAttribute(def, d.Resolve(charset, collation))
}

// withBinaryAttribute gives CHAR BINARY and the like the binary collation of their character set.
func withBinaryAttribute(def *ast.ColumnDef, collation string) string {
	if mysql.HasBinaryFlag(def.Tp.GetFlag()) && collation != binaryCollation {
		return Charset(collation) + "_bin"
	}
	return collation
}

// take applies one attribute. Keys, checks and references are not part of a Column.
func (c *Column) take(option *ast.ColumnOption, d Defaults) (err error) {
	switch option.Tp {
	case ast.ColumnOptionNotNull:
		c.Nullable = false
	case ast.ColumnOptionNull:
		c.Nullable = true
	case ast.ColumnOptionAutoIncrement:
		c.AutoIncrement, c.Nullable = true, false
	case ast.ColumnOptionDefaultValue:
		c.Default, err = defaultOf(*c, option.Expr, d.Zone)
	case ast.ColumnOptionOnUpdate:
		c.OnUpdate = c.Type.now()
	case ast.ColumnOptionComment:
		comment, _ := constantOf(option.Expr)
		c.Comment = comment.text
	case ast.ColumnOptionGenerated:
		c.Stored = option.Stored
		c.Generated, err = normalExprOf(option.Expr)
	default:
	}
	return err
}

// convert applies CONVERT TO to a column that the statement does not define anew. A TEXT grows
// until it holds as many characters as before.
func (c *Column) convert(collation string) {
	if c.Collation == "" {
		return
	}
	if c.Type.family() == blobFamily {
		c.Type.Code = c.textCode(collation)
	}
	c.setCollation(collation)
}

// textCode returns the smallest TEXT in another collation that holds as many characters as c.
func (c Column) textCode(collation string) byte {
	characters := int64(c.Type.Length)
	switch {
	case c.Type.family() == blobFamily:
		characters = c.Type.blobCapacity() / int64(charWidth(c.Collation))
	case c.Type.Code == mysql.TypeJSON || c.Type.Code == mysql.TypeGeometry:
		return mysql.TypeLongBlob
	}
	return blobCode(characters * int64(charWidth(collation)))
}
