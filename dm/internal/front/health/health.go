// Package health reads the workers' statuses as a person would: how each task is, what is wrong
// with it first, and what ends that. The console and dmctl's tables both show its judgement.
package health

import (
	"cmp"
	"maps"
	"slices"

	"github.com/shardmerge/dm/dm/pb"
)

// Level is how much something needs a person.
type Level int

// The levels, by rising need.
const (
	Well Level = iota
	// Notice is what may pass by itself, or is meant.
	Notice
	// Trouble is what keeps the target from being exact until someone acts.
	Trouble
)

func (l Level) String() string { return [...]string{"well", "notice", "trouble"}[l] }

// Task is how a task is on all its sources.
type Task struct {
	Name string
	// State sums it up in a word or two: the Kind of its worst problem, or else what it is doing.
	State string
	Level Level
	// Problems has the worst first, and of equal ones the oldest.
	Problems []Problem
	Subtasks []Subtask
	// Lag is the largest, in seconds. Rate is the rows written in a second, copied ones included.
	Lag, Rate int64
	// Copies has those that are under way first.
	Copies []Copy
}

// Subtask is a task's part on one source.
type Subtask struct {
	*pb.SubTaskStatus
	Source, Worker string
}

// lagKnown is false for a lag of 0 from a subtask that reads no binlog, and so cannot see what it lacks.
func (s Subtask) lagKnown() bool {
	return s.GetSync().GetSecondsBehindMaster() > 0 || s.Stage == pb.Stage_Finished || s.Stage == pb.Stage_Running && s.Retrying == "" && s.GetSync() != nil
}

// LagText gives the lag in words.
func (s Subtask) LagText() string { return lagText(s.GetSync().GetSecondsBehindMaster(), s.lagKnown()) }

func lagText(seconds int64, known bool) string {
	if !known {
		return "unknown"
	}
	return Seconds(seconds)
}

// StageText gives the stage, which only a worker that has the subtask knows.
func (s Subtask) StageText() string {
	if s.Stage == pb.Stage_InvalidStage {
		return "unknown"
	}
	return s.Stage.String()
}

// Copy is the copy of one source's shards of a table.
type Copy struct {
	*pb.TableCopy
	Source string
}

// Finished reports whether the copy is through.
func (c Copy) Finished() bool { return c.State == "finished" }

// Assess judges every task in a status. Those that need a person most come first.
func Assess(sources []*pb.QueryStatusResponse) []*Task {
	byName := map[string]*Task{}
	for _, source := range sources {
		for _, status := range source.SubTaskStatus {
			if byName[status.Name] == nil {
				byName[status.Name] = &Task{Name: status.Name}
			}
			byName[status.Name].add(source, Subtask{status, source.SourceStatus.GetSource(), source.SourceStatus.GetWorker()})
		}
	}
	for _, task := range byName {
		task.conclude()
	}
	return slices.SortedFunc(maps.Values(byName), func(a, b *Task) int { return cmp.Or(cmp.Compare(b.Level, a.Level), cmp.Compare(a.Name, b.Name)) })
}

func (t *Task) add(source *pb.QueryStatusResponse, s Subtask) {
	t.Subtasks = append(t.Subtasks, s)
	t.Lag, t.Rate = max(t.Lag, s.GetSync().GetSecondsBehindMaster()), t.Rate+s.GetSync().GetRecentRps()
	for _, c := range s.Copies {
		t.Copies, t.Rate = append(t.Copies, Copy{c, s.Source}), t.Rate+c.RowsPerSecond
	}
	t.Problems = append(t.Problems, problemsOf(source, s)...)
}

func (t *Task) conclude() {
	t.Problems = append(t.Problems, t.holds()...)
	t.Problems = append(t.Problems, t.divergences()...)
	slices.SortStableFunc(t.Problems, func(a, b Problem) int {
		return cmp.Or(cmp.Compare(b.Level, a.Level), cmp.Compare(slices.Index(kinds, a.Kind), slices.Index(kinds, b.Kind)), a.Since.Compare(b.Since))
	})
	t.Copies = first(t.Copies, func(c Copy) bool { return !c.Finished() })
	all := func(is func(Subtask) bool) bool {
		return !slices.ContainsFunc(t.Subtasks, func(s Subtask) bool { return !is(s) })
	}
	switch {
	case len(t.Problems) > 0:
		t.State, t.Level = string(t.Problems[0].Kind), t.Problems[0].Level
	case all(func(s Subtask) bool { return s.Stage == pb.Stage_Finished }):
		t.State = "finished"
	case t.Copying():
		t.State = "copying"
	case all(func(s Subtask) bool { return s.GetSync().GetSynced() }):
		t.State = "in sync"
	default:
		t.State = "running"
	}
}

// Copying reports whether a first copy or a resync is under way.
func (t *Task) Copying() bool {
	return len(t.Copies) > 0 && !t.Copies[0].Finished() || slices.ContainsFunc(t.Subtasks, func(s Subtask) bool {
		return s.Stage != pb.Stage_Finished && (s.Unit == pb.UnitType_Dump || s.Unit == pb.UnitType_Load)
	})
}

// Copied returns how many percent of its copies are done.
func (t *Task) Copied() int64 {
	var done, total int64
	for _, c := range t.Copies {
		done, total = done+c.Rows, total+c.EstimatedRows
	}
	if len(t.Copies) == 0 { // A stock worker counts only bytes.
		for _, s := range t.Subtasks {
			done, total = done+s.GetLoad().GetFinishedBytes(), total+s.GetLoad().GetTotalBytes()
		}
	}
	return min(100, 100*done/max(total, 1))
}

// CanResume reports whether resume-task has anything to do: it also retries what is blocked or refused.
func (t *Task) CanResume() bool {
	return slices.ContainsFunc(t.Problems, func(p Problem) bool {
		return slices.Contains([]Kind{Unreachable, Failed, Blocked, Held, Paused}, p.Kind)
	})
}

// LagKnown reports whether Lag can be believed.
func (t *Task) LagKnown() bool {
	return t.Lag > 0 || !slices.ContainsFunc(t.Subtasks, func(s Subtask) bool { return !s.lagKnown() })
}

// LagText gives the lag in words.
func (t *Task) LagText() string { return lagText(t.Lag, t.LagKnown()) }
