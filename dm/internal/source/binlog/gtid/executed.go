package gtid

import "strings"

// Executed is what a server has in its binlog. Unlike a MariaDB position it tells apart two transactions
// with one number, as a promoted replica makes when it goes on from the last that it received.
type Executed struct {
	set *Set
	// last holds the latest number of each of MariaDB's origins.
	last map[string]uint64
}

// ParseExecuted reads MySQL's gtid_executed or MariaDB's gtid_binlog_state.
func ParseExecuted(text string) (Executed, error) {
	e := Executed{set: &Set{}, last: map[string]uint64{}}
	for item := range strings.SplitSeq(text, ",") {
		one, err := Parse(item)
		if err != nil {
			return Executed{}, err
		}
		e.set.Merge(one)
		for _, id := range one.latest {
			e.last[id.Origin] = id.Number
		}
	}
	return e, nil
}

// Has reports whether the server has a transaction.
func (e Executed) Has(id ID) bool {
	if _, ok := domain(id.Origin); ok {
		return id.Number <= e.last[id.Origin]
	}
	return e.set.Has(id)
}

// Covers reports whether the server has every transaction of a set.
func (e Executed) Covers(s *Set) bool {
	for _, id := range s.latest {
		if !e.Has(id) {
			return false
		}
	}
	return e.set.Covers(&Set{spans: s.spans})
}

// Shared returns those of a set's transactions that the server has. A MariaDB position stays as it is
// if the server has nothing of its origin, since nothing then says where their histories part.
func (e Executed) Shared(s *Set) *Set {
	both := &Set{}
	for _, id := range s.latest {
		if last, known := e.last[id.Origin]; known {
			id.Number = min(id.Number, last)
		}
		both.add(id.Origin, span{id.Number, id.Number})
	}
	for origin, spans := range s.spans {
		for _, ours := range spans {
			for _, theirs := range e.set.spans[origin] {
				if common := (span{max(ours.first, theirs.first), min(ours.last, theirs.last)}); common.first <= common.last {
					both.add(origin, common)
				}
			}
		}
	}
	return both
}
