package config

import (
	"cmp"
	"fmt"
	"net"
	"regexp"
	"slices"
	"strings"
	"time"
	_ "time/tzdata" // a task's timezone means the same on every machine
	"unicode"
	"unicode/utf8"

	"github.com/shardmerge/dm/dm/internal/base/dmerr"
)

// The limits on names, in characters.
const (
	maxIdentifier = 64
	// MaxTaskName leaves room for the longest suffix of a meta table.
	MaxTaskName = maxIdentifier - len("_syncer_checkpoint")
	// MaxSourceID is the width of the checkpoint table's id column.
	MaxSourceID = 32
)

// ParseSource reads and checks a source file. It opens no other file and no connection. The
// master still has to resolve From, and to fill in Flavor and ServerID if they are zero.
func ParseSource(text string) (*Source, error) {
	s := new(Source)
	r, err := readYAML("the source file", text, s)
	if err != nil {
		return nil, err
	}
	if err := cmp.Or(r.checkSourceID("source-id", s.SourceID), r.checkDB("from", s.From)); err != nil {
		return nil, err
	}
	for i, rule := range s.Filters {
		if err := r.checkFilter(fmt.Sprintf("filters[%d]", i), rule); err != nil {
			return nil, err
		}
	}
	// A stock worker would fail on this.
	if s.Checker.BackoffMax < second {
		return nil, r.bad("checker.backoff-max", "is under 1s").Fix("Raise it or remove it.")
	}
	s.notices = r.notices
	return s, nil
}

func (r *reader) checkSourceID(path, id string) error {
	return r.checkName(path, id, MaxSourceID, "that is the width of its column in the checkpoint table")
}

func (r *reader) checkIdentifier(path, name string) error {
	if name == "" {
		return nil
	}
	return r.checkName(path, name, maxIdentifier, "that is the limit for a name in MySQL")
}

func (r *reader) checkName(path, name string, most int, why string) error {
	unfit := func(c rune) bool { return unicode.IsControl(c) || c > 0xFFFF }
	switch length := utf8.RuneCountInString(name); {
	case length == 0:
		return r.bad(path, "is not set").Fix("Set it to a name of at most %d characters.", most)
	case length > most:
		return r.bad(path, "has %d characters", length).Fix("Shorten it to %d: %s.", most, why)
	case name != strings.TrimSpace(name) || strings.ContainsFunc(name, unfit):
		return r.bad(path, "has a space at one end, or a character that a table's name cannot have").Fix("Remove it.")
	}
	return nil
}

var hostName = regexp.MustCompile(`^[\pL\pN._-]+$`)

func (r *reader) checkDB(path string, db DB) error {
	switch {
	case db.Host == "":
		return r.bad(path+".host", "is not set").Fix("Give the server's host, port, user and password under %s.", path)
	case !hostName.MatchString(db.Host) && net.ParseIP(strings.Trim(db.Host, "[]")) == nil:
		return r.bad(path+".host", "is not a host name or an IP address").Fix("Write the host alone; the port has a key of its own.")
	case db.Port == 0:
		return r.bad(path+".port", "is not set").Fix("Give a port from 1 to 65535: MySQL's is usually 3306, TiDB's 4000.")
	case db.User == "":
		return r.bad(path+".user", "is not set").Fix("Name the account to connect with.")
	case strings.Contains(db.User, " password:"):
		return r.bad(path+".user", "runs on into the next line").Fix("Indent password like user, and put a space after its colon.")
	}
	if _, err := db.SessionVariables(); err != nil {
		return r.within(path, err)
	}
	for _, name := range sortedKeys(db.Session) {
		if managedVariables[strings.ToLower(name)] {
			r.notice("session.%s has no effect: it is fixed, so that every value arrives unchanged", name)
		}
	}
	return nil
}

func (r *reader) checkFilter(path string, rule FilterRule) error {
	for _, event := range rule.Events {
		if slices.Contains(silentEvents, event) {
			r.notice("the filter event %q has no effect: no statement goes by that name, so use sql-pattern", event)
		}
	}
	return r.within(path, rule.check())
}

// checkDistinct refuses two filters with the same patterns, which a stock worker cannot load.
func (r *reader) checkDistinct(path string, rules []FilterRule, caseSensitive bool) error {
	seen := map[TablePattern]bool{}
	for _, rule := range rules {
		patterns := rule.Patterns(caseSensitive)
		if seen[patterns] {
			return r.bad(path, "has two filters for schema-pattern %q and table-pattern %q", rule.SchemaPattern, rule.TablePattern).
				Fix("Merge them into one.")
		}
		seen[patterns] = true
	}
	return nil
}

// Location returns the task's timezone, or UTC if it has none.
func (s *Subtask) Location() (*time.Location, error) { return location(s.Timezone) }

var zoneOffset = regexp.MustCompile(`^[+-][0-9]:`)

func location(zone string) (*time.Location, error) {
	offset := zone
	if zoneOffset.MatchString(zone) {
		offset = zone[:1] + "0" + zone[1:]
	}
	if t, err := time.Parse("-07:00", offset); err == nil {
		_, seconds := t.Zone()
		return time.FixedZone(zone, seconds), nil
	}
	if named, err := time.LoadLocation(zone); err == nil && named != time.Local {
		return named, nil
	}
	return nil, dmerr.BadConfig.New("%q is not a time zone", zone).Fix(`Write a name such as "Asia/Shanghai", or an offset such as "+08:00".`)
}
