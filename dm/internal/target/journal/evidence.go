package journal

import (
	"context"
	"crypto/sha256"
	"database/sql"
	"fmt"
	"regexp"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/shardmerge/dm/dm/internal/db/dbconn"
	"github.com/shardmerge/dm/dm/internal/db/fence"
	"github.com/shardmerge/dm/dm/internal/sql/schema"
	"github.com/shardmerge/dm/dm/internal/sql/sqltext"
)

// marked returns the condition that a column holds the attempt's marker. It is in two pieces so that
// a query with this condition does not itself match.
func marked(column, token string) string {
	return fmt.Sprintf("LOCATE(CONCAT('dm-ddl ', %s), %s) > 0", sqltext.String(token), column)
}

// inProcessList reports whether a server is working on the attempt's packet.
func (j *Journal) inProcessList(ctx context.Context, token string) (bool, error) {
	list, count := "processlist", 0
	if j.db.TiDB {
		// The cluster's list goes through the status port, and hangs on a lone server that has none.
		if err := j.db.QueryRowContext(ctx, "SELECT COUNT(*) FROM information_schema.tidb_servers_info").Scan(&count); err != nil {
			return false, err
		}
		if count > 1 {
			list = "cluster_processlist"
		}
	}
	err := j.db.QueryRowContext(ctx, "SELECT COUNT(*) FROM information_schema."+list+" WHERE "+marked("info", token)).Scan(&count)
	return count > 0, err
}

// jobState sums up TiDB's DDL jobs for one attempt. A job goes on when its client is gone.
type jobState int

const (
	noJob jobState = iota
	jobFailed
	jobDone
	jobRunning
)

// job goes by the jobs' texts only for a user who sees every job. TiDB gives any other user the
// texts of the hidden jobs too, so that each lands beside another job's state. Then all that can be
// told is whether a job is at work on the tables.
func (j *Journal) job(ctx context.Context, token string, touches []schema.Name) (jobState, error) {
	seesAll, err := j.seesAllJobs(ctx)
	if err != nil {
		return noJob, err
	}
	ours := marked("query", token)
	if !seesAll {
		ours = "state NOT IN ('synced', 'cancelled', 'rollback done') AND " + about(touches)
	}
	// A job with several changes has a further row for each, which may end before the job does.
	query := fmt.Sprintf(`SELECT COALESCE(MAX(CASE WHEN state = 'synced' THEN %d WHEN state IN ('cancelled', 'rollback done') THEN %d ELSE %d END), %d)
		FROM information_schema.ddl_jobs WHERE %s AND job_type NOT LIKE '%%subjob%%'`,
		jobDone, jobFailed, jobRunning, noJob, ours)
	var state jobState
	err = j.db.QueryRowContext(ctx, query).Scan(&state)
	return state, err
}

var globalGrant = regexp.MustCompile(`^GRANT [A-Z, ]*\b(ALL PRIVILEGES|SELECT|ALTER)\b[A-Z, ]* ON \*\.\* TO `)

func (j *Journal) seesAllJobs(ctx context.Context) (bool, error) {
	rows, err := j.db.QueryContext(ctx, "SHOW GRANTS")
	if err != nil {
		return false, err
	}
	defer func() { _ = rows.Close() }()
	for grant := ""; rows.Next(); {
		if err := rows.Scan(&grant); err != nil || globalGrant.MatchString(grant) {
			return err == nil, err
		}
	}
	return false, rows.Err()
}

// about returns the condition that a job concerns one of the names. That of a rename pairs either
// database with either table.
func about(names []schema.Name) string {
	databases, tables := []string{"NULL"}, []string{"NULL"}
	for _, name := range names {
		databases, tables = append(databases, "LOWER("+schema.Literal(name.Schema)+")"), append(tables, "LOWER("+schema.Literal(name.Table)+")")
	}
	return fmt.Sprintf("LOWER(db_name) IN (%s) AND LOWER(table_name) IN (%s)", strings.Join(databases, ","), strings.Join(tables, ","))
}

// blind starts the fingerprint of a swap that the fingerprint may fail to show.
const blind = "blind:"

var (
	// counters change with the rows.
	counters = regexp.MustCompile(` AUTO_INCREMENT=\d+| /\*T!\[auto_rand_base\] AUTO_RANDOM_BASE=\d+ \*/`)
	// swaps matches each statement that can trade the contents of two things that are defined alike.
	// Any other that leaves the definitions as they were, such as TRUNCATE, can simply be run again.
	swaps       = regexp.MustCompile(`(?is)\bEXCHANGE\s+PARTITION\b|\bRENAME\b.*\bTO\b.*\bTO\b|\b(CHANGE|RENAME)\b.*\b(CHANGE|RENAME)\b`)
	identifiers = regexp.MustCompile("`[^`]*`")
)

// fingerprint returns a digest of all that the statement may change, apart from rows.
func (j *Journal) fingerprint(ctx context.Context, s Statement) (string, error) {
	hash, prefix := sha256.New(), ""
	swap := swaps.MatchString(identifiers.ReplaceAllString(s.SQL, "``"))
	if swap && j.db.TiDB {
		jobsTell, err := j.seesAllJobs(ctx)
		if swap = !jobsTell; err != nil {
			return "", err
		}
	}
	for _, name := range s.Touches {
		text, found, err := dbconn.ShowCreate(ctx, j.db, name)
		if err != nil {
			return "", err
		}
		ids := ""
		if swap && found && name.Table != "" {
			if ids, err = j.storageIDs(ctx, name); err != nil {
				return "", err
			}
			if ids == "" {
				prefix = blind
			}
		}
		_, _ = fmt.Fprintf(hash, "%q %q\n", counters.ReplaceAllString(text, ""), ids)
	}
	return fmt.Sprintf("%s%x", prefix, hash.Sum(nil)), nil
}

// storageIDs returns the storage's ids of a table and its partitions, which follow the rows through a swap
// and change with a rebuild. It returns "" if they cannot be read.
func (j *Journal) storageIDs(ctx context.Context, name schema.Name) (string, error) {
	if j.db.TiDB {
		var ids sql.NullString
		err := j.db.QueryRowContext(ctx, `SELECT SUM(CRC32(CONCAT_WS(' ', t.tidb_table_id, p.partition_name, p.tidb_partition_id)))
			FROM information_schema.tables AS t LEFT JOIN information_schema.partitions AS p USING (table_schema, table_name)
			WHERE table_schema = ? AND table_name = ?`, name.Schema, name.Table).Scan(&ids)
		return ids.String, err
	}
	pattern := sqltext.String("^" + fileName(name.Schema) + "/" + fileName(name.Table) + "(@@@)?(#.*)?$")
	// MariaDB and MySQL 5.7 have the second.
	for _, view := range []string{"innodb_tables", "innodb_sys_tables"} {
		var ids sql.NullString
		err := j.db.QueryRowContext(ctx, "SELECT SUM(CRC32(CONCAT(name, ' ', table_id))) FROM information_schema."+view+" WHERE name REGEXP "+pattern).Scan(&ids)
		if !fence.HasCode(err, errUnknownTable, errNeedsPrivilege) {
			return ids.String, err
		}
	}
	return "", nil
}

const (
	errUnknownTable   = 1109
	errNeedsPrivilege = 1227
)

// fileName returns a regular expression for the identifier as MySQL spells it in file names.
func fileName(identifier string) string {
	var pattern strings.Builder
	for _, r := range identifier {
		switch {
		case r == '_' || r < utf8.RuneSelf && (unicode.IsLetter(r) || unicode.IsDigit(r)):
			pattern.WriteRune(r)
		case r < utf8.RuneSelf || unicode.Is(unicode.Han, r):
			fmt.Fprintf(&pattern, "@%04x", r)
		default:
			// Letters of many scripts have a two-character code, from a table of MySQL's own.
			fmt.Fprintf(&pattern, "@(%04x|..)", r)
		}
	}
	return pattern.String()
}
