package schema

import (
	"slices"

	"github.com/pingcap/tidb/pkg/parser/mysql"
	"github.com/pingcap/tidb/pkg/util/schemacmp"
)

// JoinTypes returns the narrowest type of one family that holds the values of a and b unchanged.
// CHAR, VARCHAR and TEXT are separate families, and BINARY(n) joins only itself, since it pads.
func JoinTypes(a, b Type) (Type, bool) {
	if a.Equal(b) {
		return a, true
	}
	if a.Family() != b.Family() || a.Family() == VectorFamily || a.Binary != b.Binary {
		return Type{}, false
	}
	join := Type{
		Code: a.Code, Length: max(a.Length, b.Length), Scale: max(a.Scale, b.Scale),
		Unsigned: a.Unsigned && b.Unsigned, Binary: a.Binary,
	}
	if a.Family() == FloatFamily {
		join.Code = max(a.Code, b.Code)
	} else if code, err := schemacmp.FieldTp(a.Code).Join(schemacmp.FieldTp(b.Code)); err == nil {
		join.Code = code.Unwrap().(byte)
	} else {
		return Type{}, false
	}
	switch a.Family() {
	case IntegerFamily:
		// A signed type needs one size more to hold an unsigned one.
		if wider := slices.Index(integerCodes, join.Code) + 1; wider < len(integerCodes) && !(join.holds(a) && join.holds(b)) {
			join.Code = integerCodes[wider]
		}
	case DecimalFamily:
		if join.Length = max(a.integerDigits(), b.integerDigits()) + join.Scale; join.Length > mysql.MaxDecimalWidth {
			return Type{}, false
		}
	case FloatFamily:
		if a.Length == 0 || b.Length == 0 || a.Scale != b.Scale || a.Code != b.Code {
			join.Length, join.Scale = 0, 0
		}
	case MemberFamily:
		members, err := schemacmp.StringList(a.Elems).Join(schemacmp.StringList(b.Elems))
		if err != nil {
			return Type{}, false
		}
		join.Elems = members.Unwrap().([]string)
	case SpatialFamily:
		join.Elems = []string{"geometry"}
	default:
	}
	if !join.holds(a) || !join.holds(b) {
		return Type{}, false
	}
	return join, true
}

// Holds reports whether the type and character set of wide store every value of narrow unchanged.
// It ignores the other attributes, nullability among them.
func Holds(wide, narrow Column) bool {
	w, n := wide.Type, narrow.Type
	if n.Code == TypeVector && w.IsString() {
		n = Type{Code: mysql.TypeVarchar, Length: 4 * n.Length, Binary: true}
	}
	if !w.collatable() || !n.collatable() {
		return w.holds(n)
	}
	to, from := Charset(wide.Collation), Charset(narrow.Collation)
	if w.Binary != n.Binary || !charsetHolds(to, from) {
		return false
	}
	// A character of narrow takes at most so many bytes in wide.
	width := int64(charWidth(wide.Collation))
	sameBytes := to == from || to == "utf8mb4" && from == "utf8" || from == "ascii" && asciiCompatible(to)
	if sameBytes {
		width = int64(charWidth(narrow.Collation))
	}
	switch {
	case w.Family() == BlobFamily && n.Family() == BlobFamily:
		return sameBytes && w.holds(n) || w.blobCapacity() >= n.blobCapacity()*width
	case w.Family() == BlobFamily && n.Family() != MemberFamily:
		return w.blobCapacity() >= int64(n.Length)*width
	case w.Code == mysql.TypeVarchar && n.Family() == BlobFamily:
		return int64(w.Length) >= n.blobCapacity()
	}
	return w.holds(n)
}

func asciiCompatible(charset string) bool {
	return !slices.Contains([]string{"ucs2", "utf16", "utf16le", "utf32", "swe7"}, charset)
}

func charsetHolds(wide, narrow string) bool {
	complete := []string{"utf8mb4", "utf16", "utf16le", "utf32", "gb18030"}
	switch {
	case wide == narrow || slices.Contains(complete, wide):
		return true
	case wide == "utf8" || wide == "ucs2":
		return !slices.Contains(complete, narrow)
	}
	return narrow == "ascii" && asciiCompatible(wide)
}

// holds is Holds for types of one character set.
func (ty Type) holds(n Type) bool {
	if ty.Equal(n) {
		return true
	}
	if ty.Unsigned && !n.Unsigned {
		return false
	}
	same := ty.Family() == n.Family()
	switch ty.Family() {
	case IntegerFamily:
		return same && ty.magnitudeBits() >= n.magnitudeBits()
	case DecimalFamily:
		return (same || n.Family() == IntegerFamily) && ty.Scale >= n.Scale && ty.integerDigits() >= n.integerDigits()
	case FloatFamily:
		return same && ty.Code >= n.Code &&
			(ty.Length == 0 || ty.Code == n.Code && n.Length > 0 && ty.Scale == n.Scale && ty.Length >= n.Length)
	case BitFamily:
		return same && ty.Length >= n.Length
	case ClockFamily:
		return ty.Code == n.Code && ty.Scale >= n.Scale || ty.Code == mysql.TypeDatetime && n.Code == mysql.TypeDate
	case StringFamily:
		// CHAR loses trailing spaces and BINARY adds zeros.
		return same && ty.Length >= n.Length && (ty.Code == mysql.TypeVarchar || n.Code == mysql.TypeString && !ty.Binary)
	case BlobFamily:
		return same && ty.blobCapacity() >= n.blobCapacity()
	case MemberFamily:
		return ty.Code == n.Code && ty.hasMembers(n.Elems)
	case SpatialFamily:
		return same && slices.Equal(ty.Elems, []string{"geometry"})
	case VectorFamily:
		return same && ty.Length >= n.Length
	default:
		return false
	}
}

// hasMembers also demands their order of a SET, whose values list members in that order.
func (ty Type) hasMembers(members []string) bool {
	last := -1
	for _, member := range members {
		at := slices.Index(ty.Elems, member)
		if at < 0 || ty.Code == mysql.TypeSet && at < last {
			return false
		}
		last = at
	}
	return true
}
