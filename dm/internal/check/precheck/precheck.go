// Package precheck looks for what would stop a task or spoil its data, before the task starts.
package precheck

import (
	"cmp"
	"context"
	"database/sql"
	"errors"

	"golang.org/x/sync/errgroup"

	"github.com/shardmerge/dm/dm/internal/base/dmerr"
	"github.com/shardmerge/dm/dm/internal/base/guard"
	"github.com/shardmerge/dm/dm/internal/config"
	"github.com/shardmerge/dm/dm/internal/config/rules"
	"github.com/shardmerge/dm/dm/internal/db/dbconn"
	"github.com/shardmerge/dm/dm/internal/db/shards"
	"github.com/shardmerge/dm/dm/internal/source/binlog"
	"github.com/shardmerge/dm/dm/internal/sql/schema"
)

// Options tunes a check.
type Options struct {
	// Errors and Warnings limit the findings of each kind that are spelled out. Zero means ten, and less none.
	Errors, Warnings int
	// StartTime is start-task's --start-time, or empty.
	StartTime string
	// RemoveMeta says that the task's stored progress is about to be dropped, so it does not count.
	RemoveMeta bool
}

// Report is the outcome of a check.
type Report struct {
	// Passed is false if there is an error. Warnings do not fail a check.
	Passed bool
	// Text lists the findings, each with its remedy. It is empty if there are none.
	Text string
}

// sourcesAtOnce bounds the sources that are inspected in parallel.
const sourcesAtOnce = 8

// Run checks the subtasks of one task. What is wrong with a database is a finding; the error is
// for a check that could not be made, as with a missing source or a cancelled context.
func Run(ctx context.Context, subtasks []*config.Subtask, sources map[string]*config.Source, options Options) (Report, error) {
	if len(subtasks) == 0 {
		return Report{}, dmerr.BadConfig.New("the task has no source").Fix("add one under mysql-instances")
	}
	c := &check{options: options, task: subtasks[0], findings: findings{ignores: subtasks[0].IgnoresCheck}}
	for _, subtask := range subtasks {
		source := sources[subtask.SourceID]
		if source == nil {
			return Report{}, dmerr.SourceMissing.New("there is no source %q", subtask.SourceID).
				Fix("add it with `operate-source create`, or correct source-id in the task")
		}
		r, err := rules.New(subtask, source)
		if err != nil {
			return Report{}, err
		}
		c.sources = append(c.sources, &upstream{check: c, subtask: subtask, source: source, rules: r})
	}

	if err := cmp.Or(c.run(ctx), ctx.Err()); err != nil {
		return Report{}, err
	}
	return c.report(options), nil
}

// check is one run. The settings of task, the first subtask, are those that all subtasks share.
type check struct {
	findings
	options Options
	task    *config.Subtask
	sources []*upstream
	target  *dbconn.TargetDB // nil when it cannot be reached
	catalog shards.Catalog
}

// upstream is what is known of one source.
type upstream struct {
	*check
	subtask *config.Subtask
	source  *config.Source
	rules   *rules.Rules
	db      *sql.DB

	checkpoint  *config.Meta // where a stored checkpoint resumes
	copyStarted bool
	listed      bool
	tables      []shard
}

func (c *check) run(ctx context.Context) error {
	target, err := dbconn.Target(ctx, c.task.To)
	if err != nil {
		c.unusable("target", dbconn.Explain(dmerr.Target, c.task.To, err))
	} else {
		defer target.Close()
		c.target = target
	}

	var group errgroup.Group
	group.SetLimit(sourcesAtOnce)
	for _, u := range c.sources {
		group.Go(guard.Func(func() error {
			u.inspect(ctx)
			return nil
		}))
	}
	if err := group.Wait(); err != nil {
		return err
	}

	c.checkRoutes()
	if c.target != nil {
		c.checkTargets(ctx)
	}
	return nil
}

func (u *upstream) inspect(ctx context.Context) {
	db, err := dbconn.Upstream(u.source.From)
	if err == nil {
		defer db.Close()
		err = db.PingContext(ctx)
	}
	if err != nil {
		u.unusable(u.where(), dbconn.Explain(dmerr.Upstream, u.source.From, err))
		return
	}
	u.db = db
	if u.target != nil && !u.options.RemoveMeta {
		u.readProgress(ctx)
	}
	u.checkTables(ctx)
	u.checkPrivileges(ctx)
	u.checkSettings(ctx)
	if u.follows() {
		u.checkStart(ctx)
	}
}

func (u *upstream) where() string { return "source " + u.subtask.SourceID }

// copies reports whether the subtask has a full copy ahead of it, or under way.
func (u *upstream) copies() bool {
	return u.subtask.Mode != config.ModeIncremental && u.checkpoint == nil
}

// fresh reports whether the shards, as they are now, are what the target will be given.
func (u *upstream) fresh() bool { return u.copies() && !u.copyStarted }

func (u *upstream) follows() bool { return u.subtask.Mode != config.ModeFull }

func (u *upstream) binlog() binlog.Source {
	return binlog.Source{DB: u.db, Config: u.source.From, Flavor: u.source.Flavor, GTID: u.source.EnableGTID, ServerID: u.source.ServerID}
}

// readProgress finds out how far an earlier run of the task has come with this source.
func (u *upstream) readProgress(ctx context.Context) {
	meta := func(suffix string) schema.Name {
		return schema.Name{Schema: u.subtask.MetaSchema, Table: u.subtask.Name + suffix}
	}
	found := func(query string, into ...any) bool {
		err := u.target.QueryRowContext(ctx, query, u.subtask.SourceID).Scan(into...)
		// A missing privilege is reported by its own check.
		if err != nil && !errors.Is(err, sql.ErrNoRows) && !absent(err) && !denied(err) {
			u.broken(itemMetaPosition, "target", "read the task's stored progress", err)
		}
		return err == nil
	}
	var at config.Meta
	if found("SELECT IFNULL(binlog_name, ''), IFNULL(binlog_pos, 0), IFNULL(binlog_gtid, '') FROM "+
		meta("_syncer_checkpoint").String()+" WHERE id = ? AND is_global", &at.BinlogName, &at.BinlogPos, &at.BinlogGTID) {
		u.checkpoint = &at
	}
	u.copyStarted = found("SELECT 1 FROM "+meta("_loader_checkpoint").String()+
		" WHERE source = ? AND part = 0 AND body IS NOT NULL", new(int))
}

// absent reports an unknown database or table.
func absent(err error) bool {
	n := dbconn.Code(err)
	return n == 1049 || n == 1146
}

// denied reports a missing privilege on a database, a table or the server.
func denied(err error) bool {
	n := dbconn.Code(err)
	return n == 1044 || n == 1142 || n == 1227
}
