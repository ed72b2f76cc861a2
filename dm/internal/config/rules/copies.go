package rules

import "github.com/shardmerge/dm/dm/internal/sql/schema"

// Copied returns the SQL condition that a table's row must meet to be copied, or "" if all are. It
// does not apply to the binlog, so the target may have the other rows or lack them.
func (r *Rules) Copied(name schema.Name) string {
	switch {
	case !r.scope.Covers(name.Schema, name.Table):
		return "FALSE"
	case r.scope.Where == "":
		return ""
	}
	// The line break ends a comment.
	return "(" + r.scope.Where + "\n)"
}
