package syntax

import "slices"

var (
	// listing are the clauses that end in a list of names, whose commas do not start another clause.
	listing = []string{
		"ORDER BY", "DROP PARTITION", "TRUNCATE PARTITION", "REORGANIZE PARTITION", "DISCARD PARTITION", "IMPORT PARTITION",
		"ANALYZE PARTITION", "CHECK PARTITION", "OPTIMIZE PARTITION", "REBUILD PARTITION", "REPAIR PARTITION",
	}
	// upkeep are the clauses that change neither a table's definition nor its rows.
	upkeep = []string{
		"ALGORITHM", "LOCK", "FORCE", "ORDER BY", "WITH VALIDATION", "WITHOUT VALIDATION", "ENABLE KEYS", "DISABLE KEYS",
		"ANALYZE PARTITION", "CHECK PARTITION", "OPTIMIZE PARTITION", "REBUILD PARTITION", "REPAIR PARTITION",
		"SECONDARY_LOAD", "SECONDARY_UNLOAD", "UPGRADE PARTITIONING",
	}
)

// Starts reports whether the tokens start with one of the phrases.
func (ts Tokens) Starts(phrases ...string) bool { return ts.Take(phrases...) }

func (ts Tokens) repartitions() bool { return ts.Starts("PARTITION BY", "REMOVE PARTITIONING") }

// Clauses cuts up what follows the table's name in an ALTER TABLE. It leaves out the clauses that
// change neither the definition nor the rows, such as ALGORITHM, FORCE and ANALYZE PARTITION.
func (ts Tokens) Clauses() []Tokens {
	var clauses []Tokens
	for ts = withoutWait(ts); len(ts) > 0; ts.Take(",") {
		end, lists := ts.Next(0), ts.Starts(listing...)
		for end < len(ts) && (lists || !ts.At(end, ",")) && !ts[end:].repartitions() {
			end = ts.Next(end)
		}
		if !ts.Starts(upkeep...) {
			clauses = append(clauses, ts[:end])
		}
		ts = ts[end:]
	}
	return clauses
}

func (a adapter) clauses(ts Tokens) (Tokens, error) {
	var out Tokens
	for _, clause := range ts.Clauses() {
		clause, err := a.clause(clause)
		if err != nil {
			return nil, err
		}
		if len(out) > 0 && len(clause) > 0 && !clause.repartitions() {
			out = append(out, words(",")...)
		}
		out = append(out, clause.spaced()...)
	}
	return out, nil
}

func (a adapter) clause(ts Tokens) (Tokens, error) {
	rest, adaptRest := ts, a.column
	switch {
	case rest.Take("ADD PARTITION", "REORGANIZE PARTITION", "COALESCE PARTITION"):
		head := ts.before(rest)
		rest.Take("NO_WRITE_TO_BINLOG", "LOCAL")
		return slices.Concat(head, adaptPartitions(rest)), nil
	case rest.Take("ADD"):
		rest.Take("COLUMN")
		rest.Take("IF NOT EXISTS")
		adaptRest = a.definition
		if rest.At(0, "(") {
			adaptRest = a.definitions
		}
	case rest.Take("MODIFY COLUMN", "MODIFY"):
		rest.Take("IF EXISTS")
	case rest.Take("CHANGE COLUMN", "CHANGE"):
		rest.Take("IF EXISTS")
		rest.TakeName()
	case rest.Take("RENAME COLUMN", "RENAME INDEX", "RENAME KEY", "DROP CONSTRAINT", "DROP CHECK"):
		return slices.Concat(ts.before(rest), maskIfExists(rest)), nil
	case rest.Take("ALTER INDEX", "ALTER KEY"):
		rest = maskIfExists(rest)
		name := rest[:min(1, len(rest))]
		return slices.Concat(words("ALTER INDEX"), name, adaptIndexOptions(rest[len(name):])), nil
	case ts.Starts("ALTER CHECK", "ALTER CONSTRAINT", "RENAME"):
		return ts, nil
	case rest.Take("ALTER COLUMN", "ALTER"):
		return slices.Concat(words("ALTER COLUMN"), adaptAlterColumn(maskIfExists(rest))), nil
	default:
		return adaptOptions(ts), nil
	}
	adapted, err := adaptRest(rest)
	return slices.Concat(ts.before(rest), adapted), err
}

// adaptAlterColumn adapts what follows ALTER COLUMN.
func adaptAlterColumn(ts Tokens) Tokens {
	switch {
	case !ts.At(1, "SET"):
	case ts.At(2, Invisible):
		return slices.Concat(ts[:2], words("DEFAULT"), Tokens{maskText(Invisible)})
	case ts.At(2, Visible):
		return slices.Concat(ts[:2], words("DEFAULT"), Tokens{maskText(Visible)})
	case ts.At(2, "DEFAULT") && ts[2:].ExpressionEnd() > 0:
		return slices.Concat(ts[:2], wrapDefault(ts[3:]))
	}
	return ts
}
