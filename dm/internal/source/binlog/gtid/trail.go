package gtid

// Trail is a set that grows by one transaction at a time and is cheap to copy at each step: the
// text of an earlier set, and the unbroken run of transactions that followed it.
type Trail struct {
	base   string
	origin string
	run    span
}

// NewTrail starts a trail at the set that text names. Only a trail whose text parses can grow.
func NewTrail(text string) Trail { return Trail{base: text} }

// With returns the trail with one more transaction.
func (t Trail) With(id ID) Trail {
	switch {
	case id.Origin == "":
		return t
	case id.Origin == t.origin && id.Number == t.run.last+1:
		t.run.last = id.Number
		return t
	}
	return Trail{base: t.String(), origin: id.Origin, run: span{id.Number, id.Number}}
}

// Merged returns the trail with the transactions of other added.
func (t Trail) Merged(other *Set) Trail {
	set, err := Parse(t.String())
	if err != nil {
		return t
	}
	set.Merge(other)
	return Trail{base: set.String()}
}

// String returns the whole set as text.
func (t Trail) String() string {
	if t.origin == "" {
		return t.base
	}
	set, err := Parse(t.base)
	if err != nil {
		return t.base
	}
	set.add(t.origin, t.run)
	return set.String()
}
