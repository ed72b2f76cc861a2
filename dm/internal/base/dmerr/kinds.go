package dmerr

// Kinds whose codes stock DM also uses, for the same situations.
var (
	DDLConflict     = Kind{11111, "functional", "internal", "medium"}
	DDLMustWait     = Kind{11127, "functional", "internal", "high"}
	ShardDDLPaused  = Kind{36062, "sync-unit", "internal", "high"}
	LockNotFound    = Kind{38019, "dm-master", "internal", "high"}
	UnlockRefused   = Kind{38020, "dm-master", "internal", "high"}
	NoLeader        = Kind{38043, "dm-master", "internal", "high"}
	CoordinatorDown = Kind{38047, "dm-master", "internal", "medium"}
	NotPaused       = Kind{40051, "dm-worker", "internal", "high"}
	WorkerNameTaken = Kind{46003, "scheduler", "internal", "medium"}
	SourceExists    = Kind{46007, "scheduler", "internal", "medium"}
	SourceMissing   = Kind{46008, "scheduler", "internal", "medium"}
	TaskExists      = Kind{46014, "scheduler", "internal", "medium"}
)

// Kinds of our own. Their codes start at 90000, clear of stock DM's ranges.
var (
	Unclassified = Kind{90000, "not-set", "not-set", "high"}
	BadConfig    = Kind{90001, "config", "internal", "medium"}
	BadRequest   = Kind{90002, "dm-master", "internal", "medium"}
	Unsupported  = Kind{90003, "config", "internal", "high"}
	TaskMissing  = Kind{90004, "scheduler", "internal", "medium"}
	CheckFailed  = Kind{90005, "task-check", "internal", "medium"}
	StoredState  = Kind{90006, "ha", "internal", "high"}
	WorkerDown   = Kind{90007, "scheduler", "internal", "medium"}
	Overtaken    = Kind{90008, "scheduler", "internal", "low"}
	Panic        = Kind{90009, "not-set", "internal", "high"}

	Upstream       = Kind{90010, "database", "upstream", "high"}
	Binlog         = Kind{90011, "binlog-op", "upstream", "high"}
	SchemaMismatch = Kind{90012, "schema-tracker", "upstream", "high"}
	BadDDL         = Kind{90013, "schema-tracker", "upstream", "high"}

	Target        = Kind{90020, "database", "downstream", "high"}
	DDLRefused    = Kind{90021, "sync-unit", "downstream", "high"}
	RowDoesNotFit = Kind{90022, "sync-unit", "downstream", "high"}
	Fenced        = Kind{90023, "ha", "internal", "medium"}
	FullCopy      = Kind{90030, "load-unit", "internal", "high"}
	NotCaughtUp   = Kind{90040, "sync-unit", "internal", "medium"}
)
