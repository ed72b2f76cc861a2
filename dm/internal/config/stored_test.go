package config

import (
	"testing"

	"github.com/BurntSushi/toml"
	"github.com/stretchr/testify/require"
)

func tree(t *testing.T, stored interface{ TOML() (string, error) }) (keys map[string]any) {
	text, err := stored.TOML()
	require.NoError(t, err)
	require.NoError(t, toml.Unmarshal([]byte(text), &keys))
	return keys
}

func parseTree(t *testing.T, text string) (keys map[string]any) {
	require.NoError(t, toml.Unmarshal([]byte(text), &keys))
	return keys
}

// A stock worker refuses a source with any other key.
func TestStoredSourceHasExactlyStocksKeys(t *testing.T) {
	source, err := ParseSource(smallSource)
	require.NoError(t, err)
	require.Equal(t, parseTree(t, `
		source-id = "s0"
		enable = true
		flavor = ""
		server-id = 0
		case-sensitive = false
		enable-gtid = false
		auto-fix-gtid = false
		enable-relay = false
		relay-dir = "relay-dir"
		relay-binlog-name = ""
		relay-binlog-gtid = ""
		meta-dir = ""
		charset = ""
		from = {host = "127.0.0.1", port = 3306, user = "root", password = "hunter2"}
		purge = {interval = 3600, expires = 0, remain-space = 15}
		[checker]
		check-enable = true
		check-interval = "5s"
		backoff-min = "1s"
		backoff-max = "5m0s"
		backoff-rollback = "5m0s"
		backoff-jitter = true
		backoff-factor = 2.0`), tree(t, source))
}

// A stock worker takes an omitted key as zero, not as the task file's default.
func TestStoredSubtaskSpellsOutStocksDefaults(t *testing.T) {
	stored := tree(t, subtasksOf(t, smallTask)[0])
	for key, want := range parseTree(t, `
		name = "t"
		source-id = "s0"
		mode = "all"
		shard-mode = ""
		meta-schema = "dm_meta"
		to = {host = "127.0.0.1", port = 4000, user = "root", password = "hunter2"}
		online-ddl = true
		collation_compatible = "loose"
		worker-count = 16
		batch = 100
		queue-size = 1024
		checkpoint-flush-interval = 30
		safe-mode-duration = "60s"
		clean-dump-file = true
		threads = 4
		chunk-filesize = "64"
		skip-tz-utc = true
		pool-size = 16
		dir = "./dumped_data"
		import-mode = "logical"
		on-duplicate-logical = "replace"
		disk-quota-physical = 0`) {
		require.Equal(t, want, stored[key], key)
	}
}

func TestStoredSubtaskReadsBack(t *testing.T) {
	for _, s := range subtasksOf(t, load(t, everything)) {
		text, err := s.TOML()
		require.NoError(t, err)
		decoded, err := DecodeSubtask(text)
		require.NoError(t, err)
		require.Equal(t, s, decoded)
		require.NoError(t, decoded.Unsupported())
	}
}

func TestKeysOfALaterReleaseAreKept(t *testing.T) {
	const text = "name = \"t\"\nlater = [1]\nto = {host = \"h\", later = true}\n[newer.deep]\na = \"b\""
	s, err := DecodeSubtask(text)
	require.NoError(t, err)
	s.To.Host = "changed"
	stored, want := tree(t, s), parseTree(t, text)
	require.Equal(t, []any{want["later"], want["newer"]}, []any{stored["later"], stored["newer"]})
	to := stored["to"].(map[string]any)
	require.Equal(t, []any{"changed", true}, []any{to["host"], to["later"]})
}

func TestUnsupportedNamesEveryFeature(t *testing.T) {
	s, err := DecodeSubtask(`
		name = "t"
		mode = "load&sync"
		extra-args = "--snapshot 1"
		mapping-rule = [{source-column = "id"}]
		expression-filter = [{schema = "a", table = "b", insert-value-expr = "RAND() > 1"}]`)
	require.NoError(t, err)
	for _, feature := range []string{"load&sync", "--snapshot", "column mapping", "RAND"} {
		require.ErrorContains(t, s.Unsupported(), feature)
	}
}

func TestBrokenStoredTextIsNotQuoted(t *testing.T) {
	_, err := DecodeSource("[from]\npassword = hunter")
	require.ErrorContains(t, err, "line 2")
	require.NotContains(t, err.Error(), "hunter")
}

func TestShownFilesHaveNoSecretsAndReadBack(t *testing.T) {
	subtasks := subtasksOf(t, load(t, everything))
	shown, err := TaskYAML(subtasks)
	require.NoError(t, err)
	require.NotRegexp(t, "0123|c2VjcmV0|ssl-ca-bytes", shown)
	require.Equal(t, "0123", subtasks[0].To.Password)
	for i, again := range subtasksOf(t, shown) {
		require.Equal(t, Mask, again.To.Password)
		again.To = subtasks[i].To
		require.Equal(t, subtasks[i], again)
	}

	source, err := ParseSource(smallSource)
	require.NoError(t, err)
	shown, err = source.MaskedYAML()
	require.NoError(t, err)
	again, err := ParseSource(shown)
	require.NoError(t, err)
	source.From.Password = Mask
	require.Equal(t, source, again)
}
