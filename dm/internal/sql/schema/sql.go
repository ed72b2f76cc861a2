package schema

import (
	"fmt"
	"strings"

	"github.com/pingcap/tidb/pkg/parser/mysql"
	"github.com/pingcap/tidb/pkg/parser/types"

	"github.com/shardmerge/dm/dm/internal/sql/syntax"
)

// Literal returns a string as it is written in SQL, in a session that has backslash escapes.
func Literal(text string) string {
	return syntax.Token{Kind: syntax.Text, Value: text}.String()
}

// String returns the type as it is written in SQL.
func (ty Type) String() string {
	charset := ""
	if ty.Binary {
		charset = binaryCollation
	}
	sql := strings.ToUpper(types.TypeToStr(ty.Code, charset))
	switch ty.family() {
	case spatialFamily:
		if len(ty.Elems) > 0 {
			return strings.ToUpper(ty.Elems[0])
		}
	case memberFamily:
		members := make([]string, len(ty.Elems))
		for i, member := range ty.Elems {
			members[i] = Literal(member)
		}
		sql += "(" + strings.Join(members, ",") + ")"
	case stringFamily, bitFamily:
		sql += fmt.Sprintf("(%d)", ty.Length)
	case decimalFamily, floatFamily:
		if ty.Length > 0 {
			sql += fmt.Sprintf("(%d,%d)", ty.Length, ty.Scale)
		}
	case clockFamily:
		sql += precision(ty.Scale)
	default:
	}
	if ty.Unsigned {
		sql += " UNSIGNED"
	}
	return sql
}

func precision(digits int) string {
	if digits == 0 {
		return ""
	}
	return fmt.Sprintf("(%d)", digits)
}

// Definition returns the column as it is written in CREATE TABLE, with its name and its collation.
func (c Column) Definition() string { return c.definitionIn("") }

// definitionIn leaves out the collation if the column inherits it from its table.
func (c Column) definitionIn(tableCollation string) string {
	words := []string{Quote(c.Name), c.Type.String()}
	add := func(wanted bool, sql string) {
		if wanted {
			words = append(words, sql)
		}
	}
	add(c.Collation != "" && c.Collation != tableCollation, CollationSQL(c.Collation))
	add(c.Type.Binary && c.Type.family() == memberFamily, CollationSQL(binaryCollation))
	add(c.Generated != "", "GENERATED ALWAYS AS ("+c.Generated+")")
	add(c.virtual(), "VIRTUAL")
	add(c.Stored, "STORED")
	add(!c.Nullable, "NOT NULL")
	// Without explicit_defaults_for_timestamp a TIMESTAMP is NOT NULL unless it says otherwise.
	add(c.Nullable && c.Generated == "" && (c.Type.Code == mysql.TypeTimestamp || c.AutoIncrement), "NULL")
	if c.Type.family() == spatialFamily && len(c.Type.Elems) > 1 {
		words = append(words, "SRID "+c.Type.Elems[1])
	}
	add(c.Default != "", "DEFAULT "+c.Default)
	add(c.OnUpdate != "", "ON UPDATE "+c.OnUpdate)
	add(c.AutoIncrement, "AUTO_INCREMENT")
	add(c.Comment != "", "COMMENT "+Literal(c.Comment))
	return strings.Join(words, " ")
}

func (c Column) virtual() bool { return c.Generated != "" && !c.Stored }

// Definition returns the index as it is written in CREATE TABLE, or after ADD.
func (ix Index) Definition() string {
	var sql string
	switch ix.Kind {
	case PrimaryKey:
		sql = "PRIMARY KEY"
	case PlainIndex:
		sql = "KEY " + Quote(ix.Name)
	default:
		sql = strings.ToUpper(string(ix.Kind)) + " KEY " + Quote(ix.Name)
	}
	parts := make([]string, len(ix.Parts))
	for i, part := range ix.Parts {
		parts[i] = Quote(part.Column) + precision(part.Prefix)
		if part.Expr != "" {
			parts[i] = "(" + part.Expr + ")"
		}
	}
	sql += " (" + strings.Join(parts, ", ") + ")"
	if ix.Comment != "" {
		sql += " COMMENT " + Literal(ix.Comment)
	}
	if ix.Invisible {
		sql += " INVISIBLE"
	}
	return sql
}

// CreateSQL returns the CREATE TABLE statement that makes t under the given name.
func (t *Table) CreateSQL(name Name) string {
	var lines []string
	for _, c := range t.Columns {
		lines = append(lines, c.definitionIn(t.Collation))
	}
	for _, ix := range sortedIndexes(t.Indexes) {
		lines = append(lines, ix.Definition())
	}
	sql := "CREATE TABLE " + name.String() + " (\n  " + strings.Join(lines, ",\n  ") + "\n)"
	if t.Collation != "" {
		sql += " " + CollationSQL(t.Collation)
	}
	if t.Comment != "" {
		sql += " COMMENT " + Literal(t.Comment)
	}
	return sql
}
