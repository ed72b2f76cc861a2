package fullcopy

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/cenkalti/backoff/v4"
	"github.com/go-sql-driver/mysql"
	"golang.org/x/sync/errgroup"
	"golang.org/x/sync/semaphore"

	"github.com/shardmerge/dm/dm/internal/base/dmerr"
	"github.com/shardmerge/dm/dm/internal/db/dbconn"
	"github.com/shardmerge/dm/dm/internal/sql/schema"
)

// inFlightBytes bounds the batches that all writers hold, whatever pool-size and the rows' size.
const inFlightBytes = 24 << 20

type loader struct {
	*Copy
	ledger   *ledger
	manifest *manifest
	memory   *semaphore.Weighted
}

func (c *Copy) load(ctx context.Context, ledger *ledger, m *manifest) error {
	loaded, err := ledger.loaded(ctx)
	if err != nil {
		return err
	}
	if len(loaded) != len(m.Parts) {
		return ledger.unreadable(fmt.Errorf("it has %d marks for %d parts", len(loaded), len(m.Parts)))
	}
	c.progress.startLoad(m.At, sum(loaded), m.bytes())
	if err := c.prepare(ctx, m); err != nil {
		return err
	}
	// Creating tables says nothing of the rate.
	c.progress.startLoad(m.At, sum(loaded), m.bytes())

	l := &loader{Copy: c, ledger: ledger, manifest: m, memory: semaphore.NewWeighted(inFlightBytes)}
	group, groupCtx := errgroup.WithContext(ctx)
	group.SetLimit(max(c.Subtask.PoolSize, 1))
	for i, p := range m.Parts {
		if loaded[i] < p.Size && groupCtx.Err() == nil {
			group.Go(func() error { return l.loadPart(groupCtx, i+1, p, loaded[i]) })
		}
	}
	if err := group.Wait(); err != nil {
		return err
	}
	return ctx.Err()
}

func (l *loader) loadPart(ctx context.Context, number int, p part, offset int64) error {
	file, err := os.Open(filepath.Join(l.manifest.dir, p.File))
	if err != nil {
		return dmerr.FullCopy.Wrap(err, "cannot open a dump file").Fix("mend the cause, then resume-task")
	}
	defer file.Close()
	t := l.manifest.Tables[p.Table]
	head, tail := l.insert(t)
	scratch := make([]byte, 32<<10)

	loadBatch := func(b batch) error {
		weight := min(b.size(), inFlightBytes)
		if err := l.memory.Acquire(ctx, weight); err != nil {
			return err
		}
		defer l.memory.Release(weight)
		mark := l.ledger.guarded(number,
			fmt.Sprintf(", loaded = %d, row_count = row_count + %d", offset+b.size(), b.rows), fmt.Sprint(" AND loaded = ", offset))
		var text strings.Builder
		text.Grow(len(mark) + len(head) + int(b.size()) + len(tail) + 16)
		text.WriteString("BEGIN;" + mark + head)
		if err := b.copyTo(&text, scratch); err != nil {
			return err
		}
		text.WriteString(tail + ";COMMIT")
		if text.Len() >= l.Target.MaxPacket {
			return l.explain(t, mysql.ErrPktTooLarge)
		}
		return l.explain(t, l.commit(ctx, number, offset, text.String()))
	}
	for offset < p.Size {
		b, err := batchAt(file, p, offset)
		if err != nil {
			return err
		}
		if err := loadBatch(b); err != nil {
			return err
		}
		offset += b.size()
		l.progress.add(counts{bytes: b.size()})
	}
	return nil
}

// insert returns the text before and after a batch's rows.
func (l *loader) insert(t table) (head, tail string) {
	var names []string
	for _, column := range stored(l.manifest.Definitions[t.Definition]) {
		names = append(names, schema.Quote(column.Name))
	}
	// INSERT IGNORE would also cut the values that do not fit. The setting "replace" is every
	// task's default, so it is no sign that one shard's row may overwrite another's.
	if strings.EqualFold(l.Subtask.OnDuplicateLogical, "ignore") {
		tail = " ON DUPLICATE KEY UPDATE " + names[0] + " = " + names[0]
	}
	return "INSERT INTO " + t.Target.String() + " (" + strings.Join(names, ",") + ") VALUES ", tail
}

// commit runs a batch's transaction. After any error the mark says whether it took effect, and
// should it still be under way, its guard lets only one of the attempts through.
func (l *loader) commit(ctx context.Context, part int, offset int64, transaction string) error {
	const retries = 8
	pauses := backoff.NewExponentialBackOff()
	pauses.InitialInterval = 50 * time.Millisecond
	return backoff.Retry(func() error {
		err := l.ledger.exec(ctx, transaction)
		if err == nil {
			return nil
		}
		loaded, markErr := l.ledger.mark(ctx, part)
		if markErr != nil {
			err = markErr
		} else if loaded > offset {
			return nil
		}
		if dbconn.Transient(err) {
			return err
		}
		return backoff.Permanent(err)
	}, backoff.WithContext(backoff.WithMaxRetries(pauses, retries), ctx))
}

func (l *loader) explain(t table, err error) error {
	const duplicateKey, packetTooLarge, tableDenied, entryTooLarge = 1062, 1153, 1142, 8025
	shard := l.Subtask.SourceID + "-" + t.Name.String()
	switch code := dbconn.Code(err); {
	case code == duplicateKey:
		return dmerr.RowDoesNotFit.Wrap(err, "a row of shard %s has a key that is taken in %s; nothing was overwritten", shard, t.Target).
			Fix("delete the row that is in the way from the target, or give the target a key that tells the shards apart, then resume-task; " +
				"or keep whichever row comes first, with `on-duplicate-logical: ignore`")
	case code == packetTooLarge || code == entryTooLarge || errors.Is(err, mysql.ErrPktTooLarge):
		return dmerr.RowDoesNotFit.Wrap(err, "a row of shard %s is too large for the target", shard).
			Fix("raise the target's max_allowed_packet (%d), or TiDB's txn-entry-size-limit, then resume-task", l.Target.MaxPacket)
	case code != 0 && code != tableDenied && !dbconn.Transient(err):
		return dmerr.RowDoesNotFit.Wrap(err, "%s refuses a row of shard %s", t.Target, shard).
			Fix("alter the target so that it holds the row, then resume-task")
	}
	return err
}
