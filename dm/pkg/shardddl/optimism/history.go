package optimism

import (
	"slices"
	"strings"
	"time"
)

// The history keeps this many rulings, and names this many shards of each.
const (
	historyLimit      = 50
	historyShardLimit = 20
)

const (
	outcomeDone    = "done"
	outcomeRunning = "running on the target"
	outcomeRan     = "ran on the target"
	outcomeVoid    = "void: "
)

// Ruling is the record of one unlock.
type Ruling struct {
	Time        time.Time    `json:"time"`
	Operator    string       `json:"operator,omitempty"`
	Action      Action       `json:"action"`
	ForceRemove bool         `json:"force-remove,omitempty"`
	Shards      []RuledShard `json:"shards"`
	// Count is the number of shards released, of which Shards names the first.
	Count   int      `json:"count"`
	DDLs    []string `json:"ddls"`
	Outcome string   `json:"outcome"`
}

// RuledShard is an occurrence that a ruling covers.
type RuledShard struct {
	Shard
	At string `json:"at"`
}

// Void returns the target's error if that undid the ruling.
func (r Ruling) Void() (string, bool) { return strings.CutPrefix(r.Outcome, outcomeVoid) }

// Running reports whether the target has yet to finish the ruling's DDL.
func (r Ruling) Running() bool { return r.Outcome == outcomeRunning }

func (l *Lock) newRuling(req Request, named, released []Shard, plan *Plan) Ruling {
	ruling := Ruling{
		Time: req.Time, Operator: req.Operator, Action: req.Action, ForceRemove: req.ForceRemove,
		Count: len(released), Outcome: outcomeDone,
	}
	if len(plan.Statements) > 0 {
		ruling.Outcome = outcomeRunning
	}
	// The shard that the operator named goes first, so that the history is sure to keep it.
	if len(named) > 0 {
		released = append(named[:1:1], slices.DeleteFunc(slices.Clone(released), func(s Shard) bool { return s == named[0] })...)
	}
	for _, shard := range released[:min(len(released), historyShardLimit)] {
		ruling.Shards = append(ruling.Shards, RuledShard{shard, l.members[shard].At})
	}
	// Only shards with a further DDL count towards the limit here, so that the odd one among many is named.
	differing := 0
	for _, shard := range released {
		member, before := l.members[shard], len(ruling.DDLs)
		for _, text := range member.DDLs {
			if plan.Releases[member.Group].Ruling == req.Action && !slices.Contains(ruling.DDLs, text) {
				ruling.DDLs = append(ruling.DDLs, text)
			}
		}
		if len(ruling.DDLs) > before {
			if differing++; differing == historyShardLimit {
				break
			}
		}
	}
	return ruling
}

func (l *Lock) record(ruling Ruling) {
	history := append(slices.Clip(l.head.History), ruling)
	l.head.History, l.changed.head = history[max(0, len(history)-historyLimit):], true
}

// repeats finds the ruling that a request asks for again: the last one on the shards that it names.
func (l *Lock) repeats(req Request) (Ruling, bool) {
	anyShard := req.Shard == Shard{} && req.At == ""
	for _, ruling := range slices.Backward(l.head.History) {
		if anyShard || slices.ContainsFunc(ruling.Shards, func(s RuledShard) bool {
			return req.names(s.Shard) && (req.At == s.At || req.At == "" && l.Member(s.Shard).At == s.At)
		}) {
			_, void := ruling.Void()
			return ruling, !void && ruling.Action == req.Action && (!req.ForceRemove || len(l.HeldShards()) == 0)
		}
	}
	return Ruling{}, false
}
