package flow

import (
	"cmp"
	"regexp"
	"slices"
	"strings"

	"github.com/shardmerge/dm/dm/internal/base/dmerr"
	"github.com/shardmerge/dm/dm/internal/cluster/shardwire"
	"github.com/shardmerge/dm/dm/internal/sql/ddl"
	"github.com/shardmerge/dm/dm/internal/sql/merge"
	"github.com/shardmerge/dm/dm/internal/sql/schema"
	"github.com/shardmerge/dm/dm/internal/target/alter"
	"github.com/shardmerge/dm/dm/internal/target/journal"
)

// turn is one shard's part in one statement. Its methods return nil once they are through; any other
// error than errWait and errStopped blocks the shard.
type turn struct {
	f  *Flow
	s  *shard
	st statement
}

func (t turn) question(kind shardwire.Kind) *question {
	q := &question{questionKey: questionKey{kind, t.st.at}, stop: t.st.stop()}
	if t.st.Kind == ddl.DropDatabase {
		q.patience = databasePatience
	}
	return q
}

func (t turn) note(level Level, message, detail string) {
	t.f.out.emit(Note{Level: level, Message: message, Table: t.s.name, At: t.st.at, Detail: detail})
}

// execute runs statements on the target, once. step tells apart the uses within one DDL.
func (t turn) execute(step string, statements ...journal.Statement) error {
	q := t.question(execute)
	q.at, q.statements, q.stop.text = q.at+" "+step, statements, nil
	for _, statement := range statements {
		q.stop.text = append(q.stop.text, statement.SQL)
	}
	_, err := t.f.asker.ask(t.s, q)
	return err
}

// pass records that the shard is past the statement, with the schema that it has from there on.
func (t turn) pass(table *schema.Table) {
	s, v := t.s, t.f.saver
	if (s.Table == nil) != (table == nil) {
		v.relist, s.newborn = true, table != nil
	}
	if s.Table != nil && table == nil {
		v.leaving = append(v.leaving, s)
	}
	s.Table, s.Passed = t.f.shards.shapes.Of(table), t.st.at
	delete(s.Likes, t.st.at)
	v.spent, v.unsaved, v.unsavedDDL = append(v.spent, s.journaled...), append(v.unsaved, s), true
	s.writer, s.verdicts, s.journaled, s.unsaved = nil, nil, nil, true
	t.f.copies.passed(s, t.st.cursor.Next)
	t.f.report.statements++
	t.f.shards.amend(s)
}

// diverge records that the target's rows may differ from the shard's from here on.
func (t turn) diverge(reason string) { t.f.shards.diverge(t.s, reason, t.st.at) }

// doubt is the error for a statement that failed upstream after it had begun to take effect.
func (t turn) doubt() error {
	return dmerr.BadDDL.New("the source logged this statement with error %d, so it is unknown how much of it took effect", t.st.occasion.Query.ErrorCode).
		Fix("Put what did take effect in its place with `binlog replace`. If nothing did, that may be an ALTER TABLE that changes nothing.")
}

// readChange works out what some ALTERs do to the shard's table.
func (t turn) readChange(before *schema.Table, alters []ddl.Statement) (alter.Change, error) {
	f, s, st := t.f, t.s, t.st
	if change, known := st.occasion.changes[st.at]; known {
		return change, nil
	}
	defaults, err := f.defaults(s.name, st)
	if err != nil {
		return alter.Change{}, err
	}
	change, unfit := alter.Reader{Rules: f.Rules, Defaults: defaults, Shard: s.name, Target: s.target}.Read(before, alters...)
	switch {
	case st.skipped():
		if unfit != nil {
			change = alter.Change{Step: merge.Step{Alteration: schema.Unchanged(before)}, Text: st.stop().text}
		}
		whole := change.Step.Alteration
		change = alter.Change{Step: merge.Step{Alteration: whole, Ignored: &whole}, Text: change.Text}
	case unfit != nil:
		return change, dmerr.SchemaMismatch.Wrap(unfit, "the DDL does not fit the schema that is tracked for %s", s.name).
			Fix("Give the schema from before the DDL with `binlog-schema update`, or pass the DDL over with `binlog skip`.")
	}
	st.occasion.changes = map[string]alter.Change{st.at: change}
	return change, nil
}

func (t turn) alter(alters ...ddl.Statement) error {
	if err := t.adopt(); err != nil {
		return err
	}
	if err := t.forbiddenClauses(alters); err != nil {
		return err
	}
	change, err := t.readChange(t.s.Table, alters)
	if err != nil {
		return err
	}
	if change.Garbled != "" {
		return dmerr.Unsupported.New("CONVERT TO has garbled the labels of column %s upstream, since it keeps their bytes", schema.Quote(change.Garbled)).
			Fix("Define that column anew upstream. Put the same ALTER, with a MODIFY of the column added, in this one's place with `binlog replace`, and run `dmctl resync`.")
	}
	if err := t.passOnUnmodelled("free", change.Freeing); err != nil {
		return err
	}
	q := t.question(shardwire.Alter)
	q.stop.text, q.before, q.steps = change.Text, t.s.Table, []merge.Step{change.Step}
	v, err := t.f.asker.ask(t.s, q)
	if err != nil {
		return err
	}
	if err := t.passOnUnmodelled("rest", change.Unmodelled); err != nil {
		return err
	}
	doubt, err := t.doubtOf(change)
	if err != nil {
		return err
	}
	// A resync would undo what the row filters have done, which is too much for so slight a doubt.
	if doubt == "" && change.Recomputed != "" && !t.f.filtersRows(t.s) {
		doubt = change.Recomputed
	}
	before := t.s.Table
	t.pass(change.Step.After)
	t.f.shards.heed(t.s, v, t.st.at)
	t.diverge(doubt)
	t.f.dates.suspect(t.s, before, t.zeroes(), t.st.at)
	return nil
}

// doubtOf says why the target's rows may differ from the shard's, now that it has had a change, or returns "".
func (t turn) doubtOf(change alter.Change) (string, error) {
	if change.Diverges == change.DivergesMerged {
		return change.Diverges, nil
	}
	if shared, err := t.shared(); err != nil || shared {
		return change.DivergesMerged, err
	}
	// A column that the operator has widened is not narrowed, so it keeps its old values as a merged one does.
	actual, err := t.f.facts.targetNow(t.s.target)
	if err != nil || actual == nil || change.Step.ConvertsTo(t.s.Table, actual) {
		return change.Diverges, err
	}
	return cmp.Or(change.Diverges, change.DivergesMerged), nil
}

// zeroes returns the dates that the upstream may have zeroed on the way to the statement.
func (t turn) zeroes() schema.InvalidDates {
	if t.st.Kind == ddl.RenameTable {
		// The session that filled a table's copy is unknown.
		return schema.ZeroInDate | schema.NoSuchDay
	}
	return t.st.Zeroes()
}

var dropsRows = regexp.MustCompile(`(?i)\b(DROP|TRUNCATE|EXCHANGE) PARTITION\b`)

// passOnUnmodelled runs storage, partition and constraint clauses on the target, unless it is merged:
// there they are the one shard's own affair, but for the room that its rows need.
func (t turn) passOnUnmodelled(step string, texts []string) error {
	if len(texts) == 0 {
		return nil
	}
	destroys, isShared := slices.ContainsFunc(texts, dropsRows.MatchString), t.sharedInLock
	if destroys {
		isShared = t.shared
	}
	switch shared, err := isShared(); {
	case err != nil:
		return err
	case shared:
		if destroys {
			t.retire()
		}
		t.note(Info, "not passing on a shard's own storage, partition or constraint DDL", strings.Join(texts, "; "))
		return t.extendPartitions(step, texts...)
	}
	return t.execute(step, touching(texts, t.s.target)...)
}

// sharedInLock reports whether a shard mode merges the table with others.
func (t turn) sharedInLock() (bool, error) {
	if t.s.merged {
		return true, nil
	}
	// A question replaces the shard's last message, which may be a Leave that the lock has not seen.
	q := t.question(shardwire.Probe)
	q.ends = t.s.Table == nil
	v, err := t.f.asker.ask(t.s, q)
	return v.shared, err
}

// exchange swaps a partition's rows with a table's. The binlog does not hold those rows, so the
// target can follow only if it has both tables, each to itself.
func (d dispatch) exchange(partitioned, plain *shard, st statement) error {
	var both []turn
	for _, s := range []*shard{partitioned, plain} {
		if s != nil {
			both = append(both, turn{d.f, s, st})
		}
	}
	s := both[0].s
	if len(both) == 2 && partitioned.target == plain.target ||
		d.f.filtered(s.name, st) || d.f.Rules.Ignores(s.name, st.Clauses[0].Events(s.Table), st.occasion.Query.SQL) {
		return nil
	}
	apart := len(both) == 2
	for i := 0; apart && i < len(both); i++ {
		shared, err := both[i].shared()
		if err != nil {
			return err
		}
		apart = !shared
	}
	if apart {
		if err := both[0].alter(st.Statement); err != nil || partitioned.Table == nil {
			return err
		}
		both[1].diverge(st.Doubt(partitioned.Table))
		return nil
	}
	return dmerr.Unsupported.New("EXCHANGE PARTITION moves rows into or out of %s, and one of the two tables is merged or not replicated", s.name).
		Fix("Move those rows on the target by hand, and go on with `binlog skip`.")
}
