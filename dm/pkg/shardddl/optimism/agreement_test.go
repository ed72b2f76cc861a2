package optimism_test

import (
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/shardmerge/dm/dm/internal/sql/schema"
)

// migration is a list of ALTERs that every shard runs, each at its own pace.
type migration struct {
	*history
	clauses []string
	// stages holds the schema before the first ALTER, and after each.
	stages []*schema.Table
	// done counts the ALTERs that each shard has run, or was created with.
	done map[string]int
	// corrections holds what a shard has yet to run to mend its mistake.
	corrections map[string][]string
	mistake     *event
	// turnover is set once a shard has been dropped.
	turnover bool
}

// typos each spoil an ALTER in a way that shows in any statement which follows from it.
var typos = []struct {
	pattern    *regexp.Regexp
	with, mark string
}{
	{regexp.MustCompile(`(ADD|TO) [a-d]\b`), "$1 typo", "`typo`"},
	{regexp.MustCompile(`DEFAULT \d`), "DEFAULT 999", "999"},
	{regexp.MustCompile(`COLLATE \w+`), "COLLATE utf8mb4_unicode_520_ci", "520_ci"},
	// A wider type or a missing clause may rightly show on the target.
	{regexp.MustCompile(`\bINT\b`), "BIGINT", ""},
	{regexp.MustCompile(`VARCHAR\(\d+\)`), "TEXT", ""},
}

func newMigration(h *history) *migration {
	m := &migration{history: h, stages: []*schema.Table{define(modelTable)}, done: map[string]int{}, corrections: map[string][]string{}}
	for range pick(h, "length", 1, 2, 3, 4, 6) {
		def := m.stages[len(m.clauses)]
		clause := h.statement(def, func() string { return pick(h, "name", "c", "d", "a", "b") })
		if alteration, err := parse("ALTER TABLE d.t "+clause).Alter(def, defaults); err == nil {
			m.clauses, m.stages = append(m.clauses, clause), append(m.stages, alteration.After)
		}
	}
	return m
}

func (m *migration) behind() []string {
	return slices.DeleteFunc(slices.Sorted(maps.Keys(m.upstream)), func(db string) bool {
		return m.done[db] == len(m.clauses) && len(m.corrections[db]) == 0
	})
}

// advance runs a shard's next statement, and reports whether its rows allowed that.
func (m *migration) advance(database string) bool {
	if rest := m.corrections[database]; len(rest) > 0 {
		m.corrections[database] = rest[1:]
		return m.run(nil, rest[0])
	}
	m.done[database]++
	clause := m.clauses[m.done[database]-1]
	if m.mistake == nil && pick(m.history, "mistake", false, false, true) && m.blunder(database, clause) {
		return true
	}
	return m.run(nil, "ALTER TABLE "+database+".tb "+clause)
}

func (m *migration) blunder(database, clause string) bool {
	typo := typos[pick(m.history, "typo", 0, 1, 2, 3, 4)]
	spoilt := typo.pattern.ReplaceAllString(clause, typo.with)
	if spoilt == clause || !m.run(nil, "ALTER TABLE "+database+".tb "+spoilt) {
		return false
	}
	up := m.upstream[database]
	m.mistake = up.source.binlog[len(up.source.binlog)-1]
	right := schema.Unchanged(m.stages[m.done[database]])
	for _, statement := range schema.Diff(schema.Name{Schema: database, Table: "tb"}, up.def, right) {
		m.corrections[database] = append(m.corrections[database], statement.SQL)
	}
	return true
}

// createOrDrop makes a shard with the schema of any stage, even one that no other has reached.
func (m *migration) createOrDrop() {
	n := pick(m.history, "number", 1, 2, 3, 4, 5)
	database, on := fmt.Sprintf("db%d", n), m.sources[(n-1)%len(m.sources)]
	if m.upstream[database] == nil {
		m.done[database] = rapid.IntRange(0, len(m.clauses)).Draw(m.rt, "stage")
		m.run(on, strings.Join(strings.Fields(m.stages[m.done[database]].CreateSQL(on.shard(database).Name)), " "))
	} else if len(m.upstream) > 1 && len(m.corrections[database]) == 0 {
		m.turnover = m.run(on, "DROP TABLE "+database+".tb")
	}
}

var dropsColumn = regexp.MustCompile(`DROP [a-d]`)

// auditMistake checks that a mistake which was held never ran. It may if the other shards are gone, or
// have dropped the column.
func (m *migration) auditMistake() {
	if m.mistake == nil || !m.mistake.held || m.turnover || slices.ContainsFunc(m.clauses, dropsColumn.MatchString) {
		return
	}
	for _, typo := range typos {
		if typo.mark != "" && slices.ContainsFunc(m.executed, func(sql string) bool { return strings.Contains(sql, typo.mark) }) {
			m.failf("the mistake %s reached the target", typo.mark)
		}
	}
}

// TestModelAgreement runs one migration on every shard while shards are created, dropped and
// corrected. In the end nothing is held, no operator was needed, and the target has every row.
func TestModelAgreement(t *testing.T) {
	rapid.Check(t, func(rt *rapid.T) {
		m := newMigration(newHistory(rt))
		actions := []func(){m.drain, m.stir, func() { m.changeRow(m.database(), false) }, m.stir, m.fault}
		turnovers := pick(m.history, "turnovers", 0, 1, 2, 4)
		for len(m.behind()) > 0 {
			if turnovers > 0 && pick(m.history, "turnover", false, false, true) {
				turnovers--
				m.createOrDrop()
			} else if !m.advance(pick(m.history, "shard", m.behind()...)) {
				m.recover("skip")
				return
			}
			for range pick(m.history, "steps", 0, 2, 6) {
				pick(m.history, "action", actions...)()
				m.auditLock()
			}
		}
		m.drain()
		if m.refused {
			m.recover("skip")
			return
		}
		for _, r := range m.runningReplicas() {
			if len(r.queue) > 0 {
				m.status()
				m.failf("%s needs an operator", r.Schema)
			}
		}
		m.auditRows()
		m.auditMistake()
		for _, column := range m.stages[len(m.clauses)].Columns {
			if m.target.slot(column.Name) == nil && !m.turnover {
				m.failf("the target ends as\n%s", m.target.def.CreateSQL(merged))
			}
		}
	})
}
