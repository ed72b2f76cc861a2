package schema

import (
	"slices"
	"strings"

	"github.com/pingcap/tidb/pkg/parser/mysql"
)

// conversion says how far MySQL, MariaDB and TiDB agree on the values when a column's type changes.
type conversion uint8

const (
	// differs is any change that is not known to be one of the others.
	differs conversion = iota
	// keeps changes no value.
	keeps
	// fits agrees on the values that a strict session accepts.
	fits
	// cuts also agrees on what a lax session makes of the others.
	cuts
	// rounds is like cuts, but changes values in a strict session too.
	rounds
)

func conversionOf(old, c Column, d Defaults) conversion {
	from, to := old.Type, c.Type
	switch {
	case from.Code == mysql.TypeString && !from.Binary && d.SQLMode&uint64(mysql.ModePadCharToFullLength) != 0:
		return differs
	case from.collatable() && to.collatable():
		return textConversion(old, c)
	case to.IsString():
		return printConversion(from, to)
	case Holds(c, old):
		return keeps
	case from.Family() == DecimalFamily && to.Code == mysql.TypeLonglong && to.Unsigned:
		return differs // MySQL goes through a signed integer
	case from.Family() == FloatFamily && to.Family() == FloatFamily && to.Length == 0:
		return rounds
	case from.exact() && (to.exact() || to.Family() == FloatFamily && to.Length == 0):
		if from.Scale > to.Scale || to.Family() == FloatFamily {
			return rounds
		}
		return cuts
	case from.dated() && to.dated() && from.Scale <= to.Scale:
		// MariaDB keeps the fraction of a time that is out of a TIMESTAMP's range.
		if from.Scale > 0 && to.Code == mysql.TypeTimestamp {
			return fits
		}
		return cuts
	case from.Family() == BitFamily && to.Family() == BitFamily, from.Code == mysql.TypeYear && to.Family() == IntegerFamily:
		return cuts
	}
	return differs
}

// textConversion is between types that have a character set.
func textConversion(old, c Column) conversion {
	from, to := old.Type, c.Type
	sameBytes := from.Binary == to.Binary || to.Binary && strings.HasPrefix(old.Collation, "utf8")
	switch {
	case !sameBytes:
		return differs
	case to.Family() == MemberFamily:
		// Labels that differ are matched under a collation, and one that reads as a number is taken for a position.
		if Holds(c, old) {
			return keeps
		}
		return differs
	case Holds(c, old):
		return keeps
	case from.Binary == to.Binary && !charsetHolds(Charset(c.Collation), Charset(old.Collation)):
		return fits
	case to.Code == mysql.TypeString:
		return rounds
	case to.Family() == BlobFamily:
		return fits
	}
	return cuts
}

// printConversion is from a type that has no character set to a string.
func printConversion(from, to Type) conversion {
	const longestTime = len("2006-01-02 15:04:05.000000")
	switch temporal := from.dated() || from.Code == mysql.TypeDuration; {
	case from.exact() && !from.Zerofill, temporal && (to.Family() == BlobFamily || to.Length >= longestTime):
		return cuts
	case temporal:
		return fits
	}
	return differs
}

func (ty Type) exact() bool { return ty.Family() == IntegerFamily || ty.Family() == DecimalFamily }

func (ty Type) dated() bool { return ty.Code == mysql.TypeDate || ty.followsClock() }

// tidbDetour returns a form of the column through which TiDB makes a change that it refuses in one step.
func tidbDetour(old, c Column) (via Column, needed bool) {
	from, to := old.Type, c.Type
	via = Column{Name: c.Name, Nullable: old.Nullable, Type: Type{Code: mysql.TypeVarchar, Length: 255}, Collation: "utf8mb4_bin"}
	temporal := func(ty Type) bool { return ty.dated() || ty.Code == mysql.TypeDuration }
	coded := from.Family() == MemberFamily || from.Family() == BitFamily
	fractional := from.Family() == DecimalFamily || from.Family() == FloatFamily
	switch {
	case to.Family() == BitFamily && (temporal(from) || from.IsString() || from.Code == mysql.TypeYear || from.Code == mysql.TypeJSON):
		via.Type, via.Collation = Type{Code: mysql.TypeLonglong, Unsigned: true}, ""
		return via, true
	case to.Family() == MemberFamily && !from.collatable() && from.Family() != IntegerFamily,
		temporal(to) && coded, to.dated() && fractional:
		return via, true
	case !from.collatable() || !to.collatable() || tidbRelabels(Charset(old.Collation), Charset(c.Collation)):
		return via, false
	}
	// TiDB changes a character set only while it rewrites the values, as it does for a narrower or another type.
	via.Type, via.Collation = Type{Code: mysql.TypeLongBlob, Binary: from.Binary}, old.Collation
	if to.Family() == StringFamily && from.Family() == StringFamily {
		via.Type.Code, via.Type.Length = mysql.TypeVarchar, max(from.Length, to.Length+1)
	}
	return via, to.Code != mysql.TypeLongBlob && !via.Type.Equal(from) && (from.Family() == MemberFamily) == (to.Family() == MemberFamily)
}

// tidbRelabels reports whether no detour is of use: TiDB changes the character set as it is, or never.
func tidbRelabels(from, to string) bool {
	return from == to || to == "utf8mb4" && (from == "utf8" || from == "latin1") ||
		slices.ContainsFunc([]string{from, to}, func(set string) bool {
			return !slices.Contains([]string{"", "ascii", "latin1", "utf8", "utf8mb4"}, set)
		})
}
