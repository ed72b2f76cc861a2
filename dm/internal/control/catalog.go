package control

import (
	"context"
	"database/sql"
	"slices"

	"github.com/shardmerge/dm/dm/internal/base/dmerr"
	"github.com/shardmerge/dm/dm/internal/check/verify"
	"github.com/shardmerge/dm/dm/internal/cluster/store"
	"github.com/shardmerge/dm/dm/internal/config"
	"github.com/shardmerge/dm/dm/internal/db/dbconn"
	"github.com/shardmerge/dm/dm/internal/db/shards"
	"github.com/shardmerge/dm/dm/internal/sql/schema"
	"github.com/shardmerge/dm/dm/pb"
)

// SourceCatalog lists the tables of one of a source's databases, or its databases if none is named.
func (s *Service) SourceCatalog(ctx context.Context, id, database string) ([]string, error) {
	source, err := store.Source(ctx, s.etcd, id)
	if err != nil {
		return nil, err
	}
	db, err := dbconn.Upstream(source.From)
	if err != nil {
		return nil, err
	}
	defer func() { _ = db.Close() }()
	ctx, cancel := context.WithTimeout(ctx, s.patience())
	defer cancel()
	if database == "" {
		names, err := dbconn.Column[string](ctx, db, "SHOW DATABASES")
		return names, dbconn.Explain(dmerr.Upstream, source.From, err)
	}
	var names []string
	err = dbconn.Each(ctx, db, "SHOW FULL TABLES IN "+schema.Quote(database)+" WHERE Table_type != 'VIEW'", func(rows *sql.Rows) error {
		names = append(names, "")
		return rows.Scan(&names[len(names)-1], new(sql.RawBytes))
	})
	return names, dbconn.Explain(dmerr.Upstream, source.From, err)
}

// Shards lists the tables that a task replicates from its sources now, each with its target.
func (s *Service) Shards(ctx context.Context, selection Selection) ([]shards.Shard, error) {
	_, selected, err := s.selectTask(ctx, selection)
	if err != nil {
		return nil, err
	}
	subtasks, err := s.subtasksOf(ctx, selection.Task)
	if err != nil {
		return nil, err
	}
	subtasks = slices.DeleteFunc(subtasks, func(subtask *config.Subtask) bool { return !slices.Contains(selected, subtask.SourceID) })
	sources, err := s.sourcesOf(ctx, subtasks)
	if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(ctx, s.patience())
	defer cancel()
	var all []shards.Shard
	for _, subtask := range subtasks {
		listed, err := listShards(ctx, subtask, sources[subtask.SourceID])
		if err != nil {
			return nil, err
		}
		all = append(all, listed...)
	}
	return all, nil
}

// VerifyTable is VerifyTask for one target table, or for all if target is zero.
func (s *Service) VerifyTable(ctx context.Context, selection Selection, target schema.Name, report func(*pb.VerifyTaskResponse) error) error {
	if target == (schema.Name{}) {
		return s.VerifyTask(ctx, selection, report)
	}
	_, selected, err := s.selectTask(ctx, selection)
	if err != nil {
		return err
	}
	options, err := s.verifyOptions(ctx, selection.Task)
	if err != nil {
		return err
	}
	options.Only, options.Target = selected, target
	// A table that the task does not feed would pass for equal.
	if _, err := verify.Feeding(ctx, options); err != nil {
		return err
	}
	return verify.Run(ctx, options, s.endingDivergence(ctx, selection.Task, selected, report))
}
