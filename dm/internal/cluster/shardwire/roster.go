package shardwire

import (
	"github.com/shardmerge/dm/dm/internal/sql/schema"
)

// Roster says that a worker has begun a run and has put its pages. The worker applies nothing until
// the master has copied the roster to the receipt key.
type Roster struct {
	Run   string `json:"run"`
	Pages int    `json:"pages,omitempty"`
}

// RosterPage lists some of a worker's shards as its checkpoint has them.
type RosterPage struct {
	Run    string          `json:"run"`
	Tables []*schema.Table `json:"tables"`
	Shards []RosterShard   `json:"shards"`
}

// RosterShard is one shard of a page.
type RosterShard struct {
	schema.Name
	Target schema.Name `json:"target"`
	// Definition indexes the page's Tables, or is -1 while the shard's CREATE is held.
	Definition int `json:"definition"`
	// Passed is the position of the last DDL that the checkpoint is past.
	Passed string `json:"passed,omitempty"`
	// Columns is the column map that a lock last gave the shard.
	Columns map[string]string `json:"columns,omitempty"`
}

// Listed is a shard to put on a roster.
type Listed struct {
	Name, Target schema.Name
	Table        *schema.Table
	Passed       string
	Columns      map[string]string
}

// A page stays well under etcd's request limit: a shard or a column takes up to a few hundred bytes.
const pageWeight = 1000

// Pages lays shards out on pages, each definition once per page.
func Pages(run string, shards []Listed) []RosterPage {
	var pages []RosterPage
	var numbers map[*schema.Table]int
	weight := pageWeight
	for _, shard := range shards {
		if weight >= pageWeight {
			pages, numbers, weight = append(pages, RosterPage{Run: run}), map[*schema.Table]int{nil: -1}, 0
		}
		page := &pages[len(pages)-1]
		number, known := numbers[shard.Table]
		if !known {
			number = len(page.Tables)
			numbers[shard.Table], page.Tables = number, append(page.Tables, shard.Table)
			weight += len(shard.Table.Columns)
		}
		page.Shards = append(page.Shards, RosterShard{Name: shard.Name, Target: shard.Target, Definition: number, Passed: shard.Passed, Columns: shard.Columns})
		weight += 1 + len(shard.Columns)
	}
	return pages
}

// Listed returns the page's shards.
func (p RosterPage) Listed() []Listed {
	shards := make([]Listed, len(p.Shards))
	for i, shard := range p.Shards {
		shards[i] = Listed{Name: shard.Name, Target: shard.Target, Passed: shard.Passed, Columns: shard.Columns}
		if shard.Definition >= 0 && shard.Definition < len(p.Tables) {
			shards[i].Table = p.Tables[shard.Definition]
		}
	}
	return shards
}
