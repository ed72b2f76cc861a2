package schema

import (
	"strings"

	"github.com/pingcap/tidb/pkg/parser/ast"
	"github.com/pingcap/tidb/pkg/parser/model"
	"github.com/pingcap/tidb/pkg/parser/mysql"
	"github.com/pingcap/tidb/pkg/parser/opcode"
	"github.com/pingcap/tidb/pkg/parser/types"

	"github.com/shardmerge/dm/dm/internal/sql/syntax"
)

// functionNames maps a function's other names to the one that the normal form uses.
var functionNames = map[string]string{
	"lcase": "lower", "ucase": "upper", "substring": "substr", "mid": "substr", "ceil": "ceiling", "power": "pow",
	"character_length": "char_length", "octet_length": "length", "day": "dayofmonth", "sha": "sha1",
	"current_timestamp": "now", "localtime": "now", "localtimestamp": "now", "curdate": "current_date",
	"curtime": "current_time", "adddate": "date_add", "subdate": "date_sub",
}

// normalExprOf leaves the tree as it is, because statements share theirs.
func normalExprOf(e ast.ExprNode) (string, error) {
	sql, err := syntax.Print(e)
	if err != nil {
		return "", err
	}
	return normalExpr(sql)
}

// normalExpr undoes what servers do to an expression when they print it: they add parentheses and
// character sets and choose among a function's names. Column names come out quoted, in lower case.
func normalExpr(sql string) (string, error) {
	e, err := syntax.ParseExpr(sql)
	if err != nil {
		return "", err
	}
	return syntax.Print(syntax.Rewrite(e, normalNode))
}

func normalNode(node ast.Node) ast.Node {
	switch n := node.(type) {
	case *ast.ParenthesesExpr:
		return n.Expr
	case *ast.ColumnNameExpr:
		n.Name = &ast.ColumnName{Name: model.NewCIStr(n.Name.Name.L)}
	case ast.ValueExpr:
		if n.GetType().GetCharset() != binaryCollation {
			n.GetType().SetCharset("")
		}
	case *ast.FuncCallExpr:
		if name, ok := functionNames[n.FnName.L]; ok {
			n.FnName = model.NewCIStr(name)
		}
		if n.FnName.L == "isnull" && len(n.Args) == 1 {
			return normalNode(&ast.IsNullExpr{Expr: n.Args[0]})
		}
		if n.FnName.L == "date" && len(n.Args) == 1 {
			return castToDate(n.Args[0])
		}
	case *ast.FuncCastExpr:
		if n.FunctionType == ast.CastConvertFunction {
			n.FunctionType = ast.CastFunction
		}
		if n.Tp.GetCharset() == "utf8mb4" {
			n.ExplicitCharSet = false
		}
		if n.FunctionType == ast.CastBinaryOperator {
			group(&n.Expr)
		}
	case *ast.BinaryOperationExpr:
		group(&n.L, &n.R)
	case *ast.UnaryOperationExpr:
		if n.Op == opcode.Plus {
			return n.V
		}
		group(&n.V)
	case *ast.IsNullExpr:
		group(&n.Expr)
	case *ast.IsTruthExpr:
		group(&n.Expr)
	case *ast.BetweenExpr:
		group(&n.Expr, &n.Left, &n.Right)
	case *ast.PatternInExpr:
		group(&n.Expr)
	case *ast.PatternLikeOrIlikeExpr:
		group(&n.Expr, &n.Pattern)
	case *ast.PatternRegexpExpr:
		group(&n.Expr, &n.Pattern)
	case *ast.SetCollationExpr:
		group(&n.Expr)
	}
	return node
}

// group puts parentheses around each operand that is itself an operation.
func group(operands ...*ast.ExprNode) {
	for _, operand := range operands {
		switch (*operand).(type) {
		case ast.ValueExpr, *ast.ColumnNameExpr, *ast.FuncCallExpr, *ast.FuncCastExpr, *ast.RowExpr:
		default:
			*operand = &ast.ParenthesesExpr{Expr: *operand}
		}
	}
}

// castToDate is how MySQL and MariaDB print DATE(e).
func castToDate(e ast.ExprNode) ast.Node {
	return &ast.FuncCastExpr{Expr: e, Tp: types.NewFieldType(mysql.TypeDate), FunctionType: ast.CastFunction}
}

// columnsIn returns the columns that an expression in normal form uses.
func columnsIn(expr string) []string {
	var columns []string
	for _, t := range syntax.Scan(expr, 0) {
		if t.Kind == syntax.QuotedName {
			columns = append(columns, t.Value)
		}
	}
	return columns
}

// renameIn replaces the columns of an expression in normal form. The keys of names are in lower case.
func renameIn(expr string, names map[string]string) string {
	tokens, changed := syntax.Scan(expr, 0), false
	for i, t := range tokens {
		if name, ok := names[t.Value]; ok && t.Kind == syntax.QuotedName && !strings.EqualFold(name, t.Value) {
			tokens[i].Value, changed = strings.ToLower(name), true
		}
	}
	if !changed {
		return expr
	}
	return tokens.String()
}
