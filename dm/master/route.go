package master

import (
	"context"
	"errors"
	"io"
	"path"
	"slices"
	"strings"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/types/dynamicpb"

	"github.com/shardmerge/dm/dm/internal/base/dmerr"
	"github.com/shardmerge/dm/dm/internal/cluster/rpc"
	"github.com/shardmerge/dm/dm/pb"
)

const (
	// leaderWait outlasts the election that follows the death of a leader.
	leaderWait     = 15 * time.Second
	leaderPoll     = 10 * time.Millisecond
	connectTimeout = time.Second
	// forwardedHeader marks a call that may not be passed on again.
	forwardedHeader = "dm-forwarded"
)

// local lists the methods that are about the master that is called.
var local = []string{"GetMasterCfg", "OperateLeader"}

// repeatable lists the methods that can be run again when the leader changes under them.
var repeatable = []string{
	"QueryStatus", "ShowDDLLocks", "RegisterWorker", "ListMember", "CheckTask", "GetCfg", "GetSubTaskCfg",
	"ExplainDDLLock", "DDLLockHistory", "CheckDDL", "WaitTask", "BackUp", "Restore",
	"ListTaskConfigs", "ListSourceConfigs", "ListColumnMaps", "GetValidationStatus", "GetValidationError", "OfflineMember",
}

var (
	errNoLeader = status.Error(codes.Unavailable, dmerr.NoLeader.New("no leading master can be reached").
			Fix("Check that a majority of the masters is running, then try again.").Error())
	errLeaderChanged = status.Error(codes.Unavailable, dmerr.NoLeader.New("the leading master was lost during the call, which may or may not have taken effect").
				Fix("Look with `query-status` or `shard-ddl-lock`, and run the command again if it has not.").Error())
)

// route is the interceptor that runs each call of the Master service on the leader.
func (s *server) route(ctx context.Context, request any, info *grpc.UnaryServerInfo, handler grpc.UnaryHandler) (any, error) {
	if !strings.HasPrefix(info.FullMethod, "/pb.Master/") || slices.Contains(local, path.Base(info.FullMethod)) {
		return handler(ctx, request)
	}
	method := path.Base(info.FullMethod)
	var reply any
	here := func(ctx context.Context) (err error) {
		reply, err = handler(ctx, request)
		if outcome, ok := reply.(interface{ GetResult() bool }); ok && !outcome.GetResult() {
			// A refusal that the end of the term has caused is not an answer.
			return errors.Join(err, ctx.Err())
		}
		return err
	}
	there := func(ctx context.Context, leader *grpc.ClientConn) error {
		reply = dynamicpb.NewMessage(pb.File_dm_pb_master_proto.Services().Get(0).Methods().ByName(protoreflect.Name(method)).Output())
		return leader.Invoke(ctx, info.FullMethod, request, reply)
	}
	for deadline := time.Now().Add(leaderWait); ; {
		err := s.onLeader(ctx, deadline, here, there)
		if !errors.Is(err, errLeaderChanged) || !slices.Contains(repeatable, method) || !rpc.Pause(ctx, leaderPoll) {
			return reply, err
		}
	}
}

// onLeader waits until the deadline for a leader, then calls here if that is this master, or else
// there. Their context ends if the leader changes.
func (s *server) onLeader(ctx context.Context, deadline time.Time, here func(context.Context) error, there func(context.Context, *grpc.ClientConn) error) error {
	forwarded := len(metadata.ValueFromIncomingContext(ctx, forwardedHeader)) > 0
	for ; time.Now().Before(deadline) && ctx.Err() == nil; rpc.Pause(ctx, leaderPoll) {
		if t := s.term.Load(); t != nil && t.ctx.Err() == nil {
			return t.serve(ctx, here)
		}
		leader, moved := s.election.Leader()
		if leader.Addr == "" || leader.Name == s.cfg.Name || forwarded {
			continue
		}
		connecting, cancel := context.WithTimeout(ctx, connectTimeout)
		conn, ready, err := s.peers.Conn(connecting, leader.Addr)
		cancel()
		if err == nil && ready {
			return forward(ctx, moved, func(ctx context.Context) error { return there(ctx, conn) })
		}
	}
	return errNoLeader
}

func (t *term) serve(ctx context.Context, call func(context.Context) error) error {
	ctx, leave := t.enter(ctx)
	defer leave()
	err := call(ctx)
	if err != nil && t.ctx.Err() != nil {
		return errLeaderChanged
	}
	return err
}

func forward(ctx context.Context, moved <-chan struct{}, call func(context.Context) error) error {
	ctx, cancel := context.WithCancelCause(metadata.AppendToOutgoingContext(ctx, forwardedHeader, "true"))
	defer cancel(nil)
	go func() {
		select {
		case <-moved:
			cancel(errLeaderChanged)
		case <-ctx.Done():
		}
	}()
	err := call(ctx)
	if err != nil && (status.Code(err) == codes.Unavailable || errors.Is(context.Cause(ctx), errLeaderChanged)) {
		return errLeaderChanged
	}
	return err
}

// routeStream is route for a streaming call, which an interceptor cannot forward. call opens the
// stream on another master, action runs it on this one, and refused makes its last reply if that fails.
func routeStream[Request, Reply any, Replies interface{ Recv() (Reply, error) }](s *server, request Request,
	stream interface {
		Context() context.Context
		Send(Reply) error
	},
	call func(pb.MasterClient, context.Context, Request, ...grpc.CallOption) (Replies, error),
	action func(context.Context) error, refused func(msg string) Reply,
) error {
	here := func(ctx context.Context) error {
		err := action(ctx)
		if err == nil || ctx.Err() != nil {
			return err
		}
		return stream.Send(refused(refusal(err)))
	}
	there := func(ctx context.Context, leader *grpc.ClientConn) error {
		replies, err := call(pb.NewMasterClient(leader), ctx, request)
		for err == nil {
			var reply Reply
			if reply, err = replies.Recv(); errors.Is(err, io.EOF) {
				return nil
			} else if err == nil {
				err = stream.Send(reply)
			}
		}
		return err
	}
	return s.onLeader(stream.Context(), time.Now().Add(leaderWait), here, there)
}
