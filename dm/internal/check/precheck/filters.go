package precheck

import (
	"strings"

	"github.com/shardmerge/dm/dm/internal/config/rowfilter"
)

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
