package binlog

import (
	"strings"
	"time"
	"unicode/utf8"

	"go.uber.org/zap"

	"github.com/shardmerge/dm/dm/internal/base/dmerr"
	"github.com/shardmerge/dm/dm/internal/source/binlog/sqlscan"
	"github.com/shardmerge/dm/dm/internal/sql/ddl"
)

// maxPrepared bounds the XA transactions that are remembered until their decision.
const maxPrepared = 1 << 14

// statement acts on a query event. The server itself writes the statements that control
// transactions, always in the same way.
func (r *reader) statement(h header, body []byte) error {
	q, ok := parseQuery(h.kind, body)
	if !ok {
		return r.damaged()
	}
	var err error
	switch text := q.text; {
	case text == "BEGIN":
		r.txn.block = true
	case text == "COMMIT":
		r.txn.block = false
	case text == "ROLLBACK":
		r.txn.block, err = false, r.rollBack(0)
	case strings.HasPrefix(text, "SAVEPOINT "):
		r.txn.savepoint(sqlscan.LastName(text))
	case strings.HasPrefix(text, "ROLLBACK TO "):
		err = r.rollBackTo(sqlscan.LastName(text))
	case strings.HasPrefix(text, "XA "):
		r.xa(text)
	default:
		if r.txn.events++; !r.txn.muted {
			err = r.change(h, q)
		}
	}
	if err != nil || r.txn.block {
		return err
	}
	return r.commit(h)
}

func (r *reader) xa(text string) {
	verb, id, _ := strings.Cut(strings.TrimPrefix(text, "XA "), " ")
	switch verb {
	case "START":
		r.txn.block, r.txn.xa = true, true
	case "END":
		if len(r.prepared) > maxPrepared {
			clear(r.prepared)
		}
		r.prepared[id] = true
	default:
		if verb == "COMMIT" && !r.prepared[id] && !r.txn.muted {
			r.log.Warn("an XA transaction commits that was prepared before this reading of the binlog began; "+
				"if it predates the task and changed replicated tables, the target lacks its rows: run verify-task",
				zap.String("xid", id), zap.Stringer("position", r.at))
		}
		delete(r.prepared, id)
	}
}

// change emits a statement that defines something, and refuses one that writes rows.
func (r *reader) change(h header, q queryEvent) (err error) {
	if q.readVariables(r.server.Collations); q.alterPhase&(alterStarted|alterRolledBack) != 0 {
		return nil
	}
	typed := q.text
	if q.text, err = r.decodeText(q); err != nil {
		return err
	}
	found := sqlscan.Classify(q.text, q.schema, ddl.Session{SQLMode: q.sqlMode, MariaDB: r.server.MariaDB}.Mode())
	if found.Verb == sqlscan.Definition || found.Verb == sqlscan.CreateSelect || found.Verb == sqlscan.Other && !r.txn.block {
		query := &Query{
			Schema: q.schema, SQL: q.text, SQLMode: q.sqlMode, ErrorCode: q.errorCode, MariaDB: r.server.MariaDB,
			Time:               time.Unix(int64(h.time), int64(q.microseconds)*int64(time.Microsecond)),
			ImplicitTimestamps: q.implicitTimestamps || r.server.MariaDB && q.flags&flagExplicitDefaults == 0,
			ServerCollation:    r.server.Collations[q.serverCollation], UTF8MB4Collation: r.server.Collations[q.utf8mb4Collation],
		}
		if q.text != typed {
			query.Charset = charsetOf(r.server.Collations[q.clientCollation])
		}
		if q.zone != "" {
			if query.Zone, err = r.findZone(q.zone, h.time); err != nil {
				return err
			}
		}
		if r.txn.block {
			// MySQL marks the CREATE that it writes for a CREATE TABLE ... SELECT, whose rows follow.
			query.SQL = strings.TrimSuffix(query.SQL, " START TRANSACTION")
		}
		if err := r.hold(h, nil, query); err != nil || found.Verb != sqlscan.CreateSelect {
			return err
		}
		r.txn.events++
	}

	const setFormat = "Set binlog_format = ROW on the source and in its open sessions. Then %s"
	if len(found.Tables) == 0 {
		return dmerr.Binlog.New("the change at %s was logged as a statement, which may write to any table: %.200s", r.at, q.text).
			Fix(setFormat, copyAgain)
	}
	kind := map[sqlscan.Verb]Kind{sqlscan.Update: Update, sqlscan.Delete: Delete}[found.Verb]
	for _, table := range found.Tables {
		if !r.wanted(table) {
			continue
		}
		refusal := dmerr.Binlog.New("a change to %s at %s was logged as a statement, without its rows: %.200s", table, r.at, q.text).
			Fix(setFormat, passOver)
		if err := r.hold(h, &Rows{Table: table, Kind: kind, refusal: refusal}, nil); err != nil {
			return err
		}
	}
	return nil
}

// decodeText returns a statement in UTF-8.
func (r *reader) decodeText(q queryEvent) (string, error) {
	charset := charsetOf(r.server.Collations[q.clientCollation])
	if charset == "" || charset == "binary" || strings.HasPrefix(charset, "utf8") ||
		!strings.ContainsFunc(q.text, func(c rune) bool { return c >= utf8.RuneSelf }) {
		return q.text, nil
	}
	// The server writes the CREATE of a CREATE TABLE ... SELECT in UTF-8, whatever the client uses.
	if r.txn.block && strings.HasPrefix(q.text, "CREATE ") && utf8.ValidString(q.text) {
		return q.text, nil
	}
	return r.toUTF8(q.text, charset)
}

func charsetOf(collation string) string {
	charset, _, _ := strings.Cut(collation, "_")
	return charset
}
