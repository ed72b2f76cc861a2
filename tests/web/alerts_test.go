//go:build integration

package web_test

import (
	"os/exec"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestAlertsLastAsLongAsTheirCauses(t *testing.T) {
	output, err := exec.CommandContext(t.Context(), tool(t, "promtool"), "test", "rules", filepath.Join(checkout(t), "examples", "alerts_test.yaml")).CombinedOutput()
	require.NoError(t, err, string(output))
}
