package flow

import (
	"slices"
	"strconv"

	"github.com/shardmerge/dm/dm/internal/sql/ddl"
	"github.com/shardmerge/dm/dm/internal/sql/schema"
	"github.com/shardmerge/dm/dm/internal/target/checkpoint"
	"github.com/shardmerge/dm/dm/internal/target/journal"
)

// A target table is dropped, truncated or renamed only when it is certain to be the upstream's table
// and nothing else's, and that the upstream has lost it.

// shared reports whether the shard's target holds, or has held, another table's rows.
func (t turn) shared() (bool, error) {
	f, s := t.f, t.s
	if shared, err := t.sharedInLock(); err != nil || shared || s.Shared {
		return true, err
	}
	// A lock knows neither of routes without a shard mode, nor of names that differ in case.
	for _, other := range f.shards.byName {
		if other != s && (other.Table != nil || other.Vacated != nil || other.Shared) && f.sameOnTarget(other.target, s.target) {
			return true, nil
		}
	}
	if f.inLocks() {
		return false, nil
	}
	found, err := f.facts.look(Look{Subject: TargetShared, Name: s.target})
	return found.Exists, err
}

const dropTable, dropAttempts = "DROP TABLE", 3

// destroy runs statements on the shard's target, unless that is absent or shared. It reports
// whether the target is rid of the shard's rows.
func (t turn) destroy(step string, removes bool, statements ...journal.Statement) (bool, error) {
	shared, err := t.shared()
	if err != nil {
		return false, err
	}
	if shared {
		t.note(Info, "a shard's rows stay in the merged table", "despite "+step)
		t.s.Shared = t.s.Shared || !t.s.merged
		t.retire()
		return false, nil
	}
	if actual, err := t.f.facts.targetNow(t.s.target); err != nil || actual == nil {
		return err == nil, err
	}
	err = t.execute(step, statements...)
	// The statements have run, and the table is there. If they took it away, a copy has created it anew meanwhile.
	for again := 1; err == nil && removes && t.s.Copy != nil && again <= dropAttempts; again++ {
		err = t.execute(step+" "+strconv.Itoa(again), touching([]string{dropTable + " " + t.s.target.String()}, t.s.target)...)
	}
	return err == nil, err
}

func (t turn) empty(verb string) (bool, error) {
	statement := verb + " " + t.s.target.String()
	emptied, err := t.destroy(verb, verb == dropTable, touching([]string{statement}, t.s.target)...)
	if emptied {
		t.loss("a target table has lost its rows, as the upstream's has", statement)
	}
	return emptied, err
}

// move renames the shard's target after the table. Outside the task no DROP is followed, so what an
// earlier move left under that name makes way now, as it must have upstream.
func (t turn) move(name schema.Name) (bool, error) {
	to, source := t.f.route(name), &t.f.saver.source
	outside, parked := !t.f.Replicates(name), slices.Contains(source.Parked, to)
	statements := []journal.Statement{createDatabaseOf(to)}
	if outside && parked {
		statements = append(statements, touching([]string{"DROP TABLE IF EXISTS " + to.String()}, to)...)
	}
	moved, err := t.destroy("rename", !t.f.sameOnTarget(to, t.s.target), append(statements,
		journal.Statement{SQL: "RENAME TABLE " + t.s.target.String() + " TO " + to.String(), Touches: []schema.Name{t.s.target, to}})...)
	if moved && outside && !parked {
		source.Parked = append(source.Parked[max(0, len(source.Parked)-keptParked+1):], to)
	}
	return moved, err
}

// keptParked bounds Source.Parked, since rotations to a dated name never use one twice.
const keptParked = 1000

func (t turn) truncate() error {
	if t.f.filtered(t.s.name, t.st) {
		t.retire()
		return nil
	}
	emptied, err := t.empty("TRUNCATE TABLE")
	if err != nil {
		return err
	}
	if emptied {
		t.s.Diverged = nil
	}
	t.s.Withheld = nil
	t.pass(t.s.Table)
	return nil
}

// drop follows a DROP TABLE or, for one of its tables, a DROP DATABASE.
func (t turn) drop(passOn bool) error {
	s, st := t.s, t.st
	// MySQL logs DROP TABLE IF EXISTS also for a table that it does not have.
	certain := s.Table != nil || s.Vacated != nil || !st.IfExists
	if st.failed() {
		after := st.cursor
		after.Next.Event++
		found, err := t.f.facts.look(Look{Subject: SourceTable, Name: s.name, At: after})
		if isWait(err) || found.Exists {
			return waitOnly(err)
		}
		certain = certain && found.Absent
	}
	switch {
	case st.Kind == ddl.DropTable && s.Vacated != nil && awaitsSwap(t.f.Settings, s.name, s.Ghosts):
		return nil // The name stands empty already.
	case st.Kind == ddl.DropTable && s.Table != nil && awaitsSwap(t.f.Settings, s.name, s.Ghosts):
		t.vacate(checkpoint.Vacancy{Keep: !passOn})
		return nil
	case !passOn:
		if err := t.leaveRows(); err != nil {
			return err
		}
		t.retire()
	case certain:
		if _, err := t.empty(dropTable); err != nil {
			return err
		}
		s.Leftover = false
	case !s.merged:
		if err := t.spare(); err != nil {
			return err
		}
	}
	t.remove()
	return nil
}

// leaveRows notes that the target keeps the rows of a table which goes, if it is another's target too.
func (t turn) leaveRows() error {
	if t.s.merged {
		return nil
	}
	shared, err := t.shared()
	t.s.Shared = t.s.Shared || shared && err == nil
	return err
}

// spare leaves a target that may be no upstream table's. A table that is created on its rows is diverged.
func (t turn) spare() error {
	actual, err := t.f.facts.targetNow(t.s.target)
	if err == nil && actual != nil {
		t.note(Warning, "keeping a target table that the upstream may not have had, or may still have", t.s.target.String())
		t.s.Leftover = true
	}
	return err
}

func (t turn) remove() {
	t.s.Columns, t.s.Ghosts, t.s.Vacated, t.s.Diverged, t.s.Withheld = nil, nil, nil, nil, nil
	t.pass(nil)
}

// vacate takes the shard out of its lock, but leaves its target for the copy that is about to take its name.
func (t turn) vacate(vacancy checkpoint.Vacancy) {
	vacancy.Table, vacancy.Position = t.s.Table, t.st.at
	t.s.Vacated, t.s.Columns = &vacancy, nil
	// Meanwhile no live shard has its rows, which another shard's resync must not take for deleted ones.
	t.f.stray(t.s.target)
	t.pass(nil)
}

// endVacancy does to the target what was put off, now that no copy will take the table's place.
func (t turn) endVacancy() (err error) {
	switch vacancy := t.s.Vacated; {
	case vacancy == nil:
		return nil
	case vacancy.Keep:
	// A new name that is replicated has been given a target of its own, and a tool's trash gets none.
	case vacancy.Renamed != nil && !t.f.Replicates(*vacancy.Renamed) && !t.f.isTrash(*vacancy.Renamed):
		_, err = t.move(*vacancy.Renamed)
	default:
		_, err = t.empty(dropTable)
	}
	if err == nil {
		t.s.Diverged, t.s.Vacated = nil, nil
		t.st.at += "+end"
		t.pass(nil)
	}
	return err
}

// retire notes that a shard leaves its rows behind. Where other shards go on, those rows are put on record.
func (t turn) retire() {
	if t.f.stray(t.s.target); !t.s.merged && !t.s.Shared {
		return
	}
	source := &t.f.saver.source
	others := slices.DeleteFunc(slices.Clone(source.Retiring), func(r checkpoint.Retirement) bool { return r.Target == t.s.target })
	source.Retiring = append(others, checkpoint.Retirement{Target: t.s.target, Position: t.st.at})
	t.f.shards.urgent = true
}
