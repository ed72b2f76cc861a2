package precheck

import (
	"context"

	"github.com/shardmerge/dm/dm/internal/base/dmerr"
)

func (u *upstream) checkStartTime(ctx context.Context) {
	switch _, err := u.binlog().AtClock(ctx, u.options.StartTime); {
	case err == nil || denied(err):
	case u.source.EnableRelay && dmerr.Binlog.Has(err):
		problem, remedy := explain(err, "")
		u.add(warning, itemMetaPosition, u.where(), "the task cannot start, unless the relay log has that time: "+problem, remedy)
	default:
		u.broken(itemMetaPosition, u.where(), "start at "+u.options.StartTime, err)
	}
}
