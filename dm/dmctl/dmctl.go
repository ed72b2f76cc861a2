// Package dmctl is the entry point of the dmctl program, which cannot import dm/internal itself.
package dmctl

import (
	"context"
	"os"
	"os/signal"
	"syscall"

	"github.com/shardmerge/dm/dm/internal/front/ctl"
)

// Main runs one command on the process's standard streams and returns its exit status.
func Main(args []string) int {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	return ctl.Run(ctx, args, os.Stdin, os.Stdout, os.Stderr)
}
