package syntax

import (
	"errors"
	"slices"
	"strings"
)

// adapter rewrites a statement into one that the parser takes.
type adapter struct{ mode uint64 }

func (a adapter) statement(ts Tokens) (Tokens, error) {
	ts, err := respell(ts, a.mode)
	if err != nil {
		return nil, err
	}
	rest := ts
	switch {
	case rest.Take("CREATE TABLE"):
		rest.Take("IF NOT EXISTS")
		rest.TakeName()
		if !rest.At(0, "(") || rest.At(1, "LIKE") {
			return ts, nil
		}
		// MySQL logs CREATE TABLE ... SELECT as a definition that opens the transaction of its rows.
		options := rest[rest.Next(0):]
		if n := len(options); options.At(n-2, "START") && options.At(n-1, "TRANSACTION") {
			options = options[:n-2]
		}
		body, err := a.definitions(rest[:rest.Next(0)])
		return slices.Concat(ts.before(rest), body, adaptOptions(options)), err
	case rest.Take("ALTER TABLE"):
		rest.TakeName()
		clauses, err := a.clauses(rest)
		return slices.Concat(ts.before(rest), clauses), err
	case rest.Take("DROP INDEX", "CREATE INDEX", "CREATE UNIQUE", "CREATE FULLTEXT", "CREATE SPATIAL"):
		rest = rest[rest.Find("ON"):]
		rest.Take("ON")
		rest.TakeName()
		return slices.Concat(ts.before(rest), adaptIndexOptions(rest)), nil
	}
	return ts, nil
}

// definitions adapts the parenthesised list of columns and indexes that ts starts with.
func (a adapter) definitions(ts Tokens) (Tokens, error) {
	end := ts.Next(0) - 1
	if !ts.At(end, ")") {
		return ts, nil
	}
	items := ts[1:end].Split()
	for i, item := range items {
		var err error
		if items[i], err = a.definition(item); err != nil {
			return nil, err
		}
	}
	return slices.Concat(ts[:1], Join(items), ts[end:]), nil
}

func (a adapter) definition(ts Tokens) (Tokens, error) {
	rest := ts
	switch {
	case rest.Take("PERIOD FOR"):
		return nil, errors.New("PERIOD FOR is not supported")
	case ts.At(0, "CONSTRAINT") && ts.At(2, "UNIQUE"):
		// The index takes the constraint's name only if it has none of its own.
		rest = ts[3:]
		if rest.Take("KEY", "INDEX"); rest.At(0, "(", "USING") {
			return adaptIndexOptions(ts), nil
		}
		return a.definition(ts[2:])
	case ts.At(0, "SPATIAL", "UNIQUE", "FULLTEXT"):
		kind := strings.ToUpper(rest.TakeIdentifier())
		rest.Take("KEY", "INDEX")
		head := "INDEX"
		if rest.Take("IF NOT EXISTS") {
			head += " IF NOT EXISTS"
		} else if kind != "SPATIAL" {
			return adaptIndexOptions(ts), nil
		}
		name := maskName(kind, rest.TakeIdentifier())
		return slices.Concat(words(head), name, adaptIndexOptions(rest)), nil
	case rest.Take("PRIMARY KEY IF NOT EXISTS"):
		return slices.Concat(words("INDEX IF NOT EXISTS"), maskName("PRIMARY", "PRIMARY"), adaptIndexOptions(rest[rest.Find("("):])), nil
	case ts.Constrains():
		return adaptIndexOptions(ts), nil
	}
	return a.column(ts)
}

// Constrains reports whether a definition is that of an index or a constraint, not of a column.
func (ts Tokens) Constrains() bool {
	return ts.At(0, "KEY", "INDEX", "PRIMARY", "UNIQUE", "FULLTEXT", "SPATIAL", "CONSTRAINT", "FOREIGN", "CHECK")
}

// adaptIndexOptions drops the hints after an index's columns and respells MariaDB's IGNORED.
func adaptIndexOptions(ts Tokens) Tokens {
	start := 0
	if open := ts.Find("("); open < len(ts) {
		start = ts.Next(open)
	}
	out, rest := slices.Clone(ts[:start]), ts[start:]
	for len(rest) > 0 {
		switch shorter := withoutHint(withoutWait(rest)); {
		case out.At(len(out)-1, "REFERENCES"):
			return append(out, rest...)
		case len(shorter) < len(rest):
			rest = shorter
		case takeHint(&rest):
		case rest.Take("NOT IGNORED"):
			out = append(out, words("VISIBLE")...)
		case rest.Take("IGNORED"):
			out = append(out, words("INVISIBLE")...)
		default:
			next := rest.Next(0)
			out, rest = append(out, rest[:next]...), rest[next:]
		}
	}
	return out
}

// withoutHint drops a leading ALGORITHM or LOCK, which says how the upstream did its work.
func withoutHint(ts Tokens) Tokens {
	rest := ts
	if rest.Take("ALGORITHM =", "ALGORITHM", "LOCK =", "LOCK") && rest.TakeIdentifier() != "" {
		return rest
	}
	return ts
}

func withoutWait(ts Tokens) Tokens {
	if !ts.Take("NOWAIT") && ts.Take("WAIT") {
		ts.TakeIdentifier()
	}
	return ts
}
