package precheck

import (
	"context"
	"strings"

	"github.com/shardmerge/dm/dm/internal/config/rowfilter"
	"github.com/shardmerge/dm/dm/internal/db/dbconn"
	"github.com/shardmerge/dm/dm/internal/sql/schema"
)

// checkWhere has the source try the mydumper's where on a shard, which may lack a column that it names.
func (u *upstream) checkWhere(ctx context.Context, name schema.Name) {
	where := u.rules.Copied(name)
	if where == "" {
		return
	}
	switch _, err := dbconn.Column[int](ctx, u.db, "SELECT 1 FROM "+name.String()+" WHERE "+where+" LIMIT 0"); {
	case dbconn.Transient(err):
		u.unusable(u.where(), err)
	case err != nil && !denied(err):
		u.add(u.schemaSeverity(), itemTableSchema, u.where(), "the mydumper's where does not fit "+name.String()+": "+err.Error(),
			"it applies to every table of the source, so correct it, or give such tables a task of their own")
	}
}

// checkFilters points out an expression filter that cannot be applied to a shard as it is now. A
// misspelt column would otherwise pass for one that is yet to be added.
func (u *upstream) checkFilters(s shard) {
	subtask := *u.subtask
	subtask.CaseSensitive = subtask.CaseSensitive || u.source.CaseSensitive
	filter, err := rowfilter.New(&subtask, s.Name, s.Table)
	if err != nil {
		problem, remedy := explain(err, "correct the expression filter")
		u.add(warning, itemTableSchema, u.where(), problem, remedy)
	} else if absent := filter.Absent(); len(absent) > 0 {
		u.add(warning, itemTableSchema, u.where(),
			"an expression filter of "+s.Name.String()+" names "+strings.Join(absent, ", ")+", which the table lacks, so it drops no row",
			"correct the name, unless the binlog adds or drops that column")
	}
}
