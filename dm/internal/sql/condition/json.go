package condition

import (
	"errors"
	"fmt"

	"github.com/pingcap/tidb/pkg/types"
)

func document(j types.BinaryJSON) value {
	return value{kind: json, json: j, collation: collations["utf8mb4_bin"]}
}

func parseDocument(text string) (value, error) {
	j, err := types.ParseBinaryJSONFromString(text)
	if err != nil {
		return value{}, fmt.Errorf("%.40q is not JSON", text)
	}
	return document(j), nil
}

// asDocument is for a function's argument, where text is parsed.
func (v value) asDocument() (types.BinaryJSON, error) {
	if v.kind == json {
		return v.json, nil
	}
	parsed, err := parseDocument(v.String())
	return parsed.json, err
}

// asScalar is for a comparison with a document, where text is a JSON string.
func (v value) asScalar() types.BinaryJSON {
	switch v.kind {
	case json:
		return v.json
	case exact:
		if n, err := v.number.ToInt(); err == nil {
			return types.CreateBinaryJSON(n)
		}
		if n, err := v.number.ToUint(); err == nil {
			return types.CreateBinaryJSON(n)
		}
		return types.CreateBinaryJSON(v.double())
	case approximate:
		return types.CreateBinaryJSON(v.float)
	case datetime:
		return types.CreateBinaryJSON(v.time)
	case duration:
		return types.CreateBinaryJSON(v.duration)
	default:
		return types.CreateBinaryJSON(v.text)
	}
}

func compareDocuments(a, b value) int {
	if a.truth || b.truth {
		// Beside a document, TRUE and FALSE are JSON's own.
		for _, v := range []*value{&a, &b} {
			if v.truth {
				*v = document(types.CreateBinaryJSON(v.isTrue()))
			}
		}
	}
	return types.CompareBinaryJSON(a.asScalar(), b.asScalar())
}

// documentNumber is what a document counts as in arithmetic.
func documentNumber(j types.BinaryJSON) float64 {
	f, _ := types.ConvertJSONToFloat(lenient.WithFlags(lenient.Flags().WithIgnoreTruncateErr(true)), j)
	return f
}

func parsePath(text string) (types.JSONPathExpression, error) {
	path, err := types.ParseJSONPathExpr(text)
	if err != nil {
		return path, fmt.Errorf("%q is not a JSON path", text)
	}
	return path, nil
}

// extract is JSON_EXTRACT. Without a path it returns the whole document.
func extract(v []value) (value, error) {
	j, err := v[0].asDocument()
	paths := make([]types.JSONPathExpression, len(v)-1)
	for i := 0; i < len(paths) && err == nil; i++ {
		paths[i], err = parsePath(v[i+1].String())
	}
	if err != nil || len(paths) == 0 {
		return document(j), err
	}
	if found, ok := j.Extract(paths); ok {
		return document(found), nil
	}
	return value{}, nil
}

// jsonText is the text that JSON functions return, which compares by code point.
func jsonText(s string) value {
	return value{kind: text, text: s, collation: collations["utf8mb4_bin"]}
}

func unquote(v []value) (value, error) {
	if v[0].kind != json {
		s, err := types.UnquoteString(v[0].String())
		return jsonText(s), err
	}
	if v[0].json.TypeCode == types.JSONTypeCodeString {
		return jsonText(string(v[0].json.GetString())), nil
	}
	return jsonText(v[0].String()), nil
}

func documentLength(v []value) (value, error) {
	part, err := extract(v)
	switch {
	case err != nil || part.kind == null:
		return part, err
	case part.json.TypeCode == types.JSONTypeCodeArray || part.json.TypeCode == types.JSONTypeCodeObject:
		return integer(int64(part.json.GetElemCount())), nil
	}
	return integer(1), nil
}

func contains(v []value) (value, error) {
	candidate, errCandidate := v[1].asDocument()
	part, err := extract(append([]value{v[0]}, v[2:]...))
	if err = errors.Join(err, errCandidate); err != nil || part.kind == null {
		return value{}, err
	}
	return boolean(types.ContainsBinaryJSON(part.json, candidate)), nil
}
