package apply

import (
	"math"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/shardmerge/dm/dm/internal/sql/row"
)

// TiDB leaves a row alone if its new values compare equal to the old. Within JSON, an integer
// does to any double that is this close. Such an update has to go by way of a third value.
const tidbEpsilon = 1e-8

// nudged returns a row from which TiDB sees the way to after, or nil if it does from before.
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

// nudgedJSON returns "" unless two documents differ only in integers against doubles that TiDB takes for equal.
// Otherwise it returns the first with another number in one such place, which generated columns are likeliest to bear.
func nudgedJSON(a, b string) (nudged string) {
	for whole := a; a != b; {
		same := 0
		for same < min(len(a), len(b)) && a[same] == b[same] {
			same++
		}
		start := strings.LastIndexAny(a[:same], " ,:[(") + 1
		x, y := leadingNumber.FindStringSubmatch(a[start:]), leadingNumber.FindStringSubmatch(b[start:])
		if x == nil || y == nil || (x[1] == "") == (y[1] == "") {
			return ""
		}
		from, _ := strconv.ParseFloat(x[0], 64)
		to, _ := strconv.ParseFloat(y[0], 64)
		if !(math.Abs(from-to) < tidbEpsilon) {
			return ""
		}
		head, other := whole[:len(whole)-len(a)+start], "1"
		if math.Round(from) == 1 {
			other = "2"
		}
		a, b = a[start+len(x[0]):], b[start+len(y[0]):]
		if nudged == "" {
			nudged = head + other + a
		}
	}
	return nudged
}
