package syncer

import (
	"context"

	"github.com/shardmerge/dm/dm/internal/db/dbconn"
	"github.com/shardmerge/dm/dm/internal/db/fence"
	"github.com/shardmerge/dm/dm/internal/replicate/flow"
	"github.com/shardmerge/dm/dm/internal/sql/schema"
	"github.com/shardmerge/dm/dm/internal/target/journal"
	"github.com/shardmerge/dm/dm/internal/target/partition"
)

// extend runs a job's Partitions. The journal serves only to fence the statements and to wait out
// failures: the target itself refuses one that has run before.
func (d *ddlRunner) extend(ctx context.Context, job flow.Execute, upstream dbconn.Querier) error {
	target := partition.Target{DB: d.target, Name: job.Target, Run: func(sql string) error {
		id := job.ID + " " + fence.Token()
		if err := d.journal.Run(ctx, id, []journal.Statement{{SQL: sql, Touches: []schema.Name{job.Target}}}); err != nil {
			return err
		}
		return d.journal.Forget(ctx, id)
	}}
	return target.Extend(ctx, upstream, job.Partitions.Shard, job.Partitions.Layout)
}
