package health

import (
	"cmp"
	"slices"

	"github.com/shardmerge/dm/dm/pb"
)

// Subject is one thing in which a lock's schemas differ, such as a column's type.
type Subject struct {
	Name string
	// Target has several entries only if the groups see different sides of the target's column.
	Target []string
	// Groups has an entry for each of the lock's, which is empty if that is like the target.
	Groups [][]Difference
}

// Difference is how one group stands to the target in a subject.
type Difference struct{ *pb.SchemaDifference }

// Note says what the difference means.
func (d Difference) Note() string {
	return cmp.Or(map[string]string{"conflict": "after the held DDL", "served": "the target serves both"}[d.Kind], d.Kind)
}

// Compare sets a lock's schemas side by side.
func Compare(lock *pb.LockView) []Subject {
	var subjects []Subject
	places := map[string]int{}
	for i, group := range lock.Groups {
		for _, d := range group.Differences {
			if _, known := places[d.Subject]; !known {
				places[d.Subject] = len(subjects)
				subjects = append(subjects, Subject{Name: d.Subject, Groups: make([][]Difference, len(lock.Groups))})
			}
			subject := &subjects[places[d.Subject]]
			if subject.Groups[i] = append(subject.Groups[i], Difference{d}); !slices.Contains(subject.Target, d.Target) {
				subject.Target = append(subject.Target, d.Target)
			}
		}
	}
	return subjects
}

// Letter names one of the few groups that a lock's view has.
func Letter(group int) string { return string(rune('A' + group)) }
