package fullcopy

import (
	"cmp"
	"context"
	"crypto/rand"
	"database/sql"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/cenkalti/backoff/v4"
	"go.uber.org/zap"
	"golang.org/x/sync/errgroup"

	"github.com/shardmerge/dm/dm/internal/base/dmerr"
	"github.com/shardmerge/dm/dm/internal/db/dbconn"
	"github.com/shardmerge/dm/dm/internal/db/shards"
	"github.com/shardmerge/dm/dm/internal/sql/schema"
)

const (
	codeNoTable         = 1146
	codeLockWaitTimeout = 1205
	// partsAimedAt keeps the marks of a large dump few.
	partsAimedAt = 4096
)

// dump reads a snapshot into a new directory.
func (c *Copy) dump(ctx context.Context) (*manifest, error) {
	const retries = 4
	contended := func(err error) bool {
		return errors.Is(err, errTablesChanged) || dbconn.Code(err) == codeLockWaitTimeout
	}
	// The pauses let the writes that queued behind a failed attempt drain.
	pauses := backoff.NewExponentialBackOff()
	pauses.InitialInterval, pauses.Multiplier, pauses.MaxElapsedTime = time.Second, 2, 0
	m, err := backoff.RetryWithData(func() (*manifest, error) {
		id := strings.ToLower(rand.Text())
		m := &manifest{Version: formatVersion, ID: id, dir: c.dumpDir(id)}
		err := c.dumpOnce(ctx, m)
		if err == nil {
			return m, nil
		}
		c.remove([]string{id}, "")
		if !contended(err) {
			return nil, backoff.Permanent(err)
		}
		c.Logger.Warn("cannot take the snapshot yet", zap.Error(err))
		return nil, err
	}, backoff.WithContext(backoff.WithMaxRetries(pauses, retries), ctx))
	if contended(err) {
		return nil, dmerr.Upstream.Wrap(err, "cannot lock the upstream for the snapshot, in %d attempts", retries+1).
			Fix("find the long statement, transaction or DDL with SHOW PROCESSLIST, let it end, then resume-task")
	}
	return m, dbconn.Explain(dmerr.Upstream, c.Upstream.Config, err)
}

func (c *Copy) dumpOnce(ctx context.Context, m *manifest) error {
	if err := os.MkdirAll(m.dir, 0o700); err != nil {
		return diskError(err)
	}
	s, err := c.takeSnapshot(ctx)
	if err != nil {
		return err
	}
	defer s.close()
	m.At, m.Databases = s.at, s.databases

	var locked int
	var total estimate
	for _, t := range s.tables {
		total.rows, total.bytes = total.rows+t.rows, total.bytes+t.bytes
		if t.unversioned {
			locked++
		}
	}
	if locked == 0 {
		if err := s.unlock(ctx); err != nil {
			return err
		}
	}
	c.Logger.Info("took the snapshot", zap.Stringer("at", s.at), zap.Int("tables", len(s.tables)), zap.String("dir", m.dir))
	c.progress.startDump(len(s.tables), total.rows)
	if err := m.describe(ctx, s); err != nil {
		return err
	}

	readers := make([]*reader, len(s.readers))
	for i, conn := range s.readers {
		out, err := newPartWriter(filepath.Join(m.dir, fmt.Sprintf("rows-%d", i)), max(c.sizes.partBytes, total.bytes/partsAimedAt))
		if err != nil {
			return err
		}
		defer out.file.Close()
		readers[i] = &reader{Copy: c, conn: conn, out: out}
	}
	if locked > 0 {
		if err := c.read(ctx, readers, &queue{manifest: m, tables: s.tables[:locked]}); err != nil {
			return err
		}
		if err := s.unlock(ctx); err != nil {
			return err
		}
	}
	if err := c.read(ctx, readers, &queue{manifest: m, tables: s.tables, table: locked, last: true}); err != nil {
		return err
	}

	for _, r := range readers {
		if err := r.out.sync(); err != nil {
			return err
		}
		m.Parts = append(m.Parts, r.out.parts...)
	}
	// The largest go first, so that the writers finish together.
	slices.SortStableFunc(m.Parts, func(a, b part) int { return cmp.Compare(b.Size, a.Size) })
	return m.write()
}

// describe records the tables' definitions, which their pins keep as they were at the snapshot.
func (m *manifest) describe(ctx context.Context, s *snapshot) error {
	names := make([]schema.Name, len(s.tables))
	for i, t := range s.tables {
		names[i] = t.Name
	}
	definitions, errs := new(shards.Catalog).ReadAll(ctx, s.db, names)
	if err := cmp.Or(errs...); err != nil {
		return err
	}
	numbers := map[*schema.Table]int{}
	first := map[schema.Name]int{}
	for i, t := range s.tables {
		d := definitions[i]
		if d.Table == nil || !t.unversioned && !shards.Versioned(d.Engine()) {
			return errTablesChanged
		}
		if _, ok := numbers[d.Table]; !ok {
			numbers[d.Table] = len(m.Definitions)
			m.Definitions = append(m.Definitions, d.Table)
		}
		m.Tables = append(m.Tables, table{Name: t.Name, Target: t.Target, Definition: numbers[d.Table]})
		if j, ok := first[t.Target]; !ok || shards.Compare(t.Name, names[j]) < 0 {
			first[t.Target] = i
		}
	}
	for i, t := range s.tables {
		if first[t.Target] == i {
			m.Creates = append(m.Creates, creation{Table: i, SQL: definitions[i].Create})
		}
	}
	return nil
}

// reader is one session of the snapshot, with its file.
type reader struct {
	*Copy
	conn *sql.Conn
	out  *partWriter
	// group is the first group of tables that it still pins.
	group int
	text  []byte
}

func (c *Copy) read(ctx context.Context, readers []*reader, q *queue) error {
	group, ctx := errgroup.WithContext(ctx)
	for _, r := range readers {
		group.Go(func() error { return r.drain(ctx, q) })
	}
	return group.Wait()
}

func (r *reader) drain(ctx context.Context, q *queue) error {
	for {
		next, ok, err := q.next(ctx, r.conn, r.sizes.rangeRows)
		if err != nil {
			return err
		}
		if !ok {
			if q.last {
				discard(r.conn)
			}
			return nil
		}
		t := q.tables[next.table]
		if t.group > r.group {
			if err := unpin(ctx, r.conn, t.group-1); err != nil {
				return err
			}
			r.group = t.group
		}
		if err := r.dumpRange(ctx, t.Name, next); err != nil {
			return fmt.Errorf("read %s: %w", t.Name, err)
		}
		if next.final {
			r.progress.add(counts{tables: 1})
		}
	}
}

func (r *reader) dumpRange(ctx context.Context, name schema.Name, job keyRange) error {
	encoder := newEncoder(job.definition, r.Target.TiDB)
	rows, err := r.conn.QueryContext(ctx, "SELECT "+encoder.selection+" FROM "+name.String()+job.where)
	if err != nil {
		return err
	}
	defer rows.Close()

	limit := min(r.sizes.batchBytes, r.Target.MaxPacket/2)
	text, count := r.text[:0], 0
	flush := func(length int) error {
		r.progress.add(counts{rows: int64(count), bytes: int64(length)})
		return r.out.write(job.table, count, text[1:length]) // less the first comma
	}
	for rows.Next() {
		if err := rows.Scan(encoder.into...); err != nil {
			return err
		}
		start := len(text)
		if text, err = encoder.appendRow(append(text, ',')); err != nil {
			return dmerr.RowDoesNotFit.Wrap(err, "the target cannot hold a row of %s", name).
				Fix("change the value upstream, or leave the table out with block-allow-list; then resume-task")
		}
		if len(text) > limit && count > 0 {
			if err := flush(start); err != nil {
				return err
			}
			text, count = append(text[:0], text[start:]...), 0
		}
		count++
	}
	if err := rows.Err(); err != nil || count == 0 {
		return err
	}
	if cap(text) <= 4*limit {
		r.text = text
	}
	return flush(len(text))
}
