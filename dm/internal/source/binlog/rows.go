package binlog

import (
	"encoding/binary"

	"github.com/shardmerge/dm/dm/internal/base/dmerr"
	"github.com/shardmerge/dm/dm/internal/source/binlog/image"
	"github.com/shardmerge/dm/dm/internal/source/binlog/wire"
)

// maxMappedTables bounds the table maps that are remembered beyond their transaction.
const maxMappedTables = 1 << 14

// mappedTable is a table map. The server repeats it before every statement, mostly unchanged.
type mappedTable struct {
	encoded string
	layout  *image.Layout
	wanted  bool
}

// splitTableID returns the number by which a table map and its row events refer to the table.
func splitTableID(body []byte) (id uint64, rest []byte, ok bool) {
	if len(body) < 8 {
		return 0, nil, false
	}
	return binary.LittleEndian.Uint64(body) & (1<<(8*tableIDSize) - 1), body[tableIDSize:], true
}

func (r *reader) mapTable(body []byte) error {
	if r.txn.muted {
		return nil
	}
	id, rest, ok := splitTableID(body)
	if !ok {
		return r.damaged()
	}
	if known := r.tables[id]; known != nil && known.encoded == string(rest) {
		return nil
	}
	// A table gets a new id whenever the server's cache has let it go, which with thousands is always.
	// Only the engine tells a sequence from a table that has taken its place.
	if known := r.encodings[string(rest)]; known != nil && !known.layout.MayBeSequence() {
		r.tables[id] = known
		return nil
	}
	table := &mappedTable{encoded: string(rest)}
	if table.layout, ok = image.ParseLayout(table.encoded, r.server); !ok {
		return r.damaged()
	}
	// Each NEXTVAL that refills a sequence's cache is logged as a row of it.
	if table.wanted = r.wanted(table.layout.Table); table.wanted && table.layout.MayBeSequence() {
		engine, err := r.engine(table.layout.Table)
		if err != nil {
			return err
		}
		table.wanted = engine != ""
	}
	r.tables[id], r.encodings[table.encoded] = table, table
	return nil
}

func (r *reader) forgetTables() {
	clear(r.tables)
	clear(r.encodings)
}

func (r *reader) rows(h header, format rowsFormat, body []byte) error {
	if r.txn.events++; r.txn.muted {
		return nil
	}
	id, rest, ok := splitTableID(body)
	table := r.tables[id]
	if !ok || table == nil {
		return r.damaged()
	}
	if !table.wanted {
		return nil
	}

	rows := &Rows{Table: table.layout.Table, Kind: format.kind, layout: table.layout}
	c := wire.Cursor{Rest: string(rest)}
	c.Take(2) // flags
	if format.extended {
		c.Take(int(c.Uint(2)) - 2)
	}
	bitmap := (int(c.Packed()) + 7) / 8
	if rows.Kind != Insert {
		rows.body.Before = c.Take(bitmap)
	}
	if rows.Kind != Delete {
		rows.body.After = c.Take(bitmap)
	}
	if rows.body.Rows = c.Rest; format.deflated {
		rows.body.Rows, ok = wire.Inflate(c.Rest)
	}
	switch {
	case c.Short || !ok:
		return r.damaged()
	case format.partial:
		rows.refusal = dmerr.Binlog.New("an update of %s at %s holds only the changed parts of its JSON values", rows.Table, r.at).
			Fix("Set binlog_row_value_options = '' on the source and in its open sessions. Then %s", passOver)
	}
	return r.hold(h, rows, nil)
}

const passOver = "run `dmctl resync`, or make the change on the target by hand and pass over the event with `binlog skip`."
