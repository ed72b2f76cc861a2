package syntax

import (
	"fmt"
	"slices"
	"strings"
)

// adapt rewrites a statement into one that the parser takes.
func adapt(ts Tokens) (Tokens, error) {
	ts, err := respell(ts)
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
		body, err := adaptDefinitions(rest)
		// MySQL logs CREATE TABLE ... SELECT as a definition that opens the transaction of its rows.
		if n := len(body); body.At(n-2, "START") && body.At(n-1, "TRANSACTION") {
			body = body[:n-2]
		}
		return slices.Concat(ts.before(rest), body), err
	case rest.Take("ALTER TABLE"):
		rest.TakeName()
		clauses, err := adaptClauses(withoutWait(rest))
		return slices.Concat(ts.before(rest), clauses), err
	case rest.Take("DROP INDEX", "CREATE INDEX", "CREATE UNIQUE", "CREATE FULLTEXT", "CREATE SPATIAL"):
		rest = rest[rest.Find("ON"):]
		rest.Take("ON")
		rest.TakeName()
		return slices.Concat(ts.before(rest), adaptIndexOptions(rest)), nil
	}
	return ts, nil
}

// respell replaces names of character sets that the parser knows only in part.
func respell(ts Tokens) (Tokens, error) {
	out := make(Tokens, 0, len(ts))
	for i, t := range ts {
		lower := strings.ToLower(t.Value)
		switch {
		case ts.At(i, "WITH", "ADD") && ts.At(i+1, "SYSTEM") && ts.At(i+2, "VERSIONING"):
			return nil, fmt.Errorf("SYSTEM VERSIONING is not supported")
		case (ts.At(i-1, "COLLATE") || ts.At(i-1, "=") && ts.At(i-2, "COLLATE")) && strings.HasPrefix(lower, "utf8mb3_"):
			t.Value = "utf8" + strings.TrimPrefix(lower, "utf8mb3")
		case t.Kind == Word && i+1 < len(ts) && ts[i+1].Kind == Text && foreignIntroducer(lower):
			// The statement is in UTF-8 by now, whatever the client wrote it in.
			t.Value = "_utf8mb4"
		}
		out = append(out, t)
	}
	return out, nil
}

func foreignIntroducer(word string) bool {
	name, ok := strings.CutPrefix(word, "_")
	_, known := charsets[name]
	return ok && (name == "utf8mb3" || known && !slices.Contains([]string{"utf8", "binary", "latin1", "ascii"}, name))
}

// adaptDefinitions adapts the parenthesised list of columns and indexes that ts starts with.
func adaptDefinitions(ts Tokens) (Tokens, error) {
	end := ts.Next(0) - 1
	if !ts.At(end, ")") {
		return ts, nil
	}
	out := Tokens{ts[0]}
	for i, item := range ts[1:end].Split() {
		item, err := adaptDefinition(item)
		if err != nil {
			return nil, err
		}
		if i > 0 {
			out = append(out, words(",")...)
		}
		out = append(out, item...)
	}
	return append(out, ts[end:]...), nil
}

func adaptDefinition(ts Tokens) (Tokens, error) {
	rest := ts
	switch {
	case rest.Take("PERIOD FOR"):
		return nil, fmt.Errorf("PERIOD FOR is not supported")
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
	case ts.At(0, "KEY", "INDEX", "PRIMARY", "CONSTRAINT", "FOREIGN", "CHECK", "PARTITION"):
		return adaptIndexOptions(ts), nil
	}
	return adaptColumn(ts)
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

func adaptClauses(ts Tokens) (Tokens, error) {
	var out Tokens
	for _, clause := range ts.Split() {
		clause, err := adaptClause(withoutHint(clause))
		if err != nil {
			return nil, err
		}
		repartitions := clause.At(0, "PARTITION") && clause.At(1, "BY") || clause.At(0, "REMOVE") && clause.At(1, "PARTITIONING")
		if len(out) > 0 && len(clause) > 0 && !repartitions {
			out = append(out, words(",")...)
		}
		if len(clause) > 0 {
			out = append(out, Token{Kind: clause[0].Kind, Value: clause[0].Value})
			out = append(out, clause[1:]...)
		}
	}
	return out, nil
}

func adaptClause(ts Tokens) (Tokens, error) {
	rest, adaptRest := ts, adaptColumn
	switch {
	case rest.Take("ADD"):
		rest.Take("COLUMN")
		rest.Take("IF NOT EXISTS")
		adaptRest = adaptDefinition
		if rest.At(0, "(") {
			adaptRest = adaptDefinitions
		}
	case rest.Take("MODIFY COLUMN", "MODIFY"):
		rest.Take("IF EXISTS")
	case rest.Take("CHANGE COLUMN", "CHANGE"):
		rest.Take("IF EXISTS")
		rest.TakeName()
	case rest.Take("RENAME COLUMN", "RENAME INDEX", "RENAME KEY"):
		return slices.Concat(ts.before(rest), maskIfExists(rest)), nil
	case rest.Take("ALTER INDEX", "ALTER KEY"):
		rest = maskIfExists(rest)
		name := rest[:min(1, len(rest))]
		return slices.Concat(words("ALTER INDEX"), name, adaptIndexOptions(rest[len(name):])), nil
	case rest.Take("ALTER CHECK", "ALTER CONSTRAINT"):
		return ts, nil
	case rest.Take("ALTER COLUMN", "ALTER"):
		rest = maskIfExists(rest)
		if rest.At(1, "SET") && rest.At(2, "VISIBLE", "INVISIBLE") {
			return rest[3:], nil
		}
		column, err := adaptColumn(rest)
		return slices.Concat(words("ALTER COLUMN"), column), err
	default:
		return ts, nil
	}
	adapted, err := adaptRest(rest)
	return slices.Concat(ts.before(rest), adapted), err
}
