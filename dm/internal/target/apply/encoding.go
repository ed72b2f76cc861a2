package apply

import (
	"cmp"
	"encoding/binary"
	"slices"

	"github.com/shardmerge/dm/dm/internal/source/binlog"
	"github.com/shardmerge/dm/dm/internal/source/binlog/gtid"
	"github.com/shardmerge/dm/dm/internal/sql/schema"
)

// A blob of marks is a run of groups, so blobs can be joined. A group is a shard's database and
// table, each after its length, then a count and that many points. A point is a byte with a bit for
// each of its five fields that differs from the point before, then those differences as varints.
//
// A group with no database names the GTIDs of those points' transactions. Its table is their origin,
// and each point has a transaction's number in place of event and row.

type fields [5]uint64

func fieldsOf(p binlog.Point) fields {
	return fields{uint64(p.Era), uint64(p.File), p.Txn, uint64(p.Event), uint64(p.Row)}
}

func (f fields) point() binlog.Point {
	return binlog.Point{Era: uint32(f[0]), File: uint32(f[1]), Txn: f[2], Event: uint32(f[3]), Row: uint32(f[4])}
}

// encodeMarks returns the blob for the items, which it reorders.
func encodeMarks(items []*item) []byte {
	slices.SortFunc(items, func(a, b *item) int { return cmp.Compare(a.index, b.index) })
	var blob []byte
	points := make([]binlog.Point, 0, len(items))
	for _, own := range groupBy(items, func(it *item) *Plan { return it.Plan }) {
		for _, it := range own {
			points = append(points, it.At)
		}
		blob, points = appendGroup(blob, own[0].Plan.table.Shard, points), points[:0]
	}
	transactions := map[string][]binlog.Point{}
	for i, it := range items {
		if id := it.GTID; id.Origin != "" && (i == 0 || items[i-1].GTID != id) {
			start := it.At
			start.Event, start.Row = uint32(id.Number>>32), uint32(id.Number)
			transactions[id.Origin] = append(transactions[id.Origin], start)
		}
	}
	for origin, starts := range transactions {
		blob = appendGroup(blob, schema.Name{Table: origin}, starts)
	}
	return blob
}

func appendGroup(blob []byte, shard schema.Name, points []binlog.Point) []byte {
	for _, name := range []string{shard.Schema, shard.Table} {
		blob = append(binary.AppendUvarint(blob, uint64(len(name))), name...)
	}
	blob = binary.AppendUvarint(blob, uint64(len(points)))
	var last fields
	for _, point := range points {
		mask, next := len(blob), fieldsOf(point)
		blob = append(blob, 0)
		for i := range next {
			if next[i] != last[i] {
				blob[mask] |= 1 << i
				blob = binary.AppendVarint(blob, int64(next[i]-last[i]))
			}
		}
		last = next
	}
	return blob
}

// sortMarks tells the groups of transactions from those of shards.
func sortMarks(groups map[schema.Name][]binlog.Point) Marks {
	marks := Marks{Rows: groups, GTIDs: map[binlog.Point]gtid.ID{}}
	for name, points := range groups {
		if name.Schema != "" {
			continue
		}
		for _, p := range points {
			marks.GTIDs[p.Start()] = gtid.ID{Origin: name.Table, Number: uint64(p.Event)<<32 | uint64(p.Row)}
		}
		delete(groups, name)
	}
	return marks
}

// decodeMarks adds a blob's points to those of their shards, and reports whether it was well formed.
func decodeMarks(blob []byte, points map[schema.Name][]binlog.Point) bool {
	// Each thing that a length counts takes a byte at least.
	length := func() (int, bool) {
		n, size := binary.Uvarint(blob)
		if size <= 0 || n > uint64(len(blob)-size) {
			return 0, false
		}
		blob = blob[size:]
		return int(n), true
	}
	for len(blob) > 0 {
		var shard schema.Name
		for _, name := range []*string{&shard.Schema, &shard.Table} {
			n, ok := length()
			if !ok {
				return false
			}
			*name, blob = string(blob[:n]), blob[n:]
		}
		count, ok := length()
		if !ok {
			return false
		}
		var last fields
		for range count {
			if len(blob) == 0 || blob[0]>>len(last) != 0 {
				return false
			}
			mask := blob[0]
			blob = blob[1:]
			for i := range last {
				if mask&(1<<i) == 0 {
					continue
				}
				delta, size := binary.Varint(blob)
				if size <= 0 {
					return false
				}
				last[i] += uint64(delta)
				blob = blob[size:]
			}
			points[shard] = append(points[shard], last.point())
		}
	}
	return true
}
