package apply

import (
	"cmp"
	"slices"
	"strings"

	"github.com/shardmerge/dm/dm/internal/sql/row"
	"github.com/shardmerge/dm/dm/internal/sql/schema"
	"github.com/shardmerge/dm/dm/internal/sql/sqltext"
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

// text is SQL under construction. It keeps the first value that could not be written.
type text struct {
	sql  []byte
	tidb bool
	err  error
}

func (t *text) add(pieces ...string) {
	for _, piece := range pieces {
		t.sql = append(t.sql, piece...)
	}
}

func (t *text) value(c *column, r row.Row) {
	var err error
	if t.sql, err = sqltext.Append(t.sql, r[c.position], c.literal, t.tidb); err != nil && t.err == nil {
		t.err = &misfit{column: c, reason: err.Error(), hopeless: true}
	}
}

// each writes something for each column, with a separator between.
func (t *text) each(columns []*column, separator string, write func(*column)) {
	for i, c := range columns {
		if i > 0 {
			t.add(separator)
		}
		write(c)
	}
}

func (t *text) tuple(columns []*column, r row.Row) {
	t.add("(")
	t.each(columns, ",", func(c *column) { t.value(c, r) })
	t.add(")")
}

// statement is a text with its place among the statements of one level.
type statement struct {
	text
	tail string
	// adds puts it after the statements that remove rows, as the halves of a safe update need.
	adds bool
}

// level collects the statements of ops that can run in any order.
type level struct {
	tidb       bool
	statements []*statement
	open       map[form]*statement
}

func (l *level) start(adds bool) *statement {
	s := &statement{text: text{tidb: l.tidb}, adds: adds}
	l.statements = append(l.statements, s)
	return s
}

// next returns the statement of that form, ready for one more row.
func (l *level) next(f form, adds bool) *statement {
	s := l.open[f]
	if s != nil {
		s.add(f.separator)
		return s
	}
	s = l.start(adds)
	s.add(f.head)
	s.tail, l.open[f] = f.tail, s
	return s
}

// render returns the statements for ops that are sorted by level.
func render(ops []*op, tidb bool) ([]string, error) {
	var sql []string
	l := level{tidb: tidb, open: map[form]*statement{}}
	for i, o := range ops {
		l.write(o)
		if i+1 < len(ops) && ops[i+1].level == o.level {
			continue
		}
		var err error
		for _, adds := range [...]bool{false, true} {
			for _, s := range l.statements {
				if s.adds == adds {
					s.add(s.tail)
					sql, err = append(sql, string(s.sql)), cmp.Or(err, s.err)
				}
			}
		}
		if err != nil {
			return nil, err
		}
		l.statements = l.statements[:0]
		clear(l.open)
	}
	return sql, nil
}

func (l *level) write(o *op) {
	p := o.plan
	switch {
	case o.before == nil && o.after == nil:
	case o.safe:
		l.writeSafely(o)
	case o.before == nil:
		l.next(p.insert, true).tuple(p.written, o.after)
	case o.after == nil && p.unique:
		l.remove(p, o.before)
	case o.after == nil:
		l.removeOne(p, o.before, p.find)
	case p.upsertKeys > 0 && same(p.fixed, o.before, o.after):
		l.next(p.upsert, true).tuple(p.written, o.after)
	default:
		s := l.start(false)
		s.add("UPDATE ", p.table.Target.String(), " SET ")
		s.each(p.written, ",", func(c *column) {
			s.add(c.quoted, "=")
			s.value(c, o.after)
		})
		s.add(p.pinned)
		s.where(p, o.before, p.find)
	}
}

// writeSafely writes a change that may have been applied before.
func (l *level) writeSafely(o *op) {
	p := o.plan
	if !p.unique {
		// Here another shard's row may have the same key, so only an equal row is removed.
		for _, r := range [...]row.Row{o.before, o.after} {
			if r != nil {
				l.removeOne(p, r, nil)
			}
		}
	} else if o.before != nil && (o.after == nil || !same(p.find, o.before, o.after)) {
		l.remove(p, o.before)
	}
	switch {
	case o.after == nil:
	case p.upsertKeys == 1 && (o.before == nil || same(p.fixed, o.before, o.after)):
		// Unlike REPLACE, this keeps the values of the target's own columns.
		l.next(p.upsert, true).tuple(p.written, o.after)
	default:
		l.next(p.replace, true).tuple(p.written, o.after)
	}
}

func (l *level) remove(p *Plan, r row.Row) {
	if s := l.next(p.remove, false); p.remove.separator == or {
		s.equalKey(p.find, r)
	} else if len(p.find) == 1 {
		s.value(p.find[0], r)
	} else {
		s.tuple(p.find, r)
	}
}

func (l *level) removeOne(p *Plan, r row.Row, find []*column) {
	s := l.start(false)
	s.add("DELETE FROM ", p.table.Target.String())
	s.where(p, r, find)
}
