package binlog

import (
	"encoding/binary"
	"fmt"
	"hash/crc32"
	"time"

	"github.com/klauspost/compress/zstd"
	"go.uber.org/zap"

	"github.com/shardmerge/dm/dm/internal/base/dmerr"
	"github.com/shardmerge/dm/dm/internal/source/binlog/gtid"
	"github.com/shardmerge/dm/dm/internal/source/binlog/image"
	"github.com/shardmerge/dm/dm/internal/source/binlog/wire"
	"github.com/shardmerge/dm/dm/internal/sql/schema"
)

// reader turns the events of a dump into those of a stream. It does no I/O of its own.
type reader struct {
	emit   func(Event) error
	server image.Server
	log    *zap.Logger
	// wanted is nil in a scan, which emits only boundaries and objects to no content.
	wanted   func(schema.Name) bool
	toUTF8   func(text, charset string) (string, error)
	engine   func(schema.Name) (string, error)
	history  history
	findZone func(name string, at uint32) (*time.Location, error)
	// These, if set, see each file's start, each transaction's start and the set that opens each file.
	onFormat  func() error
	onBegin   func(id gtid.ID, when uint32) error
	onFileSet func(set *gtid.Set, when uint32) error
	tracking  bool
	// done holds transactions to pass over. It may be nil.
	done *gtid.Set

	// at is the last boundary, and point its Point.
	at    Location
	point Point
	// start and end are the offsets of the current event.
	start, end  uint64
	checksummed bool
	txn         transaction
	tables      map[uint64]*mappedTable
	encodings   map[string]*mappedTable
	unzstd      *zstd.Decoder

	// prepared holds the undecided XA transactions that the reader knows of, by id.
	prepared      map[string]*prepared
	preparedBytes int
	// rereading has an XA transaction's rows emitted where they are.
	rereading bool
}

func newReader(from Location, emit func(Event) error) *reader {
	return &reader{
		emit: emit, log: zap.NewNop(), at: from, point: from.Point(), end: uint64(dumpOffset(from)),
		tables: map[uint64]*mappedTable{}, encodings: map[string]*mappedTable{}, prepared: map[string]*prepared{},
	}
}

func (r *reader) close() {
	if r.unzstd != nil {
		r.unzstd.Close()
	}
}

// feed takes one event as the server sent it. It keeps no reference to it.
func (r *reader) feed(event []byte) error {
	if len(event) < headerSize {
		return r.damaged()
	}
	h, body := parseHeader(event), event[headerSize:]
	switch {
	case h.kind == typeHeartbeat || h.kind == typeHeartbeatV2:
		return nil
	case h.kind == typeFormat:
		if err := r.format(h, body); err != nil {
			return err
		}
	case r.checksummed:
		if len(body) < checksumSize {
			return r.damaged()
		}
		covered := len(event) - checksumSize
		// MariaDB alters an encryption event as it sends it.
		if crc32.ChecksumIEEE(event[:covered]) != binary.LittleEndian.Uint32(event[covered:]) && h.kind != typeEncryption {
			r.start = r.end
			return r.damaged()
		}
		body = event[headerSize:covered]
	}
	if h.kind == typeRotate {
		return r.rotate(h, body)
	}
	// A dump from the middle of a file repeats the file's first events, with no offset.
	if h.flags&flagMadeUp != 0 || h.end == 0 && (h.kind == typeFormat || h.kind == typeEncryption) {
		return nil
	}
	if h.end == 0 {
		r.end += uint64(h.size)
	} else {
		r.end += uint64(h.end - uint32(r.end)) // modulo 2^32, since the header's offset wraps
	}
	if r.start = r.end - uint64(h.size); r.end <= r.at.Offset {
		return nil
	}
	return r.handle(h, body)
}

// format reads the event that opens a file, which a dump from the middle of it sends too.
func (r *reader) format(h header, body []byte) error {
	if r.at.Created != 0 && r.at.Created != h.time {
		return dmerr.Binlog.New("%s is not the file that the position %s was taken from: that one was begun at %s, and this one at %s. "+
			"The source's binlog was reset, or another server has its address", r.at.File, r.at, clock(r.at.Created), clock(h.time)).
			Fix("The changes in between are gone. To get them, %s", copyAgain)
	}
	r.at.Created = h.time
	const versionAt, versionSize = 2, 50
	if len(body) > versionAt+versionSize {
		release := &r.server.Release
		_, _ = fmt.Sscanf(string(body[versionAt:][:versionSize]), "%d.%d.%d", &release[0], &release[1], &release[2])
	}
	r.checksummed = announcesChecksums(body)
	if r.onFormat != nil {
		return r.onFormat()
	}
	return nil
}

// announcesChecksums reads the event that opens a file. It ends in the checksum algorithm, and room
// for a checksum even if there is none.
func announcesChecksums(body []byte) bool {
	return len(body) > checksumSize && body[len(body)-checksumSize-1] == 1
}

func clock(unix uint32) string { return time.Unix(int64(unix), 0).UTC().Format(time.RFC3339) }

// rotate follows both the event that ends a file and the one that the server makes up to name the
// file it is about to send. After a crash there is only the second.
func (r *reader) rotate(h header, body []byte) error {
	c := wire.Cursor{Rest: string(body)}
	offset, file := c.Uint(8), c.Rest
	switch {
	case c.Short:
		return r.damaged()
	case file == r.at.File:
		return nil
	case r.txn.open:
		return r.unfinished()
	}
	r.start, r.end = r.end, r.end+uint64(h.size)
	next := r.at
	next.File, next.Offset, next.Created = file, offset, 0
	err := r.advance(next, 0)
	r.end = offset
	r.forgetTables()
	return err
}

// handle acts on an event of the file, or on one from inside a compressed transaction.
func (r *reader) handle(h header, body []byte) error {
	switch h.kind {
	case typeGTID, typeTaggedGTID, typeAnonymous, typeMariaGTID:
		return r.begin(h, body)
	case typePreviousGTIDs, typeMariaGTIDList:
		return r.fileSet(h, body)
	case typeIncident:
		if r.wanted != nil {
			return dmerr.Binlog.New("the source recorded an incident at (%s, %d): changes were made that its binlog lacks", r.at.File, r.start).
				Fix("To get them, %s", copyAgain)
		}
		return r.commit(h)
	case typeFormat, typeStop, typeCheckpoint, typeEncryption, typeIgnorable:
		return r.pass(h)
	}
	if !r.txn.open && h.flags&flagIgnorable == 0 {
		return insideTransaction(r.at, "the GTID or Anonymous_Gtid event before it, as SHOW BINLOG EVENTS lists them")
	}
	if format, ok := h.rowsFormat(); ok {
		return r.rows(h, format, body)
	}
	switch h.kind {
	case typeTableMap:
		return r.mapTable(body)
	case typeQuery, typeDeflatedQuery, typeLoadQuery:
		return r.statement(h, body)
	case typeCommit:
		return r.commit(h)
	case typeXAPrepare:
		return r.prepare(h, body)
	case typePayload:
		return r.payload(body)
	case typeIntvar, typeRand, typeUserVar, typeBeginLoad, typeAppendBlock, typeDeleteFile,
		typeRowsQuery, typeAnnotation, typeContext, typeViewChange:
		return nil
	}
	if h.flags&flagIgnorable != 0 {
		return r.pass(h)
	}
	return dmerr.Binlog.New("the event at (%s, %d) has type %d, which is not supported", r.at.File, r.start, h.kind).
		Fix("Replicate from MySQL 5.7 to 9, or from MariaDB 10.")
}

func (r *reader) fileSet(h header, body []byte) error {
	read := gtid.ReadPrevious
	if h.kind == typeMariaGTIDList {
		read = gtid.ReadList
	}
	c := wire.Cursor{Rest: string(body)}
	set := read(&c)
	if c.Short {
		return r.damaged()
	}
	if r.tracking {
		r.at.gtids = r.at.gtids.Merged(set)
	}
	if r.onFileSet != nil {
		if err := r.onFileSet(set, h.time); err != nil {
			return err
		}
	}
	return r.pass(h)
}

// pass steps over an event that means nothing to a consumer.
func (r *reader) pass(h header) error {
	if r.txn.open {
		return nil
	}
	next := r.at
	next.Offset = r.end
	return r.advance(next, h.time)
}

// advance emits a boundary.
func (r *reader) advance(next Location, when uint32) error {
	if r.point.Txn = next.Offset; next.File != r.at.File {
		r.point = next.Point()
	}
	e := Event{Point: r.point, Txn: r.at, Start: r.start, End: r.end, Time: when, Next: &next}
	r.at = next
	return r.emit(e)
}

func (r *reader) damaged() error {
	return dmerr.Binlog.New("the binlog event at (%s, %d) is damaged", r.at.File, r.start).
		Fix("Check the position against SHOW BINLOG EVENTS, and the file with mysqlbinlog. If it is damaged on the source, %s", copyAgain)
}

func insideTransaction(at Location, start string) error {
	return dmerr.Binlog.New("the binlog position %s is not the start of a transaction", at).
		Fix("In the task's meta, set binlog-pos to %s.", start)
}
