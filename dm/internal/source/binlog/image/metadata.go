package image

import (
	"slices"

	"github.com/shardmerge/dm/dm/internal/source/binlog/wire"
)

// The optional fields of a table map. With binlog_row_metadata = MINIMAL there are only the first
// three, and in MySQL 5.7 none.
const (
	fieldSignedness          = 1
	fieldDefaultCharset      = 2
	fieldColumnCharsets      = 3
	fieldNames               = 4
	fieldSetLabels           = 5
	fieldEnumLabels          = 6
	fieldLabelDefaultCharset = 10
	fieldLabelColumnCharsets = 11
)

// lastWithoutYearSign is the last release of MySQL that gives a YEAR no bit among the signs.
var lastWithoutYearSign = []int{8, 0, 20}

// readOptional takes in one field. Each covers only some kinds of column.
func (l *Layout) readOptional(field byte, c *wire.Cursor, server Server) {
	switch field {
	case fieldSignedness:
		numbers := []family{integers, decimals, floats}
		if server.MariaDB || slices.Compare(server.Release[:], lastWithoutYearSign) > 0 {
			numbers = append(numbers, years)
		}
		for i, col := range l.columnsOf(numbers...) {
			if i/8 < len(c.Rest) {
				col.sign = signed + signedness(c.Rest[i/8]>>(7-i%8)&1)
			}
		}
	case fieldDefaultCharset, fieldColumnCharsets:
		collated := []family{texts, vectors}
		if server.MariaDB {
			collated = append(collated, shapes)
		}
		readCollations(l.columnsOf(collated...), field == fieldColumnCharsets, c, server)
	case fieldLabelDefaultCharset, fieldLabelColumnCharsets:
		readCollations(l.columnsOf(enums, sets), field == fieldLabelColumnCharsets, c, server)
	case fieldNames:
		for i := range l.columns {
			l.columns[i].name = c.PackedString()
		}
	case fieldEnumLabels:
		readLabels(l.columnsOf(enums), c)
	case fieldSetLabels:
		readLabels(l.columnsOf(sets), c)
	}
}

// readCollations reads one for each column, or else the usual one and then the exceptions.
func readCollations(columns []*column, each bool, c *wire.Cursor, server Server) {
	if each {
		for _, col := range columns {
			col.collation = server.Collations[c.Packed()]
		}
		return
	}
	usual := server.Collations[c.Packed()]
	for _, col := range columns {
		col.collation = usual
	}
	for c.Rest != "" {
		if i, number := c.Packed(), c.Packed(); i < uint64(len(columns)) {
			columns[i].collation = server.Collations[number]
		}
	}
}

func readLabels(columns []*column, c *wire.Cursor) {
	for _, col := range columns {
		col.labels = nil
		for count := c.Packed(); count > 0 && !c.Short; count-- {
			col.labels = append(col.labels, c.PackedString())
		}
	}
}

func (l *Layout) columnsOf(wanted ...family) []*column {
	var columns []*column
	for i := range l.columns {
		if slices.Contains(wanted, families[l.columns[i].code]) {
			columns = append(columns, &l.columns[i])
		}
	}
	return columns
}
