package copier

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/shardmerge/dm/dm/internal/base/dmerr"
	"github.com/shardmerge/dm/dm/internal/config"
	"github.com/shardmerge/dm/dm/internal/config/rules"
	"github.com/shardmerge/dm/dm/internal/db/compare"
	"github.com/shardmerge/dm/dm/internal/db/dbconn"
	"github.com/shardmerge/dm/dm/internal/db/fence"
	"github.com/shardmerge/dm/dm/internal/db/shards"
	"github.com/shardmerge/dm/dm/internal/source/binlog"
	"github.com/shardmerge/dm/dm/internal/source/snapshot"
	"github.com/shardmerge/dm/dm/internal/sql/schema"
	"github.com/shardmerge/dm/dm/internal/target/checkpoint"
)

// neighbourPatience is how long the other shards' rows may take to show in their checkpoints.
// A held one may be waiting for DDL of the job's own shards, which stand still meanwhile.
const neighbourPatience, stoppedPatience = 2 * time.Minute, 2 * time.Second

// neighbours are the target's shards that a job only reads. They flow meanwhile.
type neighbours struct {
	*Copier
	order *Order
	// unlogged says that no binlog is followed, so that no neighbour's changes are on their way.
	unlogged bool
	// sources starts with the job's own.
	sources []*source
	others  []*compare.Table
}

type source struct {
	id       string
	upstream binlog.Source
	rules    *rules.Rules
	// shards lists its shards of the target, as of the first look.
	shards []schema.Name
}

func (n *neighbours) close() {
	for _, s := range n.sources[min(1, len(n.sources)):] {
		_ = s.upstream.DB.Close()
	}
}

// meet finds the target's shards on all sources.
func (n *neighbours) meet(ctx context.Context) error {
	if n.sources != nil {
		return nil
	}
	peers, err := n.Peers(ctx)
	if err != nil {
		return err
	}
	n.sources = []*source{{id: n.Subtask.SourceID, upstream: n.Upstream, rules: n.Rules}}
	for _, peer := range peers {
		s := &source{id: peer.Source.SourceID, upstream: binlog.Source{Config: peer.Source.From, Flavor: peer.Source.Flavor}}
		if s.rules, err = rules.New(peer.Subtask, peer.Source); err != nil {
			return err
		}
		if s.upstream.DB, err = dbconn.Upstream(peer.Source.From); err != nil {
			return err
		}
		n.sources = append(n.sources, s)
	}
	for _, s := range n.sources {
		if s.shards, err = s.list(ctx, n.order.Target); err != nil {
			return err
		}
	}
	return nil
}

func (s *source) list(ctx context.Context, target schema.Name) (names []schema.Name, err error) {
	all, _, err := shards.List(ctx, s.upstream.DB, s.rules)
	for _, shard := range all {
		if shard.Target == target {
			names = append(names, shard.Name)
		}
	}
	return names, dbconn.Explain(dmerr.Upstream, s.upstream.Config, err)
}

// merged reports whether the target has more than one shard.
func (n *neighbours) merged(ctx context.Context) (bool, error) {
	if len(n.order.Shards)+len(n.order.Others) > 1 {
		return true, nil
	}
	if err := n.meet(ctx); err != nil {
		return false, err
	}
	return slices.ContainsFunc(n.sources[1:], func(s *source) bool { return len(s.shards) > 0 }), nil
}

// otherShards returns the shards that are not members.
func (n *neighbours) otherShards(ctx context.Context, whole bool) ([]*compare.Table, error) {
	if err := n.meet(ctx); err != nil {
		return nil, err
	}
	own := map[schema.Name]*Shard{}
	for _, s := range n.order.Others {
		own[s.Name] = &s
	}
	n.others = nil
	var catalog shards.Catalog
	for i, s := range n.sources {
		names := slices.DeleteFunc(slices.Clone(s.shards), func(name schema.Name) bool {
			return i == 0 && slices.ContainsFunc(n.order.Shards, func(m Shard) bool { return m.Name == name })
		})
		if len(names) == 0 {
			continue
		}
		state, err := n.stateOf(ctx, s.id)
		if err != nil {
			return nil, err
		}
		definitions, errs := catalog.ReadAll(ctx, s.upstream.DB, names)
		if err := cmp.Or(errs...); err != nil {
			return nil, dbconn.Explain(dmerr.Upstream, s.upstream.Config, err)
		}
		for at, name := range names {
			// Rows without a key that another source has yet to copy must not count as missing now.
			if stored := state.Shards[name]; definitions[at].Table == nil || whole && n.blank(state, stored) {
				continue
			}
			table := &compare.Table{Source: s.id, Name: name, Definition: definitions[at].Table, Constants: s.rules.Extracted(name), Where: s.rules.Copied(name), Read: compare.Live(s.upstream.DB)}
			if known := own[name]; i == 0 && known != nil {
				table.Columns = known.Columns
			} else if stored := state.Shards[name]; stored != nil {
				table.Columns = stored.Columns
			}
			n.others = append(n.others, table)
		}
	}
	return slices.Clone(n.others), nil
}

// blank reports whether a shard has certainly written nothing.
func (n *neighbours) blank(state *checkpoint.State, shard *checkpoint.Shard) bool {
	if shard == nil {
		return state.Source.Server == "" && n.Subtask.Mode == config.ModeAll && n.order.Shards[0].Reason == checkpoint.FirstCopy
	}
	return shard.Copy != nil && shard.Copy.Blank && !shard.Copy.Compare
}

// stateOf returns a source's checkpoint, which is empty if it has none.
func (c *Copier) stateOf(ctx context.Context, source string) (*checkpoint.State, error) {
	state, err := checkpoint.Tables{MetaSchema: c.Subtask.MetaSchema, Task: c.Subtask.Name, Source: source}.Read(ctx, c.Target)
	if fence.NoTable(err) {
		err = nil
	}
	return cmp.Or(state, &checkpoint.State{}), err
}

// othersNow reads the other shards' rows under some keys, with every change that can have reached the target.
func (n *neighbours) othersNow(ctx context.Context, comparison *compare.Comparison, groups compare.Groups) (compare.Groups, error) {
	for _, s := range n.sources {
		names, err := s.list(ctx, n.order.Target)
		if err != nil {
			return nil, err
		}
		if !slices.Equal(names, s.shards) {
			return nil, fmt.Errorf("%w: source %s has other shards of %s now", snapshot.ErrChanged, s.id, n.order.Target)
		}
		if err := n.awaitVisible(ctx, s); err != nil {
			return nil, err
		}
	}
	return comparison.Lookup(ctx, n.others, groups)
}

// awaitVisible waits until a source shows its readers all that it has logged, if a neighbour's rows flow from there.
func (n *neighbours) awaitVisible(ctx context.Context, s *source) error {
	if n.unlogged || !slices.ContainsFunc(n.others, func(t *compare.Table) bool { return t.Source == s.id }) {
		return nil
	}
	_, err := snapshot.Visible(ctx, s.upstream)
	return err
}

// settle returns those of some groups that still differ once the neighbours have caught up.
func (n *neighbours) settle(ctx context.Context, comparison *compare.Comparison, groups compare.Groups, whole bool) (compare.Groups, error) {
	differ, restless, err := comparison.Settle(ctx, groups, n.catchUp)
	if err == nil && restless > 0 && whole {
		err = dmerr.FullCopy.New("%s has no key, and %d of its rows that may differ keep changing in other shards", n.order.Target, restless).
			Fix("None is needed if those writes pause for a minute. Otherwise give the shards and the target a key.")
	}
	return differ, err
}

// catchUp waits until the target has all that the neighbours hold now.
func (n *neighbours) catchUp(ctx context.Context) error {
	for _, s := range n.sources {
		if err := n.await(ctx, s); err != nil {
			return err
		}
	}
	return nil
}

// writers returns a source's neighbours, with those that are gone upstream and whose last changes may be on their way.
func (n *neighbours) writers(ctx context.Context, s *source) (names []schema.Name, err error) {
	if n.unlogged {
		return nil, nil
	}
	for _, t := range n.others {
		if t.Source == s.id {
			names = append(names, t.Name)
		}
	}
	state, err := n.stateOf(ctx, s.id)
	for name, stored := range state.Shards {
		member := s == n.sources[0] && slices.Contains(n.order.names(), name)
		if stored.Table != nil && stored.Target == n.order.Target && !member && !slices.Contains(s.shards, name) {
			names = append(names, name)
		}
	}
	return names, err
}

// await waits until a source's checkpoint shows that its neighbours have all that it holds now.
func (n *neighbours) await(ctx context.Context, s *source) error {
	names, err := n.writers(ctx, s)
	if err != nil || len(names) == 0 {
		return err
	}
	head, err := snapshot.Visible(ctx, s.upstream)
	if err != nil {
		return err
	}
	for began := time.Now(); ; {
		state, err := n.stateOf(ctx, s.id)
		if err != nil {
			return err
		}
		head.Era = state.Source.Head.From.Era
		behind := slices.IndexFunc(names, func(name schema.Name) bool {
			stored := cmp.Or(state.Shards[name], &checkpoint.Shard{})
			return cmp.Or(stored.Cursor, &state.Source.Head).Next.Before(head.Point())
		})
		// A source that has not begun has written nothing.
		if behind < 0 || state.Source.Server == "" && n.Subtask.Mode == config.ModeAll {
			return nil
		}
		stopped := cmp.Or(state.Shards[names[behind]], &checkpoint.Shard{}).Stopped.Recorded
		if waited := time.Since(began); waited > neighbourPatience || stopped && waited > stoppedPatience {
			return dmerr.FullCopy.New("shard %s-%s does not catch up, so it is unknown which rows of %s are its own", s.id, names[behind], n.order.Target).
				Fix("See in query-status why its rows do not flow.")
		}
		if err := n.Hurry(ctx, s.id); err != nil {
			return err
		}
		select {
		case <-time.After(100*time.Millisecond + time.Since(began)/4):
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

// pure reports whether the target is known to hold nothing but the rows of live shards.
func (n *neighbours) pure(ctx context.Context) (bool, error) {
	if !n.order.Pure || n.unlogged {
		return n.order.Pure, nil
	}
	tables := checkpoint.Tables{MetaSchema: n.Subtask.MetaSchema, Task: n.Subtask.Name}
	ids, err := tables.Sources(ctx, n.Target)
	if err != nil {
		return false, err
	}
	for _, id := range slices.DeleteFunc(ids, func(id string) bool { return id == n.Subtask.SourceID }) {
		state, err := n.stateOf(ctx, id)
		if err != nil {
			return false, err
		}
		present := slices.ContainsFunc(n.sources, func(s *source) bool { return s.id == id })
		if !state.Source.Pure(n.order.Target) || !present && state.Feeds(n.order.Target) {
			return false, nil
		}
	}
	return true, nil
}
