package sim

import (
	"fmt"
	"maps"
	"sync"

	"github.com/shardmerge/dm/dm/internal/sql/ddl"
	"github.com/shardmerge/dm/dm/internal/sql/schema"
)

// Defaults is what every database and session of a World leaves a statement to imply.
var Defaults = schema.Defaults{Collation: "utf8mb4_unicode_ci", UTF8MB4: "utf8mb4_0900_ai_ci"}

// remembered spares the models work that histories have in common. What it returns is never changed.
func remembered[V any](compute func(string) (V, error)) func(string) (V, error) {
	const limit = 20000
	var mu sync.Mutex
	known := map[string]V{}
	return func(text string) (value V, err error) {
		mu.Lock()
		defer mu.Unlock()
		value, ok := known[text]
		if ok {
			return value, nil
		}
		if len(known) == limit {
			clear(known)
		}
		if value, err = compute(text); err == nil {
			known[text] = value
		}
		return value, err
	}
}

var parse = remembered(func(sql string) ([]ddl.Statement, error) { return ddl.Parse(sql, ddl.Session{}) })

func define(body string) *schema.Table {
	return must(must(parse("CREATE TABLE d.t " + body))[0].Create(Defaults))
}

// server is a database server, upstream or target.
type server struct {
	databases map[string]bool
	tables    map[schema.Name]*table
}

func newServer() server {
	return server{databases: map[string]bool{}, tables: map[schema.Name]*table{}}
}

func (s *server) add(name schema.Name, t *table) { s.databases[name.Schema], s.tables[name] = true, t }

func (s *server) definition(name schema.Name) *schema.Table {
	if t := s.tables[name]; t != nil {
		return t.def
	}
	return nil
}

// run runs the parts of one statement, all or none.
func (s *server) run(parts []ddl.Statement) error {
	before := s.tables
	s.tables = maps.Clone(before)
	for _, part := range parts {
		if err := s.runPart(part); err != nil {
			s.tables = before
			return err
		}
	}
	return nil
}

func (s *server) runPart(st ddl.Statement) error {
	t, exists := s.tables[st.Table]
	if st.Table.Table == "" {
		exists = s.databases[st.Table.Schema]
	}
	if creates := st.Kind == ddl.CreateTable || st.Kind == ddl.CreateDatabase; exists == creates {
		if st.IfExists {
			return nil
		}
		return fmt.Errorf("%s exists: %t", st.Table, exists)
	}
	switch st.Kind {
	case ddl.CreateDatabase:
		s.databases[st.Table.Schema] = true
	case ddl.DropDatabase:
		delete(s.databases, st.Table.Schema)
		maps.DeleteFunc(s.tables, func(name schema.Name, _ *table) bool { return name.Schema == st.Table.Schema })
	case ddl.CreateTable:
		return s.create(st)
	case ddl.AlterTable:
		alteration, err := st.Alter(t.def, Defaults)
		if err == nil {
			err = t.alter(alteration)
		}
		if err == nil && t.ghost != nil {
			t.ghost.alterations = append(t.ghost.alterations, alteration)
		}
		return err
	case ddl.RenameTable:
		defer delete(s.tables, st.Table)
		return s.put(st.To, t)
	case ddl.TruncateTable:
		t.rows = nil
	case ddl.DropTable:
		delete(s.tables, st.Table)
	default:
		return fmt.Errorf("the model cannot run this kind of statement about %s", st.Table)
	}
	return nil
}

func (s *server) create(st ddl.Statement) error {
	if st.Like == nil {
		def, err := st.Create(Defaults)
		if err != nil {
			return err
		}
		return s.put(st.Table, newTable(def))
	}
	if s.tables[*st.Like] == nil {
		return fmt.Errorf("there is no table %s", st.Like)
	}
	return s.put(st.Table, newTable(s.tables[*st.Like].def))
}

func (s *server) put(name schema.Name, t *table) error {
	if s.tables[name] != nil || !s.databases[name.Schema] {
		return fmt.Errorf("%s exists, or its database does not", name)
	}
	s.tables[name] = t
	return nil
}
