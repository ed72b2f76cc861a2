package flow

import (
	"fmt"
	"hash/crc32"
	"strconv"
	"strings"

	"github.com/shardmerge/dm/dm/internal/base/dmerr"
	"github.com/shardmerge/dm/dm/internal/source/binlog"
	"github.com/shardmerge/dm/dm/internal/target/checkpoint"
)

// place is one statement or row event of the binlog.
type place struct {
	cursor checkpoint.Cursor
	// at is the position as operators see it, with a suffix if the event holds several statements.
	at   string
	time uint32
	// repair is the operator's change to the event, if any.
	repair checkpoint.Repair
}

func cursorAt(event *binlog.Event, index uint32) checkpoint.Cursor {
	cursor := checkpoint.Cursor{From: event.Txn, Next: event.Point, Within: event.GTID}
	cursor.Next.Row = index
	return cursor
}

func placeOf(event *binlog.Event, index uint32) place {
	return place{cursor: cursorAt(event, index), at: position(event.Txn.File, event.Start), time: event.Time}
}

// repaired returns the place as an operator's repair leaves it. Other SQL there is another
// occurrence, to which no earlier answer applies.
func (p place) repaired(repair checkpoint.Repair) place {
	p.repair = repair
	if len(repair.SQL) > 0 && p.cursor.Next.Row >= repair.From {
		p.at += fmt.Sprintf("+r%08x", crc32.ChecksumIEEE([]byte(strings.Join(repair.SQL, ";"))))
	}
	return p
}

// skipped reports a `binlog skip`: schemas still follow the statement, the target does not.
func (p place) skipped() bool {
	return p.repair.Kind == checkpoint.Skip || p.repair.Kind == checkpoint.SkipRest
}

// journalID names what is run on the target for a place, and is a stored format. A repair makes it
// something else. With GTIDs it holds no position, so that it is the same after the source has failed over.
func (p place) journalID(gtid bool, what ...any) string {
	next := p.cursor.Next
	txn := fmt.Sprint(next.Era, next.File, next.Txn)
	if gtid {
		txn = p.cursor.From.GTID()
	}
	return fmt.Sprintf("%s %d %d %v %v", txn, next.Event, next.Row, what, p.repair)
}

func position(file string, offset uint64) string { return file + ":" + strconv.FormatUint(offset, 10) }

// eventOf drops the suffix that tells apart the statements of one event.
func eventOf(at string) string {
	colon := strings.LastIndexByte(at, ':')
	offset, _, _ := strings.Cut(at[colon+1:], "+")
	return at[:colon+1] + offset
}

func parsePosition(at string) (binlog.Location, error) {
	colon := strings.LastIndexByte(at, ':')
	offset, err := strconv.ParseUint(at[colon+1:], 10, 64)
	if err != nil || colon <= 0 {
		return binlog.Location{}, dmerr.BadRequest.New("%q is not a binlog position", at).Fix("Write it as file:offset, as query-status shows it.")
	}
	return binlog.NewLocation(0, at[:colon], offset, ""), nil
}

func isBefore(at string, floor binlog.Location) bool {
	location, err := parsePosition(at)
	location.Era = floor.Era
	return err == nil && location.Point().Before(floor.Point())
}
