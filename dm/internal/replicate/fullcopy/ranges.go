package fullcopy

import (
	"context"
	"fmt"
	"sync"

	"github.com/shardmerge/dm/dm/internal/db/dbconn"
	"github.com/shardmerge/dm/dm/internal/db/shards"
	"github.com/shardmerge/dm/dm/internal/sql/schema"
	"github.com/shardmerge/dm/dm/internal/sql/sqltext"
)

// keyRange is some rows of one table.
type keyRange struct {
	table      int
	definition *schema.Table
	where      string // empty for all of them
	final      bool
}

// queue hands out the tables in order, a range at a time. It finds each boundary by walking the
// primary key, so ranges are even however the keys are spread.
type queue struct {
	manifest *manifest
	tables   []source
	// last says that the readers have nothing to read after this queue.
	last bool

	mu    sync.Mutex
	table int
	after string // the previous boundary, as a literal
}

func (q *queue) next(ctx context.Context, reader dbconn.Querier, rows int) (keyRange, bool, error) {
	q.mu.Lock()
	defer q.mu.Unlock()
	if q.table == len(q.tables) {
		return keyRange{}, false, nil
	}
	t := q.manifest.Tables[q.table]
	next := keyRange{table: q.table, definition: q.manifest.Definitions[t.Definition]}
	if key := splitColumn(next.definition); key != nil {
		name, joint := schema.Quote(key.Name), " WHERE "
		if q.after != "" {
			next.where, joint = joint+name+" > "+q.after, " AND "
		}
		boundary, err := column[[]byte](ctx, reader,
			fmt.Sprintf("SELECT %s FROM %s%s ORDER BY %[1]s LIMIT 1 OFFSET %[4]d", name, t.Name, next.where, rows-1))
		if err != nil {
			return keyRange{}, false, fmt.Errorf("split %s: %w", t.Name, err)
		}
		if len(boundary) > 0 {
			q.after = boundaryLiteral(key, boundary[0])
			next.where += joint + name + " <= " + q.after
			return next, true, nil
		}
	}
	q.table, q.after, next.final = q.table+1, "", true
	return next, true, nil
}

// splitColumn returns the first column of the primary key, if its values compare as they sort.
func splitColumn(t *schema.Table) *schema.Column {
	for _, ix := range t.Indexes {
		if ix.Kind != schema.PrimaryKey || ix.Parts[0].Prefix > 0 {
			continue
		}
		if i := t.Column(ix.Parts[0].Column); i >= 0 {
			switch shards.ClassOf(t.Columns[i]) {
			case shards.Integer, shards.Decimal, shards.Text, shards.Bytes, shards.Temporal:
				return &t.Columns[i]
			}
		}
	}
	return nil
}

func boundaryLiteral(key *schema.Column, value []byte) string {
	switch shards.ClassOf(*key) {
	case shards.Integer, shards.Decimal:
		return string(value)
	case shards.Text:
		// A literal yields to the column's collation.
		return fmt.Sprintf("_%s x'%x'", sqltext.Charset(key), value)
	case shards.Temporal:
		return sqltext.String(string(value))
	default:
		return sqltext.Bytes(value)
	}
}
