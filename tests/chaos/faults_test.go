//go:build integration

package chaos_test

import (
	"cmp"
	"context"
	"fmt"
	"math/rand/v2"
	"regexp"
	"slices"
	"sync/atomic"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/shardmerge/dm/tests/harness"
)

const (
	leaderTTL = 6 * time.Second
	// starving is how long a story may wait before the faults let up. It must then get on, or fail.
	starving = 12 * time.Second
)

// victim is a process or a link, with the ways to harm it.
type victim struct {
	role, name string
	lease      time.Duration // zero if nobody takes over from it
	harms      []harm
}

// harm is a fault that lasts from begin to end.
type harm struct {
	kind       string
	begin, end func()
}

func process(kill, restart, freeze, thaw func()) []harm {
	killed, frozen := harm{"killed", kill, restart}, harm{"frozen", freeze, thaw}
	return []harm{killed, killed, killed, frozen, frozen}
}

// silence outlasts its end: the connections that it caught stay dead, and must be found out.
func (w *world) silence(db *harness.DB) harm {
	return harm{"silent", func() { w.links[db].SetSilent(true) }, func() { w.links[db].SetSilent(false) }}
}

var writes = regexp.MustCompile(`(?i)\b(INSERT|UPDATE|DELETE|REPLACE|ALTER|CREATE) `)

// refusals are the target's ways to answer and yet take no write. The proxy stands in for a full disk.
func (w *world) refusals() []harm {
	const diskFull = 1021
	var freeDisk func()
	readOnly := func(value string) func() {
		return func() { w.target.Exec("SET GLOBAL tidb_super_read_only = " + value) }
	}
	return []harm{
		{"read-only", readOnly("ON"), readOnly("OFF")},
		{"out of disk", func() { freeDisk = w.links[w.target].Refuse(diskFull, "Disk full", writes.Match) }, func() { freeDisk() }},
	}
}

// victims returns the present holders of every role; the likelier a role, the more often it is listed.
func (w *world) victims() []victim {
	node := func(role string, n *harness.Node, lease time.Duration) victim {
		return victim{role, n.Name, lease, process(n.Kill, n.Start, n.Freeze, n.Thaw)}
	}
	database := func(role, name string, db *harness.DB) victim {
		restart := func() { require.NoError(w.t, db.Server.Restart(w.t.Context())) }
		return victim{role, name, 0, process(db.Server.Kill, restart, db.Server.Process().Freeze, db.Server.Process().Thaw)}
	}
	leading := w.cluster.Leader()
	leader, tidb := node("leader", leading, leaderTTL), database("TiDB", "target", w.target)
	refusing := victim{"TiDB", "target", 0, w.refusals()}
	link := victim{"link", "to a database", 0, []harm{w.silence(w.target), w.silence(w.target), w.silence(w.sources[0].DB), w.silence(w.sources[1].DB)}}
	all := []victim{leader, leader, leader, tidb, tidb, refusing, refusing, link}
	for _, n := range w.cluster.Masters {
		if n != leading {
			all = append(all, node("follower", n, 0))
		}
	}
	for _, s := range w.sources {
		worker := node("worker", w.cluster.WorkerOf(s.ID), workerTTL)
		all = append(all, worker, worker, database("MySQL", s.ID, s.DB))
	}
	return all
}

type event struct {
	at time.Duration
	do func()
}

// injectFaults goes in rounds of one or two overlapping faults. After each, rows must flow again unaided.
func (w *world) injectFaults(count int, rng *rand.Rand) {
	const promotionEvery = 15
	for done, nextPromotion := 0, promotionEvery/3; done < count; {
		victims := w.victims()
		if done >= nextPromotion {
			victims, nextPromotion = []victim{{"MySQL", w.standby.source.ID, 0, []harm{w.promotion()}}}, nextPromotion+promotionEvery
		}
		var events []event
		for range min(count-done, len(victims), 1+min(rng.IntN(4), 1)) {
			v := victims[rng.IntN(len(victims))]
			victims = slices.DeleteFunc(victims, func(other victim) bool { return other.name == v.name })
			done++
			events = append(events, w.fault(done, v, rng)...)
		}
		slices.SortStableFunc(events, func(a, b event) int { return cmp.Compare(a.at, b.at) })
		start := time.Now()
		for _, e := range events {
			time.Sleep(e.at - time.Since(start))
			e.do()
		}
		w.awaitRecovery()
	}
}

func (w *world) fault(number int, v victim, rng *rand.Rand) []event {
	h := v.harms[rng.IntN(len(v.harms))]
	kind := h.kind
	at, lasts := upTo(rng, 1500*time.Millisecond), upTo(rng, time.Second)
	if v.name == "target" {
		lasts *= 4 // beyond what quick retries ride out
	}
	if rng.IntN(3) == 0 && v.lease > 0 {
		kind, lasts = kind+" past its lease", lasts+v.lease+time.Second
	}
	return []event{
		{at, func() {
			w.note("fault %d: %s %s %s for %s", number, v.role, v.name, kind, lasts)
			h.begin()
			w.count("faults", 1)
			w.count("faults: "+v.role+" "+kind, 1)
		}},
		{at + lasts, h.end},
	}
}

func upTo(rng *rand.Rand, limit time.Duration) time.Duration {
	return time.Duration(rng.Int64N(limit.Milliseconds())) * time.Millisecond
}

func (w *world) awaitRecovery() {
	start := time.Now()
	for _, s := range w.sources {
		next := w.ledger.written[s.number].Load() + 1
		w.cluster.Await("rows of "+s.ID+" to flow again", func() error {
			require.NoError(w.t, context.Cause(w.ctx))
			rows, err := w.ledger.arrived(s, next)
			require.LessOrEqual(w.t, rows, 2*next, "rows of %s's ledger were doubled", s.ID)
			return cmp.Or(err, atLeast(rows, 2*next))
		})
	}
	if took := time.Since(start); took > 5*time.Second {
		w.note("rows took %s to flow again", took.Round(time.Millisecond))
	}
	for slices.ContainsFunc(w.groups, (*group).starved) && w.ctx.Err() == nil {
		time.Sleep(50 * time.Millisecond) // The story has a limit of its own.
	}
	require.NoError(w.t, context.Cause(w.ctx))
}

// ledger is a keyless merged table that only grows, in pairs of equal rows, and never pauses for a
// comparison. No later change can hide a row that was lost or doubled there.
type ledger struct {
	w       *world
	shards  []*harness.Table
	target  *harness.Table
	written [2]atomic.Int64
}

func (w *world) newLedger() *ledger {
	l := &ledger{w: w, target: w.target.Table("app", "ledger")}
	for _, s := range w.sources {
		l.shards = append(l.shards, s.DB.Table("app", "ledger_"+s.ID).Create("(id BIGINT, source INT, KEY (source, id))"))
	}
	return l
}

func (l *ledger) run(s *source) {
	// Sources count down from zero, as the rows of the full copy have positive values.
	for n := int64(1); !l.w.draining.Load(); n++ {
		insert := fmt.Sprintf("INSERT INTO %s VALUES (%d, %d), (%[2]d, %[3]d)", l.shards[s.number], n, -s.number)
		if n%10 == 0 {
			s.transactXA(fmt.Sprint("undone ", n), "ROLLBACK", insert)
			s.transactXA(fmt.Sprint("kept ", n), "COMMIT", insert)
		} else {
			s.transact(insert)
		}
		l.written[s.number].Store(n)
		l.w.sleep(40 * time.Millisecond)
	}
}

// arrived counts the target's rows from a source's first n transactions, once the last of them is there.
func (l *ledger) arrived(s *source, n int64) (rows int64, err error) {
	query := "SELECT COUNT(*) FROM " + l.target.String() + " WHERE source = ? AND id BETWEEN ? AND ?"
	if err := l.target.DB.SQL.QueryRowContext(l.w.ctx, query, -s.number, n, n).Scan(&rows); err != nil || rows == 0 {
		return 0, cmp.Or(err, fmt.Errorf("transaction %d has not arrived", n))
	}
	err = l.target.DB.SQL.QueryRowContext(l.w.ctx, query, -s.number, 1, n).Scan(&rows)
	return rows, err
}
