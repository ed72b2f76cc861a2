// Package rowfilter applies a task's expression-filter rules to the row changes of one table.
package rowfilter

import (
	"errors"
	"strings"
	"time"

	"github.com/shardmerge/dm/dm/internal/base/dmerr"
	"github.com/shardmerge/dm/dm/internal/config"
	"github.com/shardmerge/dm/dm/internal/sql/condition"
	"github.com/shardmerge/dm/dm/internal/sql/row"
	"github.com/shardmerge/dm/dm/internal/sql/schema"
)

// Filter holds the rules of one table, bound to one version of its schema. It is safe for
// concurrent use. A nil Filter skips nothing.
type Filter struct {
	table  schema.Name
	rules  []rule
	absent []string
}

// rule skips a change if its conditions hold. An update rule may lack one of the two.
type rule struct {
	hasBefore, hasAfter bool
	before, after       *condition.Condition
}

// New returns the filter for an upstream table, or nil if no rule names it. An expression that
// names a column which the table lacks at present is true of no row.
func New(subtask *config.Subtask, table schema.Name, definition *schema.Table) (*Filter, error) {
	same := strings.EqualFold
	if subtask.CaseSensitive {
		same = func(a, b string) bool { return a == b }
	}
	f := &Filter{table: table}
	for _, given := range subtask.ExpressionFilters {
		if !same(given.Schema, table.Schema) || !same(given.Table, table.Table) {
			continue
		}
		zone, err := subtask.Location()
		if err == nil {
			err = f.add(given, definition, zone)
		}
		if err != nil {
			placed := *dmerr.From(err)
			placed.Message = "expression filter of " + table.String() + ": " + placed.Message
			return nil, &placed
		}
	}
	if f.rules == nil {
		return nil, nil
	}
	return f, nil
}

func (f *Filter) add(given config.ExpressionFilter, definition *schema.Table, zone *time.Location) (err error) {
	compile := func(text string) (c *condition.Condition) {
		if text != "" && err == nil {
			var missing *condition.NoColumnError
			if c, err = condition.Compile(text, definition, zone); errors.As(err, &missing) {
				f.absent = append(f.absent, schema.Quote(missing.Name))
				c, err = condition.Compile("FALSE", definition, zone)
			}
		}
		return c
	}
	for _, r := range []rule{
		{false, true, nil, compile(given.InsertValueExpr)},
		{true, true, compile(given.UpdateOldValueExpr), compile(given.UpdateNewValueExpr)},
		{true, false, compile(given.DeleteValueExpr), nil},
	} {
		if r.before != nil || r.after != nil {
			f.rules = append(f.rules, r)
		}
	}
	return err
}

// Absent returns the quoted columns for lack of which an expression is not applied.
func (f *Filter) Absent() []string {
	if f == nil {
		return nil
	}
	return f.absent
}

// Skips reports whether any rule drops a change that the source made at a Unix time.
func (f *Filter) Skips(change row.Change, at uint32) (bool, error) {
	if f == nil {
		return false, nil
	}
	for _, r := range f.rules {
		skips, err := r.skips(change, time.Unix(int64(at), 0))
		if err != nil {
			return false, dmerr.BadConfig.Wrap(err, "cannot evaluate the expression filter of %s on a row", f.table).
				Fix("Correct the expression filter, and run `update-task`.")
		}
		if skips {
			return true, nil
		}
	}
	return false, nil
}

func (r rule) skips(change row.Change, now time.Time) (bool, error) {
	if r.hasBefore != (change.Before != nil) || r.hasAfter != (change.After != nil) {
		return false, nil
	}
	if r.before != nil {
		if holds, err := r.before.Holds(change.Before, now); !holds {
			return false, err
		}
	}
	if r.after != nil {
		return r.after.Holds(change.After, now)
	}
	return true, nil
}
