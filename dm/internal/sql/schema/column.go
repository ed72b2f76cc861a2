package schema

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"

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
	switch written := syntax.MaskedType(def.Tp); {
	case len(written) > 0:
		c.Type = maskedType(written)
	case c.Type.Code == mysql.TypeJSON && d.MariaDB:
		c.Type.Code, c.Collation = mysql.TypeLongBlob, "utf8mb4_bin"
	case c.Type.collatable():
		c.setCollation(collationOf(def, tableCollation, d))
		if !c.Type.Binary && converted != "" {
			c.setCollation(withBinaryAttribute(def, converted))
		}
		// A lax session makes a TEXT of a VARCHAR that is too long.
		bytes := int64(def.Tp.GetFlen()) * int64(charWidth(c.Collation))
		if c.Type.Family() == BlobFamily && bytes > 0 || c.Type.Code == mysql.TypeVarchar && bytes > math.MaxUint16 {
			c.Type.Code, c.Type.Length = blobCode(bytes), 0
		}
		for i, label := range c.Type.Elems {
			label = constant{text: label, raw: !utf8.ValidString(label) || def.Tp.GetElemIsBinaryLit(i)}.in(c, d).text
			if d.MySQL57 {
				label, _, _ = strings.Cut(label, "\x00")
			}
			c.Type.Elems[i] = label
		}
	case c.Type.Code == mysql.TypeTimestamp && d.ImplicitTimestamps:
		// MariaDB has no generated column that is NOT NULL.
		c.Nullable = d.MariaDB && slices.ContainsFunc(def.Options, func(o *ast.ColumnOption) bool { return o.Tp == ast.ColumnOptionGenerated })
	}
	for _, option := range def.Options {
		// In MySQL a default in parentheses stands, whatever follows it.
		if !d.MariaDB && option.Tp == ast.ColumnOptionDefaultValue && !isExpressionDefault(option) && slices.ContainsFunc(def.Options, isExpressionDefault) {
			continue
		}
		if err := c.take(option, d); err != nil {
			return Column{}, fmt.Errorf("column %s: %w", Quote(c.Name), err)
		}
	}
	return c, nil
}

func isExpressionDefault(option *ast.ColumnOption) bool {
	return option.Tp == ast.ColumnOptionDefaultValue && syntax.Bare(option.Expr) != option.Expr
}

// maskedType reads a spatial type with any SRID, or a VECTOR with any length.
func maskedType(written syntax.Tokens) Type {
	if written.At(0, "VECTOR") {
		ty := Type{Code: TypeVector, Length: DefaultDimensions}
		if len(written) > 2 {
			ty.Length, _ = strconv.Atoi(written[2].Value) // the upstream has accepted it
		}
		return ty
	}
	ty := Type{Code: mysql.TypeGeometry, Elems: []string{strings.Replace(strings.ToLower(written[0].Value), "geomcollection", "geometrycollection", 1)}}
	if at := written.Find("SRID") + 1; at < len(written) {
		ty.Elems = append(ty.Elems, written[at].Value)
	}
	return ty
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
		// MySQL passes over the empty default that a lax session may give a TEXT without parentheses.
		if _, bare := option.Expr.(ast.ValueExpr); !bare || !d.lax() || d.MariaDB || c.Type.takesLiteralDefault() {
			err = c.setDefault(option.Expr, d)
		}
	case ast.ColumnOptionAutoRandom:
		c.AutoRandom = true
	case ast.ColumnOptionOnUpdate:
		c.OnUpdate = c.Type.now()
	case ast.ColumnOptionComment:
		if comment, _ := constantOf(option.Expr); syntax.Unmasked(comment.text) == syntax.Invisible {
			c.Invisible = true
		} else {
			c.Comment = comment.text
		}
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
	if c.Type.Family() == BlobFamily {
		c.Type.Code = c.textCode(collation)
	}
	c.setCollation(collation)
}

// LabelsSurvive reports whether the bytes of the column's labels, if it has any, are the same text in another collation.
func (c Column) LabelsSurvive(collation string) bool {
	from, to, labels := cmp.Or(Charset(c.Collation), "utf8mb4"), cmp.Or(Charset(collation), "utf8mb4"), strings.Join(c.Type.Elems, "")
	return c.Type.Family() != MemberFamily || from == to ||
		syntax.IsUTF8(labels, from) && syntax.IsUTF8(labels, to) && syntax.Within(labels, to) == labels
}

// textCode returns the smallest TEXT in another collation that holds as many characters as c.
func (c Column) textCode(collation string) byte {
	characters := int64(c.Type.Length)
	switch {
	case c.Type.Family() == BlobFamily:
		characters = c.Type.blobCapacity() / int64(charWidth(c.Collation))
	case c.Type.Code == mysql.TypeJSON || c.Type.Code == mysql.TypeGeometry:
		return mysql.TypeLongBlob
	}
	return blobCode(characters * int64(charWidth(collation)))
}
