package copier

import (
	"fmt"
	"time"

	"github.com/shardmerge/dm/dm/internal/replicate/unit"
	"github.com/shardmerge/dm/dm/internal/source/binlog"
	"github.com/shardmerge/dm/dm/internal/sql/schema"
	"github.com/shardmerge/dm/dm/internal/target/checkpoint"
	"github.com/shardmerge/dm/dm/pb"
)

// State is where the copy of a table stands.
type State string

// The states.
const (
	Waiting State = "waiting"
	Copying State = "copying"
	// Held waits for a shard whose rows do not flow.
	Held State = "held"
	// Failing is tried again from time to time.
	Failing  State = "failing"
	Finished State = "finished"
)

// Progress is the copy of one source's shards of one target.
type Progress struct {
	Target schema.Name
	Reason checkpoint.CopyReason
	Since  time.Time
	State  State
	// Cause is the last error, of so many Failures running.
	Cause                 error
	Failures              int
	Rows, Bytes, Estimate int64
	checkpoint.Tally
	// Began is when this process began to read it, and RowsBefore how far it was then.
	Began      time.Time
	RowsBefore int64
}

// total never claims that a table is done, since the estimate is the server's guess.
func (p *Progress) total() int64 {
	if p.State == Finished {
		return p.Rows
	}
	return max(p.Estimate, p.Rows+p.Rows/99+1)
}

// rate returns the rows that are read in a second.
func (p *Progress) rate() float64 {
	if p.Began.IsZero() || p.State != Copying {
		return 0
	}
	return float64(max(p.Rows-p.RowsBefore, 0)) / max(time.Since(p.Began), time.Millisecond).Seconds()
}

// remaining is empty while there is nothing to go by.
func remaining(rows int64, rate float64) string {
	if rate <= 0 || rows <= 0 {
		return ""
	}
	return max(time.Duration(float64(rows)/rate*float64(time.Second)).Round(time.Second), time.Second).String()
}

// Describe puts copies in the form that query-status shows.
func Describe(tables []Progress) (shown []*pb.TableCopy) {
	for _, p := range tables {
		one := &pb.TableCopy{
			Target: p.Target.String(), Reason: string(p.Reason), State: string(p.State), Since: p.Since.UTC().Format(time.RFC3339),
			Rows: p.Rows, EstimatedRows: p.total(), RowsPerSecond: int64(p.rate()), Eta: remaining(p.total()-p.Rows, p.rate()),
			Inserted: p.Inserted, Updated: p.Updated, Deleted: p.Deleted, Extra: p.Extra,
		}
		if p.Cause != nil {
			one.Error, one.Failures = unit.Text(p.Cause.Error()), int64(p.Failures)
		}
		shown = append(shown, one)
	}
	return shown
}

// ShowLoad gives a status stock's unit Load, with the sum of some copies.
func ShowLoad(status *pb.SubTaskStatus, tables []Progress, at binlog.Location) {
	var rows, total, bytes int64
	var rate float64
	for _, p := range tables {
		rows, total, bytes, rate = rows+p.Rows, total+p.total(), bytes+p.Bytes, rate+p.rate()
	}
	rowBytes := float64(bytes) / float64(max(rows, 1))
	load := &pb.LoadStatus{
		FinishedBytes: bytes, TotalBytes: max(bytes, int64(rowBytes*float64(total))), Bps: int64(rowBytes * rate),
		Progress: percent(float64(rows) / float64(max(total, 1))),
	}
	if at.File != "" {
		load.MetaBinlog, load.MetaBinlogGTID = at.String(), at.GTID()
	}
	status.Unit, status.Status, status.Eta = pb.UnitType_Load, &pb.SubTaskStatus_Load{Load: load}, remaining(total-rows, rate)
}

func percent(share float64) string { return fmt.Sprintf("%.2f %%", 100*share) }
