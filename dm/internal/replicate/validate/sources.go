package validate

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	"github.com/shardmerge/dm/dm/internal/cluster/rpc"
	"github.com/shardmerge/dm/dm/internal/cluster/store"
	"github.com/shardmerge/dm/dm/internal/config"
	"github.com/shardmerge/dm/dm/internal/config/rules"
	"github.com/shardmerge/dm/dm/internal/db/dbconn"
	"github.com/shardmerge/dm/dm/internal/db/fence"
	"github.com/shardmerge/dm/dm/internal/db/shards"
	"github.com/shardmerge/dm/dm/internal/source/binlog"
	"github.com/shardmerge/dm/dm/internal/source/snapshot"
	"github.com/shardmerge/dm/dm/internal/sql/schema"
	"github.com/shardmerge/dm/dm/internal/target/checkpoint"
)

// errBehind says that a task has not caught up with a reading in time.
var errBehind = errors.New("the task is behind")

// source is one of the task's sources, as its checkpoint describes it.
type source struct {
	subtask  *config.Subtask
	config   *config.Source
	rules    *rules.Rules
	upstream binlog.Source
	// state is empty while the source has no checkpoint. byTarget holds its shards, sorted.
	state    *checkpoint.State
	byTarget map[schema.Name][]schema.Name
}

func (s *source) id() string { return s.subtask.SourceID }

func (s *source) head() binlog.Location { return s.state.Source.Head.From }

// level reports whether the target should have all of a shard's changes before the head.
func (s *source) level(name schema.Name) bool {
	shard := s.state.Shards[name]
	return shard != nil && shard.Table != nil && shard.Cursor == nil && shard.Copy == nil && shard.Diverged == nil
}

func (r *run) readState(ctx context.Context, s *source) error {
	state, err := checkpoint.Tables{MetaSchema: s.subtask.MetaSchema, Task: s.subtask.Name, Source: s.id()}.Read(ctx, r.book.db)
	if err != nil && !fence.NoTable(err) {
		return err
	}
	s.state, s.byTarget = cmp.Or(state, &checkpoint.State{}), map[schema.Name][]schema.Name{}
	for name, shard := range s.state.Shards {
		if target, err := s.rules.Route(name); err == nil && shard.Table != nil && s.rules.Wanted(name) {
			s.byTarget[target] = append(s.byTarget[target], name)
		}
	}
	for _, names := range s.byTarget {
		slices.SortFunc(names, shards.Compare)
	}
	return nil
}

// await has a source's worker save its checkpoint until that has come to a place of its binlog.
func (r *run) await(ctx context.Context, s *source, at binlog.Location, patience time.Duration) error {
	reached := func() bool {
		at.Era = s.head().Era
		return !s.head().Point().Before(at.Point())
	}
	for began, pause := time.Now(), 50*time.Millisecond; ; pause = min(2*pause, 2*time.Second) {
		if err := r.readState(ctx, s); err != nil || reached() {
			return err
		}
		if time.Since(began) > patience {
			return errBehind
		}
		if _, err := r.env.Store.Commit(ctx, store.Resync{SaveOnly: true}.Put(s.subtask.Name, s.id(), "save")); err != nil {
			return err
		}
		if !rpc.Pause(ctx, pause) {
			return ctx.Err()
		}
	}
}

// catchUp waits until the target has all that a source's level shards hold now.
func (r *run) catchUp(ctx context.Context, s *source) error {
	const patience = 10 * time.Second
	if r.awaited[s.id()] {
		return errBehind
	}
	at, err := snapshot.Visible(ctx, s.upstream)
	if err != nil {
		return err
	}
	if err := r.await(ctx, s, at, patience); err != nil {
		r.awaited[s.id()] = true
		return err
	}
	// Positions of two servers cannot be compared.
	if server, err := s.upstream.Identity(ctx); err != nil || server != s.state.Source.Server {
		return cmp.Or(err, errBehind)
	}
	return nil
}

// survey reads anew which other sources the task has, their checkpoints, and the rulings on columns.
func (r *run) survey(ctx context.Context) error {
	task := r.env.Subtask
	subtasks, err := store.Subtasks(ctx, r.env.Store.Client, task.Name)
	if err != nil {
		return err
	}
	former := r.peers
	r.peers = nil
	defer func() {
		// A table that still reads through one of these fails once, and is then prepared anew.
		for _, s := range former {
			if !slices.ContainsFunc(r.peers, func(kept *source) bool { return kept.upstream.DB == s.upstream.DB }) {
				_ = s.upstream.DB.Close()
			}
		}
	}()
	for _, subtask := range subtasks {
		if subtask.SourceID == task.SourceID {
			continue
		}
		peer, err := r.meet(ctx, subtask, former)
		if err != nil {
			return err
		}
		r.peers = append(r.peers, peer)
		if err := r.readState(ctx, peer); err != nil {
			return err
		}
	}
	stored, err := checkpoint.Tables{MetaSchema: task.MetaSchema, Task: task.Name}.Sources(ctx, r.book.db)
	if err != nil {
		return err
	}
	r.sourceLeft = slices.ContainsFunc(stored, func(id string) bool { return r.source(id) == nil })
	if task.ShardMode != config.ShardNone {
		if r.rulings, err = r.env.ColumnMaps(ctx); err != nil {
			return err
		}
	}
	r.surveyed = true
	return nil
}

// meet returns another source of the task, with the connections that it has had if they still serve.
func (r *run) meet(ctx context.Context, subtask *config.Subtask, former []*source) (s *source, err error) {
	s = &source{subtask: subtask, state: &checkpoint.State{}}
	if s.config, err = store.Source(ctx, r.env.Store.Client, subtask.SourceID); err != nil {
		return nil, err
	}
	if s.rules, err = rules.New(subtask, s.config); err != nil {
		return nil, err
	}
	from := s.config.From
	for _, known := range former {
		if known.id() == s.id() && known.config.From.String() == from.String() && known.config.From.Password == from.Password {
			s.upstream = known.upstream
			return s, nil
		}
	}
	s.upstream = binlog.Source{Config: from, Flavor: s.config.Flavor}
	s.upstream.DB, err = dbconn.Upstream(from)
	return s, err
}

func (r *run) sources() []*source { return append([]*source{r.own}, r.peers...) }

// source returns nil for one that the task does not have.
func (r *run) source(id string) *source {
	for _, s := range r.sources() {
		if s.id() == id {
			return s
		}
	}
	return nil
}
