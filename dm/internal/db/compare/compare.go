// Package compare finds the rows in which a target table differs from the union of its shards.
//
// The servers sum digests over ranges of the key, so equal ranges never leave them. A range whose
// sums differ is read and compared here by value, since servers print some equal values differently.
package compare

import (
	"context"
	"database/sql"

	"github.com/shardmerge/dm/dm/internal/base/dmerr"
	"github.com/shardmerge/dm/dm/internal/db/dbconn"
	"github.com/shardmerge/dm/dm/internal/sql/schema"
)

// Reader runs a query on one table and calls visit for each row. It may be called concurrently.
type Reader func(ctx context.Context, table schema.Name, query string, visit func(*sql.Rows) error) error

// Live reads tables as they are at the time of each query.
func Live(db dbconn.Querier) Reader {
	return func(ctx context.Context, _ schema.Name, query string, visit func(*sql.Rows) error) error {
		return dbconn.Each(ctx, db, query, visit)
	}
}

// Table is a shard, or the target.
type Table struct {
	// Source is empty for the target.
	Source     string
	Name       schema.Name
	Definition *schema.Table
	// Columns maps a lower-case column of a shard to the target's column, or to "" if its values are
	// discarded. Other columns go by name.
	Columns map[string]string
	// Constants holds, by column of the target, the value that all of a shard's rows get.
	Constants map[string]string
	// Where, unless empty, is a condition on a shard's rows. The target may lack those that fail it.
	Where string
	TiDB  bool
	Read  Reader

	// rank is its place among the comparison's tables.
	rank int
	// own holds what it has for each of the comparison's columns.
	own []operand
}

func (t *Table) String() string {
	if t.Source == "" {
		return t.Name.String()
	}
	return t.Source + "-" + t.Name.String()
}

func (t *Table) read(ctx context.Context, query string, visit func(*sql.Rows) error) error {
	err := t.Read(ctx, t.Name, query, visit)
	if err == nil {
		return nil
	}
	kind := dmerr.Upstream
	if t.Source == "" {
		kind = dmerr.Target
	}
	return kind.Wrap(err, "cannot read %s", t).
		Fix("check that the server is up and the account may SELECT; if the table was altered meanwhile, try again")
}

// Limits bound a comparison's memory and the size of its queries.
type Limits struct {
	// RangeRows is the least number of rows in a range.
	RangeRows int
	// DetailBytes is the memory for the rows of a range that differs.
	DetailBytes int
	// Keys is how many keys one query looks up.
	Keys int
}

// DefaultLimits keep a range small, so that a few wrong rows in a large table make little to read.
var DefaultLimits = Limits{RangeRows: 2000, DetailBytes: 32 << 20, Keys: 1000}

// Comparison lines up the columns of a target table with those of its shards.
type Comparison struct {
	Target *Table
	Shards []*Table
	limits Limits

	// columns begins with the stored ones, which are given values. Those after them, the target computes.
	columns []column
	stored  int
	// key holds the columns that identify a row: a key's, or else all that every shard has.
	key   []int
	keyed bool
	// searchable is the start of the key by which rows can be selected.
	searchable []int
	// ranged says that every table has an index for that, and sameOrder that all sort it alike.
	ranged, sameOrder bool
}

// New prepares a comparison, and takes over the tables. Where shards hold equal rows and the target
// has too few, the later shards' count as missing.
func New(target *Table, members []*Table, limits Limits) (*Comparison, error) {
	c := &Comparison{Target: target, Shards: members, limits: limits}
	if c.lineUp(); c.stored == 0 {
		return nil, dmerr.SchemaMismatch.New("%s stores no column of its shards", target.Name).Fix("check the task's routes")
	}
	c.chooseKey()
	return c, nil
}

// Keyed reports whether rows are told apart by a key, and not by all their values.
func (c *Comparison) Keyed() bool { return c.keyed }

// Tables returns the target and the shards.
func (c *Comparison) Tables() []*Table { return append([]*Table{c.Target}, c.Shards...) }
