package httpapi

import (
	"cmp"
	"maps"
	"reflect"
	"slices"

	"github.com/shardmerge/dm/dm/internal/base/dmerr"
	"github.com/shardmerge/dm/dm/internal/config"
	"github.com/shardmerge/dm/dm/internal/front/httpapi/spec"
	"github.com/shardmerge/dm/dm/internal/front/web"
)

// The API's form of a task holds less than a task file. A change in that form is therefore laid over
// the stored task, so that it never drops a setting which it could not show.

// taskJSON shows the subtasks of one task, without their secrets.
func taskJSON(subtasks []*config.Subtask) spec.Task {
	s := subtasks[0]
	task := spec.Task{
		Name: s.Name, TaskMode: spec.TaskTaskMode(s.Mode), ShardMode: optional(spec.TaskShardMode(s.ShardMode)),
		StrictOptimisticShardMode: new(s.StrictOptimistic), MetaSchema: new(s.MetaSchema), EnhanceOnlineSchemaChange: s.OnlineDDL,
		OnDuplicate:  spec.TaskOnDuplicate(cmp.Or(s.OnDuplicateLogical, string(spec.TaskOnDuplicateReplace))),
		TargetConfig: spec.Target{Host: s.To.Host, Port: s.To.Port, User: s.To.User, Password: config.Mask, Security: securityJSON(s.To.Security)},
		SourceConfig: spec.TaskSources{
			FullMigrateConf: &spec.CopySettings{ExportThreads: new(s.Threads), ImportThreads: new(s.PoolSize), DataDir: new(s.Dir)},
			IncrMigrateConf: &spec.StreamSettings{ReplThreads: new(s.WorkerCount), ReplBatch: new(s.Batch)},
		},
		TableMigrateRule: []spec.TableRule{},
	}
	if len(s.IgnoreCheckingItems) > 0 {
		task.IgnoreCheckingItems = new(s.IgnoreCheckingItems)
	}
	filters := map[string]spec.EventFilter{}
	for _, s := range subtasks {
		source := spec.TaskSource{SourceName: s.SourceID}
		if meta := s.Meta; meta != nil {
			source.BinlogName, source.BinlogPos, source.BinlogGTID = &meta.BinlogName, new(int64(meta.BinlogPos)), &meta.BinlogGTID
		}
		task.SourceConfig.SourceConf = append(task.SourceConfig.SourceConf, source)
		task.TableMigrateRule = append(task.TableMigrateRule, rulesJSON(s, filters)...)
	}
	if len(filters) > 0 {
		task.BinlogFilterRule = &filters
	}
	return task
}

// taskOf checks a request's task and returns it as a file's. stored is the task that it changes, if any.
func taskOf(given spec.Task, stored []*config.Subtask) (_ *config.Task, notices []string, err error) {
	subtasks, err := subtasksOf(given, stored)
	if err != nil {
		return nil, nil, err
	}
	text, err := config.TaskYAML(subtasks)
	if err != nil {
		return nil, nil, err
	}
	task, err := config.ParseTask(text)
	if err != nil {
		return nil, nil, web.WithoutLine(err)
	}
	task.Target = subtasks[0].To // The text has it masked.
	if value(given.SourceConfig.FullMigrateConf).Consistency != nil {
		notices = append(notices, "consistency has no effect: a copy is always consistent with the binlog")
	}
	for _, rule := range given.TableMigrateRule {
		if named(subtasks, rule.Source.SourceName) == nil {
			notices = append(notices, "the table rules of source "+rule.Source.SourceName+" have no effect: source_conf does not list it")
		}
	}
	for _, name := range slices.Sorted(maps.Keys(value(given.BinlogFilterRule))) {
		if !slices.ContainsFunc(given.TableMigrateRule, func(rule spec.TableRule) bool { return slices.Contains(value(rule.BinlogFilterRule), name) }) {
			notices = append(notices, "the filter "+name+" has no effect: no table rule names it")
		}
	}
	return task, slices.Compact(notices), nil
}

func named(subtasks []*config.Subtask, source string) *config.Subtask {
	if i := slices.IndexFunc(subtasks, func(s *config.Subtask) bool { return s.SourceID == source }); i >= 0 {
		return subtasks[i]
	}
	return nil
}

func subtasksOf(given spec.Task, stored []*config.Subtask) (subtasks []*config.Subtask, err error) {
	if len(given.SourceConfig.SourceConf) == 0 {
		return nil, dmerr.BadRequest.New("source_config.source_conf lists no source").Fix("Add an entry for each source to read.")
	}
	var shown spec.Task
	if len(stored) > 0 {
		shown = taskJSON(stored)
	}
	for _, source := range given.SourceConfig.SourceConf {
		s := config.NewSubtask(source.SourceName)
		if before := named(stored, source.SourceName); before != nil {
			*s = *before
		} else if len(stored) > 0 {
			*s = *stored[0]
			s.SourceID, s.Meta, s.ExpressionFilters = source.SourceName, nil, nil
			rules{}.setIn(s)
		}
		applyTask(given, s)
		if err := applyTuning(given, shown, s); err != nil {
			return nil, err
		}
		if meta := (config.Meta{BinlogName: value(source.BinlogName), BinlogPos: uint32(value(source.BinlogPos)), BinlogGTID: value(source.BinlogGTID)}); meta != (config.Meta{}) {
			s.Meta = &meta
		}
		if err := applyRules(given, s); err != nil {
			return nil, err
		}
		subtasks = append(subtasks, s)
	}
	return subtasks, nil
}

func applyTask(given spec.Task, s *config.Subtask) {
	s.Name, s.Mode = given.Name, config.TaskMode(given.TaskMode)
	if mode := config.ShardMode(value(given.ShardMode)); mode != s.ShardMode {
		s.ShardMode, s.IsSharding = mode, mode != config.ShardNone
	}
	if s.OnlineDDL = given.EnhanceOnlineSchemaChange; !s.OnlineDDL {
		s.OnlineDDLScheme = ""
	}
	s.IgnoreCheckingItems = value(given.IgnoreCheckingItems)
	set(&s.StrictOptimistic, given.StrictOptimisticShardMode)
	set(&s.MetaSchema, given.MetaSchema)
	target := given.TargetConfig
	s.To.Host, s.To.Port, s.To.User, s.To.Password = target.Host, target.Port, target.User, target.Password
	s.To.Security = securityOf(target.Security, s.To.Security)
}

// applyTuning sets what a file can set for each source apart. The API shows the first source's, so
// a value that comes back as it was shown changes nothing.
func applyTuning(given, shown spec.Task, s *config.Subtask) error {
	copying, wasCopying := value(given.SourceConfig.FullMigrateConf), value(shown.SourceConfig.FullMigrateConf)
	stream, wasStream := value(given.SourceConfig.IncrMigrateConf), value(shown.SourceConfig.IncrMigrateConf)
	change(&s.Threads, copying.ExportThreads, wasCopying.ExportThreads)
	change(&s.PoolSize, copying.ImportThreads, wasCopying.ImportThreads)
	change(&s.Dir, copying.DataDir, wasCopying.DataDir)
	change(&s.WorkerCount, stream.ReplThreads, wasStream.ReplThreads)
	change(&s.Batch, stream.ReplBatch, wasStream.ReplBatch)
	if action := cmp.Or(string(value(copying.OnDuplicateLogical)), string(given.OnDuplicate)); action != string(shown.OnDuplicate) {
		s.OnDuplicate, s.OnDuplicateLogical = "", action
	}
	set(&s.ImportMode, (*string)(copying.ImportMode))
	set(&s.OnDuplicatePhysical, (*string)(copying.OnDuplicatePhysical))
	set(&s.ChecksumPhysical, (*string)(copying.Checksum))
	set(&s.Analyze, (*string)(copying.Analyze))
	set(&s.SortingDirPhysical, copying.SortingDir)
	set(&s.RangeConcurrency, copying.RangeConcurrency)
	set(&s.CompressKVPairs, copying.CompressKvPairs)
	set(&s.PDAddr, copying.PdAddr)
	if quota := value(copying.DiskQuota); quota != "" && s.DiskQuotaPhysical.UnmarshalText([]byte(quota)) != nil {
		return dmerr.BadRequest.New("disk_quota is not a size").Fix("Write it as 10GiB, or leave it out.")
	}
	return nil
}

func change[T any](setting, given, shown *T) {
	if !reflect.DeepEqual(given, shown) {
		set(setting, given)
	}
}

// unshown names the settings of some subtasks that their JSON does not hold.
func unshown(subtasks []*config.Subtask) []string {
	again, err := subtasksOf(taskJSON(subtasks), nil)
	if err != nil {
		return []string{errorOf(err).Message}
	}
	var keys []string
	for i, s := range subtasks {
		keys = append(keys, rulesIn(s).differences(rulesIn(again[i]))...)
		if len(s.To.Session) > 0 {
			keys = append(keys, "session")
		}
		rulesIn(s).setIn(again[i])
		again[i].To, again[i].IsSharding = s.To, s.IsSharding
		keys = append(keys, s.ChangedKeys(again[i])...)
	}
	return slices.Compact(slices.Sorted(slices.Values(keys)))
}
