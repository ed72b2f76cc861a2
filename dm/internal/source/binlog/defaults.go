package binlog

import "github.com/shardmerge/dm/dm/internal/sql/schema"

// Defaults returns what the statement leaves to its session. The caller knows the database's collation.
func (q *Query) Defaults() schema.Defaults {
	return schema.Defaults{MariaDB: q.MariaDB, UTF8MB4: q.UTF8MB4Collation, Zone: q.Zone}
}
