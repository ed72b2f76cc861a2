package apply

import (
	"errors"
	"slices"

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

// checkComputed adds a row to the statement's queries for those in which the target has computed another value.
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
	if s.sought%rowsPerCheck == 0 {
		s.checks = append(s.checks, text{tidb: s.tidb, session: s.session})
	}
	q, table := &s.checks[len(s.checks)-1], p.table.Target.String()
	if q.sql != nil {
		q.add(or)
	} else {
		// A wrong zone may show only in the latest rows, as when summer time begins.
		if !p.unique && len(p.zone.derived) == 0 {
			table = "(SELECT " + names(slices.Concat(p.written, p.computed)) + " FROM " + table + " LIMIT " + searchedRows + ") AS few"
		}
		q.add("SELECT 1 FROM ", table, " WHERE ")
	}
	s.sought++
	q.match(p, r)
	q.add(" AND (")
	q.each(known, " AND ", func(c *column) { q.identical(c, r) })
	q.add(") IS NOT TRUE")
}
