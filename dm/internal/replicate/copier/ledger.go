package copier

import (
	"bytes"
	"compress/gzip"
	"context"
	"database/sql"
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"go.uber.org/zap"

	"github.com/shardmerge/dm/dm/internal/base/dmerr"
	"github.com/shardmerge/dm/dm/internal/db/dbconn"
	"github.com/shardmerge/dm/dm/internal/db/fence"
	"github.com/shardmerge/dm/dm/internal/source/binlog"
	"github.com/shardmerge/dm/dm/internal/sql/schema"
	"github.com/shardmerge/dm/dm/internal/sql/sqltext"
	"github.com/shardmerge/dm/dm/internal/target/checkpoint"
)

// The ledger, <task>_loader_checkpoint, records the copies that have no checkpoint: those of
// task-mode full, and those that an earlier release made through a dump. A source's part 0 holds its
// entry. Below it, a dump has its catalog in pieces.
const ledgerColumns = `(
	source VARBINARY(128) NOT NULL,
	part INT NOT NULL,
	token BIGINT NOT NULL,
	body MEDIUMBLOB,
	PRIMARY KEY (source, part))`

// The versions of an entry.
const (
	dumpFormat = 1
	fullFormat = 2
)

// entry is a stored format.
type entry struct {
	Version int `json:"version"`
	// Phase is empty before the first row is written.
	Phase string `json:"phase"`
	// At is where in the binlog the copy was taken, if that is known.
	At     binlog.Location   `json:"at,omitzero"`
	Bytes  int64             `json:"bytes"`
	Strays checkpoint.Strays `json:"strays,omitempty"`
	// Clean lists the targets that had only the task's rows when the source began.
	Clean []schema.Name `json:"clean,omitempty"`
	// Doubtful counts, by target, the rows that no shard had after an interruption, and that were kept.
	Doubtful []doubt `json:"doubtful,omitempty"`
}

type doubt struct {
	Target schema.Name `json:"target"`
	Rows   int64       `json:"rows"`
}

const (
	loading  = "loading"
	complete = "complete"
)

// catalog is what a dump stored of the upstream.
type catalog struct {
	At          binlog.Location   `json:"at"`
	Databases   map[string]string `json:"databases"`
	Definitions []*schema.Table   `json:"definitions"`
	Tables      []struct {
		Name       schema.Name `json:"name"`
		Target     schema.Name `json:"target"`
		Definition int         `json:"definition"`
	} `json:"tables"`
}

func (c *Copier) ledger() schema.Name {
	return schema.Name{Schema: c.Subtask.MetaSchema, Table: c.Subtask.Name + "_loader_checkpoint"}
}

func (c *Copier) ownParts() string { return " WHERE source = " + sqltext.String(c.Subtask.SourceID) }

func (c *Copier) unreadable(cause error) error {
	return dmerr.StoredState.Wrap(cause, "cannot read the state of the full copy in %s", c.ledger()).
		Fix("Let the release that wrote it finish the copy.")
}

// entries returns each source's entry.
func (c *Copier) entries(ctx context.Context) (map[string]entry, error) {
	const noColumn = 1054
	entries := map[string]entry{}
	err := dbconn.Each(ctx, c.Target, "SELECT source, body FROM "+c.ledger().String()+" WHERE part = 0 AND body IS NOT NULL", func(rows *sql.Rows) error {
		var source string
		var body []byte
		if err := rows.Scan(&source, &body); err != nil {
			return err
		}
		var e entry
		if err := json.Unmarshal(body, &e); err != nil {
			return c.unreadable(err)
		}
		if entries[source] = e; e.Version > fullFormat {
			return c.unreadable(fmt.Errorf("it has version %d", e.Version))
		}
		return nil
	})
	switch {
	case fence.NoTable(err):
		err = nil
	case dbconn.Code(err) == noColumn:
		err = c.unreadable(err)
	}
	return entries, err
}

// takeLedger returns the source's entry, after which no loader of a dump commits anything more.
func (c *Copier) takeLedger(ctx context.Context) (entry, error) {
	entries, err := c.entries(ctx)
	if err != nil {
		return entry{}, err
	}
	if err := c.Owner(ctx); err != nil {
		return entry{}, err
	}
	err = fence.Exec(ctx, c.Target.DB, fmt.Sprintf("BEGIN /*T! PESSIMISTIC */; UPDATE %s SET token = %d%s; COMMIT", c.ledger(), rand.Int64(), c.ownParts()))
	if fence.NoTable(err) {
		err = nil
	} else if err == nil {
		entries, err = c.entries(ctx)
	}
	if err == nil && c.Subtask.CleanDumpFile {
		c.removeDumps()
	}
	return entries[c.Subtask.SourceID], err
}

func (c *Copier) record(ctx context.Context, e entry) error {
	e.Version = fullFormat
	body, err := json.Marshal(e)
	if err != nil {
		return err
	}
	if err := c.Owner(ctx); err != nil {
		return err
	}
	return fence.Exec(ctx, c.Target.DB, "CREATE DATABASE IF NOT EXISTS "+schema.Quote(c.Subtask.MetaSchema),
		"CREATE TABLE IF NOT EXISTS "+c.ledger().String()+ledgerColumns,
		fmt.Sprintf("REPLACE INTO %s (source, part, token, body) VALUES (%s, 0, 0, %s)", c.ledger(), sqltext.String(c.Subtask.SourceID), sqltext.Bytes(body)))
}

func (c *Copier) readCatalog(ctx context.Context) (stored catalog, err error) {
	pieces, err := dbconn.Column[[]byte](ctx, c.Target, "SELECT body FROM "+c.ledger().String()+c.ownParts()+" AND part < 0 ORDER BY part DESC")
	if err != nil {
		return stored, err
	}
	text, err := gzip.NewReader(bytes.NewReader(slices.Concat(pieces...)))
	if err == nil {
		err = json.NewDecoder(text).Decode(&stored)
	}
	if err != nil {
		return stored, c.unreadable(err)
	}
	return stored, nil
}

// removeDumps deletes the dumps that an earlier release has left on this machine.
func (c *Copier) removeDumps() {
	home := filepath.Join(c.Subtask.Dir, url.PathEscape(c.Subtask.Name)+"."+strings.ReplaceAll(url.PathEscape(c.Subtask.SourceID), ".", "%2E"))
	entries, _ := os.ReadDir(home)
	for _, e := range entries {
		if !e.IsDir() || !strings.HasPrefix(e.Name(), "dump-") {
			continue
		}
		if err := os.RemoveAll(filepath.Join(home, e.Name())); err != nil {
			c.Logger.Warn("cannot remove a dump", zap.Error(err))
		}
	}
	_ = os.Remove(home) // only if it is empty
}
