package sim

import (
	"slices"

	"github.com/shardmerge/dm/dm/internal/replicate/flow"
	"github.com/shardmerge/dm/dm/internal/sql/schema"
)

// resync copies a diverged table again if one is level with its source, and reports whether it did.
// How a copy gets to that point while rows flow is not modelled.
func (k *worker) resync() bool {
	if head, _ := k.flow.Reads(); !head {
		return false
	}
	for _, table := range k.flow.Progress().Diverged {
		up, to := k.tables[table.Name], k.w.target.tables[table.Target]
		if up == nil || k.shown[table.Name].State != flow.Flowing {
			continue
		}
		k.w.logf("%s: resync, as %s", k.w.label(k.shard(table.Name)), brief(table.Reason))
		if to != nil {
			k.copyRows(table, up, to)
		}
		k.command(flow.Verified{Positions: map[schema.Name]string{table.Name: table.Position}})
		return true
	}
	return false
}

func (k *worker) copyRows(diverged flow.Diverged, up, to *table) {
	var columns map[string]string
	if l := k.w.master.locks[diverged.Target]; l != nil {
		columns = l.Columns(k.shard(diverged.Name))
	}
	shared := k.w.realm(diverged.Target).shared
	to.rows = slices.DeleteFunc(to.rows, func(old *record) bool { return !shared || up.find(old.id) != nil })
	for _, own := range up.rows {
		values := map[*slot]*string{}
		for i, from := range up.slots {
			column := to.slot(destination(columns, up.def.Columns[i].Name))
			values[column] = nil
			if value, given := own.cells[from]; given {
				values[column] = &value
			}
		}
		if copied, err := to.edited(nil, values); err == nil {
			to.rows = append(to.rows, &record{id: own.id, cells: copied, from: k.source})
		} else {
			k.w.audit.excused[own.id] = true
		}
	}
	k.w.auditCopy(up)
}
