package config

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/shardmerge/dm/dm/internal/base/dmerr"
	"github.com/shardmerge/dm/dm/internal/sql/condition"
)

func (t *Task) check(r *reader) error {
	if t.Mode == "" && t.Name != "" {
		return r.bad("task-mode", "is not set").Fix("Use all (copy, then follow the binlog), full or incremental.")
	}
	if t.StrictOptimistic && t.ShardMode != ShardOptimistic {
		return r.bad("strict-optimistic-shard-mode", "needs shard-mode optimistic").Fix("Set shard-mode to optimistic, or remove this key.")
	}
	_, zoneErr := location(t.Timezone)
	_, shadowErr := CompileTableRules(t.ShadowTableRules)
	_, trashErr := CompileTableRules(t.TrashTableRules)
	return cmp.Or(
		r.checkName("name", t.Name, MaxTaskName, "it begins the names of the checkpoint tables, which have at most 64"),
		r.checkIdentifier("meta-schema", t.MetaSchema),
		r.checkDB("target-database", t.Target),
		r.within("timezone", zoneErr),
		r.within("shadow-table-rules", shadowErr),
		r.within("trash-table-rules", trashErr),
		t.checkRules(r),
		t.checkInstances(r),
		t.checkUse(r),
	)
}

func (t *Task) checkRules(r *reader) error {
	checkList := func(path string, list BlockAllowList) error {
		_, err := list.Compile(t.CaseSensitive)
		return r.within(path, err)
	}
	return cmp.Or(
		each("routes", t.Routes, func(path string, route RouteRule) error {
			_, err := CompileRoutes(t.CaseSensitive, route)
			return cmp.Or(r.within(path, err),
				r.checkIdentifier(path+".target-schema", route.TargetSchema), r.checkIdentifier(path+".target-table", route.TargetTable))
		}),
		each("filters", t.Filters, r.checkFilter),
		each("expression-filter", t.ExpressionFilters, func(path string, f ExpressionFilter) error { return r.within(path, f.check()) }),
		each("block-allow-list", t.BlockAllowLists, checkList),
		each("black-white-list", t.BlackWhiteLists, checkList),
		each("syncers", t.Syncers, r.checkSyncer),
		each("mydumpers", t.Dumpers, r.checkDumper),
		each("validators", t.Validators, r.checkValidator),
	)
}

func each[R any](block string, rules map[string]R, check func(path string, rule R) error) error {
	for _, name := range sortedKeys(rules) {
		if err := check(join(block, name), rules[name]); err != nil {
			return err
		}
	}
	return nil
}

func (f ExpressionFilter) check() error {
	if f.Schema == "" || f.Table == "" {
		return dmerr.BadConfig.New("schema or table is not set").Fix("Name the one upstream table that the filter applies to.")
	}
	for _, text := range nonEmpty(f.InsertValueExpr, f.UpdateOldValueExpr, f.UpdateNewValueExpr, f.DeleteValueExpr) {
		if err := condition.Check(text); err != nil {
			return err
		}
	}
	return nil
}

// checkSyncer refuses what a stock worker would.
func (r *reader) checkSyncer(path string, s Syncer) error {
	if s.SafeModeDuration == "" {
		return nil
	}
	path += ".safe-mode-duration"
	duration, err := time.ParseDuration(s.SafeModeDuration)
	if err != nil {
		return r.bad(path, "is not a duration").Fix("Write it with a unit, such as 60s.")
	}
	if s.SafeMode && duration == 0 {
		return r.bad(path, "is zero although safe-mode is on").Fix("Remove one of the two.")
	}
	return nil
}

func (t *Task) checkInstances(r *reader) error {
	if len(t.Instances) == 0 {
		return r.bad("mysql-instances", "lists no source").Fix("Add an entry with the source-id of each source to read.")
	}
	seen := map[string]bool{}
	lists := t.lists()
	for i, in := range t.Instances {
		path := fmt.Sprintf("mysql-instances[%d]", i)
		if seen[in.SourceID] {
			return r.bad(path+".source-id", "repeats %q", in.SourceID).Fix("List each source once, with all its rules.")
		}
		seen[in.SourceID] = true
		listKey := ".block-allow-list"
		if in.BlockAllowList == "" {
			listKey = ".black-white-list"
		}
		err := cmp.Or(
			r.checkSourceID(path+".source-id", in.SourceID),
			checkNames(r, path+".route-rules", "routes", t.Routes, in.RouteRules...),
			checkNames(r, path+".filter-rules", "filters", t.Filters, in.FilterRules...),
			checkNames(r, path+".expression-filters", "expression-filter", t.ExpressionFilters, in.ExpressionFilters...),
			checkNames(r, path+listKey, "block-allow-list", lists, nonEmpty(in.list())...),
			checkBlock(r, path, "mydumper", t.Dumpers, in.DumperName, in.Dumper),
			checkBlock(r, path, "loader", t.Loaders, in.LoaderName, in.Loader),
			checkBlock(r, path, "syncer", t.Syncers, in.SyncerName, in.Syncer),
			checkBlock(r, path, "validator", t.Validators, in.ValidatorName, nil),
			r.checkSyncer(path+".syncer", settings(nil, "", in.Syncer)),
			r.checkDumper(path+".mydumper", settings(nil, "", in.Dumper)),
			r.checkDistinct(path+".filter-rules", pick(t.Filters, in.FilterRules), t.CaseSensitive),
		)
		if err != nil {
			return err
		}
		t.checkMeta(r, in.Meta)
		if settings(t.Loaders, in.LoaderName, in.Loader).ImportMode == importPhysical && t.Mode != ModeIncremental {
			r.notice("import-mode physical has no effect: the rows are copied logically, by SQL, which gives the same rows and takes longer")
		}
		if settings(t.Validators, in.ValidatorName, nil).On() && t.Mode == ModeFull {
			r.notice("validators has no effect: task-mode full follows no binlog, so use verify-task")
		}
	}
	return nil
}

func (r *reader) checkValidator(path string, v Validator) error {
	if _, err := v.PendingBytes(); err != nil {
		return r.bad(path+".max-pending-row-size", "has a value of the wrong form").Fix("Write %v.", err)
	}
	return nil
}

func (t *Task) checkMeta(r *reader, meta *Meta) {
	switch {
	case meta == nil || *meta == Meta{}:
	case t.Mode != ModeIncremental:
		r.notice("meta has no effect: task-mode %s starts from its own copy", t.Mode)
	case meta.BinlogName == "" && meta.BinlogGTID == "":
		r.notice("binlog-pos has no effect: with no binlog-name, the task starts at the upstream's current position")
	}
}

func checkNames[R any](r *reader, path, block string, defined map[string]R, names ...string) error {
	seen := map[string]bool{}
	for _, name := range names {
		if _, ok := defined[name]; !ok {
			return r.bad(path, "names %q, which is not defined under %s", name, block).Fix("Define it there. %s", suggest(name, defined))
		}
		if seen[name] {
			return r.bad(path, "names %q twice", name).Fix("Keep one.")
		}
		seen[name] = true
	}
	return nil
}

func checkBlock[B any](r *reader, path, key string, defined map[string]B, name string, inline *B) error {
	if name != "" && inline != nil {
		return r.bad(path, "has both %s and %s-config-name", key, key).Fix("Keep one of them.")
	}
	return checkNames(r, path+"."+key+"-config-name", key+"s", defined, nonEmpty(name)...)
}

// checkUse finds definitions that no instance names. A rule that is left out changes which rows go
// where, so that is refused, as on stock DM.
func (t *Task) checkUse(r *reader) error {
	used := map[string]bool{}
	for _, in := range t.Instances {
		for block, names := range map[string][]string{
			"routes": in.RouteRules, "filters": in.FilterRules, "expression-filter": in.ExpressionFilters,
			"block-allow-list": {in.list()}, "mydumpers": {in.DumperName}, "loaders": {in.LoaderName}, "syncers": {in.SyncerName},
		} {
			for _, name := range names {
				used[join(block, name)] = true
			}
		}
	}
	unused := func(block string, names []string) (paths []string) {
		for _, name := range names {
			if !used[join(block, name)] {
				paths = append(paths, join(block, name))
			}
		}
		return paths
	}
	if rules := slices.Concat(unused("routes", sortedKeys(t.Routes)), unused("filters", sortedKeys(t.Filters)),
		unused("expression-filter", sortedKeys(t.ExpressionFilters))); len(rules) > 0 {
		return r.bad(rules[0], "is used by no source").
			Fix("List it under route-rules, filter-rules or expression-filters in mysql-instances, or remove it.")
	}
	for _, path := range slices.Concat(unused("block-allow-list", sortedKeys(t.lists())), unused("mydumpers", sortedKeys(t.Dumpers)),
		unused("loaders", sortedKeys(t.Loaders)), unused("syncers", sortedKeys(t.Syncers))) {
		r.notice("%s has no effect: no entry of mysql-instances names it", path)
	}
	return nil
}
