package schema

import (
	"math"
	"slices"

	"github.com/pingcap/tidb/pkg/parser/mysql"
	"github.com/pingcap/tidb/pkg/parser/types"
)

// family groups the types that differ only in size.
type family uint8

const (
	otherFamily family = iota
	integerFamily
	decimalFamily
	floatFamily
	bitFamily
	clockFamily  // TIME, DATETIME and TIMESTAMP, which have fractional seconds
	stringFamily // CHAR, VARCHAR and their binary forms
	blobFamily   // the sizes of TEXT and BLOB
	memberFamily // ENUM and SET
	spatialFamily
)

// The codes of two families, from the narrowest, and the size of each.
var (
	integerCodes = []byte{mysql.TypeTiny, mysql.TypeShort, mysql.TypeInt24, mysql.TypeLong, mysql.TypeLonglong}
	integerBits  = []int{8, 16, 24, 32, 64}
	blobCodes    = []byte{mysql.TypeTinyBlob, mysql.TypeBlob, mysql.TypeMediumBlob, mysql.TypeLongBlob}
	blobBytes    = []int64{1<<8 - 1, 1<<16 - 1, 1<<24 - 1, 1<<32 - 1}
)

func (ty Type) family() family {
	switch ty.Code {
	case mysql.TypeTiny, mysql.TypeShort, mysql.TypeInt24, mysql.TypeLong, mysql.TypeLonglong:
		return integerFamily
	case mysql.TypeNewDecimal:
		return decimalFamily
	case mysql.TypeFloat, mysql.TypeDouble:
		return floatFamily
	case mysql.TypeBit:
		return bitFamily
	case mysql.TypeDuration, mysql.TypeDatetime, mysql.TypeTimestamp:
		return clockFamily
	case mysql.TypeString, mysql.TypeVarchar:
		return stringFamily
	case mysql.TypeTinyBlob, mysql.TypeBlob, mysql.TypeMediumBlob, mysql.TypeLongBlob:
		return blobFamily
	case mysql.TypeEnum, mysql.TypeSet:
		return memberFamily
	case mysql.TypeGeometry:
		return spatialFamily
	}
	return otherFamily
}

// collatable reports whether the type has a character set, which may be binary.
func (ty Type) collatable() bool {
	f := ty.family()
	return f == stringFamily || f == blobFamily || f == memberFamily
}

// magnitudeBits returns the bits of an integer type that are not its sign.
func (ty Type) magnitudeBits() int {
	bits := integerBits[slices.Index(integerCodes, ty.Code)]
	if ty.Unsigned {
		return bits
	}
	return bits - 1
}

// integerDigits returns the most digits that an integer or DECIMAL has before the point.
func (ty Type) integerDigits() int {
	if ty.family() == integerFamily {
		return int(float64(ty.magnitudeBits())*math.Log10(2)) + 1
	}
	return ty.Length - ty.Scale
}

func (ty Type) blobCapacity() int64 { return blobBytes[slices.Index(blobCodes, ty.Code)] }

// keyLength returns the characters or bytes that a whole value takes in an index, or 0
// where MySQL does not carry that over to another column.
func (ty Type) keyLength() int {
	packed := func(digits int) int { return digits/9*4 + (digits%9+1)/2 }
	switch ty.Code {
	case mysql.TypeString, mysql.TypeVarchar:
		return ty.Length
	case mysql.TypeNewDecimal:
		return packed(ty.integerDigits()) + packed(ty.Scale)
	case mysql.TypeBit:
		return (ty.Length + 7) / 8
	case mysql.TypeEnum, mysql.TypeSet:
		return 0
	case mysql.TypeDuration:
		return 3 + packed(ty.Scale)
	case mysql.TypeTimestamp:
		return 4 + packed(ty.Scale)
	case mysql.TypeDatetime:
		return 5 + packed(ty.Scale)
	}
	return mysql.DefaultLengthOfMysqlTypes[ty.Code]
}

// blobCode returns the smallest TEXT or BLOB for so many bytes.
func blobCode(bytes int64) byte {
	i, _ := slices.BinarySearch(blobBytes, bytes)
	return blobCodes[min(i, len(blobCodes)-1)]
}

// typeOf puts a type of the parser or of TiDB's table model in normal form, but for its character set.
func typeOf(ft *types.FieldType) Type {
	ty := Type{Code: ft.GetType()}
	if ty.Code == mysql.TypeVarString {
		ty.Code = mysql.TypeVarchar
	}
	length, scale := ft.GetFlen(), max(ft.GetDecimal(), 0)
	unsigned := ft.GetFlag()&(mysql.UnsignedFlag|mysql.ZerofillFlag) != 0
	switch ty.family() {
	case integerFamily:
		ty.Unsigned = unsigned
	case decimalFamily:
		ty.Length, ty.Scale, ty.Unsigned = length, scale, unsigned
		if length <= 0 {
			ty.Length = 10
		}
	case floatFamily:
		ty.Unsigned = unsigned
		if length > 0 && ft.GetDecimal() != types.UnspecifiedLength {
			ty.Length, ty.Scale = length, scale
		}
	case bitFamily, stringFamily:
		ty.Length = length
		if length == types.UnspecifiedLength {
			ty.Length = 1
		}
	case clockFamily:
		ty.Scale = scale
	case memberFamily:
		ty.Elems = slices.Clone(ft.GetElems())
	default:
	}
	return ty
}

// setCollation gives a column that has a character set its collation, which may make it binary.
func (c *Column) setCollation(collation string) {
	c.Type.Binary, c.Collation = collation == binaryCollation, collation
	if c.Type.Binary {
		c.Collation = ""
	}
}
