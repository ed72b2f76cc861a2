package apply

import (
	"errors"
	"slices"
	"strconv"

	"github.com/shardmerge/dm/dm/internal/sql/row"
	"github.com/shardmerge/dm/dm/internal/sql/schema"
)

// A row comes with the upstream's values of its generated columns, and the target computes its own.
// A statement fails if those differ.

// Without a key each look is a search, so only so many rows of a statement are sought, among so many of the table.
const soughtRows, searchedRows = 16, "1000"

// A query holds each row that it finds against all its terms, so it has few.
const rowsPerCheck = 64

// miscomputation is the failure of a row in which the target computes another value, whatever the time zone.
type miscomputation struct{ columns []string }

func (m *miscomputation) Error() string { return schema.Miscomputed(m.columns...) }

// Miscomputes returns what a failure says of the target's generated columns, or "". Such a change can be
// offered again with a plan that has Table.Miscomputes.
func Miscomputes(err error) string {
	if m := (*miscomputation)(nil); errors.As(err, &m) {
		return m.Error()
	}
	return ""
}

// findComputed leaves out a virtual column that depends on the time zone, since it has no one value.
func (p *Plan) findComputed() []*column {
	return slices.DeleteFunc(slices.Clone(p.columns), func(c *column) bool {
		return p.table.Miscomputes || c.target == nil || c.target.Generated == "" || c.source.Generated == "" ||
			slices.Contains(p.zone.virtual, c) || slices.Contains(p.zone.derived, c)
	})
}

// checksComputed reports whether a fitted row's failed check is to be put down to the plan's computed columns.
// A lax statement has a check of its own, which fails alike.
func (p *Plan) checksComputed(r row.Row) bool {
	return len(p.computed) > 0 && r != nil && p.unlabelled(r) == 0
}

// check is a query about some rows of a statement. It seeks one in which the target has computed another value.
// Where the key itself is computed, such a row cannot be sought, so it counts the right ones instead.
type check struct {
	text
	counts bool
	rows   int
}

// fault returns the condition that a row is wrong. The check must not be used again.
func (c *check) fault() string {
	if c.counts {
		return "(SELECT COUNT(*) FROM " + c.done() + ") < " + strconv.Itoa(c.rows)
	}
	return "EXISTS(SELECT 1 FROM " + c.done() + ")"
}

// nextCheck returns a check that is ready for the terms of one more row.
func (s *statement) nextCheck(p *Plan, counts bool) *check {
	s.sought++
	if n := len(s.checks); n > 0 && s.checks[n-1].counts == counts && s.checks[n-1].rows < rowsPerCheck {
		s.checks[n-1].rows++
		s.checks[n-1].add(or)
		return s.checks[n-1]
	}
	q, table := &check{text: text{tidb: s.tidb, session: s.session}, counts: counts, rows: 1}, p.table.Target.String()
	// A wrong zone may show only in the latest rows, as when summer time begins.
	if !p.unique && len(p.zone.derived) == 0 {
		table = "(SELECT " + names(slices.Concat(p.written, p.computed)) + " FROM " + table + " LIMIT " + searchedRows + ") AS few"
	}
	q.add(table, " WHERE ")
	s.checks = append(s.checks, q)
	return q
}

// checkComputed has the statement fail if the target computes another value for a row.
func (s *statement) checkComputed(p *Plan, r row.Row) {
	if len(p.zone.derived)+len(p.computed) == 0 {
		return
	}
	known := slices.DeleteFunc(slices.Clone(p.zone.derived), func(c *column) bool { return r[c.position].Kind == row.Null })
	if p.checksComputed(r) {
		known = append(known, p.computed...)
	}
	known = slices.DeleteFunc(known, func(c *column) bool { return r[c.position].Kind == row.Unfit })
	if len(known) == 0 || !p.unique && s.sought >= soughtRows {
		return
	}
	q := s.nextCheck(p, p.unique && slices.ContainsFunc(p.find, func(c *column) bool { return slices.Contains(known, c) }))
	q.match(p, r)
	q.add(" AND (")
	q.each(known, " AND ", func(c *column) {
		// The text of a document does not carry the digits of a decimal in it.
		if familyOf(c.target) == jsonFamily {
			q.equal(c, r)
		} else {
			q.identical(c, r)
		}
	})
	if q.add(")"); !q.counts {
		q.add(" IS NOT TRUE")
	}
}
