package shards

import (
	"github.com/pingcap/tidb/pkg/parser/mysql"

	"github.com/shardmerge/dm/dm/internal/sql/schema"
)

// Class groups the column types whose values are read alike.
type Class uint8

// The classes of column type.
const (
	Bytes Class = iota
	Text
	Enum
	Set
	Integer
	Decimal
	Float
	Bit
	Temporal
	JSON
)

// ClassOf returns a column's class. Spatial types are Bytes.
func ClassOf(c schema.Column) Class {
	switch c.Type.Code {
	case mysql.TypeTiny, mysql.TypeShort, mysql.TypeInt24, mysql.TypeLong, mysql.TypeLonglong:
		return Integer
	case mysql.TypeNewDecimal, mysql.TypeYear:
		return Decimal
	case mysql.TypeFloat, mysql.TypeDouble:
		return Float
	case mysql.TypeBit:
		return Bit
	case mysql.TypeDate, mysql.TypeNewDate, mysql.TypeDatetime, mysql.TypeTimestamp, mysql.TypeDuration:
		return Temporal
	case mysql.TypeJSON:
		return JSON
	case mysql.TypeEnum:
		return Enum
	case mysql.TypeSet:
		return Set
	}
	if c.Type.Binary || c.Collation == "" || c.Collation == "binary" {
		return Bytes
	}
	return Text
}

// Select returns the expression that reads a column's value without loss.
func Select(c schema.Column) string {
	name := schema.Quote(c.Name)
	switch ClassOf(c) {
	case Float:
		// A FLOAT is printed with six digits, a DOUBLE with all that it needs. Adding zero would lose -0.
		return name + "*1e0"
	case Bit:
		return "CAST(" + name + " AS UNSIGNED)"
	default:
		return name
	}
}
