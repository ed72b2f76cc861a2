package shardddl

import (
	"context"
	"slices"

	"github.com/shardmerge/dm/dm/internal/base/dmerr"
	"github.com/shardmerge/dm/dm/internal/cluster/store"
	"github.com/shardmerge/dm/dm/internal/config"
	"github.com/shardmerge/dm/dm/internal/config/rules"
	"github.com/shardmerge/dm/dm/internal/sql/ddl"
	"github.com/shardmerge/dm/dm/internal/target/alter"
	"github.com/shardmerge/dm/dm/pb"
	"github.com/shardmerge/dm/dm/pkg/shardddl/optimism"
)

const (
	verdictFlow     = "flow"
	verdictWait     = "wait"
	verdictConflict = "conflict"
)

// CheckDDL says what would happen if an ALTER TABLE ran upstream now, for each shard that it names.
func (o *Optimist) CheckDDL(ctx context.Context, task string, sources []string, sql string) ([]*pb.DDLVerdict, error) {
	statements, err := ddl.Parse(sql, ddl.Session{})
	if err != nil {
		return nil, uncheckable(err)
	}
	if len(statements) != 1 || statements[0].Kind != ddl.AlterTable {
		return nil, dmerr.BadRequest.New("only ALTER TABLE, CREATE INDEX and DROP INDEX can be checked").
			Fix("Write it as ALTER TABLE db.table …. Dropping or truncating a shard always flows, and leaves its rows in the target.")
	}
	statement := statements[0]
	filters, err := o.rulesOf(ctx, task, sources)
	if err != nil {
		return nil, err
	}
	var verdicts []*pb.DDLVerdict
	err = o.do(ctx, func(c *coordinator) error {
		locks := c.runningLocks(task)
		if len(locks) == 0 {
			return noSuchTask(task)
		}
		for _, l := range locks {
			for _, shard := range l.Shards() {
				if shard.Name != statement.Table || filters[shard.Source] == nil {
					continue
				}
				if l.fault != nil {
					return l.faultError()
				}
				verdict, err := l.check(shard, statement, filters[shard.Source])
				if err != nil {
					return err
				}
				verdicts = append(verdicts, verdict)
			}
		}
		return nil
	})
	if err == nil && len(verdicts) == 0 {
		return nil, dmerr.BadRequest.New("task %s does not replicate %s", task, statement.Table).
			Fix("Name an upstream shard, not the target table.")
	}
	return verdicts, err
}

// uncheckable gives a DDL error the remedy that fits a statement which has not been run.
func uncheckable(err error) error {
	cause := dmerr.From(err)
	return dmerr.BadRequest.Wrap(cause.Cause, "%s", cause.Message).
		Fix("Write it as it would run on the shard now, with its database: ALTER TABLE db.table ….")
}

func (o *Optimist) rulesOf(ctx context.Context, task string, sources []string) (map[string]*rules.Rules, error) {
	subtasks, err := store.Subtasks(ctx, o.options.Store.Client, task)
	if err != nil {
		return nil, err
	}
	filters := map[string]*rules.Rules{}
	for _, subtask := range subtasks {
		if len(sources) > 0 && !slices.Contains(sources, subtask.SourceID) {
			continue
		}
		var source *config.Source
		if source, err = store.Source(ctx, o.options.Store.Client, subtask.SourceID); err != nil {
			return nil, err
		}
		if filters[subtask.SourceID], err = rules.New(subtask, source); err != nil {
			return nil, err
		}
	}
	return filters, nil
}

func (l *lock) check(shard optimism.Shard, statement ddl.Statement, filters *rules.Rules) (*pb.DDLVerdict, error) {
	verdict := &pb.DDLVerdict{Shard: shard.String(), LockID: l.ID(), Verdict: verdictWait}
	before := l.Latest(shard)
	change, err := alter.Reader{Rules: filters, Shard: shard.Name, Target: l.Head().Table}.Read(before, statement)
	if err != nil {
		return nil, uncheckable(err)
	}
	forecast := l.Forecast(shard, change.Step)
	if forecast.Hold == nil {
		verdict.Verdict, verdict.TargetDDLs = verdictFlow, sqlOf(forecast.Statements)
		verdict.Reason = "the target serves every shard afterwards"
		if forecast.Heals {
			verdict.Reason = "it ends the conflict that holds this shard"
		}
		if len(forecast.Diverged) > 0 {
			verdict.Reason += "; the rows of " + optimism.Summarise(forecast.Diverged, explainedShards) + " are then copied again"
		}
		return verdict, nil
	}
	if l.task.config.StrictOptimistic {
		forecast.Hold.WaitingFor += "; until then, or an unlock, strict-optimistic-shard-mode pauses the task on this source"
	}
	if verdict.Reason = forecast.Hold.Reason(); forecast.Stage == optimism.ConflictDetected || l.task.config.StrictOptimistic {
		verdict.Verdict = verdictConflict
	}
	return verdict, nil
}
