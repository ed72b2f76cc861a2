// Package worker is the entry point of dm-worker.
package worker

import (
	"context"

	"go.uber.org/zap"

	"github.com/shardmerge/dm/dm/internal/config"
	"github.com/shardmerge/dm/dm/internal/config/daemon"
	"github.com/shardmerge/dm/dm/internal/replicate/subtask"
	"github.com/shardmerge/dm/dm/internal/replicate/worker"
)

// Main runs dm-worker with the given arguments, and returns its exit status.
func Main(args []string) int {
	cfg, err := config.ParseWorker(args)
	if err != nil {
		return daemon.Refuse("dm-worker", err)
	}
	return daemon.Program{
		Name: "dm-worker", Settings: &cfg.Program, Sample: config.WorkerSample, Notices: cfg.Notices(),
		Run: func(ctx context.Context, logger *zap.Logger) error { return worker.Run(ctx, cfg, subtask.New, logger) },
	}.Main()
}
