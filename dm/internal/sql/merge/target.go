package merge

import (
	"maps"
	"slices"
	"strings"

	"github.com/shardmerge/dm/dm/internal/sql/schema"
)

// Target is the merged table as it stands, with the identity of its columns. It is immutable.
type Target struct {
	Table  *schema.Table `json:"table"`
	IDs    []ColumnID    `json:"ids"`
	NextID ColumnID      `json:"next-id"`
	// Former holds the names that columns have been renamed from, so that a shard created from an
	// old definition still finds them.
	Former map[string]ColumnID `json:"former,omitempty"`
	// Retired lists the columns that hold values of a shard that has been dropped.
	Retired []ColumnID `json:"retired,omitempty"`

	cached *view
}

// NewTarget gives each column of a table an identity.
func NewTarget(table *schema.Table) *Target {
	t := &Target{Table: table, NextID: 1}
	for range table.Columns {
		t.IDs = append(t.IDs, t.NextID)
		t.NextID++
	}
	return t
}

func (t *Target) view() *view {
	if t.cached == nil {
		t.cached = newView(t.Table, t.IDs)
	}
	return t.cached
}

func (t *Target) become(table *schema.Table, ids []ColumnID, next ColumnID) *Target {
	after := &Target{Table: table, IDs: ids, NextID: next, Former: map[string]ColumnID{}}
	maps.Copy(after.Former, t.Former)
	for id, column := range t.view().columns {
		after.Former[strings.ToLower(column.Name)] = id
	}
	maps.DeleteFunc(after.Former, func(name string, id ColumnID) bool {
		return table.Column(name) >= 0 || !slices.Contains(ids, id)
	})
	after.Retired = slices.DeleteFunc(slices.Clone(t.Retired), func(id ColumnID) bool { return !slices.Contains(ids, id) })
	return after
}

// Retire returns the target as it is once a shard of the form has been dropped.
func (t *Target) Retire(f *Form) *Target { return t.retiring(f.IDs) }

func (t *Target) retiring(ids []ColumnID) *Target {
	ids = slices.DeleteFunc(slices.Clone(ids), func(id ColumnID) bool { return !slices.Contains(t.IDs, id) || slices.Contains(t.Retired, id) })
	if len(ids) == 0 {
		return t
	}
	after := *t
	after.Retired = slices.Concat(t.Retired, ids)
	return &after
}

// Statements returns the DDL that turns this target into the next, in the session of the step that leads there.
func (t *Target) Statements(name schema.Name, next *Target, session schema.Session) []schema.Statement {
	if slices.Equal(t.IDs, next.IDs) && t.Table.Equal(next.Table) {
		return nil
	}
	origin := make([]int, len(next.IDs))
	for i, id := range next.IDs {
		origin[i] = slices.Index(t.IDs, id)
	}
	return session.Diff(name, t.Table, schema.Alteration{After: next.Table, Origin: origin})
}

// Observe returns the target as the database shows it. Columns keep their identity by name, once
// the given renames are allowed for. A column that the operator renamed by hand is recognised when
// a shard knows it by the new name.
func (t *Target) Observe(actual *schema.Table, renames [][2]string, forms []*Form) *Target {
	known := make(map[string]ColumnID, len(t.IDs))
	for i, id := range t.IDs {
		known[strings.ToLower(t.Table.Columns[i].Name)] = id
	}
	for _, rename := range renames {
		from := strings.ToLower(rename[0])
		id := known[from]
		delete(known, from)
		known[strings.ToLower(rename[1])] = id
	}
	ids := make([]ColumnID, len(actual.Columns))
	for i, column := range actual.Columns {
		ids[i] = known[strings.ToLower(column.Name)]
	}
	next := t.NextID
	for i, column := range actual.Columns {
		for _, form := range forms {
			if id := form.view().named(column.Name); ids[i] == 0 && slices.Contains(t.IDs, id) && !slices.Contains(ids, id) {
				ids[i] = id
			}
		}
		if ids[i] == 0 {
			ids[i] = next
			next++
		}
	}
	return t.become(Respelled(actual, t.Table), ids, next)
}

// Respelled returns a table that a server has shown with the known spelling of its indexes'
// expressions. A server rewrites those, so such an index is recognised by its name.
func Respelled(actual, known *schema.Table) *schema.Table {
	spelled := actual
	for i, index := range actual.Indexes {
		at := known.Index(index.Name)
		if at < 0 || slices.Equal(index.Parts, known.Indexes[at].Parts) ||
			!slices.EqualFunc(index.Parts, known.Indexes[at].Parts, func(a, b schema.IndexPart) bool { return a == b || a.Expr != "" && b.Expr != "" }) {
			continue
		}
		if spelled == actual {
			spelled = actual.Clone()
		}
		spelled.Indexes[i].Parts = slices.Clone(known.Indexes[at].Parts)
	}
	return spelled
}

// Spending returns the target with the identities used up, or retired, that another has.
func (t *Target) Spending(other *Target) *Target {
	return t.spending(other.NextID).retiring(other.Retired)
}

func (t *Target) spending(next ColumnID) *Target {
	if next <= t.NextID {
		return t
	}
	spent := *t
	spent.NextID = next
	return &spent
}
