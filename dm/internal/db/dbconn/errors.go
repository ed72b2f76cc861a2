package dbconn

import (
	"context"
	"database/sql"
	"database/sql/driver"
	"errors"
	"io"
	"net"
	"regexp"
	"strings"

	"github.com/go-sql-driver/mysql"

	"github.com/shardmerge/dm/dm/internal/base/dmerr"
	"github.com/shardmerge/dm/dm/internal/config"
)

// transientCodes are the server errors that say nothing about the statement itself.
var transientCodes = map[uint16]bool{
	3:    true, // cannot write a file
	1021: true, // disk full
	1026: true, // cannot write a file
	1037: true, // out of memory
	1040: true, // too many connections
	1041: true, // out of resources
	1047: true, // the Galera node is not ready
	1053: true, // server shutdown in progress
	1114: true, // table full, as InnoDB reports a full disk
	1135: true, // cannot create a thread
	1152: true, // connection aborted
	1158: true, // network read error
	1159: true, // network read timeout
	1160: true, // network write error
	1161: true, // network write timeout
	1203: true, // too many connections of this user
	1205: true, // lock wait timeout
	1213: true, // deadlock
	1226: true, // the user's quota is spent
	1290: true, // read-only
	1317: true, // query interrupted
	1412: true, // the definition changed during the transaction
	1637: true, // too many transactions
	1792: true, // transactions are read-only
	1836: true, // read-only
	1874: true, // InnoDB is read-only
	1927: true, // connection killed (MariaDB)
	2006: true, // server has gone away (from a proxy)
	2013: true, // connection lost (from a proxy)
	3032: true, // offline mode
	3100: true, // group replication is not ready
	3101: true, // group replication found a conflict
	3169: true, // session killed
	4031: true, // disconnected when idle
	8002: true, // TiDB: SELECT FOR UPDATE met a write conflict
	8005: true, // TiDB: write conflict in its own latches
	8022: true, // TiDB: the transaction can be retried
	8027: true, // TiDB: schema is out of date
	8028: true, // TiDB: schema changed during the transaction
	8175: true, // TiDB: the query ran out of memory
	8176: true, // TiDB: the server ran out of memory
	8229: true, // TiDB: the transaction's locks expired
	8252: true, // TiDB: the resource group is throttled
	9001: true, // TiDB: PD timeout
	9002: true, // TiDB: TiKV timeout
	9003: true, // TiDB: TiKV busy
	9004: true, // TiDB: timeout in resolving a lock
	9005: true, // TiDB: region unavailable
	9006: true, // TiDB: garbage collection overtook the transaction
	9007: true, // TiDB: write conflict
	9008: true, // TiDB: a store is at its limit
	9010: true, // TiDB: stale command
	9011: true, // TiDB: TiKV's timestamp is not synced
	9012: true, // TiDB: TiFlash timeout
	9013: true, // TiDB: TiFlash busy
}

// noSpace finds a full disk in the errors that have no number for it: the engine's, and TiKV's.
var noSpace = regexp.MustCompile(`(?i)error 28\b|no space left|disk.?full`)

// Code returns the server's error number in err's chain, or 0.
func Code(err error) uint16 {
	var server *mysql.MySQLError
	if errors.As(err, &server) {
		return server.Number
	}
	return 0
}

// Transient reports whether the same request may succeed later: the connection was lost or
// refused, the transaction lost a race, or the server is read-only or out of room. It does not say
// whether the request took effect.
func Transient(err error) bool {
	if code := Code(err); code != 0 {
		const engineFailed, unknown, commitFailed = 1030, 1105, 1180
		return transientCodes[code] || (code == engineFailed || code == unknown || code == commitFailed) && noSpace.MatchString(err.Error())
	}
	var network *net.OpError
	if errors.As(err, &network) {
		// A TLS alert is the peer's verdict on our certificate.
		return network.Op != "remote error" && !errors.Is(err, context.Canceled)
	}
	for _, lost := range []error{driver.ErrBadConn, mysql.ErrInvalidConn, sql.ErrConnDone, io.EOF, io.ErrUnexpectedEOF, net.ErrClosed} {
		if errors.Is(err, lost) {
			return true
		}
	}
	// The driver does not export this one, which escapes while it sets up a session.
	return err != nil && strings.HasSuffix(err.Error(), "bad connection")
}

// Explain gives a connection error its remedy. It returns nil, and errors that have a remedy, as
// they are. Transient still sees the cause.
func Explain(kind dmerr.Kind, cfg config.DB, err error) error {
	var explained *dmerr.Error
	if err == nil || errors.As(err, &explained) {
		return err
	}
	block, reload := "`from` in the source file", "`dmctl operate-source update <file>`"
	if kind.Scope == dmerr.Target.Scope {
		block, reload = "`target-database` in the task file", "`dmctl update-task <file>`"
	}
	switch code := Code(err); {
	case refusesLogin(code):
		return kind.Wrap(err, "%s refused the credentials of user %q", cfg.Addr(), cfg.User).
			Fix("Correct user and password under %s and, if it is in use, run %s. Check that the account may connect from this host. "+
				"An encrypted password needs the master's --secret-key-path; an account that requires TLS needs a security block.", block, reload)
	case code == 1044 || code == 1142 || code == 1143 || code == 1227:
		return kind.Wrap(err, "user %q lacks a privilege on %s", cfg.User, cfg.Addr()).
			Fix("Grant the privilege that the server names.")
	case code == 1193 || code == 1229 || code == 1231 || code == 1232 || code == 1238:
		return kind.Wrap(err, "%s refused a session variable", cfg.Addr()).Fix("Correct or remove it in the session block of %s.", block)
	case code == 3159 || errors.Is(err, mysql.ErrNoTLS) || isTLS(err):
		return kind.Wrap(err, "cannot agree on TLS with %s", cfg.Addr()).
			Fix("Make the security block of %s match the server's TLS settings.", block)
	case code == 0 && (Transient(err) || errors.Is(err, context.DeadlineExceeded)):
		return kind.Wrap(err, "cannot reach the database at %s", cfg.Addr()).
			Fix("Check that it is running, and host and port under %s. To change them while it is in use, run %s.", block, reload)
	}
	return kind.Wrap(err, "a request to the database at %s failed", cfg.Addr()).
		Fix("See the server's log, and check the settings under %s.", block)
}

func refusesLogin(code uint16) bool {
	return code == 1045 || code == 1698 || code == 1130 || code == 1862 || code == 3118
}

// LoginFirst returns the refused login behind err, if there is one, and otherwise err. Any request
// may need a new connection, and its own remedy would then mislead.
func LoginFirst(err error) error {
	if !refusesLogin(Code(err)) {
		return err
	}
	var explained *dmerr.Error
	for cause := err; errors.As(cause, &explained); cause = explained.Cause {
		err = explained
	}
	return err
}

// isTLS goes by the text, since most handshake errors have no type.
func isTLS(err error) bool {
	text := err.Error()
	return strings.Contains(text, "tls: ") || strings.Contains(text, "x509: ") || strings.Contains(text, "cert-allowed-cn")
}
