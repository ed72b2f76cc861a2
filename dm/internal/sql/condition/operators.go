package condition

import (
	"cmp"
	"errors"
	"math"
	"slices"

	"github.com/pingcap/tidb/pkg/parser/opcode"
	"github.com/pingcap/tidb/pkg/types"
)

var unary = map[opcode.Op]operation{
	opcode.Not:   not,
	opcode.Not2:  not,
	opcode.Plus:  func(v []value) (value, error) { return v[0], nil },
	opcode.Minus: strict(negative),
}

var (
	equal   = comparison(func(order int) bool { return order == 0 })
	atLeast = comparison(func(order int) bool { return order >= 0 })
	atMost  = comparison(func(order int) bool { return order <= 0 })
	and     = logic(false)
	or      = logic(true)
	not     = strict(func(v []value) (value, error) { return boolean(!v[0].isTrue()), nil })
	minus   = arithmetic(types.DecimalSub, func(a, b float64) float64 { return a - b })
)

var binary = map[opcode.Op]operation{
	opcode.EQ:       equal,
	opcode.NE:       negated(true, equal),
	opcode.GE:       atLeast,
	opcode.LT:       negated(true, atLeast),
	opcode.LE:       atMost,
	opcode.GT:       negated(true, atMost),
	opcode.NullEQ:   nullSafeEqual,
	opcode.LogicAnd: and,
	opcode.LogicOr:  or,
	opcode.LogicXor: strict(func(v []value) (value, error) { return boolean(v[0].isTrue() != v[1].isTrue()), nil }),
	opcode.Plus:     arithmetic(types.DecimalAdd, func(a, b float64) float64 { return a + b }),
	opcode.Minus:    minus,
	opcode.Mul:      arithmetic(types.DecimalMul, func(a, b float64) float64 { return a * b }),
	opcode.Div:      dividing(arithmetic(divide, func(a, b float64) float64 { return a / b })),
	opcode.Mod:      dividing(arithmetic(types.DecimalMod, math.Mod)),
	opcode.IntDiv:   dividing(strict(wholeQuotient)),
}

// strict makes an operation NULL if any operand is.
func strict(op operation) operation {
	return func(operands []value) (value, error) {
		if slices.ContainsFunc(operands, func(v value) bool { return v.kind == null }) {
			return value{}, nil
		}
		return op(operands)
	}
}

func negated(negate bool, op operation) operation {
	if !negate {
		return op
	}
	return func(operands []value) (value, error) {
		v, err := op(operands)
		if err != nil {
			return v, err
		}
		return not([]value{v})
	}
}

// logic is OR if one true operand decides it, and AND if one false operand does.
func logic(decisive bool) operation {
	return func(operands []value) (value, error) {
		result := boolean(!decisive)
		for _, v := range operands {
			if v.kind == null {
				result = v
			} else if v.isTrue() == decisive {
				return boolean(decisive), nil
			}
		}
		return result, nil
	}
}

func comparison(holds func(order int) bool) operation {
	return strict(func(v []value) (value, error) {
		order, err := compare(v[0], v[1])
		return boolean(holds(order)), err
	})
}

func nullSafeEqual(v []value) (value, error) {
	if v[0].kind == null || v[1].kind == null {
		return boolean(v[0].kind == v[1].kind), nil
	}
	return equal(v)
}

func between(v []value) (value, error) {
	// One type serves both bounds: beside a number, text is a number for the other bound too.
	if v[0].kind == text && slices.ContainsFunc(v[1:], func(b value) bool { return b.kind == exact || b.kind == approximate }) {
		v[0] = value{kind: approximate, float: v[0].double()}
	}
	low, errLow := atLeast([]value{v[0], v[1]})
	high, errHigh := atMost([]value{v[0], v[2]})
	if err := cmp.Or(errLow, errHigh); err != nil {
		return value{}, err
	}
	return and([]value{low, high})
}

func in(v []value) (value, error) {
	for i := 1; i < len(v); i++ {
		var err error
		if v[i], err = equal([]value{v[0], v[i]}); err != nil {
			return value{}, err
		}
	}
	return or(v[1:])
}

func like(escape byte) operation {
	return func(v []value) (value, error) {
		c, err := commonCollation(v...)
		if err != nil {
			return value{}, err
		}
		return boolean(c.like(v[0].String(), v[1].String(), escape)), nil
	}
}

var errOutOfRange = errors.New("a number is out of range")

func arithmetic(exactly func(a, b, result *types.MyDecimal) error, roughly func(a, b float64) float64) operation {
	return strict(func(v []value) (value, error) {
		if a, b := v[0].decimal(), v[1].decimal(); a != nil && b != nil {
			result := value{kind: exact, number: new(types.MyDecimal)}
			if err := exactly(a, b, result.number); err != nil && !types.ErrTruncated.Equal(err) {
				return value{}, errOutOfRange
			}
			return result, nil
		}
		result := roughly(v[0].double(), v[1].double())
		if math.IsInf(result, 0) {
			return value{}, errOutOfRange
		}
		return value{kind: approximate, float: result}, nil
	})
}

func negative(v []value) (value, error) { return minus([]value{integer(0), v[0]}) }

// dividing makes a division by zero NULL.
func dividing(op operation) operation {
	return strict(func(v []value) (value, error) {
		if !v[1].isTrue() {
			return value{}, nil
		}
		return op(v)
	})
}

// divPrecisionIncrement is MySQL's default for the variable of that name.
const divPrecisionIncrement = 4

func divide(a, b, result *types.MyDecimal) error {
	return types.DecimalDiv(a, b, result, divPrecisionIncrement)
}

// wholeQuotient is DIV, which takes any operand as a decimal.
func wholeQuotient(v []value) (value, error) {
	var operands [2]*types.MyDecimal
	for i := range operands {
		if operands[i] = v[i].decimal(); operands[i] == nil {
			operands[i] = new(types.MyDecimal)
			if operands[i].FromFloat64(v[i].double()) != nil {
				return value{}, errOutOfRange
			}
		}
	}
	var quotient, whole types.MyDecimal
	if err := divide(operands[0], operands[1], &quotient); err != nil && !types.ErrTruncated.Equal(err) {
		return value{}, errOutOfRange
	}
	err := quotient.Round(&whole, 0, types.ModeTruncate)
	return value{kind: exact, number: &whole}, err
}
