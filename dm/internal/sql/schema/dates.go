package schema

import (
	"strings"

	"github.com/pingcap/tidb/pkg/parser/mysql"
)

// InvalidDates is a set of the kinds of date that only some SQL modes allow. Its number is a stored format.
type InvalidDates uint8

// The kinds of invalid date. The zero date is none of them.
const (
	// ZeroInDate is like 2021-00-00.
	ZeroInDate InvalidDates = 1 << iota
	// NoSuchDay is like 2021-02-30.
	NoSuchDay
)

// Zeroes returns the dates for which the session stores zero, instead of keeping or refusing them.
func (d Defaults) Zeroes() (dates InvalidDates) {
	if d.lax() && d.SQLMode&uint64(mysql.ModeNoZeroInDate) != 0 {
		dates |= ZeroInDate
	}
	if d.lax() && d.SQLMode&uint64(mysql.ModeAllowInvalidDates) == 0 {
		dates |= NoSuchDay
	}
	return dates
}

// DateColumns returns the names of the columns that can be given an invalid date.
func (t *Table) DateColumns() (names []string) {
	for _, c := range t.Columns {
		if c.Generated == "" && (c.Type.Code == mysql.TypeDate || c.Type.Code == mysql.TypeDatetime) {
			names = append(names, c.Name)
		}
	}
	return names
}

// In returns the condition that a row of a table has one of the dates. It goes by their text, since the
// servers' date functions do not agree on them.
func (dates InvalidDates) In(t *Table) string {
	var patterns []string
	if dates&ZeroInDate != 0 {
		patterns = append(patterns, "[1-9].*-00|-00.*[1-9]")
	}
	if dates&NoSuchDay != 0 {
		const noLeapYear = "(([02468][^048]|[13579][^26])(00)?|0000)"
		patterns = append(patterns, "-02-3|-(04|06|09|11)-31|"+noLeapYear+"-02-29")
	}
	terms := []string{"FALSE"}
	for _, name := range t.DateColumns() {
		terms = append(terms, "CAST("+Quote(name)+" AS CHAR) REGEXP "+Literal(strings.Join(patterns, "|")))
	}
	return strings.Join(terms, " OR ")
}
