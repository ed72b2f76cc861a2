package schema

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/pingcap/tidb/pkg/parser/mysql"

	"github.com/shardmerge/dm/dm/internal/sql/syntax"
)

// Effect is what an alteration does to the rows that a table already has. The binlog does not hold
// their new values, so the target computes them. It is trusted to only where real servers agree,
// which the scripts and the generator in tests/fidelity hold them to.
type Effect struct {
	Session Session
	// Doubt says why the target's values may differ from the upstream's, or is empty if they do not.
	Doubt string
	// MergedDoubt stands in for Doubt where the target also holds the rows of other tables.
	MergedDoubt string
	// Recomputed is a lesser doubt: the target computes a generated column anew, and mostly as the upstream does.
	Recomputed string
}

// EffectOf judges an alteration that the upstream made under the given defaults.
func EffectOf(before *Table, a Alteration, d Defaults) Effect {
	var e Effect
	for i, c := range a.After.Columns {
		switch {
		case c.Generated != "":
			e.generate(before, a, i, d)
		case a.Origin[i] == NewColumn:
			e.add(c, a.After.Collation, d)
		default:
			e.convert(before.Columns[a.Origin[i]], c, d)
			e.restrict(before.Columns[a.Origin[i]], c, d)
		}
	}
	e.MergedDoubt = cmp.Or(e.Doubt, e.MergedDoubt)
	return e
}

// ConvertsTo reports whether each column whose type or character set the alteration changes ends as it is in another table.
func (a Alteration) ConvertsTo(before, other *Table) bool {
	for i, c := range a.After.Columns {
		if a.Origin[i] == NewColumn || before.Columns[a.Origin[i]].storesLike(c) {
			continue
		}
		if at := other.Column(c.Name); at < 0 || !other.Columns[at].storesLike(c) {
			return false
		}
	}
	return true
}

func (c Column) storesLike(other Column) bool {
	return c.Type.Equal(other.Type) && Charset(c.Collation) == Charset(other.Collation)
}

// generate judges a generated column. Whether the target's functions give what the upstream's do shows only in the rows.
func (e *Effect) generate(before *Table, a Alteration, at int, d Defaults) {
	c := a.After.Columns[at]
	redefined := a.Origin[at] == NewColumn || before.Columns[a.Origin[at]].Generated != c.Generated
	if c.Stored && redefined && slices.ContainsFunc(columnsIn(c.Generated), a.After.isTimestamp) {
		e.inZone(c, d)
	}
	retyped := func(name string) bool {
		i := a.After.Column(name)
		return i < 0 || a.Origin[i] == NewColumn ||
			!before.Columns[a.Origin[i]].Type.Equal(a.After.Columns[i].Type) || before.Columns[a.Origin[i]].Collation != a.After.Columns[i].Collation
	}
	if redefined || slices.ContainsFunc(append(columnsIn(c.Generated), c.Name), retyped) {
		note(&e.Recomputed, c, "each server computes its expression in its own way")
	}
}

// Miscomputed words the finding that the target computes other values than the upstream for one of some columns.
func Miscomputed(columns ...string) string {
	quoted := make([]string, len(columns))
	for i, column := range columns {
		quoted[i] = Quote(column)
	}
	return "the target computes other values than the upstream for the generated column " + strings.Join(quoted, " or ") +
		"; make that an ordinary column on the target, which a resync then fills"
}

func (t *Table) isTimestamp(column string) bool {
	at := t.Column(column)
	return at >= 0 && t.Columns[at].Type.Code == mysql.TypeTimestamp
}

func (e *Effect) doubt(c Column, format string, args ...any) { note(&e.Doubt, c, format, args...) }

func (e *Effect) doubtMerged(c Column, format string, args ...any) {
	note(&e.MergedDoubt, c, format, args...)
}

func note(reason *string, c Column, format string, args ...any) {
	*reason = cmp.Or(*reason, "the existing rows may differ in column "+Quote(c.Name)+": "+fmt.Sprintf(format, args...))
}

func (e *Effect) add(c Column, tableCollation string, d Defaults) {
	value, constant := c.constantDefault()
	switch {
	case c.AutoIncrement:
		e.doubt(c, "each server numbers them in its own order")
	case c.Default == "":
		if !c.Nullable && c.Type.Family() == SpatialFamily {
			e.doubt(c, "it has no default")
		}
	case c.Default == c.Type.now():
		e.doubtMerged(c, "each shard's rows got the time of its own DDL")
		if d.Time.IsZero() || c.Type.Code != mysql.TypeTimestamp && d.Zone == nil {
			e.doubt(c, "the time that they got upstream is not in the binlog")
			return
		}
		if e.Session.Time = d.Time.UTC(); c.Type.Code != mysql.TypeTimestamp {
			e.inZone(c, d)
		}
	case !constant:
		e.doubt(c, "its default %.100s is computed for each row, and the binlog lacks the results", c.Default)
	case d.MariaDB && !c.Type.takesLiteralDefault() && !(syntax.IsUTF8(value.text, "ascii") && asciiCompatible(Charset(tableCollation))):
		e.doubt(c, "MariaDB keeps its default as text, and may read that back in another character set")
	case !c.tidbKeepsDefault():
		e.doubtMerged(c, "TiDB cannot give its default to the rows of shards that still lack it")
	case c.Type.Code == mysql.TypeTimestamp && d.Zone != nil && ZoneName(d.Zone) != d.Zone.String():
		e.inZone(c, d)
	}
}

// inZone has a column's values computed in the upstream's time zone. A logged statement that has no
// zone did not read it, as when the column holds no value.
func (e *Effect) inZone(c Column, d Defaults) {
	if d.Zone != nil {
		e.Session.Zone = ZoneName(d.Zone)
	}
	switch {
	case d.Time.IsZero():
		e.doubt(c, "the time zone that they were computed in upstream is not in the binlog")
	case d.Zone != nil && e.Session.Zone != d.Zone.String():
		e.doubt(c, "they were computed in the time zone %s, whose rules only the upstream knows", d.Zone)
	}
}

func (e *Effect) convert(old, c Column, d Defaults) {
	if old.storesLike(c) {
		return
	}
	if from, to := old.Type.Code == mysql.TypeTimestamp, c.Type.Code == mysql.TypeTimestamp; from != to {
		e.inZone(c, d)
	}
	switch kind := conversionOf(old, c, d); {
	case kind == keeps:
	case kind == fits && !d.lax():
	case kind == differs || kind == fits:
		// Values that the target would refuse are cut instead, since they are to be mended anyway.
		e.Session.Lax = true
		e.doubt(c, "the servers convert %.100s to %.100s each by their own rules", old.typeAndCharset(), c.typeAndCharset())
	default:
		e.Session.Lax = e.Session.Lax || d.lax()
		// A merged table keeps the wider type, and so the old values, until the last shard has narrowed it.
		if _, widens := JoinTypes(old.Type, c.Type); d.lax() || widens && kind == rounds {
			e.doubtMerged(c, "the change from %.100s to %.100s may have cut or rounded values of this shard alone", old.Type, c.Type)
		}
	}
}

// restrict judges the attributes that replace values: NOT NULL and AUTO_INCREMENT.
func (e *Effect) restrict(old, c Column, d Defaults) {
	switch {
	case c.AutoIncrement && !old.AutoIncrement && (old.Nullable || d.SQLMode&uint64(mysql.ModeNoAutoValueOnZero) == 0):
		e.doubt(c, "each server numbers those that held zero or NULL in its own order")
	case c.Nullable || !old.Nullable:
	case c.Type.Code == mysql.TypeTimestamp:
		e.Session.Lax = true
		e.doubt(c, "each server replaces NULL by its own time")
	case d.lax():
		e.Session.Lax = true
		e.doubtMerged(c, "NULL was replaced in this shard alone")
		if f := c.Type.Family(); c.Type.Code == mysql.TypeEnum || f == SpatialFamily || f == VectorFamily || c.Type.Code == mysql.TypeJSON {
			e.doubt(c, "the servers replace NULL by different values")
		}
	}
}

func (c Column) typeAndCharset() string {
	return strings.TrimSpace(c.Type.String() + " " + Charset(c.Collation))
}
