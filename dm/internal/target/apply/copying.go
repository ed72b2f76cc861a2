package apply

import (
	"slices"

	"github.com/shardmerge/dm/dm/internal/sql/row"
)

// Repeatable reports whether a Safe change leaves the same rows however often it is written, which
// takes a key that the target enforces.
func (p *Plan) Repeatable() bool { return p.unique }

// Overwrite returns the change that gives the row with r's key all of r's values, whatever it has now.
// Unlike a delete and an insert, it keeps the values of the target's own columns.
func (p *Plan) Overwrite(r row.Row) row.Change {
	before := slices.Clone(r)
	for _, c := range p.columns {
		if !c.finds {
			before[c.position] = row.Value{Kind: row.Unfit, Text: "unknown"}
		}
	}
	return row.Change{Before: before, After: r}
}
