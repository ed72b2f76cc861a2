package control

import (
	"context"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/shardmerge/dm/dm/internal/base/dmerr"
	"github.com/shardmerge/dm/dm/internal/config"
	"github.com/shardmerge/dm/dm/internal/db/dbconn"
	"github.com/shardmerge/dm/dm/internal/source/binlog"
)

// draft is a task on its way to being stored.
type draft struct {
	name     string
	subtasks []*config.Subtask
	sources  map[string]*config.Source
	notices  []string
}

// draft reads a task file, keeps the subtasks of the named sources if there are any, and fills in
// what needs no database.
func (s *Service) draft(ctx context.Context, text string, named []string, startTime string) (*draft, error) {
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

// completeSession adds the session variables that a stock master does.
func completeSession(subtask *config.Subtask, target *dbconn.TargetDB) {
	if !target.TiDB {
		return
	}
	session := map[string]string{"tidb_txn_mode": "optimistic"}
	for name, value := range subtask.To.Session {
		session[strings.ToLower(name)] = value
	}
	subtask.To.Session = session
}

// completeMeta has an incremental subtask that names no position start at the source's present one.
func completeMeta(ctx context.Context, subtask *config.Subtask, source *config.Source) error {
	if subtask.Mode != config.ModeIncremental || subtask.Meta != nil {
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
