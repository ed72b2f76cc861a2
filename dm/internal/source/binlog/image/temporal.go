package image

import (
	"time"

	"github.com/go-mysql-org/go-mysql/mysql"

	"github.com/shardmerge/dm/dm/internal/source/binlog/wire"
)

const maxScale = 6

// microsPerUnit gives the unit of a stored fraction by its size: each byte holds two digits.
var microsPerUnit = [...]int64{0, 10000, 100, 1}

// isOldTemporal reports whether a type is one of those that MySQL 5.6 replaced.
func isOldTemporal(code byte) bool {
	return code == mysql.MYSQL_TYPE_TIME || code == mysql.MYSQL_TYPE_DATETIME || code == mysql.MYSQL_TYPE_TIMESTAMP
}

func (d *decoder) appendTemporal(dst []byte, f *field) []byte {
	switch f.code {
	case mysql.MYSQL_TYPE_DATE:
		v := d.Uint(3)
		return wire.AppendDate(dst, v>>9, v>>5&15, v&31)
	case mysql.MYSQL_TYPE_TIME2:
		return wire.AppendPackedTime(dst, d.packed(3, f.scale), f.scale)
	case mysql.MYSQL_TYPE_DATETIME2:
		return wire.AppendPackedDatetime(dst, d.packed(5, f.scale), f.scale)
	case mysql.MYSQL_TYPE_TIMESTAMP2:
		size := (f.scale + 1) / 2
		return appendTimestamp(dst, d.BigEndian(4), d.BigEndian(size)*uint64(microsPerUnit[size]), f.scale)
	case mysql.MYSQL_TYPE_TIMESTAMP:
		return appendTimestamp(dst, d.Uint(4), 0, 0)
	case mysql.MYSQL_TYPE_TIME: // the decimal number hhmmss
		v := d.Int(3)
		if v < 0 {
			dst, v = append(dst, '-'), -v
		}
		return wire.AppendClock(dst, uint64(v/1e4), uint64(v/100%100), uint64(v%100), 0, 0)
	case mysql.MYSQL_TYPE_DATETIME: // the decimal number yyyymmddhhmmss
		v := d.Uint(8)
		dst = append(wire.AppendDate(dst, v/1e10, v/1e8%100, v/1e6%100), ' ')
		return wire.AppendClock(dst, v/1e4%100, v/100%100, v%100, 0, 0)
	}
	d.Short = true
	return dst
}

// packed reads a TIME or DATETIME. Its whole part and its fraction form one signed number, which
// is stored with its sign bit inverted so that it sorts as bytes.
func (d *decoder) packed(wholeBytes, scale int) int64 {
	size := (scale + 1) / 2
	v := int64(d.BigEndian(wholeBytes+size) - 1<<(8*(wholeBytes+size)-1))
	sign := int64(1)
	if v < 0 {
		sign, v = -1, -v
	}
	whole, fraction := v>>(8*size), v&(1<<(8*size)-1)
	return sign * (whole<<wire.MicroBits + fraction*microsPerUnit[size])
}

func appendTimestamp(dst []byte, seconds, micros uint64, scale int) []byte {
	if seconds == 0 && micros == 0 {
		return wire.AppendPackedDatetime(dst, 0, scale)
	}
	year, month, day := time.Unix(int64(seconds), 0).UTC().Date()
	dst = append(wire.AppendDate(dst, uint64(year), uint64(month), uint64(day)), ' ')
	return wire.AppendClock(dst, seconds/3600%24, seconds/60%60, seconds%60, micros, scale)
}
