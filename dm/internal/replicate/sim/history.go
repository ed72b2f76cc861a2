package sim

import (
	"errors"
	"slices"
	"strings"
)

// History is a script that has been made up. Any part of its lines is one too: a line that cannot be
// done any more is passed over.
type History struct {
	options, table string
	lines          []string
}

// player runs a History line by line.
type player struct {
	History
	w *World
	*rollout
	// script holds what the World has done, where a line of a rollout may stand for several.
	script []string
	err    error
}

func play(h History) *player {
	p := &player{History: History{options: h.options, table: h.table}}
	p.w, p.err = Start(h.options, h.table)
	p.rollout = newRollout(p)
	for _, line := range h.lines {
		p.do(line)
	}
	return p
}

// do carries out a line, keeps it if that had any effect, and reports whether it was done in full.
func (p *player) do(line string) bool {
	if p.err != nil {
		return false
	}
	before, done := len(p.script), p.rollout.follow(line)
	if !done {
		done = p.perform(line)
	}
	if done || len(p.script) > before {
		p.lines = append(p.lines, line)
	}
	return done
}

func (p *player) perform(line string) bool {
	if p.err != nil {
		return false
	}
	if steps, ok := strings.CutPrefix(line, "step "); ok {
		taken := slices.DeleteFunc(strings.Fields(steps), func(name string) (idle bool) {
			if p.err != nil {
				return true
			}
			p.err = p.w.guard(func() { idle = !p.w.takeStep(name) })
			return idle
		})
		if len(taken) > 0 {
			p.script = append(p.script, "step "+strings.Join(taken, " "))
		}
		return len(taken) > 0
	}
	version := p.w.audit.version
	err := p.w.Do(line)
	if errors.As(err, new(*Violation)) {
		p.err = err
	}
	if err == nil || p.err != nil || p.w.audit.version != version {
		p.script = append(p.script, line)
	}
	return err == nil
}

// Script returns the history as a scenario, with what happens in it as the output.
func (h History) Script() string {
	p := play(h)
	if p.err != nil {
		p.w.logf("%v", p.err)
	}
	return "start " + h.options + "\n" + h.table + "\n----\n\nhistory\n" + strings.Join(slices.Concat(p.script, []string{"----"}, p.w.log), "\n") + "\n"
}

// Shrink returns a short history that fails the same check as h.
func Shrink(h History) History {
	var first *Violation
	if !errors.As(play(h).err, &first) {
		return h
	}
	try := func(candidate History) bool {
		var v *Violation
		if p := play(candidate); errors.As(p.err, &v) && v.format == first.format && p.size() < h.size() {
			h = p.History
			return true
		}
		return false
	}
	for size := 0; size != h.size(); {
		size = h.size()
		for chunk := len(h.lines) / 2; chunk > 0; chunk /= 2 {
			for from := 0; from < len(h.lines); {
				if !try(h.replace(from, min(from+chunk, len(h.lines)))) {
					from += chunk
				}
			}
		}
		for i := 0; i < len(h.lines); i++ {
			for slices.ContainsFunc(simpler(h.lines[i]), func(line string) bool { return try(h.replace(i, i+1, line)) }) && i < len(h.lines) {
				continue
			}
		}
		for slices.ContainsFunc(h.simplerOptions(), func(options string) bool { return try(History{options, h.table, h.lines}) }) {
			continue
		}
	}
	return h
}

func (h History) size() int { return len(h.options) + len(strings.Join(h.lines, "\n")) }

func (h History) replace(from, to int, lines ...string) History {
	h.lines = slices.Concat(h.lines[:from], lines, h.lines[to:])
	return h
}

// without lists a text with each one of its parts left out, from the given part on.
func without(text, separator string, from int) []string {
	var shorter []string
	parts := strings.Split(text, separator)
	for i := len(parts) - 1; i >= from && len(parts) > from+1; i-- {
		shorter = append(shorter, strings.Join(slices.Concat(parts[:i], parts[i+1:]), separator))
	}
	return shorter
}

func simpler(line string) []string {
	if strings.HasPrefix(line, "step ") {
		return append([]string{"drain", "read"}, without(line, " ", 1)...)
	}
	shorter := append(without(line, "; ", 0), strings.Replace(line, "**", "*", 1))
	if parts := strings.Split(line, ", "); len(parts) > 1 {
		shorter = append(append(shorter, parts[0]), without(line, ", ", 1)...)
	}
	return shorter
}

// simplerOptions leaves out a flag, or a table that is neither a first shard nor the first of its source.
func (h History) simplerOptions() []string {
	tables, flags, _ := strings.Cut(strings.TrimPrefix(h.options, "shards=("), ")")
	var options []string
	for _, fewer := range without(tables, ",", 2) {
		if strings.Count(fewer, "both") != 1 && (strings.Contains(fewer, "s2/") || !strings.Contains(strings.Join(h.lines, " "), "s2")) {
			options = append(options, "shards=("+fewer+")"+flags)
		}
	}
	for _, flag := range strings.Fields(flags) {
		options = append(options, strings.Replace(h.options, " "+flag, "", 1))
	}
	return options
}
