// Package guard keeps a panic from ending the process, which would take every other task with it,
// and then each process that inherits the work.
package guard

import (
	"go.uber.org/zap"

	"github.com/shardmerge/dm/dm/internal/base/dmerr"
)

// Call returns the error of f. If f panics, it logs the stack and returns a dmerr.Panic. A panic
// is caught only on its own goroutine, so each goroutine that handles users' data needs a Call.
func Call(logger *zap.Logger, f func() error) (err error) {
	defer func() {
		if value := recover(); value != nil {
			logger.Error("panic", zap.Any("value", value), zap.Stack("stack"))
			err = dmerr.Panic.New("an internal error has occurred: %v", value).
				Fix("Report it with the stack in the log. Repeat the command, or run `resume-task` if it has paused a task.")
		}
	}()
	return f()
}

// Func returns f under Call with the program's logger, for an errgroup.
func Func(f func() error) func() error { return func() error { return Call(zap.L(), f) } }
