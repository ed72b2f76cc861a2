package master_test

import (
	"context"
	"crypto/tls"
	"errors"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"go.etcd.io/etcd/api/v3/etcdserverpb"

	"github.com/shardmerge/dm/dm/internal/base/security"
	"github.com/shardmerge/dm/dm/internal/cluster/rpc"
	tc "github.com/shardmerge/dm/dm/internal/testcluster"
	"github.com/shardmerge/dm/dm/pb"
	"github.com/shardmerge/dm/internal/testcert"
)

// authority returns a function that issues certificates for 127.0.0.1 from a new CA.
func authority(t *testing.T) func(name string) security.Config {
	ca, err := testcert.NewAuthority(t.TempDir())
	require.NoError(t, err)
	return func(name string) security.Config {
		files, err := ca.Issue(name)
		require.NoError(t, err)
		return security.Config{SSLCA: files.CA, SSLCert: files.Cert, SSLKey: files.Key}
	}
}

func TestTLSGuardsEveryPort(t *testing.T) {
	issue := authority(t)
	flags := func(name string) []string {
		c := issue(name)
		return []string{"--ssl-ca", c.SSLCA, "--ssl-cert", c.SSLCert, "--ssl-key", c.SSLKey, "--cert-allowed-cn", "ctl,m1,m2,w1"}
	}
	client := func(c security.Config) *tls.Config {
		settings, err := c.Client()
		require.NoError(t, err)
		return settings
	}
	ctl, foreign := issue("ctl"), authority(t)("ctl")
	foreign.SSLCA = ctl.SSLCA

	first, second := tc.NewMaster(t, "m1", client(ctl)), tc.NewMaster(t, "m2", client(ctl))
	first.Start(t, flags("m1")...)
	first.Leader(t)
	second.Start(t, append(flags("m2"), "--join", first.Addr)...)
	require.Equal(t, "m1", second.Leader(t))
	second.PutSource(t, "s0")
	second.PutSubtask(t, "s0", "t", "")
	w := second.StartWorker(t, "w1", flags("w1")...)
	tc.Receive(t, w.Runs)
	require.Equal(t, pb.Stage_Running, second.Status(t, "s0", "t").Stage)

	for name, settings := range map[string]*tls.Config{
		"allowed": client(ctl), "no TLS": nil, "no certificate": client(security.Config{SSLCA: ctl.SSLCA}),
		"name not listed": client(issue("stranger")), "another CA": client(foreign),
	} {
		t.Run(name, func(t *testing.T) {
			ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
			defer cancel()
			pool := rpc.NewPool(settings)
			defer pool.Close()
			master, _, err := pool.Conn(ctx, first.Addr)
			require.NoError(t, err)
			worker, _, err := pool.Conn(ctx, w.Addr)
			require.NoError(t, err)
			errs := map[string]error{}
			_, errs["etcd"] = etcdserverpb.NewKVClient(master).Range(ctx, &etcdserverpb.RangeRequest{Key: []byte("/dm-cluster/id")})
			_, errs["master"] = pb.NewMasterClient(master).ListMember(ctx, &pb.ListMemberRequest{Leader: true})
			_, errs["worker"] = pb.NewWorkerClient(worker).GetWorkerCfg(ctx, &pb.GetWorkerCfgRequest{})
			for _, page := range []string{first.Addr + "/metrics", w.Addr + "/metrics", strings.TrimPrefix(first.PeerURL, "http://") + "/members"} {
				errs[page] = fetch(ctx, settings, page)
			}
			for service, err := range errs {
				require.Equal(t, name == "allowed", err == nil, "%s: %v", service, err)
			}
		})
	}
}

func fetch(ctx context.Context, settings *tls.Config, page string) error {
	scheme := "https://"
	if settings == nil {
		scheme = "http://"
	}
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, scheme+page, nil)
	if err != nil {
		return err
	}
	// Like Prometheus, this client offers both HTTP/2 and HTTP/1.1.
	transport := &http.Transport{TLSClientConfig: settings.Clone(), ForceAttemptHTTP2: true}
	defer transport.CloseIdleConnections()
	reply, err := transport.RoundTrip(request)
	if err != nil {
		return err
	}
	defer func() { _ = reply.Body.Close() }()
	if reply.StatusCode != http.StatusOK {
		return errors.New(reply.Status)
	}
	return nil
}
