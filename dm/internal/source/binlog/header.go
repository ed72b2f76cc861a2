package binlog

import "encoding/binary"

// Event types. Those from 160 are MariaDB's.
const (
	typeQuery          = 2
	typeStop           = 3
	typeRotate         = 4
	typeIntvar         = 5
	typeAppendBlock    = 9
	typeDeleteFile     = 11
	typeRand           = 13
	typeUserVar        = 14
	typeFormat         = 15
	typeCommit         = 16
	typeBeginLoad      = 17
	typeLoadQuery      = 18
	typeTableMap       = 19
	typeRowsV1         = 23 // insert, update and delete follow one another, as in Kind
	typeIncident       = 26
	typeHeartbeat      = 27
	typeIgnorable      = 28
	typeRowsQuery      = 29
	typeRowsV2         = 30
	typeGTID           = 33
	typeAnonymous      = 34
	typePreviousGTIDs  = 35
	typeContext        = 36
	typeViewChange     = 37
	typeXAPrepare      = 38
	typePartialUpdate  = 39
	typePayload        = 40
	typeHeartbeatV2    = 41
	typeTaggedGTID     = 42
	typeAnnotation     = 160
	typeCheckpoint     = 161
	typeMariaGTID      = 162
	typeMariaGTIDList  = 163
	typeEncryption     = 164
	typeDeflatedQuery  = 165
	typeDeflatedRowsV1 = 166
	typeDeflatedRowsV2 = 169
)

// Flags of an event.
const (
	flagMadeUp    = 0x20
	flagIgnorable = 0x80
)

const (
	headerSize   = 19
	checksumSize = 4
	tableIDSize  = 6
)

// header opens every event.
type header struct {
	time   uint32
	kind   byte
	server uint32
	size   uint32
	// end is the low 32 bits of the offset after the event, or 0.
	end   uint32
	flags uint16
}

// parseHeader reads the first headerSize bytes of an event.
func parseHeader(b []byte) header {
	le := binary.LittleEndian
	return header{le.Uint32(b), b[4], le.Uint32(b[5:]), le.Uint32(b[9:]), le.Uint32(b[13:]), le.Uint16(b[17:])}
}

// rowsFormat describes the type of a row event.
type rowsFormat struct {
	kind     Kind
	extended bool // it has a block of extra data
	deflated bool
	partial  bool
}

func (h header) rowsFormat() (rowsFormat, bool) {
	among := func(first byte) bool { return h.kind >= first && h.kind <= first+byte(Delete) }
	switch {
	case among(typeRowsV2):
		return rowsFormat{kind: Kind(h.kind - typeRowsV2), extended: true}, true
	case among(typeRowsV1):
		return rowsFormat{kind: Kind(h.kind - typeRowsV1)}, true
	case among(typeDeflatedRowsV1):
		return rowsFormat{kind: Kind(h.kind - typeDeflatedRowsV1), deflated: true}, true
	case among(typeDeflatedRowsV2):
		return rowsFormat{kind: Kind(h.kind - typeDeflatedRowsV2), extended: true, deflated: true}, true
	}
	return rowsFormat{kind: Update, extended: true, partial: true}, h.kind == typePartialUpdate
}
