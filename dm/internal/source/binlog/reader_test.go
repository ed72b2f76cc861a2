package binlog

import (
	"context"
	"encoding/binary"
	"encoding/json"
	"hash/crc32"
	"slices"
	"strings"
	"testing"

	"github.com/go-mysql-org/go-mysql/mysql"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/shardmerge/dm/dm/internal/base/dmerr"
	"github.com/shardmerge/dm/dm/internal/sql/row"
	"github.com/shardmerge/dm/dm/internal/sql/schema"
	_ "github.com/shardmerge/dm/internal/seeded"
)

// file builds the events of a binlog file that has checksums.
type file struct {
	end    uint64
	events [][]byte
}

func newFile() *file {
	f := &file{end: firstOffset}
	f.add(typeFormat, "\x01")
	return f
}

func (f *file) add(kind byte, body string) {
	le := binary.LittleEndian
	size := headerSize + len(body) + checksumSize
	f.end += uint64(size)
	event := le.AppendUint32([]byte{0, 0, 0, 0, kind, 1, 0, 0, 0}, uint32(size))
	event = append(append(le.AppendUint32(event, uint32(f.end)), 0, 0), body...)
	f.events = append(f.events, le.AppendUint32(event, crc32.ChecksumIEEE(event)))
}

func (f *file) begin(number uint64) {
	f.add(typeGTID, "\x00"+strings.Repeat("\xaa", 16)+string(binary.LittleEndian.AppendUint64(nil, number)))
	f.add(typeQuery, strings.Repeat("\x00", 14)+"BEGIN")
}

const tableOne = "\x01\x00\x00\x00\x00\x00"

// sampleRow is a row of sampleTable: the same four columns three times.
var sampleRow = "\x00\x00" + strings.Repeat("\x15\xcd\x5b\x07"+"\x0bhello world"+"\x80\x00\x04\xd2\x38"+"\x99\xb2\xba\x10\x83", 3)

func sampleTable() *schema.Table {
	types := []schema.Type{
		{Code: mysql.MYSQL_TYPE_LONG}, {Code: mysql.MYSQL_TYPE_VARCHAR, Length: 40},
		{Code: mysql.MYSQL_TYPE_NEWDECIMAL, Length: 10, Scale: 2}, {Code: mysql.MYSQL_TYPE_DATETIME},
	}
	table := &schema.Table{}
	for i, columnType := range slices.Repeat(types, 3) {
		table.Columns = append(table.Columns, schema.Column{Name: string(rune('a' + i)), Type: columnType})
	}
	return table
}

func (f *file) insert(rows int) { f.insertInto(tableOne, "t", rows) }

func (f *file) insertInto(id, letter string, rows int) {
	f.add(typeTableMap, id+"\x00\x00"+"\x01d\x00\x01"+letter+"\x00"+"\x0c"+strings.Repeat("\x03\x0f\xf6\x12", 3)+
		"\x0f"+strings.Repeat("\xa0\x00"+"\x0a\x02"+"\x00", 3)+"\x00\x00")
	f.add(typeRowsV2, id+"\x00\x00\x02\x00"+"\x0c\xff\xff"+strings.Repeat(sampleRow, rows))
}

func (f *file) commit() { f.add(typeCommit, strings.Repeat("\x00", 8)) }

func (f *file) feed(from uint64, wanted bool, emit func(Event) error) error {
	r := newReader(NewLocation(2, "bin.000007", from, ""), emit)
	r.tracking, r.wanted = true, func(schema.Name) bool { return wanted }
	for _, event := range f.events {
		if err := r.feed(event); err != nil {
			return err
		}
	}
	return nil
}

func (f *file) read(from uint64) (events []Event, err error) {
	err = f.feed(from, true, func(e Event) error { events = append(events, e); return nil })
	return events, err
}

func TestOffsetsPast4GiB(t *testing.T) {
	f := newFile()
	f.begin(1)
	f.insert(1)
	f.end += 3 << 30 // stands for that many bytes of rows
	f.insert(1)
	f.end += 3 << 30
	f.insert(1)
	f.commit()
	second := f.end
	f.begin(2)
	f.insert(1)
	f.commit()

	events, err := f.read(firstOffset)
	require.NoError(t, err)
	require.Len(t, events, 7)
	require.True(t, slices.IsSortedFunc(events, func(a, b Event) int { return a.Point.Compare(b.Point) }))
	require.Equal(t, Point{Era: 2, File: 7, Txn: second, Event: 1}, events[5].Point)
	require.Equal(t, f.end, events[6].Next.Offset)

	resumed, err := f.read(second)
	require.NoError(t, err)
	require.Len(t, resumed, 2)
	require.Equal(t, events[5].Point, resumed[0].Point)
}

func TestTablesAreKnownUnderChangingIDs(t *testing.T) {
	const tableTwo = "\x02\x00\x00\x00\x00\x00"
	f := newFile()
	f.begin(1)
	f.insertInto(tableOne, "a", 1)
	f.insertInto(tableTwo, "b", 1)
	f.insertInto(tableOne, "b", 1)
	f.insertInto(tableTwo, "a", 1)
	f.commit()
	events, err := f.read(firstOffset)
	require.NoError(t, err)
	for i, want := range []string{"a", "b", "b", "a"} {
		require.Equal(t, want, events[1+i].Rows.Table.Table)
	}
	require.Same(t, events[1].Rows.layout, events[4].Rows.layout)
}

func TestReaderStops(t *testing.T) {
	for want, build := range map[string]func(*file){
		"incident":            func(f *file) { f.add(typeIncident, "\x01\x00\x00") },
		"has no end":          func(f *file) { f.begin(1); f.insert(1); f.begin(2) },
		"not the start":       func(f *file) { f.insert(1) },
		"type 99":             func(f *file) { f.begin(1); f.add(99, "") },
		"(bin.000007, 28) is": func(f *file) { f.begin(1); f.events[1][headerSize]++ },
	} {
		f := newFile()
		build(f)
		_, err := f.read(firstOffset)
		require.ErrorContains(t, err, want)
		require.NotEmpty(t, dmerr.From(err).Remedy)
	}
}

// Without checksums, damage reaches the parsers. They must give whole rows or an error with a remedy.
func TestDamageNeverPanics(t *testing.T) {
	table := sampleTable()
	rapid.Check(t, func(t *rapid.T) {
		f := &file{end: firstOffset}
		f.begin(1)
		f.insert(2)
		f.commit()
		for i, event := range f.events {
			f.events[i] = event[:len(event)-checksumSize]
		}
		for range 3 {
			event := rapid.SampledFrom(f.events).Draw(t, "event")
			event[rapid.IntRange(headerSize, len(event)-1).Draw(t, "at")] = rapid.Byte().Draw(t, "byte")
		}
		err := f.feed(firstOffset, true, func(e Event) error {
			if e.Rows == nil {
				return nil
			}
			changes, err := e.Rows.Decode(table)
			for _, change := range changes {
				require.Len(t, change.After, len(table.Columns))
			}
			return err
		})
		if err != nil {
			require.NotEmpty(t, dmerr.From(err).Remedy)
		}
	})
}

func TestDecodeAllocatesPerEvent(t *testing.T) {
	f, table := newFile(), sampleTable()
	f.begin(1)
	f.insert(100)
	f.commit()
	events, err := f.read(firstOffset)
	require.NoError(t, err)
	var changes []row.Change
	allocations := testing.AllocsPerRun(5, func() { changes, err = events[1].Rows.Decode(table) })
	require.NoError(t, err)
	require.Len(t, changes, 100)
	require.Equal(t, slices.Repeat(row.Row{
		{Kind: row.Number, Text: "123456789"}, {Kind: row.Text, Text: "hello world"},
		{Kind: row.Number, Text: "1234.56"}, {Kind: row.Temporal, Text: "2024-02-29 01:02:03"},
	}, 3), changes[99].After)
	require.LessOrEqual(t, allocations, 10.0)
}

func TestQueueIsBoundedInBytes(t *testing.T) {
	st := &Stream{events: make(chan Event, queueEvents)}
	large := Event{Query: &Query{SQL: strings.Repeat("x", queueBytes/2)}}
	require.NoError(t, st.send(t.Context(), large))
	require.NoError(t, st.send(t.Context(), large))

	ended, cancel := context.WithCancel(t.Context())
	cancel()
	for range 20 {
		require.ErrorIs(t, st.send(ended, Event{}), context.Canceled)
	}
	<-st.Events()
	require.NoError(t, st.send(t.Context(), large))
}

func TestDecodingAheadChangesNoResult(t *testing.T) {
	f, table, renewed := newFile(), sampleTable(), sampleTable()
	renewed.Columns[1].Type = schema.Type{Code: mysql.MYSQL_TYPE_VARCHAR, Length: 160, Binary: true}
	f.begin(1)
	for range 8 {
		f.insert(2)
	}
	f.commit()
	events, err := f.read(firstOffset)
	require.NoError(t, err)
	first := events[1].Rows
	asRenewed, err := first.Decode(renewed)
	require.NoError(t, err)
	asBefore, err := first.Decode(table)
	require.NoError(t, err)
	require.NotEqual(t, asBefore, asRenewed)

	st, encoded := &Stream{events: make(chan Event, queueEvents)}, 0
	for _, e := range events[:9] {
		encoded += e.size()
		require.NoError(t, st.send(t.Context(), e))
	}
	require.EqualValues(t, encoded+4*2*asBefore[0].Size(), st.queuedBytes(), "half of the events are decoded, and counted")
	<-st.Events()
	for _, held := range events[1:9] {
		require.Nil(t, held.Rows.decoded)
		e := <-st.Events()
		for definition, want := range map[*schema.Table][]row.Change{table: asBefore, renewed: asRenewed} {
			got, err := e.Rows.Decode(definition)
			require.NoError(t, err)
			require.Equal(t, want, got)
		}
		_, err := e.Rows.Decode(&schema.Table{Columns: table.Columns[:3]})
		require.True(t, dmerr.SchemaMismatch.Has(err))
	}
}

func TestLocationJSON(t *testing.T) {
	f := newFile()
	for number := range uint64(2) {
		f.begin(number + 1)
		f.commit()
	}
	events, err := f.read(firstOffset)
	require.NoError(t, err)
	stored, err := json.Marshal(events[2].Next)
	require.NoError(t, err)
	const set = "aaaaaaaa-aaaa-aaaa-aaaa-aaaaaaaaaaaa:1-2"
	require.JSONEq(t, `{"era": 2, "file": "bin.000007", "offset": 270, "gtid": "`+set+`"}`, string(stored))
	var loaded Location
	require.NoError(t, json.Unmarshal(stored, &loaded))
	require.Equal(t, NewLocation(2, "bin.000007", 270, set), loaded)
}

// BenchmarkRead reads and decodes transactions of ten single-row statements on twelve columns.
func BenchmarkRead(b *testing.B) {
	const transactions, statements = 1000, 10
	f, table := newFile(), sampleTable()
	for number := range uint64(transactions) {
		f.begin(number + 1)
		for range statements {
			f.insert(1)
		}
		f.commit()
	}
	for name, wanted := range map[string]bool{"wanted": true, "unwanted": false} {
		b.Run(name, func(b *testing.B) {
			b.ReportAllocs()
			for b.Loop() {
				require.NoError(b, f.feed(firstOffset, wanted, func(e Event) (err error) {
					if e.Rows != nil {
						_, err = e.Rows.Decode(table)
					}
					return err
				}))
			}
			b.ReportMetric(float64(b.Elapsed().Nanoseconds())/float64(b.N*transactions*statements), "ns/row")
		})
	}
}
