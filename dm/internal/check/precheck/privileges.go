package precheck

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/shardmerge/dm/dm/internal/sql/schema"
)

var server = schema.Name{}

func (g grants) remedy(privileges string, on schema.Name) string {
	scope := "*.*"
	if on != server {
		scope = schema.Quote(on.Schema) + ".*"
	}
	return fmt.Sprintf("GRANT %s ON %s TO %s", privileges, scope, g.account)
}

func (u *upstream) checkPrivileges(ctx context.Context) {
	g, err := readGrants(ctx, u.db)
	if err != nil {
		item := itemDumpPrivilege
		if u.follows() {
			item = itemReplicationPrivilege
		}
		u.broken(item, u.where(), "read the account's privileges", err)
		return
	}
	if u.follows() {
		// The other spellings are MariaDB's.
		if !g.allow(server, "REPLICATION SLAVE", "REPLICATION REPLICA") {
			u.add(failure, itemReplicationPrivilege, u.where(), "the account lacks REPLICATION SLAVE, which reads the binlog",
				g.remedy("REPLICATION SLAVE", server))
		}
		if !g.allow(server, "REPLICATION CLIENT", "BINLOG MONITOR", "SUPER") {
			u.add(failure, itemReplicationPrivilege, u.where(), "the account lacks REPLICATION CLIENT, which reads the binlog's position",
				g.remedy("REPLICATION CLIENT", server))
		}
	}
	if !u.copies() {
		return
	}
	names := make([]schema.Name, len(u.tables))
	for i, s := range u.tables {
		names[i] = s.Name
	}
	if lacking := g.lacking("SELECT", names); len(lacking) > 0 {
		u.add(failure, itemDumpPrivilege, u.where(), "the account lacks SELECT on "+some(lacking),
			g.remedy("SELECT", lacking[0])+", and likewise for each database")
	}
}

func (c *check) checkTargetPrivileges(ctx context.Context, targets []schema.Name) {
	g, err := readGrants(ctx, c.target.DB)
	if err != nil {
		c.broken(itemTargetPrivilege, "target", "read the account's privileges", err)
		return
	}
	need := func(severity severity, purpose string, names []schema.Name, privileges ...string) {
		var missing []string
		var where []schema.Name
		for _, privilege := range privileges {
			if lacking := g.lacking(privilege, names); len(lacking) > 0 {
				missing = append(missing, privilege)
				if len(lacking) > len(where) {
					where = lacking
				}
			}
		}
		if list := strings.Join(missing, ", "); list != "" {
			c.add(severity, itemTargetPrivilege, "target",
				fmt.Sprintf("the account lacks %s on %s, needed for %s", list, some(where), purpose), g.remedy(list, where[0]))
		}
	}
	need(failure, "the task's progress", []schema.Name{{Schema: c.task.MetaSchema}}, "SELECT", "INSERT", "UPDATE", "DELETE", "CREATE")
	rows := []string{"SELECT", "INSERT"}
	if c.sources[0].follows() {
		rows = append(rows, "UPDATE", "DELETE")
		need(warning, "the upstream's DDL", targets, "CREATE", "ALTER", "INDEX", "DROP")
	}
	if slices.ContainsFunc(c.sources, (*upstream).copies) {
		rows = append(rows, "CREATE")
	}
	need(failure, "the task's rows", targets, rows...)
}
