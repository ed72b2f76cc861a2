// Package sqltext writes column values as SQL literals. The session that runs them must use
// utf8mb4 and allow backslash escapes.
package sqltext

import (
	"encoding/hex"
	"errors"
	"strings"

	"github.com/shardmerge/dm/dm/internal/sql/row"
	"github.com/shardmerge/dm/dm/internal/sql/schema"
	"github.com/shardmerge/dm/dm/internal/sql/syntax"
)

// hexLimit is the longest binary string written in hex, which is legible but twice the size.
const hexLimit = 256

// Append appends v, a value of the source column c, as a literal for a MySQL or TiDB target. It
// fails for an Unfit value, and for text that TiDB would need in UTF-8 and that has no such form.
func Append(dst []byte, v row.Value, c *schema.Column, tidb bool) ([]byte, error) {
	switch v.Kind {
	case row.Null:
		return append(dst, "NULL"...), nil
	case row.Number, row.Expr:
		return append(dst, v.Text...), nil
	case row.Float:
		dst = append(dst, v.Text...)
		if !strings.ContainsAny(v.Text, "eE") {
			// Without an exponent the server reads a DECIMAL, and rounds twice.
			dst = append(dst, "e0"...)
		}
		return dst, nil
	case row.Bytes:
		return AppendBytes(dst, v.Text), nil
	case row.Temporal, row.JSON:
		return AppendString(dst, v.Text), nil
	case row.Text:
		return appendText(dst, v.Text, Charset(c), tidb)
	default:
		return dst, errors.New(v.Text)
	}
}

// appendText leaves the conversion of a legacy character set to MySQL, whose own tables are exact.
// TiDB knows few of them, and stores what it calls latin1 as UTF-8, so it always gets UTF-8.
func appendText(dst []byte, text, charset string, tidb bool) ([]byte, error) {
	if syntax.IsUTF8(text, charset) {
		return AppendString(dst, text), nil
	}
	if !tidb && !syntax.IsWide(charset) {
		dst = append(append(append(dst, '_'), charset...), " x'"...)
		return append(hex.AppendEncode(dst, []byte(text)), '\''), nil
	}
	text, err := Decode(text, charset)
	return AppendString(dst, text), err
}

// AppendString appends UTF-8 text in quotes.
func AppendString(dst []byte, s string) []byte { return syntax.AppendString(dst, s) }

// AppendBytes appends a binary string.
func AppendBytes(dst []byte, s string) []byte {
	if len(s) > hexLimit {
		return AppendString(append(dst, "_binary"...), s)
	}
	return append(hex.AppendEncode(append(dst, "x'"...), []byte(s)), '\'')
}

// String returns UTF-8 text in quotes.
func String(s string) string { return string(AppendString(nil, s)) }

// Bytes returns the literal of a binary string.
func Bytes(b []byte) string { return string(AppendBytes(nil, string(b))) }
