package config

import (
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/shardmerge/dm/dm/internal/base/dmerr"
)

const (
	exampleTask   = "../../../examples/task.yaml"
	exampleSource = "../../../examples/source.yaml"
	everything    = "testdata/everything.yaml"

	smallTask = `name: t
task-mode: all
target-database:
  host: 127.0.0.1
  port: 4000
  user: root
  password: hunter2
mysql-instances:
  - source-id: s0
`
	smallSource = "source-id: s0\nfrom: {host: 127.0.0.1, port: 3306, user: root, password: hunter2}\n"
)

func load(t *testing.T, path string) string {
	text, err := os.ReadFile(path)
	require.NoError(t, err)
	return string(text)
}

func subtasksOf(t *testing.T, text string) []*Subtask {
	task, err := ParseTask(text)
	require.NoError(t, err)
	subtasks, err := task.Subtasks()
	require.NoError(t, err)
	return subtasks
}

func edit(text string, oldNew ...string) string { return strings.NewReplacer(oldNew...).Replace(text) }

func TestExamples(t *testing.T) {
	source, err := ParseSource(load(t, exampleSource))
	require.NoError(t, err)
	s := subtasksOf(t, load(t, exampleTask))[0]
	require.Equal(t, []any{source.SourceID, ModeAll, ShardOptimistic, 2}, []any{s.SourceID, s.Mode, s.ShardMode, len(s.RouteRules)})
}

func TestSubtasksHoldTheirRulesByValue(t *testing.T) {
	subtasks := subtasksOf(t, load(t, everything))
	east, west := subtasks[0], subtasks[1]
	require.Equal(t, ShardPessimistic, east.ShardMode)
	require.True(t, east.OnlineDDL)
	require.Equal(t, "0123", east.To.Password)
	require.Equal(t, "PEM", string(east.To.Security.SSLCABytes))
	require.Equal(t, &Meta{"binlog.000002", 1434, "00000000-0000-0000-0000-000000000001:1-6"}, east.Meta)
	require.Equal(t, RouteRule{SchemaPattern: "shop_*", TablePattern: "orders_*", TargetSchema: "shop", TargetTable: "orders"}, east.RouteRules[0])
	require.Equal(t, []TablePattern{{"~^shop_", "tmp*"}}, east.BlockAllowList.IgnoreTables)
	require.Equal(t, []int{8, 16, 3, 100, 1}, []int{east.Threads, east.PoolSize, east.WorkerCount, east.Batch, east.CheckpointFlushInterval})
	require.Equal(t, []string{"logical", "ignore"}, []string{east.ImportMode, east.OnDuplicateLogical})

	require.Equal(t, []int{2, 5, 16, 7, 30}, []int{west.Threads, west.PoolSize, west.WorkerCount, west.Batch, west.CheckpointFlushInterval})
	require.Equal(t, east.RouteRules[:1], west.RouteRules)
	require.Nil(t, west.Meta)
	require.Nil(t, west.BlockAllowList)
}

func TestUntidyFilesReadLikeCleanOnes(t *testing.T) {
	clean := load(t, everything)
	for name, text := range map[string]string{
		"BOM and CRLF": "\ufeff" + edit(clean, "\n", "\r\n"),
		"quotes":       edit(clean, "4000", `"4000"`, "1434", "' 1434 '", "true", `"True"`, "false", "off"),
		"leading zero": edit(clean, "4000", "04000"),
		"letter case":  edit(clean, "incremental", "Incremental", "Ignore", "IGNORE", "drop table", "DROP TABLE", "_ID", "_id"),
		"markers":      "---\n" + clean + "---\n",
		"empty values": clean + "shard-mode: \"\"\nvalidators:\ncolumn-mappings: {}\nshadow-table-rules: []\n",
	} {
		require.Equal(t, subtasksOf(t, clean), subtasksOf(t, text), name)
	}
}

func TestNotices(t *testing.T) {
	for text, want := range map[string][]string{
		"    mydumper: {chunk-filesize: 64, rows: 0}\nenable-heartbeat: false\n":                         nil,
		"    mydumper: {rows: 5}\n  - {source-id: s1, mydumper: {rows: 6}}\n":                            {"mydumpers.rows"},
		"    mydumper: {extra-args: -t 2 --consistency lock -s100}\n    loader: {import-mode: Physical}": {"--consistency in extra-args", "--statement-size in extra-args", "import-mode physical"},
		"    meta: {binlog-name: b.1}\nremove-meta: true\nsyncers: {a: {batch: 1}}":                      {"remove-meta", "meta", "syncers.a"},
	} {
		task, err := ParseTask(smallTask + text)
		require.NoError(t, err)
		var keys []string
		for _, notice := range task.Notices() {
			key, _, _ := strings.Cut(notice, " has no effect: ")
			keys = append(keys, key)
		}
		require.Equal(t, want, keys)
	}
	source, err := ParseSource(edit(smallSource, "}", ", session: {sql_mode: ''}}") +
		"filters: [{schema-pattern: a, action: Ignore, events: [recover table]}]")
	require.NoError(t, err)
	require.Regexp(t, `^\[session.sql_mode has no effect.*"recover table" has no effect`, fmt.Sprint(source.Notices()))
}

func TestAMetaWithoutAPositionIsNone(t *testing.T) {
	for _, meta := range []string{"", "{}", "{binlog-name: '', binlog-pos: 0}", "{binlog-pos: 4}"} {
		require.Nil(t, subtasksOf(t, edit(smallTask, "all", "incremental")+"    meta: "+meta)[0].Meta, meta)
	}
}

func TestOnlyTheFileAsksToReplaceDuplicates(t *testing.T) {
	for loader, want := range map[string]bool{
		"{}": false, "{on-duplicate-logical: ''}": false, "{on-duplicate-logical: Replace}": true, "{on-duplicate: replace}": true,
		"{on-duplicate: replace, on-duplicate-logical: error}": false,
	} {
		subtasks := subtasksOf(t, smallTask+"    loader: "+loader)
		shown, err := TaskYAML(subtasks)
		require.NoError(t, err)
		require.Equal(t, []bool{want, want}, []bool{subtasks[0].Replace, subtasksOf(t, shown)[0].Replace}, loader)
	}
}

func TestExtraArgsChooseWhatIsCopied(t *testing.T) {
	for args, want := range map[string][]any{
		``:                                       {"id < 9", 0, true, true},
		`--where "s = 'a  b'" -t8`:               {"s = 'a  b'", 8, true, true},
		`--where='id > 1' -B shop,x`:             {"id > 1", 0, true, false},
		`--where "" -T Shop.Orders`:              {"", 0, true, false},
		`-f '*.*' --filter '!shop.or*' -F 256MB`: {"id < 9", 0, false, true},
	} {
		scope, err := Dumper{Where: "id < 9", ExtraArgs: args}.Scope()
		require.NoError(t, err, args)
		require.Equal(t, want, []any{scope.Where, scope.Threads, scope.Covers("shop", "orders"), scope.Covers("other", "orders")}, args)
	}
}

func TestTaskRefusals(t *testing.T) {
	filter := func(rule string) string { return smallTask + "    filter-rules: [f]\nfilters: {f: {" + rule + "}}" }
	route := func(rule string) string { return smallTask + "    route-rules: [r]\nroutes: {r: {" + rule + "}}" }
	bomb := "a0: &a0 [x, x, x, x, x, x, x, x, x, x]\n"
	for i := 1; i < 12; i++ {
		bomb += fmt.Sprintf("a%d: &a%d [%s]\n", i, i, strings.Repeat(fmt.Sprintf("*a%d, ", i-1), 10))
	}
	for _, c := range [][2]string{
		{"# nothing\n", "is empty"},
		{"words", "must be a block of keys"},
		{smallTask + "\tx: 1", "not valid YAML: line"},
		{smallTask + "---\n" + smallTask, "second YAML document"},
		{smallTask + "name: u", "line 10: name is already set on line 1"},
		{smallTask + "shard_mode: optimistic", `line 10: unknown key "shard_mode" at the top level.*Did you mean "shard-mode"`},
		{smallTask + "    route-rule: []", `under mysql-instances\[0\].*Did you mean "route-rules"`},
		{"\xff\xfen\x00", "is in UTF-16"},
		{"n\x00a\x00", "UTF-16"},
		{smallTask + "# caf\xe9", "line 10: the text is not UTF-8"},
		{smallTask + strings.Repeat("#", MaxFileSize), "1 MiB"},
		{strings.Repeat("[", 100_000), "32 levels"},
		{"a: &a [*a]", "32 levels"},
		{bomb, "aliases expanded"},
		{"a: &a " + strings.Repeat("x", 500_000) + "\nb: [" + strings.Repeat("*a,", 40) + "]", "aliases expanded"},

		{edit(smallTask, "name: t", "name: "+strings.Repeat("n", 47)), "has 47 characters.*Shorten it to 46"},
		{edit(smallTask, "s0", strings.Repeat("s", 33)), "line 9.*Shorten it to 32"},
		{edit(smallTask, "task-mode: all\n", ""), "task-mode is not set"},
		{edit(smallTask, "all", "most"), `cannot be "most".*all, full, incremental`},
		{edit(smallTask, "4000", "65536"), "line 5: target-database.port is 65536"},
		{edit(smallTask, "4000", "40.5"), "a whole number"},
		{edit(smallTask, "  port: 4000\n", ""), "line 3: target-database.port is not set"},
		{edit(smallTask, "  user: root\n", ""), "user is not set"},
		{smallTask + "expression-filter: {e: {schema: a, table: b, delete-value-expr: " + strings.Repeat("1+", 40_000) + "1}}", "64 KiB"},
		{edit(smallTask, "0.1", "0.1:4000"), "not a host name"},
		{edit(smallTask, "  - source-id: s0\n", ""), "lists no source"},
		{smallTask + "  - source-id: s0", `line 10.*repeats "s0"`},
		{smallTask + "    route-rules: r", "must be a list"},
		{smallTask + "    route-rules: [r2]\nroutes: {r1: {schema-pattern: a, target-schema: b}}", `"r2", which is not defined under routes.*"r1"`},
		{smallTask + "routes: {r1: {schema-pattern: a, target-schema: b}}", "routes.r1 is used by no source"},
		{smallTask + "    block-allow-list: b", "not defined under block-allow-list"},
		{smallTask + "    syncer: {}\n    syncer-config-name: a", "both syncer and syncer-config-name"},
		{smallTask + "    syncer: {safe-mode-duration: soon}", "not a duration"},
		{smallTask + "    syncer-thread: -1", "is -1"},
		{smallTask + "timezone: Mars/Base", "not a time zone"},
		{smallTask + "strict-optimistic-shard-mode: true", "needs shard-mode optimistic"},
		{smallTask + "shadow-table-rules: [_gho]", "has 0 groups"},
		{smallTask + "block-allow-list: {b: {do-dbs: ['a*b']}}", "block-allow-list.b: a pattern is not valid"},
		{edit(smallTask, "  user:", "  session: {'a=1, b': 2}\n  user:"), "not the name of a variable"},
		{route("schema-pattern: '~(', target-schema: b"), "routes.r: a pattern is not valid"},
		{route("schema-pattern: a"), "lacks schema-pattern or target-schema"},
		{filter("schema-pattern: a, action: Do, events: [upsert]"), `cannot be "upsert"`},
		{filter("schema-pattern: a, action: Do, sql-pattern: ['(']"), "sql-pattern is not valid"},
		{filter("schema-pattern: '~a', action: Do"), "cannot be regular expressions"},
		{filter("schema-pattern: a"), "action is not set"},
		{smallTask + "    filter-rules: [f, g]\nfilters: {f: &f {schema-pattern: a, action: Do}, g: *f}", "two filters"},

		{edit(smallTask, "all", "dump"), "code=90003.*line 2.*task-mode dump is not supported"},
		{smallTask + "    mydumper: {where: id > 1 LIMIT 5}", "line 10.*mydumper.*not an SQL expression"},
		{smallTask + "    mydumper: {where: '1) UNION (SELECT 1'}", "not an SQL expression"},
		{smallTask + "    mydumper: {extra-args: --snapshot 5}", "code=90003.*--snapshot is not supported"},
		{smallTask + "    mydumper: {extra-args: --consistency=Snapshot}", "code=90003.*--consistency=snapshot"},
		{smallTask + "    mydumper: {extra-args: --no-views=false}", "code=90003.*--no-views"},
		{smallTask + "    mydumper: {extra-args: --key k.pem}", "code=90003.*--key.*from.security"},
		{smallTask + "    mydumper: {extra-args: -f @rules.txt}", "code=90003.*cannot name a file"},
		{smallTask + "    mydumper: {extra-args: --compress gz}", "unknown flag: --compress"},
		{smallTask + "    mydumper: {extra-args: --where id > 1}", "belongs to no argument"},
		{smallTask + "    mydumper: {extra-args: --where 'id}", "not closed"},
		{smallTask + "    mydumper: {extra-args: -T orders}", "names no database"},
		{smallTask + "validators: {v: {max-pending-row-size: lots}}", "max-pending-row-size has a value of the wrong form"},
		{smallTask + "column-mappings: {c: {expression: partition id}}", "code=90003.*column mapping"},
		{route("schema-pattern: a, target-schema: b, extract-table: {target-column: c}"), "extract-table lacks.*group"},
		{route(`schema-pattern: a, target-schema: b, extract-source: {target-column: c, source-regexp: "("}`), "pattern"},
		{smallTask + "expression-filter: {e: {schema: a, table: b, delete-value-expr: 'md5(c) = 1'}}", "code=90003.*function MD5"},

		// Slips that put the password where something else belongs.
		{edit(smallTask, "hunter2", "*hunter2"), "names no anchor"},
		{edit(smallTask, "hunter2", "!hunter2"), "must be a single value"},
		{edit(smallTask, "hunter2", "[hunter2]"), "must be a single value"},
		{edit(smallTask, "  password: ", "    password:"), "runs on"},
		{edit(smallTask, "  user: root\n  password: ", "    password:"), "a whole number"},
		{"target-database: {password: a,hunter2}", "unknown key without a value"},
		{"target-database: root:hunter2@host", "must be a block"},
		{"password=hunter2: 1", `unknown key "password"`},
	} {
		_, err := ParseTask(c[0])
		require.Error(t, err, c[1])
		require.Regexp(t, c[1], err.Error())
		require.NotEmpty(t, dmerr.From(err).Remedy, c[1])
		require.NotContains(t, err.Error(), "hunter2")
	}
}

func TestSourceRefusals(t *testing.T) {
	for text, want := range map[string]string{
		smallSource + "purge: {interval: -1}":       "purge.interval is -1",
		smallSource + "flavor: oracle":              "mysql, mariadb",
		smallSource + "server-id: 4294967296":       "0 to 4294967295",
		smallSource + "checker: {backoff-max: 1ms}": "under 1s",
		smallSource + "filters: [{action: Ignore}]": "filters[0]: schema-pattern is not set",
		"source-id: s0": "from.host is not set",
		edit(smallSource, "source-id: s0", "charset:"): "source-id is not set",
	} {
		_, err := ParseSource(text)
		require.ErrorContains(t, err, want)
	}
}

func FuzzParseTask(f *testing.F) {
	f.Add(smallTask)
	seed, err := os.ReadFile(everything)
	require.NoError(f, err)
	f.Add(string(seed))
	f.Fuzz(func(t *testing.T, text string) {
		if _, err := ParseTask(text); err != nil {
			require.NotEmpty(t, dmerr.From(err).Remedy)
			return
		}
		for _, s := range subtasksOf(t, text) {
			require.NoError(t, s.Unsupported())
			stored, err := s.TOML()
			require.NoError(t, err)
			_, err = DecodeSubtask(stored)
			require.NoError(t, err)
		}
	})
}
