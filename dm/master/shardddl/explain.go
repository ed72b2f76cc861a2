package shardddl

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"text/tabwriter"
	"time"

	"github.com/shardmerge/dm/dm/internal/cluster/store"
	"github.com/shardmerge/dm/dm/internal/sql/merge"
	"github.com/shardmerge/dm/dm/pb"
	"github.com/shardmerge/dm/dm/pkg/shardddl/optimism"
)

// An explanation stays a page or two long however many shards there are.
const (
	explainedGroups = 8
	explainedShards = 4
	statusPatience  = 2 * time.Second
)

// Explain describes, for a person, a lock, a task's locks or all: who differs how, who waits for
// what, and each way out with its consequence.
func (o *Optimist) Explain(ctx context.Context, lockOrTask string) (string, error) {
	var text, workers strings.Builder
	sources := map[string][]string{}
	// members is set if one lock is asked about.
	var members []string
	// A task without a shard mode has no locks, but its workers may have blocked tables.
	subtasks, err := store.Subtasks(ctx, o.options.Store.Client, lockOrTask)
	if err != nil {
		return "", err
	}
	for _, subtask := range subtasks {
		sources[subtask.Name] = append(sources[subtask.Name], subtask.SourceID)
	}
	err = o.do(ctx, func(c *coordinator) error {
		locks, err := c.selectLocks(lockOrTask)
		if err != nil && len(subtasks) > 0 {
			return nil
		} else if err != nil {
			return err
		}
		for _, l := range locks {
			sources[l.task.name] = slices.Sorted(maps.Keys(l.task.sources))
			if l.ID() == lockOrTask {
				members = names(l.Shards())
			}
			if !c.consult(l, func() {
				if l.ID() == lockOrTask || l.Listed() || len(l.Head().History) > 0 {
					l.explain(&text)
				}
			}) {
				fmt.Fprintf(&text, "%v\n    %s\n\n", l.faultError(), l.resumeCommand())
			}
		}
		return nil
	})
	if err != nil {
		return "", err
	}
	if text.Len() == 0 {
		text.WriteString("No lock holds a shard, and no shard is behind the target.\n\n")
	}
	for _, task := range slices.Sorted(maps.Keys(sources)) {
		for _, source := range sources[task] {
			o.explainWorker(ctx, &workers, source, task, members)
		}
	}
	return strings.TrimRight(workers.String()+text.String(), "\n") + "\n", nil
}

// explainWorker adds what only a worker knows: the shards that it has blocked, and its warnings.
func (o *Optimist) explainWorker(ctx context.Context, text *strings.Builder, source, task string, members []string) {
	ctx, cancel := context.WithTimeout(ctx, statusPatience)
	defer cancel()
	status, err := o.options.Status(ctx, source, task)
	if err != nil {
		fmt.Fprintf(text, "The worker of source %s does not answer; a ruling takes effect when it returns.\n\n", source)
		return
	}
	blocked := slices.DeleteFunc(status.GetSync().GetHeldShards(), func(shard *pb.HeldShard) bool {
		return members != nil && !slices.Contains(members, shard.Shard)
	})
	for _, shard := range blocked[:min(len(blocked), explainedShards)] {
		fmt.Fprintf(text, "Shard %s of task %s is %s since %s, at %s\n  %s\n", shard.Shard, task, shard.Stage, shard.Since, shard.Position, shard.Reason)
		consequences := map[string]string{
			"resume-task": "tries again, after the repair above", "resync": "makes the target equal to its shards", "binlog": shard.Warning,
		}
		for _, command := range shard.Commands {
			verb, _, _ := strings.Cut(strings.TrimPrefix(command, "dmctl "), " ")
			fmt.Fprintf(text, "    %s\n      %s\n", command, consequences[verb])
		}
		text.WriteString("\n")
	}
	if rest := len(blocked) - explainedShards; rest > 0 {
		fmt.Fprintf(text, "%d more shards of source %s are blocked; query-status names them.\n\n", rest, source)
	}
	for _, warning := range status.GetSync().GetWarnings() {
		fmt.Fprintf(text, "Warning, source %s: %s\n\n", source, warning)
	}
}

func (l *lock) explain(text *strings.Builder) {
	reports := l.report()
	slices.SortStableFunc(reports, func(a, b optimism.GroupReport) int { return cmp.Compare(rank(a), rank(b)) })
	total := 0
	for _, report := range reports {
		total += len(report.Shards)
	}
	held := l.HeldShards()
	fmt.Fprintf(text, "Lock %s: %d of %s held\n\n", l.ID(), len(held), count(total, "shard"))
	for _, report := range reports[:min(len(reports), explainedGroups)] {
		l.explainGroup(text, report)
	}
	if rest := len(reports) - explainedGroups; rest > 0 {
		fmt.Fprintf(text, "%d more schemas are not shown; `dmctl shard-ddl-lock` names every held shard.\n\n", rest)
	}
	if stopped := l.StoppedShards(); len(stopped) > 0 {
		fmt.Fprintf(text, "The task is stopped for %s. They hold no shard, and the target keeps what they need where it can.\n\n",
			optimism.Summarise(stopped, explainedShards))
	}
	if ruleable := l.ruleable(); ruleable.Plan() == nil && l.Listed() {
		text.WriteString("To be rid of the lock at once:\n")
		forceRemove(ruleable).explain(text, l.forceCommand())
		text.WriteString("\n")
	}
}

func rank(report optimism.GroupReport) int {
	switch {
	case report.Hold != nil:
		return 0
	case len(report.Differences) > 0:
		return 1
	default:
		return 2
	}
}

func count(n int, noun string) string {
	if n == 1 {
		return "1 " + noun
	}
	return fmt.Sprintf("%d %ss", n, noun)
}

func (l *lock) explainGroup(text *strings.Builder, report optimism.GroupReport) {
	state := []string{"Held", "Not held, unlike the target", "Not held, same as the target"}[rank(report)]
	fmt.Fprintf(text, "%s, %s: %s\n", state, count(len(report.Shards), "shard"), optimism.Summarise(report.Shards, explainedShards))
	hold, first := report.Hold, report.Shards[0]
	table := tabwriter.NewWriter(text, 0, 0, 3, ' ', 0)
	if hold != nil {
		member := l.Member(first)
		fmt.Fprintf(text, "  DDL          %s\n", strings.Join(member.DDLs, ";\n               "))
		fmt.Fprintf(text, "  Since        %s (%s ago), at %s\n", member.Since.Format(time.RFC3339), time.Since(member.Since).Round(time.Second), member.At)
		fmt.Fprintf(text, "  Waiting for  %s\n", hold.WaitingFor)
		if hold.Ahead > 0 {
			fmt.Fprintf(text, "  Behind it    %s, to be judged in order\n", count(hold.Ahead, "more DDL"))
		}
		if hold.Refusal != "" {
			fmt.Fprintf(text, "  Refused      %s\n", hold.Refusal)
		}
	}
	if hold != nil && len(hold.Obstacles) > 0 || len(report.Differences) > 0 {
		_, _ = fmt.Fprint(table, "  \tSHARD\tTARGET\t\n")
	}
	row := func(d merge.Difference, note string) {
		_, _ = fmt.Fprintf(table, "  %s\t%s\t%s\t%s\n", d.Subject, d.Shard, d.Target, note)
	}
	if hold != nil {
		for _, obstacle := range hold.Obstacles {
			row(obstacle, "after the held DDL")
		}
	}
	for _, difference := range report.Differences {
		row(difference, map[bool]string{true: "waived", false: "the target serves both"}[difference.Waived])
	}
	// A strings.Builder takes every write.
	_ = table.Flush()
	if hold != nil && l.ruleable().Plan() == nil {
		text.WriteString("  Ways out, other than waiting:\n")
		if hold.Refusal != "" {
			fmt.Fprintf(text, "    %s\n      reads the target again after a repair, and tries the DDL again\n", l.resumeCommand())
		}
		ways := l.waysOut(first)
		ways.skip.explain(text, l.Command(first, optimism.Skip))
		ways.exec.explain(text, l.Command(first, optimism.Exec))
	}
	text.WriteString("\n")
}

// explain gives a command with what it would do. One that would not work is left out in favour of
// the reason.
func (w way) explain(text *strings.Builder, command string) {
	if w.obstacle != "" {
		fmt.Fprintf(text, "    %s is not possible: %s\n", w.action, w.obstacle)
		return
	}
	fmt.Fprintf(text, "    %s\n", command)
	effect := "leaves the target as it is"
	if len(w.Statements) > 0 {
		effect = "runs " + strings.Join(w.Statements, "; ")
	}
	fmt.Fprintf(text, "      releases %s and %s\n", count(w.Ruling.Count, "shard"), effect)
	for _, risk := range w.Risks[:min(len(w.Risks), explainedGroups)] {
		fmt.Fprintf(text, "      risk: %s\n", risk)
	}
}
