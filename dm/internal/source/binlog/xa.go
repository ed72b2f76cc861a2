package binlog

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"strings"

	"github.com/shardmerge/dm/dm/internal/base/dmerr"
	"github.com/shardmerge/dm/dm/internal/db/dbconn"
	"github.com/shardmerge/dm/dm/internal/sql/schema"
)

// An XA transaction is logged twice: its rows when it is prepared, and later its fate. A stream
// gives the rows as those of the transaction that commits them. So no checkpoint has to remember
// what is prepared, and a stream that starts in between looks back for it.

// preparedBytes bounds the rows that are kept for all undecided transactions. Others are read again.
const preparedBytes = 16 << 20

// prepared is an XA transaction that awaits its fate.
type prepared struct {
	at Location
	// kept says that events holds all its rows.
	kept   bool
	events []Event
	bytes  int
}

// history reads earlier parts of the binlog for a reader.
type history interface {
	// undecided returns XA transactions that are prepared at a location, among them xid if the
	// binlog still has it.
	undecided(at Location, xid string) (map[string]*prepared, error)
	// reread passes on the rows of the transaction that starts at a location.
	reread(at Location, visit func(Event) error) error
	// tables lists those that the source has now.
	tables() ([]schema.Name, error)
}

// xa acts on one of the XA statements, which the server writes with the id in a normal form.
func (r *reader) xa(h header, text string) error {
	switch verb, xid, _ := strings.Cut(strings.TrimPrefix(text, "XA "), " "); verb {
	case "START":
		r.txn.block, r.txn.xa = true, !r.rereading
	case "END":
		r.txn.xid = xid
	case "COMMIT":
		if r.prepared[xid] == nil && !r.txn.muted {
			found, err := r.history.undecided(r.at, xid)
			if err != nil {
				return err
			}
			for id, p := range found {
				r.prepared[id] = cmp.Or(r.prepared[id], p)
			}
		}
		switch p := r.decide(xid); {
		case r.txn.muted:
		case p == nil:
			return r.lostPrepared(h, xid)
		default:
			return r.emitPrepared(h, p)
		}
	case "ROLLBACK":
		r.decide(xid)
		r.txn.block = false
		return r.rollBack(0)
	}
	return nil
}

// lostPrepared stops every table, since a transaction whose rows are gone may have changed any.
func (r *reader) lostPrepared(h header, xid string) error {
	tables, err := r.history.tables()
	for _, table := range tables {
		if r.txn.events++; r.wanted(table) && err == nil {
			refusal := dmerr.Binlog.New("the XA transaction %s commits at %s and may have changed %s, but the binlog file with its rows was purged", xid, r.at, table).
				Fix("If it did not, pass over the event with `binlog skip`. Otherwise %s", passOver)
			err = r.hold(h, &Rows{Table: table, Kind: Update, refusal: refusal}, nil)
		}
	}
	return err
}

func (r *reader) decide(xid string) *prepared {
	p := r.prepared[xid]
	if delete(r.prepared, xid); p != nil {
		r.preparedBytes -= p.bytes
	}
	return p
}

// prepare ends the part of an XA transaction that has its rows. MySQL marks it if it commits too.
func (r *reader) prepare(h header, body []byte) error {
	if len(body) == 0 {
		return r.damaged()
	}
	if !r.txn.xa {
		return r.commit(h)
	}
	p := &prepared{at: r.at}
	if !r.txn.muted && !r.txn.spilled && r.preparedBytes+r.txn.heldBytes <= preparedBytes {
		p.kept, p.events, p.bytes = true, slices.Clone(r.txn.held), r.txn.heldBytes
	}
	r.txn.drop()
	if onePhase := body[0] != 0; !onePhase {
		r.prepared[r.txn.xid] = p
		r.preparedBytes += p.bytes
	} else if !r.txn.muted {
		if err := r.emitPrepared(h, p); err != nil {
			return err
		}
	}
	return r.commit(h)
}

// emitPrepared emits a prepared transaction's rows as the current event's.
func (r *reader) emitPrepared(h header, p *prepared) error {
	emit := func(e Event) error {
		number := e.Point.Event
		e.Point, e.Txn, e.GTID, e.Start, e.End, e.Time = r.point, r.at, r.txn.id, r.start, r.end, h.time
		e.Point.Event = number
		return r.emit(e)
	}
	if !p.kept {
		return r.history.reread(p.at, emit)
	}
	for _, e := range p.events {
		if err := emit(e); err != nil {
			return err
		}
	}
	return nil
}

// sourceHistory is the history of a stream.
type sourceHistory struct {
	Source
	ctx    context.Context
	stream *reader
}

func (s sourceHistory) undecided(at Location, xid string) (map[string]*prepared, error) {
	files, err := s.files(s.ctx)
	if err != nil {
		return nil, err
	}
	for _, file := range slices.Backward(files[:slices.Index(files, at.File)+1]) {
		var scanner *reader
		if _, err := s.scan(s.ctx, file, func(r *reader) {
			scanner, r.emit = r, func(e Event) error {
				if e.Next.File != file || file == at.File && e.Next.Offset >= at.Offset {
					return errFound
				}
				return nil
			}
		}); err != nil {
			return nil, err
		}
		switch p := scanner.prepared[xid]; {
		case p == nil:
		case file == at.File:
			return scanner.prepared, nil
		default:
			// The others of an older file may have been decided since, and their ids used again.
			return map[string]*prepared{xid: p}, nil
		}
	}
	return nil, nil
}

func (s sourceHistory) tables() ([]schema.Name, error) {
	names, err := dbconn.ListTables(s.ctx, s.DB)
	return names, s.explain(err)
}

func (s sourceHistory) reread(at Location, visit func(Event) error) error {
	r := s.newReader(s.ctx, at, s.stream.server, s.stream.wanted, func(e Event) error {
		if e.Next != nil {
			return errFound
		}
		return visit(e)
	})
	r.rereading = true
	flags := uint16(dumpEndsAtHead)
	if r.server.MariaDB {
		flags |= dumpAnnotations
	}
	d, err := s.startDump(s.ctx, at, 0, flags)
	if err != nil {
		return err
	}
	switch err := s.read(s.ctx, d, r); {
	case errors.Is(err, errFound):
		return nil
	case errors.Is(err, errHead):
		return r.unfinished()
	default:
		return err
	}
}
