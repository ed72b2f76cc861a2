package ctl

import (
	"context"
	"errors"
	"io"
	"math"
	"slices"

	"github.com/spf13/cobra"
	"google.golang.org/grpc"

	"github.com/shardmerge/dm/dm/pb"
)

// report is a message of a stream that carries progress, and ends with one that is done.
type report interface {
	reply
	GetProgress() string
	GetDone() bool
}

// follow makes a streaming request, shows its progress and returns its last message. Large tables take as
// long as they take, unless --rpc-timeout says otherwise.
func follow[Request any, Report report, Stream interface{ Recv() (Report, error) }](a *app, cmd *cobra.Command,
	open func(pb.MasterClient, context.Context, Request, ...grpc.CallOption) (Stream, error), request Request, ifCutOff string,
) (last Report, err error) {
	err = a.withMaster(cmd, math.MaxInt64, func(ctx context.Context, master pb.MasterClient) error {
		defer a.progress("")
		stream, err := open(master, ctx, request)
		for err == nil && !last.GetDone() {
			if last, err = stream.Recv(); last.GetProgress() != "" {
				a.progress(last.GetProgress())
			}
		}
		if errors.Is(err, io.EOF) {
			return errors.New("the master has stopped reporting; " + ifCutOff)
		}
		return err
	})
	return last, err
}

// printLast prints a stream's last message without the fields that only the stream needs.
func (a *app) printLast(last report) error {
	fields := slices.DeleteFunc(messageJSON(last.ProtoReflect(), false), func(m member) bool { return m.name == "progress" || m.name == "done" })
	return a.print(fields, last.GetResult())
}
