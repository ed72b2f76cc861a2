package checkpoint

import (
	"fmt"
	"time"

	"github.com/shardmerge/dm/dm/internal/source/binlog"
)

// CopyReason is why a shard is copied.
type CopyReason string

// The reasons. The first two are copies, and the others resyncs.
const (
	FirstCopy CopyReason = "first copy"
	Added     CopyReason = "added"
	Requested CopyReason = "requested"
	Mending   CopyReason = "diverged"
	// Lacking is for a shard whose rows the copy of another has found missing from their target.
	Lacking CopyReason = "rows missing"
	// Collided is for a shard that is blocked at a row which it has given up since.
	Collided CopyReason = "collision"
	// Noting is shown while the rows of a Retirement are put on record. No Copy has it.
	Noting CopyReason = "noting a retired shard's rows"
)

// Copy is the work of making the target hold a shard's rows, from its start until the binlog alone
// keeps it so. Its JSON is a stored format.
type Copy struct {
	Reason CopyReason `json:"reason"`
	Since  time.Time  `json:"since"`
	// Requested says that an operator has asked for it, which lets it go on past binlog that is lost.
	Requested bool `json:"requested,omitempty"`
	// DeleteExtra is the operator's leave to delete rows that no shard has.
	DeleteExtra bool `json:"delete-extra,omitempty"`
	// KeepRetired takes the rows of retired shards out of that leave.
	KeepRetired bool `json:"keep-retired,omitempty"`
	// Gap says that the target has missed changes, so that it may hold rows which the shard has deleted.
	Gap bool `json:"gap,omitempty"`
	// Guarded keeps the copy from starting while it would overwrite a row that the target had before.
	Guarded bool `json:"guarded,omitempty"`
	// Unprepared is set until the target is known to exist, and to be wide enough.
	Unprepared bool `json:"unprepared,omitempty"`
	// From is where the shard's schema was read. Its events before that are passed over.
	From binlog.Point `json:"from,omitzero"`

	// Begun is set before the copy writes its first row. Until it is Done, the target has only a part
	// of the shard, so changes are written in a way that does not depend on what it has.
	Begun bool `json:"begun,omitempty"`
	// Blank says that the target has none of the shard's rows.
	Blank bool `json:"blank,omitempty"`
	// Skip passes over the shard's changes until the next snapshot, which holds them.
	Skip bool `json:"skip,omitempty"`
	// Replayed is set once changes have been written over a part of the copy.
	Replayed bool `json:"replayed,omitempty"`
	CopyProgress

	// Once the copy is Done, changes before Until may be in it already, and DDL before End may have
	// come between its snapshot and its readings.
	Until binlog.Point `json:"until,omitzero"`
	End   binlog.Point `json:"end,omitzero"`
}

// CopyProgress is how far a shard has been read.
type CopyProgress struct {
	// Compare says that the target is compared with its shards, and not just filled.
	Compare bool `json:"compare,omitempty"`
	// Contested says that another shard has had some of its keys, and may have changes of them on their way.
	Contested bool `json:"contested,omitempty"`
	// After is the last key that is done: the shard's own or, with Compare, the comparison's.
	After [][]byte `json:"after,omitempty"`
	Done  bool     `json:"done,omitempty"`
	// Rows and Bytes are what has been read of about Estimate rows.
	Rows     int64 `json:"rows,omitempty"`
	Bytes    int64 `json:"bytes,omitempty"`
	Estimate int64 `json:"estimate,omitempty"`
	// Miscomputed is why no resync can make the shard's generated columns the target's, once that has shown.
	Miscomputed string `json:"miscomputed,omitempty"`
	Tally
}

// Restart has the table compared from its beginning.
func (p *CopyProgress) Restart() {
	p.Compare, p.After, p.Done, p.Rows, p.Extra, p.Retired, p.Miscomputed = true, nil, false, 0, 0, 0, ""
}

// Tally counts rows of the target by what a copy has done about them.
type Tally struct {
	Inserted int64 `json:"inserted,omitempty"`
	Updated  int64 `json:"updated,omitempty"`
	Deleted  int64 `json:"deleted,omitempty"`
	// Extra counts those that no shard has, and that were kept. Retired counts those of them that are a retired shard's.
	Extra   int64 `json:"extra,omitempty"`
	Retired int64 `json:"retired,omitempty"`
}

func (t Tally) String() string {
	return fmt.Sprintf("%d rows inserted, %d updated, %d deleted, %d extra ones kept", t.Inserted, t.Updated, t.Deleted, t.Extra)
}

// Repeats reports whether a change at a point may be in the target already, or find its row missing there.
func (c *Copy) Repeats(at binlog.Point) bool { return c.Begun && !c.Done || at.Before(c.Until) }

// Compares reports whether the copy compares the target with its shards, and has no snapshot with the change at a point.
func (c *Copy) Compares(at binlog.Point) bool { return c.Compare && !at.Before(c.Until) }

// Add adds the counts of another shard.
func (t *Tally) Add(other Tally) {
	*t = Tally{t.Inserted + other.Inserted, t.Updated + other.Updated, t.Deleted + other.Deleted, t.Extra + other.Extra, t.Retired + other.Retired}
}

// AfterGap returns the copy of a shard whose target has missed changes, and gets none until the snapshot.
func AfterGap(reason CopyReason, now time.Time) *Copy {
	return &Copy{Reason: reason, Since: now.UTC(), Gap: true, Skip: true, CopyProgress: CopyProgress{Compare: true}}
}
