package config

import (
	"cmp"
	"fmt"
	"reflect"
	"slices"

	"github.com/shardmerge/dm/dm/internal/base/dmerr"
)

// TaskYAML returns the task file that some subtasks of one task amount to, without its secrets.
// The names of rules are not stored, so they are numbered.
func TaskYAML(subtasks []*Subtask) (string, error) { return TaskYAMLWith(subtasks, Mask) }

// TaskYAMLWith is TaskYAML with another stand-in for the password.
func TaskYAMLWith(subtasks []*Subtask, password string) (string, error) {
	if len(subtasks) == 0 {
		return "", dmerr.TaskMissing.New("the task has no source").Fix("Run `dmctl query-status` for the tasks that exist.")
	}
	subtasks = slices.SortedFunc(slices.Values(subtasks), func(a, b *Subtask) int { return cmp.Compare(a.SourceID, b.SourceID) })
	s := subtasks[0]
	t := Task{
		Name: s.Name, Mode: s.Mode, MetaSchema: s.MetaSchema, Target: s.To.shown(password),
		IsSharding: s.IsSharding, ShardMode: s.ShardMode, StrictOptimistic: s.StrictOptimistic,
		IgnoreCheckingItems: s.IgnoreCheckingItems, CaseSensitive: s.CaseSensitive,
		CollationCompatible: s.CollationCompatible, Timezone: s.Timezone,
		OnlineDDL: s.OnlineDDL, OnlineDDLScheme: s.OnlineDDLScheme,
		ShadowTableRules: s.ShadowTableRules, TrashTableRules: s.TrashTableRules,
		EnableHeartbeat: s.EnableHeartbeat, HeartbeatUpdateInterval: s.HeartbeatUpdateInterval,
		HeartbeatReportInterval: s.HeartbeatReportInterval, CleanDumpFile: s.CleanDumpFile,
		ANSIQuotes: s.ANSIQuotes, Experimental: s.Experimental,
	}
	for _, s := range subtasks {
		in := Instance{
			SourceID:          s.SourceID,
			Meta:              s.Meta,
			RouteRules:        define(&t.Routes, "route", s.RouteRules...),
			FilterRules:       define(&t.Filters, "filter", s.FilterRules...),
			ExpressionFilters: define(&t.ExpressionFilters, "expr-filter", s.ExpressionFilters...),
			DumperName:        define(&t.Dumpers, "dump", s.Dumper)[0],
			LoaderName:        define(&t.Loaders, "load", s.Loader.inFile())[0],
			SyncerName:        define(&t.Syncers, "sync", s.Syncer)[0],
			ValidatorName:     define(&t.Validators, "validator", s.Validator)[0],
		}
		if s.BlockAllowList != nil {
			in.BlockAllowList = define(&t.BlockAllowLists, "balist", *s.BlockAllowList)[0]
		}
		t.Instances = append(t.Instances, in)
	}
	return encodeYAML(t)
}

// define adds the rules that a block lacks, and returns the names of all.
func define[R any](block *map[string]R, prefix string, rules ...R) []string {
	if *block == nil {
		*block = map[string]R{}
	}
	names := make([]string, len(rules))
	for i, rule := range rules {
		names[i] = fmt.Sprintf("%s-%02d", prefix, len(*block)+1)
		for name, known := range *block {
			if reflect.DeepEqual(known, rule) {
				names[i] = name
			}
		}
		(*block)[names[i]] = rule
	}
	return names
}
