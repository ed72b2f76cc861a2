package condition

import (
	"time"

	"github.com/pingcap/tidb/pkg/parser/ast"
	"github.com/pingcap/tidb/pkg/parser/mysql"
	"github.com/pingcap/tidb/pkg/types"
)

// clocks are the functions that read the time. It is that of the change, and never the worker's, so
// that a row gets the same verdict however late and however often it is read.
var clocks = map[string]func(now time.Time) value{
	"now": moment, "current_timestamp": moment, "localtime": moment, "localtimestamp": moment, "sysdate": moment,
	"curdate": today, "current_date": today,
	"utc_timestamp":  func(now time.Time) value { return moment(now.UTC()) },
	"utc_date":       func(now time.Time) value { return today(now.UTC()) },
	"unix_timestamp": func(now time.Time) value { return integer(now.Unix()) },
}

func moment(t time.Time) value {
	return value{kind: datetime, time: types.NewTime(types.FromGoTime(t), typeDatetime, 0)}
}

func today(t time.Time) value {
	return value{kind: datetime, time: types.NewTime(types.FromDate(t.Year(), int(t.Month()), t.Day(), 0, 0, 0, 0), mysql.TypeDate, 0)}
}

// directions holds the functions that move a date by an INTERVAL, as `+` and `-` are parsed too.
var directions = map[string]int64{"date_add": 1, "adddate": 1, "date_sub": -1, "subdate": -1}

func (c compiler) shift(n *ast.FuncCallExpr, direction int64) (term, error) {
	unit, ok := n.Args[len(n.Args)-1].(*ast.TimeUnitExpr)
	if !ok || len(n.Args) != 3 {
		return nil, unsupported(restore(n))
	}
	return c.apply(strict(func(v []value) (value, error) { return shifted(v[0], v[1], unit.Unit.String(), direction), nil }), n.Args[:2]...)
}

// shifted is NULL for anything that is not a date, before or after.
func shifted(date, amount value, unit string, direction int64) value {
	from, err := date.asTime()
	if err != nil {
		return value{}
	}
	t, err := from.GoTime(time.UTC)
	if err != nil {
		return value{}
	}
	years, months, days, nanoseconds, digits, err := types.ParseDurationValue(unit, amount.String())
	if err != nil {
		return value{}
	}
	t, err = types.AddDate(direction*years, direction*months, direction*days, t.Add(time.Duration(direction*nanoseconds)))
	if err != nil || t.Year() < 0 || t.Year() > 9999 {
		return value{}
	}
	code := from.Type()
	if types.IsClockUnit(unit) {
		code = typeDatetime
	}
	return value{kind: datetime, time: types.NewTime(types.FromGoTime(t), code, max(from.Fsp(), digits))}
}
