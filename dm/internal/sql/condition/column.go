package condition

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/pingcap/tidb/pkg/parser/mysql"
	"github.com/pingcap/tidb/pkg/types"

	"github.com/shardmerge/dm/dm/internal/base/dmerr"
	"github.com/shardmerge/dm/dm/internal/sql/row"
	"github.com/shardmerge/dm/dm/internal/sql/schema"
)

const typeDatetime = mysql.TypeDatetime

// NoColumnError is an expression that names a column which its table lacks.
type NoColumnError struct{ Name string }

func (e *NoColumnError) Error() string { return "there is no column " + schema.Quote(e.Name) }

func (c compiler) position(name string) (int, error) {
	if i := c.table.Column(name); i >= 0 {
		return i, nil
	}
	return 0, &NoColumnError{name}
}

func (c compiler) column(name string) (term, error) {
	if c.table == nil {
		return nil, nil
	}
	i, err := c.position(name)
	if err != nil {
		return nil, err
	}
	read, err := c.reader(c.table.Columns[i])
	if err != nil {
		return nil, err
	}
	return func(s scope) (value, error) {
		r := s.row
		switch r[i].Kind {
		case row.Null:
			return value{}, nil
		case row.Unfit:
			return value{}, fmt.Errorf("column %s: %s", schema.Quote(name), r[i].Text)
		case row.Expr:
			return value{}, fmt.Errorf("column %s: its document holds a date, a DECIMAL or bytes, which a filter cannot read", schema.Quote(name))
		default:
		}
		if c.table.Columns[i].Type.Code == mysql.TypeEnum && r[i] == row.NoLabel {
			v, err := read("")
			v.number = new(types.MyDecimal)
			return v, err
		}
		return read(r[i].Text)
	}, nil
}

// reader returns the function that turns a column's text into a value.
func (c compiler) reader(column schema.Column) (func(string) (value, error), error) {
	ty := column.Type
	switch ty.Code {
	case mysql.TypeTiny, mysql.TypeShort, mysql.TypeInt24, mysql.TypeLong, mysql.TypeLonglong,
		mysql.TypeNewDecimal, mysql.TypeBit, mysql.TypeYear:
		return func(s string) (value, error) {
			v := value{kind: exact, number: new(types.MyDecimal)}
			return v, v.number.FromString([]byte(s))
		}, nil
	case mysql.TypeFloat, mysql.TypeDouble:
		return func(s string) (value, error) {
			f, err := strconv.ParseFloat(s, 64)
			return value{kind: approximate, float: f}, err
		}, nil
	case mysql.TypeDate, mysql.TypeDatetime, mysql.TypeTimestamp:
		return func(s string) (value, error) { return c.readTime(ty, s) }, nil
	case mysql.TypeDuration:
		return func(s string) (value, error) {
			d, _, err := types.ParseDuration(lenient, s, ty.Scale)
			return value{kind: duration, duration: d}, err
		}, nil
	case mysql.TypeJSON:
		return parseDocument, nil
	case mysql.TypeGeometry:
		return nil, onlyIsNull(column, "type "+ty.String())
	}
	order, known := findCollation(column.Collation)
	if !known {
		return nil, onlyIsNull(column, "collation "+column.Collation)
	}
	return func(s string) (value, error) {
		if ty.Code == mysql.TypeEnum || ty.Code == mysql.TypeSet {
			return value{kind: text, text: s, collation: order, number: ordinal(ty, s)}, nil
		}
		return value{kind: text, text: order.decode(s), collation: order}, nil
	}, nil
}

func onlyIsNull(column schema.Column, what string) error {
	return dmerr.Unsupported.New("column %s has %s, on which an expression filter can only test IS NULL", schema.Quote(column.Name), what).
		Fix("Filter on another column; a generated one will do.")
}

func (c compiler) readTime(ty schema.Type, s string) (value, error) {
	code := ty.Code
	if code == mysql.TypeTimestamp {
		code = typeDatetime
	}
	t, err := types.ParseTime(lenient, s, code, ty.Scale)
	if err == nil && ty.Code == mysql.TypeTimestamp && !t.IsZero() {
		err = t.ConvertTimeZone(time.UTC, c.zone)
	}
	return value{kind: datetime, time: t}, err
}

// ordinal returns an ENUM label's place from 1, or a SET's bits.
func ordinal(ty schema.Type, labels string) *types.MyDecimal {
	if ty.Code == mysql.TypeEnum {
		return types.NewDecFromInt(int64(slices.Index(ty.Elems, labels) + 1))
	}
	var bits uint64
	for label := range strings.SplitSeq(labels, ",") {
		if i := slices.Index(ty.Elems, label); i >= 0 {
			bits |= 1 << i
		}
	}
	return types.NewDecFromUint(bits)
}
