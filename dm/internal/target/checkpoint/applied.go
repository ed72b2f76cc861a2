package checkpoint

import (
	"cmp"
	"encoding/json"
	"maps"
	"slices"

	"github.com/shardmerge/dm/dm/internal/source/binlog"
	"github.com/shardmerge/dm/dm/internal/source/binlog/gtid"
)

// Transactions holds GTIDs by the points at which their transactions start.
type Transactions map[binlog.Point]gtid.ID

// storedTransactions has, by origin, each one's era, file, offset and number. It is terse because there may be thousands.
type storedTransactions map[string][][4]uint64

// MarshalJSON implements json.Marshaler.
func (t Transactions) MarshalJSON() ([]byte, error) {
	stored := storedTransactions{}
	for _, start := range slices.SortedFunc(maps.Keys(t), binlog.Point.Compare) {
		id := t[start]
		stored[id.Origin] = append(stored[id.Origin], [4]uint64{uint64(start.Era), uint64(start.File), start.Txn, id.Number})
	}
	return json.Marshal(stored)
}

// UnmarshalJSON implements json.Unmarshaler.
func (t *Transactions) UnmarshalJSON(data []byte) error {
	var stored storedTransactions
	if err := json.Unmarshal(data, &stored); err != nil {
		return err
	}
	*t = Transactions{}
	for origin, all := range stored {
		for _, one := range all {
			(*t)[binlog.Point{Era: uint32(one[0]), File: uint32(one[1]), Txn: one[2]}] = gtid.ID{Origin: origin, Number: one[3]}
		}
	}
	return nil
}

// SetApplied replaces Applied. The rows' GTIDs are those that the shard has, or else those in more.
func (s *Shard) SetApplied(rows []binlog.Point, more Transactions) {
	known := s.GTIDs
	s.Applied, s.GTIDs = rows, nil
	for _, row := range rows {
		if id := cmp.Or(known[row.Start()], more[row.Start()]); id.Origin != "" {
			if s.GTIDs == nil {
				s.GTIDs = Transactions{}
			}
			s.GTIDs[row.Start()] = id
		}
	}
}
