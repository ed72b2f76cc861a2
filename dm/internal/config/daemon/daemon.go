// Package daemon is the start and the end that dm-master and dm-worker share.
package daemon

import (
	"context"
	"fmt"
	"os"
	"os/signal"
	"syscall"

	"go.uber.org/zap"

	"github.com/shardmerge/dm/dm/internal/base/logging"
	"github.com/shardmerge/dm/dm/internal/base/version"
	"github.com/shardmerge/dm/dm/internal/config"
)

// Exit statuses.
const (
	statusFailed  = 1
	statusBadArgs = 2
)

// Program describes a server whose arguments have been read.
type Program struct {
	Name     string
	Settings *config.Program
	// Sample is what --print-sample-config prints.
	Sample  string
	Notices []string
	// Run serves until its context ends. An error after that is only the echo of the signal.
	Run func(context.Context, *zap.Logger) error
}

// Refuse reports arguments that cannot be used, and returns the exit status.
func Refuse(name string, err error) int {
	fmt.Fprintf(os.Stderr, "%s: %v\n", name, err)
	return statusBadArgs
}

// Main runs the program until a signal asks it to stop, and returns the exit status.
func (p Program) Main() int {
	switch {
	case p.Settings.Usage != "":
		fmt.Print(p.Settings.Usage)
	case p.Settings.Version:
		fmt.Println(version.String(p.Name))
	case p.Settings.PrintSample:
		fmt.Print(p.Sample)
	default:
		return p.serve()
	}
	return 0
}

func (p Program) serve() int {
	logger, err := logging.New(p.Settings.LogLevel, p.Settings.LogFormat, p.Settings.LogFile)
	if err != nil {
		return Refuse(p.Name, err)
	}
	defer func() { _ = logger.Sync() }()
	zap.ReplaceGlobals(logger)
	logger.Info(version.String(p.Name))
	for _, notice := range p.Notices {
		logger.Warn(notice)
	}

	ctx, release := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM, syscall.SIGHUP)
	defer release()
	// A second signal kills the process.
	context.AfterFunc(ctx, release)
	if err := p.Run(ctx, logger); err != nil && ctx.Err() == nil {
		if p.Settings.LogFile != "" {
			logger.Error("failed", zap.Error(err))
		}
		fmt.Fprintf(os.Stderr, "%s: %v\n", p.Name, err)
		return statusFailed
	}
	logger.Info("stopped")
	return 0
}
