//go:build integration

package faults_test

import (
	"bytes"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"

	"github.com/shardmerge/dm/internal/testdb"
	"github.com/shardmerge/dm/tests/harness"
)

// packet picks a packet on its way to the target.
type packet = func(payload []byte) bool

// holding picks a packet with all of these texts, plain or as a hexadecimal literal.
func holding(texts ...string) packet {
	return func(payload []byte) bool {
		for _, text := range texts {
			if !bytes.Contains(payload, []byte(text)) && !bytes.Contains(payload, hex.AppendEncode(nil, []byte(text))) {
				return false
			}
		}
		return true
	}
}

// following picks the first packet of one kind after one of another.
func following(first, then packet) packet {
	seen := false
	return func(payload []byte) bool {
		if seen {
			return then(payload)
		}
		seen = first(payload)
		return false
	}
}

func rowsOf(target *harness.Table) packet { return holding("_syncer_marks", target.String(), "COMMIT") }
func checkpoint() packet                  { return holding("_syncer_marks", "_syncer_state") }
func ddlOf(target *harness.Table) packet  { return holding("dm-ddl", target.String()) }

// step is one round trip to the target in the course of a DDL on a table.
type step struct {
	name   string
	packet func(target *harness.Table) packet
}

var (
	journalEntry = step{"entry", func(t *harness.Table) packet {
		return holding("INSERT IGNORE", "_ddl_journal", "ALTER TABLE "+t.String())
	}}
	firstLook = step{"look", func(t *harness.Table) packet { return following(journalEntry.packet(t), definitionOf(t)) }}
	statement = step{"ddl", ddlOf}
	readBack  = step{"readback", func(t *harness.Table) packet { return following(ddlOf(t), definitionOf(t)) }}
	// A master has a scope of the journal for each table.
	journalClaim = step{"claim", func(t *harness.Table) packet {
		return holding("UPDATE", "_ddl_journal", "entry = '' AND token", scope(t))
	}}
	journalClear = step{"clear", func(t *harness.Table) packet { return holding("DELETE", "_ddl_journal", scope(t)) }}
)

func definitionOf(t *harness.Table) packet { return holding("SHOW CREATE TABLE " + t.String()) }
func scope(t *harness.Table) string        { return fmt.Sprintf("%x", sha256.Sum256([]byte(t.String()))) }

// sides names the faults that stop a program just before and just after a round trip. A packet that
// is stopped before still reaches the target when its trap is released, long after its sender has gone.
var sides = []struct {
	name  string
	fault testdb.Fault
}{{"before", testdb.Hang}, {"after", testdb.HangReply}}

// point is a table whose DDL is to be stopped at one side of one step. With a table for each point,
// one crash strikes at all of them.
type point struct {
	*flow
	step  step
	fault testdb.Fault
	trap  *testdb.Trap
}

func points(create func(name string) *flow, steps ...step) (all []*point) {
	for _, step := range steps {
		for _, side := range sides {
			all = append(all, &point{flow: create(side.name + "_" + step.name), step: step, fault: side.fault})
		}
	}
	return all
}

func (r *rig) arm(p *point) { p.trap = r.downProxy.Trap(p.fault, p.step.packet(p.target)) }

// awaitSprung also waits for the target to finish what other connections have sent.
func (r *rig) awaitSprung(what string, trap *testdb.Trap) {
	r.t.Helper()
	r.Await("the trap at "+what, func() error {
		select {
		case <-trap.Sprung():
		default:
			return errors.New("its packet has not come")
		}
		if busy := r.down.Column("SELECT info FROM information_schema.processlist WHERE command = 'Query' AND id <> CONNECTION_ID()"); len(busy) > 0 {
			return fmt.Errorf("the target is running %.200s", busy[0])
		}
		return nil
	})
}
