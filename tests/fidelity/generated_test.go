//go:build integration

package fidelity_test

import (
	"context"
	"flag"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/shardmerge/dm/internal/testdb"
	"github.com/shardmerge/dm/tests/harness"
)

var (
	seed          = flag.Uint64("seed", 1, "chooses the generated cases")
	cases         = flag.Int("cases", 60, "how many cases to generate")
	onlyCase      = flag.Int("case", -1, "the number of the one generated case to run")
	everywhere    = flag.Bool("everywhere", false, "spread the generated cases over all set-ups, not one for each upstream")
	shownExamples = flag.Int("examples", 1, "how many statements to show of each kind that is told")
)

// abreast is how many stories run at once, so that none waits idle for the target's DDL.
const abreast = 64

// share is how many cases a set-up gets, against the others. A DDL costs TiDB twenty times
// the processor time that it costs MySQL, and MySQL 8 several times what it costs 5.7 or MariaDB.
func (s setup) share() int {
	n := 1
	if s.target == intoMySQL && *everywhere {
		n = 10
	} else if s.target == intoMySQL {
		n = 2
	}
	if *everywhere {
		n *= map[testdb.Release]int{testdb.MySQL57: 5, testdb.MariaDB: 1}[s.upstream] + 1
	}
	return n
}

func TestGenerated(t *testing.T) {
	setups := usualSetups
	if *everywhere {
		setups = allSetups()
	}
	var lots []setup
	for _, u := range setups {
		lots = append(lots, slices.Repeat([]setup{u}, u.share())...)
	}
	stories := map[setup][]*story{}
	for number := range max(*cases, *onlyCase+1) {
		if *onlyCase < 0 || number == *onlyCase {
			u := pick(rand.New(rand.NewPCG(uint64(number), *seed)), lots)
			stories[u] = append(stories[u], newStory(*seed, number))
		}
	}
	byServers := map[string][]setup{}
	for _, u := range chosen(t, setups) {
		if servers := string(u.upstream) + "," + u.target; stories[u] != nil {
			byServers[servers] = append(byServers[servers], u)
		}
	}
	total := newTally()
	t.Cleanup(func() {
		t.Log("\n" + total.report())
		require.NoError(t, total.verdict())
	})
	for _, servers := range slices.Sorted(maps.Keys(byServers)) {
		t.Run(servers, func(t *testing.T) {
			t.Parallel()
			l := newLab(t)
			for _, u := range byServers[servers] {
				l.with(u, func(r *rig) { r.tellAll(stories[u], total) })
			}
		})
	}
}

// telling runs the stories of one set-up in one task.
type telling struct {
	*task
	judge    *judge
	tally    *tally
	database string
	upstream session
	// stopped holds the tables that the status may list, because their stories have ended that way.
	stopped map[string]bool
}

func (r *rig) tellAll(stories []*story, total *tally) {
	ctx, began := r.t.Context(), time.Now()
	g := &telling{judge: r.newJudge(), tally: total, database: r.name("generated"), stopped: map[string]bool{}}
	defer g.judge.target.close()
	g.task = r.newTask(harness.Task{Mode: "incremental", Databases: []string{g.database}})
	require.NoError(r.t, g.start(ctx))
	var err error
	g.upstream, err = newSession(ctx, r.up)
	require.NoError(r.t, err)
	defer g.upstream.close()
	require.NoError(r.t, g.upstream.run(ctx, createDatabase(g.database), "USE "+g.database, rowSettings, createParent))

	var running []*story
	for len(stories)+len(running) > 0 {
		for len(running) < abreast && len(stories) > 0 {
			if g.goesOn(ctx, stories[0]) {
				running = append(running, stories[0])
			}
			stories = stories[1:]
		}
		listed, moved := g.look(ctx, running), false
		running = slices.DeleteFunc(running, func(s *story) bool {
			ended, exact := g.examine(ctx, s, listed)
			moved = moved || ended
			return ended && (!exact || !g.goesOn(ctx, s))
		})
		if !moved {
			time.Sleep(300 * time.Millisecond)
		}
	}
	for table, n := range g.look(ctx, nil) {
		if !g.stopped[table] && n.standing >= blocked {
			r.t.Errorf("%s: %s seemed exact, and is listed: %+v", r.setup, table, n)
		}
	}
	require.NoError(r.t, g.stop())
	r.t.Logf("%s: %s in %s", r.setup, total.sum(r.words()...), time.Since(began).Round(time.Second))
}

func (g *telling) goesOn(ctx context.Context, s *story) bool {
	if s.done == s.length {
		return false
	}
	accepted, err := s.advance(ctx, g.upstream)
	require.NoError(g.t, err, "case %d:\n%s", s.number, s)
	return accepted
}

// look returns what the status lists, once the task has read all statements so far.
func (g *telling) look(ctx context.Context, running []*story) map[string]notice {
	g.cluster.Await("the cluster to be alive", func() error { return nil })
	err := g.catchUp(ctx)
	var status harness.Subtask
	if err == nil {
		status, err = g.status(time.Now())
	}
	require.NoError(g.t, err, "%s; the latest statements are:%s", g.setup,
		list(running, func(s *story) string {
			return fmt.Sprintf("\ncase %d: %q %q", s.number, s.latest.settings, s.latest.ddl)
		}))
	return notices(status, g.database)
}

// examine reports whether the outcome of a story's latest statement is known, and whether it is exact.
func (g *telling) examine(ctx context.Context, s *story, listed map[string]notice) (ended, exact bool) {
	n := listed[s.table]
	if former := listed[s.former]; former.standing > n.standing {
		n = former
	}
	overdue := time.Since(s.waiting) > harness.Patience
	s.mended = s.mended || n.standing == mending
	var err error
	switch {
	case n.told(), n.standing == mending && overdue && n.reason != "" && len(n.commands) > 0:
		g.told(ctx, s, n)
	case n.standing != unlisted:
		err = fmt.Errorf("the status has no cause and remedy, or goes on waiting: %+v", n)
	default:
		if err = g.compare(ctx, s); err == nil {
			g.tally.exact(g.setup, s)
			return true, true
		}
	}
	if err != nil && !overdue {
		return false, false
	}
	if err != nil {
		g.tally.failed(g.setup)
		g.t.Errorf("%s, case %d: %v\n%s", g.setup, s.number, err, s)
	}
	g.stopped[s.table], g.stopped[s.former] = true, true
	return true, false
}

func (g *telling) compare(ctx context.Context, s *story) error {
	down, err := readSnapshot(ctx, g.downReader, tableName(g.database, s.table))
	if err == nil {
		s.short, err = g.judge.exact(ctx, s.table, s.up, down)
	}
	if err != nil {
		return err
	}
	if s.renamed {
		if _, err := query(ctx, g.down.SQL, "SHOW CREATE TABLE "+tableName(g.database, s.former)); !refused(err) {
			return fmt.Errorf("the target still has %s", s.former)
		}
	}
	s.down = down
	return nil
}

// told asks the target whether it could have held the statement. Where it cannot even parse
// that, the question is whether it can hold the table that results. A table that is exact has been held.
func (g *telling) told(ctx context.Context, s *story, n notice) {
	runs, stores := g.judge.runs(ctx, s), g.judge.stores(ctx, s)
	const syntaxError = "Error 1064 "
	switch {
	case runs == nil, stores == nil && strings.HasPrefix(runs.Error(), syntaxError), g.compare(ctx, s) == nil:
		g.tally.missed(g.setup, s, n)
	default:
		g.tally.told(g.setup, s, n, runs, stores == nil)
	}
}
