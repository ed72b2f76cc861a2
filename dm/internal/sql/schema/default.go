package schema

import (
	"fmt"
	"math"
	"math/big"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/pingcap/tidb/pkg/parser/ast"
	"github.com/pingcap/tidb/pkg/parser/mysql"
	"github.com/pingcap/tidb/pkg/parser/opcode"

	"github.com/shardmerge/dm/dm/internal/sql/syntax"
)

// constant is a literal before it is converted to a column's type.
type constant struct {
	text string
	// number is set for a bare number, and raw for the bytes of a hexadecimal or bit literal.
	number, raw bool
}

// now returns the one spelling of the current time that a column of this type takes.
func (ty Type) now() string { return "CURRENT_TIMESTAMP" + precision(ty.Scale) }

func (ty Type) followsClock() bool {
	return ty.Code == mysql.TypeDatetime || ty.Code == mysql.TypeTimestamp
}

// defaultOf returns the normal form of a column's default.
func defaultOf(c Column, e ast.ExprNode, zone *time.Location) (string, error) {
	e = syntax.Bare(e)
	if value, ok := e.(ast.ValueExpr); ok && value.GetValue() == nil {
		return "", nil
	}
	if value, ok := constantOf(e); ok {
		return value.defaultFor(c, zone), nil
	}
	expr, err := normalExprOf(e)
	if err != nil {
		return "", err
	}
	if c.Type.followsClock() && (expr == "NOW()" || expr == fmt.Sprintf("NOW(%d)", c.Type.Scale)) {
		return c.Type.now(), nil
	}
	return "(" + expr + ")", nil
}

func constantOf(e ast.ExprNode) (constant, bool) {
	switch e := syntax.Bare(e).(type) {
	case *ast.UnaryOperationExpr:
		value, ok := constantOf(e.V)
		if e.Op == opcode.Minus {
			value.text = strings.TrimPrefix("-"+value.text, "--")
		}
		return value, ok && value.number && (e.Op == opcode.Minus || e.Op == opcode.Plus)
	case *ast.FuncCallExpr:
		if slices.Contains([]string{ast.DateLiteral, ast.TimeLiteral, ast.TimestampLiteral}, e.FnName.L) {
			return constantOf(e.Args[0])
		}
	case ast.ValueExpr:
		switch value := e.GetValue().(type) {
		case nil:
		case string:
			return constant{text: value}, true
		case ast.BinaryLiteral:
			return constant{text: value.ToString(), raw: true}, true
		default:
			return constant{text: fmt.Sprint(value), number: true}, true
		}
	}
	return constant{}, false
}

// defaultFor returns the SQL for the value that a column stores when it is given the constant.
func (v constant) defaultFor(c Column, zone *time.Location) string {
	ty := c.Type
	switch ty.family() {
	case integerFamily, decimalFamily, floatFamily:
		return Literal(v.numberFor(ty))
	case bitFamily:
		bits := new(big.Int).SetBytes([]byte(v.text))
		if v.number {
			bits.SetString(v.numberFor(Type{}), 10)
		}
		return "b'" + bits.Text(2) + "'"
	case memberFamily:
		return Literal(v.membersOf(ty))
	case stringFamily:
		if ty.Code == mysql.TypeString && ty.Binary {
			v.text = strings.TrimRight(v.text, "\x00")
		} else if ty.Code == mysql.TypeString {
			v.text = strings.TrimRight(v.text, " ")
		}
		return v.stringFor(c)
	default:
	}
	switch ty.Code {
	case mysql.TypeDate, mysql.TypeDatetime, mysql.TypeTimestamp:
		return Literal(normalDatetime(v.text, ty, zone))
	case mysql.TypeDuration:
		return Literal(normalTime(v.text, ty.Scale))
	case mysql.TypeYear:
		return Literal(normalYear(v))
	}
	// MySQL takes a default for TEXT, BLOB and JSON only as an expression.
	return "(" + v.stringFor(c) + ")"
}

// stringFor uses hexadecimal for bytes that are not text, which JSON could not store.
func (v constant) stringFor(c Column) string {
	printable := !strings.ContainsFunc(v.text, func(r rune) bool { return r < ' ' || r > '~' })
	unicode := strings.HasPrefix(c.Collation, "utf8") || !v.raw
	if printable || !c.Type.Binary && unicode && utf8.ValidString(v.text) {
		return Literal(v.text)
	}
	return fmt.Sprintf("x'%x'", v.text)
}

func (v constant) numberFor(ty Type) string {
	number := new(big.Rat)
	if v.raw {
		number.SetInt(new(big.Int).SetBytes([]byte(v.text)))
	} else if _, ok := number.SetString(strings.TrimSpace(v.text)); !ok {
		return v.text
	}
	if ty.family() == floatFamily && ty.Length == 0 {
		value, _ := number.Float64()
		if ty.Code == mysql.TypeFloat {
			// MySQL prints six digits of a FLOAT, so no more can be compared.
			value, _ = strconv.ParseFloat(strconv.FormatFloat(float64(float32(value)), 'e', 5, 64), 64)
		}
		if size := math.Abs(value); size != 0 && (size < 1e-15 || size >= 1e15) {
			return strconv.FormatFloat(value, 'e', -1, 64)
		}
		return strconv.FormatFloat(value, 'f', -1, 64)
	}
	text := number.FloatString(ty.Scale)
	if strings.Trim(text, "-0.") == "" {
		return strings.TrimPrefix(text, "-")
	}
	return text
}

// membersOf spells the value of an ENUM or SET as the type does, and in the type's order.
func (v constant) membersOf(ty Type) string {
	given := []string{strings.TrimRight(v.text, " ")}
	if ty.Code == mysql.TypeSet {
		given = strings.Split(given[0], ",")
	}
	number, _ := strconv.ParseUint(v.text, 10, 64)
	var chosen []string
	for i, member := range ty.Elems {
		named := slices.ContainsFunc(given, func(name string) bool {
			return name == member || strings.EqualFold(name, member) && !slices.Contains(ty.Elems, name)
		})
		numbered := ty.Code == mysql.TypeEnum && number == uint64(i+1) || ty.Code == mysql.TypeSet && number>>i&1 == 1
		if v.number && numbered || !v.number && named {
			chosen = append(chosen, member)
		}
	}
	if len(chosen) == 0 && !v.number {
		return v.text
	}
	return strings.Join(chosen, ",")
}
