//go:build integration

package chaos_test

import (
	"cmp"
	"fmt"
	"math/rand/v2"
	"regexp"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"github.com/shardmerge/dm/tests/harness"
)

const (
	keyed   = "(id BIGINT PRIMARY KEY, u BIGINT, v VARCHAR(20), UNIQUE KEY uk (u))"
	keyless = "(id BIGINT, u BIGINT, v VARCHAR(20))"

	// A shard draws its keys from so few that they keep passing from row to row.
	keysPerShard = 60
	keySpacing   = 1_000_000
)

// group is a target table and its shards. One goroutine writes their rows and plays stories on them.
type group struct {
	w          *world
	rng        *rand.Rand
	definition string
	merged     bool
	target     *harness.Table
	shards     []*shard
	attics     []*shard // by source, unreplicated: the rows that dropped shards have left in the target
	serial     int64    // for names and keys that are used once

	waitingSince atomic.Pointer[time.Time]
}

type shard struct {
	*harness.Table
	source  *source
	base    int64            // of its keys
	columns []harness.Column // nil when not read since the last DDL
}

func (w *world) newMerged(name, definition string, rng *rand.Rand) *group {
	g := &group{w: w, rng: rng, definition: definition, merged: true, target: w.target.Table("app", name)}
	for _, s := range w.sources {
		g.attics = append(g.attics, &shard{Table: s.DB.Table("attic", name).Create(definition), source: s})
		g.addShard(s).Create(definition)
		g.addShard(s).Create(definition)
	}
	return g
}

func (w *world) newUnmerged(name string, rng *rand.Rand) *group {
	only := &shard{Table: w.sources[0].DB.Table("app", name).Create(keyed), source: w.sources[0]}
	return &group{w: w, rng: rng, definition: keyed, target: w.target.Table("app", name), shards: []*shard{only}}
}

func (g *group) next() int64 {
	g.serial++
	return g.serial
}

// addShard names a new shard, for the caller to create.
func (g *group) addShard(on *source) *shard {
	n := g.next()
	s := &shard{Table: on.DB.Table("app", fmt.Sprint(g.target.Name, "_", n)), source: on, base: n * keySpacing}
	g.shards = append(g.shards, s)
	return s
}

func (s *shard) alter(clauses string) {
	s.source.define(s.Table, "ALTER TABLE "+s.String()+" "+clauses)
	s.columns = nil
}

func (s *shard) currentColumns() []harness.Column {
	if s.columns == nil {
		s.source.persist("read "+s.String(), func() (err error) {
			s.columns, err = s.Columns()
			return err
		})
	}
	return s.columns
}

// write commits one random transaction on each shard.
func (g *group) write(rng *rand.Rand) {
	for _, s := range g.shards {
		statements := make([]string, 1+rng.IntN(5))
		for i := range statements {
			statements[i] = g.change(s, rng)
		}
		s.source.transact(statements...)
	}
	g.w.sleep(20*time.Millisecond + upTo(rng, 100*time.Millisecond))
}

func (g *group) change(s *shard, rng *rand.Rand) string {
	key := func() int64 { return s.base + rng.Int64N(keysPerShard) }
	switch kind := rng.IntN(10); {
	case kind < 3:
		row := s.row(key(), key(), rng)
		if g.definition == keyless {
			row += ", " + row
		}
		return fmt.Sprintf("REPLACE INTO %s VALUES %s", s.Table, row)
	case kind < 6:
		column := s.currentColumns()[2+rng.IntN(len(s.currentColumns())-2)]
		return fmt.Sprintf("UPDATE %s SET %s = %s WHERE id BETWEEN %d AND %[4]d + 9 LIMIT 3", s.Table, column.Name, value(column, rng), key())
	case kind < 8:
		return fmt.Sprintf("UPDATE IGNORE %s SET %s = %d WHERE id = %d LIMIT 1", s.Table, []string{"id", "u"}[kind-6], key(), key())
	case kind < 9 && g.definition == keyless:
		return fmt.Sprintf("DELETE FROM %s WHERE id BETWEEN %d AND %[2]d + 3 LIMIT 7", s.Table, key())
	}
	return fmt.Sprintf("DELETE FROM %s WHERE id = %d LIMIT 1", s.Table, key())
}

func (s *shard) row(id, u int64, rng *rand.Rand) string {
	row := fmt.Sprintf("(%d, %d", id, u)
	for _, column := range s.currentColumns()[2:] {
		row += ", " + value(column, rng)
	}
	return row + ")"
}

// value fills its column, so that it does not fit a target that has yet to be widened.
func value(column harness.Column, rng *rand.Rand) string {
	var length int
	switch _, err := fmt.Sscanf(column.Type, "varchar(%d)", &length); {
	case rng.IntN(10) == 0:
		return "NULL"
	case err == nil:
		return fmt.Sprintf("'%0*dë'", length-1, rng.IntN(1_000_000))
	case strings.HasPrefix(column.Type, "bigint"):
		return fmt.Sprint(rng.Int64())
	}
	return fmt.Sprint(rng.Int32())
}

// await polls, with rows being written meanwhile if busy is given.
func (g *group) await(what string, busy *rand.Rand, check func() error) {
	start := time.Now()
	g.waitingSince.Store(&start)
	defer g.waitingSince.Store(nil)
	for err := check(); err != nil; err = check() {
		if time.Since(start) > 2*starving+harness.Patience {
			g.w.abort("%s waited since %s for %s: %w", g.target, start.Format(time.TimeOnly), what, err)
		}
		if busy != nil {
			g.write(busy)
		}
		g.w.sleep(100 * time.Millisecond)
	}
}

func (g *group) starved() bool {
	since := g.waitingSince.Load()
	return since != nil && time.Since(*since) > starving
}

// audit waits until the target has caught up with every shard, and equals them. The faults go on.
func (g *group) audit(rng *rand.Rand) {
	g.write(rng)
	var marks []string
	for _, s := range g.shards {
		mark := s.base + keysPerShard + 10 + g.next()
		s.source.transact(fmt.Sprintf("INSERT INTO %s VALUES %s", s.Table, s.row(mark, mark, rng)))
		marks = append(marks, fmt.Sprint(mark))
	}
	g.await("the last row of each shard", nil, func() error {
		rows, err := g.target.DB.Query("SELECT DISTINCT id FROM " + g.target.String() + " WHERE id IN (" + strings.Join(marks, ", ") + ")")
		if err == nil && len(rows) < len(marks) {
			return fmt.Errorf("of the ids %v the target has %v", marks, rows)
		}
		return err
	})
	g.await("the target to equal its shards", nil, g.compare)
	g.w.count("comparisons of a whole table", 1)
	for i, s := range g.shards {
		s.source.transact(fmt.Sprintf("DELETE FROM %s WHERE id = %s", s.Table, marks[i]))
	}
	if g.w.draining.Load() {
		g.await("the target to equal its shards", nil, g.compare)
	}
}

// compare checks the rows, and the columns and indexes of each shard that no ruling has set apart.
func (g *group) compare() error {
	want, err := shape(g.target)
	if err != nil {
		return err
	}
	var tables []*harness.Table
	for _, s := range slices.Concat(g.shards, g.attics) {
		tables = append(tables, s.Table)
		if got, err := shape(s.Table); err != nil || len(s.Supplies) == 0 && !slices.Equal(got, want) {
			return cmp.Or(err, fmt.Errorf("%s is %q, but the target is %q", s.Table, got, want))
		}
	}
	return g.target.Equals(tables...)
}

var displayWidth = regexp.MustCompile(`int\(\d+\)`)

func shape(table *harness.Table) (parts []string, err error) {
	columns, err := table.Columns()
	if err != nil {
		return nil, err
	}
	for _, c := range columns {
		parts = append(parts, fmt.Sprint(c.Name, " ", displayWidth.ReplaceAllString(c.Type, "int"), " default ", c.Default))
	}
	indexes, err := table.DB.Query("SHOW INDEX FROM " + table.String())
	for _, index := range indexes {
		parts = append(parts, fmt.Sprintf("index %s on %s, non-unique %s", index[2], index[4], index[1]))
	}
	slices.Sort(parts)
	return parts, err
}
