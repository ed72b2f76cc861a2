package syntax

import (
	"regexp"
	"slices"
	"strings"

	"github.com/pingcap/tidb/pkg/parser/mysql"
	"github.com/pingcap/tidb/pkg/parser/types"
)

// mask starts a name or an ENUM member that carries keywords through the parser.
const mask = "#masked#"

// Mask returns a name that carries keywords, for Unmask to find and Print to write out.
func Mask(keywords, name string) string { return mask + keywords + "#" + name }

func maskName(keywords, name string) Tokens {
	return Tokens{{Kind: QuotedName, Value: Mask(keywords, name)}}
}

func maskIfExists(ts Tokens) Tokens {
	if !ts.Take("IF EXISTS") {
		return ts
	}
	name := maskName("IF EXISTS", ts.TakeIdentifier())
	return slices.Concat(name, ts)
}

// Unmask splits a parsed name into the name itself and the keywords that the parser could not take
// before it: IF EXISTS, or the kind of an index. Most names have none.
func Unmask(parsed string) (name, keywords string) {
	rest, masked := strings.CutPrefix(parsed, mask)
	if !masked {
		return parsed, ""
	}
	keywords, name, _ = strings.Cut(rest, "#")
	return name, keywords
}

// Spatial returns the name of a parsed type if it is a spatial one, and its SRID if it has one.
func Spatial(ft *types.FieldType) (name, srid string, ok bool) {
	if ft.GetType() != mysql.TypeEnum || len(ft.GetElems()) != 1 {
		return "", "", false
	}
	written, ok := strings.CutPrefix(ft.GetElem(0), mask)
	name, srid, _ = strings.Cut(written, " SRID ")
	return strings.ToLower(name), srid, ok
}

var disguises = []struct {
	pattern *regexp.Regexp
	plain   string
}{
	{regexp.MustCompile(`ENUM\('` + mask + `([A-Z0-9 ]+)'\)`), "$1"},
	{regexp.MustCompile("(INDEX(?: IF NOT EXISTS)?) `" + mask + "(SPATIAL|UNIQUE|FULLTEXT)#`\\("), "$2 $1 ("},
	{regexp.MustCompile("(INDEX(?: IF NOT EXISTS)?) `" + mask + "(SPATIAL|UNIQUE|FULLTEXT)#"), "$2 $1 `"},
	{regexp.MustCompile("`" + mask + "IF EXISTS#"), "IF EXISTS `"},
}

func undisguise(sql string) string {
	if strings.Contains(sql, mask) {
		for _, d := range disguises {
			sql = d.pattern.ReplaceAllString(sql, d.plain)
		}
	}
	return sql
}
