package ctl

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/dustin/go-humanize"

	"github.com/shardmerge/dm/dm/internal/front/health"
	"github.com/shardmerge/dm/dm/pb"
)

// few calls write for the first items of a list that grows with the shards, and counts the rest.
func few[T any](s *sheet, items []T, write func([]T)) {
	write(items[:min(len(items), tablesShown)])
	if left := len(items) - tablesShown; left > 0 {
		s.line("And %s more, which --output json lists.", humanize.Comma(int64(left)))
		s.gap()
	}
}

func rowsOf[T any](items []T, row func(T) []string) (rows [][]string) {
	for _, item := range items {
		rows = append(rows, row(item))
	}
	return rows
}

// problems gives each a paragraph that ends with its commands. Those of no task have "" for it.
func (s *sheet) problems(task string, problems []health.Problem) {
	if task != "" {
		task = ", in task " + task
	}
	few(s, problems, func(problems []health.Problem) {
		for _, p := range problems {
			age := health.Age(p.Since)
			if age != "" {
				age = " for " + age
			}
			s.heading(p.Level, "%s%s: %s%s", strings.ToUpper(string(p.Kind)), age, p.Where, task)
			s.lines("  ", p.What)
			s.lines("  ", p.Remedy)
			for _, command := range p.Commands {
				s.line("    %s", command)
			}
			s.gap()
		}
	})
}

// status is query-status. With detail it goes on to each source and copy.
func (s *sheet) status(status *pb.QueryStatusListResponse, detail bool) {
	tasks := health.Assess(status.Sources)
	for _, task := range tasks {
		s.problems(task.Name, task.Problems)
	}
	var relays []*pb.SourceStatus
	for _, source := range status.Sources {
		if source.SourceStatus.GetRelayStatus() != nil {
			relays = append(relays, source.SourceStatus)
		}
		if len(source.SubTaskStatus) > 0 {
			continue
		}
		s.problems("", health.RelayProblems(source.SourceStatus))
		if !source.Result {
			s.failure(source.Msg)
			s.gap()
		}
	}
	if len(tasks) == 0 {
		s.line("There is no task here. `dmctl start-task <file>` starts one.")
		s.gap()
	}
	s.table([]string{"TASK", "STATE", "SOURCES", "LAG", "ROWS/S", "COPIED"}, rowsOf(tasks, func(t *health.Task) []string {
		copied := "-"
		if t.Copying() {
			copied = fmt.Sprint(t.Copied(), "%")
		}
		return []string{t.Name, t.State, fmt.Sprint(len(t.Subtasks)), t.LagText(), humanize.Comma(t.Rate), copied}
	}))
	for i := 0; detail && i < len(tasks); i++ {
		s.table([]string{"TASK", "SOURCE", "WORKER", "STAGE", "LAG", "APPLIED UP TO"}, rowsOf(tasks[i].Subtasks, func(t health.Subtask) []string {
			return []string{t.Name, t.Source, cmp.Or(t.Worker, "-"), t.StageText(), t.LagText(), t.GetSync().GetSyncerBinlog()}
		}))
		few(s, tasks[i].Copies, func(copies []health.Copy) {
			s.table([]string{"COPY INTO", "SOURCE", "STATE", "ROWS", "OF ABOUT", "TIME LEFT"}, rowsOf(copies, func(c health.Copy) []string {
				return []string{c.Target, c.Source, c.State, humanize.Comma(c.Rows), humanize.Comma(c.EstimatedRows), c.Eta}
			}))
		})
	}
	if detail {
		s.table([]string{"RELAY LOG OF", "WORKER", "STAGE", "FROM", "UP TO", "SIZE"}, rowsOf(relays, func(source *pb.SourceStatus) []string {
			r := source.RelayStatus
			return []string{source.Source, source.Worker, r.Stage.String(), r.FirstBinlog, r.RelayBinlog, humanize.IBytes(uint64(r.Bytes))}
		}))
	}
}

// locks is shard-ddl-lock.
func (s *sheet) locks(entries []*pb.DDLLock) {
	if len(entries) == 0 {
		s.heading(health.Well, "No lock holds a shard, and no shard is behind the target.")
	}
	// The reply repeats a lock for each shard that is in conflict.
	locks := slices.CompactFunc(slices.Clone(entries), func(a, b *pb.DDLLock) bool { return a.ID == b.ID })
	slices.SortStableFunc(locks, func(a, b *pb.DDLLock) int { return cmp.Compare(len(b.Held), len(a.Held)) })
	few(s, locks, func(locks []*pb.DDLLock) {
		for _, lock := range locks {
			if len(lock.Held) > 0 {
				s.problems(lock.Task, []health.Problem{health.Hold(lock.Task, lock.ID, lock.Held)})
			} else if lock.Owner != "" { // A stock master names no held shards.
				s.heading(health.Trouble, "HELD: %s, in lock %s", lock.Owner, lock.ID)
				s.lines("  ", strings.Join(lock.DDLs, ";\n"))
				s.gap()
			}
		}
		s.table([]string{"LOCK", "MODE", "SYNCED", "UNSYNCED", "WAIVERS", "RUNNING"}, rowsOf(locks, func(l *pb.DDLLock) []string {
			return []string{l.ID, l.Mode, fmt.Sprint(len(l.Synced)), fmt.Sprint(len(l.Unsynced)), fmt.Sprint(len(l.Waivers)), cmp.Or(strings.Join(l.Running, "; "), "-")}
		}))
	})
}

// explanation is shard-ddl-lock explain. tasks adds what the locks do not know, such as a blocked shard.
func (s *sheet) explanation(locks []*pb.LockView, tasks []*health.Task) {
	for _, task := range tasks {
		s.problems(task.Name, slices.DeleteFunc(task.Problems, func(p health.Problem) bool { return p.Lock != "" }))
	}
	slices.SortStableFunc(locks, func(a, b *pb.LockView) int { return cmp.Compare(b.HeldCount, a.HeldCount) })
	few(s, locks, func(locks []*pb.LockView) {
		for _, lock := range locks {
			s.lock(lock)
		}
	})
}

func (s *sheet) lock(lock *pb.LockView) {
	defer s.gap()
	if lock.Fault != "" {
		s.failure(lock.Fault)
		return
	}
	s.summary(lock.HeldCount == 0, fmt.Sprintf("Lock %s: %d of %s held", lock.ID, lock.HeldCount, health.Count(lock.ShardCount, "shard")))
	for _, statement := range lock.Running {
		s.line("The target is running %s", statement)
	}
	var rows [][]string
	for _, subject := range health.Compare(lock) {
		for i, differences := range subject.Groups {
			for _, d := range differences {
				rows = append(rows, []string{subject.Name, d.Target, health.Letter(i) + ": " + d.Shard, d.Note()})
			}
		}
	}
	s.table([]string{"WHAT DIFFERS", "TARGET", "SCHEMA", ""}, rows)
	for i, group := range lock.Groups {
		s.group(health.Letter(i), group)
	}
	if left := lock.GroupCount - int32(len(lock.Groups)); left > 0 {
		s.line("And %s.", health.Count(left, "more schema"))
	}
	if s.gap(); lock.Force != nil {
		s.line("All shards at once")
		s.way(lock.Force)
	}
}

func (s *sheet) group(letter string, group *pb.SchemaGroup) {
	shards := group.Shards[0].Shard
	if group.ShardCount > 1 {
		shards += fmt.Sprintf(" and %d more", group.ShardCount-1)
	}
	if group.Stage == "" {
		s.line("Schema %s, not held: %s", letter, shards)
		return
	}
	s.heading(health.Trouble, "Schema %s, held for %s: %s", letter, health.Age(health.Time(group.Shards[0].Since)), shards)
	s.lines("  ", strings.Join(group.DDLs, ";\n"))
	s.line("  Waiting for %s.", group.WaitingFor)
	if group.Refusal != "" {
		s.line("  The target has refused it: %s. After a repair, resume-task tries again.", group.Refusal)
	}
	for _, way := range group.Ways {
		s.way(way)
	}
	s.gap()
}

func (s *sheet) way(way *pb.WayOut) {
	action := "Skip"
	if way.Request.GetOp() == pb.UnlockDDLLockOp_ExecLock {
		action = "Exec"
	}
	if way.Obstacle != "" {
		s.line("  %s is not possible: %s", action, way.Obstacle)
		return
	}
	effect := "leaves the target as it is"
	if len(way.TargetDDLs) > 0 {
		effect = "runs " + strings.Join(way.TargetDDLs, "; ")
	}
	s.line("  %s releases %s and %s:", action, health.Count(way.Released, "shard"), effect)
	s.line("    %s", way.Command)
	few(s, way.Risks, func(risks []string) {
		for _, risk := range risks {
			s.line("    Risk: %s.", risk)
		}
	})
}

// verdicts is verify-task.
func (s *sheet) verdicts(task string, equal bool, reply *pb.VerifyTaskResponse) {
	s.summary(equal, reply.Msg)
	for _, line := range health.Mending(task, reply.Tables) {
		s.line("%s", line)
	}
	few(s, health.UnequalFirst(reply.Tables), func(tables []*pb.TableVerdict) {
		s.table([]string{"TABLE", "VERDICT", "ROWS", "MISSING", "CHANGED", "EXTRA"}, rowsOf(tables, health.VerdictRow))
	})
	few(s, health.Examples(reply.Tables), func(examples []string) {
		for _, example := range examples {
			s.line("%s", example)
		}
	})
}

// resynced is resync.
func (s *sheet) resynced(reply *pb.ResyncResponse) {
	s.summary(reply.Result, reply.Msg)
	few(s, health.MendedFirst(reply.Tables), func(tables []*pb.TableResync) {
		s.table([]string{"TABLE", "INSERTED", "UPDATED", "DELETED", "EXTRA, KEPT"}, rowsOf(tables, health.ResyncRow))
	})
}
