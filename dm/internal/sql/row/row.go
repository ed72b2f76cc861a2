// Package row holds column values as they travel from the binlog to the target.
package row

// Kind says how a Value's text is to be read.
type Kind uint8

// The kinds of value.
const (
	// Null has no text.
	Null Kind = iota
	// Number is the exact decimal text of an integer, DECIMAL, BIT or YEAR.
	Number
	// Float is a FLOAT or DOUBLE, as the shortest text that gives back its value as a double.
	Float
	// Text is a string in its column's character set. ENUM and SET values are their labels, in UTF-8.
	Text
	// Bytes is a binary string. A BINARY(n) value is padded to n.
	Bytes
	// Temporal is a date or time as MySQL prints it. A TIMESTAMP is in UTC.
	Temporal
	// JSON is a document's text, which parses back to the same values and types.
	JSON
	// Expr is an SQL expression, built by the decoder, for a document that text cannot carry.
	Expr
	// Unfit is a value that no target can hold whole. Its text says why.
	Unfit
)

// Value is one column of one row. Equal values of one column are equal as structs.
type Value struct {
	Kind Kind
	Text string
}

// NoLabel is the value that a session without strict mode stores in an ENUM for an unknown label.
// It prints as "", and may travel as that Text unless "" is one of the labels.
var NoLabel = Value{Kind: Number, Text: "0"}

// Row holds a value for every column of its table, in the table's order.
type Row []Value

// Change is an insert (no Before), a delete (no After) or an update.
type Change struct {
	Before, After Row
}

// Size returns the bytes that the change keeps alive, roughly.
func (c Change) Size() int {
	const perValue = 24
	size := perValue * (len(c.Before) + len(c.After))
	for _, r := range [...]Row{c.Before, c.After} {
		for i := range r {
			size += len(r[i].Text)
		}
	}
	return size
}
