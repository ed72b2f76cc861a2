package config

// RouteRule sends the tables that match its patterns to a target. Without a table pattern it
// applies to a database and to those of its tables that no other rule matches.
type RouteRule struct {
	SchemaPattern string `yaml:"schema-pattern" toml:"schema-pattern"`
	TablePattern  string `yaml:"table-pattern" toml:"table-pattern"`
	TargetSchema  string `yaml:"target-schema" toml:"target-schema"`
	TargetTable   string `yaml:"target-table" toml:"target-table"`

	ExtractTable  *TableExtractor  `yaml:"extract-table,omitempty" toml:"extract-table,omitempty"`
	ExtractSchema *SchemaExtractor `yaml:"extract-schema,omitempty" toml:"extract-schema,omitempty"`
	ExtractSource *SourceExtractor `yaml:"extract-source,omitempty" toml:"extract-source,omitempty"`
}

// FilterAction says what a FilterRule does with the events that it lists.
type FilterAction string

// The actions of a filter rule.
const (
	// Do lets only the listed events through.
	Do FilterAction = "Do"
	// Ignore drops the listed events.
	Ignore FilterAction = "Ignore"
	// Error blocks a table at the listed events.
	Error FilterAction = "Error"
)

// FilterRule selects binlog events of the tables that match its patterns.
type FilterRule struct {
	SchemaPattern string       `yaml:"schema-pattern" toml:"schema-pattern"`
	TablePattern  string       `yaml:"table-pattern" toml:"table-pattern"`
	Events        []string     `yaml:"events" toml:"events"`
	SQLPattern    []string     `yaml:"sql-pattern" toml:"sql-pattern"`
	Action        FilterAction `yaml:"action" toml:"action"`
}

// ExpressionFilter drops the row changes of one table for which an SQL condition is true.
type ExpressionFilter struct {
	Schema             string `yaml:"schema" toml:"schema"`
	Table              string `yaml:"table" toml:"table"`
	InsertValueExpr    string `yaml:"insert-value-expr" toml:"insert-value-expr"`
	UpdateOldValueExpr string `yaml:"update-old-value-expr" toml:"update-old-value-expr"`
	UpdateNewValueExpr string `yaml:"update-new-value-expr" toml:"update-new-value-expr"`
	DeleteValueExpr    string `yaml:"delete-value-expr" toml:"delete-value-expr"`
}

// BlockAllowList chooses the databases and tables that a task replicates.
type BlockAllowList struct {
	DoTables     []TablePattern `yaml:"do-tables" toml:"do-tables"`
	DoDBs        []string       `yaml:"do-dbs" toml:"do-dbs"`
	IgnoreTables []TablePattern `yaml:"ignore-tables" toml:"ignore-tables"`
	IgnoreDBs    []string       `yaml:"ignore-dbs" toml:"ignore-dbs"`
}

// TablePattern matches tables. Each part is a wildcard pattern, or a regular expression after "~".
type TablePattern struct {
	Schema string `yaml:"db-name" toml:"db-name"`
	Table  string `yaml:"tbl-name" toml:"tbl-name"`
}
