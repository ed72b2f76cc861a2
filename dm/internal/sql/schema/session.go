package schema

import (
	"time"
	_ "time/tzdata" // a zone's name means the same on every machine
)

// Session is what the target must know of the upstream's session to give existing rows the values
// that the upstream gave them. The zero value asks for nothing. Its JSON is a stored format.
type Session struct {
	// Zone is a value for time_zone.
	Zone string `json:"zone,omitempty"`
	// Time is what a new column gets as the current time.
	Time time.Time `json:"time,omitzero"`
	// Lax has a value that does not fit its new type cut to fit, instead of refused.
	Lax bool `json:"lax,omitempty"`
}

const offsetLayout = "-07:00"

// FindZone returns the zone that an IANA name or an offset stands for, or nil.
func FindZone(name string) *time.Location {
	if t, err := time.Parse(offsetLayout, name); err == nil {
		_, seconds := t.Zone()
		return time.FixedZone(name, seconds)
	}
	zone, err := time.LoadLocation(name)
	if err != nil {
		return nil
	}
	return zone
}

// ZoneName returns a name for FindZone and for a server. A zone that has none goes by its offset.
func ZoneName(zone *time.Location) string {
	if name := zone.String(); name != "" && FindZone(name) != nil {
		return name
	}
	return time.Unix(0, 0).In(zone).Format(offsetLayout)
}
