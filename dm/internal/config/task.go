package config

import (
	"cmp"
	"maps"
	"slices"
)

// Task is a task file.
type Task struct {
	Name                string     `yaml:"name"`
	Mode                TaskMode   `yaml:"task-mode"`
	IsSharding          bool       `yaml:"is-sharding"`
	ShardMode           ShardMode  `yaml:"shard-mode"`
	StrictOptimistic    bool       `yaml:"strict-optimistic-shard-mode"`
	IgnoreCheckingItems []string   `yaml:"ignore-checking-items"`
	MetaSchema          string     `yaml:"meta-schema"`
	Timezone            string     `yaml:"timezone"`
	CaseSensitive       bool       `yaml:"case-sensitive"`
	CollationCompatible string     `yaml:"collation_compatible"`
	Target              DB         `yaml:"target-database"`
	Instances           []Instance `yaml:"mysql-instances"`
	OnlineDDL           bool       `yaml:"online-ddl"`
	ShadowTableRules    []string   `yaml:"shadow-table-rules"`
	TrashTableRules     []string   `yaml:"trash-table-rules"`
	OnlineDDLScheme     string     `yaml:"online-ddl-scheme"`

	Routes            map[string]RouteRule        `yaml:"routes"`
	Filters           map[string]FilterRule       `yaml:"filters"`
	ExpressionFilters map[string]ExpressionFilter `yaml:"expression-filter"`
	BlockAllowLists   map[string]BlockAllowList   `yaml:"block-allow-list"`
	BlackWhiteLists   map[string]BlockAllowList   `yaml:"black-white-list"`
	ColumnMappings    map[string]any              `yaml:"column-mappings"`
	Dumpers           map[string]Dumper           `yaml:"mydumpers"`
	Loaders           map[string]Loader           `yaml:"loaders"`
	Syncers           map[string]Syncer           `yaml:"syncers"`
	Validators        map[string]Validator        `yaml:"validators"`

	EnableHeartbeat         bool         `yaml:"enable-heartbeat"`
	HeartbeatUpdateInterval int          `yaml:"heartbeat-update-interval"`
	HeartbeatReportInterval int          `yaml:"heartbeat-report-interval"`
	CleanDumpFile           bool         `yaml:"clean-dump-file"`
	ANSIQuotes              bool         `yaml:"ansi-quotes"`
	RemoveMeta              bool         `yaml:"remove-meta"`
	Experimental            Experimental `yaml:"experimental"`

	notices []string
}

func (t *Task) setDefaults() {
	*t = Task{
		MetaSchema: defaultMetaSchema, CollationCompatible: CollationLoose, OnlineDDL: true,
		HeartbeatUpdateInterval: 1, HeartbeatReportInterval: 10, CleanDumpFile: true,
	}
}

// Instance is an entry of mysql-instances: a source, and the names of the rules that apply to it.
type Instance struct {
	SourceID           string   `yaml:"source-id"`
	Meta               *Meta    `yaml:"meta"`
	RouteRules         []string `yaml:"route-rules"`
	FilterRules        []string `yaml:"filter-rules"`
	ExpressionFilters  []string `yaml:"expression-filters"`
	ColumnMappingRules []string `yaml:"column-mapping-rules"`
	BlockAllowList     string   `yaml:"block-allow-list"`
	BlackWhiteList     string   `yaml:"black-white-list"`

	DumperName    string  `yaml:"mydumper-config-name"`
	Dumper        *Dumper `yaml:"mydumper"`
	DumperThreads int     `yaml:"mydumper-thread"`
	LoaderName    string  `yaml:"loader-config-name"`
	Loader        *Loader `yaml:"loader"`
	LoaderThreads int     `yaml:"loader-thread"`
	SyncerName    string  `yaml:"syncer-config-name"`
	Syncer        *Syncer `yaml:"syncer"`
	SyncerThreads int     `yaml:"syncer-thread"`
	ValidatorName string  `yaml:"validator-config-name"`
}

// ParseTask reads and checks a task file. It opens no other file and no connection.
func ParseTask(text string) (*Task, error) {
	t := new(Task)
	r, err := readYAML("the task file", text, t)
	if err != nil {
		return nil, err
	}
	if err := t.check(r); err != nil {
		return nil, err
	}
	t.notices = r.notices
	return t, nil
}

// Notices names, once each, the keys that the task file sets although they have no effect.
func (t *Task) Notices() []string { return t.notices }

// Subtasks returns one subtask for each entry of mysql-instances, in their order. The master
// still has to resolve To, and to fill in From and, for an incremental task without one, Meta.
func (t *Task) Subtasks() ([]*Subtask, error) {
	if err := t.checkInstances(&reader{what: "the task"}); err != nil {
		return nil, err
	}
	subtasks := make([]*Subtask, len(t.Instances))
	for i, instance := range t.Instances {
		subtasks[i] = t.subtask(instance)
	}
	return subtasks, nil
}

func (t *Task) subtask(in Instance) *Subtask {
	s := &Subtask{
		Name: t.Name, SourceID: in.SourceID, Mode: t.Mode, MetaSchema: t.MetaSchema, To: t.Target,
		IsSharding: t.IsSharding, ShardMode: t.ShardMode, StrictOptimistic: t.StrictOptimistic,
		IgnoreCheckingItems: t.IgnoreCheckingItems, CaseSensitive: t.CaseSensitive,
		CollationCompatible: t.CollationCompatible, Timezone: t.Timezone,
		OnlineDDL: t.OnlineDDL, OnlineDDLScheme: t.OnlineDDLScheme,
		ShadowTableRules: t.ShadowTableRules, TrashTableRules: t.TrashTableRules,

		RouteRules:        pick(t.Routes, in.RouteRules),
		FilterRules:       pick(t.Filters, in.FilterRules),
		ExpressionFilters: pick(t.ExpressionFilters, in.ExpressionFilters),
		Dumper:            settings(t.Dumpers, in.DumperName, in.Dumper),
		Loader:            settings(t.Loaders, in.LoaderName, in.Loader),
		Syncer:            settings(t.Syncers, in.SyncerName, in.Syncer),
		Validator:         settings(t.Validators, in.ValidatorName, nil),

		EnableHeartbeat: t.EnableHeartbeat, HeartbeatUpdateInterval: t.HeartbeatUpdateInterval,
		HeartbeatReportInterval: t.HeartbeatReportInterval, CleanDumpFile: t.CleanDumpFile,
		ANSIQuotes: t.ANSIQuotes, Experimental: t.Experimental,
	}
	s.To.Session = maps.Clone(t.Target.Session)
	if list, ok := t.lists()[in.list()]; ok {
		s.BlockAllowList = &list
	}
	if in.Meta != nil && in.Meta.BinlogName+in.Meta.BinlogGTID != "" && t.Mode == ModeIncremental {
		meta := *in.Meta
		if meta.BinlogName != "" {
			meta.BinlogPos = max(meta.BinlogPos, firstEventOffset)
		}
		s.Meta = &meta
	}
	s.Threads = cmp.Or(in.DumperThreads, s.Threads)
	s.PoolSize = cmp.Or(in.LoaderThreads, s.PoolSize)
	s.WorkerCount = cmp.Or(in.SyncerThreads, s.WorkerCount)
	s.ChunkFilesize = cmp.Or(s.ChunkFilesize, defaults[Dumper]().ChunkFilesize)
	if s.ImportMode != importPhysical {
		s.ImportMode = importLogical // "sql" and "loader" are its old names
	}
	asked := cmp.Or(s.OnDuplicateLogical, s.OnDuplicate)
	s.OnDuplicateLogical, s.Replace = cmp.Or(asked, replace), asked == replace
	if scope, err := s.Scope(); err == nil {
		s.Threads = cmp.Or(scope.Threads, s.Threads)
	}
	s.complete()
	return s
}

// firstEventOffset is where a binlog file's events begin.
const firstEventOffset = 4

// lists returns the block-allow lists under both spellings.
func (t *Task) lists() map[string]BlockAllowList {
	lists := map[string]BlockAllowList{}
	maps.Copy(lists, t.BlackWhiteLists)
	maps.Copy(lists, t.BlockAllowLists)
	return lists
}

func (in Instance) list() string { return cmp.Or(in.BlockAllowList, in.BlackWhiteList) }

func pick[R any](rules map[string]R, names []string) []R {
	var picked []R
	for _, name := range names {
		picked = append(picked, rules[name])
	}
	return picked
}

// settings returns the block that an instance holds or names, or else the defaults.
func settings[B any](named map[string]B, name string, inline *B) B {
	if inline != nil {
		return *inline
	}
	if block, ok := named[name]; ok {
		return block
	}
	return defaults[B]()
}

func sortedKeys[V any](m map[string]V) []string { return slices.Sorted(maps.Keys(m)) }
