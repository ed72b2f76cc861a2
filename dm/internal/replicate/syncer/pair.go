package syncer

import (
	"cmp"

	"github.com/shardmerge/dm/dm/internal/base/dmerr"
	"github.com/shardmerge/dm/dm/internal/sql/schema"
)

// together makes a statement about two tables one step of both: it acts when both have reached it,
// and if either has to wait, the other waits with it. A table that is not replicated is nil to act.
func (r *run) together(rd *reader, st statement, first, second schema.Name, act func(first, second *shard) error) error {
	var pair [2]*shard
	var reached, missing []*shard
	for i, name := range []schema.Name{first, second} {
		if !r.replicates(name) {
			continue
		}
		s, err := r.concerned(rd, name)
		if err != nil {
			return err
		}
		if pair[i] = s; s == nil {
			continue
		}
		ok, err := r.reach(rd, s, st)
		switch cursor := r.cursorOf(s); {
		case err != nil:
			return err
		case ok:
			reached = append(reached, s)
		case cursor != nil && !st.cursor.Next.Before(cursor.Next):
			missing = append(missing, s)
		}
	}
	switch {
	case len(reached) == 0:
		return nil
	case len(missing) > 0:
		r.follow(reached[0], missing[0], st)
		return nil
	}
	err := act(pair[0], pair[1])
	for i, s := range reached {
		if other := reached[len(reached)-1-i]; s.stop == nil && other.stop != nil {
			r.follow(s, other, st)
		}
	}
	return err
}

// follow keeps a shard at a statement until another shard, which the statement also names, is there.
func (r *run) follow(s, leader *shard, st statement) {
	if leader.stop == nil {
		r.rewind(s, st.cursor)
		return
	}
	r.followers++
	r.halt(s, &stop{place: st.place, text: st.texts(), follows: leader})
}

// exchange swaps a partition's rows with a table's. The binlog does not hold those rows, so the
// target can follow only if it has both tables, each to itself.
func (r *run) exchange(partitioned, plain *shard, st statement) error {
	if partitioned != nil && plain != nil && partitioned.target == plain.target {
		return nil
	}
	s := cmp.Or(partitioned, plain)
	if r.filtered(s.name, st) || r.Rules.Ignores(s.name, st.Clauses[0].Events(s.Table), st.event.Query.SQL) {
		return nil
	}
	apart := partitioned != nil && plain != nil
	for _, one := range []*shard{partitioned, plain} {
		if !apart {
			break
		}
		alone, known, err := r.alone(one, st.place, st.texts())
		if err != nil || !known {
			return err
		}
		apart = alone
	}
	if apart {
		return r.alterTable(partitioned, st, st.Statement)
	}
	r.block(s, st.place, st.texts(), dmerr.Unsupported.New("EXCHANGE PARTITION moves rows into or out of %s, and one of the two tables is merged or not replicated", s.name).
		Fix("Move those rows on the target by hand, and go on with `binlog skip`."))
	return nil
}
