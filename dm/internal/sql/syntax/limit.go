package syntax

import "fmt"

// The limits on a statement that is to be parsed. A tree takes hundreds of bytes for each token, and
// each walk of it recurses once for each operator of a chain.
const (
	maxBytes  = 1 << 20
	maxTokens = 200_000
	maxHeight = 2_000
)

// ScanWithin is like Scan, but fails for a statement past the limits. It then still returns the
// leading tokens, which say what the statement is about.
func ScanWithin(sql string, mode uint64) (Tokens, error) {
	const leading = 1_000
	if len(sql) > maxBytes {
		return scan(sql, mode, leading), fmt.Errorf("it has %d bytes, and the limit is %d (1 MiB)", len(sql), maxBytes)
	}
	ts := scan(sql, mode, maxTokens+1)
	if len(ts) > maxTokens {
		return ts[:leading], fmt.Errorf("it has more words, values and signs than the limit of %d", maxTokens)
	}
	if ts.height() > maxHeight {
		return ts, fmt.Errorf("an expression in it has more words, values and signs than the limit of %d", maxHeight)
	}
	return ts, nil
}

// height bounds that of the statement's tree. Of a list, only the tallest item counts.
func (ts Tokens) height() int {
	type list struct{ tallest, item, inner int }
	open := []list{{}}
	for i := range ts {
		l := &open[len(open)-1]
		switch {
		case ts.At(i, ","):
			l.item, l.inner = 0, 0
		case ts.At(i, ")") && len(open) > 1:
			inner := l.tallest
			open = open[:len(open)-1]
			l = &open[len(open)-1]
			l.inner = max(l.inner, inner)
		default:
			l.item++
		}
		if l.tallest = max(l.tallest, l.item+l.inner); l.tallest+len(open) > maxHeight {
			return l.tallest + len(open)
		}
		if ts.At(i, "(") {
			open = append(open, list{})
		}
	}
	return open[0].tallest
}
