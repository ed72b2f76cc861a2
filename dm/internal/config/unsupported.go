package config

import (
	"slices"
	"strings"

	"github.com/shardmerge/dm/dm/internal/base/dmerr"
)

// Unsupported names the features of a stored subtask that our worker cannot serve, or is nil.
// Only a stock master stores such a subtask.
func (s *Subtask) Unsupported() error {
	var found findings
	found.value("task.task-mode", string(s.Mode))
	found.value("loaders.import-mode", s.ImportMode)
	found.value("validators.mode", s.Validator.Mode)
	found.add("task.column-mappings", len(s.ColumnMappings) > 0)
	found.add("source.enable-relay", s.UseRelay)
	found.add("mydumpers.where", s.Where != "")
	found.add("mydumpers.extra-args", s.ExtraArgs != "")
	found.filters(s.FilterRules)
	for _, f := range s.ExpressionFilters {
		if err := f.check(); err != nil {
			found = append(found, dmerr.From(err))
		}
	}
	return found.err("task " + s.Name + " on source " + s.SourceID)
}

// Unsupported names the features of a stored source that our worker cannot serve, or is nil.
func (s *Source) Unsupported() error {
	var found findings
	found.add("source.enable", !s.Enable)
	found.add("source.enable-relay", s.EnableRelay)
	found.filters(s.Filters)
	return found.err("source " + s.SourceID)
}

type findings []*dmerr.Error

func (f *findings) add(id string, used bool) {
	if _, refused := refusals[id]; refused && used {
		*f = append(*f, refuse(id))
	}
}

func (f *findings) value(id, value string) { f.add(id+"="+strings.ToLower(value), true) }

func (f *findings) filters(rules []FilterRule) {
	for _, rule := range rules {
		f.value("filters.action", string(rule.Action))
	}
}

func (f findings) err(subject string) error {
	if len(f) == 0 {
		return nil
	}
	var problems, remedies []string
	for _, e := range f {
		if !slices.Contains(problems, e.Message) {
			problems, remedies = append(problems, e.Message), append(remedies, e.Remedy)
		}
	}
	return dmerr.Unsupported.New("%s: %s", subject, strings.Join(problems, "; ")).Fix("%s", strings.Join(remedies, " "))
}
