package apply

import (
	"testing"

	"github.com/stretchr/testify/require"
)

func TestOnlyDocumentsThatCompareEqualAreNudged(t *testing.T) {
	for _, c := range [][3]string{
		{`7.0`, `7`, `7.000001e+00`},
		{`1`, `0.9999999999`, `1.000001e+00`},
		{`{"a": [5, -3], "b": 1e15}`, `{"a": [5, -3.0], "b": 1000000000000000}`, `{"a": [5, -2.999999e+00], "b": 1e15}`},
		{`1e15`, `1000000000000000`, `1.0000000000000001e+15`},
		{`JSON_ARRAY(0,x'0e12')`, `JSON_ARRAY(-1e-9,x'0e12')`, `JSON_ARRAY(1e-06,x'0e12')`},
		{`7`, `7.0000001`, ``},
		{`7.0`, `7.000000001`, ``},
		{`[7.0, "a"]`, `[7, "b"]`, ``},
		{`[7.0]`, `[7, 8]`, ``},
		{`"\u0e01"`, `"\u0"`, ``},
		{``, `0.0`, ``},
	} {
		require.Equal(t, c[2], nudgedJSON(c[0], c[1]), c)
	}
}
