package syntax

import (
	"fmt"
	"slices"
	"strings"
)

var (
	// maskedTypes are the types that the parser lacks.
	maskedTypes = []string{
		"geometry", "point", "linestring", "polygon", "multipoint", "multilinestring", "multipolygon",
		"geometrycollection", "geomcollection", "vector",
	}
	clockFunctions = []string{"CURRENT_TIMESTAMP", "NOW", "LOCALTIME", "LOCALTIMESTAMP"}
	// charsetWords are the attributes that stand for a character set.
	charsetWords = map[string]string{"ASCII": "latin1", "UNICODE": "ucs2", "BYTE": "binary"}
	// oracleTypes are what MariaDB makes of some types' names in its ORACLE mode.
	oracleTypes = map[string]string{"DATE": "DATETIME", "VARCHAR2": "VARCHAR", "NUMBER": "DOUBLE", "NUMBER(": "DECIMAL",
		"RAW(": "VARBINARY", "VARCHAR2(": "VARCHAR", "CLOB": "LONGTEXT", "BLOB": "LONGBLOB"}
)

// column adapts a column's definition, which starts with its name.
func (a adapter) column(ts Tokens) (Tokens, error) {
	if len(ts) < 2 {
		return ts, nil
	}
	if ts.At(1, "UUID", "INET4", "INET6") {
		return nil, fmt.Errorf("column %s has the type %s, which is not supported", ts[0], strings.ToUpper(ts[1].Value))
	}
	name, rest := ts[0], ts[2:]
	if name.Kind == Word {
		name.Kind = QuotedName
	}
	kind := a.typeName(ts[1:])
	if ts.At(1, "NATIONAL", "NCHAR", "NVARCHAR") {
		for rest.At(0, "CHAR", "CHARACTER", "VARCHAR", "VARYING", "(") {
			next := rest.Next(0)
			kind, rest = append(kind, rest[:next]...), rest[next:]
		}
		kind = append(kind, words("CHARACTER SET utf8")...)
	}
	if !ts.At(1, maskedTypes...) {
		attributes, _ := adaptAttributes(rest)
		return slices.Concat(Tokens{name}, kind, attributes), nil
	}
	written := strings.ToUpper(ts[1].Value)
	if rest.At(0, "(") {
		written, rest = written+rest[:rest.Next(0)].String(), rest[rest.Next(0):]
	}
	attributes, srid := adaptAttributes(rest)
	return slices.Concat(Tokens{name}, words("ENUM("), Tokens{maskText(written + srid)}, words(")"), attributes), nil
}

// typeName returns the first word of the type that ts starts with, in MySQL's meaning.
func (a adapter) typeName(ts Tokens) Tokens {
	word := strings.ToUpper(ts[0].Value)
	if ts.At(1, "(") {
		word += "("
	}
	switch mariaDB := a.mode&MariaDB != 0; {
	case mariaDB && word == "JSON":
		return words("LONGTEXT CHARACTER SET utf8mb4 COLLATE utf8mb4_bin")
	case mariaDB && a.mode&modeOracle != 0 && oracleTypes[word] != "":
		return words(oracleTypes[word])
	case a.mode&modeMaxDB != 0 && ts.At(0, "TIMESTAMP"):
		return words("DATETIME")
	}
	return slices.Clone(ts[:1])
}

// adaptAttributes adapts what follows the first word of a column's type. An SRID is returned apart.
func adaptAttributes(ts Tokens) (out Tokens, srid string) {
	for len(ts) > 0 {
		next, charset := ts.Next(0), charsetWords[strings.ToUpper(ts[0].Value)]
		switch {
		case out.At(len(out)-1, "AFTER", "REFERENCES", "CONSTRAINT", "SET", "CHARSET", "COLLATE", ".") && !ts.At(0, "DEFAULT"):
			out = append(out, ts[:next]...)
		case ts.Take("VISIBLE", "NOT SECONDARY", "WITHOUT SYSTEM VERSIONING"), takeHint(&ts):
			continue
		case ts.At(0, "COLUMN_FORMAT", "STORAGE") && len(ts) > 1:
			next = 2
		case ts.At(0, "COMPRESSED"):
			// MariaDB's rows come without it.
		case ts.At(0, "INVISIBLE"):
			out = append(out, words("COMMENT")[0], maskText(Invisible))
		case ts.At(0, "SRID") && len(ts) > 1:
			srid, next = " SRID "+ts[1].Value, 2
		case ts.At(0, "PERSISTENT"):
			out = append(out, words("STORED")...)
		case charset != "" && ts[0].Kind == Word:
			out = append(out, words("CHARACTER SET "+charset)...)
		case ts.At(0, "DEFAULT") && !ts.At(1, clockFunctions...) && ts.ExpressionEnd() > 0:
			next = ts.ExpressionEnd()
			out = append(out, wrapDefault(ts[1:next])...)
		default:
			out = append(out, ts[:next]...)
		}
		ts = ts[next:]
	}
	return out, srid
}

// takeHint removes a leading attribute of a column or an index that is meant for a storage engine.
func takeHint(ts *Tokens) bool {
	if ts.At(0, "COMMENT", "COLLATE", "DEFAULT", ",") || !ts.At(1, "=") && !ts.At(0, "ENGINE_ATTRIBUTE", "SECONDARY_ENGINE_ATTRIBUTE") {
		return false
	}
	_, taken := ts.TakeOption()
	return taken
}

// wrapDefault is for an expression. The parser takes few as a default, but any as a function's argument.
func wrapDefault(expression Tokens) Tokens {
	return slices.Concat(words("DEFAULT ("+defaultWrapper+"("), expression, words("))"))
}

// ExpressionEnd returns where the expression after a leading DEFAULT ends, or 0 if a plain literal
// follows. MariaDB needs no parentheses around a call, a column or a sequence's next value.
func (ts Tokens) ExpressionEnd() int {
	if len(ts) < 2 {
		return 0
	}
	switch rest := ts[1:]; {
	case rest.At(0, "(") || rest[0].Kind == QuotedName:
		return ts.Next(1)
	case rest[0].Kind != Word:
	case rest.At(1, "("):
		return ts.Next(2)
	case rest.At(0, "DATE", "TIME", "TIMESTAMP") && len(rest) > 1 && rest[1].Kind == Text:
		return 3
	case rest.Take("NEXT VALUE FOR"):
		rest.TakeName()
		return len(ts) - len(rest)
	case !rest.At(0, "NULL", "TRUE", "FALSE", "VALUE", "ON", "_binary", "X", "B") && !strings.ContainsAny(rest[0].Value[:1], "0123456789_"):
		return 2
	}
	return 0
}
