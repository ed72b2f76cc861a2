package condition

import (
	"cmp"
	"fmt"
	"math"
	"strconv"
	"strings"

	"github.com/pingcap/tidb/pkg/types"
)

type kind uint8

const (
	null kind = iota
	exact
	approximate
	text
	datetime
	duration
	json
)

type value struct {
	kind kind
	// number is an exact value. Beside text, it is what an ENUM, SET or hexadecimal literal counts as.
	number *types.MyDecimal
	float  float64
	text   string
	// collation is that of the column which text comes from, and nil for a literal.
	collation *collation
	time      types.Time
	duration  types.Duration
	json      types.BinaryJSON
	// truth marks the literals TRUE and FALSE.
	truth bool
}

// lenient reads zero and impossible dates, which an upstream can hold.
var lenient = types.DefaultStmtNoWarningContext.WithFlags(
	types.StrictFlags.WithIgnoreZeroInDate(true).WithIgnoreZeroDateErr(true).WithIgnoreInvalidDateErr(true))

func integer(n int64) value { return value{kind: exact, number: types.NewDecFromInt(n)} }

func boolean(b bool) value {
	if b {
		return integer(1)
	}
	return integer(0)
}

// decimal returns the value as an exact number, or nil if MySQL computes with it as a double.
func (v value) decimal() *types.MyDecimal {
	switch v.kind {
	case exact, text:
		return v.number
	case datetime:
		return v.time.ToNumber()
	case duration:
		return v.duration.ToNumber()
	default:
		return nil
	}
}

func (v value) double() float64 {
	number := v.decimal()
	switch {
	case number != nil:
		f, _ := strconv.ParseFloat(string(number.ToString()), 64)
		return f
	case v.kind == json:
		return documentNumber(v.json)
	case v.kind == text:
		// Like MySQL, this reads the number that the text begins with, and gives 0 for none.
		f, _ := types.StrToFloat(lenient.WithFlags(lenient.Flags().WithIgnoreTruncateErr(true)), v.text, false)
		return f
	default:
		return v.float
	}
}

func (v value) isTrue() bool {
	if v.kind == exact {
		return !v.number.IsZero()
	}
	return v.double() != 0
}

func (v value) String() string {
	switch v.kind {
	case exact:
		return v.number.String()
	case approximate:
		if size := math.Abs(v.float); size >= 1e15 || size != 0 && size < 1e-15 {
			return strings.Replace(strconv.FormatFloat(v.float, 'e', -1, 64), "e+", "e", 1)
		}
		return strconv.FormatFloat(v.float, 'f', -1, 64)
	case datetime:
		return v.time.String()
	case duration:
		return v.duration.String()
	case json:
		return v.json.String()
	default:
		return v.text
	}
}

func (v value) asTime() (types.Time, error) {
	if v.kind == datetime {
		return v.time, nil
	}
	parse := types.ParseTime
	if v.kind != text {
		parse = types.ParseTimeFromFloatString
	}
	t, err := parse(lenient, v.String(), typeDatetime, types.MaxFsp)
	if err != nil || v.kind == duration {
		return t, fmt.Errorf("%q is not a date", v)
	}
	return t, nil
}

func (v value) asDuration() (types.Duration, error) {
	d, _, err := types.ParseDuration(lenient, v.String(), types.MaxFsp)
	if err != nil {
		return d, fmt.Errorf("%q is not a time", v)
	}
	return d, nil
}

// compare orders two values that are not NULL, in the type that MySQL would convert them to.
func compare(a, b value) (int, error) {
	switch {
	case a.kind == json || b.kind == json:
		return compareDocuments(a, b), nil
	case a.kind == datetime || b.kind == datetime:
		x, errA := a.asTime()
		y, errB := b.asTime()
		return x.Compare(y), cmp.Or(errA, errB)
	case a.kind == duration || b.kind == duration:
		x, errA := a.asDuration()
		y, errB := b.asDuration()
		return x.Compare(y), cmp.Or(errA, errB)
	case a.kind == text && b.kind == text:
		c, err := commonCollation(a, b)
		if err != nil {
			return 0, err
		}
		return c.Compare(c.fold(a.text), c.fold(b.text)), nil
	}
	if x, y := a.comparable(), b.comparable(); x != nil && y != nil {
		return x.Compare(y), nil
	}
	return cmp.Compare(a.double(), b.double()), nil
}

// comparable is decimal, and also reads a quoted number, which a double could round.
func (v value) comparable() *types.MyDecimal {
	if v.kind == text && v.collation == nil && v.number == nil {
		if number := new(types.MyDecimal); v.text != "" && strings.Trim(v.text, "-.0123456789") == "" && number.FromString([]byte(v.text)) == nil {
			return number
		}
	}
	return v.decimal()
}
