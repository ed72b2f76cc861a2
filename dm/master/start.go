package master

import (
	"context"
	"maps"
	"math"
	"slices"
	"strings"
	"time"

	"go.uber.org/zap"

	"github.com/shardmerge/dm/dm/internal/base/dmerr"
	"github.com/shardmerge/dm/dm/internal/check/precheck"
	"github.com/shardmerge/dm/dm/internal/cluster/store"
	"github.com/shardmerge/dm/dm/internal/config"
	"github.com/shardmerge/dm/dm/internal/db/dbconn"
	"github.com/shardmerge/dm/dm/internal/source/binlog"
	"github.com/shardmerge/dm/dm/internal/sql/schema"
	"github.com/shardmerge/dm/dm/pb"
)

// metaTables end the names of the tables in which workers, ours and stock's, keep a task's progress.
var metaTables = []string{
	"_syncer_marks", "_syncer_checkpoint", "_syncer_state", "_ddl_journal", "_loader_checkpoint", "_onlineddl",
	"_lightning_checkpoint_list", "_syncer_sharding_meta",
}

// draft is a task on its way to being stored.
type draft struct {
	name     string
	subtasks []*config.Subtask
	sources  map[string]*config.Source
	notices  []string
}

// CheckTask runs the checks of start-task, and changes nothing.
func (s *server) CheckTask(ctx context.Context, request *pb.CheckTaskRequest) (*pb.CheckTaskResponse, error) {
	d, err := s.draft(ctx, request.Task, nil, request.StartTime)
	if err != nil {
		return &pb.CheckTaskResponse{Msg: refusal(err)}, nil
	}
	report, err := precheck.Run(ctx, d.subtasks, d.sources,
		precheck.Options{Errors: int(request.ErrCnt), Warnings: int(request.WarnCnt), StartTime: request.StartTime})
	reply := &pb.CheckTaskResponse{}
	reply.Result, reply.Msg = outcome(strings.TrimSpace(strings.Join(append(d.notices, report.Text), "\n")), err)
	reply.Result = reply.Result && report.Passed
	return reply, nil
}

// StartTask checks a task, stores it and waits for its workers to run it.
func (s *server) StartTask(ctx context.Context, request *pb.StartTaskRequest) (*pb.StartTaskResponse, error) {
	reply := &pb.StartTaskResponse{}
	reply.Result, reply.Msg = outcome(s.startTask(ctx, request, reply))
	return reply, nil
}

func (s *server) startTask(ctx context.Context, request *pb.StartTaskRequest, reply *pb.StartTaskResponse) (notices string, err error) {
	t := termOf(ctx)
	d, err := s.draft(ctx, request.Task, request.Sources, request.StartTime)
	if err != nil {
		return "", err
	}
	if err := d.admissible(ctx, t, request.RemoveMeta); err != nil {
		return "", err
	}
	report, err := precheck.Run(ctx, d.subtasks, d.sources, precheck.Options{StartTime: request.StartTime, RemoveMeta: request.RemoveMeta})
	if _, reply.CheckResult = outcome(report.Text, nil); err != nil {
		return "", err
	}
	if !report.Passed {
		return "", dmerr.CheckFailed.New("task %q has failed its checks", d.name).Fix("Mend the errors in checkResult; each comes with its remedy.")
	}
	target, err := dbconn.Target(ctx, d.subtasks[0].To)
	if err != nil {
		return "", err
	}
	defer func() { _ = target.Close() }()
	for _, subtask := range d.subtasks {
		if err := complete(ctx, subtask, d.sources[subtask.SourceID], target, request.StartTime); err != nil {
			return "", err
		}
	}
	revision, err := d.store(ctx, t, target, request)
	if err != nil {
		return "", err
	}
	sources := slices.Sorted(maps.Keys(d.sources))
	s.logger.Info("task started", zap.String("task", d.name), zap.Strings("sources", sources), zap.Bool("remove-meta", request.RemoveMeta))
	cluster, err := t.scheduler.Load(ctx)
	if err != nil {
		return "", err
	}
	reply.Sources = s.await(ctx, cluster, revision, d.name, sources, isRunning)
	return strings.Join(d.notices, "\n"), nil
}

// draft reads a task file, keeps the subtasks of the named sources if there are any, and fills in
// what needs no database.
func (s *server) draft(ctx context.Context, text string, named []string, startTime string) (*draft, error) {
	task, err := config.ParseTask(text)
	if err != nil {
		return nil, err
	}
	if err := checkStartTime(startTime, task.Mode); err != nil {
		return nil, err
	}
	d := &draft{name: task.Name, notices: slices.Clone(task.Notices())}
	if d.subtasks, err = task.Subtasks(); err != nil {
		return nil, err
	}
	for _, source := range named {
		if !slices.ContainsFunc(d.subtasks, func(subtask *config.Subtask) bool { return subtask.SourceID == source }) {
			return nil, dmerr.BadRequest.New("the task file has no source %q", source).Fix("Give -s a source-id from its mysql-instances.")
		}
	}
	d.subtasks = slices.DeleteFunc(d.subtasks, func(subtask *config.Subtask) bool { return len(named) > 0 && !slices.Contains(named, subtask.SourceID) })
	if d.sources, err = s.sourcesOf(ctx, d.subtasks); err != nil {
		return nil, err
	}
	for _, subtask := range d.subtasks {
		subtask.From = d.sources[subtask.SourceID].From
		if subtask.To, err = subtask.To.Resolve(s.cfg.SecretKey); err != nil {
			return nil, err
		}
	}
	return d, nil
}

func checkStartTime(text string, mode config.TaskMode) error {
	if text == "" {
		return nil
	}
	if mode == config.ModeFull {
		return dmerr.BadRequest.New("--start-time has no meaning for task-mode full, which reads no binlog").Fix("Leave it out.")
	}
	for _, layout := range []string{time.DateTime, "2006-01-02T15:04:05", time.RFC3339} {
		if _, err := time.Parse(layout, text); err == nil {
			return nil
		}
	}
	return dmerr.BadRequest.New("--start-time %q is not a time", text).Fix("Write it as 2006-01-02 15:04:05, in the upstream's time zone.")
}

func (s *server) sourcesOf(ctx context.Context, subtasks []*config.Subtask) (map[string]*config.Source, error) {
	sources := make(map[string]*config.Source, len(subtasks))
	for _, subtask := range subtasks {
		source, err := store.Source(ctx, s.etcd, subtask.SourceID)
		if err != nil {
			return nil, err
		}
		sources[subtask.SourceID] = source
	}
	return sources, nil
}

// admissible returns the reason, if any, for which the cluster cannot take the task now.
func (d *draft) admissible(ctx context.Context, t *term, removeMeta bool) error {
	cluster, err := t.scheduler.Load(ctx)
	if err != nil {
		return err
	}
	if removeMeta && len(cluster.Tasks[d.name]) > 0 {
		return dmerr.TaskExists.New("task %q exists, and --remove-meta would drop the progress that it is using", d.name).
			Fix("Run `stop-task %s` first, or leave --remove-meta out.", d.name)
	}
	return cluster.CanStart(d.subtasks)
}

// complete fills in what has to be asked of the databases.
func complete(ctx context.Context, subtask *config.Subtask, source *config.Source, target *dbconn.TargetDB, startTime string) error {
	if target.TiDB {
		session := map[string]string{"tidb_txn_mode": "optimistic"}
		for name, value := range subtask.To.Session {
			session[strings.ToLower(name)] = value
		}
		subtask.To.Session = session
	}
	if subtask.Mode != config.ModeIncremental || subtask.Meta != nil || startTime != "" {
		return nil
	}
	db, err := dbconn.Upstream(source.From)
	if err != nil {
		return err
	}
	defer func() { _ = db.Close() }()
	head, err := binlog.Source{DB: db, Config: source.From, Flavor: source.Flavor}.Head(ctx)
	if err != nil {
		return dbconn.Explain(dmerr.Upstream, source.From, err)
	}
	if head.Offset > math.MaxUint32 {
		return dmerr.Binlog.New("source %q is at %s, beyond what a task's meta can hold", source.SourceID, head).Fix("Run FLUSH BINARY LOGS there, then start the task.")
	}
	subtask.Meta = &config.Meta{BinlogName: head.File, BinlogPos: uint32(head.Offset), BinlogGTID: head.GTID()}
	return nil
}

// store is the only step that changes anything.
func (d *draft) store(ctx context.Context, t *term, target *dbconn.TargetDB, request *pb.StartTaskRequest) (int64, error) {
	t.starting.Lock()
	defer t.starting.Unlock()
	if request.RemoveMeta {
		// The checks took time, in which another call may have started the task.
		if err := d.admissible(ctx, t, true); err != nil {
			return 0, err
		}
		// The target may refuse, and the old checkpoint is of no use without the rulings.
		if err := d.dropMeta(ctx, t, target); err != nil {
			return 0, err
		}
		if err := t.optimist.RemoveMeta(ctx, d.name); err != nil {
			return 0, err
		}
	}
	return t.scheduler.StartTask(ctx, d.subtasks, request.StartTime)
}

func (d *draft) dropMeta(ctx context.Context, t *term, target *dbconn.TargetDB) error {
	const longestName = 64
	for _, suffix := range metaTables {
		table := schema.Name{Schema: d.subtasks[0].MetaSchema, Table: d.name + suffix}
		if len([]rune(table.Table)) > longestName {
			continue // No worker can have created it.
		}
		if err := t.store.Check(ctx); err != nil {
			return err
		}
		if _, err := target.ExecContext(ctx, "DROP TABLE IF EXISTS "+table.String()); err != nil {
			return dmerr.Target.Wrap(err, "cannot drop %s", table).
				Fix("Grant the target's user DROP on %s, then run start-task with --remove-meta again.", schema.Quote(table.Schema))
		}
	}
	return nil
}
