package validate

import (
	"regexp"
	"strconv"

	"github.com/shardmerge/dm/dm/internal/base/dmerr"
	"github.com/shardmerge/dm/dm/internal/source/binlog"
	"github.com/shardmerge/dm/dm/internal/source/binlog/gtid"
)

// cutover is a place in the binlog, by position or by GTID.
type cutover struct {
	at    binlog.Location
	gtids string
}

var positionText = regexp.MustCompile(`^\s*\(?\s*([^\s(),]+\.[0-9]+)\s*[,:]\s*([0-9]{1,18})\s*\)?\s*$`)

// SetCutover has the validator work without pause until it has judged every change before a place.
func (v *Validator) SetCutover(position, gtids string) error {
	c := &cutover{}
	switch parts := positionText.FindStringSubmatch(position); {
	case gtids != "" && (v.env.Source.EnableGTID || position == ""):
		set, err := gtid.Parse(gtids)
		if err != nil {
			return dmerr.BadRequest.Wrap(err, "cannot read the GTID set %q", gtids).Fix("Give it as the source prints @@gtid_executed.")
		}
		if !v.env.Source.EnableGTID {
			return dmerr.BadRequest.New("source %q does not have enable-gtid", v.env.Source.SourceID).Fix("Give --cutover-binlog-pos.")
		}
		c.gtids = set.String()
	case parts == nil:
		return dmerr.BadRequest.New("%q is not a binlog position", position).Fix("Write it as '(binlog.000001, 5989)'.")
	default:
		offset, _ := strconv.ParseUint(parts[2], 10, 64)
		c.at = binlog.NewLocation(0, parts[1], offset, "")
	}
	v.mu.Lock()
	v.cutover = c
	v.mu.Unlock()
	select {
	case v.nudge <- struct{}{}:
	default:
	}
	return nil
}

func (c *cutover) position() string {
	if c.at.File == "" {
		return ""
	}
	return c.at.String()
}

func (c *cutover) reached(at binlog.Location) bool {
	if c.at.File != "" {
		at.Era = 0
		return !at.Point().Before(c.at.Point())
	}
	have, errHave := gtid.Parse(at.GTID())
	want, errWant := gtid.Parse(c.gtids)
	return errHave == nil && errWant == nil && have.Covers(want)
}

// hurried reports whether a cut-over is awaited.
func (v *Validator) hurried() bool {
	v.mu.Lock()
	defer v.mu.Unlock()
	return v.cutover != nil
}
