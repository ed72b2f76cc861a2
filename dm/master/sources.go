package master

import (
	"cmp"
	"context"
	"database/sql"
	"math/rand/v2"
	"slices"
	"strings"
	"time"

	"go.uber.org/zap"

	"github.com/shardmerge/dm/dm/internal/base/dmerr"
	"github.com/shardmerge/dm/dm/internal/cluster/scheduler"
	"github.com/shardmerge/dm/dm/internal/cluster/store"
	"github.com/shardmerge/dm/dm/internal/config"
	"github.com/shardmerge/dm/dm/internal/db/dbconn"
	"github.com/shardmerge/dm/dm/pb"
)

// Replica ids are drawn from the range that stock DM uses.
const (
	firstServerID = 429496729
	serverIDs     = 100000
)

// OperateSource creates, updates, removes or lists sources.
func (s *server) OperateSource(ctx context.Context, request *pb.OperateSourceRequest) (*pb.OperateSourceResponse, error) {
	var (
		reply   = &pb.OperateSourceResponse{}
		notices string
		err     error
	)
	switch {
	case request.WorkerName != "" && request.Op != pb.SourceOp_StartSource:
		err = dmerr.BadRequest.New("a worker can be named only when a source is created").Fix("Leave --worker out.")
	case request.Op == pb.SourceOp_StartSource, request.Op == pb.SourceOp_UpdateSource:
		reply.Sources, notices, err = s.putSources(ctx, request)
	case request.Op == pb.SourceOp_StopSource:
		reply.Sources, err = s.removeSources(ctx, request)
	case request.Op == pb.SourceOp_ShowSource:
		reply.Sources, err = s.showSources(ctx, request)
	default:
		err = dmerr.BadRequest.New("a source cannot be given the operation %s", request.Op).Fix("Use create, update, stop or show.")
	}
	reply.Result, reply.Msg = outcome(notices, err)
	return reply, nil
}

func (s *server) putSources(ctx context.Context, request *pb.OperateSourceRequest) ([]*pb.CommonWorkerResponse, string, error) {
	if len(request.Config) == 0 || len(request.SourceID) > 0 {
		return nil, "", dmerr.BadRequest.New("a source is created or updated from its file").Fix("Give the path of a source file, and no source ID.")
	}
	var (
		sources      []*config.Source
		ids, notices []string
	)
	for _, text := range request.Config {
		source, err := s.readSource(ctx, text, request.Op)
		if err != nil {
			return nil, "", err
		}
		sources, ids, notices = append(sources, source), append(ids, source.SourceID), append(notices, source.Notices()...)
	}
	schedule := termOf(ctx).scheduler
	var (
		revision int64
		err      error
	)
	if request.Op == pb.SourceOp_UpdateSource {
		revision, err = schedule.UpdateSources(ctx, sources)
	} else if _, err = schedule.AddSources(ctx, sources, request.WorkerName); err == nil {
		revision, err = schedule.Balance(ctx)
	}
	if err != nil {
		return nil, "", err
	}
	s.logger.Info("sources stored", zap.Strings("sources", ids))
	cluster, err := schedule.Load(ctx)
	if err != nil {
		return nil, "", err
	}
	return s.await(ctx, cluster, revision, "", ids, hasSource), strings.Join(notices, "\n"), nil
}

func hasSource(status *pb.QueryStatusResponse, _ time.Duration) (bool, error) {
	if failures := status.GetSourceStatus().GetResult().GetErrors(); len(failures) > 0 {
		return true, restore(failures[0])
	}
	if status.Result {
		return true, nil
	}
	return false, notYet(status)
}

// readSource reads a source file, and completes it from the server that it names.
func (s *server) readSource(ctx context.Context, text string, op pb.SourceOp) (*config.Source, error) {
	source, err := config.ParseSource(text)
	if err != nil {
		return nil, err
	}
	if source.From, err = source.From.Resolve(s.cfg.SecretKey); err != nil {
		return nil, err
	}
	if op == pb.SourceOp_UpdateSource {
		stored, err := store.Source(ctx, s.etcd, source.SourceID)
		if err != nil {
			return nil, err
		}
		source.ServerID = cmp.Or(source.ServerID, stored.ServerID)
	}
	db, err := dbconn.Upstream(source.From)
	if err != nil {
		return nil, err
	}
	defer func() { _ = db.Close() }()
	ctx, cancel := context.WithTimeout(ctx, time.Duration(s.cfg.RPCTimeout))
	defer cancel()
	return source, dbconn.Explain(dmerr.Upstream, source.From, probe(ctx, db, source))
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

// namedSources returns the ids that a request gives directly or through source files.
func namedSources(request *pb.OperateSourceRequest) ([]string, error) {
	ids := slices.Clone(request.SourceID)
	for _, text := range request.Config {
		source, err := config.ParseSource(text)
		if err != nil {
			return nil, err
		}
		ids = append(ids, source.SourceID)
	}
	slices.Sort(ids)
	return slices.Compact(ids), nil
}

func (s *server) removeSources(ctx context.Context, request *pb.OperateSourceRequest) ([]*pb.CommonWorkerResponse, error) {
	if len(request.Config)+len(request.SourceID) == 0 {
		return nil, dmerr.BadRequest.New("no source is named").Fix("Give a source's ID or file; `operate-source show` lists them.")
	}
	replies, err := s.showSources(ctx, request)
	if err != nil {
		return nil, err
	}
	var ids []string
	for _, reply := range replies {
		ids, reply.Msg = append(ids, reply.Source), ""
	}
	schedule := termOf(ctx).scheduler
	if _, err := schedule.RemoveSources(ctx, ids); err != nil {
		return nil, err
	}
	s.logger.Info("sources removed", zap.Strings("sources", ids))
	return replies, nil
}

func (s *server) showSources(ctx context.Context, request *pb.OperateSourceRequest) ([]*pb.CommonWorkerResponse, error) {
	ids, err := namedSources(request)
	if err != nil {
		return nil, err
	}
	cluster, err := scheduler.Load(ctx, s.etcd)
	if err != nil {
		return nil, err
	}
	if ids, err = cluster.Select("", ids); err != nil {
		return nil, err
	}
	replies := make([]*pb.CommonWorkerResponse, len(ids))
	for i, id := range ids {
		replies[i] = sourceReply(cluster, id)
		if replies[i].Result = true; replies[i].Worker == "" {
			replies[i].Msg = refusal(scheduler.NoWorker(id))
		}
	}
	return replies, nil
}
