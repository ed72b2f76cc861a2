package config

import (
	"math"
	"reflect"
	"slices"
)

// This file says what each key of a task or source file does. A key that it does not mention is
// supported. Keys are named block.key; docs/configuration.md has a table for each block.

var blocks = map[reflect.Type]string{
	reflect.TypeFor[Task]():             "task",
	reflect.TypeFor[Instance]():         "mysql-instances",
	reflect.TypeFor[Meta]():             "meta",
	reflect.TypeFor[RouteRule]():        "routes",
	reflect.TypeFor[TableExtractor]():   "extract-table",
	reflect.TypeFor[SchemaExtractor]():  "extract-schema",
	reflect.TypeFor[SourceExtractor]():  "extract-source",
	reflect.TypeFor[FilterRule]():       "filters",
	reflect.TypeFor[ExpressionFilter](): "expression-filter",
	reflect.TypeFor[BlockAllowList]():   "block-allow-list",
	reflect.TypeFor[TablePattern]():     "do-tables",
	reflect.TypeFor[Dumper]():           "mydumpers",
	reflect.TypeFor[Loader]():           "loaders",
	reflect.TypeFor[Syncer]():           "syncers",
	reflect.TypeFor[Validator]():        "validators",
	reflect.TypeFor[Experimental]():     "experimental",
	reflect.TypeFor[Source]():           "source",
	reflect.TypeFor[Purge]():            "purge",
	reflect.TypeFor[Checker]():          "checker",
	reflect.TypeFor[DB]():               "target-database",
	reflect.TypeFor[Security]():         "security",
}

const (
	noDumpTool  = "it tunes stock DM's dump tool"
	noPhysical  = "it tunes physical import"
	ownPace     = "the validator paces itself by how far behind the task is"
	obsolete    = "stock DM has retired it too"
	exactlyOnce = "progress commits with the rows, so none is applied twice"
	ownBatching = "rows are batched by `batch` alone"
	ownBackoff  = "lost connections are always retried, with a backoff of the worker's own"
	fromBinlog  = "each statement's SQL mode is read from the binlog"
)

// inert holds the keys that have no effect, with the reason. They still reach a stock worker.
var inert = because(map[string][]string{
	noDumpTool: {
		"mydumpers.mydumper-path", "mydumpers.chunk-filesize", "mydumpers.statement-size", "mydumpers.rows",
	},
	noPhysical: {
		"loaders.sorting-dir-physical", "loaders.on-duplicate-physical", "loaders.disk-quota-physical", "loaders.checksum-physical",
		"loaders.analyze", "loaders.range-concurrency", "loaders.compress-kv-pairs", "loaders.pd-addr",
	},
	ownPace: {"validators.worker-count", "validators.check-interval", "validators.meta-flush-interval"},
	"a row is reported once the task is known to have passed its last change": {"validators.row-error-delay"},
	obsolete: {
		"task.enable-heartbeat", "task.heartbeat-update-interval", "task.heartbeat-report-interval", "syncers.meta-file",
		"syncers.max-retry", "syncers.auto-fix-gtid", "syncers.disable-detect", "source.auto-fix-gtid", "source.meta-dir",
		"source.charset", "source.tracer",
	},
	exactlyOnce: {"syncers.safe-mode-duration", "experimental.async-checkpoint-flush"},
	ownBatching: {"syncers.queue-size", "syncers.compact", "syncers.multiple-rows"},
	ownBackoff: {
		"checker.check-enable", "checker.backoff-rollback", "checker.backoff-max", "checker.check-interval",
		"checker.backoff-min", "checker.backoff-jitter", "checker.backoff-factor",
	},
	fromBinlog:                              {"task.ansi-quotes", "syncers.enable-ansi-quotes"},
	"use `start-task --remove-meta`":        {"task.remove-meta"},
	"the source's `enable-gtid` decides":    {"syncers.enable-gtid"},
	"TIMESTAMP values always travel in UTC": {"mydumpers.skip-tz-utc"},
})

func because(keysByReason map[string][]string) map[string]string {
	reasons := map[string]string{}
	for reason, ids := range keysByReason {
		for _, id := range ids {
			reasons[id] = reason
		}
	}
	return reasons
}

type refusal struct{ feature, alternative string }

const keepKeysApart = "Keep the shards' keys apart upstream, or create the target table without the key that collides."

// refusals holds the keys that may only have their default, and, as key=value, refused values.
var refusals = map[string]refusal{
	"task.task-mode=dump":      {"task-mode dump", "Export with Dumpling, or copy straight to the target with task-mode full."},
	"task.task-mode=load&sync": {"task-mode load&sync", "Use task-mode all, or import the dump with TiDB Lightning and use task-mode incremental."},
	"task.column-mappings":     {"column mapping (column-mappings)", keepKeysApart},

	"mysql-instances.column-mapping-rules": {"column mapping (column-mapping-rules)", keepKeysApart},
}

var duplicateActions = []string{replace, "error", ignore}

// choices holds the values of the keys that take one of a few, in any letter case.
var choices = map[string][]string{
	"task.task-mode":                {string(ModeAll), string(ModeFull), string(ModeIncremental)},
	"task.shard-mode":               {string(ShardOptimistic), string(ShardPessimistic)},
	"task.collation_compatible":     {CollationLoose, CollationStrict},
	"task.online-ddl-scheme":        {"gh-ost", "pt"},
	"task.ignore-checking-items":    checkingItems,
	"filters.action":                {string(Do), string(Ignore), string(Error)},
	"filters.events":                slices.Concat(eventClasses, RowEvents, IncompatibleEvents, otherDDLEvents, silentEvents),
	"loaders.import-mode":           {"logical", "sql", "loader", importPhysical},
	"loaders.on-duplicate":          duplicateActions,
	"loaders.on-duplicate-logical":  duplicateActions,
	"loaders.on-duplicate-physical": {"none", "manual"},
	"loaders.checksum-physical":     {"required", "optional", "off"},
	"loaders.analyze":               {"required", "optional", "off"},
	"validators.mode":               {ValidateNone, ValidateFast, ValidateFull},
	"source.flavor":                 {FlavorMySQL, FlavorMariaDB},
}

const maxThreads = 1024

// ceilings holds the largest value of each count. Zero stands for the default.
var ceilings = map[string]int64{
	"target-database.port":               math.MaxUint16,
	"target-database.max-allowed-packet": 1 << 30,
	"mysql-instances.mydumper-thread":    maxThreads,
	"mysql-instances.loader-thread":      maxThreads,
	"mysql-instances.syncer-thread":      maxThreads,
	"mydumpers.threads":                  maxThreads,
	"mydumpers.statement-size":           math.MaxInt64,
	"mydumpers.rows":                     math.MaxInt64,
	"loaders.pool-size":                  maxThreads,
	"syncers.worker-count":               maxThreads,
	"syncers.batch":                      1_000_000,
	"validators.batch-query-size":        10_000,
	"validators.max-pending-row-count":   math.MaxInt64,
	"purge.interval":                     math.MaxInt32,
	"purge.expires":                      1_000_000,
	"purge.remain-space":                 math.MaxInt32,
	"syncers.queue-size":                 math.MaxInt32,
	"syncers.checkpoint-flush-interval":  math.MaxInt32,
}

var checkingItems = []string{
	"all", "dump_privilege", "replication_privilege", "target_privilege", "version", "server_id", "binlog_enable",
	"binlog_format", "binlog_row_image", "binlog_db", "meta_position", "table_schema", "schema_of_shard_tables",
	"auto_increment_ID", "online_ddl", "conn_number", "empty_region", "region_distribution", "downstream_version",
	"free_space", "downstream_mutex_features", "downstream_table_empty",
}
