package ctl

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/shardmerge/dm/dm/internal/sql/schema"
	"github.com/shardmerge/dm/dm/pb"
)

// tablesShown keeps the summary short when a whole fleet of shards is in trouble.
const tablesShown = 10

func (a *app) queryStatus() *cobra.Command {
	var more bool
	cmd := &cobra.Command{
		Use: "query-status [task|task-file]", Short: "Show a task in full, or a summary of all tasks", Args: arguments(0, 1),
		RunE: func(cmd *cobra.Command, args []string) error {
			task, err := taskName(args)
			if err != nil {
				return err
			}
			status, err := call(a, cmd, pb.MasterClient.QueryStatus, &pb.QueryStatusListRequest{Name: task, Sources: a.sources})
			if err != nil {
				return err
			}
			detail := more || task != "" || len(a.sources) > 0
			switch {
			case a.screen.tables() && !status.Result:
				return a.showRefusal(status.Msg)
			case a.screen.tables():
				return a.show(succeeded(status), func(s *sheet) { s.status(status, detail) })
			case detail || !succeeded(status):
				return a.printReply(status)
			}
			return a.print(object{{"result", true}, {"msg", status.Msg}, {"tasks", summarise(status)}}, true)
		},
	}
	cmd.Flags().BoolVar(&more, "more", false, "show every task in full")
	return a.watchable(cmd)
}

// subtask is a task's part on one source.
type subtask struct {
	*pb.SubTaskStatus
	source *pb.SourceStatus
}

func (s subtask) describeRetries() string {
	if s.RetryingSince == "" {
		return fmt.Sprintf("%s: %s", s.source.GetSource(), s.Retrying)
	}
	return fmt.Sprintf("%s: since %s: %s", s.source.GetSource(), s.RetryingSince, s.Retrying)
}

func subtasksByTask(status *pb.QueryStatusListResponse) map[string][]subtask {
	tasks := map[string][]subtask{}
	for _, source := range status.Sources {
		for _, s := range source.SubTaskStatus {
			tasks[s.Name] = append(tasks[s.Name], subtask{s, source.SourceStatus})
		}
	}
	return tasks
}

type taskSummary struct {
	Name    string   `json:"taskName"`
	Status  string   `json:"taskStatus"`
	Sources []string `json:"sources"`

	// A task that retries, or whose binlog is about to expire, is Running too.
	Retrying       []string `json:"retrying,omitempty"`
	Warnings       []string `json:"warnings,omitempty"`
	HeldShards     []string `json:"heldShards,omitempty"`
	DivergedTables []string `json:"divergedTables,omitempty"`
	Hint           string   `json:"hint,omitempty"`
}

func summarise(status *pb.QueryStatusListResponse) []taskSummary {
	tasks := subtasksByTask(status)
	summaries := make([]taskSummary, 0, len(tasks))
	for _, name := range slices.Sorted(maps.Keys(tasks)) {
		summary := taskSummary{Name: name, Status: overallStage(name, tasks[name])}
		for _, s := range tasks[name] {
			summary.Sources = append(summary.Sources, s.source.GetSource())
			if s.Retrying != "" {
				summary.Retrying = append(summary.Retrying, s.describeRetries())
			}
			for _, warning := range s.GetSync().GetWarnings() {
				summary.Warnings = append(summary.Warnings, fmt.Sprintf("%s: %s", s.source.GetSource(), warning))
			}
			for _, held := range s.GetSync().GetHeldShards() {
				summary.HeldShards = append(summary.HeldShards, fmt.Sprintf("%s: %s", held.Shard, held.Stage))
			}
			for _, table := range s.GetSync().GetDivergedTables() {
				name := schema.Name{Schema: table.Database, Table: table.Table}
				summary.DivergedTables = append(summary.DivergedTables, fmt.Sprintf("%s-%s: %s", table.Source, name, table.Reason))
			}
		}
		summary.HeldShards, summary.DivergedTables = firstFew(summary.HeldShards), firstFew(summary.DivergedTables)
		var hints []string
		if len(summary.HeldShards) > 0 {
			hints = append(hints, fmt.Sprintf("The held shards' rows do not flow. `query-status %s` and `shard-ddl-lock explain` give the way out.", name))
		}
		if len(summary.DivergedTables) > 0 {
			hints = append(hints, fmt.Sprintf("The targets of the diverged tables may hold wrong rows. `query-status %s` gives the repair.", name))
		}
		summary.Hint = strings.Join(hints, " ")
		summaries = append(summaries, summary)
	}
	return summaries
}

func firstFew(lines []string) []string {
	if left := len(lines) - tablesShown; left > 0 {
		return append(lines[:tablesShown], fmt.Sprintf("and %d more", left))
	}
	return lines
}

// overallStage is what most needs attention among a task's subtasks: an error, then a pause.
// Subtasks at different stages otherwise count as running.
func overallStage(task string, subtasks []subtask) string {
	stages := map[pb.Stage]bool{}
	for _, s := range subtasks {
		stages[s.Stage] = true
		relay := s.source.GetRelayStatus().GetStage()
		// Our worker reads the upstream while its relay log stands still.
		stuck := (relay == pb.Stage_Paused || relay == pb.Stage_Stopped) && s.source.RelayStatus.FirstBinlog == ""
		switch {
		case s.Stage == pb.Stage_Paused && len(s.Result.GetErrors()) > 0:
			return fmt.Sprintf("Error - source %s paused on an error; `query-status %s` shows it.", s.source.GetSource(), task)
		case s.Stage == pb.Stage_Running && s.Unit == pb.UnitType_Sync && stuck:
			return fmt.Sprintf("Error - the relay of source %s is %s; `query-status %s` shows why.", s.source.GetSource(), relay, task)
		}
	}
	switch {
	case stages[pb.Stage_Paused]:
		return pb.Stage_Paused.String()
	case len(stages) == 1:
		return subtasks[0].Stage.String()
	}
	return pb.Stage_Running.String()
}
