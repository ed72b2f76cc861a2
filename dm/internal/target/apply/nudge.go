package apply

import (
	"math"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/shardmerge/dm/dm/internal/sql/row"
)

// TiDB and MySQL 8 leave a row alone if its new values compare equal to the old. Within JSON 7 does
// to 7.0, and on TiDB to any double that is this close. Such an update has to go by way of a third value.
const tidbEpsilon = 1e-8

// nudged returns a row from which the target sees the way to after, or nil if it does from before.
func (p *Plan) nudged(before, after row.Row) (between row.Row) {
	for _, c := range p.written {
		old, next := before[c.position], after[c.position]
		if old == next {
			continue
		}
		if familyOf(c.target) != jsonFamily {
			return nil
		}
		if old.Text = nudgedJSON(old.Text, next.Text); old.Text == "" {
			return nil
		}
		between = slices.Clone(before)
		between[c.position] = old
	}
	return between
}

var leadingNumber = regexp.MustCompile(`^-?(?:0|[1-9]\d*)((?:\.\d+)?(?:[eE][-+]?\d+)?)`)

// nudgedJSON returns "" unless two documents differ only in integers against doubles that a target may take for equal.
// Otherwise it returns the first with one such number a little larger, which generated columns and their keys are likeliest to bear.
func nudgedJSON(a, b string) (nudged string) {
	for whole := a; a != b; {
		same := 0
		for same < min(len(a), len(b)) && a[same] == b[same] {
			same++
		}
		start := strings.LastIndexAny(a[:same], " ,:[('") + 1
		x, y := leadingNumber.FindStringSubmatch(a[start:]), leadingNumber.FindStringSubmatch(b[start:])
		if x == nil || y == nil || (x[1] == "") == (y[1] == "") {
			return ""
		}
		from, _ := strconv.ParseFloat(x[0], 64)
		to, _ := strconv.ParseFloat(y[0], 64)
		if !(math.Abs(from-to) < tidbEpsilon) {
			return ""
		}
		head := whole[:len(whole)-len(a)+start]
		other := strconv.FormatFloat(max(from+100*tidbEpsilon, math.Nextafter(from, math.Inf(1))), 'e', -1, 64)
		a, b = a[start+len(x[0]):], b[start+len(y[0]):]
		if nudged == "" {
			nudged = head + other + a
		}
	}
	return nudged
}
