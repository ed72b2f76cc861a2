// Package syntax fits the DDL of MySQL and MariaDB to TiDB's parser. It reads a statement under
// its SQL mode, disguises the syntax that the parser lacks and undoes the disguise on printing.
package syntax

import "strings"

// The bits of sql_mode that change how text is split into tokens.
const (
	modeANSIQuotes         = 1 << 2
	modeNoBackslashEscapes = 1 << 20
)

// Kind is the lexical class of a Token.
type Kind uint8

// The kinds of token.
const (
	// Word is a keyword, a bare name or a run of digits.
	Word Kind = iota
	// QuotedName is an identifier in quotes.
	QuotedName
	// Text is a string literal.
	Text
	// Symbol is one character of punctuation, or the rest of a statement whose quote never closes.
	Symbol
)

// Token is one unit of a statement. The Value of a quoted token has no quotes or escapes.
type Token struct {
	Kind  Kind
	Value string
	// glued tokens follow their predecessor directly, as the parts of 1.5 or x'00' do.
	glued bool
}

// Scan splits a statement into tokens. Comments are dropped, except that MySQL's versioned
// comments give their content.
func Scan(sql string, mode uint64) Tokens {
	var tokens Tokens
	glued, versioned := false, false
	for sql != "" {
		if rest := skipBlank(sql, &versioned); len(rest) < len(sql) {
			sql, glued = rest, false
			continue
		}
		var token Token
		token, sql = scanToken(sql, mode)
		token.glued, glued = glued, true
		tokens = append(tokens, token)
	}
	for tokens.At(len(tokens)-1, ";") {
		tokens = tokens[:len(tokens)-1]
	}
	return tokens
}

// skipBlank passes one space, one comment or one end of a versioned comment.
func skipBlank(sql string, versioned *bool) string {
	switch {
	case sql[0] <= ' ':
		return sql[1:]
	case sql[0] == '#', strings.HasPrefix(sql, "--") && (len(sql) == 2 || sql[2] <= ' '):
		_, rest, _ := strings.Cut(sql, "\n")
		return rest
	case strings.HasPrefix(sql, "/*!"):
		*versioned = true
		return strings.TrimLeft(sql[3:], "0123456789")
	case strings.HasPrefix(sql, "/*"):
		_, rest, _ := strings.Cut(sql[2:], "*/")
		return rest
	case *versioned && strings.HasPrefix(sql, "*/"):
		*versioned = false
		return sql[2:]
	}
	return sql
}

func scanToken(sql string, mode uint64) (Token, string) {
	switch c := sql[0]; {
	case c == '`', c == '"' && mode&modeANSIQuotes != 0:
		return scanQuoted(sql, QuotedName, false)
	case c == '\'', c == '"':
		return scanQuoted(sql, Text, mode&modeNoBackslashEscapes == 0)
	case !inWord(c):
		return Token{Kind: Symbol, Value: sql[:1]}, sql[1:]
	}
	end := 1
	for end < len(sql) && inWord(sql[end]) {
		end++
	}
	return Token{Kind: Word, Value: sql[:end]}, sql[end:]
}

func inWord(c byte) bool {
	return c >= 0x80 || c == '_' || c == '$' || '0' <= c && c <= '9' || 'a' <= c|0x20 && c|0x20 <= 'z'
}

var escapes = map[byte]string{'0': "\x00", 'b': "\b", 'n': "\n", 'r': "\r", 't': "\t", 'Z': "\x1a", '%': `\%`, '_': `\_`}

func scanQuoted(sql string, kind Kind, backslashes bool) (Token, string) {
	var value strings.Builder
	for i := 1; i < len(sql); i++ {
		c, more := sql[i], i+1 < len(sql)
		switch {
		case c == '\\' && backslashes && more:
			i++
			if meant, ok := escapes[sql[i]]; ok {
				value.WriteString(meant)
			} else {
				value.WriteByte(sql[i])
			}
		case c != sql[0]:
			value.WriteByte(c)
		case more && sql[i+1] == c:
			value.WriteByte(c)
			i++
		default:
			return Token{Kind: kind, Value: value.String()}, sql[i+1:]
		}
	}
	return Token{Kind: Symbol, Value: sql}, ""
}

var literalEscaper = strings.NewReplacer(`'`, `''`, `\`, `\\`, "\x00", `\0`, "\n", `\n`, "\r", `\r`, "\x1a", `\Z`)

// String returns the token as it is written under the default SQL mode.
func (t Token) String() string {
	switch t.Kind {
	case QuotedName:
		return "`" + strings.ReplaceAll(t.Value, "`", "``") + "`"
	case Text:
		return "'" + literalEscaper.Replace(t.Value) + "'"
	default:
		return t.Value
	}
}
