package config

import (
	"os"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestChangedKeys(t *testing.T) {
	example, err := os.ReadFile("../../../examples/task.yaml")
	require.NoError(t, err)
	for _, file := range []string{string(example), withList("do-dbs: [a], ignore-dbs: []"), withSQLPattern("x"), withExpressions(2, "id = 1")} {
		task, err := ParseTask(file)
		require.NoError(t, err)
		subtasks, err := task.Subtasks()
		require.NoError(t, err)
		read := subtasks[0]
		text, err := read.TOML()
		require.NoError(t, err)
		stored, err := DecodeSubtask(text)
		require.NoError(t, err)
		require.Empty(t, stored.ChangedKeys(read))

		read.To.Password, read.From.Password, read.Batch = "new", "new", 7
		read.BlockAllowList = &BlockAllowList{DoDBs: []string{"b"}}
		require.Equal(t, []string{"batch", "block-allow-list", "target-database"}, stored.ChangedKeys(read))
	}
}
