package binlog

import (
	"time"

	"github.com/shardmerge/dm/dm/internal/source/binlog/wire"
	"github.com/shardmerge/dm/dm/internal/sql/ddl"
)

// Query is a statement that changes no rows by itself, with the session settings it ran under.
type Query struct {
	// Schema is the session's default database.
	Schema string
	// SQL is in UTF-8.
	SQL string
	// SQLMode has the server's own bits.
	SQLMode         uint64
	ServerCollation string
	// UTF8MB4Collation is what CHARACTER SET utf8mb4 implies.
	UTF8MB4Collation string
	// Charset is what the client wrote it in, if it has been converted.
	Charset string
	// Connection is the character set that its strings were turned into, if that is not the client's.
	Connection string
	// Zone is the session's time zone, or nil if the statement did not depend on it.
	Zone *time.Location
	// Time is what NOW(6) gave. It has a fraction only if the statement depended on that.
	Time time.Time
	// ImplicitTimestamps is set if explicit_defaults_for_timestamp was off.
	ImplicitTimestamps bool
	MariaDB            bool
	Release            [3]int
	// ErrorCode is the error that the statement ended with after it had done part of its work, or 0.
	ErrorCode uint16
}

// Session returns all that ddl.Parse needs to know besides the statement's text.
func (q *Query) Session() ddl.Session {
	return ddl.Session{
		Schema: q.Schema, SQLMode: q.SQLMode, ServerCollation: q.ServerCollation, Charset: q.Charset, Connection: q.Connection,
		Zone: q.Zone, Time: q.Time, ImplicitTimestamps: q.ImplicitTimestamps, MariaDB: q.MariaDB, Release: q.Release,
	}
}

// Status variables of a query event. Those from 128 are MariaDB's.
const (
	varFlags               = 0
	varSQLMode             = 1
	varCharsets            = 4
	varTimeZone            = 5
	varCatalog             = 6
	varInvoker             = 11
	varDatabases           = 12
	varMicroseconds        = 13
	varExplicitDefaults    = 16
	varUTF8MB4Collation    = 18
	varMariaDBMicroseconds = 128
	varAlterPhase          = 130
	varCollationMap        = 131
)

// fixedVarSizes gives the size of each variable that is stepped over.
var fixedVarSizes = map[byte]int{3: 4, 7: 2, 8: 2, 9: 8, 10: 4, 17: 8, 19: 1, 20: 1, 129: 8}

// flagExplicitDefaults is explicit_defaults_for_timestamp among MariaDB's flags.
const flagExplicitDefaults = 1 << 24

// With binlog_alter_two_phase, MariaDB logs an ALTER when it starts, and again when it ends.
const (
	alterStarted    = 2
	alterCommitted  = 4
	alterRolledBack = 8
)

// queryEvent is a statement as the binlog stores it. Collations are numbers.
type queryEvent struct {
	schema, text string
	variables    string
	errorCode    uint16

	sqlMode, flags, microseconds         uint64
	implicitTimestamps, listsDatabases   bool
	clientCollation, connectionCollation uint64
	serverCollation, utf8mb4Collation    uint64
	zone                                 string
	alterPhase                           byte
}

// parseQuery splits an event's body, and leaves its variables unread.
func parseQuery(kind byte, body []byte) (q queryEvent, ok bool) {
	c := wire.Cursor{Rest: string(body)}
	c.Take(8) // thread and duration
	schemaSize := int(c.Byte())
	q.errorCode = uint16(c.Uint(2))
	variablesSize := int(c.Uint(2))
	if kind == typeLoadQuery {
		c.Take(13) // where the file's name stands in the text
	}
	q.variables, q.schema = c.Take(variablesSize), c.Take(schemaSize)
	c.Take(1)
	if q.text, ok = c.Rest, true; kind == typeDeflatedQuery {
		q.text, ok = wire.Inflate(c.Rest)
	}
	return q, ok && !c.Short
}

// readVariables stops at a variable that it does not know, as a server does: new ones come last.
func (q *queryEvent) readVariables(collations map[uint64]string) {
	const utf8mb4GeneralCI, tooManyDatabases = 45, 254
	q.utf8mb4Collation = utf8mb4GeneralCI
	for c := (wire.Cursor{Rest: q.variables}); c.Rest != ""; {
		switch code := c.Byte(); code {
		case varFlags:
			q.flags = c.Uint(4)
		case varMicroseconds, varMariaDBMicroseconds:
			q.microseconds = c.Uint(3)
		case varExplicitDefaults:
			q.implicitTimestamps = c.Byte() == 0
		case varSQLMode:
			q.sqlMode = c.Uint(8)
		case varCharsets:
			q.clientCollation, q.connectionCollation, q.serverCollation = c.Uint(2), c.Uint(2), c.Uint(2)
		case varTimeZone:
			q.zone = c.Prefixed(1)
		case varCatalog:
			c.Prefixed(1)
		case varInvoker:
			c.Prefixed(1)
			c.Prefixed(1)
		case varDatabases:
			q.listsDatabases = true
			for n := c.Byte(); n > 0 && n != tooManyDatabases; n-- {
				for c.Byte() != 0 {
					continue
				}
			}
		case varUTF8MB4Collation:
			q.utf8mb4Collation = c.Uint(2)
		case varAlterPhase:
			if q.alterPhase = c.Byte(); q.alterPhase&(alterCommitted|alterRolledBack) != 0 {
				c.Take(8)
			}
		case varCollationMap:
			for range c.Byte() {
				if from, to := c.Uint(2), c.Uint(2); charsetOf(collations[from]) == "utf8mb4" {
					q.utf8mb4Collation = to
				}
			}
		default:
			size, known := fixedVarSizes[code]
			if !known {
				return
			}
			c.Take(size)
		}
	}
}
