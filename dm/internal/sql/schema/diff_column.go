package schema

import (
	"slices"
	"strings"
)

// defineColumns modifies, moves and adds columns.
func (d *differ) defineColumns() {
	wanted := d.want.After.Columns
	steady := d.steadyColumns()
	var auto, generated []int
	for goal, c := range wanted {
		at := d.position(goal)
		switch {
		case c.AutoIncrement && (at < 0 || !d.columns[at].AutoIncrement):
			auto = append(auto, goal)
			if at >= 0 {
				d.define(goal, d.columns[at].Column, !steady[goal])
			}
		case at < 0 && c.Generated != "":
			generated = append(generated, goal)
		default:
			d.define(goal, c, !steady[goal])
		}
	}
	// A generated column needs the columns that it uses, and an AUTO_INCREMENT one needs its index.
	for _, goal := range generated {
		d.define(goal, wanted[goal], true)
	}
	for _, goal := range auto {
		d.define(goal, wanted[goal], d.position(goal) < 0, d.takeIndexOn(wanted[goal].Name)...)
	}
}

// define gives a column its definition and, if it is to move, its place after the nearest
// predecessor that exists. It writes nothing if the column has both already.
func (d *differ) define(goal int, c Column, move bool, also ...string) {
	from := d.position(goal)
	natural := len(d.columns)
	var old Column
	if from >= 0 {
		old, natural = d.columns[from].Column, from
		d.columns = slices.Delete(d.columns, from, from+1)
	}
	to := natural
	if move {
		to = 0
		for earlier := goal - 1; earlier >= 0 && to == 0; earlier-- {
			to = d.position(earlier) + 1
		}
	}
	d.columns = slices.Insert(d.columns, to, liveColumn{Column: c, goal: goal})
	place := ""
	switch {
	case to != natural && to == 0:
		place = " FIRST"
	case to != natural:
		place = " AFTER " + Quote(d.columns[to-1].Name)
	case from >= 0 && old.Equal(c):
		return
	}
	place = strings.Join(append([]string{place}, also...), ", ")
	if from < 0 {
		d.emitAdd(c, place)
	} else {
		d.emitModify(old, c, place)
	}
}

// steadyColumns returns the goals of a largest set of columns that are in the wanted order already.
func (d *differ) steadyColumns() map[int]bool {
	length, previous, last := make([]int, len(d.columns)), make([]int, len(d.columns)), -1
	for i, c := range d.columns {
		length[i], previous[i] = 1, -1
		for j, earlier := range d.columns[:i] {
			if earlier.goal < c.goal && length[j] >= length[i] {
				length[i], previous[i] = length[j]+1, j
			}
		}
		if last < 0 || length[i] > length[last] {
			last = i
		}
	}
	steady := map[int]bool{}
	for i := last; i >= 0; i = previous[i] {
		steady[d.columns[i].goal] = true
	}
	return steady
}

// releaseAutoIncrement takes the attribute from a column that is not to keep it, where that
// would hinder dropping its index or giving the attribute to another column.
func (d *differ) releaseAutoIncrement() {
	at := slices.IndexFunc(d.columns, func(c liveColumn) bool { return c.AutoIncrement })
	if at < 0 {
		return
	}
	c := &d.columns[at]
	if c.goal != doomed && (d.want.After.Columns[c.goal].AutoIncrement || d.staysIndexed(c.Name)) {
		return
	}
	c.AutoIncrement = false
	d.emit("MODIFY COLUMN " + d.definition(c.Column))
}
