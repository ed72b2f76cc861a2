package control

import (
	"cmp"
	"context"
	"database/sql"
	"math/rand/v2"
	"slices"
	"strings"

	"github.com/shardmerge/dm/dm/internal/base/dmerr"
	"github.com/shardmerge/dm/dm/internal/config"
	"github.com/shardmerge/dm/dm/internal/db/dbconn"
)

// Replica ids are drawn from the range that stock DM uses.
const (
	firstServerID = 429496729
	serverIDs     = 100000
)

// completeSource checks a source against the server that it names, and fills in its flavor and replica id.
func (s *Service) completeSource(ctx context.Context, source *config.Source) error {
	db, err := dbconn.Upstream(source.From)
	if err != nil {
		return err
	}
	defer func() { _ = db.Close() }()
	ctx, cancel := context.WithTimeout(ctx, s.patience())
	defer cancel()
	return dbconn.Explain(dmerr.Upstream, source.From, probe(ctx, db, source))
}

func probe(ctx context.Context, db *sql.DB, source *config.Source) error {
	var (
		version string
		ownID   uint32
	)
	if err := db.QueryRowContext(ctx, "SELECT VERSION(), @@server_id").Scan(&version, &ownID); err != nil {
		return err
	}
	flavor := config.FlavorMySQL
	if strings.Contains(version, "MariaDB") {
		flavor = config.FlavorMariaDB
	}
	if source.Flavor = cmp.Or(source.Flavor, flavor); source.Flavor != flavor {
		return dmerr.BadConfig.New("source %q has flavor %s, but its server is version %s", source.SourceID, source.Flavor, version).Fix("Leave flavor out.")
	}
	if source.EnableGTID && flavor == config.FlavorMySQL {
		var mode string
		if err := db.QueryRowContext(ctx, "SELECT @@GLOBAL.gtid_mode").Scan(&mode); err != nil {
			return err
		}
		if mode != "ON" {
			return dmerr.BadConfig.New("source %q has enable-gtid, but its server's gtid_mode is %s", source.SourceID, mode).
				Fix("Set gtid_mode to ON there, or enable-gtid to false.")
		}
	}
	if source.ServerID == 0 {
		taken := append(replicaIDs(ctx, db), ownID)
		for source.ServerID == 0 || slices.Contains(taken, source.ServerID) {
			source.ServerID = firstServerID + rand.Uint32N(serverIDs)
		}
	}
	return nil
}

// replicaIDs returns the ids of the server's replicas, or none if the user may not list them.
func replicaIDs(ctx context.Context, db *sql.DB) []uint32 {
	rows, err := db.QueryContext(ctx, "SHOW SLAVE HOSTS")
	if err != nil {
		if rows, err = db.QueryContext(ctx, "SHOW REPLICAS"); err != nil {
			return nil
		}
	}
	defer func() { _ = rows.Close() }()
	columns, _ := rows.Columns()
	var (
		ids []uint32
		id  uint32
	)
	fields := []any{&id}
	for len(fields) < len(columns) {
		fields = append(fields, new(sql.RawBytes))
	}
	for rows.Next() && rows.Scan(fields...) == nil {
		ids = append(ids, id)
	}
	if rows.Err() != nil {
		return nil
	}
	return ids
}
