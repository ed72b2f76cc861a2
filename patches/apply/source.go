package main

import (
	"go/ast"
	"go/parser"
	"go/scanner"
	"go/token"
	"slices"
	"sort"
	"strings"
)

// A source is a Go file that can be matched against patterns. A pattern is the text of a syntax node,
// or the start of that text followed by "...". Layout and comments count in neither.
type source struct {
	text    []byte
	file    *ast.File
	lines   *token.File
	tokens  []string
	offsets []int // of each token
}

func parseSource(name string, text []byte) (*source, error) {
	fset := token.NewFileSet()
	file, err := parser.ParseFile(fset, name, text, parser.SkipObjectResolution)
	if err != nil {
		return nil, err
	}
	s := &source{text: text, file: file, lines: fset.File(file.Pos())}
	s.tokens, s.offsets = scan(text)
	return s, nil
}

// scan leaves out the tokens that depend on layout: semicolons, and a comma before a closing bracket.
func scan(text []byte) (tokens []string, offsets []int) {
	file := token.NewFileSet().AddFile("", -1, len(text))
	var s scanner.Scanner
	s.Init(file, text, nil, 0)
	for previous := token.ILLEGAL; ; {
		pos, kind, literal := s.Scan()
		switch {
		case kind == token.EOF:
			return tokens, offsets
		case kind == token.SEMICOLON:
			continue
		case previous == token.COMMA && (kind == token.RPAREN || kind == token.RBRACE):
			tokens, offsets = tokens[:len(tokens)-1], offsets[:len(offsets)-1]
		}
		if literal == "" {
			literal = kind.String()
		}
		tokens, offsets, previous = append(tokens, literal), append(offsets, file.Offset(pos)), kind
	}
}

func tokensOf(code string) []string {
	tokens, _ := scan([]byte(code))
	return tokens
}

func (s *source) between(from, to token.Pos) []string {
	return s.tokens[sort.SearchInts(s.offsets, s.lines.Offset(from)):sort.SearchInts(s.offsets, s.lines.Offset(to))]
}

func (s *source) matches(node ast.Node, pattern string) bool {
	start, open := strings.CutSuffix(pattern, "...")
	have, want := s.between(node.Pos(), node.End()), tokensOf(start)
	return startsWith(have, want) && (open || len(have) == len(want))
}

// mentions reports whether code stands anywhere between two positions.
func (s *source) mentions(from, to token.Pos, code string) bool {
	have, want := s.between(from, to), tokensOf(code)
	for i := range have {
		if startsWith(have[i:], want) {
			return true
		}
	}
	return false
}

func startsWith(tokens, start []string) bool {
	return len(tokens) >= len(start) && slices.Equal(tokens[:len(start)], start)
}

// find returns the outermost nodes inside root that match.
func (s *source) find(root ast.Node, pattern string) (found []ast.Node) {
	ast.Inspect(root, func(node ast.Node) bool {
		if node == nil || node == root || !s.matches(node, pattern) {
			return true
		}
		found = append(found, node)
		return false
	})
	return found
}

// A block is a list of statements or of a struct's fields.
type block struct {
	open  token.Pos // the brace or colon before the first item
	items []ast.Node
}

func blocksIn(root ast.Node) (blocks []block) {
	ast.Inspect(root, func(node ast.Node) bool {
		switch n := node.(type) {
		case *ast.BlockStmt:
			blocks = append(blocks, newBlock(n.Lbrace, n.List))
		case *ast.CaseClause:
			blocks = append(blocks, newBlock(n.Colon, n.Body))
		case *ast.CommClause:
			blocks = append(blocks, newBlock(n.Colon, n.Body))
		case *ast.StructType:
			blocks = append(blocks, newBlock(n.Fields.Opening, n.Fields.List))
		}
		return true
	})
	return blocks
}

func newBlock[N ast.Node](open token.Pos, items []N) block {
	b := block{open: open}
	for _, item := range items {
		b.items = append(b.items, item)
	}
	return b
}
