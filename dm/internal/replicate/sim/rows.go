package sim

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/pingcap/tidb/pkg/parser/mysql"

	"github.com/shardmerge/dm/dm/internal/source/binlog"
	"github.com/shardmerge/dm/dm/internal/sql/row"
	"github.com/shardmerge/dm/dm/internal/sql/schema"
)

// writeRows runs one upstream transaction, written as "db1 id=1 v=x, id=2 delete; db2 id=3 *". It
// leaves out the rows that cannot be written, and returns the first reason for that.
func (w *World) writeRows(line string) (err error) {
	var on *source
	var events []*event
	for statement := range strings.SplitSeq(line, ";") {
		label, rows, _ := strings.Cut(strings.TrimSpace(statement), " ")
		shard := w.Shard(label)
		s := w.source(shard.Source)
		if on = cmp.Or(on, s); s == nil || s != on || s.tables[shard.Name] == nil {
			err = cmp.Or(err, fmt.Errorf("there is no table %s on this source", label))
			continue
		}
		var e *event
		for text := range strings.SplitSeq(rows, ",") {
			c, refused := s.writeRow(shard.Name, strings.Fields(text))
			if err = cmp.Or(err, refused); refused != nil {
				continue
			}
			if up := s.tables[shard.Name]; e == nil || e.Rows.Kind != kindOf(c.Change) {
				e = &event{def: up.def, slots: up.slots, life: up}
				e.Rows, events = &binlog.Rows{Table: shard.Name, Kind: kindOf(c.Change)}, append(events, e)
			}
			e.changes = append(e.changes, c)
		}
	}
	if len(events) > 0 {
		on.commit(events...)
	}
	return err
}

func kindOf(c row.Change) binlog.Kind {
	switch {
	case c.Before == nil:
		return binlog.Insert
	case c.After == nil:
		return binlog.Delete
	}
	return binlog.Update
}

// writeRow inserts the row with an id, or updates it if there is one. After the id come values, where
// v=x*90 repeats, or one of these words:
//
//	delete
//	twin   inserts the same row again, into a table without a key
//	*      gives each column a value that no other write or column has
//	null   does so, but for NULL wherever that may stand
//	**     does so with the largest values that fit
func (s *source) writeRow(name schema.Name, fields []string) (*change, error) {
	up := s.tables[name]
	id, err := strconv.Atoi(strings.TrimPrefix(fields[0], "id="))
	if owner := s.w.audit.owners[id]; err != nil || owner != nil && owner != up {
		return nil, cmp.Or(err, errors.New("another table has had that id"))
	}
	old, c := up.find(id), &change{id: id}
	switch word := fields[len(fields)-1]; {
	case old == nil && (word == "delete" || word == "twin"), word == "twin" && keyed(up.def):
		return nil, errors.New("there is no such row, or it has a key")
	case word == "delete":
		c.Before = up.image(old.cells)
		up.remove(old)
		s.w.auditDelete(name, up, id)
		return c, nil
	case word == "twin":
		c.After, up.rows = up.image(old.cells), append(up.rows, &record{id: id, cells: maps.Clone(old.cells), from: s})
		return c, nil
	}
	values, err := s.values(up, fields)
	if err != nil {
		return nil, err
	}
	next, err := up.edited(old, values)
	if err != nil {
		return nil, err
	}
	if c.After, s.w.audit.owners[id] = up.image(next), up; old == nil {
		up.rows = append(up.rows, &record{id: id, cells: next, from: s})
	} else {
		c.Before, old.cells = up.image(old.cells), next
	}
	return c, nil
}

func (s *source) values(up *table, fields []string) (map[*slot]*string, error) {
	values := map[*slot]*string{}
	for _, field := range slices.Backward(fields) {
		if field == "*" || field == "**" || field == "null" {
			s.w.audit.tags++
			for i, column := range up.def.Columns {
				values[up.slots[i]] = new(tagged(column, s.w.audit.tags*100+i, field == "**"))
				if field == "null" && column.Nullable {
					values[up.slots[i]] = nil
				}
			}
			continue
		}
		name, value, _ := strings.Cut(field, "=")
		unit, times, _ := strings.Cut(value, "*")
		count, err := strconv.Atoi(cmp.Or(times, "1"))
		if err != nil || up.slot(name) == nil {
			return nil, fmt.Errorf("%s is no value of a column", field)
		}
		values[up.slot(name)] = new(strings.Repeat(unit, count))
	}
	return values, nil
}

// tagged returns a number, which survives any change of type unless it is made large.
func tagged(column schema.Column, tag int, large bool) string {
	value := strconv.Itoa(tag)
	switch {
	case large && column.Type.Code == mysql.TypeLonglong:
		value += "000000000"
	case large && column.Type.Code == mysql.TypeDate:
		value += zeroInDate
	case large && column.Type.Code == mysql.TypeVarchar:
		value += strings.Repeat("x", max(0, column.Type.Length-len(value)))
	}
	return value
}

func (t *table) image(values cells) row.Row {
	image := make(row.Row, len(t.slots))
	for i, s := range t.slots {
		if value, ok := values[s]; ok {
			image[i] = row.Value{Kind: row.Text, Text: value}
		}
	}
	return image
}

// decode stands for reading a row event, which only the definition that it was written with can do.
func (s *source) decode(rows *binlog.Rows, def *schema.Table) ([]row.Change, error) {
	e := s.byRows[rows]
	if !sameColumns(def, e.def) {
		if !s.w.realmOf(rows.Table).spoilt {
			s.w.violate(rowsOnce, "the rows at %s of %s are read as\n%s", e.position(), s.shard(rows.Table), def.CreateSQL(rows.Table))
		}
		return nil, errors.New("the rows do not match the schema")
	}
	changes := make([]row.Change, len(e.changes))
	for i, c := range e.changes {
		changes[i] = c.Change
	}
	return changes, nil
}

func (s *source) changeAt(point binlog.Point) *change {
	at, _ := slices.BinarySearchFunc(s.changes, point, func(c *change, p binlog.Point) int { return c.at.Compare(p) })
	return s.changes[at]
}
