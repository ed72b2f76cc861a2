package apply

import (
	"slices"
	"strings"

	"github.com/shardmerge/dm/dm/internal/sql/row"
	"github.com/shardmerge/dm/dm/internal/sql/schema"
	"github.com/shardmerge/dm/dm/internal/sql/sqltext"
)

// Table says where a shard's rows go.
type Table struct {
	Shard, Target schema.Name
	// Source is the definition that the rows have. Actual is the target's, or nil if it is missing.
	Source, Actual *schema.Table
	// Columns maps a lower-case column of the shard to the target's column, or to "" to discard its
	// values. Other columns go by name. One that the target lacks fits only while it is NULL
	// and has no other default.
	Columns map[string]string
	// Miscomputes says that the target is known to compute other values for a generated column, so rows are not checked for that.
	Miscomputes bool
}

// Plan is what is worked out once about writing one definition of a shard to one of the target.
// It never changes, so it can be shared.
type Plan struct {
	table Table
	// columns has an entry for each column of the source. written lists those that get a value.
	columns, written []*column
	// others are the columns that only the target has.
	others []*schema.Column

	// find is the key that tells the shard's rows apart, if it has one. unique says that the target
	// holds at most one row with that key. Otherwise that may be another shard's, so all values must match.
	find   []*column
	unique bool
	// keys are the sets of values on which the order of two changes depends.
	keys []key
	// signature is the same for two plans of a target if their keys can be compared.
	signature string
	// upsertKeys counts the target's unique keys, or is 0 if an upsert cannot stand for an update.
	upsertKeys int
	// fixed lists the columns that an update must leave alone to be written as an upsert.
	fixed []*column

	// The forms of the statements that take many rows.
	insert, replace, upsert, remove form
	// pinned holds the assignments that keep the target's own ON UPDATE columns as they are.
	pinned string

	// fingerprint is the SQL by which a sweep knows a row. It is empty if the plan is unique.
	fingerprint string
	// remakes says that a row which is deleted and inserted again loses no value of the target's own.
	remakes bool
	// enums lists the written columns that can hold row.NoLabel.
	enums []*column
	zone  zoneUse
	// computed lists the generated columns in which the target must come to the upstream's values.
	computed []*column
}

// column is a column of the source and its place in the target.
type column struct {
	position int
	source   *schema.Column
	// target is nil if the values are discarded, or if the target lacks the column named missing.
	target  *schema.Column
	missing string
	quoted  string
	// converts says that the target might alter a value, so each is checked and put in its form.
	converts bool
	// verbatim says that the target takes any value that is there as it is.
	verbatim bool
	// literal is the column whose character set the values have once they are checked.
	literal *schema.Column
	charset string
	// finds says that the old value is needed to find the row.
	finds bool
}

var utf8Column = &schema.Column{Collation: "utf8mb4_bin"}

// NewPlan returns the plan for the table.
func NewPlan(t Table) *Plan {
	p := &Plan{table: t}
	if t.Actual != nil {
		p.mapColumns()
	} else {
		for i := range t.Source.Columns {
			p.columns = append(p.columns, &column{position: i, source: &t.Source.Columns[i]})
		}
		return p
	}
	p.chooseFind()
	p.collectKeys()
	p.writeForms()
	p.zone, p.remakes = p.findZoneUse(), len(p.others) == 0
	p.computed = p.findComputed()
	if !p.unique {
		// A sweep takes only rows that have such a default.
		p.fingerprint, p.remakes = p.fingerprintSQL(), !slices.ContainsFunc(p.others, func(other *schema.Column) bool {
			_, constant := constantDefault(other)
			return !constant
		})
	}
	return p
}

// unlabelled counts the values of a fitted row that are row.NoLabel.
func (p *Plan) unlabelled(r row.Row) (count int) {
	for _, c := range p.enums {
		if r != nil && r[c.position] == row.NoLabel {
			count++
		}
	}
	return count
}

func (p *Plan) mapColumns() {
	t := p.table
	// A column that is mapped by exception takes its place from one that merely has the name.
	claimed := map[string]bool{}
	for from, to := range t.Columns {
		if t.Source.Column(from) >= 0 {
			claimed[strings.ToLower(to)] = true
		}
	}
	for i := range t.Source.Columns {
		c := &column{position: i, source: &t.Source.Columns[i], literal: &t.Source.Columns[i]}
		p.columns = append(p.columns, c)
		lower := strings.ToLower(c.source.Name)
		name, excepted := t.Columns[lower]
		if !excepted {
			name = c.source.Name
		}
		at := t.Actual.Column(name)
		if at < 0 || !excepted && claimed[lower] {
			c.missing = name
			continue
		}
		c.target = &t.Actual.Columns[at]
		c.quoted = schema.Quote(c.target.Name)
		if c.converts = familyOf(c.source) != familyOf(c.target) || !schema.Holds(*c.target, *c.source); c.converts {
			c.literal = utf8Column
		}
		c.charset, c.verbatim = sqltext.Charset(c.literal), !c.converts && familyOf(c.source) != enumFamily
		if c.target.Generated == "" {
			p.written = append(p.written, c)
			if familyOf(c.target) == enumFamily {
				p.enums = append(p.enums, c)
			}
		}
	}
	for i := range t.Actual.Columns {
		if other := &t.Actual.Columns[i]; other.Generated == "" && p.byTarget(other.Name) == nil {
			p.others = append(p.others, other)
		}
	}
}

// byTarget returns the column that is mapped to the target's column of that name, or nil.
func (p *Plan) byTarget(name string) *column {
	for _, c := range p.columns {
		if c.target != nil && strings.EqualFold(c.target.Name, name) {
			return c
		}
	}
	return nil
}

// bySource returns the source's column of that name if it is mapped, or nil.
func (p *Plan) bySource(name string) *column {
	if at := p.table.Source.Column(name); at >= 0 && p.columns[at].target != nil {
		return p.columns[at]
	}
	return nil
}

// identities returns the columns of each key that has a value for every row of the shard.
func identities(t *schema.Table, lookup func(string) *column) [][]*column {
	var all [][]*column
	for _, index := range t.Keys() {
		var columns []*column
		for _, part := range index.Parts {
			if c := lookup(part.Column); c != nil && !c.source.Nullable {
				columns = append(columns, c)
			}
		}
		if len(columns) == len(index.Parts) {
			all = append(all, columns)
		}
	}
	return all
}

func (p *Plan) chooseFind() {
	own, enforced := identities(p.table.Source, p.bySource), identities(p.table.Actual, p.byTarget)
	if len(own) > 0 {
		p.find = own[0]
	}
	// The shortest union of a key of the shard and a key of the target can be no other row's.
	for _, theirs := range enforced {
		if len(own) == 0 {
			own = append(own, theirs)
		}
		for _, ours := range own {
			both := slices.Clone(theirs)
			for _, c := range ours {
				if !slices.Contains(both, c) {
					both = append(both, c)
				}
			}
			if !p.unique || len(both) < len(p.find) {
				p.find, p.unique = both, true
			}
		}
	}
	for _, c := range p.shardKey() {
		c.finds = true
	}
}

// shardKey returns the columns whose values tell one row of the shard from another.
func (p *Plan) shardKey() []*column {
	if p.find == nil {
		return p.written
	}
	return p.find
}

// identity returns the columns whose values tell a row of the shard from all others of the target.
func (p *Plan) identity() []*column {
	if p.unique {
		return p.find
	}
	return p.written
}
