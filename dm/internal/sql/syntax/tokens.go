package syntax

import (
	"slices"
	"strings"
)

// Tokens is a statement or a part of one.
type Tokens []Token

// String returns the tokens as they are written under the default SQL mode.
func (ts Tokens) String() string {
	var sql strings.Builder
	for i, t := range ts {
		// Two strings that touch would read as one with a quote in it.
		if i > 0 && (!t.glued || t.Kind != Symbol && t.Kind == ts[i-1].Kind) {
			sql.WriteByte(' ')
		}
		sql.WriteString(t.String())
	}
	return sql.String()
}

// At reports whether token i exists and is one of the given keywords or symbols.
func (ts Tokens) At(i int, choices ...string) bool {
	return 0 <= i && i < len(ts) && ts[i].Is(choices...)
}

// Take removes the first of the phrases that the tokens start with, and reports whether there was one.
func (ts *Tokens) Take(phrases ...string) bool {
	for _, phrase := range phrases {
		matched, whole := 0, true
		for word := range strings.SplitSeq(phrase, " ") {
			if whole = ts.At(matched, word); !whole {
				break
			}
			matched++
		}
		if whole {
			*ts = (*ts)[matched:]
			return true
		}
	}
	return false
}

// TakeIdentifier removes and returns a leading identifier. It returns "" if there is none.
func (ts *Tokens) TakeIdentifier() string {
	if len(*ts) == 0 || (*ts)[0].Kind != Word && (*ts)[0].Kind != QuotedName {
		return ""
	}
	name := (*ts)[0].Value
	*ts = (*ts)[1:]
	return name
}

// TakeName removes and returns a leading table name, whose database may be absent.
func (ts *Tokens) TakeName() (database, table string) {
	table = ts.TakeIdentifier()
	if ts.Take(".") {
		return table, ts.TakeIdentifier()
	}
	return "", table
}

// Next returns the position after token i, or after the whole group if token i opens a parenthesis.
func (ts Tokens) Next(i int) int {
	for depth := 0; i < len(ts); {
		if ts.At(i, "(") {
			depth++
		} else if ts.At(i, ")") {
			depth--
		}
		if i++; depth <= 0 {
			break
		}
	}
	return i
}

// Find returns the first position outside parentheses that holds one of the choices, or len(ts).
func (ts Tokens) Find(choices ...string) int {
	i := 0
	for i < len(ts) && !ts.At(i, choices...) {
		i = ts.Next(i)
	}
	return i
}

// Split cuts the tokens at each comma outside parentheses.
func (ts Tokens) Split() []Tokens {
	var items []Tokens
	for {
		comma := ts.Find(",")
		items = append(items, ts[:comma])
		if comma == len(ts) {
			return items
		}
		ts = ts[comma+1:]
	}
}

// Join undoes Split.
func Join(items []Tokens) Tokens {
	var ts Tokens
	for i, item := range items {
		if i > 0 {
			ts = append(ts, Token{Kind: Symbol, Value: ",", glued: true})
		}
		ts = append(ts, item.spaced()...)
	}
	return ts
}

// In returns the part of sql that the tokens were read from, as it is written there.
func (ts Tokens) In(sql string) string {
	if len(ts) == 0 {
		return ""
	}
	return sql[ts[0].from:ts[len(ts)-1].to]
}

// spaced returns the tokens so that the first does not run into whatever is put before it.
func (ts Tokens) spaced() Tokens {
	if len(ts) > 0 && ts[0].glued {
		ts = slices.Clone(ts)
		ts[0].glued = false
	}
	return ts
}

// before returns the part of ts that precedes its tail rest.
func (ts Tokens) before(rest Tokens) Tokens { return ts[:len(ts)-len(rest)] }

func words(sql string) Tokens { return Scan(sql, 0) }
