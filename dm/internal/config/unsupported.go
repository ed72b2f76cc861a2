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
	found.add("task.column-mappings", len(s.ColumnMappings) > 0)
	if _, err := s.Scope(); err != nil {
		found = append(found, dmerr.From(err))
	}
	for _, f := range s.ExpressionFilters {
		if err := f.check(); err != nil {
			found = append(found, dmerr.From(err))
		}
	}
	return found.err("task " + s.Name + " on source " + s.SourceID)
}

type findings []*dmerr.Error

func (f *findings) add(id string, used bool) {
	if _, refused := refusals[id]; refused && used {
		*f = append(*f, refuse(id))
	}
}

func (f *findings) value(id, value string) { f.add(id+"="+strings.ToLower(value), true) }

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
