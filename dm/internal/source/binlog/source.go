package binlog

import (
	"context"
	"database/sql"
	"fmt"
	"strconv"
	"strings"
	"time"

	"go.uber.org/zap"

	"github.com/shardmerge/dm/dm/internal/base/dmerr"
	"github.com/shardmerge/dm/dm/internal/config"
	"github.com/shardmerge/dm/dm/internal/db/dbconn"
	"github.com/shardmerge/dm/dm/internal/source/binlog/image"
	"github.com/shardmerge/dm/dm/internal/sql/schema"
)

// Server errors that this package tells apart.
const (
	codeUnknownColumn = 1054
	codeSyntax        = 1064
	codeCannotSend    = 1236
	codeNoBinlog      = 1381
	codeSameReplica   = 4052 // MariaDB
)

// Source is an upstream server. The locations that its methods return are of era 0.
type Source struct {
	DB     *sql.DB
	Config config.DB
	// Flavor is "mysql" or "mariadb". If it is empty, the server is asked.
	Flavor string
	// GTID makes a stream pass over the transactions in its starting set, which after a failover may
	// lie beyond its starting offset.
	GTID bool
	// ServerID is the replica id of one stream at a time. Any others take random ids.
	ServerID uint32
	Logger   *zap.Logger
	// Relay, unless nil, is read in place of the server wherever it has the events.
	Relay Relay
	// Era is nil for a caller that has no locations of a former server.
	Era *Era

	// former is set to read the relay log of a server that no longer has the address.
	former string
}

// Head returns the end of the binlog. Unless writes are locked out, its GTID set may lack
// transactions that are committing at that moment; At gives the exact one. One that is to be
// stored needs Stamp.
func (s Source) Head(ctx context.Context) (Location, error) {
	mariaDB, err := s.isMariaDB(ctx)
	if err != nil {
		return Location{}, err
	}
	// The set is read first, so that it never names a transaction beyond the offset.
	var gtids string
	if mariaDB {
		if gtids, err = s.value(ctx, "SELECT @@GLOBAL.gtid_binlog_pos"); err != nil {
			return Location{}, err
		}
	}
	rows, err := s.query(ctx, "SHOW MASTER STATUS")
	if dbconn.Code(err) == codeSyntax {
		rows, err = s.query(ctx, "SHOW BINARY LOG STATUS")
	}
	if err != nil {
		return Location{}, err
	}
	if len(rows) == 0 {
		return Location{}, s.binlogOff()
	}
	const file, position, executed = 0, 1, 4
	offset, err := strconv.ParseUint(rows[0][position], 10, 64)
	if err != nil {
		return Location{}, s.explain(err)
	}
	if len(rows[0]) > executed && !mariaDB {
		gtids = strings.ReplaceAll(rows[0][executed], "\n", "")
	}
	return NewLocation(0, rows[0][file], offset, gtids), nil
}

// Identity returns a text that differs between the servers that may stand behind one address.
func (s Source) Identity(ctx context.Context) (string, error) {
	mariaDB, err := s.isMariaDB(ctx)
	if err != nil {
		return "", err
	}
	return s.value(ctx, identityQuery(mariaDB))
}

const mariaIdentity = "mariadb-"

func isMariaIdentity(identity string) bool { return strings.HasPrefix(identity, mariaIdentity) }

func identityQuery(mariaDB bool) string {
	if mariaDB {
		return "SELECT CONCAT('" + mariaIdentity + "', @@GLOBAL.server_id)"
	}
	return "SELECT @@GLOBAL.server_uuid"
}

// Expiry returns how long the server keeps its binlog, or 0 if it never purges by age.
func (s Source) Expiry(ctx context.Context) (time.Duration, error) {
	rows, err := s.query(ctx, "SHOW GLOBAL VARIABLES WHERE Variable_name IN "+
		"('binlog_expire_logs_seconds', 'expire_logs_days', 'binlog_expire_logs_auto_purge')")
	if err != nil {
		return 0, err
	}
	settings := map[string]string{}
	for _, r := range rows {
		settings[r[0]] = r[1]
	}
	if settings["binlog_expire_logs_auto_purge"] == "OFF" {
		return 0, nil
	}
	// Each server has only some of these variables. A missing one reads as 0.
	if seconds, _ := strconv.ParseInt(settings["binlog_expire_logs_seconds"], 10, 64); seconds > 0 {
		return time.Duration(seconds) * time.Second, nil
	}
	days, _ := strconv.ParseFloat(settings["expire_logs_days"], 64)
	return time.Duration(days * float64(24*time.Hour)), nil
}

func (s Source) isMariaDB(ctx context.Context) (bool, error) {
	if s.Flavor != "" {
		return strings.EqualFold(s.Flavor, "mariadb"), nil
	}
	version, err := s.value(ctx, "SELECT VERSION()")
	return strings.Contains(version, "MariaDB"), err
}

// OwnFiles lists the binlog files that the server has, oldest first.
func (s Source) OwnFiles(ctx context.Context) ([]string, error) {
	rows, err := s.query(ctx, "SHOW BINARY LOGS")
	if dbconn.Code(err) == codeNoBinlog || err == nil && len(rows) == 0 {
		return nil, s.binlogOff()
	}
	names := make([]string, len(rows))
	for i, r := range rows {
		names[i] = r[0]
	}
	return names, err
}

// describe reads what it takes to interpret the server's events.
func (s Source) describe(ctx context.Context) (server image.Server, err error) {
	if server.MariaDB, err = s.isMariaDB(ctx); err != nil {
		return server, err
	}
	var rows [][]string
	if server.MariaDB {
		// From 10.10, only this table numbers the collations that several character sets share.
		rows, err = s.query(ctx, "SELECT ID, FULL_COLLATION_NAME FROM information_schema.COLLATION_CHARACTER_SET_APPLICABILITY")
	}
	if !server.MariaDB || dbconn.Code(err) == codeUnknownColumn {
		rows, err = s.query(ctx, "SELECT ID, COLLATION_NAME FROM information_schema.COLLATIONS")
	}
	server.Collations = make(map[uint64]string, len(rows))
	for _, r := range rows {
		if number, err := strconv.ParseUint(r[0], 10, 64); err == nil {
			server.Collations[number] = r[1]
		}
	}
	return server, err
}

// engine returns the storage engine of a table as it is now, or "" if it is gone or is a sequence.
func (s Source) engine(ctx context.Context, name schema.Name) (engine string, err error) {
	err = s.DB.QueryRowContext(ctx, "SELECT IFNULL(MAX(engine), '') FROM information_schema.tables "+
		"WHERE table_schema = ? AND table_name = ? AND table_type <> 'SEQUENCE'", name.Schema, name.Table).Scan(&engine)
	return engine, s.explain(err)
}

// toUTF8 has the server convert text: only its own tables are exact for all its character sets.
func (s Source) toUTF8(ctx context.Context, text, charset string) (string, error) {
	return s.value(ctx, fmt.Sprintf("SELECT CONVERT(CONVERT(X'%x' USING `%s`) USING utf8mb4)", text, charset))
}

// query returns a statement's rows as text, with NULL as "".
func (s Source) query(ctx context.Context, statement string) ([][]string, error) {
	rows, err := s.DB.QueryContext(ctx, statement)
	if err != nil {
		return nil, s.explain(err)
	}
	defer rows.Close()
	columns, err := rows.Columns()
	if err != nil {
		return nil, s.explain(err)
	}
	cells, targets := make([]sql.NullString, len(columns)), make([]any, len(columns))
	for i := range cells {
		targets[i] = &cells[i]
	}
	var all [][]string
	for rows.Next() {
		if err := rows.Scan(targets...); err != nil {
			return nil, s.explain(err)
		}
		texts := make([]string, len(cells))
		for i, cell := range cells {
			texts[i] = cell.String
		}
		all = append(all, texts)
	}
	return all, s.explain(rows.Err())
}

func (s Source) value(ctx context.Context, statement string) (string, error) {
	var text sql.NullString
	err := s.DB.QueryRowContext(ctx, statement).Scan(&text)
	return text.String, s.explain(err)
}

func (s Source) explain(err error) error { return dbconn.Explain(dmerr.Upstream, s.Config, err) }

func (s Source) binlogOff() error {
	return dmerr.Binlog.New("the server at %s writes no binlog", s.Config.Addr()).
		Fix("Start it with log_bin, binlog_format = ROW and binlog_row_image = FULL.")
}
