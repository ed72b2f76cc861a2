package schema

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/pingcap/tidb/pkg/parser/mysql"
)

// Effect is what an alteration does to the rows that a table already has. The binlog does not hold
// their new values, so the target computes them.
type Effect struct {
	Session Session
	// Doubt says why the target's values may differ from the upstream's, or is empty if they do not.
	Doubt string
	// MergedDoubt stands in for Doubt where the target also holds the rows of other tables.
	MergedDoubt string
}

// EffectOf judges an alteration that the upstream made under the given defaults.
func EffectOf(before *Table, a Alteration, d Defaults) Effect {
	var e Effect
	for i, c := range a.After.Columns {
		if a.Origin[i] == NewColumn {
			if c.AutoIncrement || c.Default != "" && (c.Default == c.Type.now() || c.Default[0] == '(') {
				e.doubt("the target computed its own values of the new column %s for the existing rows", Quote(c.Name))
			}
		} else if old := before.Columns[a.Origin[i]]; !Holds(c, old) {
			e.doubt("the target converted the existing values of %s from %s to %s by its own rules", Quote(c.Name), old.Type, c.Type)
			if d.Zone != nil && slices.Contains([]byte{old.Type.Code, c.Type.Code}, mysql.TypeTimestamp) {
				e.Session.Zone = d.Zone.String()
			}
		}
	}
	e.MergedDoubt = cmp.Or(e.Doubt, e.MergedDoubt)
	return e
}

func (e *Effect) doubt(format string, args ...any) {
	e.Doubt = cmp.Or(e.Doubt, fmt.Sprintf(format, args...))
}
