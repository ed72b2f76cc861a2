package binlog

import (
	"regexp"
	"slices"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/shardmerge/dm/dm/internal/base/dmerr"
	"github.com/shardmerge/dm/dm/internal/source/binlog/sqlscan"
	"github.com/shardmerge/dm/dm/internal/sql/ddl"
	"github.com/shardmerge/dm/dm/internal/sql/schema"
)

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
		err = r.xa(h, text)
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

// implicitDelete is what MySQL 5.7 logs when it first opens a MEMORY table after a restart.
var implicitDelete = regexp.MustCompile("^DELETE FROM ((?:`[^`]*`)+\\.(?:`[^`]*`)+)$")

// asTruncate returns such a statement as the TRUNCATE that later servers log, and any other as it is.
func (r *reader) asTruncate(text string) (string, error) {
	match := implicitDelete.FindStringSubmatch(text)
	if match == nil {
		return text, nil
	}
	for _, table := range sqlscan.Classify(text, "", 0).Tables {
		if engine, err := r.engine(table); err != nil || engine == "MEMORY" {
			return "TRUNCATE TABLE " + match[1], err
		}
	}
	return text, nil
}

// change emits a statement that defines something, and refuses one that writes rows.
func (r *reader) change(h header, q queryEvent) (err error) {
	if q.text, err = r.asTruncate(q.text); err != nil {
		return err
	}
	if q.readVariables(r.server.Collations); q.alterPhase&(alterStarted|alterRolledBack) != 0 {
		return nil
	}
	typed, own := q.text, r.serversOwn(q)
	if !own {
		if q.text, err = r.decodeText(q); err != nil {
			return err
		}
	}
	found := sqlscan.Classify(q.text, q.schema, ddl.Session{SQLMode: q.sqlMode, MariaDB: r.server.MariaDB}.Mode())
	if found.Verb == sqlscan.Definition || found.Verb == sqlscan.CreateSelect || found.Verb == sqlscan.Other && !r.txn.block {
		query := &Query{
			Schema: q.schema, SQL: q.text, SQLMode: q.sqlMode, ErrorCode: q.errorCode, MariaDB: r.server.MariaDB, Release: r.server.Release,
			Time:               time.Unix(int64(h.time), int64(q.microseconds)*int64(time.Microsecond)),
			ImplicitTimestamps: q.implicitTimestamps || r.server.MariaDB && q.flags&flagExplicitDefaults == 0,
			ServerCollation:    r.server.Collations[q.serverCollation], UTF8MB4Collation: r.server.Collations[q.utf8mb4Collation],
		}
		if q.text != typed {
			query.Charset = charsetOf(r.server.Collations[q.clientCollation])
		}
		if to := charsetOf(r.server.Collations[q.connectionCollation]); !own && to != charsetOf(r.server.Collations[q.clientCollation]) {
			query.Connection = to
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
	for i, table := range slices.DeleteFunc(found.Tables, func(name schema.Name) bool { return !r.wanted(name) }) {
		// A consumer takes a second event at one point for a repeat.
		if i > 0 {
			r.txn.events++
		}
		refusal := dmerr.Binlog.New("a change to %s at %s was logged as a statement, without its rows: %.200s", table, r.at, q.text).
			Fix(setFormat, passOver)
		if err := r.hold(h, &Rows{Table: table, Kind: kind, refusal: refusal}, nil); err != nil {
			return err
		}
	}
	return nil
}

// shownCreate matches the start of a CREATE TABLE in the layout that a server prints.
var shownCreate = regexp.MustCompile(`^CREATE (?:OR REPLACE )?TABLE .* \(\n  `)

// serversOwn reports whether a statement is the CREATE that the server writes for a CREATE TABLE ... SELECT.
// That is in UTF-8, whatever the client uses. Where MySQL logs it apart from its rows, it differs from
// a client's only in that its event lists no databases.
func (r *reader) serversOwn(q queryEvent) bool {
	return (r.txn.block || !r.server.MariaDB && !q.listsDatabases) && shownCreate.MatchString(q.text) && utf8.ValidString(q.text)
}

// decodeText returns a statement in UTF-8.
func (r *reader) decodeText(q queryEvent) (string, error) {
	charset := charsetOf(r.server.Collations[q.clientCollation])
	if charset == "" || charset == "binary" || strings.HasPrefix(charset, "utf8") ||
		!strings.ContainsFunc(q.text, func(c rune) bool { return c >= utf8.RuneSelf }) {
		return q.text, nil
	}
	return r.toUTF8(q.text, charset)
}

func charsetOf(collation string) string {
	charset, _, _ := strings.Cut(collation, "_")
	return charset
}
