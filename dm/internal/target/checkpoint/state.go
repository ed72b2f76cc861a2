// Package checkpoint stores, on the target, how far a source has been applied.
//
// The exact state lives in a versioned table of our own. Stock DM's checkpoint table is kept beside
// it as a safe lower bound, so that a stock worker can take over, and is read when we take over.
package checkpoint

import (
	"slices"
	"time"

	"github.com/shardmerge/dm/dm/internal/source/binlog"
	"github.com/shardmerge/dm/dm/internal/source/binlog/gtid"
	"github.com/shardmerge/dm/dm/internal/sql/schema"
)

// Source is the part of the state that concerns the whole source. Its JSON is a stored format.
type Source struct {
	// Server identifies the upstream server that the positions are of.
	Server string `json:"server"`
	// Head is how far the binlog has been applied for every shard without a cursor of its own.
	Head Cursor `json:"head"`
	// Databases holds each database's collation, which its new tables inherit.
	Databases map[string]string `json:"databases,omitempty"`
	// Former holds what Databases did before, in binlog order, while a shard may yet come to that time.
	Former []FormerCollation `json:"former,omitempty"`
	// Parked lists the target tables that have been renamed to a name outside the task.
	Parked []schema.Name `json:"parked,omitempty"`
	// SafeUntil is the end of the stretch that a stock worker may have applied without a record.
	SafeUntil binlog.Point `json:"safe-until,omitzero"`
	// Started is the --start-time that has been honoured.
	Started string `json:"started,omitempty"`
	// Copied is set if the task began with a copy that noted Strays from the start.
	Copied bool   `json:"copied,omitempty"`
	Strays Strays `json:"strays,omitempty"`
	// Retiring holds, by target, where a shard last left rows there that are not on record yet.
	Retiring []Retirement `json:"retiring,omitempty"`
	// EventSize is the server's setting for where it cuts a statement's rows into events.
	EventSize string `json:"event-size,omitempty"`
	// Repairs holds the operator's changes to binlog statements, by position.
	Repairs map[string]Repair `json:"repairs,omitempty"`
}

// FormerCollation is a database's collation up to a statement. It is empty if it was not known.
type FormerCollation struct {
	Database  string       `json:"database"`
	Collation string       `json:"collation"`
	Until     binlog.Point `json:"until"`
}

// Cursor is a place in the binlog from which to go on.
type Cursor struct {
	// From is the start of the transaction, where reading begins.
	From binlog.Location `json:"from"`
	// Next is the first point that has not been dealt with.
	Next binlog.Point `json:"next"`
	// Within is the transaction's GTID, if it has one and Next lies inside it.
	Within gtid.ID `json:"within,omitzero"`
}

// At returns the cursor that stands at a boundary.
func At(location binlog.Location) Cursor { return Cursor{From: location, Next: location.Point()} }

// Shard is the state of one upstream table. Its JSON is a stored format.
type Shard struct {
	// Table is the schema at the shard's cursor, or nil where the table does not exist.
	Table *schema.Table `json:"table,omitempty"`
	// Cursor is set while the shard is not level with the source's head.
	Cursor *Cursor `json:"cursor,omitempty"`
	// Applied lists the rows past the cursor that the target has already.
	Applied []binlog.Point `json:"applied,omitempty"`
	// GTIDs names their transactions, by which they are found on a promoted replica.
	GTIDs Transactions `json:"gtids,omitempty"`
	// Passed is the position of the last DDL before the cursor.
	Passed string `json:"passed,omitempty"`
	// Ghosts holds the ALTERs that an online schema change has run on its copy of the table, by the copy's name.
	Ghosts map[string][]string `json:"ghosts,omitempty"`
	// Likes holds, by position, what a CREATE TABLE … LIKE past the cursor copied at the time.
	Likes map[string]*schema.Table `json:"likes,omitempty"`
	// Stopped is the shard's latest stop. It is stored only while the cursor stands there.
	Stopped Stop `json:"stopped,omitzero"`
	// StockEnd is how far a stock worker had applied the shard: Txn holds the end of its last event.
	StockEnd binlog.Point `json:"stock-end,omitzero"`

	// Target is where the shard is routed to, for the task's other sources to see.
	Target schema.Name `json:"target,omitzero"`
	// Columns is the lock's column map for Table, which those sources read its rows by.
	Columns map[string]string `json:"columns,omitempty"`
	// Constants is what the route has added to the shard's rows.
	Constants map[string]string `json:"constants,omitempty"`
	// Diverged is set while the target's rows may differ from the shard's.
	Diverged *Divergence `json:"diverged,omitempty"`
	// Told is the last reason for that which the shard's lock has given. A lock repeats its reason for ever.
	Told string `json:"told,omitempty"`
	// Copy is set while the shard is copied or resynced.
	Copy *Copy `json:"copy,omitempty"`
	// Vacated is set while the table is gone upstream, but a copy of it may be about to take its name.
	Vacated *Vacancy `json:"vacated,omitempty"`
	// Shared is set once the table has left rows in a target that another table writes to without a lock.
	Shared bool `json:"shared,omitempty"`
	// Withheld lists the shard's rows that an operator has kept from the target, where others hold their keys.
	Withheld []Withheld `json:"withheld,omitempty"`
	// Leftover is set if the target was kept at a DROP that may or may not have been of this table.
	Leftover bool `json:"leftover,omitempty"`
}

// Withheld is a row that the target lacks.
type Withheld struct {
	// Key is as apply.Plan.KeyOf gives it.
	Key string `json:"key"`
	// Until is the change that has ended the row, if one has been read. Reading may yet go back before it.
	Until binlog.Point `json:"-"`
}

// Divergence is why, and from where on, a target may differ from a shard.
type Divergence struct {
	Reason   string    `json:"reason"`
	Position string    `json:"position"`
	Since    time.Time `json:"since"`
	// Resynced is set once a resync has begun for it. Extra says that one has left rows which no shard has.
	Resynced bool `json:"resynced,omitempty"`
	Extra    bool `json:"extra,omitempty"`
	// Miscomputed says that the target computes other values for a generated column, which no resync mends.
	Miscomputed bool `json:"miscomputed,omitempty"`
	// OnlyWith, if set, says that the target differs only if it has such dates. The resync waits for a look at that.
	OnlyWith schema.InvalidDates `json:"only-with,omitempty"`
}

// Vacancy is a DROP or RENAME that the target has not followed yet.
type Vacancy struct {
	// Table is the schema that the table had.
	Table    *schema.Table `json:"table"`
	Position string        `json:"position"`
	// Renamed is the table's new name, or nil if it was dropped.
	Renamed *schema.Name `json:"renamed,omitempty"`
	// Keep is set if the target is not to follow in any case.
	Keep bool `json:"keep,omitempty"`
}

// Union returns the points that are in either list, sorted.
func Union(a, b []binlog.Point) []binlog.Point {
	return slices.Compact(slices.SortedFunc(slices.Values(slices.Concat(a, b)), binlog.Point.Compare))
}

// Stop is where and when a shard was stopped.
type Stop struct {
	At    binlog.Point `json:"at"`
	Since time.Time    `json:"since"`
	// Position is the event there, as file:offset. OneRow is set if a single row of it is the cause.
	Position string `json:"position"`
	OneRow   bool   `json:"one-row,omitempty"`
	// Collides is the key of that row, as in Withheld, if another holds it.
	Collides string `json:"collides,omitempty"`
	// Recorded is set while the task's history has the stop, and not yet its end.
	Recorded bool `json:"recorded,omitempty"`
	// Logged is when the source ran the event there, in Unix seconds, or 0.
	Logged uint32 `json:"logged,omitempty"`
}

// RepairKind is what an operator does about a binlog statement.
type RepairKind string

// The kinds of repair.
const (
	Skip    RepairKind = "skip"
	Replace RepairKind = "replace"
	Inject  RepairKind = "inject"
	// SkipRest is a Skip of a replacement that has run in part.
	SkipRest RepairKind = "skip-rest"
)

// Repair is an operator's change to the event at one position.
type Repair struct {
	Kind RepairKind `json:"kind"`
	SQL  []string   `json:"sql,omitempty"`
	// From is the part of a statement about several tables at which the SQL comes in. Those before it have run.
	From uint32 `json:"from,omitempty"`
}

// Replaces reports whether the repair's SQL stands in for the event.
func (r Repair) Replaces() bool { return r.Kind == Replace || r.Kind == SkipRest }

// State is all that is stored of one source.
type State struct {
	Source Source
	Shards map[schema.Name]*Shard
}
