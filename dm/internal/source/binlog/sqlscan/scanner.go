package sqlscan

import "github.com/shardmerge/dm/dm/internal/sql/syntax"

// scanner holds one token of a statement at a time, since a logged INSERT may have millions.
type scanner struct {
	syntax.Token
	ended  bool
	source *syntax.Scanner
}

func newScanner(sql string, mode uint64) *scanner {
	s := &scanner{source: syntax.NewScanner(sql, mode)}
	s.next()
	return s
}

func (s *scanner) next() {
	token, ok := s.source.Next()
	s.Token, s.ended = token, !ok
}

func (s *scanner) isName() bool {
	return !s.ended && (s.Kind == syntax.Word || s.Kind == syntax.QuotedName)
}

// skip steps over any run of some keywords.
func (s *scanner) skip(words ...string) {
	for s.Is(words...) {
		s.next()
	}
}
