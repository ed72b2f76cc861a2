package syntax

import (
	"math"
	"slices"
	"strings"
)

// The bits of sql_mode that change how a statement is read.
const (
	ANSIQuotes         = 1 << 2
	NoBackslashEscapes = 1 << 20
	// MariaDB is no bit of a server's. It asks for MariaDB's reading of a statement.
	MariaDB = 1 << 63

	modeOracle      = 1 << 9
	modeMaxDB       = 1 << 12
	modeEmptyIsNull = 1 << 32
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
	Value string
	// from and to are the token's offsets in the text that it was read from.
	from, to uint32
	Kind     Kind
	// glued tokens follow their predecessor directly, as the parts of 1.5 or x'00' do.
	glued bool
}

// Is reports whether the token is one of the given keywords or symbols.
func (t Token) Is(choices ...string) bool {
	return (t.Kind == Word || t.Kind == Symbol) &&
		slices.ContainsFunc(choices, func(c string) bool { return len(c) == len(t.Value) && strings.EqualFold(c, t.Value) })
}

// Scanner splits a statement into tokens. Comments are dropped, except that a versioned comment
// gives its content: a server logs one that it did not run as a plain comment.
type Scanner struct {
	sql, rest string
	mode      uint64
	versioned bool
}

// NewScanner starts on a statement that is written for an SQL mode.
func NewScanner(sql string, mode uint64) *Scanner { return &Scanner{sql: sql, rest: sql, mode: mode} }

// Next returns the next token, if there is one.
func (s *Scanner) Next() (token Token, ok bool) {
	glued := len(s.rest) < len(s.sql)
	for s.rest != "" && s.skipBlank() {
		glued = false
	}
	if s.rest == "" {
		return Token{}, false
	}
	from := len(s.sql) - len(s.rest)
	token, s.rest = scanToken(s.rest, s.mode)
	token.glued, token.from, token.to = glued, uint32(from), uint32(len(s.sql)-len(s.rest))
	return token, true
}

// Scan returns all the tokens of a statement, but for the semicolons that end it.
func Scan(sql string, mode uint64) Tokens { return scan(sql, mode, math.MaxInt) }

func scan(sql string, mode uint64, most int) Tokens {
	var tokens Tokens
	for s := NewScanner(sql, mode); len(tokens) < most; {
		token, ok := s.Next()
		if !ok {
			for tokens.At(len(tokens)-1, ";") {
				tokens = tokens[:len(tokens)-1]
			}
			break
		}
		tokens = append(tokens, token)
	}
	return tokens
}

// skipBlank passes one space, one comment or one end of a versioned comment, if one comes next.
func (s *Scanner) skipBlank() bool {
	switch sql := s.rest; {
	case sql[0] <= ' ':
		s.rest = sql[1:]
	case sql[0] == '#', strings.HasPrefix(sql, "--") && (len(sql) == 2 || sql[2] <= ' '):
		_, s.rest, _ = strings.Cut(sql, "\n")
	case strings.HasPrefix(sql, "/*!"), strings.HasPrefix(sql, "/*M!") && s.mode&MariaDB != 0:
		_, content, _ := strings.Cut(sql, "!")
		s.rest, s.versioned = s.withoutVersion(content), true
	case strings.HasPrefix(sql, "/*"):
		_, s.rest, _ = strings.Cut(sql[2:], "*/")
	case s.versioned && strings.HasPrefix(sql, "*/"):
		s.rest, s.versioned = sql[2:], false
	default:
		return false
	}
	return true
}

// withoutVersion drops the five or six digits that may open a versioned comment. Any others are its content.
func (s *Scanner) withoutVersion(content string) string {
	rest := strings.TrimLeft(content, "0123456789")
	switch digits := len(content) - len(rest); {
	case digits < 5:
		return content
	case digits > 5 && s.mode&MariaDB != 0, digits == 6 && rest != "" && rest[0] <= ' ':
		return content[6:]
	}
	return content[5:]
}

func scanToken(sql string, mode uint64) (Token, string) {
	switch c := sql[0]; {
	case c == '`', c == '"' && mode&ANSIQuotes != 0:
		return scanQuoted(sql, QuotedName, false)
	case c == '\'', c == '"':
		return scanQuoted(sql, Text, mode&NoBackslashEscapes == 0)
	case !inWord(c):
		return Token{Kind: Symbol, Value: sql[:1]}, sql[1:]
	}
	end := 1
	for end < len(sql) && inWord(sql[end]) {
		end++
	}
	return Token{Kind: Word, Value: sql[:end]}, sql[end:]
}

func isWord(text string) bool {
	return text != "" && !strings.ContainsFunc(text, func(r rune) bool { return r < 0x80 && !inWord(byte(r)) })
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

// String returns the token as it is written under the default SQL mode.
func (t Token) String() string {
	switch t.Kind {
	case QuotedName:
		return Quote(t.Value)
	case Text:
		return string(AppendString(nil, t.Value))
	default:
		return t.Value
	}
}
