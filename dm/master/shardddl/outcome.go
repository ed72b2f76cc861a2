package shardddl

import (
	"fmt"
	"strings"
	"time"

	"github.com/shardmerge/dm/dm/pkg/shardddl/optimism"
)

// describeOutcome is the reply to an unlock.
func describeOutcome(outcome optimism.Outcome, dryRun bool) string {
	ruling := outcome.Ruling
	verb := map[optimism.Action]string{optimism.Skip: "skipped", optimism.Exec: "executed"}[ruling.Action]
	what := fmt.Sprintf("%s %s; released %s", verb, strings.Join(ruling.DDLs, "; "), releasedText(ruling))
	if ruling.Count == 0 {
		what = "no shard was held; every remaining difference from the target is waived"
	}
	var lines []string
	switch {
	case outcome.Repeated:
		return fmt.Sprintf("This was already done at %s: %s.", ruling.Time.Format(time.RFC3339), what)
	case dryRun:
		lines = append(lines, "Dry run, nothing has changed. Would have "+what+".")
	case ruling.Running():
		lines = append(lines, fmt.Sprintf("Ruled, but the target has not finished %s. It releases %s when it has; if it refuses, the ruling is void.",
			strings.Join(ruling.DDLs, "; "), releasedText(ruling)))
	default:
		lines = append(lines, "Done: "+what+".")
	}
	if len(outcome.Statements) == 0 {
		lines = append(lines, "The target is left as it is.")
	}
	for _, statement := range outcome.Statements {
		if dryRun {
			lines = append(lines, "Would run on the target: "+statement)
		} else {
			lines = append(lines, fmt.Sprintf("SQL (%s): %s", ruling.Outcome, statement))
		}
	}
	for _, risk := range outcome.Risks {
		lines = append(lines, "Risk: "+risk+".")
	}
	if dryRun && len(outcome.Risks) == 0 {
		lines = append(lines, "No risk to data: every row still fits the target.")
	}
	return strings.Join(lines, "\n")
}

func releasedText(ruling optimism.Ruling) string {
	const named = 5
	var shards []string
	for _, shard := range ruling.Shards[:min(len(ruling.Shards), named)] {
		shards = append(shards, shard.String()+" at "+shard.At)
	}
	if ruling.Count > named {
		return fmt.Sprintf("%s and %d more", strings.Join(shards, ", "), ruling.Count-named)
	}
	return strings.Join(shards, ", ")
}
