package apply

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"unsafe"

	"github.com/pingcap/tidb/pkg/parser/mysql"

	"github.com/shardmerge/dm/dm/internal/db/dbconn"
	"github.com/shardmerge/dm/dm/internal/db/fence"
	"github.com/shardmerge/dm/dm/internal/source/binlog/jsonb"
	"github.com/shardmerge/dm/dm/internal/sql/row"
	"github.com/shardmerge/dm/dm/internal/sql/sqltext"
)

// session is what a statement needs set otherwise than a connection has it.
type session struct {
	// offset is the time zone, in minutes east of UTC.
	offset int
	// lax lifts strict mode, which refuses row.NoLabel.
	lax bool
}

var laxMode = strings.TrimPrefix(dbconn.TargetSQLMode, "STRICT_ALL_TABLES,")

func (s session) statement() string {
	mode, sign, minutes := dbconn.TargetSQLMode, '+', s.offset
	if s.lax {
		mode = laxMode
	}
	if minutes < 0 {
		sign, minutes = '-', -minutes
	}
	return fmt.Sprintf("SET time_zone = '%c%02d:%02d', sql_mode = '%s'", sign, minutes/60, minutes%60, mode)
}

// text is SQL under construction. It keeps the first value that could not be written.
type text struct {
	sql  []byte
	tidb bool
	session
	err error
}

func (t *text) add(pieces ...string) {
	for _, piece := range pieces {
		t.sql = append(t.sql, piece...)
	}
}

func (t *text) value(c *column, r row.Row) {
	const large = 1 << 20
	v := r[c.position]
	if v.Kind == row.Number {
		// Appending in place spares the commonest kind of value the collector's write barrier.
		t.sql = append(t.sql, v.Text...)
		return
	}
	if v.Kind == row.JSON && !t.tidb && c.target.Type.Code == mysql.TypeJSON {
		v = jsonb.ForMySQL(v)
	}
	if len(v.Text) > large {
		// Room for the escapes and the rest of the row too, so that it is not copied again.
		t.sql = slices.Grow(t.sql, len(v.Text)+len(v.Text)/16)
	} else if t.offset != 0 && c.target.Type.Code == mysql.TypeTimestamp {
		v = inZone(v, t.offset)
	}
	var err error
	if t.sql, err = sqltext.Append(t.sql, v, c.literal, t.tidb); err != nil && t.err == nil {
		t.err = &misfit{column: c, reason: err.Error(), hopeless: true}
	}
}

// each writes something for each column, with a separator between.
func (t *text) each(columns []*column, separator string, write func(*column)) {
	for i, c := range columns {
		if i > 0 {
			t.add(separator)
		}
		write(c)
	}
}

func (t *text) tuple(columns []*column, r row.Row) {
	// append grows a long slice by a quarter, and so would copy a statement five times over.
	if usual := 32 * len(columns); cap(t.sql)-len(t.sql) < usual {
		t.sql = slices.Grow(t.sql, len(t.sql)+usual)
	}
	t.sql = append(t.sql, '(')
	for i, c := range columns {
		if i > 0 {
			t.sql = append(t.sql, ',')
		}
		t.value(c, r)
	}
	t.sql = append(t.sql, ')')
}

// done returns the SQL without copying it, as it may hold a huge value. The text must not be used again.
func (t *text) done() string {
	return unsafe.String(unsafe.SliceData(t.sql), len(t.sql)) //nolint:gosec // Nothing writes to it again.
}

// suspicion compares ROW_COUNT() with a statement's rows. It holds if the target may have lost the
// key that the statement relies on, which another source's DDL or an operator can drop at any time.
type suspicion string

const (
	// allInserted is how an upsert that stands for updates ends without the key.
	allInserted suspicion = "ROW_COUNT() = "
	tooMany     suspicion = "ROW_COUNT() > "
)

// statement is a text with what must run around it.
type statement struct {
	text
	tail string
	// adds puts it after the statements that remove rows, as the halves of a safe update need.
	adds    bool
	suspect suspicion
	// rows counts its rows, and unlabelled their values that are row.NoLabel.
	rows, unlabelled int
	// sought counts the rows in its checks.
	checks []*check
	sought int
}

// finish appends the statement and its company.
func (s *statement) finish(sql []string) ([]string, error) {
	if s.session != (session{}) {
		sql = append(sql, s.session.statement())
	}
	s.add(s.tail)
	sql = append(sql, s.done())
	var faults []string
	if s.suspect != "" {
		faults = append(faults, string(s.suspect)+strconv.Itoa(s.rows))
	}
	if s.lax {
		// Each value that was altered leaves a warning.
		faults = append(faults, "@@warning_count > "+strconv.Itoa(s.unlabelled))
	}
	if faults != nil {
		sql = append(sql, fence.FailIf(strings.Join(faults, or)))
	}
	for _, check := range s.checks {
		sql, s.err = append(sql, fence.FailIf(check.fault())), cmp.Or(s.err, check.err)
	}
	if s.session != (session{}) {
		sql = append(sql, dbconn.ResetSession)
	}
	return sql, s.err
}
