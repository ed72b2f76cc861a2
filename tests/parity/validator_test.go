//go:build integration

package parity_test

import (
	"fmt"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/shardmerge/dm/internal/testdb"
	"github.com/shardmerge/dm/tests/harness"
)

type wrongRow struct{ ID, SrcTable, SrcData, DstData, ErrorType, Message string }

type validatorStatus struct {
	Source, Mode, Stage, ValidatorBinlog                   string
	ProcessedRowsStatus, ErrorRowsStatus, CutoverBinlogPos string
	Result                                                 struct{ Errors []struct{ Message string } }
}

type validation struct {
	Validators    []validatorStatus
	TableStatuses []struct{ SrcTable, Stage, Message string }
}

func (s *site) validateWith(settings keys) {
	s.task.Settings["validators"], s.task.Instance["validator-config-name"] = keys{"v": settings}, "v"
}

// awaitWrong waits until the task has so many unprocessed errors, and returns them by kind.
func (s *site) awaitWrong(count int) []wrongRow {
	s.t.Helper()
	type listed struct{ Error []wrongRow }
	rows := await(s, fmt.Sprint(count, " wrong rows"), "validation show-error t", func(l listed) bool { return len(l.Error) == count }).Error
	slices.SortFunc(rows, func(a, b wrongRow) int { return strings.Compare(a.ErrorType, b.ErrorType) })
	return rows
}

func (s *site) awaitValidators(what string, accept func(validatorStatus) bool) validation {
	s.t.Helper()
	return await(s, "the validators to "+what, "validation status t", func(v validation) bool {
		return !slices.ContainsFunc(v.Validators, func(one validatorStatus) bool { return !accept(one) })
	})
}

// awaitValidated waits until every change so far has been judged.
func (s *site) awaitValidated() validation {
	s.t.Helper()
	ends := map[string]string{}
	for _, source := range s.task.Sources {
		end := source.DB.Position()
		ends[source.ID] = fmt.Sprintf("(%s, %d)", end.File, end.Offset)
	}
	return s.awaitValidators(fmt.Sprint("reach ", ends), func(v validatorStatus) bool { return v.ValidatorBinlog == ends[v.Source] })
}

func (s *site) requireErrors(newIgnoredResolved string) {
	s.t.Helper()
	s.awaitValidators("count "+newIgnoredResolved, func(v validatorStatus) bool { return v.ErrorRowsStatus == "new/ignored/resolved: "+newIgnoredResolved })
}

func TestByDefaultAWrongRowIsReportedWithinAMinute(t *testing.T) {
	t.Parallel()
	s := newSite(t, mysql(t), harness.TiDB(t), harness.Options{})
	s.validateWith(keys{"mode": "full"})
	changed, missing := s.db1.Insert(5), s.db2.Insert(5)
	s.start()
	s.awaitValidated()

	// No binlog tells of these.
	spoilt := time.Now()
	s.down.Exec(fmt.Sprintf("UPDATE merged.tb SET v = 'spoilt' WHERE id = %d; DELETE FROM merged.tb WHERE id = %d; INSERT INTO merged.tb VALUES (-1, 'stray')", changed, missing))
	rows := s.awaitWrong(3)
	t.Logf("reported after %s", time.Since(spoilt))
	require.Less(t, time.Since(spoilt), time.Minute)
	require.Equal(t, []string{"Column data not matched", "Deleted rows exist", "Expected rows not exist"}, []string{rows[0].ErrorType, rows[1].ErrorType, rows[2].ErrorType})
	require.Equal(t, []string{s.db1.String(), s.db2.String()}, []string{rows[0].SrcTable, rows[2].SrcTable})
	require.Contains(t, rows[0].DstData, "spoilt")
	require.Contains(t, rows[0].Message, fmt.Sprintf("(`id`=%d) differs in `v`", changed))

	s.requireErrors("3/0/0")
	require.EqualValues(t, 3, s.metric("dm_worker_validator_wrong_rows"))
	subtasks, err := s.Status("t")
	require.NoError(t, err)
	require.False(t, subtasks[0].Sync.Synced)

	for _, row := range rows[:2] {
		s.Shell(regexp.MustCompile(`dmctl resync .*`).FindString(row.Message) + " --wait")
	}
	require.NoError(t, s.merged.Equals(s.db1, s.db2))
	s.requireErrors("0/0/3")
}

func TestABusyHealthyTaskHasNoWrongRow(t *testing.T) {
	t.Parallel()
	second := mysql(t)
	s := newSite(t, mysql(t), mysql(t), harness.Options{Workers: 2})
	db3 := second.Table("db3", "tb").Create(keyed)
	s.task.Sources = append(s.task.Sources, &harness.Source{ID: "s1", DB: second, Settings: keys{"enable-relay": true}})
	s.validateWith(keys{"mode": "full", "validate-interval": "200ms"})
	s.start(db3)
	stop := s.load(s.db1, s.db2, db3)
	checksMore := func() {
		t.Helper()
		before := s.awaitValidators("answer", func(validatorStatus) bool { return true }).Validators
		s.awaitValidators("check more rows", func(v validatorStatus) bool {
			return !slices.ContainsFunc(before, func(b validatorStatus) bool {
				return b.Source == v.Source && b.ProcessedRowsStatus == v.ProcessedRowsStatus
			})
		})
	}
	checksMore()
	for _, shard := range []*harness.Table{s.db1, db3, s.db2} {
		shard.Alter("ADD n INT DEFAULT 7 FIRST")
		checksMore()
	}
	s.hold()
	checksMore()
	s.WorkerOf("s0").Restart()
	s.AwaitStage("t", "Running")
	s.unlock()
	checksMore()
	s.do("pause-task t -s s1")
	time.Sleep(time.Second) // for some rounds on a target that is behind
	s.do("resume-task t")
	checksMore()
	stop()
	s.exact(db3)
	s.awaitValidated()
	s.requireErrors("0/0/0")

	// It was looking all the while: each source reports its own shard's row, once.
	s.down.Exec(fmt.Sprint("UPDATE merged.tb SET n = 8 WHERE id = ", db3.DB.Value("SELECT MIN(id) FROM db3.tb")))
	require.Equal(t, db3.String(), s.awaitWrong(1)[0].SrcTable)
}

// twoSources has the validator run on a site whose second source, s1, has a third shard.
func twoSources(t *testing.T, prepare func(second *harness.DB)) (*site, *harness.Table) {
	second := mysql(t)
	prepare(second)
	s := newSite(t, mysql(t), mysql(t), harness.Options{Workers: 2})
	db3 := second.Table("db3", "tb").Create(keyed)
	s.task.Sources = append(s.task.Sources, &harness.Source{ID: "s1", DB: second})
	s.validateWith(keys{"mode": "full", "validate-interval": "200ms"})
	s.start(db3)
	return s, db3
}

func TestAPausedSourceHidesNoWrongRowOfAnother(t *testing.T) {
	t.Parallel()
	s, db3 := twoSources(t, func(*harness.DB) {})
	// More rows than may wait as suspects, all before the spoilt one.
	db3.Insert(1500)
	spoilt := s.db1.Insert(1)
	s.exact(db3)
	s.do("pause-task t -s s1")
	db3.DB.Exec("DELETE FROM db3.tb")
	s.down.Exec(fmt.Sprint("UPDATE merged.tb SET v = 'spoilt' WHERE id = ", spoilt))
	require.Equal(t, "Column data not matched", s.awaitWrong(1)[0].ErrorType)
}

func TestNoChangeCountsAsJudgedWhileAnotherSourceIsAway(t *testing.T) {
	t.Parallel()
	var link *testdb.Proxy
	s, _ := twoSources(t, func(second *harness.DB) { link = second.Proxy() })
	before := s.awaitValidated().Validators[0]
	s.do("validation stop t")
	s.db1.Insert(1)
	s.Ctl("wait-task", "t")
	link.SetDown(true)
	s.do("validation start t -s s0")
	failing := await(s, "the validator to fail", "validation status t", func(v validation) bool { return len(v.Validators[0].Result.Errors) > 0 })
	require.Equal(t, before.ValidatorBinlog, failing.Validators[0].ValidatorBinlog)
	link.SetDown(false)
	s.do("validation start t")
	require.NotEqual(t, before.ProcessedRowsStatus, s.awaitValidated().Validators[0].ProcessedRowsStatus)
}

func TestTheErrorsOfATableEndWhenItLeavesTheTask(t *testing.T) {
	t.Parallel()
	s := newSite(t, mysql(t), mysql(t), harness.Options{})
	s.up.Table("other", "side").Create(keyed).Insert(1)
	s.task.Databases = append(s.task.Databases, "other")
	s.validateWith(keys{"mode": "full", "validate-interval": "200ms"})
	s.start()
	s.down.Exec("DELETE FROM other.side")
	s.awaitWrong(1)
	s.task.Databases = s.task.Databases[:1]
	s.validateWith(keys{"mode": "none", "validate-interval": "200ms"})
	require.Contains(t, s.Ctl("update-task", s.WriteFile("task.yaml", s.task.YAML())).String(), "validation stop")
	s.requireErrors("0/0/1")
}

func TestAMissingRowIsReportedAfterATakeoverFromStock(t *testing.T) {
	t.Parallel()
	s := newSite(t, mysql(t), mysql(t), harness.Options{})
	lost := s.db1.Insert(1)
	s.start()
	s.do("stop-task t")
	// What is left is the checkpoint table of a stock worker.
	s.down.Exec("DROP TABLE dm_meta.t_syncer_state", fmt.Sprint("DELETE FROM merged.tb WHERE id = ", lost))
	s.validateWith(keys{"mode": "full", "validate-interval": "200ms"})
	s.StartTask(s.task)
	require.Equal(t, "Expected rows not exist", s.awaitWrong(1)[0].ErrorType)
}

func TestValidationCommands(t *testing.T) {
	t.Parallel()
	s := newSite(t, mysql(t), mysql(t), harness.Options{})
	s.up.Table("db1", "bag").Create("(id INT)").Insert(1)
	s.validateWith(keys{"mode": "none", "validate-interval": "200ms"})
	s.start()
	require.Contains(t, s.refused("validation status t"), "validation start t")
	require.Contains(t, s.refused("validation start --mode slow t"), "full or fast")
	s.do("validation start --mode fast t")
	tables := s.awaitValidated().TableStatuses
	require.Len(t, tables, 3)
	require.Equal(t, []string{"`db1`.`bag`", "Stopped"}, []string{tables[0].SrcTable, tables[0].Stage})
	require.Contains(t, tables[0].Message, "verify-task")

	// The target itself spoils rows as they arrive. Fast mode sees only the one that is not there.
	s.down.Exec("CREATE TRIGGER merged.spoil BEFORE INSERT ON merged.tb FOR EACH ROW SET NEW.v = 'spoilt'")
	s.up.Exec("INSERT INTO db1.tb VALUES (-1, 'a'), (-2, 'b'), (-3, 'c')")
	require.Equal(t, "insert/update/delete: 3/0/0", s.awaitValidated().Validators[0].ProcessedRowsStatus)
	s.down.Exec("DROP TRIGGER merged.spoil", "DELETE FROM merged.tb WHERE id = -3")
	require.Equal(t, "Expected rows not exist", s.awaitWrong(1)[0].ErrorType)
	s.do("validation start --mode full --all-task")
	rows := s.awaitWrong(3)

	s.do("validation ignore-error t " + rows[2].ID)
	s.requireErrors("2/1/0")
	s.do("validation stop t")
	s.awaitValidators("stop", func(v validatorStatus) bool { return v.Stage == "Stopped" })
	s.do("validation resolve-error t " + rows[0].ID)
	s.do("validation clear-error t " + rows[1].ID)
	require.Contains(t, s.refused("validation clear-error t "+rows[1].ID), "no validation error")
	s.Workers[0].Restart()
	s.requireErrors("0/1/1")
	require.Contains(t, s.do("validation show-error --error ignored t"), "is missing from the target")

	// Rows that are still wrong come back, unless they are ignored. No change is passed over meanwhile.
	s.up.Exec("DELETE FROM db1.tb WHERE id = -2", "INSERT INTO db2.tb VALUES (-4, 'd')")
	end := s.up.Position()
	update := []string{"validation", "update", "t", "--cutover-binlog-pos", fmt.Sprintf("(%s, %d)", end.File, end.Offset+1)}
	require.Error(t, s.Try(update...).Err())
	s.do("validation start t")
	require.Equal(t, "insert/update/delete: 4/0/1", s.awaitValidated().Validators[0].ProcessedRowsStatus)
	require.Contains(t, s.awaitWrong(1)[0].Message, "(`id`=-1)")

	s.Ctl(update...)
	s.awaitValidators("show the cut-over", func(v validatorStatus) bool { return v.CutoverBinlogPos == update[4] })
	s.churn()
	s.awaitValidators("pass the cut-over", func(v validatorStatus) bool { return v.CutoverBinlogPos == "" })
	s.do("validation ignore-error t --all")
	s.awaitWrong(0)
}
