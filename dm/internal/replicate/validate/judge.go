package validate

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"go.uber.org/zap"

	"github.com/shardmerge/dm/dm/internal/config"
	"github.com/shardmerge/dm/dm/internal/db/compare"
	"github.com/shardmerge/dm/dm/internal/sql/schema"
	"github.com/shardmerge/dm/dm/pb"
	"github.com/shardmerge/dm/dm/pkg/shardddl/optimism"
)

// mostErrors bounds the new errors of one table on one source. One resync mends any number.
const mostErrors = 1000

// fault is how a row is wrong, in the words that scripts for stock DM match on.
type fault string

const (
	none    fault = ""
	missing fault = "Expected rows not exist"
	changed fault = "Column data not matched"
	extra   fault = "Deleted rows exist"
)

// check compares the changed rows of the shards that the task has caught up with.
func (r *run) check(ctx context.Context, t *table) error {
	found := map[uint64]suspect{}
	for name, c := range t.changed {
		member := t.own[name]
		if member != nil && !r.own.level(name) {
			continue
		}
		for batch := range t.Batches(c.keys) {
			if member == nil { // It has been dropped since.
				break
			}
			differing, err := t.Check(ctx, member, batch)
			if err != nil {
				return err
			}
			for id, g := range differing {
				if s := (suspect{Group: g, shard: name, since: c.since, gone: c.gone[id]}); r.worthJudging(t, s) {
					found[id] = s
				}
			}
			if err := r.rest(ctx); err != nil {
				return err
			}
		}
		if err := r.suspect(ctx, t, found); err != nil {
			return err
		}
		clear(found)
		r.record.Processed.add(c.counts)
		delete(t.changed, name)
	}
	return nil
}

// suspect keeps keys that have just been seen to differ.
func (r *run) suspect(ctx context.Context, t *table, found map[uint64]suspect) error {
	if len(found) == 0 {
		return nil
	}
	head, err := r.own.upstream.Head(ctx)
	if head.Era = r.at.Era; err != nil {
		return err
	}
	for id, s := range found {
		s.ripe = head.Point()
		t.suspects[id] = s
	}
	return nil
}

// worthJudging reports whether a difference would be reported if it stayed.
func (r *run) worthJudging(t *table, s suspect) bool {
	f, member := r.faultOf(t, s)
	_, reported := r.standing[idOf(t.name, s.Group)]
	return f != none && !reported && r.open[t.name.String()] < mostErrors && (member == nil || r.own.level(member.Name))
}

// faultOf says what is wrong under a key, as far as this source answers for it and the task promises
// it, and with which shard. That is nil for a row that only the target has.
func (r *run) faultOf(t *table, s suspect) (fault, *compare.Table) {
	task, swept := r.env.Subtask, s.shard == schema.Name{}
	lacking, surplus := s.Unmatched()
	i := slices.IndexFunc(lacking, func(v compare.Version) bool { return v.Table.Source == r.own.id() && !r.own.filtered(v.Table.Name) })
	switch {
	case task.AllowsDuplicates() && compare.Rows(s.Shards) > 1 && len(s.Target) > 0:
	case i >= 0 && len(surplus) == 0:
		// A task that has copied nothing promises only the rows that have changed since it began.
		// One that is taken over from stock DM has no record of its copy.
		if source := r.own.state.Source; !swept || source.Copied || task.Mode != config.ModeIncremental && source.Started == "" {
			return missing, lacking[i].Table
		}
	case i >= 0:
		if task.Validator.Mode == config.ValidateFull && !(swept && task.KeepsDuplicates()) {
			return changed, lacking[i].Table
		}
	case len(lacking) == 0 && len(surplus) > 0 && !t.keepsRows && (s.gone || swept && r.answersForStrays(t)):
		return extra, nil
	}
	return none, nil
}

// answersForStrays reports whether the target is known to hold nothing but its shards' rows, and this
// is the one of their sources that reports any other.
func (r *run) answersForStrays(t *table) bool {
	return !r.sourceLeft && !slices.ContainsFunc(r.sources(), func(s *source) bool {
		return !s.state.Source.Pure(t.name) || len(s.byTarget[t.name]) > 0 && s.id() < r.own.id()
	})
}

// judge settles the suspects that no change in the binlog explains, and reports those that truly differ.
func (r *run) judge(ctx context.Context, t *table) error {
	// Only a row that no shard has can be another source's doing. The others do not wait for such a source.
	for _, strays := range []bool{false, true} {
		if err := r.settle(ctx, t, strays); err != nil || t.layout == nil {
			return err
		}
	}
	return nil
}

func (r *run) settle(ctx context.Context, t *table, strays bool) error {
	ripe := compare.Groups{}
	for id, s := range t.suspects {
		if len(ripe) < mostErrors && !r.at.Point().Before(s.ripe) && (t.own[s.shard] == nil || r.own.level(s.shard)) && s.stray() == strays {
			ripe[id] = s.Group
		}
	}
	if len(ripe) == 0 {
		return nil
	}
	before := t.layout
	// lagged holds the shards that the target was not known to have caught up with at some look.
	lagged := map[*compare.Table]bool{}
	differ, _, err := before.Settle(ctx, ripe, func(ctx context.Context) error {
		for _, s := range r.sources() {
			waits := len(s.byTarget[t.name]) > 0 && (s == r.own || strays)
			if waits {
				if err := r.catchUp(ctx, s); err != nil {
					return err
				}
			}
			for _, member := range before.Shards {
				if member.Source == s.id() && (!waits || !s.level(member.Name)) {
					lagged[member] = true
				}
			}
		}
		return nil
	})
	if r.working = time.Now(); errors.Is(err, errBehind) {
		return nil
	} else if err != nil {
		return err
	}
	if len(differ) > 0 {
		// The verdicts hold only if no DDL, ruling or new shard has come since the table was lined up.
		if r.surveyed = false; r.prepare(ctx, t) != nil || t.signature != before.signature {
			t.layout = nil
			return nil
		}
	}
	for id := range ripe {
		if differ[id] == nil {
			delete(t.suspects, id)
		}
	}
	for _, id := range differ.Sorted() {
		s := t.suspects[id]
		s.Group = differ[id]
		f, member := r.faultOf(t, s)
		// A row that waits for a held shard is not wrong. It comes up again in the binlog or the sweep.
		if waits := lagged[member] || f == extra && len(lagged) > 0; !waits && r.worthJudging(t, s) {
			if err := r.report(ctx, t, before, id, s); err != nil {
				return err
			}
		}
		delete(t.suspects, id)
	}
	return nil
}

func (r *run) report(ctx context.Context, t *table, l *layout, id uint64, s suspect) (err error) {
	f, member := r.faultOf(t, s)
	found := finding{Kind: string(f), Time: time.Now().UTC().Format(time.RFC3339)}
	if found.TargetRow, err = l.Show(ctx, l.Target, id, s.Group); err != nil {
		return err
	}
	if member != nil {
		found.Shard = member.Name.String()
		if found.ShardRow, err = l.Show(ctx, member, id, s.Group); err != nil {
			return err
		}
	} else if s.gone {
		found.Shard = s.shard.String()
	}
	resync := "dmctl resync " + optimism.ShellWord(r.env.Subtask.Name) + " " + optimism.ShellWord(t.name.Schema) + " " + optimism.ShellWord(t.name.Table)
	switch lacking, surplus := s.Unmatched(); f {
	case missing:
		found.Message = "is missing from the target"
	case changed:
		var columns []string
		for _, name := range l.Differing(lacking[slices.IndexFunc(lacking, func(v compare.Version) bool { return v.Table == member })], surplus[0]) {
			columns = append(columns, schema.Quote(name))
		}
		found.Message = "differs in " + strings.Join(columns, ", ")
	default:
		found.Message, resync = "is only in the target", resync+" --delete-extra --keep-retired"
	}
	found.Message = fmt.Sprintf("The row %s %s. Mend it with: %s", s.Label, found.Message, resync)
	if err := r.env.Store.Check(ctx); err != nil {
		return err
	}
	row := idOf(t.name, s.Group)
	if err := r.book.report(ctx, row, found); err != nil {
		return err
	}
	if r.standing[row], r.open[row.target] = pb.ValidateErrorState_NewErr, r.open[row.target]+1; r.open[row.target] == 1 {
		r.env.Logger.Warn("the validator has found a wrong row", zap.Stringer("target", t.name), zap.String("fault", string(f)))
	}
	return nil
}
