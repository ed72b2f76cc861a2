// Package worker is the entry point of dm-worker.
package worker

import (
	"context"
	"runtime"

	"go.uber.org/zap"

	"github.com/shardmerge/dm/dm/internal/config"
	"github.com/shardmerge/dm/dm/internal/config/daemon"
	"github.com/shardmerge/dm/dm/internal/replicate/subtask"
	"github.com/shardmerge/dm/dm/internal/replicate/worker"
)

// ballastBytes are never touched, but count as live, so a small heap of short-lived rows is collected
// half as often. A higher GOGC would also multiply the memory that a huge row takes.
const ballastBytes = 32 << 20

// Main runs dm-worker with the given arguments, and returns its exit status.
func Main(args []string) int {
	cfg, err := config.ParseWorker(args)
	if err != nil {
		return daemon.Refuse("dm-worker", err)
	}
	defer runtime.KeepAlive(make([]byte, ballastBytes))
	return daemon.Program{
		Name: "dm-worker", Settings: &cfg.Program, Sample: config.WorkerSample, Notices: cfg.Notices(),
		Run: func(ctx context.Context, logger *zap.Logger) error { return worker.Run(ctx, cfg, subtask.New, logger) },
	}.Main()
}
