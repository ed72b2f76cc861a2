package apply

import (
	"fmt"
	"math"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/pingcap/tidb/pkg/parser/mysql"

	"github.com/shardmerge/dm/dm/internal/sql/row"
	"github.com/shardmerge/dm/dm/internal/sql/schema"
	"github.com/shardmerge/dm/dm/internal/sql/sqltext"
)

// family groups the column types whose values have one form.
type family uint8

const (
	binaryFamily family = iota
	textFamily
	integerFamily
	decimalFamily
	floatFamily
	bitFamily
	yearFamily
	enumFamily
	setFamily
	dateFamily
	datetimeFamily
	timeFamily
	jsonFamily
)

var families = map[byte]family{
	mysql.TypeTiny: integerFamily, mysql.TypeShort: integerFamily, mysql.TypeInt24: integerFamily,
	mysql.TypeLong: integerFamily, mysql.TypeLonglong: integerFamily, mysql.TypeNewDecimal: decimalFamily,
	mysql.TypeFloat: floatFamily, mysql.TypeDouble: floatFamily, mysql.TypeBit: bitFamily,
	mysql.TypeYear: yearFamily, mysql.TypeEnum: enumFamily, mysql.TypeSet: setFamily,
	mysql.TypeDate: dateFamily, mysql.TypeDatetime: datetimeFamily, mysql.TypeTimestamp: datetimeFamily,
	mysql.TypeDuration: timeFamily, mysql.TypeJSON: jsonFamily, mysql.TypeGeometry: binaryFamily,
}

func familyOf(c *schema.Column) family {
	if f, ok := families[c.Type.Code]; ok || c.Type.Binary {
		return f
	}
	return textFamily
}

var (
	numberShape = regexp.MustCompile(`^-?(0|[1-9]\d*)(\.\d+)?$`)
	yearShape   = regexp.MustCompile(`^(0|[12]\d{3})$`)
	timeShapes  = map[family]*regexp.Regexp{
		dateFamily:     regexp.MustCompile(`^\d{4}-\d\d-\d\d$`),
		datetimeFamily: regexp.MustCompile(`^\d{4}-\d\d-\d\d \d\d:\d\d:\d\d(\.\d+)?$`),
		timeFamily:     regexp.MustCompile(`^-?(\d\d|[1-9]\d\d):\d\d:\d\d(\.\d+)?$`),
	}
	textBytes = map[byte]int{mysql.TypeTinyBlob: 1<<8 - 1, mysql.TypeBlob: 1<<16 - 1, mysql.TypeMediumBlob: 1<<24 - 1}
)

// convert returns a value that is not NULL in the form of the target's column, or false if that
// column would silently alter it. What strict mode refuses, such as an overflow, is left to it.
//
// A number or time must keep its value. A string must read back as the same string.
func convert(v row.Value, from, to *schema.Column) (row.Value, bool) {
	family := familyOf(to)
	if family == jsonFamily || v.Kind == row.Expr {
		// A string would be parsed, and come back respelled.
		return v, family == jsonFamily && (v.Kind == row.JSON || v.Kind == row.Expr)
	}
	s, literal := v.Text, v.Kind == row.Text || v.Kind == row.Bytes || v.Kind == row.JSON
	if v.Kind == row.Text && family != binaryFamily {
		var err error
		if s, err = sqltext.Decode(s, sqltext.Charset(from)); err != nil {
			return v, false
		}
	} else if v.Kind == row.Float && family != floatFamily {
		s = plainFloat(s, from)
	}
	switch family {
	case binaryFamily:
		padded := to.Type.Code == mysql.TypeString && len(s) != to.Type.Length
		return row.Value{Kind: row.Bytes, Text: s}, !padded
	case textFamily:
		return row.Value{Kind: row.Text, Text: s}, utf8.ValidString(s) && keepsSpaces(s, to)
	case enumFamily:
		return row.Value{Kind: row.Text, Text: s}, slices.Contains(to.Type.Elems, s)
	case setFamily:
		return row.Value{Kind: row.Text, Text: s}, inOrder(s, to.Type.Elems)
	case floatFamily:
		return toFloat(v.Kind, s, literal, to.Type)
	case dateFamily, datetimeFamily, timeFamily:
		if v.Kind == row.Temporal && family == dateFamily {
			s = strings.TrimSuffix(trimFraction(s), " 00:00:00")
		} else if v.Kind == row.Temporal && family == datetimeFamily && familyOf(from) == dateFamily {
			s += " 00:00:00"
		}
		return row.Value{Kind: row.Temporal, Text: trimFraction(s)}, timeShapes[family].MatchString(s) && keepsFraction(s, literal, to.Type.Scale)
	}
	ok := numberShape.MatchString(s) && keepsFraction(s, literal, to.Type.Scale)
	if s = trimFraction(s); s == "-0" {
		s, ok = "0", ok && !literal
	}
	switch family {
	case bitFamily:
		ok = ok && !literal && s[0] != '-' && (len(s) < 20 || len(s) == 20 && s <= "18446744073709551615")
	case yearFamily:
		ok = ok && yearShape.MatchString(s) && (s != "0" || !literal)
	}
	return row.Value{Kind: row.Number, Text: s}, ok
}

// plainFloat returns the digits that the source's column shows for the value, without an exponent.
func plainFloat(s string, from *schema.Column) string {
	f, err := strconv.ParseFloat(s, 64)
	if err != nil {
		return s
	}
	if from.Type.Code == mysql.TypeFloat {
		return strconv.FormatFloat(f, 'f', -1, 32)
	}
	return strconv.FormatFloat(f, 'f', -1, 64)
}

// keepsFraction reports whether a column of that scale holds the fraction, or prints it, if literal.
func keepsFraction(s string, literal bool, scale int) bool {
	_, fraction, _ := strings.Cut(s, ".")
	if literal {
		return len(fraction) == scale
	}
	return len(strings.TrimRight(fraction, "0")) <= scale
}

// keepsSpaces reports whether the column keeps the spaces that end s. Even strict mode drops them
// from a CHAR, and from any string that is too long only by them.
func keepsSpaces(s string, to *schema.Column) bool {
	if strings.TrimRight(s, " \t\n\r") == s {
		return true
	}
	switch to.Type.Code {
	case mysql.TypeString:
		return !strings.HasSuffix(s, " ") && utf8.RuneCountInString(s) <= to.Type.Length
	case mysql.TypeVarchar, mysql.TypeVarString:
		return utf8.RuneCountInString(s) <= to.Type.Length
	}
	size := len(s)
	if !strings.HasPrefix(to.Collation, "utf8") && !strings.HasPrefix(to.Collation, "latin") {
		size = utf8.UTFMax * utf8.RuneCountInString(s)
	}
	limit, limited := textBytes[to.Type.Code]
	return !limited || size <= limit
}

// inOrder reports whether s lists labels of the SET in the order in which it prints them.
func inOrder(s string, labels []string) bool {
	if s == "" {
		return true
	}
	for label := range strings.SplitSeq(s, ",") {
		at := slices.Index(labels, label)
		if at < 0 {
			return false
		}
		labels = labels[at+1:]
	}
	return true
}

func toFloat(kind row.Kind, s string, literal bool, to schema.Type) (row.Value, bool) {
	f, err := strconv.ParseFloat(s, 64)
	if err != nil || math.IsNaN(f) || math.IsInf(f, 0) {
		return row.Value{}, false
	}
	bits := 64
	if to.Code == mysql.TypeFloat {
		bits = 32
	}
	ok := bits == 64 || float64(float32(f)) == f
	shown := strconv.FormatFloat(f, 'f', -1, 64)
	if literal {
		ok = ok && shown == s
	} else if kind != row.Float {
		ok = ok && shown == trimFraction(s)
	}
	if to.Length > 0 {
		// FLOAT(M,D) rounds to D digits.
		ok = ok && keepsFraction(strconv.FormatFloat(f, 'f', -1, bits), literal, to.Scale)
	}
	return row.Value{Kind: row.Float, Text: fmt.Sprint(f)}, ok
}
