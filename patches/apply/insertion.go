package main

import (
	"bytes"
	"errors"
	"fmt"
	"go/ast"
	"go/token"
	"slices"
	"strings"
)

// An insertion puts statements, or struct fields, between two neighbours. Both sides are
// described, so that code that has come between them, or an edited copy of the insertion, is noticed.
type insertion struct {
	file    string
	within  []string // patterns of the enclosing nodes, outermost first
	earlier string   // if set, code that must come before the place, in the outermost of those nodes
	above   []string // patterns of the items right before the place; none for the start of a block
	code    string   // a leading newline sets it off by an empty line
	below   string   // pattern of the item right after the place; empty for the end of a block
}

// A place is the gap before a block's item of that index, or after its last.
type place struct {
	block
	index int
	outer ast.Node // the match of within[0]
}

// insertAll returns text with the insertions that it lacks. Its error names each that does not fit.
func insertAll(name string, text []byte, insertions []insertion) ([]byte, error) {
	src, err := parseSource(name, text)
	if err != nil {
		return text, err
	}
	var misfits []error
	for _, in := range insertions {
		next, err := in.applyTo(src)
		if err != nil {
			misfits = append(misfits, fmt.Errorf("%s: in `%s`: %w", name, strings.Join(in.within, "`, `"), err))
			continue
		}
		src = next
	}
	return src.text, errors.Join(misfits...)
}

func (in insertion) applyTo(src *source) (*source, error) {
	at, present, err := in.locate(src)
	if err != nil || present {
		return src, err
	}
	// Whole lines go in, so no line of the file changes. That misses a place in the middle of a line.
	result, err := parseSource(in.file, in.splice(src, at))
	if err == nil {
		_, present, err = in.locate(result)
	}
	if err != nil || !present {
		return nil, fmt.Errorf("the place shares line %d with other code; give each statement a line of its own", src.lines.Line(at.start()))
	}
	return result, nil
}

// locate finds the one place for the code, and whether the code is there already.
func (in insertion) locate(src *source) (at place, present bool, err error) {
	places, err := in.candidates(src)
	if err != nil {
		return place{}, false, err
	}
	var free []place
	for _, p := range places {
		if !in.fitsAbove(src, p) {
			continue
		}
		if rest, ok := in.cutCode(src, p.items[p.index:]); ok && in.fitsBelow(src, rest) {
			return p, true, nil
		}
		if in.fitsBelow(src, p.items[p.index:]) {
			free = append(free, p)
		}
	}
	switch {
	case len(free) == 0:
		return place{}, false, in.explainAbsence(src, places)
	case len(free) > 1:
		return place{}, false, fmt.Errorf("expected one place %s, found one after line %d and another after line %d",
			in.gap(), src.lines.Line(free[0].start()), src.lines.Line(free[1].start()))
	case in.earlier != "" && !src.mentions(free[0].outer.Pos(), free[0].start(), in.earlier):
		return place{}, false, fmt.Errorf("expected `%s` before line %d ends", in.earlier, src.lines.Line(free[0].start()))
	}
	return free[0], false, nil
}

// candidates lists every gap in the enclosing nodes.
func (in insertion) candidates(src *source) (places []place, err error) {
	for _, outer := range src.find(src.file, in.within[0]) {
		scopes := []ast.Node{outer}
		for _, pattern := range in.within[1:] {
			var inner []ast.Node
			for _, scope := range scopes {
				inner = append(inner, src.find(scope, pattern)...)
			}
			scopes = inner
		}
		for _, scope := range scopes {
			for _, b := range blocksIn(scope) {
				for i := range len(b.items) + 1 {
					places = append(places, place{b, i, outer})
				}
			}
		}
	}
	if len(places) == 0 {
		return nil, errors.New("the file has no such code")
	}
	return places, nil
}

func (in insertion) fitsAbove(src *source, p place) bool {
	if len(in.above) == 0 {
		return p.index == 0
	}
	first := p.index - len(in.above)
	return first >= 0 && slices.EqualFunc(p.items[first:p.index], in.above, src.matches)
}

func (in insertion) fitsBelow(src *source, rest []ast.Node) bool {
	if in.below == "" {
		return len(rest) == 0
	}
	return len(rest) > 0 && src.matches(rest[0], in.below)
}

// cutCode returns the items that follow the code, if they start with it.
func (in insertion) cutCode(src *source, items []ast.Node) ([]ast.Node, bool) {
	code := tokensOf(in.code)
	for i, item := range items {
		if slices.Equal(src.between(items[0].Pos(), item.End()), code) {
			return items[i+1:], true
		}
	}
	return nil, false
}

func (in insertion) gap() string {
	above, below := "the start of a block", "the end of the block"
	if len(in.above) > 0 {
		above = "`" + strings.Join(in.above, "; ") + "`"
	}
	if in.below != "" {
		below = "`" + in.below + "`"
	}
	return "between " + above + " and " + below
}

func (in insertion) explainAbsence(src *source, places []place) error {
	for _, pattern := range append(slices.Clone(in.above), in.below) {
		precedes := func(p place) bool { return p.index < len(p.items) && src.matches(p.items[p.index], pattern) }
		if pattern != "" && !slices.ContainsFunc(places, precedes) {
			return fmt.Errorf("`%s` is missing", pattern)
		}
	}
	return fmt.Errorf("expected nothing %s, but other code stands there or the order differs", in.gap())
}

// start is where the code before the place ends.
func (p place) start() token.Pos {
	if p.index == 0 {
		return p.open
	}
	return p.items[p.index-1].End()
}

// splice adds the code right after the line on which the place starts, so that comments stay with what they describe.
// It takes the indentation of a neighbour and the file's line ending.
func (in insertion) splice(src *source, at place) []byte {
	offset := src.lines.Offset(at.start())
	restOfLine, _, _ := bytes.Cut(src.text[offset:], []byte("\n"))
	offset = min(offset+len(restOfLine)+1, len(src.text))
	newline := "\n"
	if bytes.HasSuffix(restOfLine, []byte("\r")) {
		newline = "\r\n"
	}

	neighbour := src.lines.Offset(at.items[max(at.index-1, 0)].Pos())
	margin := src.text[bytes.LastIndexByte(src.text[:neighbour], '\n')+1 : neighbour]
	indent := string(margin[:len(margin)-len(bytes.TrimLeft(margin, " \t"))])
	var code []byte
	for line := range strings.SplitSeq(in.code, "\n") {
		if line != "" {
			code = append(code, indent+line...)
		}
		code = append(code, newline...)
	}
	return slices.Concat(src.text[:offset], code, src.text[offset:])
}
