package precheck

import (
	"context"

	"github.com/shardmerge/dm/dm/internal/db/dbconn"
)

const syntaxError = 1064

// checkRelaying refuses a replica whose binlog leaves out what it receives.
func (u *upstream) checkRelaying(ctx context.Context, settings map[string]string) {
	name := "log_replica_updates"
	if settings[name] == "" {
		name = "log_slave_updates"
	}
	if settings[name] != "OFF" {
		return
	}
	remedy := "restart it with " + name + " = ON, or read from its primary; if it is a replica no longer, clear its replication settings"
	// MariaDB lists its named connections only to the first; MySQL 5.7 knows only the last.
	for _, query := range []string{"SHOW ALL SLAVES STATUS", "SHOW REPLICA STATUS", "SHOW SLAVE STATUS"} {
		channels, err := table(ctx, u.db, query)
		switch {
		case dbconn.Code(err) == syntaxError:
			continue
		case denied(err):
			u.add(warning, itemBinlogEnable, u.where(), name+" is OFF, and the account may not see whether the server is a replica, whose changes would never arrive",
				"if it is one, "+remedy)
		case err != nil:
			u.broken(itemBinlogEnable, u.where(), "tell whether the server is a replica", err)
		case len(channels) > 0:
			u.add(failure, itemBinlogEnable, u.where(), "the server is a replica with "+name+" OFF, so its binlog lacks the changes that it receives", remedy)
		}
		return
	}
}
