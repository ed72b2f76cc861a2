package config

import (
	"regexp"
	"strings"

	"github.com/shardmerge/dm/dm/internal/base/dmerr"
)

// TableExtractor fills a column of the target with a part of the shard's table name.
type TableExtractor struct {
	TargetColumn string `yaml:"target-column" toml:"target-column"`
	Regexp       string `yaml:"table-regexp" toml:"table-regexp"`
}

// SchemaExtractor does so with its database's name.
type SchemaExtractor struct {
	TargetColumn string `yaml:"target-column" toml:"target-column"`
	Regexp       string `yaml:"schema-regexp" toml:"schema-regexp"`
}

// SourceExtractor does so with its source's ID.
type SourceExtractor struct {
	TargetColumn string `yaml:"target-column" toml:"target-column"`
	Regexp       string `yaml:"source-regexp" toml:"source-regexp"`
}

// Extractor is a compiled extract-table, extract-schema or extract-source.
type Extractor struct {
	Column  string
	pattern *regexp.Regexp
	// part is the place of its name among a shard's table, database and source.
	part int
}

// Value returns the text of the pattern's groups, joined. It is empty if the name does not match.
func (e Extractor) Value(table, database, source string) string {
	groups := e.pattern.FindStringSubmatch([]string{table, database, source}[e.part])
	return strings.Join(groups[min(1, len(groups)):], "")
}

// Extractors compiles those that the route has.
func (r RouteRule) Extractors() (all []Extractor, err error) {
	keys := []string{"extract-table", "extract-schema", "extract-source"}
	for part, given := range []*TableExtractor{r.ExtractTable, (*TableExtractor)(r.ExtractSchema), (*TableExtractor)(r.ExtractSource)} {
		if given == nil {
			continue
		}
		e := Extractor{Column: given.TargetColumn, part: part}
		if e.pattern, err = regexp.Compile(given.Regexp); err != nil {
			return nil, badPattern(err)
		}
		if e.Column == "" || e.pattern.NumSubexp() == 0 {
			return nil, dmerr.BadConfig.New("a route's %s lacks its target-column, or a group in its regular expression", keys[part]).
				Fix(`Name the target's column, and put the part of the name that goes there in parentheses, as in "orders_(.*)".`)
		}
		for _, other := range all {
			if strings.EqualFold(other.Column, e.Column) {
				return nil, dmerr.BadConfig.New("a route fills the column %q twice", e.Column).Fix("Give each extraction a column of its own.")
			}
		}
		all = append(all, e)
	}
	return all, nil
}
