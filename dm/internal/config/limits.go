package config

import (
	"reflect"
	"regexp"
	"regexp/syntax"
	"strings"

	"github.com/shardmerge/dm/dm/internal/base/dmerr"
)

// The limits on the patterns and expressions of one file. They are applied as it is read, before
// anything is compiled: a few bytes of a regular expression can stand for a program of megabytes.
const (
	maxWildcardLength = 1 << 10
	maxRegexpLength   = 64 << 10
	// maxWildcardBytes and maxExpressionBytes count over the whole file, as do the rest.
	maxWildcardBytes   = 384 << 10
	maxExpressionBytes = 512 << 10
	// maxSteps counts the instructions that the regular expressions compile to.
	maxSteps = 250_000
	// maxWideClasses counts the character classes that are costly even to parse.
	maxWideClasses = 100
)

// costly holds the keys whose values get compiled, with what counts each against the limits.
var costly = map[string]func(*usage, []string) error{
	"routes.schema-pattern": (*usage).names, "routes.table-pattern": (*usage).names,
	"filters.schema-pattern": (*usage).names, "filters.table-pattern": (*usage).names,
	"block-allow-list.do-dbs": (*usage).names, "block-allow-list.ignore-dbs": (*usage).names,
	"do-tables.db-name": (*usage).names, "do-tables.tbl-name": (*usage).names,

	"filters.sql-pattern":        (*usage).statements,
	"extract-table.table-regexp": (*usage).tableRules, "extract-schema.schema-regexp": (*usage).tableRules,
	"extract-source.source-regexp": (*usage).tableRules,
	"task.shadow-table-rules":      (*usage).tableRules, "task.trash-table-rules": (*usage).tableRules,

	"mydumpers.where": (*usage).expressions, "mydumpers.extra-args": (*usage).arguments,

	"expression-filter.insert-value-expr": (*usage).expressions, "expression-filter.delete-value-expr": (*usage).expressions,
	"expression-filter.update-old-value-expr": (*usage).expressions, "expression-filter.update-new-value-expr": (*usage).expressions,
}

// usage is what a file has used of its limits so far.
type usage struct{ wildcardBytes, expressionBytes, steps, wideClasses int }

// count adds a key's value, a text or a list of them.
func (u *usage) count(id string, value reflect.Value) error {
	count := costly[id]
	if count == nil {
		return nil
	}
	if texts, list := value.Interface().([]string); list {
		return count(u, texts)
	}
	return count(u, []string{value.String()})
}

func (u *usage) names(patterns []string) error {
	for _, pattern := range patterns {
		if expression, ok := strings.CutPrefix(pattern, "~"); ok {
			// Unless names are case-sensitive it is compiled in lower case, which can make it valid.
			if err := u.regexp(expression, strings.ToLower(expression)); err != nil {
				return err
			}
			continue
		}
		if len(pattern) > maxWildcardLength {
			return dmerr.BadConfig.New("a pattern is longer than the limit of %d bytes", maxWildcardLength).Fix("Give each name a pattern of its own.")
		}
		if u.wildcardBytes += len(pattern); u.wildcardBytes > maxWildcardBytes {
			return dmerr.BadConfig.New("the file's patterns are over the limit of %d KiB in all", maxWildcardBytes>>10).
				Fix(`Replace long lists of names with patterns such as "db_*", or split the task.`)
		}
	}
	return nil
}

func (u *usage) statements(patterns []string) error { return u.regexp(statementsRegexp(patterns)) }

func (u *usage) tableRules(rules []string) error {
	for _, rule := range rules {
		if err := u.regexp(tableRuleRegexp(rule)); err != nil {
			return err
		}
	}
	return nil
}

func (u *usage) expressions(texts []string) error {
	if u.expressionBytes += len(texts[0]); u.expressionBytes > maxExpressionBytes {
		return dmerr.BadConfig.New("the file's expressions are over the limit of %d KiB in all", maxExpressionBytes>>10).
			Fix("Replace long lists of values with ranges, or split the task.")
	}
	return nil
}

// arguments counts the /regular expressions/ that a --filter may hold.
func (u *usage) arguments(texts []string) error {
	if err := u.expressions(texts); err != nil {
		return err
	}
	words, _ := Words(texts[0]) // The dumper's check reports a fault.
	for _, word := range words {
		for _, pattern := range slashed.FindAllString(word, -1) {
			if err := u.regexp(pattern); err != nil {
				return err
			}
		}
	}
	return nil
}

var slashed = regexp.MustCompile(`/(?:\\.|[^/\\])+/`)

// wideClass matches a Unicode class, and the end of a range beyond ASCII.
var wideClass = regexp.MustCompile(`\\[pP]|-(?:\\x\{|[^\x00-\x7f])`)

// regexp counts an expression by the costliest of the forms in which it may be compiled. One that
// does not parse is left for the compiler to describe.
func (u *usage) regexp(forms ...string) error {
	if len(forms[0]) > maxRegexpLength {
		return dmerr.BadConfig.New("a regular expression is longer than the limit of %d KiB", maxRegexpLength>>10).Fix("Split it over several rules.")
	}
	if u.wideClasses += len(wideClass.FindAllStringIndex(forms[0], -1)); u.wideClasses > maxWideClasses {
		return dmerr.BadConfig.New("the file's regular expressions are over the limit of %d Unicode classes and ranges", maxWideClasses).
			Fix("Write . or [^_] in their place.")
	}
	most := 0
	for _, form := range forms {
		if tree, err := syntax.Parse(form, syntax.Perl); err == nil {
			most = max(most, steps(tree))
		}
	}
	if u.steps += most; u.steps > maxSteps {
		return dmerr.BadConfig.New("the file's regular expressions, with their repeats written out, are over the limit of %d steps", maxSteps).
			Fix("Write + or * in place of a large {n}.")
	}
	return nil
}

// steps is about the size of an expression's program. The parser keeps it far from overflowing.
func steps(tree *syntax.Regexp) int {
	const runesPerStep = 8 // An instruction may get its own copy of a class.
	total := 1
	if tree.Op == syntax.OpLiteral {
		total = len(tree.Rune)
	} else {
		total += len(tree.Rune) / runesPerStep
	}
	for _, part := range tree.Sub {
		total += steps(part)
	}
	if tree.Op == syntax.OpRepeat {
		total *= max(tree.Min, tree.Max, 1)
	}
	return total
}
