package sqlscan

import "strings"

// Bits of sql_mode that change how text is split.
const (
	modeANSIQuotes         = 1 << 2
	modeNoBackslashEscapes = 1 << 20
)

type tokenKind uint8

const (
	tokenEnd tokenKind = iota
	tokenWord
	tokenQuotedName
	tokenString
	tokenSymbol
)

type token struct {
	kind tokenKind
	text string
}

// is reports whether the token is one of some keywords or symbols.
func (t token) is(texts ...string) bool {
	for _, text := range texts {
		if (t.kind == tokenWord || t.kind == tokenSymbol) && strings.EqualFold(t.text, text) {
			return true
		}
	}
	return false
}

func (t token) isName() bool { return t.kind == tokenWord || t.kind == tokenQuotedName }

// scanner splits a statement, one token ahead.
type scanner struct {
	token
	rest string
	mode uint64
}

func newScanner(sql string, mode uint64) *scanner {
	s := &scanner{rest: sql, mode: mode}
	s.next()
	return s
}

// skip steps over any run of some keywords.
func (s *scanner) skip(words ...string) {
	for s.is(words...) {
		s.next()
	}
}

func (s *scanner) next() {
	s.skipBlanks()
	if s.rest == "" {
		s.token = token{}
		return
	}
	switch first := s.rest[0]; {
	case first == '`' || first == '"' && s.mode&modeANSIQuotes != 0:
		s.token = token{tokenQuotedName, s.quoted(false)}
	case first == '\'' || first == '"':
		s.token = token{tokenString, s.quoted(s.mode&modeNoBackslashEscapes == 0)}
	case isWordRune(rune(first)):
		after := strings.TrimLeftFunc(s.rest, isWordRune)
		s.token, s.rest = token{tokenWord, s.rest[:len(s.rest)-len(after)]}, after
	default:
		s.token, s.rest = token{tokenSymbol, s.rest[:1]}, s.rest[1:]
	}
}

func isWordRune(r rune) bool {
	return r >= 0x80 || r == '_' || r == '$' || '0' <= r && r <= '9' || 'a' <= r|0x20 && r|0x20 <= 'z'
}

// skipBlanks steps over space and comments, but into a comment that the server executes.
func (s *scanner) skipBlanks() {
	for {
		s.rest = strings.TrimLeft(s.rest, " \t\r\n\f\v")
		switch rest := s.rest; {
		case strings.HasPrefix(rest, "/*!"), strings.HasPrefix(rest, "/*M!"):
			s.rest = strings.TrimLeft(rest[strings.IndexByte(rest, '!')+1:], "0123456789")
		case strings.HasPrefix(rest, "*/"):
			s.rest = rest[2:]
		case strings.HasPrefix(rest, "/*"):
			_, s.rest, _ = strings.Cut(rest[2:], "*/")
		case strings.HasPrefix(rest, "#"), len(rest) > 2 && rest[:2] == "--" && rest[2] <= ' ':
			_, s.rest, _ = strings.Cut(rest, "\n")
		default:
			return
		}
	}
}

// quoted reads up to the closing quote, and returns the text with doubled quotes undone.
func (s *scanner) quoted(escapes bool) string {
	quote, rest := s.rest[:1], s.rest[1:]
	for i := 0; i < len(rest); i++ {
		switch {
		case escapes && rest[i] == '\\', strings.HasPrefix(rest[i:], quote+quote):
			i++
		case rest[i] == quote[0]:
			s.rest = rest[i+1:]
			return strings.ReplaceAll(rest[:i], quote+quote, quote)
		}
	}
	s.rest = ""
	return rest
}
