package schema

import (
	"slices"
	"strings"
)

// allIndexes lists the indexes that the table keeps, then those that the statement defines.
func (a *alterer) allIndexes() []Index {
	all := slices.Clone(a.after.Indexes)
	for _, ix := range a.added {
		all = append(all, ix.Index)
	}
	return all
}

// dropServed leaves out each implied index, old or new, that another makes needless. Of two
// implied indexes the longer stays, or else the later.
func (a *alterer) dropServed() {
	all, old := a.allIndexes(), len(a.after.Indexes)
	for i, ix := range slices.Backward(all) {
		// The server has given its name to another, so it was implied, though nothing has shown that.
		implied := ix.Implied || i < old && ix.Kind == PlainIndex && slices.ContainsFunc(a.added, func(later newIndex) bool {
			return !later.Implied && strings.EqualFold(later.Name, ix.Name)
		})
		served := false
		for j, other := range all {
			served = served || implied && j != i && a.serves(other, ix) && (!other.Implied || len(other.Parts) > len(ix.Parts) || j > i)
		}
		switch {
		case !served:
		case i < old:
			a.after.Indexes = slices.Delete(a.after.Indexes, i, i+1)
		default:
			a.added = slices.Delete(a.added, i-old, i-old+1)
		}
	}
}

// serves reports whether an index begins with all the parts of an implied one.
func (a *alterer) serves(ix, implied Index) bool {
	n := len(implied.Parts)
	return ix.Kind != FulltextIndex && len(ix.Parts) >= n && slices.EqualFunc(ix.Parts[:n], implied.Parts, func(p, q IndexPart) bool {
		return p.Column == q.Column && p.Prefix == q.Prefix && (p.Descending == q.Descending || !a.defaults.MySQL8)
	})
}
