package copier

import (
	"context"
	"database/sql"
	"errors"
	"slices"
	"strings"
	"time"

	"github.com/shardmerge/dm/dm/internal/base/dmerr"
	"github.com/shardmerge/dm/dm/internal/db/compare"
	"github.com/shardmerge/dm/dm/internal/db/dbconn"
	"github.com/shardmerge/dm/dm/internal/db/shards"
	"github.com/shardmerge/dm/dm/internal/source/binlog"
	"github.com/shardmerge/dm/dm/internal/source/snapshot"
	"github.com/shardmerge/dm/dm/internal/sql/extract"
	"github.com/shardmerge/dm/dm/internal/sql/row"
	"github.com/shardmerge/dm/dm/internal/sql/schema"
	"github.com/shardmerge/dm/dm/internal/target/apply"
	"github.com/shardmerge/dm/dm/internal/target/checkpoint"
)

// Order says what a job is to do. It shares no memory that anyone changes.
type Order struct {
	Target schema.Name
	Shards []Shard
	// Others holds the source's other shards of the target, without a Copy.
	Others []Shard
	// Create lets a target that is missing be created.
	Create bool
	// Pure says that the source knows of no rows in the target but those of live shards.
	Pure bool
}

func (o Order) names() []schema.Name {
	names := make([]schema.Name, len(o.Shards))
	for i, s := range o.Shards {
		names[i] = s.Name
	}
	return names
}

// Shard is an upstream table, with the schema that its changes are read by.
type Shard struct {
	Name    schema.Name
	Table   *schema.Table
	Columns map[string]string
	checkpoint.Copy
}

// Step is how far a job has got with a shard.
type Step struct {
	Name schema.Name
	checkpoint.CopyProgress
	// Refused is why the target does not take the shard's rows.
	Refused error
}

// Outcome is what a job has done.
type Outcome struct {
	Steps []Step
	// Until and End are as in checkpoint.Copy.
	Until, End binlog.Point
	// Lacking lists the sources of other shards whose rows the target seems to lack.
	Lacking []string
}

// Job is the work on one target table with one snapshot.
type Job struct {
	*Copier
	order Order
	view  *snapshot.Snapshot
	// borrowed says that the view outlasts the job, which therefore has no reason to end early.
	borrowed bool
	actual   *schema.Table
	members  []*member
	// whole says that changes cannot be repeated on the target. The snapshot must then be exact,
	// and the table be done in one job.
	whole, versioned bool
	turn             *turn
	deadline         time.Time
	report           func(Step)

	neighbours *neighbours
	comparison *compare.Comparison
	pass       pass
	// extra holds rows that no shard seems to have, until they are dealt with.
	extra   compare.Groups
	lacking []string
}

// member is a shard of a job.
type member struct {
	Shard
	plan      *apply.Plan
	constants extract.Constants
	table     *compare.Table
	refused   error
	// overwrites says that its rows replace those whose keys they have, as on-duplicate-logical allows a copy.
	overwrites bool
}

func (m *member) change(c row.Change) apply.Change {
	return apply.Change{Plan: m.plan, Change: m.constants.Add(c), Safe: m.overwrites}
}

func (m *member) step() Step {
	return Step{Name: m.Name, CopyProgress: m.CopyProgress, Refused: m.refused}
}

// Open gets the target ready and takes the snapshot. It writes no row.
func (c *Copier) Open(ctx context.Context, order Order) (*Job, error) { return c.open(ctx, order, nil) }

// OpenWith is Open with a snapshot of the caller's, for a source whose binlog is not followed.
func (c *Copier) OpenWith(ctx context.Context, order Order, view *snapshot.Snapshot) (*Job, error) {
	return c.open(ctx, order, view)
}

func (c *Copier) open(ctx context.Context, order Order, view *snapshot.Snapshot) (*Job, error) {
	j := &Job{Copier: c, order: order, view: view, borrowed: view != nil, extra: compare.Groups{}}
	j.neighbours = &neighbours{Copier: c, order: &j.order, unlogged: j.borrowed}
	if err := j.open(ctx); err != nil {
		j.Close()
		return nil, err
	}
	return j, nil
}

func (j *Job) open(ctx context.Context) (err error) {
	if err := j.readTarget(ctx); err != nil {
		return err
	}
	if j.actual == nil && !j.order.Create {
		return j.dropped()
	}
	if j.actual == nil || slices.ContainsFunc(j.order.Shards, func(s Shard) bool { return s.Unprepared }) {
		if err := j.prepareTarget(ctx); err != nil {
			return err
		}
	}
	names := j.order.names()
	for _, s := range j.order.Shards {
		j.whole = j.whole || shards.RowKey(s.Table) == nil || !j.newMember(s, s.Table).plan.Repeatable()
	}
	sizes, err := Measure(ctx, j.Upstream.DB, names)
	if err != nil {
		return err
	}
	j.versioned = !slices.ContainsFunc(names, func(name schema.Name) bool { return !sizes[name].Versioned })
	for i, s := range j.order.Shards {
		j.order.Shards[i].Estimate = sizes[s.Name].Rows
	}
	if j.whole || slices.ContainsFunc(j.order.Shards, func(s Shard) bool { return s.Compare }) {
		if j.turn, err = j.takeTurn(ctx); err != nil {
			return err
		}
	}
	switch {
	case j.borrowed:
	case j.whole:
		j.view, err = snapshot.TakeExact(ctx, j.Upstream, names, j.versioned)
	default:
		j.view, err = snapshot.Take(ctx, j.Upstream)
	}
	if err != nil || !slices.ContainsFunc(j.order.Shards, func(s Shard) bool { return s.Guarded && s.Blank }) {
		return err
	}
	if err := j.enlist(ctx); err != nil {
		return err
	}
	return j.guard(ctx)
}

func (j *Job) dropped() error {
	return dmerr.FullCopy.New("the target has no table %s", j.order.Target).Fix("Create it; or run resume-task, which creates it as its first shard is.")
}

func (j *Job) readTarget(ctx context.Context) (err error) {
	j.actual, err = dbconn.ReadTable(ctx, j.Target, j.order.Target)
	return err
}

func (j *Job) prepareTarget(ctx context.Context) error {
	tables := make([]Table, len(j.order.Shards))
	for i, s := range j.order.Shards {
		tables[i] = Table{Shard: shards.Shard{Name: s.Name, Target: j.order.Target}, Table: s.Table, Columns: s.Columns}
	}
	if err := j.Prepare(ctx, tables, nil)[j.order.Target]; err != nil {
		return err
	}
	return j.readTarget(ctx)
}

// newMember returns a shard's member, whose rows are read by a definition.
func (j *Job) newMember(s Shard, definition *schema.Table) *member {
	extracted := j.Rules.Extracted(s.Name)
	filled, constants := extract.With(definition, j.actual, extracted)
	m := &member{
		Shard: s, constants: constants,
		plan:  apply.NewPlan(apply.Table{Shard: s.Name, Target: j.order.Target, Source: filled, Actual: j.actual, Columns: s.Columns, Miscomputes: s.Miscomputed != ""}),
		table: &compare.Table{Source: j.Subtask.SourceID, Name: s.Name, Definition: definition, Columns: s.Columns, Constants: extracted, Read: j.read},
	}
	m.table.Where = j.Rules.Copied(s.Name)
	m.overwrites = j.Subtask.Replace && (s.Reason == checkpoint.FirstCopy || s.Reason == checkpoint.Added) && m.plan.Repeatable()
	return m
}

func (j *Job) read(ctx context.Context, table schema.Name, query string, visit func(*sql.Rows) error) error {
	return j.view.Read(ctx, table, query, visit)
}

// Window returns where the snapshot lies in the binlog.
func (j *Job) Window() snapshot.Window { return j.view.Window }

// Close frees what the job holds on the servers.
func (j *Job) Close() {
	if j.view != nil && !j.borrowed {
		j.view.Close()
	}
	j.turn.end()
	j.neighbours.close()
}

// enlist makes the order's shards the members, each with its definition in the snapshot.
func (j *Job) enlist(ctx context.Context) error {
	j.members, j.comparison = nil, nil
	for _, s := range j.order.Shards {
		live, err := j.view.Define(ctx, s.Name)
		if err != nil {
			return err
		}
		if !slices.EqualFunc(live.Table.Columns, s.Table.Columns, func(a, b schema.Column) bool {
			return strings.EqualFold(a.Name, b.Name) && shards.ClassOf(a) == shards.ClassOf(b)
		}) {
			return dmerr.SchemaMismatch.Wrap(snapshot.ErrChanged, "%s has other columns upstream than the task tracks for it", s.Name).
				Fix("None is needed if DDL on it has just run. If this stays, run `dmctl binlog-schema update --from-source` for the table.")
		}
		j.members = append(j.members, j.newMember(s, live.Table))
	}
	return nil
}

// Run does the job for some of the shards that it was opened for. The target must have all their
// changes before the window, and be given none until Run returns. The outcome counts even with an error.
func (j *Job) Run(ctx context.Context, order Order, report func(Step)) (Outcome, error) {
	estimates := map[schema.Name]int64{}
	for _, s := range j.order.Shards {
		estimates[s.Name] = s.Estimate
	}
	for i, s := range order.Shards {
		order.Shards[i].Estimate = estimates[s.Name]
	}
	j.order, j.report, j.members, j.deadline = order, report, nil, time.Now().Add(j.Sizes.Job)
	outcome := Outcome{Until: j.view.High.Point()}
	err := j.run(ctx)
	if !j.borrowed {
		err = errors.Join(err, j.end(ctx, &outcome))
	}
	for _, m := range j.members {
		if m.Done && err != nil {
			m.Restart()
		}
		outcome.Steps = append(outcome.Steps, m.step())
	}
	outcome.Lacking = j.lacking
	return outcome, err
}

func (j *Job) run(ctx context.Context) error {
	if err := j.readTarget(ctx); err != nil {
		return err
	}
	if j.actual == nil {
		return j.dropped()
	}
	if err := j.enlist(ctx); err != nil {
		return err
	}
	if !slices.ContainsFunc(j.members, func(m *member) bool { return m.Compare || j.whole && !m.Blank }) {
		err := walker{j}.walk(ctx)
		if !errors.Is(err, errCompare) {
			return err
		}
		if j.turn == nil {
			if j.turn, err = j.takeTurn(ctx); err != nil {
				for _, m := range j.members {
					m.Restart()
				}
				return err
			}
		}
		// What is left is the check of a table that is all but done, which the next job could not go on with.
		j.deadline = time.Time{}
	}
	return j.compare(ctx)
}

// end notes how far the binlog had got when the reading ended.
func (j *Job) end(ctx context.Context, outcome *Outcome) error {
	head, err := j.Upstream.Head(ctx)
	if outcome.End = head.Point(); err != nil {
		return err
	}
	if !j.versioned || j.view.Drifts {
		outcome.Until = outcome.End
	}
	if !j.whole {
		return nil
	}
	// The window holds no change of these shards, so none is in the copy already.
	if outcome.Until = j.view.Low.Point(); j.versioned {
		return nil
	}
	names := j.order.names()
	written, err := snapshot.Written(ctx, j.Upstream, snapshot.Window{Low: j.view.Low, High: head}, names)
	if err == nil && written {
		return snapshot.TooBusy(names[0])
	}
	return err
}

// overdue reports whether the rest is better left for the next job.
func (j *Job) overdue() bool {
	return !j.whole && !j.borrowed && !j.deadline.IsZero() && time.Now().After(j.deadline)
}

// refuse gives up on a member. What it has in the target is compared before the copy goes on.
func (j *Job) refuse(m *member, cause error) {
	m.refused, m.Contested = cause, m.Contested || apply.Collides(cause)
	m.Restart()
}
