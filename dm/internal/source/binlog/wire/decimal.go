package wire

const (
	groupDigits = 9
	// A DECIMAL holds at most 65 digits, and one computed inside a JSON document at most 81.
	maxDigits = 81
)

// groupBytes gives the room that a group of so many decimal digits takes.
var groupBytes = [groupDigits + 1]int{0, 1, 1, 2, 2, 3, 3, 4, 4, 4}

// AppendDecimal reads a binary DECIMAL(precision, scale) and appends it as MySQL prints it.
func (c *Cursor) AppendDecimal(dst []byte, precision, scale int) []byte {
	if precision < 1 || scale > precision || precision > maxDigits || c.Rest == "" {
		c.Rest, c.Short = "", true
		return dst
	}
	// The first bit is set for a positive number. A negative one has all its bits inverted.
	negative := c.Rest[0]&0x80 == 0
	var room [maxDigits]byte
	digits := room[:0]
	group := func(n int) {
		if n == 0 {
			return
		}
		bits := 8 * groupBytes[n]
		v := c.BigEndian(groupBytes[n])
		if len(digits) == 0 {
			v ^= 1 << (bits - 1)
		}
		if negative {
			v ^= 1<<bits - 1
		}
		digits = appendDigits(digits, v, n)
	}
	whole := precision - scale
	group(whole % groupDigits)
	for range whole/groupDigits + scale/groupDigits {
		group(groupDigits)
	}
	group(scale % groupDigits)

	zeros := 0
	for zeros < precision && digits[zeros] == '0' {
		zeros++
	}
	if negative && zeros < precision {
		dst = append(dst, '-')
	}
	if zeros < whole {
		dst = append(dst, digits[zeros:whole]...)
	} else {
		dst = append(dst, '0')
	}
	if scale > 0 {
		dst = append(append(dst, '.'), digits[whole:]...)
	}
	return dst
}

// appendDigits appends the last n digits of v, with leading zeros. n is at most nine.
func appendDigits(dst []byte, v uint64, n int) []byte {
	dst = append(dst, "000000000"[:n]...)
	for i := len(dst) - 1; i >= len(dst)-n; i-- {
		dst[i] += byte(v % 10)
		v /= 10
	}
	return dst
}
