//go:build integration

package parity_test

import (
	"fmt"
	"testing"
	"time"

	"github.com/shardmerge/dm/tests/harness"
)

// BenchmarkValidator drains equal backlogs into TiDB, in turn without and with the validator. It
// also reports the CPU time that the worker and both databases spend, which other load disturbs less.
func BenchmarkValidator(b *testing.B) {
	// A backlog has to outlast one of the validator's rounds, which take seconds while the task is behind.
	const statements, rowsEach = 1000, 2000
	s := newSite(b, mysql(b), harness.TiDB(b), harness.Options{})
	// By default it would sleep through most of a backlog.
	s.validateWith(keys{"mode": "none", "validate-interval": "1s"})
	s.start()
	// It checks only what a checkpoint covers. From here on, that is always the backlog before.
	s.do("validation start t")
	s.db1.Insert(1)
	s.awaitValidators("check a row", func(v validatorStatus) bool { return v.ProcessedRowsStatus == "insert/update/delete: 1/0/0" })
	s.do("validation stop t")
	cpu := func() time.Duration {
		total := s.Workers[0].Usage().CPU
		for _, db := range []*harness.DB{s.up, s.down} {
			usage, err := db.Server.Process().Usage()
			if err != nil {
				b.Fatal(err)
			}
			total += usage.CPU
		}
		return total
	}
	wall, spent := map[string]time.Duration{}, map[string]time.Duration{}
	checked := 1
	for b.Loop() {
		for _, mode := range []string{"off", "on"} {
			s.do("pause-task t")
			for range statements {
				s.db1.Insert(rowsEach)
			}
			if mode == "on" {
				s.do("validation start t")
			}
			began, before := time.Now(), cpu()
			s.do("resume-task t")
			s.wait("t")
			wall[mode], spent[mode] = wall[mode]+time.Since(began), spent[mode]+cpu()-before
			if mode == "on" {
				earlier := checked
				status := s.awaitValidators("answer", func(validatorStatus) bool { return true }).Validators[0].ProcessedRowsStatus
				if _, err := fmt.Sscanf(status, "insert/update/delete: %d", &checked); err != nil || checked == earlier {
					b.Fatalf("the validator has checked nothing meanwhile: %s", status)
				}
				b.ReportMetric(float64(checked), "rows-checked")
				s.do("validation stop t")
			}
		}
	}
	for mode := range wall {
		rows := float64(b.N * statements * rowsEach)
		b.ReportMetric(rows/wall[mode].Seconds(), "rows/s-"+mode)
		b.ReportMetric(rows/spent[mode].Seconds(), "rows/cpu-s-"+mode)
	}
}
