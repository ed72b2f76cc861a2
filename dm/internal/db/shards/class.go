package shards

import (
	"strings"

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
	switch code, family := c.Type.Code, c.Type.Family(); {
	case family == schema.IntegerFamily:
		return Integer
	case family == schema.DecimalFamily || code == mysql.TypeYear:
		return Decimal
	case family == schema.FloatFamily:
		return Float
	case family == schema.BitFamily:
		return Bit
	case family == schema.ClockFamily || code == mysql.TypeDate:
		return Temporal
	case code == mysql.TypeJSON:
		return JSON
	case code == mysql.TypeEnum:
		return Enum
	case code == mysql.TypeSet:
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
	case JSON:
		// MySQL 5.7 and TiDB print the double 3.0 as the integer 3. A decimal travels as a double where that keeps it.
		return strings.ReplaceAll("IF(CASE JSON_TYPE(@) WHEN 'DOUBLE' THEN TRUE WHEN 'DECIMAL' THEN LENGTH(CAST(@ AS CHAR)) < 16 ELSE FALSE END, "+
			"CONCAT(@, IF(CAST(@ AS CHAR) REGEXP '[.e]', '', '.0')), @)", "@", name)
	default:
		return name
	}
}
