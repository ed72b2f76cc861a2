package health

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/shardmerge/dm/dm/internal/base/dmerr"
	"github.com/shardmerge/dm/dm/pb"
	"github.com/shardmerge/dm/dm/pkg/shardddl/optimism"
)

// Kind names a sort of problem.
type Kind string

// The kinds.
const (
	Unreachable Kind = "unreachable"
	Failed      Kind = "failed"
	Blocked     Kind = "blocked"
	Held        Kind = "held"
	Diverged    Kind = "diverged"
	Retrying    Kind = "retrying"
	Paused      Kind = "paused"
	Waiting     Kind = "waiting"
	Lagging     Kind = "lagging"
	Warning     Kind = "warning"
)

// kinds is in order of urgency.
var kinds = []Kind{Unreachable, Failed, Blocked, Held, Diverged, Retrying, Paused, Waiting, Lagging, Warning}

// lagLimit is that of the alert DMLagging.
const lagLimit = 5 * time.Minute

// Problem is one thing that is wrong.
type Problem struct {
	Kind  Kind
	Level Level
	// Where is a source, a shard or a target table.
	Where        string
	What, Remedy string
	// Since is zero if it is not known.
	Since time.Time
	// Commands look into it or end it, in the order in which to try them.
	Commands []string
	// Lock is set if a lock holds shards.
	Lock string
}

// Time reads a status's time. It is zero if there is none.
func Time(text string) time.Time {
	t, _ := time.Parse(time.RFC3339, text) // A stock worker gives none.
	return t
}

// because words a problem by an error's text.
func (p Problem) because(text string) Problem {
	e := dmerr.Parse(text)
	p.What, p.Remedy = e.Plain(), e.Remedy
	return p
}

func failureText(failure *pb.ProcessError) string {
	return strings.Trim(failure.Message+": "+dmerr.Parse(failure.RawCause).Plain(), ": ")
}

// RelayProblems lists what keeps a worker's relay log from being written. Tasks read the upstream meanwhile.
func RelayProblems(source *pb.SourceStatus) (problems []Problem) {
	for _, failure := range source.GetRelayStatus().GetResult().GetErrors() {
		problems = append(problems, Problem{
			Kind: Warning, Level: Notice, Where: "the relay log of source " + source.Source + " on " + source.Worker, What: failureText(failure), Remedy: failure.Workaround,
		})
	}
	return problems
}

// problemsOf lists what is wrong on one source, short of what the sources share: locks and target tables.
func problemsOf(source *pb.QueryStatusResponse, s Subtask) (problems []Problem) {
	where := "source " + s.Source
	note := func(p Problem) { problems = append(problems, p) }
	resume := []string{fmt.Sprintf("dmctl resume-task %s -s %s", optimism.ShellWord(s.Name), optimism.ShellWord(s.Source))}
	failures := slices.Concat(s.GetResult().GetErrors(), source.SourceStatus.GetResult().GetErrors())
	for _, failure := range failures {
		note(Problem{Kind: Failed, Level: Trouble, Where: where, What: failureText(failure), Remedy: failure.Workaround, Commands: resume})
	}
	switch {
	case !source.Result:
		note(Problem{Kind: Unreachable, Level: Trouble, Where: where}.because(source.Msg))
	case source.Msg != "":
		note(Problem{Kind: Warning, Level: Notice, Where: where}.because(source.Msg))
	case s.Stage == pb.Stage_InvalidStage:
		note(Problem{Kind: Waiting, Level: Notice, Where: where, What: "its worker has not taken the task up yet"})
	}
	if len(failures) == 0 && (s.Stage == pb.Stage_Paused || s.Stage == pb.Stage_Stopped) {
		note(Problem{Kind: Paused, Level: Notice, Where: where, What: "no rows flow until the task is resumed", Commands: resume})
	}
	if s.Retrying != "" {
		note(Problem{Kind: Retrying, Level: Trouble, Where: where, Since: Time(s.RetryingSince)}.because(s.Retrying))
	}
	sync := s.GetSync()
	for _, shard := range sync.GetHeldShards() {
		p := Problem{Kind: Waiting, Level: Notice, Where: shard.Shard, Since: Time(shard.Since), Commands: shard.Commands}.because(shard.Reason)
		if shard.Stage == string(Blocked) {
			p.Kind, p.Level = Blocked, Trouble
		}
		if shard.Warning != "" {
			p.Remedy = strings.TrimSpace(p.Remedy + " Note that " + shard.Warning + ".")
		}
		if shard.LockID == "" {
			note(p)
		}
	}
	// A stock master names the conflict, and no shards.
	if len(sync.GetHeldShards()) == 0 && (sync.GetConflictMsg() != "" || s.UnresolvedDDLLockID != "") {
		note(Problem{Kind: Held, Level: Trouble, Where: where, Commands: []string{"dmctl shard-ddl-lock " + optimism.ShellWord(s.Name)}}.
			because(cmp.Or(sync.GetConflictMsg(), "a shard DDL waits in lock "+s.UnresolvedDDLLockID)))
	}
	for _, c := range s.Copies {
		if c.Error != "" {
			note(Problem{Kind: Retrying, Level: Trouble, Where: "the copy into " + c.Target, Since: Time(c.Since)}.because(c.Error))
		}
	}
	if lag := time.Duration(sync.GetSecondsBehindMaster()) * time.Second; lag > lagLimit && len(problems)+len(sync.GetHeldShards()) == 0 {
		note(Problem{Kind: Lagging, Level: Notice, Where: where, What: "the target is " + Span(lag) + " behind"})
	}
	problems = append(problems, RelayProblems(source.SourceStatus)...)
	for _, warning := range sync.GetWarnings() {
		note(Problem{Kind: Warning, Level: Notice, Where: where}.because(warning))
	}
	return problems
}

// holds gives one problem for each lock, however many shards it holds.
func (t *Task) holds() (problems []Problem) {
	byLock := map[string][]*pb.HeldShard{}
	for _, s := range t.Subtasks {
		for _, shard := range s.GetSync().GetHeldShards() {
			if shard.LockID != "" {
				byLock[shard.LockID] = append(byLock[shard.LockID], shard)
			}
		}
	}
	for _, id := range slices.Sorted(maps.Keys(byLock)) {
		problems = append(problems, Hold(t.Name, id, byLock[id]))
	}
	return problems
}

// Hold sums up the shards that a lock holds, of which there is at least one.
func Hold(task, lock string, shards []*pb.HeldShard) Problem {
	p := Problem{Kind: Waiting, Level: Notice, Where: strings.TrimPrefix(lock, task+"-"), Lock: lock, Since: Time(shards[0].Since)}
	var reasons []string
	for _, shard := range shards {
		if since := Time(shard.Since); since.Before(p.Since) {
			p.Since = since
		}
		if shard.Stage == string(Blocked) || optimism.ConflictStage(shard.Stage).Held() {
			p.Kind, p.Level = Held, Trouble
		}
		// Only the first few shards in each state have a reason.
		if reason := cmp.Or(strings.Join(shard.Differences, "; "), dmerr.Parse(shard.Reason).Plain()); reason != "" && !slices.Contains(reasons, reason) {
			reasons = append(reasons, reason)
		}
	}
	const shown = 2
	if len(reasons) > shown {
		reasons = append(reasons[:shown], "and more")
	}
	p.What = Count(len(shards), "shard") + " held. " + strings.Join(reasons, "; ")
	p.Commands = []string{"dmctl shard-ddl-lock explain " + optimism.ShellWord(lock)}
	// A shard's last command is the one that releases them all.
	if commands := shards[0].Commands; len(commands) > 0 {
		p.Commands = append(p.Commands, commands[len(commands)-1])
	}
	return p
}

// divergences gives one problem for each target table.
func (t *Task) divergences() (problems []Problem) {
	for _, s := range t.Subtasks {
		for _, table := range s.GetSync().GetDivergedTables() {
			if !slices.ContainsFunc(problems, func(p Problem) bool { return p.Where == table.Target }) {
				problems = append(problems, Problem{
					Kind: Diverged, Level: Trouble, Where: table.Target, What: table.Reason, Since: Time(table.Since), Commands: table.Commands,
				})
			}
		}
	}
	return problems
}
