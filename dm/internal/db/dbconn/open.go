// Package dbconn opens connections to upstream and target databases, with the session settings
// that the rest of the program relies on, notices when one falls silent, and classifies their errors.
package dbconn

import (
	"context"
	"crypto/tls"
	"database/sql"
	"fmt"
	"regexp"
	"strings"

	"github.com/go-sql-driver/mysql"
	"go.uber.org/zap"

	"github.com/shardmerge/dm/dm/internal/base/dmerr"
	"github.com/shardmerge/dm/dm/internal/config"
	"github.com/shardmerge/dm/dm/internal/sql/schema"
)

// TargetSQLMode makes the target refuse a value that it would have to change, and take every
// value that an upstream can hold: a zero in an AUTO_INCREMENT column, zero and invalid dates.
const TargetSQLMode = "STRICT_ALL_TABLES,NO_AUTO_VALUE_ON_ZERO,ALLOW_INVALID_DATES"

// ResetSession undoes a packet's changes to the settings that a target's sessions rely on.
const ResetSession = "SET time_zone = '+00:00', sql_mode = '" + TargetSQLMode + "'"

// UsualLockWaits holds the assignments that undo a packet's limits on waiting for locks.
const UsualLockWaits = "lock_wait_timeout = DEFAULT, innodb_lock_wait_timeout = DEFAULT"

// The driver writes to stderr what it also returns as an error.
type driverLog struct{}

func (driverLog) Print(v ...any) { zap.L().Debug("mysql driver", zap.String("note", fmt.Sprint(v...))) }

func init() { _ = mysql.SetLogger(driverLog{}) }

// Upstream returns a pool of connections to a source. It does not connect yet. Sessions are in
// utf8mb4 and UTC, with an empty SQL mode, so that the server's own mode does not change how
// names, values and SHOW CREATE TABLE are printed.
func Upstream(cfg config.DB) (*sql.DB, error) {
	driver, err := driverConfig(cfg)
	if err != nil {
		return nil, err
	}
	driver.Params["sql_mode"] = "''"
	return open(dmerr.Upstream, cfg, driver)
}

// TargetDB is a pool of connections to the target.
type TargetDB struct {
	*sql.DB
	// TiDB is false for MySQL and MariaDB.
	TiDB bool
	// MaxPacket is the size in bytes of the longest request that can be sent.
	MaxPacket int
}

// Target connects to the target. Sessions are in utf8mb4, UTC and TargetSQLMode, do not check
// foreign keys, take a value for an AUTO_RANDOM column, and take several statements in one request.
func Target(ctx context.Context, cfg config.DB) (*TargetDB, error) {
	driver, err := driverConfig(cfg)
	if err != nil {
		return nil, err
	}
	driver.MultiStatements = true
	driver.Params["sql_mode"] = schema.Literal(TargetSQLMode)
	// Only TiDB reads the comment, and only it knows that variable.
	driver.Params["foreign_key_checks"] = "0 /*T! , allow_auto_random_explicit_insert = 1 */"
	db, err := open(dmerr.Target, cfg, driver)
	if err != nil {
		return nil, err
	}
	target := &TargetDB{DB: db}
	var product string
	err = db.QueryRowContext(ctx, "SELECT CONCAT(VERSION(), ' ', @@version_comment), @@max_allowed_packet").
		Scan(&product, &target.MaxPacket)
	if err != nil {
		_ = db.Close()
		return nil, Explain(dmerr.Target, cfg, err)
	}
	target.TiDB = strings.Contains(product, "TiDB")
	if driver.MaxAllowedPacket > 0 {
		target.MaxPacket = min(target.MaxPacket, driver.MaxAllowedPacket)
	}
	return target, nil
}

// TLS returns the TLS settings for a connection, or nil if it is in the clear.
func TLS(cfg config.DB) (*tls.Config, error) {
	if cfg.Security == nil {
		return nil, nil
	}
	secure, err := cfg.Security.Client()
	if secure == nil {
		return nil, err
	}
	for _, suite := range tls.CipherSuites() {
		secure.CipherSuites = append(secure.CipherSuites, suite.ID)
	}
	// MySQL 5.7 has no ECDHE, and Go no DHE. These are offered last.
	secure.CipherSuites = append(secure.CipherSuites, tls.TLS_RSA_WITH_AES_128_GCM_SHA256, tls.TLS_RSA_WITH_AES_256_GCM_SHA384,
		tls.TLS_RSA_WITH_AES_128_CBC_SHA, tls.TLS_RSA_WITH_AES_256_CBC_SHA)
	return secure, nil
}

func driverConfig(cfg config.DB) (*mysql.Config, error) {
	driver := mysql.NewConfig()
	driver.Net, driver.Addr = "tcp", cfg.Addr()
	driver.User, driver.Passwd = cfg.User, cfg.Password
	driver.Collation = "utf8mb4_general_ci"
	driver.InterpolateParams = true
	driver.MaxAllowedPacket = 0 // ask the server
	if cfg.MaxAllowedPacket != nil {
		driver.MaxAllowedPacket = *cfg.MaxAllowedPacket
	}
	session, err := cfg.SessionVariables()
	if err != nil {
		return nil, err
	}
	// The driver sends these in one SET statement, as they are written.
	driver.Params = map[string]string{
		"time_zone": "'+00:00'", "autocommit": "1", "sql_quote_show_create": "1",
		// A server may be set to ignore the character set of the handshake.
		"character_set_client": "utf8mb4", "character_set_results": "utf8mb4", "collation_connection": driver.Collation,
	}
	for name, value := range session {
		if !number.MatchString(value) {
			value = schema.Literal(value)
		}
		driver.Params[name] = value
	}
	driver.TLS, err = TLS(cfg)
	return driver, err
}

// number matches the values that are sent unquoted: MySQL refuses a string for a numeric variable.
var number = regexp.MustCompile(`^-?[0-9]+(\.[0-9]+)?$`)
