package store

import (
	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/shardmerge/dm/dm/internal/sql/schema"
)

// ResyncPrefix holds a Resync by task, source and ID, until the source's checkpoint has it.
const ResyncPrefix = OwnPrefix + "resync/"

// Resync asks a source's worker to make target tables equal to their shards.
type Resync struct {
	// Target is zero for all of them.
	Target      schema.Name `json:"target,omitzero"`
	DeleteExtra bool        `json:"delete-extra,omitempty"`
	KeepRetired bool        `json:"keep-retired,omitempty"`
	// Lacking is set if a worker asks, and not an operator.
	Lacking bool `json:"lacking,omitempty"`
	// Contested is set if another shard's change may have taken the rows away.
	Contested bool `json:"contested,omitempty"`
	// Gap is set if deletes have been passed over without a record.
	Gap bool `json:"gap,omitempty"`
	// SaveOnly asks for nothing but a checkpoint, by which another source's resync sees how far this one is.
	SaveOnly bool `json:"save-only,omitempty"`
}

// Put returns the write of the request.
func (r Resync) Put(task, source, id string) clientv3.Op {
	return PutJSON(Key(ResyncPrefix, task, source, id), r)
}
