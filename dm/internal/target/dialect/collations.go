package dialect

import (
	"context"
	"slices"
	"strings"

	"github.com/shardmerge/dm/dm/internal/db/dbconn"
	"github.com/shardmerge/dm/dm/internal/sql/schema"
	"github.com/shardmerge/dm/dm/internal/sql/syntax"
)

// collations holds the collations that the target has, and its character sets.
type collations map[string]bool

func readCollations(ctx context.Context, target dbconn.Querier) (collations, error) {
	rows, err := target.QueryContext(ctx, "SELECT collation_name FROM information_schema.collations")
	if err != nil {
		return nil, err
	}
	defer func() { _ = rows.Close() }()
	known := collations{}
	for rows.Next() {
		var name string
		if err := rows.Scan(&name); err != nil {
			return nil, err
		}
		known[schema.NormalCollation(name)], known[schema.Charset(name)] = true, true
	}
	return known, rows.Err()
}

// adapt replaces a collation that the target lacks by the binary one, under which keys that differ
// upstream still differ. In a new table or database, a character set that it lacks becomes utf8mb4.
// In an existing one that is left to the operator, but for ucs2, which is what UNICODE stands for.
func (c collations) adapt(ts syntax.Tokens) syntax.Tokens {
	ts = slices.Clone(ts)
	for i := range ts {
		keyword := i - 1
		if ts.At(keyword, "=") {
			keyword--
		}
		collate := ts.At(keyword, "COLLATE")
		if !collate && !ts.At(keyword, "CHARSET") && !(ts.At(keyword, "SET") && ts.At(keyword-1, "CHARACTER")) || ts[i].Kind == syntax.Symbol {
			continue
		}
		name := schema.NormalCollation(ts[i].Value)
		replacement := schema.Charset(name)
		if c[name] || !c[replacement] && !ts.At(0, "CREATE") && replacement != "ucs2" {
			continue
		}
		if !c[replacement] {
			replacement = "utf8mb4"
		}
		// Some collations tell 'a' from 'a ', and utf8mb4_bin does not.
		padless := strings.Contains(name, "_0900_") || strings.Contains(name, "_nopad_")
		if collate && padless && c[replacement+"_0900_bin"] {
			replacement += "_0900"
		}
		if collate {
			replacement += "_bin"
		}
		ts[i].Value = replacement
	}
	return ts
}
