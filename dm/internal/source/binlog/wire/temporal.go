package wire

// MySQL computes with dates and times in a packed form: microseconds in the low 24 bits, then 6
// bits of seconds and 6 of minutes. A time has its hours above those. A datetime has 5 bits of
// hours, 5 of days and then year*13+month.

// MicroBits is the width of a packed value's microseconds.
const MicroBits = 24

// AppendDate appends a date. Any part of it may be zero.
func AppendDate(dst []byte, year, month, day uint64) []byte {
	return append(dst, tens(year/100), units(year/100), tens(year), units(year), '-', tens(month), units(month), '-', tens(day), units(day))
}

// AppendClock appends a time of day, or a duration, with scale digits of its microseconds.
func AppendClock(dst []byte, hour, minute, second, micros uint64, scale int) []byte {
	if hour > 99 {
		dst = append(dst, units(hour/100))
	}
	dst = append(dst, tens(hour), units(hour), ':', tens(minute), units(minute), ':', tens(second), units(second))
	if scale == 0 {
		return dst
	}
	dst = appendDigits(append(dst, '.'), micros, 6)
	return dst[:len(dst)-6+scale]
}

// AppendPackedDate appends the date of a packed datetime.
func AppendPackedDate(dst []byte, packed int64) []byte {
	days := uint64(packed) >> (MicroBits + 17)
	return AppendDate(dst, days>>5/13, days>>5%13, days&31)
}

// AppendPackedDatetime appends a packed datetime.
func AppendPackedDatetime(dst []byte, packed int64, scale int) []byte {
	dst = append(AppendPackedDate(dst, packed), ' ')
	return AppendPackedTime(dst, packed&(1<<(MicroBits+17)-1), scale)
}

// AppendPackedTime appends a packed time, which may be negative.
func AppendPackedTime(dst []byte, packed int64, scale int) []byte {
	if packed < 0 {
		dst, packed = append(dst, '-'), -packed
	}
	clock, micros := uint64(packed)>>MicroBits, uint64(packed)&(1<<MicroBits-1)
	return AppendClock(dst, clock>>12, clock>>6&63, clock&63, micros, scale)
}

func tens(v uint64) byte  { return '0' + byte(v/10%10) }
func units(v uint64) byte { return '0' + byte(v%10) }
