package config

import (
	"cmp"
	"math"
	"strings"
)

// Dumper holds a `mydumpers` entry: how the full copy reads.
type Dumper struct {
	MydumperPath  string `yaml:"mydumper-path" toml:"mydumper-path"`
	Threads       int    `yaml:"threads" toml:"threads"`
	ChunkFilesize string `yaml:"chunk-filesize" toml:"chunk-filesize"`
	StatementSize int64  `yaml:"statement-size" toml:"statement-size"`
	Rows          int64  `yaml:"rows" toml:"rows"`
	Where         string `yaml:"where" toml:"where"`
	SkipTzUTC     bool   `yaml:"skip-tz-utc" toml:"skip-tz-utc"`
	ExtraArgs     string `yaml:"extra-args" toml:"extra-args"`
}

func (d *Dumper) setDefaults() {
	*d = Dumper{MydumperPath: "./bin/mydumper", Threads: 4, ChunkFilesize: "64", SkipTzUTC: true}
}

// Loader holds a `loaders` entry: how the full copy writes.
type Loader struct {
	PoolSize            int      `yaml:"pool-size" toml:"pool-size"`
	Dir                 string   `yaml:"dir" toml:"dir"`
	SortingDirPhysical  string   `yaml:"sorting-dir-physical" toml:"sorting-dir-physical"`
	ImportMode          string   `yaml:"import-mode" toml:"import-mode"`
	OnDuplicate         string   `yaml:"on-duplicate" toml:"on-duplicate"`
	OnDuplicateLogical  string   `yaml:"on-duplicate-logical" toml:"on-duplicate-logical"`
	OnDuplicatePhysical string   `yaml:"on-duplicate-physical" toml:"on-duplicate-physical"`
	DiskQuotaPhysical   ByteSize `yaml:"disk-quota-physical" toml:"disk-quota-physical"`
	ChecksumPhysical    string   `yaml:"checksum-physical" toml:"checksum-physical"`
	Analyze             string   `yaml:"analyze" toml:"analyze"`
	RangeConcurrency    int      `yaml:"range-concurrency" toml:"range-concurrency"`
	CompressKVPairs     string   `yaml:"compress-kv-pairs" toml:"compress-kv-pairs"`
	PDAddr              string   `yaml:"pd-addr" toml:"pd-addr"`
	// Replace says that the file itself asks for `replace`. As stock DM's default, that value is stored
	// for every task, and a row is not overwritten on a default. A stock worker passes over this key.
	Replace bool `yaml:"-" toml:"replace-duplicates,omitempty"`
}

// The values of import-mode, and the duplicate actions that let a copy go on.
const (
	importLogical  = "logical"
	importPhysical = "physical"
	replace        = "replace"
	ignore         = "ignore"
)

// KeepsDuplicates reports whether a copied row whose key is taken is left out.
func (l Loader) KeepsDuplicates() bool { return strings.EqualFold(l.OnDuplicateLogical, ignore) }

// AllowsDuplicates reports whether the target may lack a row because another has its key.
func (l Loader) AllowsDuplicates() bool { return l.Replace || l.KeepsDuplicates() }

// inFile returns the entry as a file has to give it to mean the same.
func (l Loader) inFile() Loader {
	if l.OnDuplicateLogical == replace && !l.Replace {
		l.OnDuplicateLogical, l.OnDuplicate = "", ""
	}
	return l
}

func (l *Loader) setDefaults() {
	*l = Loader{
		PoolSize: 16, Dir: "./dumped_data", ImportMode: importLogical,
		OnDuplicatePhysical: "none", ChecksumPhysical: "required", Analyze: "optional",
	}
}

// Syncer holds a `syncers` entry: how binlog events are applied.
type Syncer struct {
	MetaFile    string `yaml:"meta-file" toml:"meta-file"`
	WorkerCount int    `yaml:"worker-count" toml:"worker-count"`
	Batch       int    `yaml:"batch" toml:"batch"`
	QueueSize   int    `yaml:"queue-size" toml:"queue-size"`
	// CheckpointFlushInterval counts seconds.
	CheckpointFlushInterval int    `yaml:"checkpoint-flush-interval" toml:"checkpoint-flush-interval"`
	Compact                 bool   `yaml:"compact" toml:"compact"`
	MultipleRows            bool   `yaml:"multiple-rows" toml:"multiple-rows"`
	MaxRetry                int    `yaml:"max-retry" toml:"max-retry"`
	AutoFixGTID             bool   `yaml:"auto-fix-gtid" toml:"auto-fix-gtid"`
	EnableGTID              bool   `yaml:"enable-gtid" toml:"enable-gtid"`
	DisableDetect           bool   `yaml:"disable-detect" toml:"disable-detect"`
	SafeMode                bool   `yaml:"safe-mode" toml:"safe-mode"`
	SafeModeDuration        string `yaml:"safe-mode-duration" toml:"safe-mode-duration"`
	EnableANSIQuotes        bool   `yaml:"enable-ansi-quotes" toml:"enable-ansi-quotes"`
}

func (s *Syncer) setDefaults() {
	*s = Syncer{WorkerCount: 16, Batch: 100, QueueSize: 1024, CheckpointFlushInterval: 30, SafeModeDuration: "60s"}
}

// The modes of a validator.
const (
	ValidateNone = "none"
	// ValidateFast checks that rows exist, and ValidateFull their values too.
	ValidateFast = "fast"
	ValidateFull = "full"
)

// Validator holds a `validators` entry.
type Validator struct {
	Mode               string   `yaml:"mode" toml:"mode"`
	WorkerCount        int      `yaml:"worker-count" toml:"worker-count"`
	ValidateInterval   Duration `yaml:"validate-interval" toml:"validate-interval"`
	CheckInterval      Duration `yaml:"check-interval" toml:"check-interval"`
	RowErrorDelay      Duration `yaml:"row-error-delay" toml:"row-error-delay"`
	MetaFlushInterval  Duration `yaml:"meta-flush-interval" toml:"meta-flush-interval"`
	BatchQuerySize     int      `yaml:"batch-query-size" toml:"batch-query-size"`
	MaxPendingRowSize  string   `yaml:"max-pending-row-size" toml:"max-pending-row-size"`
	MaxPendingRowCount int      `yaml:"max-pending-row-count" toml:"max-pending-row-count"`
	StartTime          string   `yaml:"-" toml:"start-time"`
}

func (v *Validator) setDefaults() {
	*v = Validator{
		Mode: ValidateNone, WorkerCount: 4, ValidateInterval: 10 * second, CheckInterval: 5 * second,
		RowErrorDelay: 30 * minute, MetaFlushInterval: 5 * minute, BatchQuerySize: 100,
		MaxPendingRowSize: "500m", MaxPendingRowCount: math.MaxInt32,
	}
}

// On reports whether there is a validator, which may be stopped.
func (v Validator) On() bool { return v.Mode != "" && v.Mode != ValidateNone }

// PendingBytes returns max-pending-row-size.
func (v Validator) PendingBytes() (int64, error) {
	var size ByteSize
	err := size.UnmarshalText([]byte(cmp.Or(v.MaxPendingRowSize, defaults[Validator]().MaxPendingRowSize)))
	return int64(size), err
}

// Experimental holds a task's `experimental` block.
type Experimental struct {
	AsyncCheckpointFlush bool `yaml:"async-checkpoint-flush" toml:"async-checkpoint-flush"`
}

// defaulter is a block whose omitted keys are not zero.
type defaulter interface{ setDefaults() }

// defaults returns a block with every key omitted.
func defaults[T any]() T {
	var block T
	if d, ok := any(&block).(defaulter); ok {
		d.setDefaults()
	}
	return block
}
