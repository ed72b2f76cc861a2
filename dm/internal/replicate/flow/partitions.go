package flow

import (
	"strconv"

	"github.com/shardmerge/dm/dm/internal/sql/schema"
	"github.com/shardmerge/dm/dm/internal/target/partition"
)

// Partitions asks for a merged target to take the rows that a shard can hold after a statement.
type Partitions struct {
	Shard  schema.Name
	Layout *partition.Layout
}

// extendPartitions gives a shared target the partitions that the statements call for.
func (t turn) extendPartitions(step string, texts ...string) error {
	for i, text := range texts {
		layout, err := partition.Read(text)
		if err != nil {
			return err
		}
		if layout == nil {
			continue
		}
		q := t.question(execute)
		q.at, q.stop.text = q.at+" partitions "+step+" "+strconv.Itoa(i), []string{text}
		q.partitions = &Partitions{Shard: t.s.name, Layout: layout}
		if _, err := t.f.asker.ask(t.s, q); err != nil {
			return err
		}
	}
	return nil
}
