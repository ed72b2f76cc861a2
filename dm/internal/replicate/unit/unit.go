// Package unit is the seam between a worker, which decides when a subtask runs, and the code that
// moves its data.
package unit

import (
	"context"
	"strings"

	"github.com/prometheus/client_golang/prometheus"
	"go.uber.org/zap"

	"github.com/shardmerge/dm/dm/internal/base/dmerr"
	"github.com/shardmerge/dm/dm/internal/cluster/store"
	"github.com/shardmerge/dm/dm/internal/config"
	"github.com/shardmerge/dm/dm/internal/db/dbconn"
	"github.com/shardmerge/dm/dm/internal/source/binlog"
	"github.com/shardmerge/dm/dm/pb"
)

// Env is all that a unit is given. None of it changes during the unit's life: when a stored
// configuration has changed by the time of a resume, the worker closes the unit and makes another.
type Env struct {
	Subtask *config.Subtask
	Source  *config.Source
	// Store's guard holds while this process has the worker's lease and the source, and the
	// subtask exists.
	Store  store.Fenced
	Worker string
	// StartTime is start-task's --start-time, or empty. It stays set until the task is stopped, so
	// it must give way to progress made since the start.
	StartTime string
	Logger    *zap.Logger
	// Relay is nil unless the worker keeps a relay log of the source.
	Relay binlog.Relay
	// Metrics is the unit's own. Its series get task and source labels unless they have them, and
	// a collector replaces an earlier one of the same name.
	Metrics prometheus.Registerer
	// ColumnMaps asks the master where its rulings send the shards' values.
	ColumnMaps func(context.Context) ([]*pb.ColumnMap, error)
	// Connected is for Run to call once both databases have answered. Until then a retry counts as
	// failing, however long it takes.
	Connected func()
}

// Upstream returns the source's binlog, over a new pool that the caller closes. It does not connect yet.
func (e Env) Upstream() (binlog.Source, error) {
	s := e.Source
	db, err := dbconn.Upstream(s.From)
	return binlog.Source{DB: db, Config: s.From, Flavor: s.Flavor, GTID: s.EnableGTID, ServerID: s.ServerID, Logger: e.Logger, Relay: e.Relay}, err
}

// Unit is one task on one source. Calls of Run never overlap; the other methods may be called at
// any time before Close, also before the first Run.
type Unit interface {
	// Run works until ctx ends, when it first saves its progress, or until it fails. Returning nil
	// while ctx is alive means that the subtask is finished. It is called again to resume or retry.
	Run(ctx context.Context) error
	// Status fills in Unit and the status arm. It may report stage Paused and a Result by itself
	// while Run goes on.
	Status(ctx context.Context) *pb.SubTaskStatus
	HandleError(ctx context.Context, request *pb.HandleWorkerErrorRequest) (string, error)
	OperateSchema(ctx context.Context, request *pb.OperateWorkerSchemaRequest) (string, error)
	EndDivergence(ctx context.Context, request *pb.EndDivergenceRequest) error
	// Close is called once, after the last Run has returned.
	Close()
}

// Factory makes a unit. It does no I/O.
type Factory func(Env) Unit

// Failure puts errors in the form that query-status shows.
func Failure(errs ...error) *pb.ProcessResult {
	result := &pb.ProcessResult{}
	for _, err := range errs {
		e := dmerr.From(err)
		shown := &pb.ProcessError{
			ErrCode: e.Code, ErrClass: e.Class, ErrScope: e.Scope, ErrLevel: e.Level,
			Message: Text(e.Message), Workaround: Text(e.Remedy),
		}
		if e.Cause != nil {
			shown.RawCause = Text(e.Cause.Error())
		}
		result.Errors = append(result.Errors, shown)
	}
	return result
}

// Text makes s fit for a protobuf string. A database's message can quote binary values, and one
// invalid byte would fail the whole reply.
func Text(s string) string { return strings.ToValidUTF8(s, "\uFFFD") }
