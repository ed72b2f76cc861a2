package binlog

import (
	"context"
	"database/sql"
	"fmt"
	"strings"
	"time"

	"github.com/shardmerge/dm/dm/internal/base/dmerr"
)

// findZone returns a session's time zone, under a name that another server reads alike: an IANA name
// or an offset. SYSTEM has no such name if its offset has ever changed. It then keeps its own, and
// stands for the offset that it had at a Unix time.
func (s Source) findZone(ctx context.Context, name string, at uint32) (*time.Location, error) {
	if zone, err := time.LoadLocation(name); err == nil {
		return zone, nil
	}
	offsetAt := func(t time.Time) string {
		return fmt.Sprintf("TIMESTAMPDIFF(SECOND, '%s', CONVERT_TZ('%[1]s', '+00:00', name))", t.UTC().Format(time.DateTime))
	}
	var samples []string
	for t := time.Date(1970, time.January, 15, 0, 0, 0, 0, time.UTC); t.Year() < 2038; t = t.AddDate(0, 3, 0) {
		samples = append(samples, offsetAt(t))
	}
	query := fmt.Sprintf("SELECT %s, LEAST(%s) = GREATEST(%[2]s) FROM (SELECT ? AS name) AS zone", offsetAt(time.Unix(int64(at), 0)), strings.Join(samples, ","))
	var offset sql.NullInt32
	var steady sql.NullBool
	if err := s.DB.QueryRowContext(ctx, query, name).Scan(&offset, &steady); err != nil {
		return nil, s.explain(err)
	}
	if !offset.Valid {
		return nil, dmerr.Binlog.New("a statement ran in the time zone %q, which %s no longer knows", name, s.Config.Addr()).
			Fix("Load its time zone tables with mysql_tzinfo_to_sql, then run resume-task.")
	}
	if steady.Bool {
		name = time.Unix(0, 0).In(time.FixedZone("", int(offset.Int32))).Format("-07:00")
	}
	return time.FixedZone(name, int(offset.Int32)), nil
}
