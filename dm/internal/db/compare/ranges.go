package compare

import (
	"context"
	"database/sql"
	"encoding/binary"
	"fmt"
	"hash/maphash"
	"maps"
	"strings"
	"sync/atomic"

	"github.com/shardmerge/dm/dm/internal/db/shards"
)

// oversize is how many times its intended rows a range may hold in any table.
const oversize = 4

// Range is a stretch of the key that has been compared.
type Range struct {
	// UpTo is where the next one starts. It is nil for the last.
	UpTo Key
	// TargetRows counts the target's rows in it.
	TargetRows int64
	// Rows counts those of each shard, in the order of the comparison's.
	Rows []int64
}

// Scanner goes through the key, a range at a time.
type Scanner struct {
	*Comparison
	// Miscomputed names, by shard, a generated column for which the target has been seen to compute other values.
	Miscomputed map[*Table]string
	after       Key
	// guide is the table whose rows decide where a range ends.
	guide *Table
}

// Scan returns a Scanner that starts after a key, or at the beginning.
func (c *Comparison) Scan(after Key) *Scanner {
	s := &Scanner{Comparison: c, Miscomputed: map[*Table]string{}, guide: c.Target}
	if c.ranged && len(after) == len(c.searchable) {
		s.after = after
	}
	return s
}

// Next compares the next range, and gives the keys that differ in it to suspect, in batches of
// bounded size. They are only suspects: a row may be on its way to the target, or, where collations
// order the keys differently, lie in different ranges on the two sides.
func (s *Scanner) Next(ctx context.Context, suspect func(Groups) error) (Range, error) {
	upTo, sums, err := s.measure(ctx)
	if err != nil {
		return Range{}, err
	}
	done, total := Range{UpTo: upTo, TargetRows: sums[0].rows}, sum{}
	for _, one := range sums[1:] {
		done.Rows = append(done.Rows, one.rows-one.optional)
		total = sum{total.rows + one.rows, total.optional + one.optional, total.digests + one.digests, total.unknown || one.unknown}
	}
	if !total.matches(sums[0]) {
		err = s.inspect(ctx, query{tables: s.Tables(), where: s.between(upTo)}, total.rows+sums[0].rows, suspect)
	}
	s.after = upTo
	return done, err
}

// sum is a checksum of rows that adds up over tables.
type sum struct {
	// optional counts those of the rows that fail their table's Where, and that digests leaves out.
	rows, optional int64
	digests        uint64
	// unknown says that the server gave up on a digest, as it does on a row that is too long.
	unknown bool
}

// matches reports whether the target has exactly the rows that it must have of the shards'.
func (s sum) matches(target sum) bool {
	return s.rows-s.optional == target.rows && s.digests == target.digests && !s.unknown && !target.unknown
}

// measure finds the end of the next range, and the sums of all tables in it.
func (s *Scanner) measure(ctx context.Context) (upTo Key, sums []sum, err error) {
	// Each range asks every shard, so with many shards the ranges are longer.
	rows := s.limits.RangeRows * max(1, len(s.Shards)/4)
	for again := s.ranged && s.sameOrder; ; again = false {
		if upTo, err = s.boundary(ctx, rows); err != nil {
			return nil, nil, err
		}
		if sums, err = s.sums(ctx, s.Tables(), s.between(upTo)); err != nil {
			return nil, nil, err
		}
		fullest := s.guide
		for _, t := range s.Tables() {
			if sums[t.rank].rows > sums[fullest.rank].rows {
				fullest = t
			}
		}
		if !again || sums[fullest.rank].rows <= int64(oversize*rows) {
			return upTo, sums, nil
		}
		s.guide = fullest
	}
}

func (s *Scanner) boundary(ctx context.Context, rows int) (key Key, err error) {
	if !s.ranged {
		return nil, nil
	}
	t, columns := s.guide, s.keyColumns(s.guide)
	var order []string
	for n, i := range s.searchable {
		if t.own[i].column != nil {
			order = append(order, columns[n])
		}
	}
	if len(order) == 0 {
		order = []string{"NULL"}
	}
	text := fmt.Sprintf("SELECT %s FROM %s%s ORDER BY %s LIMIT 1 OFFSET %d",
		strings.Join(columns, ", "), t.Name, shards.Where(s.between(nil)(t)), strings.Join(order, ", "), rows-1)
	err = t.read(ctx, text, func(rows *sql.Rows) error {
		key = make(Key, len(columns))
		into := make([]any, len(key))
		for i := range key {
			into[i] = &key[i]
		}
		return rows.Scan(into...)
	})
	return key, err
}

func (s *Scanner) between(upTo Key) func(*Table) string {
	after := s.after
	return func(t *Table) string {
		var conditions []string
		if after != nil {
			conditions = append(conditions, shards.After(s.keyColumns(t), s.literals(t, after)))
		}
		if upTo != nil {
			conditions = append(conditions, shards.UpTo(s.keyColumns(t), s.literals(t, upTo)))
		}
		return strings.Join(conditions, " AND ")
	}
}

// sums returns those of some tables, by rank.
func (c *Comparison) sums(ctx context.Context, tables []*Table, where func(*Table) string) ([]sum, error) {
	sums := make([]sum, len(c.Shards)+1)
	return sums, eachTable(ctx, tables, func(ctx context.Context, t *Table) error {
		// Counting the digests would work each out twice, so a NULL one adds more than all others can.
		const unknown = "1000000000000000000000000000000000000"
		optional, digest := "0", fmt.Sprintf("IFNULL(CAST(CONV(LEFT(%s, 15), 16, 10) AS UNSIGNED), %s)", c.Digest(t), unknown)
		if t.Where != "" {
			optional, digest = "IFNULL(SUM("+t.Where+" IS NOT TRUE), 0)", "IF("+t.Where+" IS TRUE, "+digest+", 0)"
		}
		text := fmt.Sprintf("SELECT COUNT(*), %s, IFNULL(SUM(%s), 0) FROM %s%s", optional, digest, t.Name, shards.Where(where(t)))
		return t.read(ctx, text, func(rows *sql.Rows) error {
			var digits sql.RawBytes
			one := &sums[t.rank]
			if err := rows.Scan(&one.rows, &one.optional, &digits); err != nil {
				return err
			}
			one.unknown = len(digits) >= len(unknown)
			for _, digit := range digits {
				one.digests = 10*one.digests + uint64(digit-'0')
			}
			return nil
		})
	})
}

// inspect reads a range whose sums differ. If it is too large to hold, it is first summed into
// buckets by key, and only the buckets that differ are read again, as many at a time as fit.
func (s *Scanner) inspect(ctx context.Context, q query, rows int64, suspect func(Groups) error) error {
	look := func(keep func(id uint64) bool) error {
		groups := Groups{}
		if err := s.collect(ctx, q, keep, groups); err != nil {
			return err
		}
		for _, g := range groups {
			s.noteMiscomputed(g)
		}
		if maps.DeleteFunc(groups, func(_ uint64, g *Group) bool { return g.agrees() }); len(groups) == 0 {
			return nil
		}
		return suspect(groups)
	}
	rowsAtOnce := int64(s.limits.DetailBytes / (8*len(s.columns) + 300))
	if rows <= rowsAtOnce {
		return look(func(uint64) bool { return true })
	}

	buckets := make([]struct {
		sum  atomic.Uint64
		rows atomic.Int64
	}, min(rows, 1<<18))
	of := func(id uint64) int { return int(id % uint64(len(buckets))) }
	fillers := s.fillers()
	err := s.scan(ctx, q, func(r *scanned) {
		b, sum := &buckets[of(r.id)], r.checksum(fillers)
		if r.table == s.Target {
			sum = -sum
		}
		b.sum.Add(sum)
		b.rows.Add(1)
	})
	chosen, held := map[int]bool{}, int64(0)
	for i := 0; i < len(buckets) && err == nil; i++ {
		if b := &buckets[i]; b.sum.Load() != 0 {
			chosen[i], held = true, held+b.rows.Load()
		}
		if held >= rowsAtOnce || held > 0 && i == len(buckets)-1 {
			err = look(func(id uint64) bool { return chosen[of(id)] })
			chosen, held = map[int]bool{}, 0
		}
	}
	return err
}

// fillers returns the hash that stands for each column in the rows of a shard that lacks it.
func (c *Comparison) fillers() []uint64 {
	hashes := make([]uint64, len(c.columns))
	for i, col := range c.columns {
		if hashes[i] = null; col.filler != nil {
			hashes[i] = hashValue(canonical(col.class, []byte(*col.filler)))
		}
	}
	return hashes
}

func (r *scanned) checksum(fillers []uint64) uint64 {
	r.buffer = r.buffer[:0]
	for i, hash := range r.hashes {
		if hash == absent {
			hash = fillers[i]
		}
		r.buffer = binary.LittleEndian.AppendUint64(r.buffer, hash)
	}
	return maphash.Bytes(seed, r.buffer)
}
