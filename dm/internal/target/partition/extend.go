package partition

import (
	"context"
	"slices"

	"github.com/pingcap/tidb/pkg/parser/ast"
	"github.com/pingcap/tidb/pkg/parser/model"

	"github.com/shardmerge/dm/dm/internal/db/dbconn"
	"github.com/shardmerge/dm/dm/internal/sql/schema"
)

// The target compares the values, which may be expressions in any collation, and says so by these errors.
const (
	errAfterMaxValue = 1481
	errNotIncreasing = 1493
	errValueTaken    = 1495
	errNameTaken     = 1517
)

// Target is a merged table.
type Target struct {
	DB   *dbconn.TargetDB
	Name schema.Name
	// Run runs a statement on it. A refusal has the server's error in its chain.
	Run func(sql string) error
}

// Extend adds the partitions that the target needs for a shard's rows, after a statement of that
// shard. It may be repeated, and may run for several shards at once. A target that is not
// partitioned, or is so in a way of its own, is left alone.
func (t Target) Extend(ctx context.Context, upstream dbconn.Querier, shard schema.Name, stated *Layout) error {
	have, err := show(ctx, t.DB, t.Name)
	if err != nil || !have.bounded() {
		return err
	}
	way := stated
	if stated.method == nil && !stated.replaces {
		// The shard is taken to be divided like the target if it no longer shows how it was.
		if way, err = show(ctx, upstream, shard); err != nil {
			return err
		}
	}
	parts := stated.parts
	if way != nil && (way.method == nil || way.divides() != have.divides()) {
		// MySQL has no LIST partition for the rest.
		if !stated.replaces || have.method.Tp == model.PartitionTypeList && !t.DB.TiDB {
			return nil
		}
		parts = []*ast.PartitionDefinition{have.rest()}
	}
	for i, part := range parts {
		if err := t.cover(ctx, have, part, i == len(parts)-1); err != nil {
			return err
		}
	}
	return nil
}

func show(ctx context.Context, db dbconn.Querier, table schema.Name) (*Layout, error) {
	text, found, err := dbconn.ShowCreate(ctx, db, table)
	if err != nil || !found {
		return nil, err
	}
	return Read(text)
}

// cover makes the target take the values of one partition.
func (t Target) cover(ctx context.Context, have *Layout, part *ast.PartitionDefinition, last bool) error {
	switch clause := part.Clause.(type) {
	case *ast.PartitionDefinitionClauseLessThan:
		// The last range covers those before it.
		if have.method.Tp != model.PartitionTypeRange || !last && have.has(part.Name.O) {
			return nil
		}
	case *ast.PartitionDefinitionClauseIn:
		if have.method.Tp != model.PartitionTypeList {
			return nil
		}
		taken, err := t.add(ctx, have, part.Name.O, clause)
		for i := 0; taken && err == nil && len(clause.Values) > 1 && i < len(clause.Values); i++ {
			_, err = t.add(ctx, have, part.Name.O, &ast.PartitionDefinitionClauseIn{Values: clause.Values[i : i+1]})
		}
		return err
	default:
		return nil
	}
	_, err := t.add(ctx, have, part.Name.O, part.Clause)
	return err
}

// add adds a partition, under the given name if that is free, and reports whether the target has
// refused it because another takes some of its values.
func (t Target) add(ctx context.Context, have *Layout, name string, clause ast.PartitionDefinitionClause) (taken bool, err error) {
	wanted, err := definition("p", clause)
	if err != nil || slices.ContainsFunc(have.parts, func(part *ast.PartitionDefinition) bool {
		text, err := definition("p", part.Clause)
		return err == nil && text == wanted
	}) {
		return false, err
	}
	for ctx.Err() == nil {
		free := have.freeName(name)
		text, err := definition(free, clause)
		if err != nil {
			return false, err
		}
		err = t.Run("ALTER TABLE " + t.Name.String() + " " + text)
		switch dbconn.Code(err) {
		case errAfterMaxValue, errNotIncreasing, errValueTaken:
			return true, nil
		case errNameTaken:
			// Another source has been quicker.
			have.note(free, &ast.PartitionDefinitionClauseNone{})
		default:
			have.note(free, clause)
			return false, err
		}
	}
	return false, ctx.Err()
}
