package ctl

import (
	"fmt"
	"regexp"
	"strconv"
	"strings"
	"unicode"

	"golang.org/x/text/width"

	"github.com/shardmerge/dm/dm/internal/base/dmerr"
	"github.com/shardmerge/dm/dm/internal/front/health"
)

// sheet gathers output for a person. Every text goes through printable, since names, DDL and
// errors come from the databases and must not steer the terminal.
type sheet struct {
	text   strings.Builder
	colour bool
}

// line writes one line, unless it is blank.
func (s *sheet) line(format string, args ...any) {
	if text := printable(fmt.Sprintf(format, args...)); strings.TrimSpace(text) != "" {
		s.text.WriteString(text + "\n")
	}
}

// lines writes a message, and keeps its line breaks.
func (s *sheet) lines(indent, text string) {
	for line := range strings.Lines(text) {
		s.line("%s%s", indent, strings.TrimRight(line, "\n"))
	}
}

// gap ends a paragraph.
func (s *sheet) gap() {
	if text := s.text.String(); text != "" && !strings.HasSuffix(text, "\n\n") {
		s.text.WriteString("\n")
	}
}

// heading writes a line in the colour of a level.
func (s *sheet) heading(level health.Level, format string, args ...any) {
	text := printable(fmt.Sprintf(format, args...))
	if s.colour {
		text = "\x1b[1;" + map[health.Level]string{health.Well: "32", health.Notice: "33", health.Trouble: "31"}[level] + "m" + text + "\x1b[0m"
	}
	s.text.WriteString(text + "\n")
}

// summary writes a message whose first line says how a command has ended.
func (s *sheet) summary(success bool, message string) {
	level := health.Trouble
	if success {
		level = health.Well
	}
	first, rest, _ := strings.Cut(message, "\n")
	s.heading(level, "%s", first)
	s.lines("", rest)
}

func (s *sheet) failure(message string) {
	e := dmerr.Parse(message)
	s.summary(false, "Error: "+e.Plain())
	s.lines("", e.Remedy)
}

// table writes rows in columns under a head, as a paragraph. Without rows it writes nothing.
func (s *sheet) table(head []string, rows [][]string) {
	if len(rows) == 0 {
		return
	}
	rows = append([][]string{head}, rows...)
	widths := make([]int, len(head))
	for _, row := range rows {
		for i, cell := range row {
			widths[i] = max(widths[i], cells(printable(cell)))
		}
	}
	s.gap()
	for _, row := range rows {
		var line strings.Builder
		for i, cell := range row {
			line.WriteString(cell + strings.Repeat(" ", widths[i]-cells(printable(cell))+2))
		}
		s.line("%s", strings.TrimRight(line.String(), " "))
	}
	s.gap()
}

// printable spells out what a terminal would obey or hide.
func printable(text string) string {
	var safe strings.Builder
	for _, r := range text {
		if unicode.IsGraphic(r) {
			safe.WriteRune(r)
		} else {
			safe.WriteString(strings.Trim(strconv.QuoteRune(r), "'"))
		}
	}
	return safe.String()
}

var colouring = regexp.MustCompile(`\x1b\[[\d;]*m`)

// cells returns how wide a text is on a terminal.
func cells(text string) (n int) {
	for _, r := range colouring.ReplaceAllString(text, "") {
		n += cellsOf(r)
	}
	return n
}

func cellsOf(r rune) int {
	switch kind := width.LookupRune(r).Kind(); {
	case unicode.In(r, unicode.Mn, unicode.Cc):
		return 0
	case kind == width.EastAsianWide || kind == width.EastAsianFullwidth:
		return 2
	}
	return 1
}

// clip cuts a text to a width.
func clip(text string, columns int) string {
	for i, r := range text {
		if columns -= cellsOf(r); columns < 0 {
			return text[:i]
		}
	}
	return text
}
