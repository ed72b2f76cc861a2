package rules

import (
	"regexp"
	"slices"
	"strings"

	selector "github.com/pingcap/tidb/pkg/util/table-rule-selector"

	"github.com/shardmerge/dm/dm/internal/base/dmerr"
	"github.com/shardmerge/dm/dm/internal/config"
	"github.com/shardmerge/dm/dm/internal/sql/schema"
)

// eventFilters finds the *eventFilter values that apply to a table. It is nil if there are none.
type eventFilters selector.Selector

type eventFilter struct {
	action     config.FilterAction
	events     []string
	statements *regexp.Regexp
}

// compileFilters lets a task's filter replace the source's filter that has the same patterns.
func compileFilters(caseSensitive bool, ofTask, ofSource []config.FilterRule) (eventFilters, error) {
	if len(ofTask)+len(ofSource) == 0 {
		return nil, nil
	}
	filters := selector.NewTrieSelector()
	replaced := map[config.TablePattern]bool{}
	for i, rule := range slices.Concat(ofTask, ofSource) {
		patterns := rule.Patterns(caseSensitive)
		if i < len(ofTask) {
			replaced[patterns] = true
		} else if replaced[patterns] {
			continue
		}
		compiled, err := compileFilter(rule)
		if err != nil {
			return nil, err
		}
		if err := filters.Insert(patterns.Schema, patterns.Table, compiled, selector.Append); err != nil {
			return nil, dmerr.BadConfig.Wrap(err, "a filter's pattern is not valid").Fix("Use a wildcard pattern with ?, [a-z] and one final *.")
		}
	}
	return filters, nil
}

func compileFilter(rule config.FilterRule) (*eventFilter, error) {
	if rule.Action != config.Do && rule.Action != config.Ignore && rule.Action != config.Error {
		return nil, dmerr.Unsupported.New("the filter action %q is not supported", rule.Action).Fix("Use Do, Ignore or Error.")
	}
	statements, err := rule.Statements()
	if err != nil {
		return nil, err
	}
	f := &eventFilter{action: rule.Action, statements: statements}
	for _, event := range rule.Events {
		event = strings.ToLower(event)
		if verb, ok := strings.CutSuffix(event, " schema"); ok {
			event = verb + " database"
		}
		f.events = append(f.events, event)
	}
	return f, nil
}

// Ignores reports whether a binlog event filter drops an event. events holds every name that the
// event goes by, and may be empty for a statement that has none; sql is empty for rows.
//
// An event must get past every filter whose patterns match its table. Ignore drops it if either
// its name or a spelling of its text is listed; Do drops it unless both are.
func (r *Rules) Ignores(name schema.Name, events []string, spellings ...string) bool {
	return r.anyFilter(name, func(f *eventFilter) bool { return f.action != config.Error && f.catches(events, spellings) })
}

// Forbids reports whether a filter with the action Error lists an event, by name or by text as Ignore would.
func (r *Rules) Forbids(name schema.Name, events []string, spellings ...string) bool {
	return r.forbids && r.anyFilter(name, func(f *eventFilter) bool { return f.action == config.Error && f.catches(events, spellings) })
}

func (r *Rules) anyFilter(name schema.Name, test func(*eventFilter) bool) bool {
	if r.filters == nil {
		return false
	}
	if !r.caseSensitive {
		name = schema.Name{Schema: strings.ToLower(name.Schema), Table: strings.ToLower(name.Table)}
	}
	return slices.ContainsFunc(r.filters.Match(name.Schema, name.Table), func(match any) bool { return test(match.(*eventFilter)) })
}

// catches reports whether the filter keeps an event from going on.
func (f *eventFilter) catches(events, spellings []string) bool {
	keeps := f.action == config.Do
	spellings = slices.DeleteFunc(slices.Clone(spellings), func(sql string) bool { return sql == "" })
	return len(events) > 0 && f.lists(events) != keeps ||
		len(spellings) > 0 && f.statements != nil && slices.ContainsFunc(spellings, f.statements.MatchString) != keeps
}

// lists reports whether the filter names the event. The first item that covers it decides, so that
// ["none ddl", "all"] lists rows only.
func (f *eventFilter) lists(names []string) bool {
	among := func(group []string) bool {
		return slices.ContainsFunc(names, func(name string) bool { return slices.Contains(group, name) })
	}
	rows := among(config.RowEvents)
	all, none := config.EventsAllDDL, config.EventsNoDDL
	if rows {
		all, none = config.EventsAllDML, config.EventsNoDML
	}
	for _, item := range f.events {
		if item == config.EventsNone || item == none {
			return false
		}
		if item == config.EventsAll || item == all || slices.Contains(names, item) ||
			item == config.EventsIncompatible && among(config.IncompatibleEvents) {
			return true
		}
	}
	return false
}
