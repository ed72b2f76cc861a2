package schema

import (
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/pingcap/tidb/pkg/parser/mysql"
	"github.com/pingcap/tidb/pkg/types"
)

// lenient reads any date that some SQL mode allows.
var lenient = types.DefaultStmtNoWarningContext.WithFlags(
	types.StrictFlags.WithIgnoreZeroDateErr(true).WithIgnoreZeroInDate(true).WithIgnoreInvalidDateErr(true))

// normalDatetime prints a date as MySQL does, and a TIMESTAMP in UTC. Text that is no date stays as it is.
func normalDatetime(text string, ty Type, zone *time.Location) string {
	written := text
	if strings.Trim(text, "0-:. ") == "" {
		written = "0000-00-00"
	}
	code := ty.Code
	if code == mysql.TypeTimestamp {
		code = mysql.TypeDatetime
	}
	parsed, err := types.ParseTime(lenient, written, code, ty.Scale)
	if err != nil {
		return text
	}
	if ty.Code == mysql.TypeTimestamp && zone != nil && parsed.ConvertTimeZone(zone, time.UTC) != nil {
		return text
	}
	parsed.SetFsp(ty.Scale)
	return parsed.String()
}

func normalTime(text string, scale int) string {
	parsed, _, err := types.ParseDuration(lenient, text, scale)
	if err != nil {
		return text
	}
	parsed.Fsp = scale
	return parsed.String()
}

func normalYear(v constant) string {
	year, err := strconv.Atoi(v.text)
	switch {
	case err != nil:
		return v.text
	case year == 0 && (v.number || len(v.text) == 4):
	case year < 70:
		year += 2000
	case year < 100:
		year += 1900
	}
	return fmt.Sprintf("%04d", year)
}
