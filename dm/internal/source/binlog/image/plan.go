package image

import (
	"fmt"
	"slices"
	"strings"

	"github.com/go-mysql-org/go-mysql/mysql"

	"github.com/shardmerge/dm/dm/internal/base/dmerr"
	"github.com/shardmerge/dm/dm/internal/sql/row"
	"github.com/shardmerge/dm/dm/internal/sql/schema"
)

// family groups the types whose values read alike. Its text names it in messages.
type family string

const (
	integers   family = "an integer"
	decimals   family = "a DECIMAL"
	floats     family = "a FLOAT or DOUBLE"
	bitFields  family = "a BIT"
	years      family = "a YEAR"
	dates      family = "a DATE"
	times      family = "a TIME"
	datetimes  family = "a DATETIME"
	timestamps family = "a TIMESTAMP"
	texts      family = "a string"
	enums      family = "an ENUM"
	sets       family = "a SET"
	documents  family = "JSON"
	shapes     family = "a geometry"
)

// families serves the binlog's type codes and the schema's, which share one numbering.
var families = [256]family{
	mysql.MYSQL_TYPE_TINY: integers, mysql.MYSQL_TYPE_SHORT: integers, mysql.MYSQL_TYPE_INT24: integers,
	mysql.MYSQL_TYPE_LONG: integers, mysql.MYSQL_TYPE_LONGLONG: integers,
	mysql.MYSQL_TYPE_NEWDECIMAL: decimals, mysql.MYSQL_TYPE_FLOAT: floats, mysql.MYSQL_TYPE_DOUBLE: floats,
	mysql.MYSQL_TYPE_BIT: bitFields, mysql.MYSQL_TYPE_YEAR: years, mysql.MYSQL_TYPE_DATE: dates,
	mysql.MYSQL_TYPE_TIME: times, mysql.MYSQL_TYPE_TIME2: times,
	mysql.MYSQL_TYPE_DATETIME: datetimes, mysql.MYSQL_TYPE_DATETIME2: datetimes,
	mysql.MYSQL_TYPE_TIMESTAMP: timestamps, mysql.MYSQL_TYPE_TIMESTAMP2: timestamps,
	mysql.MYSQL_TYPE_VARCHAR: texts, mysql.MYSQL_TYPE_VAR_STRING: texts, mysql.MYSQL_TYPE_STRING: texts,
	mysql.MYSQL_TYPE_TINY_BLOB: texts, mysql.MYSQL_TYPE_BLOB: texts,
	mysql.MYSQL_TYPE_MEDIUM_BLOB: texts, mysql.MYSQL_TYPE_LONG_BLOB: texts,
	mysql.MYSQL_TYPE_ENUM: enums, mysql.MYSQL_TYPE_SET: sets,
	mysql.MYSQL_TYPE_JSON: documents, mysql.MYSQL_TYPE_GEOMETRY: shapes,
}

// field says how to read one stored column.
type field struct {
	column
	// position is the column's place in the schema, or hidden.
	position int
	// kind, padded and asciiOnly apply to strings. asciiOnly is set where the binlog and the schema
	// name different character sets, which agree on nothing else.
	kind      row.Kind
	padded    bool
	asciiOnly bool
	labels    []string
}

const hidden = -1

// plan is a layout matched with a schema.
type plan struct {
	table  *schema.Table
	fields []field
}

func (l *Layout) plan(t *schema.Table) (*plan, error) {
	if p := l.cached.Load(); p != nil && p.table == t {
		return p, nil
	}
	if l.err != nil {
		return nil, l.err
	}
	leading := 0
	if l.generatedKey && (len(t.Columns) == 0 || !strings.EqualFold(t.Columns[0].Name, "my_row_id")) {
		leading = 1
	}
	if extra := len(l.columns) - leading - len(t.Columns); extra < 0 || extra > l.indexColumns(t) {
		return nil, l.mismatch("its rows have %d columns, and the schema has %d", len(l.columns)-leading, len(t.Columns))
	}
	p := &plan{table: t, fields: make([]field, len(l.columns))}
	for i, stored := range l.columns {
		f := &p.fields[i]
		f.column, f.position = stored, i-leading
		if f.position < 0 || f.position >= len(t.Columns) {
			f.position = hidden
		} else if problem := f.match(t.Columns[f.position], l.mariaDB); problem != "" {
			return nil, l.mismatch("column %s %s", schema.Quote(t.Columns[f.position].Name), problem)
		}
	}
	l.cached.Store(p)
	return p, nil
}

// indexColumns counts the hidden columns that t's indexes put after the visible ones: in MySQL one
// for each expression, in MariaDB a hash for each unique key that is too long for a B-tree.
func (l *Layout) indexColumns(t *schema.Table) int {
	const longestKey = 3072 / 4 // in characters of utf8mb4
	count := 0
	for _, index := range t.Indexes {
		length := 0
		for _, part := range index.Parts {
			at := slices.IndexFunc(t.Columns, func(c schema.Column) bool { return strings.EqualFold(c.Name, part.Column) })
			switch {
			case part.Expr != "":
				count++
			case part.Prefix > 0 || at < 0:
				length += part.Prefix
			case isBlob(t.Columns[at].Type.Code):
				length += longestKey + 1
			default:
				length += t.Columns[at].Type.Length
			}
		}
		if l.mariaDB && index.Kind == schema.UniqueIndex && length > longestKey {
			count++
		}
	}
	return count
}

func isBlob(code byte) bool {
	return code >= mysql.MYSQL_TYPE_TINY_BLOB && code <= mysql.MYSQL_TYPE_BLOB
}

// match fills in what only the schema knows, or says why the column cannot be read by it. The
// schema may be wider than the stored column: sizes always come from the binlog.
func (f *field) match(c schema.Column, mariaDB bool) (problem string) {
	stored, declared := families[f.code], families[c.Type.Code]
	switch {
	case stored == integers && (declared == integers || declared == decimals):
		switch {
		case f.sign != signUnknown:
		case c.Type.Unsigned:
			f.sign = unsigned
		case c.Type.Code == f.code:
			f.sign = signed
		}
	case stored == shapes && (declared == shapes || c.Type.Binary):
		f.kind = row.Bytes
	case stored == texts && declared == documents && mariaDB:
		f.kind = row.JSON // MariaDB stores JSON as text
	case stored != declared:
		return fmt.Sprintf("is %s in the binlog, and %s in the schema", stored, declared)
	case stored == texts:
		return f.matchString(c)
	case stored == enums || stored == sets:
		f.labels = c.Type.Elems
	case c.Type.Scale > 0 && isOldTemporal(f.code):
		return "has fractions of a second in the format of MariaDB 5.3, which ALTER TABLE ... FORCE replaces"
	}
	return ""
}

func (f *field) matchString(c schema.Column) (problem string) {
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
	if stored == "" || declared == "" || stored == declared {
		return ""
	}
	if isWide(stored) || isWide(declared) {
		return fmt.Sprintf("is in %s in the binlog, and in %s in the schema", stored, declared)
	}
	f.asciiOnly = true
	return ""
}

// charset names a collation's encoding. All the variants of UTF-8 are one.
func charset(collation string) string {
	name, _, _ := strings.Cut(collation, "_")
	if strings.HasPrefix(name, "utf8") {
		return "utf8"
	}
	return name
}

// isWide reports whether a character set spends several bytes even on ASCII.
func isWide(charset string) bool {
	return charset == "ucs2" || charset == "utf16" || charset == "utf16le" || charset == "utf32"
}

func (l *Layout) mismatch(format string, args ...any) error {
	return dmerr.SchemaMismatch.New("the binlog disagrees with the tracked schema of %s: %s", l.Table, fmt.Sprintf(format, args...)).
		Fix("Give the table's definition at this binlog position with `binlog-schema update`, then run resume-task.")
}
