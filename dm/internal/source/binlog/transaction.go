package binlog

import (
	"slices"
	"strings"

	"github.com/shardmerge/dm/dm/internal/base/dmerr"
	"github.com/shardmerge/dm/dm/internal/source/binlog/gtid"
	"github.com/shardmerge/dm/dm/internal/source/binlog/wire"
)

// holdBytes is how much of a transaction is held back until its commit. The binlog keeps rolled-back
// rows if the transaction also touched a table that cannot roll back; those still held are dropped.
const holdBytes = 4 << 20

// Flags of MariaDB's GTID event.
const (
	mariaSingle   = 1
	mariaPrepared = 64
)

// transaction is the state of the transaction that a reader is in.
type transaction struct {
	open bool
	id   gtid.ID
	// block is set if the transaction runs until a commit, and not only for one statement.
	block bool
	// xa is set if its rows wait for an XA COMMIT, and spilled if they were too many to hold.
	xa, spilled bool
	xid         string
	// muted is set if nothing but its boundary is emitted.
	muted bool
	// events counts its row events and statements so far, and released those up to the last emitted.
	events, released uint32
	// savepoints gives what events was at each, by lower-case name.
	savepoints map[string]uint32
	held       []Event
	heldBytes  int
}

func (r *reader) begin(h header, body []byte) error {
	if r.txn.open {
		return r.unfinished()
	}
	if len(r.encodings) > maxMappedTables {
		r.forgetTables()
	} else if len(r.tables) > maxMappedTables {
		clear(r.tables)
	}
	r.txn = transaction{open: true, held: r.txn.held}
	if h.kind != typeAnonymous {
		c := wire.Cursor{Rest: string(body)}
		switch h.kind {
		case typeGTID:
			r.txn.id = gtid.ReadMySQL(&c)
		case typeTaggedGTID:
			r.txn.id = gtid.ReadTagged(&c)
		default:
			r.txn.id = gtid.ReadMariaDB(&c, h.server)
			flags := c.Byte()
			r.txn.block, r.txn.xa = flags&mariaSingle == 0, flags&mariaPrepared != 0 && !r.rereading
		}
		if c.Short {
			return r.damaged()
		}
	}
	r.txn.muted = r.wanted == nil || r.done != nil && r.done.Has(r.txn.id)
	if r.onBegin != nil {
		return r.onBegin(r.txn.id, h.time)
	}
	return nil
}

// hold adds the current row event or statement to what the transaction will emit.
func (r *reader) hold(h header, rows *Rows, query *Query) error {
	e := Event{Point: r.point, Txn: r.at, GTID: r.txn.id, Start: r.start, End: r.end, Time: h.time, Rows: rows, Query: query}
	e.Point.Event = r.txn.events
	r.txn.held = append(r.txn.held, e)
	switch r.txn.heldBytes += e.size(); {
	case r.txn.heldBytes <= holdBytes:
		return nil
	case r.txn.xa:
		r.txn.spilled = true
		r.txn.drop()
		return nil
	}
	return r.release()
}

func (t *transaction) drop() {
	clear(t.held)
	t.held, t.heldBytes = t.held[:0], 0
}

func (r *reader) release() error {
	for _, e := range r.txn.held {
		if err := r.emit(e); err != nil {
			return err
		}
		if e.Rows != nil {
			r.txn.released = e.Point.Event
		}
	}
	r.txn.drop()
	return nil
}

func (r *reader) commit(h header) error {
	if err := r.release(); err != nil {
		return err
	}
	next := r.at
	next.Offset = r.end
	if r.tracking && r.txn.open {
		next.gtids = next.gtids.With(r.txn.id)
	}
	r.txn.open = false
	return r.advance(next, h.time)
}

func (t *transaction) savepoint(name string) {
	if t.savepoints == nil {
		t.savepoints = map[string]uint32{}
	}
	t.savepoints[strings.ToLower(name)] = t.events
}

func (r *reader) rollBackTo(savepoint string) error {
	kept, known := r.txn.savepoints[strings.ToLower(savepoint)]
	if !known && (r.txn.released > 0 || len(r.txn.held) > 0) {
		return dmerr.Binlog.New("the transaction at %s rolls back to savepoint %q, which it did not set under that spelling", r.at, savepoint).
			Fix("It is not known which of its rows were kept. To be sure of the data, %s", copyAgain)
	}
	return r.rollBack(kept)
}

// rollBack drops the rows of all but the transaction's first events.
func (r *reader) rollBack(kept uint32) error {
	if r.txn.released > kept {
		return dmerr.Binlog.New("the transaction at %s rolls back more than %d MiB of rows, which may have reached the target", r.at, holdBytes>>20).
			Fix("The binlog keeps such rows when a transaction also uses a MyISAM, MEMORY or temporary table. To remove them, %s", copyAgain)
	}
	r.txn.held = slices.DeleteFunc(r.txn.held, func(e Event) bool {
		undone := e.Rows != nil && e.Rows.layout != nil && e.Point.Event > kept
		if undone {
			r.txn.heldBytes -= e.size()
		}
		return undone
	})
	return nil
}

func (r *reader) unfinished() error {
	return dmerr.Binlog.New("the transaction at %s has no end: the source failed while it wrote it", r.at).
		Fix("Part of it may have reached the target. To be sure of the data, %s", copyAgain)
}
