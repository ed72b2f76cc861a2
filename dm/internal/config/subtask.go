package config

import (
	"cmp"
	"slices"
	"time"
)

// TaskMode says which phases a task runs.
type TaskMode string

// The task modes.
const (
	// ModeAll copies the data, then follows the binlog.
	ModeAll TaskMode = "all"
	// ModeFull copies the data and finishes.
	ModeFull TaskMode = "full"
	// ModeIncremental follows the binlog.
	ModeIncremental TaskMode = "incremental"
)

// ShardMode says how the DDL of merged tables is coordinated.
type ShardMode string

// The shard modes.
const (
	ShardNone        ShardMode = ""
	ShardOptimistic  ShardMode = "optimistic"
	ShardPessimistic ShardMode = "pessimistic"
)

// The values of collation_compatible.
const (
	CollationLoose  = "loose"
	CollationStrict = "strict"
)

const (
	defaultMetaSchema = "dm_meta"
	defaultShadowRule = "^_(.+)_(?:new|gho)$"
	defaultTrashRule  = "^_(.+)_(?:ghc|del|old)$"
)

// Meta is where an incremental task starts. It may hold both a position and a GTID set.
type Meta struct {
	BinlogName string `yaml:"binlog-name" toml:"binlog-name"`
	BinlogPos  uint32 `yaml:"binlog-pos" toml:"binlog-pos"`
	BinlogGTID string `yaml:"binlog-gtid" toml:"binlog-gtid"`
}

// Subtask is what a task asks of one source, with its rules by value.
type Subtask struct {
	Name                string    `toml:"name"`
	SourceID            string    `toml:"source-id"`
	Mode                TaskMode  `toml:"mode"`
	IsSharding          bool      `toml:"is-sharding"`
	ShardMode           ShardMode `toml:"shard-mode"`
	StrictOptimistic    bool      `toml:"strict-optimistic-shard-mode"`
	MetaSchema          string    `toml:"meta-schema"`
	IgnoreCheckingItems []string  `toml:"ignore-checking-items"`
	CaseSensitive       bool      `toml:"case-sensitive"`
	CollationCompatible string    `toml:"collation_compatible"`
	Timezone            string    `toml:"timezone"`
	OnlineDDL           bool      `toml:"online-ddl"`
	ShadowTableRules    []string  `toml:"shadow-table-rules"`
	TrashTableRules     []string  `toml:"trash-table-rules"`
	Meta                *Meta     `toml:"meta"`
	To                  DB        `toml:"to"`

	RouteRules        []RouteRule        `toml:"route-rules"`
	FilterRules       []FilterRule       `toml:"filter-rules"`
	ExpressionFilters []ExpressionFilter `toml:"expression-filter"`
	BlockAllowList    *BlockAllowList    `toml:"block-allow-list"`

	Dumper
	Loader
	Syncer
	Validator Validator `toml:"ValidatorCfg"`

	// From, Flavor and ServerID may be stale or empty: the Source is their authority.
	From     DB     `toml:"from"`
	Flavor   string `toml:"flavor"`
	ServerID uint32 `toml:"server-id"`

	// The rest is kept for stock workers.
	OnlineDDLScheme         string           `toml:"online-ddl-scheme"`
	BlackWhiteList          *BlockAllowList  `toml:"black-white-list"`
	ColumnMappings          []map[string]any `toml:"mapping-rule"`
	Experimental            Experimental     `toml:"experimental"`
	EnableHeartbeat         bool             `toml:"enable-heartbeat"`
	HeartbeatUpdateInterval int              `toml:"heartbeat-update-interval"`
	HeartbeatReportInterval int              `toml:"heartbeat-report-interval"`
	RelayDir                string           `toml:"relay-dir"`
	UseRelay                bool             `toml:"use-relay"`
	CleanDumpFile           bool             `toml:"clean-dump-file"`
	ANSIQuotes              bool             `toml:"ansi-quotes"`
	LogLevel                string           `toml:"log-level"`
	LogFile                 string           `toml:"log-file"`
	LogFormat               string           `toml:"log-format"`
	LogRotate               string           `toml:"log-rotate"`
	PprofAddr               string           `toml:"pprof-addr"`
	StatusAddr              string           `toml:"status-addr"`

	foreign foreign
}

// DecodeSubtask reads a subtask as it is stored in etcd. Old spellings are resolved, and counts
// and names that cannot be empty get their defaults.
func DecodeSubtask(text string) (*Subtask, error) {
	var s Subtask
	var err error
	if s.foreign, err = decodeStored("task", text, &s); err != nil {
		return nil, err
	}
	s.complete()
	return &s, nil
}

func (s *Subtask) complete() {
	if s.IsSharding && s.ShardMode == ShardNone {
		s.ShardMode = ShardPessimistic
	}
	s.OnlineDDL = s.OnlineDDL || s.OnlineDDLScheme != ""
	s.BlockAllowList = cmp.Or(s.BlockAllowList, s.BlackWhiteList)
	s.MetaSchema = cmp.Or(s.MetaSchema, defaultMetaSchema)
	s.CollationCompatible = cmp.Or(s.CollationCompatible, CollationLoose)
	if len(s.ShadowTableRules) == 0 {
		s.ShadowTableRules = []string{defaultShadowRule}
	}
	if len(s.TrashTableRules) == 0 {
		s.TrashTableRules = []string{defaultTrashRule}
	}
	syncer := defaults[Syncer]()
	s.WorkerCount = cmp.Or(s.WorkerCount, syncer.WorkerCount)
	s.Batch = cmp.Or(s.Batch, syncer.Batch)
	s.QueueSize = cmp.Or(s.QueueSize, syncer.QueueSize)
	s.CheckpointFlushInterval = cmp.Or(s.CheckpointFlushInterval, syncer.CheckpointFlushInterval)
	s.Threads = cmp.Or(s.Threads, defaults[Dumper]().Threads)
	s.PoolSize = cmp.Or(s.PoolSize, defaults[Loader]().PoolSize)
	validator := defaults[Validator]()
	s.Validator.ValidateInterval = cmp.Or(max(s.Validator.ValidateInterval, 0), validator.ValidateInterval)
	s.Validator.BatchQuerySize = cmp.Or(s.Validator.BatchQuerySize, validator.BatchQuerySize)
	s.Validator.MaxPendingRowCount = cmp.Or(s.Validator.MaxPendingRowCount, validator.MaxPendingRowCount)
}

// TOML returns the subtask as it is stored in etcd, passwords included.
func (s *Subtask) TOML() (string, error) { return encodeStored(s, s.foreign) }

// FlushInterval returns the time between two checkpoints.
func (s *Subtask) FlushInterval() time.Duration {
	return time.Duration(s.CheckpointFlushInterval) * time.Second
}

// IgnoresCheck reports whether ignore-checking-items turns the named pre-check off.
func (s *Subtask) IgnoresCheck(item string) bool {
	return slices.Contains(s.IgnoreCheckingItems, item) || slices.Contains(s.IgnoreCheckingItems, "all")
}
