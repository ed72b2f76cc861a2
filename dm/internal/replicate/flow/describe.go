package flow

import "github.com/shardmerge/dm/dm/internal/sql/schema"

// Describe says where one shard stands. Unless it is stopped, only Name and State are set.
func (f *Flow) Describe(name schema.Name) Stopped {
	switch s := f.shards.byName[name]; {
	case s == nil:
		return Stopped{Name: name, State: Flowing}
	case s.stop() == nil:
		return Stopped{Name: name, State: s.stateName()}
	default:
		return describeStop(s)
	}
}
