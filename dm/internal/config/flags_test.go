package config

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

func write(t *testing.T, text string) string {
	path := filepath.Join(t.TempDir(), "config")
	require.NoError(t, os.WriteFile(path, []byte(text), 0o600))
	return path
}

func TestMasterDefaults(t *testing.T) {
	m, err := ParseMaster([]string{"-master-addr", "127.0.0.1:8261", "--name=m1"})
	require.NoError(t, err)
	require.Equal(t, []string{"127.0.0.1:8261", "default.m1", "http://127.0.0.1:8291", "m1=http://127.0.0.1:8291", "info"},
		[]string{m.AdvertiseAddr, m.DataDir, m.AdvertisePeerURLs, m.InitialCluster, m.LogLevel})
	require.Empty(t, m.Notices())

	shown, err := m.MaskedTOML()
	require.NoError(t, err)
	again, err := ParseMaster([]string{"--config", write(t, shown)})
	require.NoError(t, err)
	m.ConfigFile = again.ConfigFile
	require.Equal(t, m, again)
}

func TestFlagsWinOverTheFile(t *testing.T) {
	path := write(t, "\ufeff"+edit(WorkerSample, "\n", "\r\n", "= 60", "= 7"))
	w, err := ParseWorker([]string{"--name=w9", "--config", path, "--join=http://127.0.0.1:1,127.0.0.1:2"})
	require.NoError(t, err)
	require.Equal(t, []any{"w9", int64(7), "127.0.0.1:8262"}, []any{w.Name, w.KeepAliveTTL, w.AdvertiseAddr})
	require.Equal(t, []string{"127.0.0.1:1", "127.0.0.1:2"}, w.Endpoints())

	for flags, want := range map[string][]string{"": {"a"}, "--cert-allowed-cn=b,c": {"b", "c"}} {
		w = new(Worker)
		_, err = w.parse(w.flags(), append(strings.Fields(flags), "--config", write(t, `cert-allowed-cn = ["a"]`)), w)
		require.NoError(t, err)
		require.Equal(t, want, w.CertAllowedCN)
	}
}

func TestRequestsToPrintNeedNoOtherSetting(t *testing.T) {
	m, err := ParseMaster([]string{"-V"})
	require.NoError(t, err)
	require.True(t, m.Version)
	w, err := ParseWorker([]string{"--print-sample-config"})
	require.NoError(t, err)
	require.True(t, w.PrintSample)
	w, err = ParseWorker([]string{"--help"})
	require.NoError(t, err)
	require.Contains(t, w.Usage, "-worker-addr")
}

func TestSecretsOfAProgramAreNotShown(t *testing.T) {
	m, err := ParseMaster([]string{"--config", write(t, MasterSample), "--secret-key-path", write(t, strings.Repeat("ab", 32))})
	require.NoError(t, err)
	require.Len(t, m.SecretKey, 32)
	m.SSLKeyBase64, m.SSLKeyBytes = "c2VjcmV0", []byte{171}
	shown, err := m.MaskedTOML()
	require.NoError(t, err)
	require.NotRegexp(t, `c2VjcmV0|\[171`, shown)
}

func TestProgramRefusals(t *testing.T) {
	const addr = "--master-addr=127.0.0.1:8261 "
	for args, want := range map[string]string{
		"":                           "master-addr is not set",
		"--master-addr=:8261":        "--advertise-addr",
		"--master-addr=h:99999":      "not an address",
		addr + "--v1-sources-path=x": "v1-sources-path is not supported",
		addr + "--nope":              "--help",
		addr + "stray":               "not a flag",
		addr + "-L loud":             "not a log level",
		addr + "--initial-cluster=x": "has no name",
		addr + "--ssl-ca=absent":     "cannot read ssl-ca",
		addr + "--config=absent":     "cannot read absent",

		addr + "--config=" + write(t, `datadir = "d"`):                   `Did you mean "data-dir"`,
		addr + "--config=" + write(t, "\nname = m1"):                     "line 2",
		addr + "--config=" + write(t, "a = "+strings.Repeat("[", 50000)): "brackets",
	} {
		_, err := ParseMaster(strings.Fields(args))
		require.ErrorContains(t, err, want)
	}
	_, err := ParseWorker([]string{"--worker-addr=127.0.0.1:8262"})
	require.ErrorContains(t, err, "join is not set")
}

func TestReadCtl(t *testing.T) {
	c, err := ReadCtl(write(t, "master-addr = \"127.0.0.1:8261\"\nrpc-timeout = \"1m\"\nssl-ca = \"ca.pem\""))
	require.NoError(t, err)
	require.Equal(t, &Ctl{"127.0.0.1:8261", minute, Security{SSLCA: "ca.pem"}}, c)
}

func TestInitialClusterBesideJoinIsNamed(t *testing.T) {
	args := []string{"--master-addr", "127.0.0.1:1", "--join", "127.0.0.1:2"}
	m, err := ParseMaster(args)
	require.NoError(t, err)
	require.Empty(t, m.Notices())
	m, err = ParseMaster(append(args, "--initial-cluster", "a=127.0.0.1:3,b=127.0.0.1:4"))
	require.NoError(t, err)
	require.Contains(t, m.Notices()[0], "initial-cluster has no effect")
}
