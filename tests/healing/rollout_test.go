//go:build integration

package healing_test

import (
	"fmt"
	"slices"
	"strings"

	"github.com/stretchr/testify/require"

	"github.com/shardmerge/dm/tests/harness"
)

// The stages of a held shard, by the verdict that foretells them.
var stages = map[string]string{"wait": "skip and wait for redirect", "conflict": "detected"}

// rollout is one merged table and its shards. Every ALTER of a shard is first put to
// `shard-ddl-lock check`, so each scenario also shows that command to be right.
type rollout struct {
	*fleet
	name, lock, definition string

	target   *harness.Table
	db1, db2 *shard
	shards   []*shard
	created  int
	misfits  int64
	// departed holds copies of the shards that are gone, whose rows the target keeps.
	departed []*harness.Table
}

type shard struct {
	*harness.Table
	source *harness.Source
	name   string
}

func (r *rollout) create(source *harness.Source, definition string) *shard {
	r.t.Helper()
	r.created++
	return r.createIn(fmt.Sprint(r.name, "_", r.created), source, definition)
}

func (r *rollout) createIn(database string, source *harness.Source, definition string) *shard {
	r.t.Helper()
	table := source.DB.Table(database, "tb").Create(definition)
	s := &shard{Table: table, source: source, name: harness.ShardName(source.ID, table)}
	r.shards = append(r.shards, s)
	return s
}

// remove runs a statement that ends a shard. It returns a copy, outside the task, of the shard's rows.
func (r *rollout) remove(s *shard, statement string) *harness.Table {
	r.t.Helper()
	kept := s.DB.Table("kept", s.Database).Create("LIKE " + s.String())
	s.DB.Exec(fmt.Sprintf("INSERT INTO %s SELECT * FROM %s", kept, s.Table), statement)
	r.shards = slices.DeleteFunc(r.shards, func(other *shard) bool { return other == s })
	r.departed = append(r.departed, kept)
	return kept
}

// awaitGone waits until the lock has lost a dropped shard, which it hears of only after a checkpoint.
func (r *rollout) awaitGone(s *shard) {
	r.t.Helper()
	r.Await(s.name+" to leave the lock", func() error {
		checked := r.Try("shard-ddl-lock", "check", taskName, "ALTER TABLE "+s.String()+" ADD COLUMN n INT")
		if !strings.Contains(checked.String(), "does not replicate") {
			return fmt.Errorf("%s", checked)
		}
		return nil
	})
}

func (r *rollout) churn() {
	r.t.Helper()
	for _, s := range r.shards {
		harness.Churn(s.Table)
	}
}

func (r *rollout) union() []*harness.Table {
	tables := slices.Clone(r.departed)
	for _, s := range r.shards {
		tables = append(tables, s.Table)
	}
	return tables
}

// arrives changes rows of every shard, and waits until none is held and the target is their union.
func (r *rollout) arrives() {
	r.t.Helper()
	r.churn()
	r.AwaitEqual(r.target, r.union()...)
	r.awaitHeld()
}

// disregard leaves a column out of comparisons until the returned function is called. While only
// some shards have dropped a column, the target still has the old values of all.
func (r *rollout) disregard(column string) (regard func()) {
	tables := append(r.union(), r.target)
	for _, table := range tables {
		// The comment names the column, which tells the comparison that it is left out on purpose.
		table.Supplies[column] = "NULL /* " + harness.Quote(column) + " */"
	}
	return func() {
		for _, table := range tables {
			delete(table.Supplies, column)
		}
	}
}

type verdict struct {
	Shard, LockID, Verdict, Reason string
	TargetDDLs                     []string
}

// foretells waits for a verdict, since the master may still be learning of an earlier DDL.
func (r *rollout) foretells(want string, s *shard, clauses string) (got verdict) {
	r.t.Helper()
	r.Await(fmt.Sprintf("the verdict %q on %s", want, clauses), func() error {
		var reply struct{ Verdicts []verdict }
		checked := r.Try("shard-ddl-lock", "check", taskName, "ALTER TABLE "+s.String()+" "+clauses)
		if checked.Err() != nil || checked.Decode(&reply) != nil || len(reply.Verdicts) != 1 || reply.Verdicts[0].Verdict != want {
			return fmt.Errorf("%s", checked)
		}
		got = reply.Verdicts[0]
		return nil
	})
	require.Equal(r.t, [2]string{s.name, r.lock}, [2]string{got.Shard, got.LockID})
	return got
}

// flows runs a DDL after which no shard is held.
func (r *rollout) flows(s *shard, clauses string) {
	r.t.Helper()
	foretold := r.foretells("flow", s, clauses).TargetDDLs
	before, lock := len(r.target.DDLJobs()), r.listed()
	s.Alter(clauses)
	r.arrives()
	ran := r.target.DDLJobs()[before:]
	if len(lock.Held) > 0 {
		// DDL that was queued behind a held one comes on top.
		ran = ran[:min(len(ran), len(foretold))]
	}
	require.Len(r.t, ran, len(foretold), "check foretold %q", foretold)
	for i, statement := range foretold {
		require.Contains(r.t, ran[i], statement)
	}
}

// passes runs a DDL that lets its shard's rows through, while other shards stay held.
func (r *rollout) passes(s *shard, clauses string) {
	r.t.Helper()
	r.foretells("flow", s, clauses)
	s.Alter(clauses)
	r.rowArrives(s)
}

func (r *rollout) rowArrives(s *shard) {
	r.t.Helper()
	id := s.Insert(1)
	r.Await(fmt.Sprintf("row %d of %s", id, s.name), func() error {
		if !r.target.Has(id) {
			return fmt.Errorf("%s lacks it", r.target)
		}
		return nil
	})
}

func (r *rollout) waits(s *shard, clauses string)     { r.t.Helper(); r.holds("wait", s, clauses) }
func (r *rollout) conflicts(s *shard, clauses string) { r.t.Helper(); r.holds("conflict", s, clauses) }

func (r *rollout) holds(verdict string, s *shard, clauses string) {
	r.t.Helper()
	r.foretells(verdict, s, clauses)
	s.Alter(clauses)
	r.churn()
	require.Equal(r.t, stages[verdict], r.withheld(s).Stage)
}

// withheld checks that a shard is held, and that its rows stay out while other tables' go in.
func (r *rollout) withheld(s *shard) (entry harness.HeldShard) {
	r.t.Helper()
	id := s.Insert(1)
	r.othersFlow()
	r.Await(s.name+" to be held", func() error {
		lock, err := r.tryListed()
		for _, entry = range lock.Held {
			if entry.Shard == s.name && (entry.Stage == stages["wait"] || entry.Stage == stages["conflict"]) {
				return nil
			}
		}
		return fmt.Errorf("the lock is %+v (error: %w)", lock, err)
	})
	require.False(r.t, r.target.Has(id), "row %d of the held %s went through", id, s.name)
	return entry
}

// tryListed returns the lock's entry, which is empty if the lock is not listed.
func (r *rollout) tryListed() (harness.Lock, error) {
	locks, err := r.Locks(taskName)
	if i := slices.IndexFunc(locks, func(lock harness.Lock) bool { return lock.ID == r.lock }); i >= 0 {
		return locks[i], err
	}
	return harness.Lock{}, err
}

func (r *rollout) listed() harness.Lock {
	r.t.Helper()
	lock, err := r.tryListed()
	require.NoError(r.t, err)
	return lock
}

// awaitHeld waits until the lock holds exactly these shards.
func (r *rollout) awaitHeld(shards ...*shard) {
	r.t.Helper()
	r.Await(fmt.Sprintf("%s to hold %d shards", r.lock, len(shards)), func() error {
		lock, err := r.tryListed()
		if len(lock.Held) != len(shards) || slices.ContainsFunc(lock.Held, func(held harness.HeldShard) bool {
			return !slices.ContainsFunc(shards, func(s *shard) bool { return s.name == held.Shard })
		}) {
			return fmt.Errorf("it holds %+v", lock.Held)
		}
		return err
	})
}

// healed checks that the lock has cleared with no ruling, and that the target ran this many DDLs.
func (r *rollout) healed(targetDDLs int) {
	r.t.Helper()
	r.arrives()
	require.Empty(r.t, r.listed(), "the lock is still listed")
	require.Empty(r.t, r.history())
	require.Len(r.t, r.target.DDLJobs(), targetDDLs)
}

type ruling struct {
	LockID, Time, Operator, Action, Outcome string
	Shards, DDLs                            []string
}

func (r *rollout) history() []ruling {
	r.t.Helper()
	var reply struct{ Rulings []ruling }
	require.NoError(r.t, r.Ctl("shard-ddl-lock", "history", r.lock).Decode(&reply))
	return reply.Rulings
}

func (r *rollout) unlock(action string, s *shard, flags ...string) harness.Reply {
	r.t.Helper()
	return r.Ctl(append([]string{"shard-ddl-lock", "unlock", r.lock, "-a", action, "-s", s.source.ID, "-d", s.Database, "-t", s.Name}, flags...)...)
}

// typeOf returns the type of a column of the target, or "" if there is none.
func (r *rollout) typeOf(column string) string {
	r.t.Helper()
	columns, err := r.target.Columns()
	require.NoError(r.t, err)
	if i := slices.IndexFunc(columns, func(c harness.Column) bool { return c.Name == column }); i >= 0 {
		return columns[i].Type
	}
	return ""
}

// indexes lists the target's secondary indexes as "name(columns)", with "unique " before those that are.
func (r *rollout) indexes() []string {
	r.t.Helper()
	return r.target.DB.Column(`SELECT CONCAT(IF(non_unique, '', 'unique '), index_name, '(', GROUP_CONCAT(column_name ORDER BY seq_in_index), ')')
		FROM information_schema.statistics WHERE table_schema = ? AND table_name = ? AND index_name != 'PRIMARY'
		GROUP BY index_name, non_unique ORDER BY index_name`, r.target.Database, r.target.Name)
}

func (r *rollout) explainFailure() {
	if r.t.Failed() {
		r.t.Logf("%s", r.Try("shard-ddl-lock", "explain", r.lock))
	}
}
