package flow

import "time"

// A round is measured in units. With one being written and one gathered, they bound the memory for rows.
const (
	unitChanges = 8000
	unitBytes   = 4 << 20
	maxUnits    = 4
)

func (r *round) units() int { return max(len(r.changes)/unitChanges, r.bytes/unitBytes) }

// sizer decides how large a round may grow.
type sizer struct {
	// began is when the last round was launched.
	began time.Time
	// perUnit is how long the target took over a unit, when it was last given a whole one.
	perUnit time.Duration
}

func (s *sizer) landed(units int, now time.Time) {
	if units > 0 {
		s.perUnit = now.Sub(s.began) / time.Duration(units)
	}
}

// units gives larger rounds to a distant target, which stands idle for a round trip between two, and to
// many tables, each of which costs a statement. A slow target gets none, since a command waits for two rounds.
func (s *sizer) units(roundTrip time.Duration, tables int) int {
	const distancePerUnit, tablesPerUnit, longestRound = 15 * time.Millisecond, 400, 2 * time.Second
	wanted := min(1+int(roundTrip/distancePerUnit)+tables/tablesPerUnit, maxUnits)
	if s.perUnit*time.Duration(wanted) > longestRound {
		return max(int(longestRound/s.perUnit), 1)
	}
	return wanted
}
