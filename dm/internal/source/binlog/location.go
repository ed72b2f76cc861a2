package binlog

import (
	"encoding/json"
	"fmt"
	"strconv"
	"strings"

	"github.com/shardmerge/dm/dm/internal/source/binlog/gtid"
)

// firstOffset is where a binlog file's first event starts, after the magic number.
const firstOffset = 4

// Location is a place between two transactions. Compare locations by their Points: == also sees how
// the GTID set was arrived at. Its JSON is a stored format.
type Location struct {
	Era    uint32
	File   string
	Offset uint64
	// Created is when the file was begun, in Unix seconds, or 0 if that is not known. It tells the
	// file from one of the same name after a reset of the binlog.
	Created uint32
	gtids   gtid.Trail
}

// NewLocation returns a location before which the transactions of gtids lie.
func NewLocation(era uint32, file string, offset uint64, gtids string) Location {
	return Location{Era: era, File: file, Offset: offset, gtids: gtid.NewTrail(gtids)}
}

// GTID returns the set of transactions before the location, or "" if it is empty or unknown.
func (l Location) GTID() string { return l.gtids.String() }

// Point returns the point that precedes every event of the transaction that starts here.
func (l Location) Point() Point {
	return Point{Era: l.Era, File: fileNumber(l.File), Txn: l.Offset}
}

// String returns the location as stock DM prints a position.
func (l Location) String() string { return fmt.Sprintf("(%s, %d)", l.File, l.Offset) }

// fileNumber returns the number that ends a binlog file's name, or 0 if there is none.
func fileNumber(file string) uint32 {
	n, err := strconv.ParseUint(file[strings.LastIndexByte(file, '.')+1:], 10, 32)
	if err != nil {
		return 0
	}
	return uint32(n)
}

type storedLocation struct {
	Era     uint32 `json:"era,omitempty"`
	File    string `json:"file"`
	Offset  uint64 `json:"offset"`
	GTID    string `json:"gtid,omitempty"`
	Created uint32 `json:"created,omitempty"`
}

// MarshalJSON implements json.Marshaler.
func (l Location) MarshalJSON() ([]byte, error) {
	return json.Marshal(storedLocation{l.Era, l.File, l.Offset, l.GTID(), l.Created})
}

// UnmarshalJSON implements json.Unmarshaler.
func (l *Location) UnmarshalJSON(data []byte) error {
	var stored storedLocation
	if err := json.Unmarshal(data, &stored); err != nil {
		return err
	}
	*l = NewLocation(stored.Era, stored.File, stored.Offset, stored.GTID)
	l.Created = stored.Created
	return nil
}
