// Package condition evaluates the part of MySQL's expression language that an expression filter
// may use, on TiDB's value types.
//
// TiDB's own evaluator is not used because only its planner can build an expression from SQL. The
// planner would bring some 750 more packages into the worker and the master, cloud storage clients
// among them: 25 MB of machine code, going by tidb-server's symbols.
package condition

import (
	"strings"
	"time"

	"github.com/pingcap/tidb/pkg/parser"
	"github.com/pingcap/tidb/pkg/parser/ast"
	"github.com/pingcap/tidb/pkg/parser/format"
	"github.com/pingcap/tidb/pkg/parser/mysql"
	"github.com/pingcap/tidb/pkg/types"
	driver "github.com/pingcap/tidb/pkg/types/parser_driver"

	"github.com/shardmerge/dm/dm/internal/base/dmerr"
	"github.com/shardmerge/dm/dm/internal/sql/row"
	"github.com/shardmerge/dm/dm/internal/sql/schema"
)

// MaxLength counts the bytes of one expression.
const MaxLength = 64 << 10

// Condition is an expression over the columns of one table.
type Condition struct{ root term }

// term computes one node of an expression.
type term func(scope) (value, error)

// scope is what an expression is evaluated on: a row, and the time of its change.
type scope struct {
	row row.Row
	now time.Time
}

// Check reports whether text is an expression that Compile takes, given suitable columns.
func Check(text string) error {
	_, err := Compile(text, nil, time.UTC)
	return err
}

// CheckSyntax reports whether text is one expression, for a server to evaluate.
func CheckSyntax(text string) error {
	_, err := parse(text)
	return err
}

// Compile binds an expression to a table. TIMESTAMP columns and the time are read in zone.
func Compile(text string, table *schema.Table, zone *time.Location) (*Condition, error) {
	expr, err := parse(text)
	if err != nil {
		return nil, err
	}
	root, err := compiler{table, zone}.compile(expr)
	return &Condition{root}, err
}

func parse(text string) (ast.ExprNode, error) {
	if len(text) > MaxLength {
		return nil, dmerr.BadConfig.New("an expression is longer than the limit of %d KiB", MaxLength>>10).Fix("Split it into several filters.")
	}
	const prefix = "SELECT "
	statement, err := parser.New().ParseOneStmt(prefix+text, "utf8mb4", literalCollation)
	if query, ok := statement.(*ast.SelectStmt); err == nil && ok && len(query.Fields.Fields) == 1 {
		// The texts differ if anything, such as an alias or FROM, follows the expression.
		if expr := query.Fields.Fields[0].Expr; expr != nil && restore(query) == prefix+restore(expr) {
			return expr, nil
		}
	}
	return nil, dmerr.BadConfig.New("%q is not an SQL expression", text).Fix("Write a condition as it would follow WHERE, such as \"id %% 2 = 0\".")
}

// Holds reports whether the expression is true of a row, at a time that NOW() returns. NULL is not true.
func (c *Condition) Holds(r row.Row, now time.Time) (bool, error) {
	v, err := c.root(scope{r, now})
	return err == nil && v.kind != null && v.isTrue(), err
}

func restore(node ast.Node) string {
	var text strings.Builder
	if err := node.Restore(format.NewRestoreCtx(format.DefaultRestoreFlags|format.RestoreStringWithoutDefaultCharset, &text)); err != nil {
		return node.Text()
	}
	return text.String()
}

func unsupported(what string) error {
	return dmerr.Unsupported.New("%s is not supported in an expression filter", what).
		Fix("Use comparisons, AND, OR, XOR, NOT, arithmetic, IN, BETWEEN, LIKE, IS NULL and the functions %s.", functionNames())
}

// compiler has no table when it only checks.
type compiler struct {
	table *schema.Table
	zone  *time.Location
}

func (c compiler) compile(node ast.ExprNode) (term, error) {
	switch n := node.(type) {
	case *ast.ParenthesesExpr:
		return c.compile(n.Expr)
	case *driver.ValueExpr:
		v, ok := literal(n)
		if !ok {
			return nil, unsupported("the literal " + restore(n))
		}
		return func(scope) (value, error) { return v, nil }, nil
	case *ast.ColumnNameExpr:
		return c.column(n.Name.Name.O)
	case *ast.IsNullExpr:
		return c.isNull(n)
	case *ast.IsTruthExpr:
		return c.apply(func(v []value) (value, error) {
			return boolean((v[0].kind != null && v[0].isTrue() == (n.True != 0)) != n.Not), nil
		}, n.Expr)
	case *ast.UnaryOperationExpr:
		if op, ok := unary[n.Op]; ok {
			return c.apply(op, n.V)
		}
	case *ast.BinaryOperationExpr:
		if op, ok := binary[n.Op]; ok {
			return c.apply(op, n.L, n.R)
		}
	case *ast.BetweenExpr:
		return c.apply(negated(n.Not, between), n.Expr, n.Left, n.Right)
	case *ast.PatternInExpr:
		if n.Sel == nil {
			return c.apply(negated(n.Not, in), append([]ast.ExprNode{n.Expr}, n.List...)...)
		}
	case *ast.PatternLikeOrIlikeExpr:
		if n.IsLike {
			return c.apply(negated(n.Not, strict(like(n.Escape))), n.Expr, n.Pattern)
		}
	case *ast.FuncCallExpr:
		return c.call(n)
	}
	return nil, unsupported(restore(node))
}

func (c compiler) call(n *ast.FuncCallExpr) (term, error) {
	name := n.FnName.L
	f, known := functions[name]
	switch clock := clocks[name]; {
	case n.Schema.L != "" || !known && clock == nil && directions[name] == 0:
		return nil, unsupported("the function " + strings.ToUpper(name))
	case directions[name] != 0:
		return c.shift(n, directions[name])
	case clock != nil && len(n.Args) == 0:
		return func(s scope) (value, error) { return clock(s.now.In(c.zone)), nil }, nil
	case clock != nil || len(n.Args) <= f.required || len(n.Args) > 1+f.required+f.optional:
		return nil, unsupported("the number of arguments in " + restore(n))
	}
	for i, argument := range n.Args {
		if given, ok := argument.(*driver.ValueExpr); ok && f.firstPath > 0 && i >= f.firstPath && given.Kind() == types.KindString {
			if _, err := parsePath(given.GetString()); err != nil {
				return nil, dmerr.BadConfig.New("%v", err).Fix("Write it as '$.key' or '$[0]'.")
			}
		}
	}
	return c.apply(strict(f.call), n.Args...)
}

// operation computes a value from those of its operands.
type operation func([]value) (value, error)

func (c compiler) apply(op operation, operands ...ast.ExprNode) (term, error) {
	terms := make([]term, len(operands))
	for i, operand := range operands {
		var err error
		if terms[i], err = c.compile(operand); err != nil {
			return nil, err
		}
	}
	return func(r scope) (value, error) {
		values := make([]value, len(terms))
		for i, t := range terms {
			var err error
			if values[i], err = t(r); err != nil {
				return value{}, err
			}
		}
		return op(values)
	}, nil
}

// isNull needs no value, so it takes a column of any type.
func (c compiler) isNull(n *ast.IsNullExpr) (term, error) {
	if column, ok := n.Expr.(*ast.ColumnNameExpr); ok && c.table != nil {
		i, err := c.position(column.Name.Name.O)
		return func(r scope) (value, error) { return boolean((r.row[i].Kind == row.Null) != n.Not), nil }, err
	}
	return c.apply(func(v []value) (value, error) { return boolean((v[0].kind == null) != n.Not), nil }, n.Expr)
}

func literal(n *driver.ValueExpr) (value, bool) {
	switch n.Kind() {
	case types.KindNull:
		return value{}, true
	case types.KindInt64:
		v := integer(n.GetInt64())
		v.truth = mysql.HasIsBooleanFlag(n.Type.GetFlag())
		return v, true
	case types.KindUint64:
		return value{kind: exact, number: types.NewDecFromUint(n.GetUint64())}, true
	case types.KindMysqlDecimal:
		return value{kind: exact, number: n.GetMysqlDecimal()}, true
	case types.KindFloat64:
		return value{kind: approximate, float: n.GetFloat64()}, true
	case types.KindBinaryLiteral:
		// 0x61 and b'1100001' are a number beside a number, and text beside text.
		v := value{kind: text, text: n.GetString()}
		if number, err := n.GetBinaryLiteral().ToInt(lenient); err == nil {
			v.number = types.NewDecFromUint(number)
		}
		return v, true
	case types.KindString:
		return value{kind: text, text: n.GetString()}, n.Type.GetCharset() == "utf8mb4"
	default:
		return value{}, false
	}
}
