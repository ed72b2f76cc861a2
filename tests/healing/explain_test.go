//go:build integration

package healing_test

import (
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/shardmerge/dm/tests/harness"
)

func TestConflictsExplainThemselves(t *testing.T) {
	play(t, layout{},
		scenario{name: "the status and the lock list describe a hold", run: holdIsDescribed},
		scenario{name: "lag counts held rows, and an ageing binlog is warned of", run: oldHoldIsWarnedOf},
		scenario{name: "pasted skips", run: func(r *rollout) {
			r.waits(r.db1, toBin)
			r.conflicts(r.db2, toGeneral)
			r.paste("--action skip", r.db2.Database)
			r.rowArrives(r.db2)
			r.paste("--action skip", r.db1.Database)
			r.arrives()
			require.Empty(r.t, r.target.DDLJobs())
			require.Regexp(r.t, `table collation +utf8mb4_bin +utf8mb4_unicode_ci +waived`, r.explain())
		}},
		scenario{name: "a pasted exec", run: func(r *rollout) {
			r.waits(r.db1, vToW)
			r.paste("--action exec", r.db1.Database)
			r.db2.Supplies["w"] = "`v`"
			r.arrives()
			clear(r.db2.Supplies)
			r.flows(r.db2, vToW)
			require.Len(r.t, r.target.DDLJobs(), 1)
		}},
		scenario{name: "a pasted force-remove", run: func(r *rollout) {
			r.waits(r.db1, toBin)
			r.conflicts(r.db2, toGeneral)
			r.paste("--force-remove")
			r.arrives()
			require.Empty(r.t, r.listed())
		}},
		scenario{name: "a pasted command with a quote and a variable in its names", run: func(r *rollout) {
			awkward := r.createIn(r.name+`_it's $HOME "*"`, r.db1.source, r.definition)
			r.arrives()
			r.waits(awkward, toBin)
			r.paste("--action skip")
		}},
		scenario{name: "the pasted commands of a blocked shard", run: blockedShardIsExplained},
		scenario{name: "a second block has a time of its own", run: secondBlockIsDatedAfresh},
		scenario{name: "a command that has gone stale rules on nothing", run: func(r *rollout) {
			r.waits(r.db1, toBin)
			stale := r.command("--action exec")
			r.flows(r.db1, toInitial)
			r.waits(r.db1, toGeneral)
			require.Contains(r.t, r.Shell("! "+stale), "is not the one at")
			r.flows(r.db1, toInitial)
			r.healed(0)
		}},
		scenario{name: "a dry run changes nothing, and the history has the real one", run: dryRunChangesNothing},
		scenario{name: "many shards take few lines", shards: 60, run: func(r *rollout) {
			held, last := r.shards[1:], r.db1
			for _, s := range held {
				s.Alter(vToW)
			}
			r.awaitHeld(held...)
			text := r.explain()
			require.Contains(r.t, text, "59 of 60 shards held")
			require.Less(r.t, strings.Count(text, "\n"), 30, text)
			r.flows(last, vToW)
			r.healed(1)
		}},
		scenario{name: "a ruling on many shards names the odd one's DDL", shards: 25, run: func(r *rollout) {
			held := slices.SortedFunc(slices.Values(r.shards[1:]), func(a, b *shard) int { return strings.Compare(a.name, b.name) })
			for _, s := range held[:len(held)-1] {
				s.Alter(toBin)
			}
			held[len(held)-1].Alter(toGeneral)
			r.awaitHeld(held...)
			r.paste("--force-remove")
			require.Contains(r.t, strings.ToLower(r.Ctl("shard-ddl-lock", "history", r.lock).Stdout), "utf8mb4_general_ci\"")
		}},
		scenario{name: "check refuses what it cannot judge", run: func(r *rollout) {
			for sql, mention := range map[string]string{
				"ALTER TABLE " + r.target.String() + " ADD c INT":   "upstream shard",
				"ALTER TABLE tb ADD c INT":                          "ALTER TABLE db.table",
				"ALTER TABLE " + r.db1.String() + " DROP COLUMN zz": "zz",
			} {
				refusal := r.Try("shard-ddl-lock", "check", taskName, sql)
				require.ErrorContains(r.t, refusal.Err(), mention)
				require.NotContains(r.t, refusal.Stdout, "binlog skip", "nothing is in the binlog yet")
			}
		}},
	)
}

func (r *rollout) explain() string {
	r.t.Helper()
	return r.Ctl("shard-ddl-lock", "explain", r.lock).Stdout
}

var commandLine = regexp.MustCompile(`(?m)^ +dmctl .*$`)

// command returns the one line of the explanation that is a command with these words in it.
func (r *rollout) command(words ...string) string {
	r.t.Helper()
	var found []string
	// The explanation leaves out a worker that is slow to answer.
	r.Await(fmt.Sprintf("one command with %q", words), func() error {
		text := r.explain()
		found = slices.DeleteFunc(commandLine.FindAllString(text, -1), func(line string) bool {
			return slices.ContainsFunc(words, func(word string) bool { return !strings.Contains(line, word) })
		})
		if len(found) != 1 {
			return fmt.Errorf("there are %d in:\n%s", len(found), text)
		}
		return nil
	})
	return found[0]
}

func (r *rollout) paste(words ...string) {
	r.t.Helper()
	r.Shell(r.command(words...))
}

func (r *rollout) status() harness.Subtask {
	r.t.Helper()
	subtasks, err := r.Status(taskName)
	require.NoError(r.t, err)
	require.Len(r.t, subtasks, 1)
	return subtasks[0]
}

// awaitStatus is for what the worker shows, which trails the target and the master by a moment.
func (r *rollout) awaitStatus(what string, passes func(harness.Subtask) bool) (status harness.Subtask) {
	r.t.Helper()
	r.Await(what, func() error {
		if status = r.status(); !passes(status) {
			return fmt.Errorf("the status is %+v", status.Sync)
		}
		return nil
	})
	return status
}

func holdIsDescribed(r *rollout) {
	began, before := time.Now().Truncate(time.Second), r.db1.DB.Position()
	r.db1.Alter(toBin)
	after := r.db1.DB.Position()
	listed, status := r.withheld(r.db1), r.status()
	require.Equal(r.t, []harness.HeldShard{listed}, status.Sync.HeldShards)
	require.False(r.t, status.Sync.Synced)
	require.Empty(r.t, status.Sync.Warnings)

	require.Regexp(r.t, `(?i)ALTER TABLE .* utf8mb4_bin`, strings.Join(listed.DDLs, ";"))
	require.Equal(r.t, []string{"table collation: shard utf8mb4_bin, target " + initialCollation}, listed.Differences)
	require.Contains(r.t, listed.WaitingFor, r.db2.name)
	since, err := time.Parse(time.RFC3339, listed.Since)
	require.NoError(r.t, err)
	require.WithinRange(r.t, since, began, time.Now())
	var ddlAt string
	events, err := r.db1.DB.Query(fmt.Sprintf("SHOW BINLOG EVENTS IN '%s' FROM %d", before.File, before.Offset))
	require.NoError(r.t, err)
	for _, event := range events {
		if event[4] == fmt.Sprint(after.Offset) {
			ddlAt = event[0] + ":" + event[1]
		}
	}
	require.Equal(r.t, ddlAt, listed.Position)

	require.Contains(r.t, r.Ctl("query-status").Stdout, r.db1.name)
	text := r.explain()
	for _, fact := range []string{r.db1.name, r.db2.name, listed.DDLs[0], listed.Since, listed.Position} {
		require.Contains(r.t, text, fact)
	}
	require.Regexp(r.t, `table collation +utf8mb4_bin +utf8mb4_unicode_ci`, text)
	for _, args := range [][]string{{"shard-ddl-lock", "explain"}, {"shard-ddl-lock", "explain", taskName}} {
		require.Contains(r.t, r.Ctl(args...).Stdout, "Lock "+r.lock+": 1 of 2 shards held")
	}
	r.flows(r.db1, toInitial)
}

// alterLongAgo runs a DDL that the binlog dates this far back.
func (s *shard) alterLongAgo(age time.Duration, clauses string) {
	s.DB.Exec(fmt.Sprintf("SET timestamp = %d; ALTER TABLE %s %s; SET timestamp = DEFAULT", time.Now().Add(-age).Unix(), s.Table, clauses))
}

func oldHoldIsWarnedOf(r *rollout) {
	kept, err := time.ParseDuration(r.db1.DB.Value("SELECT @@binlog_expire_logs_seconds") + "s")
	require.NoError(r.t, err)
	if kept == 0 {
		kept = 30 * 24 * time.Hour
		r.db1.DB.Spoil()
		r.db1.DB.Exec(fmt.Sprintf("SET GLOBAL binlog_expire_logs_seconds = %.0f", kept.Seconds()))
	}
	for _, age := range []time.Duration{kept / 4, kept * 3 / 4} {
		r.db1.alterLongAgo(age, toBin)
		held := r.withheld(r.db1)
		status := r.awaitStatus("the lag to count the hold", func(s harness.Subtask) bool {
			return s.Sync.SecondsBehindMaster >= int64(age.Seconds()) && (age < kept/2 || len(s.Sync.Warnings) > 0)
		})
		if age < kept/2 {
			require.Empty(r.t, status.Sync.Warnings)
		} else {
			require.Len(r.t, status.Sync.Warnings, 1)
			for _, fact := range []string{r.db1.String(), held.Position, "binlog_expire_logs_seconds"} {
				require.Contains(r.t, status.Sync.Warnings[0], fact)
			}
			require.Contains(r.t, r.explain(), "binlog_expire_logs_seconds")
		}
		r.flows(r.db1, toInitial)
		r.awaitStatus("the lag and the warning to go", func(s harness.Subtask) bool {
			return s.Sync.SecondsBehindMaster == 0 && len(s.Sync.Warnings) == 0 && s.Sync.Synced
		})
	}
}

// block has db1 write a row that the target has no room for.
func (r *rollout) block() (row int64) {
	r.t.Helper()
	r.misfits++
	row = 1_000_000_000 + r.misfits
	r.db1.DB.Exec(fmt.Sprintf("INSERT INTO %s VALUES (%d, '%s')", r.db1.Table, row, strings.Repeat("x", 100)))
	r.Await(fmt.Sprint("row ", row, " to block its shard"), func() error {
		if blocked := r.AwaitBlocked(taskName, r.db1.name); !strings.Contains(blocked.Reason, fmt.Sprint(row)) {
			return fmt.Errorf("the reason is %s", blocked.Reason)
		}
		return nil
	})
	return row
}

func blockedShardIsExplained(r *rollout) {
	r.waits(r.db1, "MODIFY v TEXT")
	r.paste("--action skip")
	unwanted := r.block()
	r.paste("binlog skip")
	r.rowArrives(r.db1)
	require.False(r.t, r.target.Has(unwanted))

	r.block()
	r.target.Alter("MODIFY v TEXT")
	r.paste("resume-task")
	r.db1.DB.Exec(fmt.Sprintf("DELETE FROM %s WHERE id = %d", r.db1.Table, unwanted))
}

func secondBlockIsDatedAfresh(r *rollout) {
	r.waits(r.db1, "MODIFY v TEXT")
	r.unlock("skip", r.db1)
	unwanted := r.block()
	first := r.AwaitBlocked(taskName, r.db1.name).Since
	r.paste("binlog skip")
	r.Await("the shard to flow, and the next second", func() error {
		if held := r.status().Sync.HeldShards; len(held) > 0 || time.Now().UTC().Format(time.RFC3339) <= first {
			return fmt.Errorf("held: %+v", held)
		}
		return nil
	})
	r.block()
	second := r.AwaitBlocked(taskName, r.db1.name).Since
	r.target.Alter("MODIFY v TEXT")
	r.Ctl("resume-task", taskName)
	r.db1.DB.Exec(fmt.Sprintf("DELETE FROM %s WHERE id = %d", r.db1.Table, unwanted))
	require.Greater(r.t, second, first)
}

func dryRunChangesNothing(r *rollout) {
	r.waits(r.db1, "MODIFY v TEXT")
	r.db2.DB.Exec(fmt.Sprintf("UPDATE %s SET v = id", r.db2.Table))
	r.conflicts(r.db2, "MODIFY v INT")
	r.withheld(r.db1)
	state := func() []any {
		keys, err := r.Keys("/dm-shardmerge/")
		require.NoError(r.t, err)
		// The worker puts the holds on record in its own time.
		maps.DeleteFunc(keys, func(key, _ string) bool { return strings.HasPrefix(key, "/dm-shardmerge/history/") })
		require.NotEmpty(r.t, keys)
		return []any{keys, r.listed(), r.history(), r.target.DDLJobs()}
	}
	before := state()
	exec := r.unlock("exec", r.db1, "--dry-run").Stdout
	require.Regexp(r.t, "Dry run.*"+regexp.QuoteMeta(r.db1.name)+".*Would run on the target: ALTER TABLE .* TEXT", exec)
	require.Regexp(r.t, "Dry run.*The target is left as it is.*Risk: .*may not fit", r.unlock("skip", r.db1, "--dry-run").Stdout)
	forced := r.Ctl("shard-ddl-lock", "unlock", r.lock, "--force-remove", "--dry-run").Stdout
	require.Contains(r.t, forced, r.db1.name)
	require.Contains(r.t, forced, r.db2.name)
	require.Equal(r.t, before, state())

	held := []harness.HeldShard{r.withheld(r.db1), r.withheld(r.db2)}
	r.unlock("exec", r.db1)
	r.rowArrives(r.db1)
	r.unlock("skip", r.db2)
	r.arrives()
	jobs := r.target.DDLJobs()
	require.Len(r.t, jobs, 1)
	require.Contains(r.t, jobs[0], regexp.MustCompile(`Would run on the target: (.*?)\\n`).FindStringSubmatch(exec)[1])

	r.Masters[0].Restart()

	r.Await("the history", func() error { return r.Try("shard-ddl-lock", "history", r.lock).Err() })
	history := r.history()
	require.Len(r.t, history, 2)
	for i, want := range []ruling{{Action: "exec", Outcome: "ran on the target"}, {Action: "skip", Outcome: "done"}} {
		want.LockID, want.DDLs, want.Shards = r.lock, held[i].DDLs, []string{held[i].Shard + " at " + held[i].Position}
		want.Time, want.Operator = history[i].Time, history[i].Operator
		require.Equal(r.t, want, history[i])
		require.Regexp(r.t, `^.+@.+$`, history[i].Operator)
		require.GreaterOrEqual(r.t, history[i].Time, held[i].Since)
	}
}
