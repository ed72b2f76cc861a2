package config

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestHTTPSettings(t *testing.T) {
	const token = "0123456789abcdef"
	parse := func(args ...string) (*Master, error) {
		return ParseMaster(append(args, "--master-addr=127.0.0.1:8261"))
	}
	for _, arg := range []string{"--openapi", "--config=" + write(t, "openapi = true"), "--config=" + write(t, "[experimental]\nopenapi = true")} {
		m, err := parse(arg, "--http-token-path", write(t, "\ufeff"+token+"\r\n"))
		require.NoError(t, err)
		require.True(t, m.OpenAPI)
		require.Equal(t, token, m.HTTPToken)
		require.Empty(t, m.Notices())
		shown, err := m.MaskedTOML()
		require.NoError(t, err)
		require.NotContains(t, shown, token)
	}

	m, err := parse("--config", write(t, `http-allowed-hosts = ["old.example"]`), "--http-allowed-hosts", "a.example, b.example")
	require.NoError(t, err)
	require.Equal(t, []string{"a.example", "b.example"}, m.HTTPAllowedHosts)
	require.Contains(t, m.Notices()[0], "no effect without openapi")

	for arg, want := range map[string]string{
		"--http-token-path=absent":                                "cannot read absent",
		"--http-token-path=" + write(t, ""):                       "does not hold a token",
		"--http-token-path=" + write(t, "short"):                  "does not hold a token",
		"--http-token-path=" + write(t, token+"\n"+token):         "does not hold a token",
		"--http-token-path=" + write(t, strings.Repeat("a", 513)): "does not hold a token",
		"--http-allowed-hosts=dm.example:8261":                    "not a host name",
		"--http-allowed-hosts=*":                                  "not a host name",
	} {
		_, err := parse(arg)
		require.ErrorContains(t, err, want)
	}
}
