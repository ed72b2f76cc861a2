package shards

import (
	"slices"
	"strings"
)

// Orders reports whether a class's values compare with a literal as they sort in an index.
func (c Class) Orders() bool {
	return slices.Contains([]Class{Integer, Decimal, Text, Bytes, Temporal}, c)
}

// After returns the condition that some columns, in their order, sort after some literals. It is
// spelled out column by column, since MySQL uses no index for a comparison of rows.
func After(columns, literals []string) string { return lexical(columns, literals, " > ", " > ") }

// UpTo returns the opposite of After.
func UpTo(columns, literals []string) string { return lexical(columns, literals, " < ", " <= ") }

func lexical(columns, literals []string, inner, last string) string {
	if len(columns) == 1 {
		return columns[0] + last + literals[0]
	}
	return "(" + columns[0] + inner + literals[0] + " OR " + columns[0] + " = " + literals[0] + " AND " +
		lexical(columns[1:], literals[1:], inner, last) + ")"
}

// Among returns the condition that some columns hold one of the tuples of literals.
func Among(columns []string, tuples [][]string) string {
	terms := make([]string, len(tuples))
	if len(columns) == 1 {
		for i, tuple := range tuples {
			terms[i] = tuple[0]
		}
		return columns[0] + " IN (" + strings.Join(terms, ", ") + ")"
	}
	for i, tuple := range tuples {
		equalities := make([]string, len(columns))
		for j, column := range columns {
			equalities[j] = column + " = " + tuple[j]
		}
		terms[i] = strings.Join(equalities, " AND ")
	}
	return "(" + strings.Join(terms, " OR ") + ")"
}

// Where joins conditions into a clause, which is empty without any.
func Where(conditions ...string) string {
	conditions = slices.DeleteFunc(slices.Clone(conditions), func(c string) bool { return c == "" })
	if len(conditions) == 0 {
		return ""
	}
	return " WHERE " + strings.Join(conditions, " AND ")
}

// IsNumber reports whether a text can stand in SQL as a number.
func IsNumber(text string) bool {
	return text != "" && strings.Trim(strings.TrimPrefix(text, "-"), "0123456789.") == ""
}
