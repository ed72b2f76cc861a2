package fullcopy

import (
	"fmt"
	"sync"
	"time"

	"github.com/shardmerge/dm/dm/internal/source/binlog"
	"github.com/shardmerge/dm/dm/pb"
)

type counts struct{ tables, rows, bytes int64 }

// progress is what Status reports. Rates count this run's work only.
type progress struct {
	mu                  sync.Mutex
	loading             bool
	at                  binlog.Location
	since               time.Time
	before, done, total counts
}

func (p *progress) startDump(tables int, estimatedRows int64) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.loading, p.since = false, time.Now()
	p.before, p.done, p.total = counts{}, counts{}, counts{tables: int64(tables), rows: estimatedRows}
}

func (p *progress) startLoad(at binlog.Location, loaded, total int64) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.loading, p.at, p.since = true, at, time.Now()
	p.before, p.done, p.total = counts{bytes: loaded}, counts{bytes: loaded}, counts{bytes: total}
}

func (p *progress) add(more counts) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.done = counts{p.done.tables + more.tables, p.done.rows + more.rows, p.done.bytes + more.bytes}
}

func (p *progress) status() *pb.SubTaskStatus {
	p.mu.Lock()
	defer p.mu.Unlock()
	elapsed := max(time.Since(p.since), time.Millisecond)
	rate := int64(float64(p.done.bytes-p.before.bytes) / elapsed.Seconds())
	if p.loading {
		load := &pb.LoadStatus{FinishedBytes: p.done.bytes, TotalBytes: p.total.bytes, Bps: rate, Progress: percent(1)}
		if p.total.bytes > 0 {
			load.Progress = percent(float64(p.done.bytes) / float64(p.total.bytes))
		}
		if p.at.File != "" {
			load.MetaBinlog, load.MetaBinlogGTID = p.at.String(), p.at.GTID()
		}
		return &pb.SubTaskStatus{
			Unit: pb.UnitType_Load, Status: &pb.SubTaskStatus_Load{Load: load},
			Eta: remaining(elapsed, p.done.bytes-p.before.bytes, p.total.bytes-p.done.bytes),
		}
	}
	// The number of rows is the server's estimate, so the dump never claims to be done.
	share := min(float64(p.done.rows)/float64(max(p.total.rows, 1)), 0.99)
	return &pb.SubTaskStatus{
		Unit: pb.UnitType_Dump,
		Eta:  remaining(elapsed, p.done.rows, p.total.rows-p.done.rows),
		Status: &pb.SubTaskStatus_Dump{Dump: &pb.DumpStatus{
			TotalTables: p.total.tables, CompletedTables: float64(p.done.tables),
			FinishedBytes: float64(p.done.bytes), FinishedRows: float64(p.done.rows),
			EstimateTotalRows: float64(max(p.total.rows, p.done.rows)), Bps: rate, Progress: percent(share),
		}},
	}
}

func percent(share float64) string { return fmt.Sprintf("%.2f %%", 100*share) }

// remaining is empty while there is nothing to go by.
func remaining(elapsed time.Duration, done, left int64) string {
	if done <= 0 || left <= 0 {
		return ""
	}
	return max(time.Duration(float64(elapsed)*float64(left)/float64(done)).Round(time.Second), time.Second).String()
}
