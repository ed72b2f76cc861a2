package apply

import (
	"slices"
	"strings"
	"time"

	"github.com/pingcap/tidb/pkg/parser/mysql"

	"github.com/shardmerge/dm/dm/internal/sql/row"
	"github.com/shardmerge/dm/dm/internal/sql/schema"
)

// Sessions are in UTC, in which every TIMESTAMP has one spelling. A table in which the target
// computes a value from the time zone is written in the task's zone instead, or rather at the offset
// that the zone has for each row: a named zone repeats an hour every autumn.

// zoneUse is how a target table depends on the session's time zone.
type zoneUse struct {
	used bool
	// clock is a TIMESTAMP that a generated column reads or is. Without one, the offset is today's.
	clock *column
	// derived lists the stored columns that depend on it and that the shard has too, and virtual the others.
	derived, virtual []*column
}

func (p *Plan) findZoneUse() (z zoneUse) {
	for _, other := range p.others {
		_, constant := constantDefault(other)
		z.used = z.used || other.Default != "" && !constant || other.OnUpdate != ""
	}
	var inputs []*schema.Column
	for i := range p.table.Actual.Columns {
		if c := &p.table.Actual.Columns[i]; c.Type.Code == mysql.TypeTimestamp {
			inputs = append(inputs, c)
		}
	}
	for i := range p.table.Actual.Columns {
		c := &p.table.Actual.Columns[i]
		if c.Generated == "" {
			continue
		}
		expr := strings.ToLower(c.Generated)
		at := slices.IndexFunc(inputs, func(in *schema.Column) bool { return strings.Contains(expr, strings.ToLower(schema.Quote(in.Name))) })
		if at < 0 {
			// A TIMESTAMP that is made of something else is read in the zone.
			at = slices.Index(inputs, c)
		}
		if at < 0 && !strings.Contains(expr, "from_unixtime") {
			continue
		}
		if z.used = true; z.clock == nil && at >= 0 {
			z.clock = p.byTarget(inputs[at].Name)
		}
		if own := p.byTarget(c.Name); own != nil && c.Stored {
			z.derived = append(z.derived, own)
		} else if own != nil {
			z.virtual = append(z.virtual, own)
		}
		inputs = append(inputs, c)
	}
	return z
}

// offset returns the zone's offset for a row, in minutes.
func (z *zoneUse) offset(zone *time.Location, r row.Row) int {
	if !z.used || zone == nil {
		return 0
	}
	at := time.Now()
	if z.clock != nil {
		if own, err := time.Parse(time.DateTime, r[z.clock.position].Text); err == nil {
			at = own
		}
	}
	_, seconds := at.In(zone).Zone()
	return seconds / 60
}

// inZone respells a TIMESTAMP. NULL and the zero date stay as they are.
func inZone(v row.Value, offset int) row.Value {
	if at, err := time.Parse(time.DateTime, v.Text); err == nil {
		v.Text = at.Add(time.Duration(offset) * time.Minute).Format("2006-01-02 15:04:05.999999")
	}
	return v
}
