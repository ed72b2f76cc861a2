package image

import (
	"slices"
	"strings"

	"github.com/shardmerge/dm/dm/internal/base/dmerr"
	"github.com/shardmerge/dm/dm/internal/source/binlog/wire"
	"github.com/shardmerge/dm/dm/internal/sql/row"
	"github.com/shardmerge/dm/dm/internal/sql/schema"
)

// Body is the content of a row event.
type Body struct {
	// Before and After have a bit for each column that the image holds. Each is empty if the event's
	// rows have no such image.
	Before, After string
	Rows          string
}

// maxValuesAhead is the most values that room is made for before they are read.
const maxValuesAhead = 1 << 13

// decoder reads the rows of one event. Strings are slices of the event, and all other text goes to
// a few arenas, so the number of allocations does not depend on the number of values.
type decoder struct {
	wire.Cursor
	layout *Layout
	plan   *plan
	arena  strings.Builder
	// kept counts the bytes of all arenas so far.
	kept    int
	scratch [96]byte
	values  []row.Value
	err     error
}

// Decode returns the changes in an event of this layout, with values in the order of t's columns.
func (l *Layout) Decode(t *schema.Table, body Body) ([]row.Change, error) {
	p, err := l.plan(t)
	if err != nil {
		return nil, err
	}
	before, err := l.countPresent(p, body.Before)
	if err != nil {
		return nil, err
	}
	after, err := l.countPresent(p, body.After)
	if err != nil {
		return nil, err
	}
	if before+after == 0 {
		return nil, l.damaged()
	}

	d := &decoder{Cursor: wire.Cursor{Rest: body.Rows}, layout: l, plan: p}
	d.arena.Grow(min(8*len(body.Rows), 8*(before+after)))
	perChange := (min(before, 1) + min(after, 1)) * len(t.Columns)
	var changes []row.Change
	for d.Rest != "" && d.err == nil && !d.Short {
		if len(d.values) == 0 {
			// Expect the remaining rows to be as long as those read so far, within bounds: one may be huge.
			expected := 1
			if n := len(changes); n > 0 {
				expected += min(len(d.Rest)*n/(len(body.Rows)-len(d.Rest)), maxValuesAhead/max(perChange, 1))
				d.renew(min(d.kept/n*expected*9/8, 8*len(d.Rest)))
			}
			d.values = make([]row.Value, expected*perChange)
			changes = slices.Grow(changes, expected)
		}
		changes = append(changes, row.Change{Before: d.image(body.Before, before), After: d.image(body.After, after)})
	}
	if d.Short {
		return nil, l.damaged()
	}
	if d.err != nil {
		return nil, d.err
	}
	return changes, nil
}

// LastTable returns the definition that an event of this layout was last decoded by, or nil.
func (l *Layout) LastTable() *schema.Table {
	if p := l.cached.Load(); p != nil {
		return p.table
	}
	return nil
}

// countPresent counts an image's columns, among which must be all those of the schema.
func (l *Layout) countPresent(p *plan, present string) (int, error) {
	if present == "" {
		return 0, nil
	}
	if len(present) != bitmapBytes(len(p.fields)) {
		return 0, l.damaged()
	}
	count := 0
	for i := range p.fields {
		if bit(present, i) {
			count++
		} else if at := p.fields[i].position; at != hidden {
			return 0, dmerr.Binlog.New("a row event of %s lacks column %s: it was written while binlog_row_image was not FULL",
				l.Table, schema.Quote(p.table.Columns[at].Name)).
				Fix("Set binlog_row_image = FULL on the source and in its open sessions, then run `dmctl resync`.")
		}
	}
	return count, nil
}

// image reads one row: a bit for each present column that is NULL, then the other values.
func (d *decoder) image(present string, count int) row.Row {
	if count == 0 {
		return nil
	}
	width := len(d.plan.table.Columns)
	values := d.values[:width:width]
	d.values = d.values[width:]
	nulls := d.Take(bitmapBytes(count))
	if d.Short {
		return nil
	}
	seen := 0
	for i := range d.plan.fields {
		if !bit(present, i) {
			continue
		}
		if f := &d.plan.fields[i]; !bit(nulls, seen) {
			if v := d.value(f); f.position != hidden {
				values[f.position] = v
			}
		}
		seen++
	}
	return values
}

func bit(bitmap string, i int) bool { return bitmap[i/8]>>(i%8)&1 != 0 }

// renew starts another arena. The values keep the last one alive, so growing it would only copy them.
func (d *decoder) renew(size int) {
	d.arena.Reset()
	d.arena.Grow(size)
}

// keep moves text from the scratch buffer to the arena.
func (d *decoder) keep(kind row.Kind, text []byte) row.Value {
	if d.kept += len(text); d.arena.Cap()-d.arena.Len() < len(text) {
		d.renew(max(len(text), d.kept/2))
	}
	start := d.arena.Len()
	d.arena.Write(text)
	return row.Value{Kind: kind, Text: d.arena.String()[start:]}
}

// disagree records that a value shows the schema to be wrong. A hidden column's value is not used.
func (d *decoder) disagree(f *field, problem string) row.Value {
	if d.err == nil && f.position != hidden {
		d.err = d.layout.mismatch("column %s %s", schema.Quote(d.plan.table.Columns[f.position].Name), problem)
	}
	return row.Value{}
}
