package schema

// Session is what a statement needs of the target's session to give existing rows the values that the
// upstream gave them. The zero value asks for nothing. Its JSON is a stored format.
type Session struct {
	// Zone is a value for time_zone.
	Zone string `json:"zone,omitempty"`
	// Time is a value for timestamp: Unix seconds, with a fraction.
	Time string `json:"time,omitempty"`
	// Lax has a value that does not fit its new type cut to fit, instead of refused.
	Lax bool `json:"lax,omitempty"`
}
