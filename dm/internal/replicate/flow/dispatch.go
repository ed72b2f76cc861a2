package flow

import (
	"errors"
	"strconv"
	"strings"

	"github.com/shardmerge/dm/dm/internal/base/dmerr"
	"github.com/shardmerge/dm/dm/internal/sql/ddl"
	"github.com/shardmerge/dm/dm/internal/sql/schema"
	"github.com/shardmerge/dm/dm/internal/target/checkpoint"
)

// dispatch brings the statements of one event to the shards that they concern. Its methods return
// errWait or nil.
type dispatch struct {
	f *Flow
	o *occasion
}

func (d dispatch) atHead() bool { return d.o.reader == d.f.shards.head }

func (d dispatch) query() error {
	o := d.o
	repair, _ := d.f.saver.repairAt(&o.Event)
	if o.parsed == nil {
		err := d.f.contain(func() (err error) {
			o.parsed, err = parse(o.Query, repair)
			return err
		})
		if err != nil && repair.Kind != checkpoint.Skip {
			return d.unparsed(err)
		}
	}
	for i, one := range o.parsed {
		st := statement{Statement: one, place: placeOf(&o.Event, uint32(i)), occasion: o}
		if st.cursor.Next.Before(o.reader.cursor.Next) {
			continue
		}
		if i > 0 {
			st.at += "+" + strconv.Itoa(i)
		}
		st.place = st.repaired(repair)
		o.reader.enter(st.cursor)
		err := d.f.contain(func() error { return d.statement(st) })
		if isWait(err) {
			return err
		} else if err != nil {
			d.blockTables(st.stop(), err, st.Table, st.To)
		}
	}
	return nil
}

func (d dispatch) statement(st statement) error {
	name := d.f.Fold(st.Table)
	switch st.Kind {
	case ddl.Other, ddl.View:
		for _, rebuilt := range st.Rebuilds {
			// A shard that is stopped comes here again.
			if s := d.f.shards.byName[d.f.Fold(rebuilt)]; s != nil && s.Table != nil && s.stop() == nil && d.sees(s, st.place) {
				if err := d.f.rounds.settle(s); err != nil {
					return err
				}
				d.f.dates.suspect(s, s.Table, st.Zeroes(), st.at)
			}
		}
		if d.atHead() {
			d.f.out.emit(Note{Message: "passing over a statement that defines no table", At: st.at, Detail: firstWords(d.o.Query.SQL)})
		}
		return nil
	case ddl.CreateDatabase, ddl.AlterDatabase, ddl.DropDatabase:
		return database{d, name, st}.handle()
	default:
	}
	if d.o.followed != st.at {
		if err := d.table(name, st); err != nil {
			return err
		}
		d.o.followed = st.at
	}
	return ghost{d, name, st}.follow()
}

// firstWords returns only a statement's first words: the rest of a GRANT or CREATE USER may hold a password.
func firstWords(text string) string {
	words := strings.Fields(text)
	return strings.Join(words[:min(len(words), 2)], " ")
}

func (d dispatch) table(name schema.Name, st statement) error {
	if st.Kind == ddl.RenameTable {
		return d.together(st, name, d.f.Fold(st.To), func(from, to *shard) error { return renaming{d.f, st, from, to}.rename() })
	}
	if other, ok := st.Exchanges(); ok {
		return d.together(st, name, d.f.Fold(other), func(partitioned, plain *shard) error { return d.exchange(partitioned, plain, st) })
	}
	s := d.concerned(name)
	switch {
	case s == nil:
		return nil
	case st.Like != nil:
		return d.createLike(s, st)
	}
	return d.turn(s, st, func(t turn) error {
		switch {
		case st.Kind == ddl.DropTable:
			return t.drop(!d.f.filtered(s.name, st))
		case st.failed() && !st.skipped():
			return t.doubt()
		case st.Kind == ddl.CreateTable:
			return t.create(nil)
		case st.Kind == ddl.AlterTable:
			return t.alter(st.Statement)
		default:
			return t.truncate()
		}
	})
}

// concerned returns a table's shard, or nil if the table is not replicated or cannot be the reader's.
func (d dispatch) concerned(name schema.Name) *shard {
	if !d.f.Replicates(name) || !d.atHead() && d.f.shards.byName[name] == nil {
		return nil
	}
	return d.f.shards.get(name)
}

func (d dispatch) sees(s *shard, p place) bool {
	return d.f.shards.sees(d.o.reader, s, p.cursor.Next) && !s.isPast(&d.o.Event)
}

// turn lets a shard act on a statement, if it has reached it.
func (d dispatch) turn(s *shard, st statement, act func(turn) error) error {
	if reached, err := d.reach(s, st); err != nil || !reached {
		return err
	}
	return d.f.guard(s, st.stop, func() error {
		if err := d.f.forbidden(s, st); err != nil {
			return err
		}
		return act(turn{d.f, s, st})
	})
}

// reach reports whether a shard is to act on a statement now, with all its earlier rows written. A
// stopped shard only takes note of it.
func (d dispatch) reach(s *shard, st statement) (bool, error) {
	if !d.sees(s, st.place) {
		return false, nil
	}
	d.o.worked = true
	switch s.state.(type) {
	case *waiting:
		return false, d.f.guard(s, st.stop, turn{d.f, s, st}.lookAhead)
	case *paused:
		// The DDL may be what a held shard waits for, and the rows before it have to go first.
		s.until = st.cursor.Next
		d.f.shards.release(s)
		return false, nil
	}
	if s.gated(st.cursor.Next) {
		d.f.shards.awaitCopy(s, st.place)
		return false, nil
	}
	err := d.f.rounds.settle(s)
	return err == nil, err
}

// together makes a statement about two tables one step of both: it acts when both have reached it,
// and if either has to wait, the other waits with it. A table that is not replicated is nil to act.
func (d dispatch) together(st statement, first, second schema.Name, act func(first, second *shard) error) error {
	pair := [2]*shard{d.concerned(first), d.concerned(second)}
	var reached, missing []*shard
	// Rows are written first, so that a wait for them cannot come after the other has taken note.
	for _, s := range pair {
		if s != nil && s.stop() == nil && d.sees(s, st.place) {
			if err := d.f.rounds.settle(s); err != nil {
				return err
			}
		}
	}
	for _, s := range pair {
		if s == nil {
			continue
		}
		switch ok, err := d.reach(s, st); {
		case err != nil:
			return err
		case ok:
			reached = append(reached, s)
		case d.f.shards.before(s, st.place):
			missing = append(missing, s)
		}
	}
	switch {
	case len(reached) == 0:
		return nil
	case len(missing) > 0:
		d.f.shards.follow(reached[0], missing[0], st.stop())
		return nil
	}
	err := d.f.guard(reached[len(reached)-1], st.stop, func() error {
		if st.failed() && !st.skipped() {
			return turn{d.f, reached[0], st}.doubt()
		}
		if err := d.f.forbidden(reached[0], st); err != nil {
			return err
		}
		return act(pair[0], pair[1])
	})
	for i, s := range reached {
		if other := reached[len(reached)-1-i]; err == nil && s.stop() == nil && other.stop() != nil {
			d.f.shards.follow(s, other, st.stop())
		}
	}
	return err
}

// unparsed blocks the tables that a statement names. One that names none is only reported: if it has
// changed a table after all, that table's next rows do not match its schema.
func (d dispatch) unparsed(err error) error {
	var names []schema.Name
	if unread := (*ddl.ParseError)(nil); errors.As(err, &unread) {
		names = unread.Tables
	}
	at, cause := stop{place: placeOf(&d.o.Event, 0), text: []string{d.o.Query.SQL}}, dmerr.From(err)
	if len(names) == 0 && d.atHead() {
		d.f.report.warn(at.at, "passed over a statement that cannot be read and names no table: "+firstWords(d.o.Query.SQL)+" …")
	}
	d.blockTables(at, dmerr.BadDDL.Wrap(cause.Cause, "%s (at %s)", cause.Message, at.at).
		Fix("Put DDL with the same effect in its place with `dmctl binlog replace %s -s %s -b %s <sql>`, or pass it over with `binlog skip`.",
			d.f.Subtask.Name, d.f.Source, at.at), names...)
	return nil
}

// blockTables blocks the named tables, and those that they are copies of, at a statement that cannot be followed.
func (d dispatch) blockTables(at stop, cause error, names ...schema.Name) {
	for _, name := range names {
		if name = d.f.Fold(name); name.Table == "" {
			if name.Schema != "" && d.atHead() && d.f.Rules.Wanted(name) {
				d.f.report.warn(at.at, "passed over a statement about "+name.String()+" that cannot be followed: "+dmerr.From(cause).Message)
			}
			continue
		}
		owners := ghost{dispatch: d, name: name}.owners()
		if s := d.concerned(name); s != nil {
			owners = append(owners, s)
		}
		for _, s := range owners {
			if !d.sees(s, at.place) || d.f.Rules.Ignores(s.name, nil, d.o.Query.SQL) {
				continue
			}
			_ = d.f.guard(s, func() stop { return at }, func() error { return cause }) // It fails only with errWait.
		}
	}
}
