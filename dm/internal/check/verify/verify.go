// Package verify compares each target table of a task with the union of its shards, while the task
// runs. A row that differs is reported only if it still does once the worker has caught up with the reading.
package verify

import (
	"context"
	"database/sql"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/shardmerge/dm/dm/internal/base/dmerr"
	"github.com/shardmerge/dm/dm/internal/base/guard"
	"github.com/shardmerge/dm/dm/internal/config"
	"github.com/shardmerge/dm/dm/internal/config/rules"
	"github.com/shardmerge/dm/dm/internal/db/compare"
	"github.com/shardmerge/dm/dm/internal/db/dbconn"
	"github.com/shardmerge/dm/dm/internal/db/shards"
	"github.com/shardmerge/dm/dm/internal/sql/schema"
	"github.com/shardmerge/dm/dm/pb"
)

// Options names what is compared.
type Options struct {
	Subtasks []*config.Subtask
	Sources  map[string]*config.Source
	// Only, unless empty, limits the run to the tables that these sources feed. Each is still
	// compared with all its shards.
	Only []string
	// Target, unless zero, limits it to one table.
	Target schema.Name
	// AllExtra keeps rows that only the target has from counting towards giving a table up.
	AllExtra bool
	// ColumnMaps holds, by source and shard, the columns that do not go by name: lower-case shard
	// column to target column, or to "" if its values are discarded.
	ColumnMaps map[string]map[schema.Name]map[string]string
	// Status asks a source's worker about the task.
	Status func(ctx context.Context, source string) (*pb.SubTaskStatus, error)
}

// limits bound the memory and the time of a run.
type limits struct {
	compare.Limits
	suspects    int           // keys that are checked again together
	differences int           // after so many, a table is given up
	stall       time.Duration // how long a worker may stand still before it is not waited for
}

var defaultLimits = limits{Limits: compare.DefaultLimits, suspects: 20_000, differences: 50_000, stall: 15 * time.Second}

// Run sends progress, then one last message, with done set, that holds the verdicts. It returns an
// error, and sends no last message, if the comparison could not be made.
func Run(ctx context.Context, options Options, send func(*pb.VerifyTaskResponse) error) error {
	return (&run{Options: options, limits: defaultLimits}).do(ctx, send)
}

type run struct {
	Options
	limits
	target  *dbconn.TargetDB
	sources []*upstream
	catalog shards.Catalog
	// definitions holds the shards as their servers have described them.
	definitions map[*compare.Table]shards.Definition

	activity atomic.Pointer[string]
	rowsRead atomic.Int64
	// listed counts the differences that have been spelled out, in all tables.
	listed int
}

// upstream is one source and its worker.
type upstream struct {
	subtask *config.Subtask
	source  *config.Source
	rules   *rules.Rules
	db      *sql.DB
	lag     lag
}

func (r *run) sourceOf(shard *compare.Table) *upstream {
	return r.sources[slices.IndexFunc(r.sources, func(u *upstream) bool { return u.subtask.SourceID == shard.Source })]
}

func (r *run) do(ctx context.Context, send func(*pb.VerifyTaskResponse) error) error {
	if len(r.Subtasks) == 0 {
		return dmerr.TaskMissing.New("the task has no source to verify").Fix("check its name with query-status")
	}
	r.doing("reading the tables' definitions")
	var last *pb.VerifyTaskResponse
	group, ctx := errgroup.WithContext(ctx)
	finished := make(chan struct{})
	group.Go(guard.Func(func() (err error) {
		defer close(finished)
		last, err = r.compareAll(ctx)
		return err
	}))
	group.Go(func() error {
		ticker := time.NewTicker(time.Second)
		defer ticker.Stop()
		for {
			if err := send(&pb.VerifyTaskResponse{Result: true, Progress: r.progress()}); err != nil {
				return err
			}
			select {
			case <-ticker.C:
			case <-finished:
				return nil
			}
		}
	})
	if err := group.Wait(); err != nil {
		return err
	}
	return send(last)
}

func (r *run) doing(activity string) { r.activity.Store(&activity) }

func (r *run) progress() string {
	return fmt.Sprintf("%s; %d rows of the target read", *r.activity.Load(), r.rowsRead.Load())
}

func (r *run) compareAll(ctx context.Context) (*pb.VerifyTaskResponse, error) {
	var err error
	to := r.Subtasks[0].To
	if r.target, err = dbconn.Target(ctx, to); err != nil {
		return nil, err
	}
	defer r.target.Close()
	defer r.closeSources()
	byTarget, err := r.openSources(ctx)
	if err != nil {
		return nil, err
	}

	maps.DeleteFunc(byTarget, func(_ schema.Name, members []*compare.Table) bool {
		return len(r.Only) > 0 && !slices.ContainsFunc(members, func(s *compare.Table) bool { return slices.Contains(r.Only, s.Source) })
	})

	last := &pb.VerifyTaskResponse{Done: true}
	var notes []string
	var differing int
	for i, name := range slices.SortedFunc(maps.Keys(byTarget), shards.Compare) {
		r.doing(fmt.Sprintf("table %d of %d, %s", i+1, len(byTarget), name))
		found, err := r.compare(ctx, name, byTarget[name])
		if err != nil {
			return nil, err
		}
		verdict := found.verdict(name)
		last.Tables = append(last.Tables, verdict)
		if !verdict.Equal {
			differing++
		}
		if found.retired > 0 {
			notes = append(notes, fmt.Sprintf("%s: %d rows are those of dropped or truncated shards, and no difference.", name, found.retired))
		}
		if found.restless > 0 {
			notes = append(notes, fmt.Sprintf("%s: %d rows changed too often to be compared.", name, found.restless))
		}
	}
	for _, u := range r.sources {
		if err := r.observe(ctx, u); err != nil {
			return nil, err
		}
		notes = append(notes, u.notes(differing > 0)...)
	}

	last.Result = differing == 0
	summary := fmt.Sprintf("%d of %d tables differ from their shards.", differing, len(byTarget))
	if last.Result {
		summary = fmt.Sprintf("%d of %[1]d tables equal their shards.", len(byTarget))
	}
	last.Msg = strings.Join(append([]string{summary}, notes...), "\n")
	r.doing("done")
	last.Progress = r.progress()
	return last, nil
}

// Feeding returns the sources that have shards of the options' Target, or an error if none has.
func Feeding(ctx context.Context, options Options) (sources []string, err error) {
	r := &run{Options: options}
	defer r.closeSources()
	byTarget, err := r.openSources(ctx)
	for _, shard := range byTarget[options.Target] {
		sources = append(sources, shard.Source)
	}
	if err == nil && len(sources) == 0 {
		err = dmerr.BadRequest.New("task %q sends no table to %s", options.Subtasks[0].Name, options.Target).
			Fix("Name a table of the target, spelled as the task's routes do, and not an upstream one.")
	}
	return slices.Compact(sources), err
}

// openSources returns all shards, by target.
func (r *run) openSources(ctx context.Context) (map[schema.Name][]*compare.Table, error) {
	byTarget := map[schema.Name][]*compare.Table{}
	r.definitions = map[*compare.Table]shards.Definition{}
	for _, subtask := range r.Subtasks {
		if err := r.open(ctx, subtask, byTarget); err != nil {
			return nil, err
		}
	}
	return byTarget, nil
}

func (r *run) closeSources() {
	for _, u := range r.sources {
		_ = u.db.Close()
	}
}

// open connects to a source and adds its shards.
func (r *run) open(ctx context.Context, subtask *config.Subtask, byTarget map[schema.Name][]*compare.Table) error {
	source := r.Sources[subtask.SourceID]
	if source == nil {
		return dmerr.SourceMissing.New("there is no source %q", subtask.SourceID).Fix("list the sources with `operate-source show`")
	}
	rules, err := rules.New(subtask, source)
	if err != nil {
		return err
	}
	db, err := dbconn.Upstream(source.From)
	if err != nil {
		return err
	}
	u := &upstream{subtask: subtask, source: source, rules: rules, db: db}
	r.sources = append(r.sources, u)

	wanted, _, err := shards.List(ctx, db, rules)
	if err != nil {
		return dbconn.Explain(dmerr.Upstream, source.From, err)
	}
	wanted = slices.DeleteFunc(wanted, func(s shards.Shard) bool { return r.Target != (schema.Name{}) && s.Target != r.Target })
	definitions, errs := r.catalog.ReadAll(ctx, db, shards.Names(wanted))
	for i, s := range wanted {
		if errs[i] != nil {
			return dbconn.Explain(dmerr.Upstream, source.From, errs[i])
		}
		if definitions[i].Table != nil {
			table := &compare.Table{
				Source: subtask.SourceID, Name: s.Name, Definition: definitions[i].Table,
				Columns: r.ColumnMaps[subtask.SourceID][s.Name], Constants: rules.Extracted(s.Name), Where: rules.Copied(s.Name), Read: compare.Live(db),
			}
			byTarget[s.Target], r.definitions[table] = append(byTarget[s.Target], table), definitions[i]
		}
	}
	return nil
}
