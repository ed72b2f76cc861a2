package snapshot

import (
	"bytes"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/pingcap/tidb/pkg/parser/mysql"

	"github.com/shardmerge/dm/dm/internal/source/binlog/jsonb"
)

// jsonStrings returns an expression that is NULL if a document's text parses back to it. Otherwise
// the document holds a date, a time, raw bytes or a long number, and the expression lists the paths
// of its true strings: whatever else is printed in quotes is one of those.
func jsonStrings(column string) string {
	return fmt.Sprintf("IF(%[1]s <=> CAST(CAST(%[1]s AS CHAR) AS JSON), NULL, IFNULL(JSON_SEARCH(%[1]s, 'all', '%%'), '[]'))", column)
}

var (
	// MySQL 5.7 prints the empty key as nothing.
	pathStep = regexp.MustCompile(`\.("(?:[^"\\]|\\.)*"|[^.\[]*)|\[\d+\]`)
	rawBytes = regexp.MustCompile(`(?s)^base64:type(\d+):(.*)$`)
	// temporals maps the way a value is printed to its type.
	temporals = map[*regexp.Regexp]byte{
		regexp.MustCompile(`^\d+-\d+-\d+$`):         mysql.TypeDate,
		regexp.MustCompile(`^\d+-\d+-\d+ [\d:.]+$`): mysql.TypeDatetime,
		regexp.MustCompile(`^-?\d+:[\d:.]+$`):       mysql.TypeDuration,
	}
)

// jsonTree returns what jsonb.Build takes, given a document's text and the value of jsonStrings.
func jsonTree(text, stringPaths []byte) (any, error) {
	// A single match is not put in an array.
	if !bytes.HasPrefix(stringPaths, []byte("[")) {
		stringPaths = slices.Concat([]byte("["), stringPaths, []byte("]"))
	}
	var paths []string
	if err := json.Unmarshal(stringPaths, &paths); err != nil {
		return nil, err
	}
	trueStrings := map[string]bool{}
	for _, path := range paths {
		var normal string
		for _, step := range pathStep.FindAllStringSubmatch(path, -1) {
			key := step[1]
			if step[0][0] == '[' {
				normal += step[0]
				continue
			}
			if strings.HasPrefix(key, `"`) {
				if err := json.Unmarshal([]byte(key), &key); err != nil {
					return nil, err
				}
			}
			normal += strconv.Quote(key)
		}
		trueStrings[normal] = true
	}

	decoder := json.NewDecoder(bytes.NewReader(text))
	decoder.UseNumber()
	var document any
	if err := decoder.Decode(&document); err != nil {
		return nil, err
	}
	return retype(document, "", trueStrings), nil
}

// retype gives the values that are only printed as strings their types back.
func retype(v any, path string, trueStrings map[string]bool) any {
	switch v := v.(type) {
	case map[string]any:
		for key, member := range v {
			v[key] = retype(member, path+strconv.Quote(key), trueStrings)
		}
	case []any:
		for i, element := range v {
			v[i] = retype(element, fmt.Sprintf("%s[%d]", path, i), trueStrings)
		}
	case string:
		if !trueStrings[path] {
			return opaque(v)
		}
	}
	return v
}

// opaque reads a printed value. One of an unknown form gets the type 0, which nothing builds.
func opaque(printed string) jsonb.Opaque {
	for form, code := range temporals {
		if form.MatchString(printed) {
			return jsonb.Opaque{Code: code, Text: printed}
		}
	}
	if match := rawBytes.FindStringSubmatch(printed); match != nil {
		code, badCode := strconv.ParseUint(match[1], 10, 8)
		if raw, err := base64.StdEncoding.DecodeString(match[2]); err == nil && badCode == nil {
			return jsonb.Opaque{Code: byte(code), Text: string(raw)}
		}
	}
	return jsonb.Opaque{}
}
