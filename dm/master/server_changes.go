package master

import (
	"context"
	"strings"
	"time"

	"github.com/shardmerge/dm/dm/internal/control"
	"github.com/shardmerge/dm/dm/internal/replicate/unit"
	"github.com/shardmerge/dm/dm/pb"
)

// ReviseTask changes a task that exists.
func (s *server) ReviseTask(ctx context.Context, request *pb.ReviseTaskRequest) (*pb.ReviseTaskResponse, error) {
	updated, err := actions(ctx).UpdateTask(ctx, control.UpdateRequest{File: request.Task, Sources: request.Sources, DryRun: request.DryRun})
	switch {
	case len(updated.Changes) == 0:
		updated.Notices = append(updated.Notices, "The task is as the file says already.")
	case request.DryRun:
		updated.Notices = append(updated.Notices, "This was a dry run: nothing has changed.")
	}
	reply := &pb.ReviseTaskResponse{Changes: updated.Changes, Sources: sourceReplies(updated.Sources), CheckResult: unit.Text(updated.Report)}
	reply.Result, reply.Msg = outcome(strings.Join(updated.Notices, "\n"), err)
	return reply, nil
}

// WaitTask waits for a task to catch up.
func (s *server) WaitTask(ctx context.Context, request *pb.WaitTaskRequest) (*pb.WaitTaskResponse, error) {
	results, err := actions(ctx).WaitTask(ctx, control.Selection{Task: request.Task, Sources: request.Sources},
		time.Duration(request.TimeoutMilliseconds)*time.Millisecond)
	reply := &pb.WaitTaskResponse{Sources: sourceReplies(results)}
	reply.Result, reply.Msg = outcome("", err)
	return reply, nil
}
