package apply

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/shardmerge/dm/dm/internal/base/dmerr"
	"github.com/shardmerge/dm/dm/internal/db/dbconn"
	"github.com/shardmerge/dm/dm/internal/db/fence"
	"github.com/shardmerge/dm/dm/internal/source/binlog"
	"github.com/shardmerge/dm/dm/internal/sql/schema"
	"github.com/shardmerge/dm/dm/internal/sql/sqltext"
)

// marksVersion is the format of the marks table's rows.
const marksVersion = 1

// Page 0 is a slot's own row, with its token, sequence and latest marks. Further pages hold only
// older marks, so that a transaction does not rewrite all of them.
const marksColumns = `(
	source VARBINARY(255) NOT NULL,
	slot INT NOT NULL,
	page INT NOT NULL,
	version INT NOT NULL,
	token VARBINARY(64) NOT NULL,
	seq BIGINT NOT NULL,
	marks LONGBLOB NOT NULL,
	PRIMARY KEY (source, slot, page)) ENGINE=InnoDB`

const metaRemedy = "Check that the target is up and that its user may create and write tables in the meta schema, then run `dmctl resume-task`."

// marksTable is one source's rows of <task>_syncer_marks.
type marksTable struct {
	db     *dbconn.TargetDB
	name   schema.Name
	source string
	token  string
	// rows is the condition that selects the source's rows.
	rows string
}

func marksName(metaSchema, task string) schema.Name {
	return schema.Name{Schema: metaSchema, Table: task + "_syncer_marks"}
}

func newMarksTable(db *dbconn.TargetDB, metaSchema, task, source string) marksTable {
	return marksTable{db: db, name: marksName(metaSchema, task), source: source, rows: "source = " + sqltext.String(source)}
}

// lockingBegin starts a transaction that waits for busy writers instead of losing to each in turn.
func lockingBegin(db *dbconn.TargetDB) string {
	if db.TiDB {
		return "BEGIN PESSIMISTIC"
	}
	return "BEGIN"
}

// claim puts a new token on every slot of the source, and adds the slots that are missing.
func (m *marksTable) claim(ctx context.Context, writers int, owner func(context.Context) error) (err error) {
	m.token, err = fence.Claim(ctx, owner, func() (string, error) { return m.readToken(ctx) }, func(old, token string) error {
		return fence.Exec(ctx, m.db.DB, strings.Join([]string{
			lockingBegin(m.db),
			fmt.Sprintf("UPDATE %s SET token = '%s' WHERE %s AND token = %s", m.name, token, m.slotRow(0), sqltext.String(old)),
			fence.Guard,
			fmt.Sprintf("UPDATE %s SET token = '%s' WHERE %s AND page = 0", m.name, token, m.rows),
			m.addSlots(writers, token),
			"COMMIT",
		}, ";"))
	})
	return err
}

// readToken returns slot 0's token. The first reader creates the table and that slot.
func (m *marksTable) readToken(ctx context.Context) (string, error) {
	var token sql.NullString
	var version sql.NullInt64
	read := func() error {
		query := fmt.Sprintf("SELECT MAX(IF(slot = 0 AND page = 0, token, NULL)), MAX(version) FROM %s WHERE %s", m.name, m.rows)
		return m.db.QueryRowContext(ctx, query).Scan(&token, &version)
	}
	err := read()
	if fence.NoTable(err) {
		err = fence.Exec(ctx, m.db.DB, "CREATE DATABASE IF NOT EXISTS "+schema.Quote(m.name.Schema),
			"CREATE TABLE IF NOT EXISTS "+m.name.String()+marksColumns)
	}
	if err == nil && !token.Valid {
		if err = fence.Exec(ctx, m.db.DB, m.addSlots(1, fence.Token())); err == nil {
			err = read()
		}
	}
	if version.Int64 > marksVersion {
		return "", dmerr.StoredState.New("%s has format %d, and this dm-worker reads up to format %d", m.name, version.Int64, marksVersion).
			Fix("Run the task on the release that last ran it.")
	}
	return token.String, err
}

func (m *marksTable) addSlots(count int, token string) string {
	values := make([]string, count)
	for i := range values {
		values[i] = m.values(i, 0, token, nil)
	}
	return "INSERT IGNORE INTO " + m.into() + strings.Join(values, ",")
}

func (m *marksTable) into() string {
	return m.name.String() + " (source, slot, page, version, token, seq, marks) VALUES "
}

func (m *marksTable) values(slot, page int, token string, marks []byte) string {
	return fmt.Sprintf("(%s, %d, %d, %d, '%s', 0, %s)", sqltext.String(m.source), slot, page, marksVersion, token, sqltext.Bytes(marks))
}

func (m *marksTable) slotRow(slot int) string {
	return fmt.Sprintf("%s AND slot = %d AND page = 0", m.rows, slot)
}

// erase returns the statements that drop all marks but those in slot 0's own row.
func (m *marksTable) erase() []string {
	return []string{
		fmt.Sprintf("UPDATE %s SET marks = '' WHERE %s AND slot > 0 AND page = 0 AND marks <> ''", m.name, m.rows),
		fmt.Sprintf("DELETE FROM %s WHERE %s AND page > 0", m.name, m.rows),
	}
}

// load reads every slot of the source, and the points that they hold.
func (m *marksTable) load(ctx context.Context) (slots []*slot, points map[schema.Name][]binlog.Point, err error) {
	err = fence.Retry(ctx, func() error {
		slots, points = nil, map[schema.Name][]binlog.Point{}
		rows, err := m.db.QueryContext(ctx, fmt.Sprintf("SELECT slot, page, token, seq, marks FROM %s WHERE %s ORDER BY slot, page", m.name, m.rows))
		if err != nil {
			return err
		}
		defer func() { _ = rows.Close() }()
		for rows.Next() {
			var s slot
			var token string
			if err := rows.Scan(&s.id, &s.pages, &token, &s.seq, &s.latest); err != nil {
				return err
			}
			if s.pages == 0 {
				if token != m.token {
					return m.fenced()
				}
				slots = append(slots, &s)
			}
			if s.id != len(slots)-1 || !decodeMarks(s.latest, points) {
				return dmerr.StoredState.New("slot %d of source %s in %s is damaged", s.id, m.source, m.name).
					Fix("Restore the table; or delete the source's rows from it, and run `dmctl resync`.")
			}
			slots[s.id].pages = s.pages
			slots[s.id].bytes += len(s.latest)
		}
		if err := rows.Err(); err != nil || len(slots) > 0 {
			return err
		}
		return m.fenced()
	})
	for _, list := range points {
		slices.SortFunc(list, binlog.Point.Compare)
	}
	return slots, points, err
}

func (m *marksTable) fenced() error {
	return dmerr.Fenced.New("this worker no longer holds source %s in %s", m.source, m.name).
		Fix("Run `dmctl query-status` to see whether the task was stopped or has moved to another worker.")
}

// explain classifies an error of the bookkeeping, unless it has a kind already.
func (m *marksTable) explain(err error) error {
	var known *dmerr.Error
	if errors.As(err, &known) || errors.Is(err, context.Canceled) {
		return err
	}
	return dmerr.Target.Wrap(err, "cannot write for source %s with %s", m.source, m.name).Fix(metaRemedy)
}

// Revoke fences off every worker of the task: once it returns, none that has opened an Applier
// commits anything more. The marks stay.
func Revoke(ctx context.Context, db *dbconn.TargetDB, metaSchema, task string) error {
	name := marksName(metaSchema, task)
	err := fence.Retry(ctx, func() error {
		return fence.Exec(ctx, db.DB, fmt.Sprintf("%s; UPDATE %s SET token = '%s' WHERE page = 0; COMMIT", lockingBegin(db), name, fence.Token()))
	})
	if err == nil || fence.NoTable(err) {
		return nil
	}
	return dmerr.Target.Wrap(err, "cannot fence off the workers of task %s in %s", task, name).
		Fix("Check that the target is up and that its user may write the meta schema, then try again.")
}
