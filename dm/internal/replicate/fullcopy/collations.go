package fullcopy

import (
	"context"
	"regexp"
	"strings"

	"github.com/shardmerge/dm/dm/internal/db/dbconn"
	"github.com/shardmerge/dm/dm/internal/sql/schema"
)

// collations holds the collations that the target has, and its character sets.
type collations map[string]bool

func readCollations(ctx context.Context, target dbconn.Querier) (collations, error) {
	names, err := column[string](ctx, target, "SELECT collation_name FROM information_schema.collations")
	known := collations{}
	for _, name := range names {
		known[canonical(name)] = true
		known[schema.Charset(canonical(name))] = true
	}
	return known, err
}

// canonical spells a collation or character set as every server accepts it.
func canonical(name string) string {
	return strings.Replace(strings.ToLower(name), "utf8mb3", "utf8", 1)
}

// charsetClause matches quoted text, so as to pass over it, and the clauses outside it.
var charsetClause = regexp.MustCompile("(?is)`[^`]*`|'(?:[^'\\\\]|\\\\.)*'|" + `\b(CHARACTER SET|CHARSET|COLLATE)(\s*=\s*|\s+)(\w+)`)

// adapt replaces what the target lacks. A character set becomes utf8mb4, and a collation becomes
// the binary one, under which keys that differ upstream still differ.
func (c collations) adapt(statement string) string {
	return charsetClause.ReplaceAllStringFunc(statement, func(text string) string {
		match := charsetClause.FindStringSubmatch(text)
		name := canonical(match[3])
		if name == "" || c[name] {
			return text
		}
		replacement := schema.Charset(name)
		if !c[replacement] {
			replacement = "utf8mb4"
		}
		if strings.EqualFold(match[1], "COLLATE") {
			replacement += "_bin"
			// The collations of Unicode 9 tell 'a' from 'a ', and utf8mb4_bin does not.
			if strings.Contains(name, "_0900_") && c["utf8mb4_0900_bin"] {
				replacement = "utf8mb4_0900_bin"
			}
		}
		return match[1] + match[2] + replacement
	})
}
