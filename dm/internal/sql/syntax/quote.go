package syntax

import "strings"

// Quote returns an identifier as it is written in SQL.
func Quote(identifier string) string {
	return "`" + strings.ReplaceAll(identifier, "`", "``") + "`"
}

// escaped gives the two characters that stand for a byte in a string literal, or "" if it stands for itself.
var escaped = [256]string{'\'': `''`, '\\': `\\`, 0: `\0`, '\n': `\n`, '\r': `\r`, 0x1a: `\Z`}

// AppendString appends a string literal, for a session that has backslash escapes.
func AppendString(dst []byte, s string) []byte {
	dst = append(dst, '\'')
	start := 0
	for i := range len(s) {
		if c := s[i]; c <= '\\' && escaped[c] != "" {
			dst = append(append(dst, s[start:i]...), escaped[c]...)
			start = i + 1
		}
	}
	return append(append(dst, s[start:]...), '\'')
}
