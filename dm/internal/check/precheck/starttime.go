package precheck

import "context"

func (u *upstream) checkStartTime(ctx context.Context) {
	if _, err := u.binlog().AtClock(ctx, u.options.StartTime); err != nil && !denied(err) {
		u.broken(itemMetaPosition, u.where(), "start at "+u.options.StartTime, err)
	}
}
