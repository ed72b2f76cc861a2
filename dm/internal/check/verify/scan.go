package verify

import (
	"context"
	"database/sql"
	"encoding/binary"
	"fmt"
	"hash/maphash"
	"strings"
	"sync"
	"unicode/utf8"

	"golang.org/x/sync/errgroup"

	"github.com/shardmerge/dm/dm/internal/db/shards"
	"github.com/shardmerge/dm/dm/internal/sql/schema"
)

// readers is the number of tables that are read at a time.
const readers = 8

// scanned is a row that has just been read. It is valid until the next.
type scanned struct {
	in *input
	// id is the hash of its key.
	id     uint64
	values [][]byte // canonical; nil for NULL
	hashes []uint64
	buffer []byte
}

// filter returns a WHERE clause for a table, or nothing.
type filter func(*input) string

func everything(*input) string { return "" }

// scan calls visit for each row that the filter selects, from several goroutines.
func (l *layout) scan(ctx context.Context, inputs []*input, where filter, visit func(*scanned)) error {
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(readers)
	for _, in := range inputs {
		group.Go(func() error {
			if err := l.scanOne(ctx, in, where(in), visit); err != nil {
				return in.failed(err)
			}
			return nil
		})
	}
	return group.Wait()
}

func (l *layout) scanOne(ctx context.Context, in *input, where string, visit func(*scanned)) error {
	rows, err := in.db.QueryContext(ctx, "SELECT "+in.selection+" FROM "+in.name.String()+where)
	if err != nil {
		return err
	}
	defer rows.Close()
	n := len(l.columns)
	row := scanned{in: in, values: make([][]byte, n), hashes: make([]uint64, n)}
	raw, into := make([]sql.RawBytes, n), make([]any, n)
	for i := range raw {
		into[i] = &raw[i]
	}
	for rows.Next() {
		if err := rows.Scan(into...); err != nil {
			return err
		}
		for i, value := range raw {
			switch {
			case value != nil:
				row.values[i] = canonical(l.columns[i].class, value)
				row.hashes[i] = hashValue(row.values[i])
			case in.own[i] == nil && in.from != nil:
				row.values[i], row.hashes[i] = nil, absent
			default:
				row.values[i], row.hashes[i] = nil, null
			}
		}
		row.buffer = row.buffer[:0]
		for _, i := range l.key {
			row.buffer = binary.LittleEndian.AppendUint64(row.buffer, row.hashes[i])
		}
		row.id = maphash.Bytes(seed, row.buffer)
		visit(&row)
	}
	return rows.Err()
}

// checksum is the same for a shard's row and for the target's, if the columns that the shard lacks
// hold their default.
func (l *layout) checksum(row *scanned) uint64 {
	row.buffer = row.buffer[:0]
	for i, hash := range row.hashes {
		if hash == absent {
			hash = l.columns[i].filler
		}
		row.buffer = binary.LittleEndian.AppendUint64(row.buffer, hash)
	}
	return maphash.Bytes(seed, row.buffer)
}

// label names a row by its key, in bounded text.
func (l *layout) label(row *scanned) string {
	const columnsShown, runesShown = 8, 64
	var parts []string
	for _, i := range l.key[:min(len(l.key), columnsShown)] {
		value, text := row.values[i], ""
		switch class := l.columns[i].class; {
		case row.hashes[i] == null:
			text = "NULL"
		case class == shards.Integer || class == shards.Decimal || class == shards.Bit || class == shards.Float:
			text = strings.ToValidUTF8(fmt.Sprintf("%.*s", runesShown+2, value), "?")
		case class == shards.Bytes || !utf8.Valid(value):
			text = fmt.Sprintf("0x%.*x", runesShown/2, value)
		default:
			text = fmt.Sprintf("%.*q", runesShown, value)
		}
		parts = append(parts, schema.Quote(l.columns[i].name)+"="+text)
	}
	if len(l.key) > columnsShown {
		parts = append(parts, "…")
	}
	return "(" + strings.Join(parts, ", ") + ")"
}

// collect gathers, by key, the rows that the filter selects and keep accepts.
func (l *layout) collect(ctx context.Context, inputs []*input, where filter, keep func(id uint64) bool, into map[uint64]*group) error {
	var mu sync.Mutex
	return l.scan(ctx, inputs, where, func(row *scanned) {
		if !keep(row.id) {
			return
		}
		mu.Lock()
		defer mu.Unlock()
		g := into[row.id]
		if g == nil {
			g = &group{label: l.label(row)}
			if l.searchable {
				g.lead = string(row.values[l.key[0]])
			}
			into[row.id] = g
		}
		g.add(row)
	})
}
