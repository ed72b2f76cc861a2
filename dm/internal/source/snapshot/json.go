package snapshot

import (
	"bytes"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"maps"
	"math/big"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/shardmerge/dm/dm/internal/sql/sqltext"
)

// jsonStrings returns an expression that is NULL if a document's text parses back to it. Otherwise
// the document holds a date, a time, raw bytes or a long number, and the expression lists the paths
// of its true strings: whatever else is printed in quotes is one of those.
func jsonStrings(column string) string {
	return fmt.Sprintf("IF(%[1]s <=> CAST(CAST(%[1]s AS CHAR) AS JSON), NULL, IFNULL(JSON_SEARCH(%[1]s, 'all', '%%'), '[]'))", column)
}

var (
	pathStep = regexp.MustCompile(`\.("(?:[^"\\]|\\.)*"|[^.\[]+)|\[\d+\]`)
	rawBytes = regexp.MustCompile(`(?s)^base64:type(\d+):(.*)$`)
	// temporals maps the way a value is printed to its type.
	temporals = map[*regexp.Regexp]string{
		regexp.MustCompile(`^\d+-\d+-\d+$`):         "DATE",
		regexp.MustCompile(`^\d+-\d+-\d+ [\d:.]+$`): "DATETIME(6)",
		regexp.MustCompile(`^-?\d+:[\d:.]+$`):       "TIME(6)",
	}
	// stringTypes are MySQL's numbers for VARCHAR, the BLOBs, VAR_STRING and STRING.
	stringTypes = []string{"15", "249", "250", "251", "252", "253", "254"}
)

// jsonExpr returns SQL that builds a document, given its text and the value of jsonStrings.
func jsonExpr(text, stringPaths []byte) (string, error) {
	// A single match is not put in an array.
	if !bytes.HasPrefix(stringPaths, []byte("[")) {
		stringPaths = slices.Concat([]byte("["), stringPaths, []byte("]"))
	}
	var paths []string
	if err := json.Unmarshal(stringPaths, &paths); err != nil {
		return "", err
	}
	b := jsonBuilder{strings: map[string]bool{}}
	for _, path := range paths {
		var normal string
		for _, step := range pathStep.FindAllStringSubmatch(path, -1) {
			key := step[1]
			if key == "" {
				normal += step[0]
				continue
			}
			if key[0] == '"' {
				if err := json.Unmarshal([]byte(key), &key); err != nil {
					return "", err
				}
			}
			normal += strconv.Quote(key)
		}
		b.strings[normal] = true
	}

	decoder := json.NewDecoder(bytes.NewReader(text))
	decoder.UseNumber()
	var document any
	if err := decoder.Decode(&document); err != nil {
		return "", err
	}
	expr := b.value(document, "")
	return "JSON_EXTRACT(JSON_ARRAY(" + expr + "), '$[0]')", b.err
}

type jsonBuilder struct {
	strings map[string]bool
	err     error
}

// value returns an argument for JSON_ARRAY or JSON_OBJECT.
func (b *jsonBuilder) value(v any, path string) string {
	var members []string
	switch v := v.(type) {
	case map[string]any:
		for _, key := range slices.Sorted(maps.Keys(v)) {
			members = append(members, sqltext.String(key), b.value(v[key], path+strconv.Quote(key)))
		}
		return "JSON_OBJECT(" + strings.Join(members, ",") + ")"
	case []any:
		for i, element := range v {
			members = append(members, b.value(element, fmt.Sprintf("%s[%d]", path, i)))
		}
		return "JSON_ARRAY(" + strings.Join(members, ",") + ")"
	case string:
		if b.strings[path] {
			return sqltext.String(v)
		}
		return b.typed(v)
	case json.Number:
		return b.number(v.String())
	case bool:
		return fmt.Sprintf("CAST('%t' AS JSON)", v)
	default:
		return "NULL"
	}
}

func (b *jsonBuilder) typed(printed string) string {
	for form, typ := range temporals {
		if form.MatchString(printed) {
			return "CAST('" + printed + "' AS " + typ + ")"
		}
	}
	if match := rawBytes.FindStringSubmatch(printed); match != nil && slices.Contains(stringTypes, match[1]) {
		if raw, err := base64.StdEncoding.DecodeString(match[2]); err == nil {
			return fmt.Sprintf("x'%x'", raw)
		}
	}
	b.err = fmt.Errorf("the JSON document holds the raw value %.40s, which no SQL expression can build", printed)
	return ""
}

// number writes a decimal as a double, as the binlog's decoder does: TiDB's JSON has no decimals.
func (b *jsonBuilder) number(printed string) string {
	_, signed := strconv.ParseInt(printed, 10, 64)
	_, unsigned := strconv.ParseUint(printed, 10, 64)
	if signed == nil || unsigned == nil {
		return printed
	}
	double, err := strconv.ParseFloat(printed, 64)
	shortest := strconv.FormatFloat(double, 'e', -1, 64)
	exact, _ := new(big.Rat).SetString(printed)
	kept, _ := new(big.Rat).SetString(shortest)
	if err != nil || exact.Cmp(kept) != 0 {
		b.err = fmt.Errorf("the JSON document holds the decimal %s, which would lose digits as a double", printed)
	}
	return shortest
}
