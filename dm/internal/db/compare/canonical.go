package compare

import (
	"bytes"
	"encoding/json"
	"hash/maphash"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/shardmerge/dm/dm/internal/db/shards"
)

// A value's hash is odd, so it is neither of these.
const (
	absent uint64 = 0 // the shard has no such column
	null   uint64 = 2
)

var seed = maphash.MakeSeed()

func hashValue(value []byte) uint64 { return maphash.Bytes(seed, value) | 1 }

// canonical returns one spelling for a value, whichever server printed it from however wide a
// column. Text arrives in utf8mb4 and is compared byte by byte, so collations play no part.
func canonical(class shards.Class, value []byte) []byte {
	switch class {
	case shards.Integer, shards.Decimal, shards.Bit:
		// ZEROFILL pads, and such a column has no sign.
		for len(value) > 1 && value[0] == '0' && value[1] != '.' {
			value = value[1:]
		}
		return trimFraction(value)
	case shards.Float:
		if f, err := strconv.ParseFloat(string(value), 64); err == nil {
			return formatDouble(f)
		}
	case shards.Temporal:
		return bytes.TrimSuffix(trimFraction(value), []byte(" 00:00:00"))
	case shards.Set:
		members := bytes.Split(value, []byte(","))
		slices.SortFunc(members, bytes.Compare)
		return bytes.Join(members, []byte(","))
	case shards.JSON:
		decoder := json.NewDecoder(bytes.NewReader(value))
		decoder.UseNumber()
		var document any
		if decoder.Decode(&document) == nil && decoder.InputOffset() == int64(len(bytes.TrimRight(value, " \t\r\n"))) {
			if text, err := json.Marshal(canonicalJSON(document)); err == nil {
				if isDouble(document) && !bytes.Contains(text, []byte(".")) {
					text = append(text, ".0"...)
				}
				return text
			}
		}
	}
	return value
}

func trimFraction(value []byte) []byte {
	if bytes.IndexByte(value, '.') < 0 {
		return value
	}
	return bytes.TrimSuffix(bytes.TrimRight(value, "0"), []byte("."))
}

func formatDouble(f float64) []byte {
	if f == 0 {
		return []byte("0") // also for -0
	}
	return strconv.AppendFloat(nil, f, 'f', -1, 64)
}

// rawBytes is how a binary string in a document is printed. Servers differ in the type they name.
var rawBytes = regexp.MustCompile(`^base64:type\d+:`)

// isDouble reports whether a whole document is a number that no integer type holds as it is written.
func isDouble(document any) bool {
	number, ok := document.(json.Number)
	_, signed := strconv.ParseInt(string(number), 10, 64)
	_, unsigned := strconv.ParseUint(string(number), 10, 64)
	return ok && signed != nil && unsigned != nil
}

// canonicalJSON compares numbers by value, since within an array or object some servers print the double 3.0 as 3.
func canonicalJSON(v any) any {
	switch v := v.(type) {
	case map[string]any:
		for key, member := range v {
			v[key] = canonicalJSON(member)
		}
	case []any:
		for i, member := range v {
			v[i] = canonicalJSON(member)
		}
	case string:
		if prefix := rawBytes.FindString(v); prefix != "" {
			return "base64:" + strings.ReplaceAll(v[len(prefix):], "\n", "")
		}
	case json.Number:
		if f, err := v.Float64(); err == nil && (f == 0 || strings.ContainsAny(string(v), ".eE")) {
			return json.Number(formatDouble(f))
		}
	}
	return v
}
