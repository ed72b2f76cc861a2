package schema

import (
	"fmt"
	"slices"
	"strings"

	"github.com/pingcap/tidb/pkg/parser/mysql"
	"github.com/pingcap/tidb/pkg/parser/types"

	"github.com/shardmerge/dm/dm/internal/sql/syntax"
)

// Literal returns a string as it is written in SQL, in a session that has backslash escapes.
func Literal(text string) string { return string(syntax.AppendString(nil, text)) }

// String returns the type as it is written in SQL.
func (ty Type) String() string {
	charset := ""
	if ty.Binary {
		charset = binaryCollation
	}
	sql := strings.ToUpper(types.TypeToStr(ty.Code, charset))
	switch ty.Family() {
	case SpatialFamily:
		if len(ty.Elems) > 0 {
			return strings.ToUpper(ty.Elems[0])
		}
	case MemberFamily:
		members := make([]string, len(ty.Elems))
		for i, member := range ty.Elems {
			members[i] = constant{text: member}.labelSQL()
		}
		sql += "(" + strings.Join(members, ",") + ")"
	case VectorFamily:
		return fmt.Sprintf("VECTOR(%d)", ty.Length)
	case IntegerFamily:
		sql += precision(ty.Width)
	case StringFamily, BitFamily:
		sql += fmt.Sprintf("(%d)", ty.Length)
	case DecimalFamily, FloatFamily:
		if ty.Length > 0 {
			sql += fmt.Sprintf("(%d,%d)", ty.Length, ty.Scale)
		}
	case ClockFamily:
		sql += precision(ty.Scale)
	default:
	}
	if ty.Unsigned {
		sql += " UNSIGNED"
	}
	if ty.Zerofill {
		sql += " ZEROFILL"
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
	srid := ""
	if c.Type.Family() == SpatialFamily && len(c.Type.Elems) > 1 {
		srid = "SRID " + c.Type.Elems[1]
	}
	return phrase(Quote(c.Name), c.Type.String(),
		when(c.Collation != "" && c.Collation != tableCollation, CollationSQL(c.Collation)),
		when(c.Type.Binary && c.Type.Family() == MemberFamily, CollationSQL(binaryCollation)),
		when(c.Generated != "", "GENERATED ALWAYS AS ("+c.Generated+")"),
		when(c.virtual(), "VIRTUAL"), when(c.Stored, "STORED"),
		c.Behaviour(), srid,
		when(c.AutoIncrement, "AUTO_INCREMENT"), when(c.Invisible, syntax.Invisible),
		when(c.Comment != "", "COMMENT "+Literal(c.Comment)))
}

// Behaviour returns the column's nullability, DEFAULT and ON UPDATE, as a session in UTC is to read them.
func (c Column) Behaviour() string {
	return phrase(when(!c.Nullable, "NOT NULL"),
		// Without explicit_defaults_for_timestamp a TIMESTAMP is NOT NULL unless it says otherwise.
		when(c.Nullable && c.Generated == "" && (c.Type.Code == mysql.TypeTimestamp || c.AutoIncrement), "NULL"),
		c.DefaultSQL(), when(c.OnUpdate != "", "ON UPDATE "+c.OnUpdate))
}

// DefaultSQL returns the column's DEFAULT with all its digits, or "" if it has none.
func (c Column) DefaultSQL() string {
	// A copy of the column may have been given another Default since.
	if c.ExactDefault != "" && (constant{text: c.ExactDefault}).defaultFor(c, Defaults{}) == c.Default {
		return "DEFAULT " + Literal(c.ExactDefault)
	}
	return when(c.Default != "", "DEFAULT "+c.Default)
}

func when(wanted bool, sql string) string {
	if wanted {
		return sql
	}
	return ""
}

func phrase(words ...string) string {
	return strings.Join(slices.DeleteFunc(words, func(word string) bool { return word == "" }), " ")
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
		if part.Descending {
			parts[i] += " DESC"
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
