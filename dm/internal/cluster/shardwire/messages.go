package shardwire

import (
	"encoding/json"

	"github.com/shardmerge/dm/dm/internal/sql/merge"
	"github.com/shardmerge/dm/dm/internal/sql/schema"
	"github.com/shardmerge/dm/dm/pkg/shardddl/optimism"
)

// Info announces a shard's DDL.
type Info struct {
	Task       string   `json:"task"`
	Source     string   `json:"source"`
	UpSchema   string   `json:"up-schema"`
	UpTable    string   `json:"up-table"`
	DownSchema string   `json:"down-schema"`
	DownTable  string   `json:"down-table"`
	DDLs       []string `json:"ddls"`
	// Before and After are in TiDB's table model, with one After per DDL.
	Before json.RawMessage   `json:"table-info-before"`
	After  []json.RawMessage `json:"table-info-after"`
	// IgnoreConflict marks an operator's correction of the shard's schema, which gets no answer.
	IgnoreConflict bool `json:"ignore-conflict"`

	// Question is nil in a stock worker's info.
	Question *Question `json:"shardmerge,omitempty"`
}

// Shard returns the table that the info is about.
func (i *Info) Shard() optimism.Shard {
	return optimism.Shard{Source: i.Source, Name: schema.Name{Schema: i.UpSchema, Table: i.UpTable}}
}

// Target returns the table that the shard is routed to.
func (i *Info) Target() schema.Name { return schema.Name{Schema: i.DownSchema, Table: i.DownTable} }

// Kind is what a question is about.
type Kind string

// The kinds of question.
const (
	// Alter asks for a verdict on a change of schema.
	Alter Kind = "alter"
	// Create asks for a new shard to be let in.
	Create Kind = "create"
	// Probe asks only whether the target is shared.
	Probe Kind = "probe"
	// Leave says that the shard is gone. It gets no answer.
	Leave Kind = "leave"
)

// Question is an info as our worker means it.
type Question struct {
	// Run is that of the worker's Roster. A question from any other run is ignored.
	Run  string `json:"run"`
	Kind Kind   `json:"kind"`
	// At is the DDL's position in the binlog, as file:offset.
	At string `json:"at"`
	// Global names it on every replica of the source, if that is followed by GTID.
	Global string        `json:"global,omitempty"`
	Before *schema.Table `json:"before,omitempty"`
	// Steps holds the DDL, and those that the worker has seen behind it while the shard is held.
	Steps []merge.Step `json:"steps,omitempty"`
	// Ends is set when the worker has seen the shard dropped after the steps, or before a Probe.
	Ends bool `json:"ends,omitempty"`
	// Actual is, for Create, the target table as the worker found or made it.
	Actual *schema.Table `json:"actual,omitempty"`
}

// DDL returns what a lock judges, given the statements' text.
func (q *Question) DDL(text []string) optimism.DDL {
	return optimism.DDL{At: q.At, Global: q.Global, Text: text, Before: q.Before, Steps: q.Steps, Ends: q.Ends}
}

// Operation answers an info. The master has run whatever the target needed, so DDLs is empty.
type Operation struct {
	ID       string                 `json:"id"`
	Task     string                 `json:"task"`
	Source   string                 `json:"source"`
	UpSchema string                 `json:"up-schema"`
	UpTable  string                 `json:"up-table"`
	DDLs     []string               `json:"ddls"`
	Stage    optimism.ConflictStage `json:"conflict-stage"`
	Message  string                 `json:"conflict-message"`
	Done     bool                   `json:"done"`
	Cols     []string               `json:"cols"`

	// Answer is nil in an operation for a stock worker.
	Answer *Answer `json:"shardmerge,omitempty"`
}

// StageError makes a stock worker pause with the operation's message.
const StageError optimism.ConflictStage = "error"

// Answer is an operation as our worker reads it.
type Answer struct {
	Run string `json:"run"`
	// Kind and At repeat the question. They are empty if the operation only passes on Columns and
	// Diverged, ahead of the receipt for a roster.
	Kind Kind   `json:"kind,omitempty"`
	At   string `json:"at,omitempty"`
	// Columns says where values go when not to the column of their own name.
	Columns map[string]string `json:"columns,omitempty"`
	// Diverged says why the shard's rows on the target last came to differ from the upstream's. Every
	// answer repeats it; one that the worker has not had before calls for a resync.
	Diverged string `json:"diverged,omitempty"`
	// Shared answers a Probe: whether the target has ever had another shard.
	Shared bool `json:"shared,omitempty"`
	// Plans counts the times that the lock has finished changing the target.
	Plans int `json:"plans,omitempty"`
}

// SourceTables lists a source's shards: by target schema and table, then by their own.
type SourceTables struct {
	Task   string                                               `json:"task"`
	Source string                                               `json:"source"`
	Tables map[string]map[string]map[string]map[string]struct{} `json:"tables"`

	// Native is set by our worker, whose shards the master takes from its Roster instead.
	Native bool `json:"shardmerge,omitempty"`
}

// Add lists a shard.
func (s *SourceTables) Add(shard, target schema.Name) {
	child(child(child(s.Tables, target.Schema), target.Table), shard.Schema)[shard.Table] = struct{}{}
}

func child[V any](parent map[string]map[string]V, key string) map[string]V {
	if parent[key] == nil {
		parent[key] = map[string]V{}
	}
	return parent[key]
}

// Targets returns each shard's target.
func (s *SourceTables) Targets() map[schema.Name]schema.Name {
	targets := map[schema.Name]schema.Name{}
	for downSchema, downTables := range s.Tables {
		for downTable, upSchemas := range downTables {
			for upSchema, upTables := range upSchemas {
				for upTable := range upTables {
					targets[schema.Name{Schema: upSchema, Table: upTable}] = schema.Name{Schema: downSchema, Table: downTable}
				}
			}
		}
	}
	return targets
}
