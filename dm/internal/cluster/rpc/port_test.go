package rpc

import (
	"crypto/tls"
	"net"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestExposure(t *testing.T) {
	loopback, everywhere := &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1)}, &net.TCPAddr{IP: net.IPv6unspecified}
	require.Empty(t, exposure(loopback, nil))
	require.Contains(t, exposure(everywhere, nil), "without TLS")
	require.Contains(t, exposure(everywhere, &tls.Config{}), "without client certificates")
	require.Empty(t, exposure(everywhere, &tls.Config{ClientAuth: tls.RequireAndVerifyClientCert}))
}
