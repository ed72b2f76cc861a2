package ddl

import (
	"cmp"
	"errors"
	"slices"
	"time"

	"github.com/pingcap/tidb/pkg/parser/ast"

	"github.com/shardmerge/dm/dm/internal/base/dmerr"
	"github.com/shardmerge/dm/dm/internal/sql/schema"
	"github.com/shardmerge/dm/dm/internal/sql/syntax"
)

// Session is the state in which the upstream ran a statement.
type Session struct {
	// Schema is the current database.
	Schema string
	// SQLMode holds the bits of sql_mode, as the binlog does.
	SQLMode uint64
	// ServerCollation is what a new database gets unless it names another.
	ServerCollation string
	// Zone is nil if the statement did not read it.
	Zone *time.Location
	// Time is zero for a statement that does not come straight from the binlog.
	Time time.Time
	// ImplicitTimestamps is set if explicit_defaults_for_timestamp was off.
	ImplicitTimestamps bool
	MariaDB            bool
}

func (s Session) qualify(database, table string) schema.Name {
	return schema.Name{Schema: cmp.Or(database, s.Schema), Table: table}
}

func (s Session) nameOf(table *ast.TableName) schema.Name {
	return s.qualify(table.Schema.O, table.Name.O)
}

// reader takes one statement apart. It tells the kind and the names from the leading words, so
// that it knows them even where the parser fails.
type reader struct {
	session Session
	rest    syntax.Tokens
	named   []schema.Name
	out     []Statement
}

// Parse reads one SQL statement, in UTF-8, and returns a Statement for each table or database that
// it changes, in the order in which they take effect. Its errors are of type *ParseError.
func Parse(sql string, s Session) ([]Statement, error) {
	r := &reader{session: s, rest: syntax.Scan(sql, s.SQLMode)}
	if err := r.read(); err != nil {
		return nil, &ParseError{Tables: r.named, Err: dmerr.BadDDL.Wrap(err, "cannot read the DDL %.300q", sql).
			Fix("Give an equivalent DDL with binlog replace, or pass over this one with binlog skip.")}
	}
	if len(r.out) == 0 {
		r.add(Statement{Kind: Other})
	}
	for i := range r.out {
		r.out[i].text = sql
	}
	return r.out, nil
}

func (r *reader) add(s Statement) {
	s.session = r.session
	r.out = append(r.out, s)
}

func (r *reader) read() error {
	rest := &r.rest
	if rest.Take("SET STATEMENT") {
		*rest = (*rest)[rest.Find("FOR"):]
		rest.Take("FOR")
	}
	switch {
	case rest.Take("CREATE"):
		return r.create(rest.Take("OR REPLACE"))
	case rest.Take("ALTER"):
		for rest.Take("ONLINE", "IGNORE") {
		}
		return r.alter()
	case rest.Take("DROP TABLE", "DROP TABLES"):
		return r.dropTables(Statement{Kind: DropTable})
	case rest.Take("DROP VIEW"):
		return r.dropTables(Statement{Kind: View, event: "drop view"})
	case rest.Take("DROP DATABASE", "DROP SCHEMA"):
		r.add(Statement{Kind: DropDatabase, IfExists: rest.Take("IF EXISTS"), Table: r.takeDatabase()})
		return r.end()
	case rest.Take("DROP INDEX"):
		return r.index("DROP INDEX", false)
	case rest.Take("RENAME TABLE", "RENAME TABLES"):
		return r.renameTables()
	case rest.Take("TRUNCATE TABLE", "TRUNCATE"):
		r.add(Statement{Kind: TruncateTable, Table: r.takeTable()})
		return r.end()
	}
	return nil
}

func (r *reader) takeTable() schema.Name {
	name := r.session.qualify(r.rest.TakeName())
	r.named = append(r.named, name)
	if !r.rest.Take("NOWAIT") && r.rest.Take("WAIT") {
		r.rest.TakeIdentifier()
	}
	return name
}

func (r *reader) takeDatabase() schema.Name {
	name := schema.Name{Schema: r.rest.TakeIdentifier()}
	r.named = append(r.named, name)
	return name
}

// end checks a statement that was read without the parser.
func (r *reader) end() error {
	if len(r.rest) > 0 {
		return errors.New("unexpected " + r.rest[0].String())
	}
	for _, s := range r.out {
		if s.Table.Schema == "" || s.Kind == RenameTable && s.To.Schema == "" {
			return errors.New("no database is named or selected")
		}
		if s.Kind != DropDatabase && s.Table.Table == "" || s.Kind == RenameTable && s.To.Table == "" {
			return errors.New("a table's name is missing")
		}
	}
	return nil
}

// parse gives the parser the rest of the statement, after a head in plain spelling.
func (r *reader) parse(head string) (ast.StmtNode, error) {
	if slices.ContainsFunc(r.named, func(n schema.Name) bool { return n.Schema == "" }) {
		return nil, errors.New("no database is named or selected")
	}
	return syntax.Parse(slices.Concat(syntax.Scan(head, 0), r.rest), r.session.SQLMode)
}

func (r *reader) dropTables(s Statement) error {
	s.IfExists = r.rest.Take("IF EXISTS")
	for more := true; more; more = r.rest.Take(",") {
		s.Table = r.takeTable()
		r.add(s)
	}
	r.rest.Take("RESTRICT", "CASCADE")
	return r.end()
}

func (r *reader) renameTables() error {
	s := Statement{Kind: RenameTable, IfExists: r.rest.Take("IF EXISTS")}
	for more := true; more; more = r.rest.Take(",") {
		if s.Table = r.takeTable(); !r.rest.Take("TO") {
			return errors.New("TO is missing")
		}
		s.To = r.takeTable()
		r.add(s)
	}
	return r.end()
}

// view passes the options that may precede VIEW. It leaves triggers and routines, which share DEFINER, as Other.
func (r *reader) view() error {
	if !r.rest.At(0, "ALGORITHM", "DEFINER", "SQL", "VIEW") {
		return nil
	}
	r.rest = r.rest[r.rest.Find("VIEW", "TRIGGER", "PROCEDURE", "FUNCTION", "EVENT", "PACKAGE"):]
	if r.rest.Take("VIEW") {
		r.add(Statement{Kind: View, IfExists: r.rest.Take("IF NOT EXISTS"), Table: r.takeTable(), event: "create view"})
	}
	return nil
}
