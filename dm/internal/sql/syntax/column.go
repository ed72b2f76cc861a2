package syntax

import (
	"fmt"
	"slices"
	"strings"
)

var (
	spatialTypes = []string{
		"geometry", "point", "linestring", "polygon", "multipoint", "multilinestring", "multipolygon",
		"geometrycollection", "geomcollection",
	}
	clockFunctions = []string{"CURRENT_TIMESTAMP", "NOW", "LOCALTIME", "LOCALTIMESTAMP"}
)

// adaptColumn adapts a column's definition, which starts with its name.
func adaptColumn(ts Tokens) (Tokens, error) {
	if len(ts) < 2 {
		return ts, nil
	}
	if ts.At(1, "UUID", "INET4", "INET6", "VECTOR") {
		return nil, fmt.Errorf("column %s has the type %s, which is not supported", ts[0], strings.ToUpper(ts[1].Value))
	}
	out, rest := slices.Clone(ts[:2]), ts[2:]
	if ts.At(1, "NATIONAL", "NCHAR", "NVARCHAR") {
		for rest.At(0, "CHAR", "CHARACTER", "VARCHAR", "VARYING", "(") {
			next := rest.Next(0)
			out, rest = append(out, rest[:next]...), rest[next:]
		}
		out = append(out, words("CHARACTER SET utf8")...)
	}
	srid := ""
	for len(rest) > 0 {
		next := rest.Next(0)
		switch {
		case out.At(len(out)-1, "AFTER", "REFERENCES", "CONSTRAINT", "."):
			out = append(out, rest[:next]...)
		case rest.At(0, "VISIBLE", "INVISIBLE"):
			// Visibility changes only what SELECT * returns, and TiDB has no such attribute.
		case rest.At(0, "SRID") && len(rest) > 1:
			srid, next = " SRID "+rest[1].Value, 2
		case rest.At(0, "PERSISTENT"):
			out = append(out, words("STORED")...)
		case rest.At(0, "DEFAULT") && expressionEnd(rest) > 0:
			// The parser takes few expressions as a default, but any as a function's argument.
			next = expressionEnd(rest)
			out = slices.Concat(out, words("DEFAULT ("+defaultWrapper+"("), rest[1:next], words("))"))
		default:
			out = append(out, rest[:next]...)
		}
		rest = rest[next:]
	}
	if ts.At(1, spatialTypes...) {
		out = slices.Concat(out[:1], words("ENUM('"+mask+strings.ToUpper(ts[1].Value)+srid+"')"), out[2:])
	}
	return out, nil
}

// expressionEnd returns where the expression after a leading DEFAULT ends, or 0 if a literal or
// the current time follows. MariaDB needs no parentheses around a call or a column.
func expressionEnd(ts Tokens) int {
	switch {
	case len(ts) < 2:
		return 0
	case ts.At(1, "(") || ts[1].Kind == QuotedName:
		return ts.Next(1)
	case ts[1].Kind == Word && ts.At(2, "(") && !ts.At(1, clockFunctions...):
		return ts.Next(2)
	}
	return 0
}
