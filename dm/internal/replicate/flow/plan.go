package flow

import (
	"github.com/shardmerge/dm/dm/internal/base/dmerr"
	"github.com/shardmerge/dm/dm/internal/sql/merge"
	"github.com/shardmerge/dm/dm/internal/sql/schema"
	"github.com/shardmerge/dm/dm/internal/target/journal"
)

// planFor returns how a task without a shard mode makes a step's changes on the target table. What the
// target has already is left out, so a change that the operator has made by hand is not made again.
func planFor(name schema.Name, before *schema.Table, step merge.Step) func(*schema.Table) ([]journal.Statement, error) {
	return func(actual *schema.Table) ([]journal.Statement, error) {
		if actual == nil {
			actual = before
		}
		target := merge.NewTarget(merge.Respelled(actual, before))
		trial := merge.NewTrial(target, nil)
		next, err := trial.Force(trial.Advance(trial.Adopt(before, nil), step))
		if err != nil {
			return nil, dmerr.DDLRefused.Wrap(err, "the DDL cannot run on %s", name).
				Fix("Repair the target and run resume-task, or pass the DDL over with `binlog skip`.")
		}
		return journal.Altering(name, target.Statements(name, next, step.Session)), nil
	}
}
