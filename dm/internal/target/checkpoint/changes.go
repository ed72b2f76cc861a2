package checkpoint

import (
	"encoding/json"
	"fmt"
	"strings"

	"github.com/shardmerge/dm/dm/internal/sql/schema"
)

// statementBytes bounds one INSERT, well below any max_allowed_packet in use.
const statementBytes = 512 << 10

// Changes is what one checkpoint stores.
type Changes struct {
	// Clear first deletes all of the source's rows from our table, and ClearStock from stock's.
	Clear, ClearStock bool
	Source            Source
	// Shards holds those that have changed. A nil one is removed from both tables.
	Shards map[schema.Name]*Shard
	// Stock, if set, holds rows for stock's table.
	Stock *Stock
}

// Statements returns the SQL of a checkpoint, to be run in one transaction.
func (t Tables) Statements(c Changes) []string {
	source := schema.Literal(t.Source)
	var statements []string
	if c.Clear {
		statements = append(statements, "DELETE FROM "+t.state().String()+" WHERE source = "+source)
	}
	if c.ClearStock {
		statements = append(statements, "DELETE FROM "+t.stock().String()+" WHERE id = "+source)
	}
	rows := []string{t.row(schema.Name{}, c.Source)}
	for name, shard := range c.Shards {
		if shard != nil {
			rows = append(rows, t.row(name, shard))
			continue
		}
		database, table := schema.Literal(name.Schema), schema.Literal(name.Table)
		statements = append(statements,
			fmt.Sprintf("DELETE FROM %s WHERE source = %s AND up_schema = %s AND up_table = %s", t.state(), source, database, table),
			fmt.Sprintf("DELETE FROM %s WHERE id = %s AND cp_schema = %s AND cp_table = %s", t.stock(), source, database, table))
	}
	statements = batched(statements, "REPLACE INTO "+t.state().String()+" VALUES ", rows, "")
	return batched(statements, "INSERT INTO "+t.stock().String()+stockInsert, t.stockRows(c.Stock), stockUpsert)
}

func (t Tables) row(name schema.Name, state any) string {
	text, err := json.Marshal(state)
	if err != nil {
		panic(err) // The state holds nothing that JSON cannot.
	}
	return fmt.Sprintf("(%s,%s,%s,%d,%s)", schema.Literal(t.Source),
		schema.Literal(name.Schema), schema.Literal(name.Table), Format, schema.Literal(string(text)))
}

func batched(statements []string, head string, rows []string, tail string) []string {
	for len(rows) > 0 {
		count, size := 0, 0
		for count < len(rows) && size < statementBytes {
			size += len(rows[count])
			count++
		}
		statements, rows = append(statements, head+strings.Join(rows[:count], ",")+tail), rows[count:]
	}
	return statements
}
