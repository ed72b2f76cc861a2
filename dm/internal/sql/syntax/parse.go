package syntax

import (
	"fmt"
	"strings"
	"sync"

	"github.com/pingcap/tidb/pkg/parser"
	"github.com/pingcap/tidb/pkg/parser/ast"
	"github.com/pingcap/tidb/pkg/parser/format"
	"github.com/pingcap/tidb/pkg/parser/mysql"
	_ "github.com/pingcap/tidb/pkg/types/parser_driver" // gives the parser its literals
)

// grammarModes are the SQL modes that still matter once a statement is in tokens.
const grammarModes = mysql.ModeRealAsFloat | mysql.ModePipesAsConcat | mysql.ModeIgnoreSpace | mysql.ModeHighNotPrecedence

var parsers = sync.Pool{New: func() any { return parser.New() }}

// Parse parses one statement. What Tokens.Clauses leaves out is not in the tree.
func Parse(ts Tokens, mode uint64) (node ast.StmtNode, err error) {
	if ts, err = (adapter{mode}).statement(ts); err != nil {
		return nil, err
	}
	// One odd statement must not take down the process that replicates every other table.
	defer func() {
		if cause := recover(); cause != nil {
			node, err = nil, fmt.Errorf("the parser failed: %v", cause)
		}
	}()
	p := parsers.Get().(*parser.Parser)
	p.SetSQLMode(mysql.SQLMode(mode) & grammarModes)
	node, err = p.ParseOneStmt(ts.String(), "", "")
	parsers.Put(p)
	if err != nil {
		return nil, fmt.Errorf("syntax that is wrong or not supported: %s", undisguise(err.Error()))
	}
	Rewrite(node, mend)
	return node, nil
}

// ParseExpr parses an expression that is written for the default SQL mode.
func ParseExpr(sql string) (ast.ExprNode, error) {
	node, err := Parse(words("DO "+sql), 0)
	if err != nil {
		return nil, err
	}
	do, ok := node.(*ast.DoStmt)
	if !ok || len(do.Exprs) != 1 {
		return nil, fmt.Errorf("%s is not one expression", sql)
	}
	return do.Exprs[0], nil
}

// Bare returns an expression without the parentheses around it.
func Bare(e ast.ExprNode) ast.ExprNode {
	for {
		outer, ok := e.(*ast.ParenthesesExpr)
		if !ok {
			return e
		}
		e = outer.Expr
	}
}

const printFlags = format.DefaultRestoreFlags | format.RestoreStringEscapeBackslash | format.RestoreSpacesAroundBinaryOperation |
	format.RestoreStringWithoutDefaultCharset | format.RestoreTiDBSpecialComment

// Print returns a tree's canonical text, for the default SQL mode.
func Print(n ast.Node) (string, error) {
	var sql strings.Builder
	if err := n.Restore(format.NewRestoreCtx(printFlags, &sql)); err != nil {
		return "", err
	}
	return undisguise(sql.String()), nil
}

// Rewrite replaces, in place and from the leaves up, each node of a tree by what change returns.
func Rewrite(n ast.Node, change func(ast.Node) ast.Node) ast.Node {
	n, _ = n.Accept(rewriter(change))
	return n
}

type rewriter func(ast.Node) ast.Node

func (rewriter) Enter(n ast.Node) (ast.Node, bool)   { return n, false }
func (r rewriter) Leave(n ast.Node) (ast.Node, bool) { return r(n), true }
