//go:build integration

package chaos_test

import (
	"cmp"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"

	"github.com/shardmerge/dm/tests/harness"
)

// A story starts and ends on the group's first schema. It works on columns with names of its own.
type story struct {
	*group
	rows *rand.Rand // apart from the group's, as the time that a story waits decides how much it draws
	c    string     // a fresh column name, and the stem of others
}

type plot struct {
	name   string
	merged bool // it takes several shards
	play   func(story)
}

var plots = []plot{
	{"a shard split", true, story.split},
	{"a column added, widened, indexed, renamed and dropped", false, story.lifeOfAColumn},
	{"two columns swap names", false, story.swap},
	{"a shard created and one dropped", true, story.reshard},
	{"a table copied in", true, story.copyIn},
	{"a lost row resynced", false, story.resync},
	{"a conflict that heals", true, story.heal},
	{"a conflict skipped", true, story.skip},
	{"a conflict executed", true, story.exec},
	{"a conflict force-removed", true, story.forceRemove},
}

// run plays the first plot, and then every plot in a random order, over and over. The last story ends with no fault about.
func (g *group) run() {
	for order := []int{0}; ; order = g.rng.Perm(len(plots)) {
		for _, i := range order {
			if plots[i].merged && !g.merged {
				continue
			}
			s := story{g, rand.New(rand.NewPCG(g.rng.Uint64(), 0)), fmt.Sprint("c", g.next())}
			g.w.note("%s, column %s: %s", g.target.Name, s.c, plots[i].name)
			plots[i].play(s)
			g.w.count("stories: "+plots[i].name, 1)
			if g.w.draining.Load() {
				s.check()
				return
			}
		}
	}
}

func (s story) check() { s.audit(s.rows) }

func (s story) flip() bool { return s.rng.IntN(2) == 0 }

func (s story) shuffled() []*shard {
	shards := slices.Clone(s.shards)
	s.rng.Shuffle(len(shards), func(i, j int) { shards[i], shards[j] = shards[j], shards[i] })
	return shards
}

// alter runs statements on one table after another, with rows on every shard after each.
func (s story) alter(tables []*shard, statements ...string) {
	for _, table := range tables {
		for _, clauses := range statements {
			if table.alter(clauses); table.Database != "attic" {
				s.write(s.rows)
			}
		}
	}
	if !s.merged {
		s.w.sleep(upTo(s.rows, workerTTL/4)) // With one shard, it would have most of the target's DDL.
	}
}

// roll makes a change everywhere.
func (s story) roll(statements ...string) { s.alter(append(s.shuffled(), s.attics...), statements...) }

func rename(from, to string) string { return "RENAME COLUMN " + from + " TO " + to }

func (s story) lifeOfAColumn() {
	types := [][2]string{{"INT", "BIGINT"}, {"VARCHAR(8)", "VARCHAR(50)"}, {"INT DEFAULT 7", "BIGINT DEFAULT 7"}}[s.rng.IntN(3)]
	s.roll("ADD COLUMN " + s.c + " " + types[0])
	s.roll("MODIFY " + s.c + " " + types[1])
	s.roll("ADD INDEX (" + s.c + ")")
	s.check()
	s.roll(rename(s.c, s.c+"x"))
	s.check()
	s.roll("DROP INDEX " + s.c)
	s.roll("DROP COLUMN " + s.c + "x")
}

func (s story) swap() {
	a, b, spare := s.c+"a", s.c+"b", s.c+"t"
	s.roll("ADD COLUMN " + a + " INT, ADD COLUMN " + b + " INT")
	s.check()
	if s.flip() {
		s.roll(rename(a, b) + ", " + rename(b, a))
	} else {
		s.roll(rename(a, spare), rename(b, a), rename(spare, b))
	}
	s.check()
	s.roll("DROP COLUMN " + a + ", DROP COLUMN " + b)
}

// reshard creates a shard from the old definition in the middle of a rollout, and then drops another.
func (s story) reshard() {
	add, order := "ADD COLUMN "+s.c+" INT", s.shuffled()
	s.check()
	s.alter(order[:2], add)
	leaving := order[s.rng.IntN(len(order))]
	arriving := s.addShard(leaving.source)
	arriving.source.define(arriving.Table, "CREATE TABLE "+arriving.String()+" "+s.definition)
	s.alter(slices.Concat(order[2:], []*shard{arriving}, s.attics), add)

	s.retire(leaving)
	s.check()
	s.roll("DROP COLUMN " + s.c)
}

// split copies rows to a new shard on any source. Both shards change them before the old one deletes its own.
func (s story) split() {
	old := s.shuffled()[0]
	arriving := s.addShard(s.shuffled()[0].source)
	arriving.source.define(arriving.Table, "CREATE TABLE "+arriving.String()+" "+s.definition)
	// No other change touches these keys.
	first := old.base + keySpacing/2 + 20*s.next()
	var rows []string
	for key := first; key < first+20; key++ {
		rows = append(rows, old.row(key, key, s.rows))
	}
	moved := fmt.Sprintf(" WHERE id BETWEEN %d AND %d", first, first+19)
	for _, both := range []*shard{old, arriving} {
		both.source.transact("INSERT INTO " + both.String() + " VALUES " + strings.Join(rows, ", "))
		s.write(s.rows)
	}
	arriving.source.transact("UPDATE " + arriving.String() + " SET v = 'new'" + moved)
	old.source.transact("UPDATE " + old.String() + " SET v = 'stale'" + moved)
	s.write(s.rows)
	old.source.transact("DELETE FROM " + old.String() + moved)
	s.check()
	s.retire(arriving)
	s.check()
}

// retire drops a shard, whose rows stay in the target.
func (s story) retire(leaving *shard) {
	leaving.source.transact(fmt.Sprintf("INSERT INTO %s SELECT * FROM %s", s.attics[leaving.source.number].Table, leaving.Table))
	leaving.source.define(leaving.Table, "DROP TABLE "+leaving.String())
	s.shards = slices.DeleteFunc(s.shards, func(other *shard) bool { return other == leaving })
}

// copyIn renames a table with rows into the task, where only a copy can bring those to the target.
func (s story) copyIn() {
	s.check()
	arriving := s.addShard(s.shuffled()[0].source)
	outside := &shard{Table: arriving.DB.Table("attic", arriving.Name), source: arriving.source, base: arriving.base}
	outside.source.define(outside.Table, "CREATE TABLE "+outside.String()+" "+s.definition)
	for key := range int64(keysPerShard / 2) {
		outside.source.transact(fmt.Sprintf("INSERT INTO %s VALUES %s", outside.Table, outside.row(outside.base+key, outside.base+key, s.rows)))
	}
	outside.source.define(outside.Table, "RENAME TABLE "+outside.String()+" TO "+arriving.String())
	s.check()
	s.retire(arriving)
	s.check()
}

// resync takes a row from the target, and has it brought back while all shards are written.
func (s story) resync() {
	robbed := s.shuffled()[0]
	// No other change touches this key, so only the resync can bring its row back.
	key := robbed.base + keysPerShard + 9
	robbed.source.transact(fmt.Sprintf("INSERT INTO %s VALUES %s", robbed.Table, robbed.row(key, key, s.rows)))
	s.check()
	s.await("a row to be taken from the target", nil, func() error {
		_, err := s.target.DB.SQL.ExecContext(s.w.ctx, "DELETE FROM "+s.target.String()+" WHERE id = ?", key)
		return err
	})
	s.await("the resync to be taken", s.rows, func() error { return s.w.dmctl("resync", taskName, s.target.Database, s.target.Name).Err() })
	s.check()
	robbed.source.transact(fmt.Sprintf("DELETE FROM %s WHERE id = %d", robbed.Table, key))
}

// conflict adds a column, has so many shards rename it each in its own way, and waits until they are held.
func (s story) conflict(count int) (held, others []*shard, names []string) {
	s.roll("ADD COLUMN " + s.c + " VARCHAR(12)")
	s.check()
	order := s.shuffled()
	for i := range count {
		names = append(names, fmt.Sprint(s.c, "x", i))
		s.alter(order[i:i+1], rename(s.c, names[i]))
	}
	s.await("the renames to be held", s.rows, func() error {
		var list struct{ Locks []harness.Lock }
		reply := s.w.dmctl("shard-ddl-lock", taskName)
		if err := cmp.Or(reply.Err(), reply.Decode(&list)); err != nil {
			return err
		}
		found := 0
		for _, lock := range list.Locks {
			for _, h := range lock.Held {
				if lock.ID == harness.LockID(taskName, s.target) && strings.Contains(strings.Join(h.DDLs, ""), s.c+"x") {
					found++
				}
			}
		}
		if found != count {
			return fmt.Errorf("%d of %d are held in %s", found, count, reply)
		}
		return nil
	})
	return order[:count], order[count:], names
}

// unlock repeats the command until it is answered, as an operator would after a lost reply.
func (s story) unlock(flags ...string) {
	s.await("the unlock", s.rows, func() error {
		return s.w.dmctl(append([]string{"shard-ddl-lock", "unlock", harness.LockID(taskName, s.target)}, flags...)...).Err()
	})
	s.w.note("%s unlocked with %v", s.target.Name, flags)
}

func naming(s *shard, action string) []string {
	return []string{"--action", action, "-s", s.source.ID, "-d", s.Database, "-t", s.Name}
}

func (s story) heal() {
	held, others, names := s.conflict(2)
	last := s.c
	if s.flip() {
		s.alter(held[:1], rename(names[0], s.c))
		s.alter(held[1:], rename(names[1], s.c))
	} else {
		last = names[0]
		s.alter(held[1:], rename(names[1], last))
		s.alter(slices.Concat(others, s.attics), rename(s.c, last))
	}
	s.check()
	s.roll("DROP COLUMN " + last)
}

func (s story) skip() {
	held, _, names := s.conflict(1)
	s.unlock(naming(held[0], "skip")...)
	s.undoSkipped(held, names)
}

func (s story) forceRemove() {
	held, _, names := s.conflict(2)
	s.unlock("--force-remove")
	s.undoSkipped(held, names)
}

// undoSkipped checks that the renamed columns still feed the target's, and then gives them their name back.
func (s story) undoSkipped(held []*shard, names []string) {
	for i, skipped := range held {
		skipped.Supplies[s.c] = names[i]
	}
	s.check()
	for i, skipped := range held {
		s.alter(held[i:i+1], rename(names[i], s.c))
		clear(skipped.Supplies)
	}
	s.roll("DROP COLUMN " + s.c)
}

func (s story) exec() {
	held, others, names := s.conflict(1)
	s.unlock(naming(held[0], "exec")...)
	s.alter(s.attics, rename(s.c, names[0]))
	for _, other := range others {
		other.Supplies[names[0]] = s.c
	}
	s.check()
	s.alter(others, rename(s.c, names[0]))
	for _, other := range others {
		clear(other.Supplies)
	}
	s.roll("DROP COLUMN " + names[0])
}
