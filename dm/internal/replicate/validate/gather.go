package validate

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"github.com/shardmerge/dm/dm/internal/base/dmerr"
	"github.com/shardmerge/dm/dm/internal/db/compare"
	"github.com/shardmerge/dm/dm/internal/db/dbconn"
	"github.com/shardmerge/dm/dm/internal/source/binlog"
	"github.com/shardmerge/dm/dm/internal/sql/ddl"
	"github.com/shardmerge/dm/dm/internal/sql/row"
	"github.com/shardmerge/dm/dm/internal/sql/schema"
)

// These bound the row changes of one round, so that the validator soon shows its progress and looks again
// how the task is doing. While the task is behind, most of a round is rest.
const roundKeys, roundKeysWhileBehind = 20_000, 3000

// follower is a run's reading of the binlog.
type follower struct {
	// stream is nil until it is needed. at is the last boundary that it has given.
	stream *binlog.Stream
	at     binlog.Location
	// decodes holds the schema by which each shard's last rows were read.
	decodes map[schema.Name]*schema.Table
}

func (f *follower) closeStream() {
	if f.stream != nil {
		f.stream.Close()
		f.stream = nil
	}
}

// earlier passes over a zero b.
func earlier(a, b binlog.Location) binlog.Location {
	if b.File != "" && b.Point().Before(a.Point()) {
		return b
	}
	return a
}

// gather notes the keys that have changed up to the task's checkpoint. It reports whether it has stopped short of that.
func (r *run) gather(ctx context.Context) (more bool, err error) {
	goal := r.own.head()
	if r.at.Era != goal.Era || r.record.Server != r.own.state.Source.Server {
		return true, r.relocate(ctx)
	}
	if more, err = r.read(ctx, goal); dmerr.Binlog.Has(err) && !dbconn.Transient(err) {
		r.warn(fmt.Sprintf("the changes from %s to %s are left to the sweep: %s", r.at, goal, dmerr.From(err).Message))
		r.closeStream()
		r.at, err = goal, nil
	}
	r.shed()
	return more, err
}

// relocate follows the task to another server, or past binlog that it has lost.
func (r *run) relocate(ctx context.Context) error {
	r.closeStream()
	// The places of what is pending are of the former server. The sweep covers those rows.
	clear(r.tables)
	from, goal := r.record.At, r.own.head()
	r.at, r.record.Server = goal, r.own.state.Source.Server
	if r.own.upstream.GTID && from.GTID() != "" {
		if found, err := r.own.upstream.Locate(ctx, from.GTID()); err == nil {
			r.at = found
			r.at.Era = goal.Era
			return nil
		}
	}
	r.warn(fmt.Sprintf("the changes from %s of the former binlog to %s are left to the sweep", from, goal))
	return ctx.Err()
}

func (r *run) read(ctx context.Context, goal binlog.Location) (more bool, err error) {
	for taken := 0; r.at.Point().Before(goal.Point()); {
		if taken >= roundKeys || r.behind && taken >= roundKeysWhileBehind {
			return true, nil
		}
		if r.stream == nil {
			r.decodes = map[schema.Name]*schema.Table{}
			if r.stream, err = r.own.upstream.Open(ctx, r.at, r.own.rules.Wanted); err != nil {
				return false, err
			}
		}
		switch event, open := <-r.stream.Events(); {
		case !open:
			return false, r.stream.Err()
		case event.Next != nil:
			r.at = *event.Next
		case event.Query != nil:
			r.noteDDL(event.Query)
		default:
			changes, err := r.noteRows(ctx, &event)
			if err != nil {
				return false, err
			}
			taken += changes
		}
		if err := r.rest(ctx); err != nil {
			return false, err
		}
	}
	return false, nil
}

func (r *run) noteDDL(query *binlog.Query) {
	// A statement that cannot be read blocks its table, which is then not checked.
	statements, _ := ddl.Parse(query.SQL, query.Session())
	for _, statement := range statements {
		for _, name := range []schema.Name{statement.Table, statement.To} {
			delete(r.decodes, name)
			if target, err := r.own.rules.Route(name); err == nil && r.tables[target] != nil {
				r.tables[target].layout = nil
			}
		}
	}
}

// noteRows returns how many changes it has taken. It passes over those of a table that cannot be compared,
// but fails while a server or the master is away, since the changes would then count as judged.
func (r *run) noteRows(ctx context.Context, event *binlog.Event) (taken int, err error) {
	name := event.Rows.Table
	stored := r.own.state.Shards[name]
	target, err := r.own.rules.Route(name)
	if err != nil || stored == nil || stored.Table == nil || r.own.filtered(name) {
		return 0, nil
	}
	t := r.table(target)
	r.attempt(ctx, t, func() error {
		member := t.own[name]
		if member == nil {
			return nil
		}
		// The schema at the event is not stored, but is mostly one of these. A wrong one gives keys that
		// have not changed, and rows that none can read are left to the sweep. Neither makes a false report.
		for _, definition := range []*schema.Table{cmp.Or(r.decodes[name], stored.Table), stored.Table, member.Definition} {
			if rows, err := event.Rows.Decode(definition); err == nil {
				r.decodes[name], taken = definition, len(rows)
				return t.note(member, event, definition, rows)
			}
		}
		return nil
	})
	if dbconn.Transient(t.problem) || dmerr.NoLeader.Has(t.problem) {
		return 0, t.problem
	}
	return taken, nil
}

func (t *table) note(member *compare.Table, event *binlog.Event, definition *schema.Table, changed []row.Change) error {
	var images []row.Row
	var gone []bool
	for _, change := range changed {
		if change.Before != nil {
			images, gone = append(images, change.Before), append(gone, true)
		}
		if change.After != nil {
			images, gone = append(images, change.After), append(gone, false)
		}
	}
	groups, ids, err := t.GroupsOf(member, rearranged(images, definition, member.Definition))
	if err != nil {
		return err
	}
	c := t.changed[member.Name]
	if c == nil {
		c = &changes{keys: compare.Groups{}, gone: map[uint64]bool{}, since: event.Txn}
		t.changed[member.Name] = c
	}
	c.counts[event.Rows.Kind] += int64(len(changed))
	for i, id := range ids {
		if c.keys[id] == nil {
			c.keys[id], c.bytes = groups[id], c.bytes+int64(groups[id].Size())
		}
		c.gone[id] = gone[i]
		delete(t.suspects, id)
	}
	return nil
}

// rearranged gives rows of one schema the columns of another, by name.
func rearranged(rows []row.Row, from, to *schema.Table) []row.Row {
	if slices.EqualFunc(from.Columns, to.Columns, func(a, b schema.Column) bool { return a.Name == b.Name }) {
		return rows
	}
	moved := make([]row.Row, len(rows))
	for i := range moved {
		moved[i] = make(row.Row, len(to.Columns))
	}
	for place, column := range to.Columns {
		if was := from.Column(column.Name); was >= 0 {
			for i, r := range rows {
				moved[i][place] = r[was]
			}
		}
	}
	return moved
}

// shed bounds the keys that wait for shards which cannot be checked now. The sweep covers their rows.
func (r *run) shed() {
	settings := r.env.Subtask.Validator
	mostBytes, _ := settings.PendingBytes() // The task file's check has read it.
	var keys, bytes int64
	for _, t := range r.tables {
		for name, c := range t.changed {
			if t.problem == nil && r.own.level(name) {
				continue
			}
			if keys, bytes = keys+int64(len(c.keys)), bytes+c.bytes; keys > int64(settings.MaxPendingRowCount) || mostBytes > 0 && bytes > mostBytes {
				r.warn(fmt.Sprintf("%d changed rows of %s are left to the sweep: more wait than max-pending-row-count or max-pending-row-size allows", len(c.keys), name))
				keys, bytes = keys-int64(len(c.keys)), bytes-c.bytes
				delete(t.changed, name)
			}
		}
	}
}
