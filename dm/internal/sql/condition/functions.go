package condition

import (
	"maps"
	"math"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/pingcap/tidb/pkg/parser/mysql"
	"github.com/pingcap/tidb/pkg/types"
)

// function is NULL if any of its arguments is.
type function struct {
	call operation
	// required and optional count the arguments after the first.
	required, optional int
	// firstPath, unless zero, is the argument from which on they are JSON paths.
	firstPath int
}

const many = 1 << 16

var functions = map[string]function{
	"abs":           {call: absolute},
	"sqrt":          {call: squareRoot},
	"concat":        {call: concat, optional: many},
	"json_extract":  {call: extract, required: 1, optional: many, firstPath: 1},
	"json_unquote":  {call: unquote},
	"json_length":   {call: documentLength, optional: 1, firstPath: 1},
	"json_contains": {call: contains, required: 1, optional: 1, firstPath: 2},
	"lower":         {call: recase(strings.ToLower)},
	"upper":         {call: recase(strings.ToUpper)},
	"length":        {call: byteLength},
	"char_length":   {call: charLength},
	"year":          {call: ofDate(func(t types.Time) value { return integer(int64(t.Year())) })},
	"month":         {call: ofDate(func(t types.Time) value { return integer(int64(t.Month())) })},
	"day":           {call: ofDate(func(t types.Time) value { return integer(int64(t.Day())) })},
	"date": {call: ofDate(func(t types.Time) value {
		return value{kind: datetime, time: types.NewTime(types.FromDate(t.Year(), t.Month(), t.Day(), 0, 0, 0, 0), mysql.TypeDate, 0)}
	})},
}

func functionNames() string {
	return strings.ToUpper(strings.Join(slices.Sorted(maps.Keys(functions)), ", ")) + ", NOW, CURDATE and DATE_ADD"
}

func absolute(v []value) (value, error) {
	if v[0].double() < 0 {
		return negative(v)
	}
	return minus([]value{v[0], integer(0)})
}

func squareRoot(v []value) (value, error) {
	if v[0].double() < 0 {
		return value{}, nil
	}
	return value{kind: approximate, float: math.Sqrt(v[0].double())}, nil
}

func concat(v []value) (value, error) {
	var joined strings.Builder
	for _, part := range v {
		joined.WriteString(part.String())
	}
	result := value{kind: text, text: joined.String()}
	if !slices.ContainsFunc(v, func(part value) bool { return part.collation != nil }) {
		return result, nil
	}
	var err error
	result.collation, err = commonCollation(v...)
	return result, err
}

func recase(change func(string) string) operation {
	return func(v []value) (value, error) {
		result := value{kind: text, text: v[0].String(), collation: v[0].collation}
		if !result.collation.binary() {
			result.text = change(result.text)
		}
		return result, nil
	}
}

func byteLength(v []value) (value, error) {
	if c := v[0].collation; c != nil && c.latin1 {
		return charLength(v)
	}
	return integer(int64(len(v[0].String()))), nil
}

func charLength(v []value) (value, error) {
	if v[0].collation.binary() {
		return integer(int64(len(v[0].text))), nil
	}
	return integer(int64(utf8.RuneCountInString(v[0].String()))), nil
}

// ofDate applies part to a date, and is NULL for anything that is not one.
func ofDate(part func(types.Time) value) operation {
	return func(v []value) (value, error) {
		if t, err := v[0].asTime(); err == nil {
			return part(t), nil
		}
		return value{}, nil
	}
}
