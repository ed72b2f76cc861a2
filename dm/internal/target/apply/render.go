package apply

import (
	"cmp"
	"slices"
	"strings"
	"time"

	"github.com/shardmerge/dm/dm/internal/sql/row"
	"github.com/shardmerge/dm/dm/internal/sql/schema"
)

// form is a statement that takes many rows. Shards whose forms are equal share statements.
type form struct {
	head, separator, tail string
}

func (p *Plan) writeForms() {
	var assignments []string
	for _, c := range p.written {
		if !slices.Contains(p.fixed, c) || c.target.OnUpdate != "" || c == p.written[0] {
			assignments = append(assignments, c.quoted+"=VALUES("+c.quoted+")")
		}
	}
	for _, other := range p.others {
		if other.OnUpdate != "" {
			p.pinned += "," + schema.Quote(other.Name) + "=" + schema.Quote(other.Name)
		}
	}
	into := " INTO " + p.table.Target.String() + " (" + names(p.written) + ") VALUES "
	p.insert = form{"INSERT" + into, ",", ""}
	p.replace = form{"REPLACE" + into, ",", ""}
	p.upsert = form{"INSERT" + into, ",", " ON DUPLICATE KEY UPDATE " + strings.Join(assignments, ",") + p.pinned}

	from := "DELETE FROM " + p.table.Target.String() + " WHERE "
	switch {
	case len(p.find) == 1:
		p.remove = form{from + names(p.find) + " IN (", ",", ")"}
	case !slices.ContainsFunc(p.find, func(c *column) bool { return familyOf(c.target) != integerFamily }):
		p.remove = form{from + "(" + names(p.find) + ") IN (", ",", ")"}
	default:
		// In a row constructor, MySQL does not convert a literal to its column's type and character set.
		p.remove = form{from, or, ""}
	}
}

const or = " OR "

func names(columns []*column) string {
	quoted := make([]string, len(columns))
	for i, c := range columns {
		quoted[i] = c.quoted
	}
	return strings.Join(quoted, ",")
}

// style is what the SQL depends on besides the changes.
type style struct {
	tidb bool
	zone *time.Location
	// trusting leaves out the checks that the target still has its keys.
	trusting bool
}

// kind is what the rows of one statement have in common.
type kind struct {
	form
	session
	suspect suspicion
}

// level collects the statements of ops that can run in any order, and then moves them to sql.
type level struct {
	style
	statements []*statement
	open       map[kind]*statement
	// last is the statement that took the last row, which mostly takes the next one too.
	last     *statement
	lastKind kind

	sql []string
	err error
}

// render returns the statements for ops that are sorted by level.
func render(ops []*op, how style) ([]string, error) {
	l := level{style: how, open: map[kind]*statement{}}
	ops = l.net(ops)
	for i, o := range ops {
		if l.write(o); i+1 == len(ops) || ops[i+1].level != o.level {
			l.flush()
		}
	}
	return l.sql, l.err
}

func (l *level) flush() {
	for _, adds := range [...]bool{false, true} {
		for _, s := range l.statements {
			if s.adds == adds {
				var err error
				l.sql, err = s.finish(l.sql)
				l.err = cmp.Or(l.err, err)
			}
		}
	}
	l.statements, l.last = l.statements[:0], nil
	clear(l.open)
}

func (l *level) start(in session, suspect suspicion) *statement {
	s := &statement{text: text{tidb: l.tidb, session: in}, rows: 1}
	if !l.trusting {
		s.suspect = suspect
	}
	l.statements = append(l.statements, s)
	return s
}

// next returns the statement of that kind, ready for one more row.
func (l *level) next(k kind) *statement {
	if l.last == nil || l.lastKind != k {
		l.last, l.lastKind = l.open[k], k
	}
	if l.last != nil {
		l.last.add(k.separator)
		l.last.rows++
		return l.last
	}
	s := l.start(k.session, k.suspect)
	s.add(k.head)
	s.tail, l.open[k], l.last = k.tail, s, s
	return s
}

func (l *level) write(o *op) {
	p := o.plan
	var between row.Row
	if o.before != nil && o.after != nil {
		between = p.nudged(o.before, o.after)
	}
	switch {
	case o.before == nil && o.after == nil:
	case o.safe:
		if between != nil && p.unique {
			l.update(p, o.before, between)
		}
		l.writeSafely(o)
	case between != nil:
		l.update(p, o.before, between)
		l.update(p, between, o.after).checkComputed(p, o.after)
	case o.before == nil:
		l.put(p, p.insert, o.after, "")
	case o.after == nil:
		l.remove(p, o.before)
	case p.upsertKeys > 0 && same(p.fixed, o.before, o.after) && p.unlabelled(o.after) == 0:
		l.put(p, p.upsert, o.after, allInserted)
	default:
		l.update(p, o.before, o.after).checkComputed(p, o.after)
	}
}

func (l *level) update(p *Plan, before, after row.Row) *statement {
	s := l.start(l.sessionFor(p, after), p.overreach())
	s.add("UPDATE ", p.table.Target.String(), " SET ")
	s.each(p.written, ",", func(c *column) {
		s.add(c.quoted, "=")
		s.value(c, after)
	})
	s.add(p.pinned)
	s.where(p, before)
	s.unlabelled += p.unlabelled(after)
	return s
}

// writeSafely writes a change that may have been applied before.
func (l *level) writeSafely(o *op) {
	p := o.plan
	var suspect suspicion
	switch {
	case !p.unique:
		for _, r := range [...]row.Row{o.before, o.after} {
			if r != nil {
				l.remove(p, r)
			}
		}
	case o.before == nil:
	case o.after == nil || !same(p.find, o.before, o.after):
		l.remove(p, o.before)
	default:
		suspect = allInserted
	}
	switch {
	case o.after == nil:
	case p.upsertKeys == 1 && (o.before == nil || same(p.fixed, o.before, o.after)) && p.unlabelled(o.after) == 0:
		// Unlike REPLACE, this keeps the values of the target's own columns.
		l.put(p, p.upsert, o.after, suspect)
	default:
		l.put(p, p.replace, o.after, suspect)
	}
}

// sessionFor returns the session in which a row can be stored. An upsert cannot be lax, since MySQL
// warns of its VALUES(), which would be taken for an altered value.
func (l *level) sessionFor(p *Plan, r row.Row) session {
	return session{offset: p.zone.offset(l.zone, r), lax: p.unlabelled(r) > 0}
}

func (l *level) put(p *Plan, f form, r row.Row, suspect suspicion) {
	s := l.next(kind{f, l.sessionFor(p, r), suspect})
	s.adds = true
	s.tuple(p.written, r)
	s.unlabelled += p.unlabelled(r)
	s.checkComputed(p, r)
}

// overreach returns the suspicion on a statement that finds its rows by the plan's key.
func (p *Plan) overreach() suspicion {
	if p.unique {
		return tooMany
	}
	return ""
}

func (l *level) remove(p *Plan, r row.Row) {
	// An index on a virtual column must be searched in the zone in which it was written.
	in := session{offset: p.zone.offset(l.zone, r)}
	// In a list of labels, the number that stands for none would be read as a label.
	if !p.unique || p.unlabelled(r) > 0 {
		s := l.start(in, p.overreach())
		s.add("DELETE FROM ", p.table.Target.String())
		s.where(p, r)
		return
	}
	if s := l.next(kind{p.remove, in, tooMany}); p.remove.separator == or {
		s.equalKey(p.find, r)
	} else if len(p.find) == 1 {
		s.value(p.find[0], r)
	} else {
		s.tuple(p.find, r)
	}
}
