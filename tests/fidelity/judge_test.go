//go:build integration

package fidelity_test

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"sync"
)

// judge compares tables. What the target can do it learns by asking the target, in a database of its own.
type judge struct {
	collations
	database string

	mu     sync.Mutex
	target session
}

func (r *rig) newJudge() *judge {
	j := &judge{collations: r.keptCollations(), database: r.name("asked")}
	r.down.Exec(createDatabase(j.database))
	var err error
	if j.target, err = newSession(r.t.Context(), r.down); err == nil {
		err = j.target.run(r.t.Context(), "USE "+j.database, "SET sql_mode = 'NO_AUTO_VALUE_ON_ZERO', foreign_key_checks = 0")
	}
	if err != nil {
		r.t.Fatal(err)
	}
	return j
}

// exact returns nil if the target's table is the upstream's. It may lack what the target accepts
// in a CREATE TABLE and then ignores, as TiDB does a FULLTEXT index.
func (j *judge) exact(ctx context.Context, table string, up, down snapshot) error {
	if err := j.sameContent(up, down); err != nil || slices.Equal(up.traits, down.traits) {
		return err
	}
	if made, err := j.make(ctx, table, up.create); err == nil && slices.Equal(made.traits, down.traits) {
		return nil
	}
	return fmt.Errorf("the definitions differ:\n  upstream %s\n  target   %s", strings.Join(up.traits, "; "), strings.Join(down.traits, "; "))
}

// make returns what the target makes of a CREATE TABLE.
func (j *judge) make(ctx context.Context, table, create string) (definition, error) {
	j.mu.Lock()
	defer j.mu.Unlock()
	name := tableName(j.database, table)
	if err := j.target.run(ctx, "DROP TABLE IF EXISTS "+name, create); err != nil {
		return definition{}, err
	}
	return readDefinition(ctx, j.target, name)
}
