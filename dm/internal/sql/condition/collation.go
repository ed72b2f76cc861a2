package condition

import (
	"fmt"
	"strings"

	"github.com/pingcap/tidb/pkg/util/collate"
	"github.com/pingcap/tidb/pkg/util/stringutil"
	"golang.org/x/text/encoding/charmap"
)

// literalCollation compares two texts of which neither comes from a column.
const literalCollation = "utf8mb4_general_ci"

// collation compares texts in UTF-8, or binary strings.
type collation struct {
	collate.Collator
	name   string
	latin1 bool
	// weights, if set, maps each character to the one that it sorts as.
	weights func(rune) rune
}

// collations is keyed by a column's collation, which is empty for a binary string.
var collations = map[string]*collation{}

func init() {
	for standIn, names := range map[string][]string{
		"binary":             {"", "binary"},
		"utf8mb4_bin":        {"utf8mb4_bin", "utf8_bin", "ascii_bin", "latin1_bin", "latin1_swedish_ci"},
		"utf8mb4_general_ci": {"utf8mb4_general_ci", "utf8_general_ci", "ascii_general_ci"},
		"utf8mb4_unicode_ci": {"utf8mb4_unicode_ci", "utf8_unicode_ci"},
		"utf8mb4_0900_ai_ci": {"utf8mb4_0900_ai_ci"},
		"utf8mb4_0900_bin":   {"utf8mb4_0900_bin"},
	} {
		for _, name := range names {
			collations[name] = &collation{Collator: collate.GetCollator(standIn), name: name, latin1: strings.HasPrefix(name, "latin1")}
		}
	}
	collations["latin1_bin"].weights = latin1Code
	collations["latin1_swedish_ci"].weights = swedishWeight
}

func findCollation(name string) (*collation, bool) {
	c, ok := collations[strings.Replace(name, "utf8mb3_", "utf8_", 1)]
	return c, ok
}

func (c *collation) binary() bool { return c != nil && (c.name == "" || c.name == "binary") }

func (c *collation) fold(s string) string {
	if c.weights == nil {
		return s
	}
	return strings.Map(c.weights, s)
}

// decode turns a column's bytes into UTF-8.
func (c *collation) decode(s string) string {
	if !c.latin1 {
		return s
	}
	runes := make([]rune, len(s))
	for i := range len(s) {
		// MySQL's latin1 is Windows-1252, with that one's five gaps standing for themselves.
		if runes[i] = charmap.Windows1252.DecodeByte(s[i]); runes[i] == '\ufffd' {
			runes[i] = rune(s[i])
		}
	}
	return string(runes)
}

func latin1Code(r rune) rune {
	if code, ok := charmap.Windows1252.EncodeRune(r); ok {
		return rune(code)
	}
	return r
}

// swedishLetters holds what the characters from À to ÿ sort as. Å, Ä and Ö follow Z.
var swedishLetters = []rune(`AAAA\[\CEEEEIIIIDNOOOO]×ØUUUYYÞß` + `AAAA\[\CEEEEIIIIDNOOOO]÷ØUUUYYÞÿ`)

func swedishWeight(r rune) rune {
	switch {
	case 'a' <= r && r <= 'z':
		return r - 'a' + 'A'
	case 'À' <= r && r <= 'ÿ':
		return swedishLetters[r-'À']
	}
	return latin1Code(r)
}

// commonCollation returns the collation of the columns among some values.
func commonCollation(values ...value) (*collation, error) {
	var common *collation
	for _, v := range values {
		switch c := v.collation; {
		case c == nil || c == common || common.binary():
		case common == nil || c.binary():
			common = c
		default:
			return nil, fmt.Errorf("the collations %s and %s are mixed", common.name, c.name)
		}
	}
	if common == nil {
		return collations[literalCollation], nil
	}
	return common, nil
}

func (c *collation) like(s, pattern string, escape byte) bool {
	if c.weights != nil {
		// A weight may equal the escape character, so the wildcards are found before folding.
		runes, wildcards := stringutil.CompilePattern(pattern, escape)
		return stringutil.DoMatchCustomized(s, runes, wildcards, func(a, b rune) bool { return c.weights(a) == c.weights(b) })
	}
	matcher := c.Pattern()
	matcher.Compile(pattern, escape)
	return matcher.DoMatch(s)
}
