package binlog

import (
	"encoding/binary"
	"errors"
	"hash/crc32"
	"io"
	"slices"

	"github.com/shardmerge/dm/dm/internal/source/binlog/gtid"
	"github.com/shardmerge/dm/dm/internal/source/binlog/wire"
)

// Magic opens every binlog file.
const Magic = "\xfebin"

// ErrTorn says that the bytes at a place are not the whole event that belongs there.
var ErrTorn = errors.New("the event is torn or damaged")

// Piece is an event as it stands in a binlog file. Its bytes are valid until the next is read.
type Piece struct {
	File string
	// Offset is 0 for a file's first event when it is repeated to a reading that starts further on.
	Offset uint64
	// Bytes is nil for a sign of life.
	Bytes []byte
}

// Repeated returns a copy of a file's first event, in the form that a server repeats it in.
func (p Piece) Repeated() Piece {
	const endAt = 13
	event := slices.Clone(p.Bytes)
	binary.LittleEndian.PutUint32(event[endAt:], 0)
	return Piece{File: p.File, Bytes: event}
}

// Place is where the next event of a binlog starts. Unlike a Location it may be inside a transaction.
type Place struct {
	File   string
	Offset uint64
	// Created is as in Location.
	Created     uint32
	checksummed bool
}

// Start returns the place of a file's first event.
func Start(file string) Place { return Place{File: file, Offset: firstOffset} }

// FileNumber returns the number that ends a binlog file's name, or 0 if there is none.
func FileNumber(file string) uint32 { return fileNumber(file) }

// Pass moves past a piece, and after the one that ends a file to the next file.
func (p *Place) Pass(piece Piece) {
	if piece.File != p.File {
		p.turnTo(piece.File)
	}
	if piece.Bytes == nil {
		return
	}
	h := parseHeader(piece.Bytes)
	if h.kind == typeFormat {
		p.Created, p.checksummed = h.time, announcesChecksums(piece.Bytes[headerSize:])
	}
	if piece.Offset != 0 {
		p.Offset = piece.Offset + uint64(len(piece.Bytes))
	}
	if h.kind == typeRotate {
		p.turnTo(p.rotatesTo(piece.Bytes))
	}
}

func (p *Place) turnTo(file string) { p.File, p.Offset, p.Created = file, firstOffset, 0 }

const rotateOffsetSize = 8

func (p *Place) rotatesTo(event []byte) string {
	if p.checksummed {
		event = event[:len(event)-checksumSize]
	}
	return string(event[min(len(event), headerSize+rotateOffsetSize):])
}

// rotation makes up the event by which a server names the file that it is about to send.
func (p *Place) rotation(file string) []byte {
	const kindAt, sizeAt, flagsAt = 4, 9, 17
	le := binary.LittleEndian
	event := append(le.AppendUint64(make([]byte, headerSize), firstOffset), file...)
	event[kindAt] = typeRotate
	le.PutUint16(event[flagsAt:], flagMadeUp)
	if !p.checksummed {
		le.PutUint32(event[sizeAt:], uint32(len(event)))
		return event
	}
	le.PutUint32(event[sizeAt:], uint32(len(event)+checksumSize))
	return le.AppendUint32(event, crc32.ChecksumIEEE(event))
}

// fits reports whether an event is whole, and belongs at the place.
func (p *Place) fits(event []byte) bool {
	h, covered := parseHeader(event), len(event)-checksumSize
	switch {
	case int(h.size) != len(event), h.end != 0 && h.end != uint32(p.Offset)+h.size:
		return false
	case p.Offset == firstOffset:
		return h.kind == typeFormat
	case !p.checksummed || h.kind == typeEncryption:
		return true
	}
	return covered >= headerSize && crc32.ChecksumIEEE(event[:covered]) == binary.LittleEndian.Uint32(event[covered:])
}

// Read returns the event at the place, from a file that has room more bytes, and does not pass it.
// It reuses the buffer.
func (p *Place) Read(in io.Reader, room uint64, buffer *[]byte) (Piece, error) {
	if room < headerSize {
		return Piece{}, ErrTorn
	}
	if cap(*buffer) > keptBuffer {
		*buffer = nil
	}
	event := slices.Grow((*buffer)[:0], headerSize)[:headerSize]
	if _, err := io.ReadFull(in, event); err != nil {
		return Piece{}, err
	}
	size := uint64(parseHeader(event).size)
	if size < headerSize || size > min(room, wire.MaxEventSize) {
		return Piece{}, ErrTorn
	}
	event = slices.Grow(event, int(size)-headerSize)[:size]
	if _, err := io.ReadFull(in, event[headerSize:]); err != nil {
		return Piece{}, err
	}
	if *buffer = event; !p.fits(event) {
		return Piece{}, ErrTorn
	}
	return Piece{File: p.File, Offset: p.Offset, Bytes: event}, nil
}

// Begun returns a trail with the transactions that the piece begins, or names as earlier than its file.
func (p Piece) Begun(trail gtid.Trail) gtid.Trail {
	h := parseHeader(p.Bytes)
	body := func() *wire.Cursor { return &wire.Cursor{Rest: string(p.Bytes[headerSize:])} }
	switch h.kind {
	case typeGTID:
		return trail.With(gtid.ReadMySQL(body()))
	case typeTaggedGTID:
		return trail.With(gtid.ReadTagged(body()))
	case typeMariaGTID:
		return trail.With(gtid.ReadMariaDB(body(), h.server))
	case typePreviousGTIDs:
		return gtid.NewTrail(gtid.ReadPrevious(body()).String())
	case typeMariaGTIDList:
		return gtid.NewTrail(gtid.ReadList(body()).String())
	}
	return trail
}
