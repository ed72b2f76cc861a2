package apply

import (
	"cmp"
	"context"
	"crypto/sha256"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/pingcap/tidb/pkg/parser/mysql"

	"github.com/shardmerge/dm/dm/internal/db/dbconn"
	"github.com/shardmerge/dm/dm/internal/db/fence"
	"github.com/shardmerge/dm/dm/internal/sql/row"
	"github.com/shardmerge/dm/dm/internal/sql/schema"
	"github.com/shardmerge/dm/dm/internal/sql/sqltext"
)

// Collides reports whether a change was refused because another row of the target holds one of its keys.
func Collides(refusal error) bool { return fence.HasCode(refusal, mysql.ErrDupEntry) }

// keyed returns the columns that find a row or that the target keeps unique, in the shard's order.
func (p *Plan) keyed() []*column {
	columns := slices.Clone(p.find)
	if p.table.Actual != nil {
		for _, index := range p.table.Actual.Keys() {
			for _, part := range index.Parts {
				if c := p.byTarget(part.Column); c != nil {
					columns = append(columns, c)
				}
			}
		}
	}
	slices.SortFunc(columns, func(a, b *column) int { return a.position - b.position })
	return slices.Compact(columns)
}

// ownKey leaves out what only the target keeps unique, which changes without the shard's knowing.
func (p *Plan) ownKey() []*column {
	if own := identities(p.table.Source, p.bySource); len(own) > 0 {
		return own[0]
	}
	return p.shardKey()
}

// KeyOf names a row by the key that tells it from the shard's others. The name is a stored format.
func (p *Plan) KeyOf(r row.Row) string {
	sum := sha256.New()
	for _, c := range p.ownKey() {
		_, _ = fmt.Fprintf(sum, "%t %q,", r[c.position].Kind == row.Null, r[c.position].Text)
	}
	return fmt.Sprintf("%.16x", sum.Sum(nil))
}

// Vacates reports whether a change leaves a key free that its row had.
func (p *Plan) Vacates(change row.Change) bool {
	return change.Before != nil && (change.After == nil || !same(p.keyed(), change.Before, change.After))
}

// StillCollides tries a change on the target, and rolls it back.
func StillCollides(ctx context.Context, db *dbconn.TargetDB, zone *time.Location, change Change) (bool, error) {
	it := &item{Change: &change}
	if err := it.fit(); err != nil {
		return false, err
	}
	statements, err := render(schedule([]*item{it}), style{tidb: db.TiDB, zone: zone, trusting: true})
	if err != nil {
		return false, err
	}
	err = fence.Exec(ctx, db.DB, lockingBegin(db)+";"+strings.Join(statements, ";")+";ROLLBACK")
	if err != nil && (Collides(err) || dbconn.Transient(err)) {
		return true, nil
	}
	return false, err
}

// Unaltered returns those of some rows of a shard that the target has with all the same values.
func Unaltered(ctx context.Context, db *dbconn.TargetDB, p *Plan, rows []row.Row) (found []row.Row, err error) {
	const rowsAtOnce = 100
	for some := range slices.Chunk(rows, rowsAtOnce) {
		t := text{tidb: db.TiDB}
		t.add("SELECT 0 FROM DUAL WHERE FALSE")
		for i, r := range some {
			fitted, err := p.fitRow(r, false)
			if err != nil {
				continue // The target cannot have it.
			}
			t.add(" UNION ALL SELECT ", strconv.Itoa(i), " FROM ", p.table.Target.String(), " WHERE ")
			t.match(p, fitted)
			for _, c := range p.written {
				t.add(" AND ")
				t.identical(c, fitted)
			}
		}
		numbers, err := dbconn.Column[int](ctx, db, t.done())
		if err = cmp.Or(t.err, err); err != nil {
			return nil, err
		}
		for _, i := range numbers {
			found = append(found, some[i])
		}
	}
	return found, nil
}

// StillUpstream reports whether the shard, defined as table, has the row that a change leaves, with the same keys.
func StillUpstream(ctx context.Context, upstream dbconn.Querier, table *schema.Table, change Change) (bool, error) {
	query := []byte("SELECT 1 FROM " + change.Plan.table.Shard.String() + " WHERE TRUE")
	for _, c := range change.Plan.keyed() {
		// The others hold what a route extracts.
		if table.Column(c.source.Name) < 0 {
			continue
		}
		var err error
		if query, err = sqltext.Append(append(query, " AND "+schema.Quote(c.source.Name)+"<=>"...), change.After[c.position], c.source, false); err != nil {
			return false, err
		}
	}
	found, err := dbconn.Column[int](ctx, upstream, string(query)+" LIMIT 1")
	return len(found) > 0, err
}
