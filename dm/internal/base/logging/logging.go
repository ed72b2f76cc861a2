// Package logging builds a program's logger from its flags.
package logging

import (
	"os"
	"path/filepath"
	"strings"

	"go.uber.org/zap"
	"go.uber.org/zap/zapcore"
	"gopkg.in/natefinch/lumberjack.v2"

	"github.com/shardmerge/dm/dm/internal/base/dmerr"
)

const (
	fileMegabytes = 512
	fileDays      = 7
)

// New returns a logger that writes to file, which is rotated by size, or to standard error if file
// is empty. format is text or json.
func New(level, format, file string) (*zap.Logger, error) {
	threshold, err := zapcore.ParseLevel(strings.Replace(strings.ToLower(level), "warning", "warn", 1))
	if err != nil {
		return nil, dmerr.BadConfig.New("%q is not a log level", level).Fix("Use debug, info, warn, error or fatal.")
	}
	layout := zap.NewProductionEncoderConfig()
	layout.EncodeTime = zapcore.ISO8601TimeEncoder
	layout.EncodeLevel = zapcore.CapitalLevelEncoder
	layout.EncodeDuration = zapcore.StringDurationEncoder
	var encoder zapcore.Encoder
	switch format {
	case "", "text":
		encoder = zapcore.NewConsoleEncoder(layout)
	case "json":
		encoder = zapcore.NewJSONEncoder(layout)
	default:
		return nil, dmerr.BadConfig.New("%q is not a log format", format).Fix("Use text or json.")
	}
	output := zapcore.Lock(os.Stderr)
	if file != "" {
		rotated := &lumberjack.Logger{Filename: filepath.Clean(file), MaxSize: fileMegabytes, MaxAge: fileDays}
		// An empty write opens the file, so that a bad path fails now and not silently later.
		if _, err := rotated.Write(nil); err != nil {
			return nil, dmerr.BadConfig.Wrap(err, "cannot open the log file").Fix("Give --log-file a path that this user can write.")
		}
		output = zapcore.AddSync(rotated)
	}
	return zap.New(zapcore.NewCore(encoder, output, threshold)), nil
}

// Library returns a logger for a talkative dependency. It passes on errors only,
// unless the program logs at debug level.
func Library(logger *zap.Logger, name string) *zap.Logger {
	logger = logger.Named(name)
	if logger.Level() == zapcore.DebugLevel {
		return logger.WithOptions(zap.IncreaseLevel(zapcore.InfoLevel))
	}
	return logger.WithOptions(zap.IncreaseLevel(max(logger.Level(), zapcore.ErrorLevel)))
}
