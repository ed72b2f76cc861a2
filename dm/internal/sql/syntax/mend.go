package syntax

import (
	"strings"

	"github.com/pingcap/tidb/pkg/parser/ast"
	"github.com/pingcap/tidb/pkg/parser/charset"
	"github.com/pingcap/tidb/pkg/parser/format"
	"github.com/pingcap/tidb/pkg/parser/mysql"
)

// defaultWrapper is the made-up function that carries a default expression through the parser.
const defaultWrapper = "masked_default_expression"

// mend replaces the nodes that would print with another meaning than they were written with.
func mend(node ast.Node) ast.Node {
	switch n := node.(type) {
	case *ast.FuncCallExpr:
		if n.FnName.L == defaultWrapper && len(n.Args) == 1 {
			return defaultExpression(Bare(n.Args[0]))
		}
	case ast.ValueExpr:
		if text, ok := n.GetValue().(string); ok && strings.Contains(text, `\`) {
			return &backslashed{n}
		}
	case *ast.ColumnDef:
		if n.Tp != nil && n.Tp.GetCharset() == charset.CharsetBin && (n.Tp.GetType() == mysql.TypeEnum || n.Tp.GetType() == mysql.TypeSet) {
			n.Options = append(n.Options, &ast.ColumnOption{Tp: ast.ColumnOptionCollate, StrValue: charset.CollationBin})
		}
	}
	return node
}

// defaultExpression returns the form that prints with one pair of parentheses after DEFAULT.
func defaultExpression(e ast.ExprNode) ast.ExprNode {
	if call, ok := e.(*ast.FuncCallExpr); ok && call.FnName.L != ast.CurrentTimestamp {
		return call
	}
	return &ast.ParenthesesExpr{Expr: e}
}

// backslashed is a string value. Values escape their own backslashes, whereas comments and ENUM
// members need the printer to do it.
type backslashed struct{ ast.ValueExpr }

func (b *backslashed) Restore(ctx *format.RestoreCtx) error {
	return b.ValueExpr.Restore(format.NewRestoreCtx(ctx.Flags&^format.RestoreStringEscapeBackslash, ctx.In))
}

func (b *backslashed) Accept(v ast.Visitor) (ast.Node, bool) {
	n, _ := v.Enter(b)
	return v.Leave(n)
}
