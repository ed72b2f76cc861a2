package image

import (
	"cmp"
	"fmt"
	"strings"

	"github.com/go-mysql-org/go-mysql/mysql"

	"github.com/shardmerge/dm/dm/internal/sql/row"
	"github.com/shardmerge/dm/dm/internal/sql/schema"
	"github.com/shardmerge/dm/dm/internal/sql/sqltext"
	"github.com/shardmerge/dm/dm/internal/sql/syntax"
)

// match fills in what only the schema knows, or says how the table map contradicts it.
//
// The schema may be wider than the stored column, as a merged table's is: sizes always come from
// the binlog. It may not be narrower, since the writer trusts it to know which values fit.
func (f *field) match(c schema.Column, mariaDB bool) (problem string) {
	if f.name != "" && !strings.EqualFold(f.name, c.Name) {
		return "stands where the binlog has " + schema.Quote(f.name)
	}
	stored, declared := families[f.code], families[c.Type.Code]
	switch {
	case stored == integers && (declared == integers || declared == decimals):
		problem = f.matchSize(c)
		switch {
		case f.sign != signUnknown:
		case c.Type.Unsigned:
			f.sign = unsigned
		case c.Type.Code == f.code:
			f.sign = signed
		}
		return problem
	case (stored == shapes || stored == vectors) && (declared == stored || c.Type.Binary):
		f.kind = row.Bytes
	case stored == texts && declared == documents && mariaDB:
		f.kind = row.JSON // MariaDB stores JSON as text
	case stored != declared:
		return fmt.Sprintf("is %s in the binlog, and %s in the schema", stored, declared)
	case stored == texts:
		return cmp.Or(f.matchCharset(c), f.matchLength(c))
	case stored == enums || stored == sets:
		return f.matchLabels(c)
	case c.Type.Scale > 0 && isOldTemporal(f.code):
		return "has fractions of a second in the format of MariaDB 5.3, which ALTER TABLE ... FORCE replaces"
	default:
		return f.matchSize(c)
	}
	return ""
}

// matchSize holds a number or a time against the schema's type, which stands in for all that the
// table map leaves out.
func (f *field) matchSize(c schema.Column) (problem string) {
	stored := c.Type
	switch families[f.code] {
	case integers:
		stored = schema.Type{Code: f.code, Unsigned: c.Type.Unsigned}
	case decimals:
		stored.Length, stored.Scale = f.width, f.scale
	case floats:
		stored.Code = f.code
	case bitFields:
		stored.Length = f.length
	case times, datetimes, timestamps:
		stored.Scale = f.scale
	default:
		return ""
	}
	if f.sign != signUnknown {
		stored.Unsigned = f.sign == unsigned
	}
	if schema.Holds(c, schema.Column{Type: stored}) {
		return ""
	}
	return fmt.Sprintf("is %s in the binlog, and %s in the schema", stored, c.Type)
}

func (f *field) matchCharset(c schema.Column) (problem string) {
	stored := charset(f.collation)
	if c.Type.Binary {
		f.kind = row.Bytes
		f.padded = f.code == mysql.MYSQL_TYPE_STRING && (stored == "" || stored == "binary")
		if c.Type.Code == mysql.MYSQL_TYPE_STRING && (!f.padded || f.length != c.Type.Length) {
			return fmt.Sprintf("is BINARY(%d) in the schema and not in the binlog, so its padding differs", c.Type.Length)
		}
		return ""
	}
	f.kind = row.Text
	declared := charset(c.Collation)
	switch {
	case declared == "" || stored == declared:
	case stored == "":
		// Without a name, the length in bytes may still show that the characters have another size.
		f.asciiOnly = f.length%charWidth(c.Collation) != 0 && (declared != "utf8" || f.length%charWidth("utf8") != 0)
	case isWide(stored) || isWide(declared):
		return fmt.Sprintf("is in %s in the binlog, and in %s in the schema", stored, declared)
	default:
		f.asciiOnly = true
	}
	return ""
}

// blobCodes gives the type of a TEXT or BLOB by the size of its length.
var blobCodes = map[int]byte{
	1: mysql.MYSQL_TYPE_TINY_BLOB, 2: mysql.MYSQL_TYPE_BLOB, 3: mysql.MYSQL_TYPE_MEDIUM_BLOB, 4: mysql.MYSQL_TYPE_LONG_BLOB,
}

func (f *field) matchLength(c schema.Column) (problem string) {
	stored := schema.Column{Collation: c.Collation, Type: schema.Type{Code: f.code, Length: f.length, Binary: c.Type.Binary}}
	if f.code == mysql.MYSQL_TYPE_BLOB {
		stored.Type.Code, stored.Type.Length = cmp.Or(blobCodes[f.width], mysql.MYSQL_TYPE_LONG_BLOB), 0
	} else if !c.Type.Binary {
		stored.Type.Length /= charWidth(cmp.Or(f.collation, c.Collation))
	}
	if schema.Holds(c, stored) {
		return ""
	}
	return fmt.Sprintf("is %s in the binlog, and %s in the schema", stored.Type, c.Type)
}

// matchLabels wants each label that the binlog lists at the same number in the schema.
func (f *field) matchLabels(c schema.Column) (problem string) {
	for i, label := range f.labels {
		if set := schema.Charset(f.collation); set != "binary" {
			var err error
			if label, err = sqltext.Decode(label, set); err != nil {
				continue
			}
		}
		if i >= len(c.Type.Elems) || strings.TrimRight(c.Type.Elems[i], " ") != strings.TrimRight(label, " ") {
			return fmt.Sprintf("has %q as label %d in the binlog, and is %s in the schema", label, i+1, c.Type)
		}
	}
	f.labels = c.Type.Elems
	return ""
}

func charWidth(collation string) int { return syntax.LookupCharset(schema.Charset(collation)).Width }

// charset names a collation's encoding. All the variants of UTF-8 are one.
func charset(collation string) string { return strings.TrimSuffix(schema.Charset(collation), "mb4") }

// isWide reports whether a character set spends several bytes even on ASCII.
func isWide(charset string) bool {
	return charset == "ucs2" || charset == "utf16" || charset == "utf16le" || charset == "utf32"
}
