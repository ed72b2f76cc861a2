package syntax

import (
	"crypto/rand"
	"encoding/hex"
	"regexp"
	"slices"
	"strings"

	"github.com/pingcap/tidb/pkg/parser/mysql"
	"github.com/pingcap/tidb/pkg/parser/types"
)

// mask starts a name or a string that carries other syntax through the parser. It is never stored,
// and is random so that no user's text is taken for it.
var mask = "#" + rand.Text() + "#"

// The texts that Unmasked finds in a column's comment, or in the default that ALTER COLUMN sets.
const (
	Visible   = "VISIBLE"
	Invisible = "INVISIBLE"
)

// maskedClauses is the made-up function that carries the clauses of a JSON_VALUE.
const maskedClauses = "masked_json_clauses"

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

// MaskText returns a string that carries SQL. As a column's comment, Print writes out just that SQL.
func MaskText(sql string) string { return mask + hex.EncodeToString([]byte(sql)) }

func maskText(sql string) Token { return Token{Kind: Text, Value: MaskText(sql)} }

// Unmasked returns the SQL that a parsed string carries, or "" if the string is the user's own.
func Unmasked(parsed string) string {
	digits, masked := strings.CutPrefix(parsed, mask)
	sql, err := hex.DecodeString(digits)
	if !masked || err != nil {
		return ""
	}
	return string(sql)
}

// MaskedType returns the tokens of a spatial type, with any SRID, or of a VECTOR. It is nil for another.
func MaskedType(ft *types.FieldType) Tokens {
	if ft.GetType() != mysql.TypeEnum || len(ft.GetElems()) != 1 {
		return nil
	}
	return words(Unmasked(ft.GetElem(0)))
}

var (
	maskedString = "'" + mask + "([0-9a-f]*)'"
	// carriers matches a masked string with the syntax that it is the excuse for.
	carriers = regexp.MustCompile(`(?i)ENUM\(` + maskedString + `\)|(?:COMMENT|CONNECTION =|DEFAULT) ` + maskedString +
		`|, ` + maskedClauses + `\(` + maskedString + `\)`)
	disguises = []struct {
		pattern *regexp.Regexp
		plain   string
	}{
		{regexp.MustCompile("INDEX IF NOT EXISTS `" + mask + "PRIMARY#PRIMARY`"), "PRIMARY KEY IF NOT EXISTS "},
		{regexp.MustCompile("(INDEX(?: IF NOT EXISTS)?) `" + mask + "(SPATIAL|UNIQUE|FULLTEXT)#`\\("), "$2 $1 ("},
		{regexp.MustCompile("(INDEX(?: IF NOT EXISTS)?) `" + mask + "(SPATIAL|UNIQUE|FULLTEXT)#"), "$2 $1 `"},
		{regexp.MustCompile("`" + mask + "IF EXISTS#"), "IF EXISTS `"},
	}
)

func undisguise(sql string) string {
	if !strings.Contains(sql, mask) {
		return sql
	}
	for _, d := range disguises {
		sql = d.pattern.ReplaceAllString(sql, d.plain)
	}
	return carriers.ReplaceAllStringFunc(sql, func(carrier string) string {
		carried := Unmasked(mask + strings.Join(carriers.FindStringSubmatch(carrier)[1:], ""))
		if carrier[0] == ',' {
			return " " + carried
		}
		return carried
	})
}
