// Package gtid holds sets of global transaction identifiers, in MySQL's form (with tags) and in
// MariaDB's.
package gtid

import (
	"cmp"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

// ID names one transaction. The zero ID stands for an anonymous one.
type ID struct {
	// Origin is "uuid" or "uuid:tag" in MySQL, and "domain-server" in MariaDB.
	Origin string `json:"origin"`
	Number uint64 `json:"number"`
}

const uuidLength = 36

// domain returns the replication domain of a MariaDB origin.
func domain(origin string) (string, bool) {
	if len(origin) >= uuidLength {
		return "", false
	}
	d, _, ok := strings.Cut(origin, "-")
	return d, ok
}

type span struct{ first, last uint64 }

// Set is a set of transactions. MariaDB names only the last one of each domain, which stands for
// all before it. The zero Set is empty.
type Set struct {
	spans  map[string][]span // by origin; sorted, with gaps between them
	latest map[string]ID     // by domain
}

var (
	mariaText = regexp.MustCompile(`^(\d{1,10}-\d{1,10})-(\d+)$`)
	uuidText  = regexp.MustCompile(`^[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}$`)
	tagText   = regexp.MustCompile(`^[a-z_][a-z0-9_]{0,31}$`)
)

// Parse reads a set as either server prints it.
func Parse(text string) (*Set, error) {
	s := &Set{}
	for item := range strings.SplitSeq(strings.ToLower(text), ",") {
		if item = strings.TrimSpace(item); item != "" && !s.parseItem(item) {
			return nil, fmt.Errorf("%q is neither uuid:first-last nor domain-server-number", item)
		}
	}
	return s, nil
}

func (s *Set) parseItem(item string) bool {
	if m := mariaText.FindStringSubmatch(item); m != nil {
		n, err := strconv.ParseUint(m[2], 10, 64)
		s.add(m[1], span{n, n})
		return err == nil
	}
	parts := strings.Split(item, ":")
	if len(parts) < 2 || !uuidText.MatchString(parts[0]) {
		return false
	}
	origin := parts[0]
	for _, part := range parts[1:] {
		if tagText.MatchString(part) {
			origin = parts[0] + ":" + part
			continue
		}
		from, to, isRange := strings.Cut(part, "-")
		if !isRange {
			to = from
		}
		first, err1 := strconv.ParseUint(from, 10, 63)
		last, err2 := strconv.ParseUint(to, 10, 63)
		if err1 != nil || err2 != nil || first > last {
			return false
		}
		// Stock DM writes an empty set as a zero UUID with the number 0.
		if last > 0 {
			s.add(origin, span{max(first, 1), last})
		}
	}
	return true
}

func (s *Set) add(origin string, next span) {
	if s.spans == nil {
		s.spans, s.latest = map[string][]span{}, map[string]ID{}
	}
	if d, ok := domain(origin); ok {
		if next.last > 0 {
			s.latest[d] = ID{origin, next.last}
		}
		return
	}
	all := append(s.spans[origin], next)
	slices.SortFunc(all, func(a, b span) int { return cmp.Compare(a.first, b.first) })
	merged := all[:1]
	for _, sp := range all[1:] {
		if tail := &merged[len(merged)-1]; sp.first <= tail.last+1 {
			tail.last = max(tail.last, sp.last)
		} else {
			merged = append(merged, sp)
		}
	}
	s.spans[origin] = merged
}

// Merge adds the transactions of other. In a MariaDB domain that both name, other's is the last.
func (s *Set) Merge(other *Set) {
	for origin, spans := range other.spans {
		for _, sp := range spans {
			s.add(origin, sp)
		}
	}
	for _, id := range other.latest {
		s.add(id.Origin, span{id.Number, id.Number})
	}
}

// LastBeside returns the last transaction of the MariaDB domain that id is in.
func (s *Set) LastBeside(id ID) ID {
	d, _ := domain(id.Origin)
	return s.latest[d]
}

// Has reports whether the set holds a transaction.
func (s *Set) Has(id ID) bool {
	if d, ok := domain(id.Origin); ok {
		return id.Number <= s.latest[d].Number
	}
	return s.holds(id.Origin, span{id.Number, id.Number})
}

func (s *Set) holds(origin string, inner span) bool {
	return slices.ContainsFunc(s.spans[origin], func(sp span) bool {
		return sp.first <= inner.first && inner.last <= sp.last
	})
}

// Covers reports whether the set holds every transaction of other.
func (s *Set) Covers(other *Set) bool {
	for origin, spans := range other.spans {
		for _, sp := range spans {
			if !s.holds(origin, sp) {
				return false
			}
		}
	}
	for _, id := range other.latest {
		if !s.Has(id) {
			return false
		}
	}
	return true
}

// String returns the set in the server's syntax, sorted and on one line.
func (s *Set) String() string {
	var items []string
	previous := ""
	for _, origin := range slices.Sorted(maps.Keys(s.spans)) {
		if uuid := origin[:uuidLength]; uuid != previous {
			items, previous = append(items, uuid), uuid
		}
		text := append([]byte(items[len(items)-1]), origin[uuidLength:]...)
		for _, sp := range s.spans[origin] {
			text = strconv.AppendUint(append(text, ':'), sp.first, 10)
			if sp.last > sp.first {
				text = strconv.AppendUint(append(text, '-'), sp.last, 10)
			}
		}
		items[len(items)-1] = string(text)
	}
	numerically := func(a, b string) int { return cmp.Or(cmp.Compare(len(a), len(b)), cmp.Compare(a, b)) }
	for _, d := range slices.SortedFunc(maps.Keys(s.latest), numerically) {
		items = append(items, fmt.Sprintf("%s-%d", s.latest[d].Origin, s.latest[d].Number))
	}
	return strings.Join(items, ",")
}
