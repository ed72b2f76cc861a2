package flow

import (
	"github.com/shardmerge/dm/dm/internal/sql/schema"
	"github.com/shardmerge/dm/dm/internal/target/checkpoint"
)

// maxProbes bounds the target's tables that are searched at once.
const maxProbes = 2

// dates deals with an upstream that copies a table's rows, and so may zero invalid dates without logging it.
// Few tables have any, and the target's still does if the shard did. So the shard counts as diverged and
// flows on while the target is searched, and is resynced only if one is found.
type dates struct {
	out    *outbox
	shards *shardSet
	// probes holds, by target, the divergences that the Probe under way decides.
	probes map[schema.Name]map[*shard]*checkpoint.Divergence
}

// suspect records that some dates of a shard, which had a schema until then, may have been zeroed at a position.
// Its earlier rows must have reached the target.
func (d *dates) suspect(s *shard, before *schema.Table, zeroed schema.InvalidDates, at string) {
	if s.Diverged != nil {
		zeroed |= s.Diverged.OnlyWith
	}
	columns := before.DateColumns()
	if zeroed == 0 || len(columns) == 0 {
		return
	}
	const reason = "the upstream may have copied the table's rows, which zeroes invalid dates without logging it"
	switch {
	case s.Diverged != nil && s.Diverged.OnlyWith == 0 && !s.Diverged.Resynced:
		// The resync that is due covers it.
	case s.Diverged != nil && s.Diverged.OnlyWith == 0, len(s.Table.DateColumns()) < len(columns):
		// A search would end the other divergence, or miss what is no longer a date.
		d.shards.diverge(s, reason, at)
	default:
		s.Diverged = &checkpoint.Divergence{Reason: reason, Position: at, Since: d.out.now.UTC(), OnlyWith: zeroed}
		d.shards.amend(s)
	}
}

// probe has a target searched on behalf of all its suspected shards, unless that has to wait for another search.
func (d *dates) probe(target schema.Name) {
	if d.probes[target] != nil || len(d.probes) >= maxProbes {
		return
	}
	effect, decides := Probe{Target: target}, map[*shard]*checkpoint.Divergence{}
	for _, s := range d.shards.byName {
		if s.target == target && s.Diverged != nil && s.Diverged.OnlyWith != 0 {
			effect.Dates, decides[s] = effect.Dates|s.Diverged.OnlyWith, s.Diverged
		}
	}
	d.probes[target] = decides
	d.out.emit(effect)
}

func (d *dates) probed(in Probed) {
	for s, divergence := range d.probes[in.Target] {
		switch {
		case s.Diverged != divergence:
		case in.Found:
			d.shards.diverge(s, divergence.Reason, divergence.Position)
		default:
			s.Diverged = nil
			d.shards.amend(s)
		}
	}
	delete(d.probes, in.Target)
	d.shards.changes++
}
