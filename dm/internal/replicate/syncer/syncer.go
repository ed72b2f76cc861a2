// Package syncer replicates one source's binlog into the target. Package flow decides what is to be
// done; this one does the I/O.
package syncer

import (
	"context"
	"sync/atomic"
	"time"

	"github.com/shardmerge/dm/dm/internal/config/rules"
	"github.com/shardmerge/dm/dm/internal/db/dbconn"
	"github.com/shardmerge/dm/dm/internal/replicate/flow"
	"github.com/shardmerge/dm/dm/internal/replicate/unit"
	"github.com/shardmerge/dm/dm/internal/source/binlog"
	"github.com/shardmerge/dm/dm/internal/target/checkpoint"
)

// Links are the task's rules and open databases.
type Links struct {
	Rules    *rules.Rules
	Upstream binlog.Source
	Target   *dbconn.TargetDB
}

// Syncer is the incremental part of one task on one source. It lasts over many runs.
type Syncer struct {
	env     unit.Env
	tables  checkpoint.Tables
	shown   atomic.Pointer[progress]
	counter counter
	history history
	backlog backlog

	// turn is held by the run that works on the stored state, and that run takes the commands.
	turn     chan struct{}
	commands chan command
}

// New returns a Syncer. It does no I/O.
func New(env unit.Env) *Syncer {
	s := &Syncer{
		env: env, turn: make(chan struct{}, 1), commands: make(chan command),
		tables: checkpoint.Tables{MetaSchema: env.Subtask.MetaSchema, Task: env.Subtask.Name, Source: env.Source.SourceID},
	}
	s.history.env = &s.env
	s.shown.Store(&progress{})
	s.counter.start, s.counter.sampled = time.Now(), time.Now()
	if env.Metrics != nil {
		env.Metrics.MustRegister(s.collectors()...)
	}
	return s
}

// Run replicates until ctx ends or it fails, and saves its progress either way.
func (s *Syncer) Run(ctx context.Context, links Links) (err error) {
	select {
	case s.turn <- struct{}{}:
	case <-ctx.Done():
		return nil
	}
	defer func() { <-s.turn }()
	for lost := (*gap)(nil); ; {
		if lost, err = s.gapAfter(ctx, s.runOnce(ctx, links, lost), lost); lost == nil {
			return err
		}
	}
}

// runOnce first bridges a gap, if it is given one.
func (s *Syncer) runOnce(ctx context.Context, links Links, lost *gap) error {
	links.Upstream.Era = &binlog.Era{}
	r := s.newRun(ctx, links)
	defer r.close()
	err := r.open(lost)
	if err == nil {
		s.backlog.read.Store(true)
		defer s.backlog.read.Store(false)
		r.step(flow.Begin{})
		r.aside(r.takeRequests, fatal)
		err = r.loop()
		r.publish()
	}
	if ctx.Err() != nil {
		return nil
	}
	return err
}

// decodeRows is a variable so that a test can have it panic.
var decodeRows = (*binlog.Rows).Decode

func (s *Syncer) settings(links Links) flow.Settings {
	subtask := *s.env.Subtask
	subtask.CaseSensitive = subtask.CaseSensitive || s.env.Source.CaseSensitive
	return flow.Settings{
		Subtask: &subtask, Source: s.tables.Source, Rules: links.Rules,
		MariaDB: s.env.Source.Flavor == "mariadb", GTID: links.Upstream.GTID, Decode: decodeRows,
	}
}
