package ctl

import (
	"cmp"
	"context"
	"errors"
	"math"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/status"

	"github.com/shardmerge/dm/dm/internal/base/dmerr"
	"github.com/shardmerge/dm/dm/internal/cluster/rpc"
	"github.com/shardmerge/dm/dm/pb"
)

const dialTimeout = 3 * time.Second

// method is a unary call of the master's service, such as pb.MasterClient.StartTask.
type method[Request, Reply any] func(pb.MasterClient, context.Context, Request, ...grpc.CallOption) (Reply, error)

// call makes one request of the cluster.
func call[Request, Reply any](a *app, cmd *cobra.Command, m method[Request, Reply], request Request) (answer Reply, err error) {
	err = a.withMaster(cmd, defaultTimeout, func(ctx context.Context, master pb.MasterClient) (err error) {
		answer, err = m(master, ctx, request)
		return err
	})
	return answer, err
}

// ask makes one request and prints the reply.
func ask[Request any, Reply reply](a *app, cmd *cobra.Command, m method[Request, Reply], request Request) error {
	answer, err := call(a, cmd, m, request)
	if err != nil {
		return err
	}
	return a.printReply(answer)
}

// withMaster runs use on the first master that can be reached and knows a leader. Few requests
// are safe to repeat, so it finds that master with a harmless call and then runs use only once.
func (a *app) withMaster(cmd *cobra.Command, timeout time.Duration, use func(context.Context, pb.MasterClient) error) error {
	e, err := a.settings.resolve()
	if err != nil {
		return err
	}
	transport := insecure.NewCredentials()
	if secure, err := e.tls.Client(); err != nil {
		return err
	} else if secure != nil {
		transport = credentials.NewTLS(secure)
	}
	ctx, cancel := context.WithTimeout(cmd.Context(), cmp.Or(e.timeout, timeout))
	defer cancel()

	var failures []string
	for i, addr := range e.addrs {
		conn, err := dial(ctx, addr, transport)
		if err != nil {
			failures = append(failures, addr+": "+err.Error())
			continue
		}
		defer conn.Close()
		master := pb.NewMasterClient(conn)
		if i < len(e.addrs)-1 {
			if _, err := master.ListMember(ctx, &pb.ListMemberRequest{Leader: true}); err != nil {
				failures = append(failures, addr+": "+status.Convert(err).Message())
				continue
			}
		}
		return explainCall(cmd, addr, use(ctx, master))
	}
	return dmerr.NoLeader.Wrap(errors.New(strings.Join(failures, "; ")), "no master answers for the cluster").
		Fix("Check --master-addr, that a majority of the masters runs, and that --ssl-ca, --ssl-cert and --ssl-key are given exactly if they use TLS.")
}

func dial(ctx context.Context, addr string, transport credentials.TransportCredentials) (*grpc.ClientConn, error) {
	ctx, cancel := context.WithTimeout(ctx, dialTimeout)
	defer cancel()
	//nolint:staticcheck // NewClient cannot say why a connection failed before a request is sent.
	return grpc.DialContext(ctx, addr,
		grpc.WithTransportCredentials(transport), grpc.WithReturnConnectionError(), grpc.FailOnNonTempDialError(true), rpc.NoticeSilence(),
		grpc.WithDefaultCallOptions(grpc.MaxCallRecvMsgSize(math.MaxInt32)))
}

func explainCall(cmd *cobra.Command, addr string, err error) error {
	const uncertain = "The request may have taken effect: look at `dmctl query-status` before you repeat it."
	cause := errors.New(status.Convert(err).Message())
	if strings.HasPrefix(cause.Error(), "[code=") {
		return cause // The master has given a remedy of its own.
	}
	switch status.Code(err) {
	case codes.OK:
		return nil
	case codes.Unimplemented:
		return dmerr.Unsupported.Wrap(cause, "the master at %s does not offer `%s` in this form, so it is probably a stock dm-master; nothing was changed", addr, cmd.CommandPath()).
			Fix("Run this project's dm-master in its place. docs/dmctl.md lists what a stock one lacks.")
	case codes.DeadlineExceeded:
		return dmerr.NoLeader.New("the master at %s did not reply within --rpc-timeout", addr).Fix(uncertain)
	case codes.Canceled:
		return dmerr.Unclassified.New("interrupted before the master at %s replied", addr).Fix(uncertain)
	default:
		return dmerr.Unclassified.Wrap(cause, "the call to the master at %s failed", addr).Fix(uncertain)
	}
}
