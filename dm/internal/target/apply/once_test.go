//go:build integration

package apply

import (
	"context"
	"errors"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/shardmerge/dm/dm/internal/base/dmerr"
	"github.com/shardmerge/dm/dm/internal/sql/row"
	"github.com/shardmerge/dm/internal/testdb"
)

// inserts returns equal rows for a keyless table, where each repeat would show.
func (f *fixture) inserts(p *Plan, count int) []Change {
	for range count {
		f.add(p, nil, row.Row{num(777777)})
	}
	return f.take()
}

func lostPackets(t *testing.T, f *fixture) {
	table, proxy := f.create("v INT"), f.server.Proxy(t)
	p := f.plan(1, "v INT", table)
	a, _ := f.open(f.connect(proxy.Host, proxy.Port), 2)
	var all []Change
	for _, fault := range []testdb.Fault{testdb.Cut, testdb.SwallowReply} {
		trap := proxy.Trap(fault, testdb.Containing("777777"))
		changes := f.inserts(p, 20)
		f.applyAll(a, changes)
		<-trap.Sprung()
		all = append(all, changes...)
		require.Len(t, f.read("v", table), len(all))
	}

	// The connection breaks while the packet is still on its way, and the packet arrives after the retry.
	var late string
	trap := proxy.Trap(testdb.Cut, func(payload []byte) bool {
		late = string(payload[1:])
		return strings.Contains(late, "777777")
	})
	changes := f.inserts(p, 1)
	f.applyAll(a, changes)
	<-trap.Sprung()
	f.replay(late)
	all = append(all, changes...)
	require.Len(t, f.read("v", table), len(all))

	a, stored := f.open(a.db, 2)
	require.Equal(t, pointsOf(all), stored)
	trap = proxy.Trap(testdb.SwallowReply, testdb.Containing("888888"))
	require.NoError(t, a.Commit(t.Context(), []string{"INSERT INTO " + table.String() + " VALUES (888888)"}))
	<-trap.Sprung()
	require.Len(t, f.read("v", table), len(all)+1)

	proxy.SetDown(true)
	_, err := a.Apply(t.Context(), f.inserts(p, 1))
	require.True(t, dmerr.Target.Has(err), "%v", err)
}

// replay delivers a packet that was lost, which the target must refuse.
func (f *fixture) replay(packet string) {
	db := f.connect(f.server.Host, f.server.Port)
	_, err := db.Exec(packet)
	require.ErrorContains(f.t, err, "out of range")
	require.NoError(f.t, db.Close())
}

func fencing(t *testing.T, f *fixture) {
	ctx, table, proxy := t.Context(), f.create("v INT"), f.server.Proxy(t)
	p := f.plan(1, "v INT", table)
	require.NoError(t, Revoke(ctx, f.db, f.schema, "task"))

	// A frozen worker's packet arrives after its successor has read the marks.
	old, _ := f.open(f.connect(proxy.Host, proxy.Port), 1)
	trap, done := proxy.Trap(testdb.Hang, testdb.Containing("777777")), make(chan error)
	go func(changes []Change) {
		_, err := old.Apply(ctx, changes)
		done <- err
	}(f.inserts(p, 3))
	<-trap.Sprung()
	a, stored := f.open(f.db, 2)
	require.Empty(t, stored)
	trap.Release()
	require.True(t, dmerr.Fenced.Has(<-done))

	// A claimant is deposed between its owner check and its swap.
	options, deposed, asked := f.options(2), errors.New("deposed"), 0
	options.Owner = func(context.Context) error {
		if asked++; asked > 1 {
			return deposed
		}
		a, _ = f.open(f.db, 2)
		return nil
	}
	_, _, err := Open(ctx, f.db, options)
	require.ErrorIs(t, err, deposed)
	require.NoError(t, a.Commit(ctx, nil))

	require.NoError(t, Revoke(ctx, f.db, f.schema, "task"))
	require.True(t, dmerr.Fenced.Has(a.Commit(ctx, []string{"INSERT INTO " + table.String() + " VALUES (1)"})))

	// The task starts afresh with fewer slots than the old worker uses.
	old, _ = f.open(f.db, 4)
	f.exec("DROP TABLE " + old.marks.name.String())
	f.open(f.db, 1)
	_, err = old.Apply(ctx, f.inserts(p, 40))
	require.True(t, dmerr.Fenced.Has(err), "%v", err)
	require.Empty(t, f.read("v", table))
}

func marks(t *testing.T, f *fixture) {
	const columns = "id INT PRIMARY KEY"
	table := f.create(columns)
	plans := []*Plan{f.plan(0, columns, table), f.plan(1, columns, table)}
	var all []Change
	for _, writers := range []int{6, 2, 1, 8, 3} {
		a, stored := f.open(f.db, writers)
		require.Equal(t, pointsOf(all), stored)
		for range 3 {
			size := a.MarkBytes()
			for i := range 200 {
				f.add(plans[i%2], nil, row.Row{num(len(all) + i)})
			}
			all = append(all, f.changes...)
			f.applyAll(a, f.take())
			require.Greater(t, a.MarkBytes(), size)
		}
	}

	a, _ := f.open(f.db, 2)
	require.Error(t, a.Commit(t.Context(), []string{"INSERT INTO " + table.String() + " VALUES (0)"}))
	a, stored := f.open(f.db, 2)
	require.Equal(t, pointsOf(all), stored)
	require.NoError(t, a.Commit(t.Context(), []string{"DELETE FROM " + table.String()}))
	require.Zero(t, a.MarkBytes())
	f.add(plans[0], nil, row.Row{num(1)})
	last := f.take()
	f.applyAll(a, last)
	_, stored = f.open(f.db, 2)
	require.Equal(t, pointsOf(last), stored)

	f.exec("UPDATE " + a.marks.name.String() + " SET version = 2 WHERE slot = 5")
	_, _, err := Open(t.Context(), f.db, f.options(2))
	require.True(t, dmerr.StoredState.Has(err), "%v", err)
	require.ErrorContains(t, err, "the release that last ran it")
}
