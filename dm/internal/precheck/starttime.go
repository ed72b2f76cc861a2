package precheck

import (
	"context"
	"fmt"
	"strings"
	"time"
)

func (u *upstream) checkStartTime(ctx context.Context) {
	text := u.options.StartTime
	at, err := time.Parse(time.RFC3339, text)
	if err != nil {
		local := strings.Replace(text, "T", " ", 1)
		if _, err := time.Parse(time.DateTime, local); err != nil {
			u.add(failure, itemMetaPosition, u.where(), fmt.Sprintf("--start-time %q is not a time", text),
				"write it as 2006-01-02 15:04:05, in the upstream's time zone")
			return
		}
		var seconds float64
		err := u.db.QueryRowContext(ctx, "SELECT UNIX_TIMESTAMP(CONVERT_TZ(?, @@global.time_zone, '+00:00'))", local).Scan(&seconds)
		if err != nil {
			u.broken(itemMetaPosition, u.where(), "read --start-time in the server's time zone", err)
			return
		}
		at = time.Unix(int64(seconds), 0)
	}
	if _, err := u.binlog().AtTime(ctx, at); err != nil && !denied(err) {
		u.broken(itemMetaPosition, u.where(), "start at "+text, err)
	}
}
