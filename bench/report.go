package main

import (
	"fmt"
	"math"
	"os"
	"regexp"
	"runtime"
	"slices"
	"strconv"
	"strings"
)

// The figures that have a column of their own.
const (
	wall       = "Wall"
	masterCPU  = "Master CPU"
	workerCPU  = "Worker CPU"
	targetCPU  = "TiDB CPU"
	masterPeak = "Master peak"
	workerPeak = "Worker peak"
)

var columns = []string{wall, masterCPU, workerCPU, targetCPU, masterPeak, workerPeak}

type unit string

const (
	seconds       unit = " s"
	mebibytes     unit = " MiB"
	rowsPerSecond unit = " rows/s"
	rowCount      unit = ""
)

type figure struct {
	name  string
	value float64
	unit  unit
}

func (f figure) String() string { return f.name + " " + f.amount() }

func (f figure) amount() string {
	if f.unit == rowCount {
		return fmt.Sprintf("%.0f", f.value)
	}
	if f.unit == seconds && f.value < 1 {
		return digits(f.value*1000, 3) + " ms"
	}
	return digits(f.value, 3) + string(f.unit)
}

// digits rounds to so many significant digits, without an exponent.
func digits(x float64, significant int) string {
	rounded, _ := strconv.ParseFloat(strconv.FormatFloat(x, 'g', significant, 64), 64)
	return strconv.FormatFloat(rounded, 'f', -1, 64)
}

// line is the runs of one workload on one side.
type line struct {
	workload           workload
	title, side        string
	samples            [][]figure
	unfinished, failed bool
}

func (l *line) median(name string) (figure, bool) {
	if l == nil || l.failed {
		return figure{}, false
	}
	var f figure
	var values []float64
	for _, candidate := range slices.Concat(l.samples...) {
		if candidate.name == name {
			f, values = candidate, append(values, candidate.value)
		}
	}
	if len(values) == 0 {
		return f, false
	}
	slices.Sort(values)
	f.value = (values[(len(values)-1)/2] + values[len(values)/2]) / 2
	return f, true
}

// cell gives a median, and its ratio to that of another line. An unfinished run gives lower bounds.
func (l *line) cell(name string, other *line) string {
	f, found := l.median(name)
	if !found {
		return ""
	}
	bound := ""
	if l.unfinished {
		bound = "> "
	}
	text := bound + f.amount()
	if reference, found := other.median(name); found {
		ratio := f.value / reference.value
		if f.unit == rowsPerSecond && l.side != ours {
			ratio = 1 / ratio
		}
		if !math.IsNaN(ratio) && !math.IsInf(ratio, 0) {
			text += fmt.Sprintf(" (%s%s×)", bound, digits(ratio, 2))
		}
	}
	return text
}

type report struct {
	lines            []*line
	upstream, target string // the servers' versions
}

func (r *report) ourLine(workload string) *line {
	for _, l := range r.lines {
		if l.workload.name == workload && l.side == ours {
			return l
		}
	}
	return nil
}

func (r *report) markdown() string {
	var out strings.Builder
	row := func(cells ...string) { fmt.Fprintf(&out, "| %s |\n", strings.Join(cells, " | ")) }
	header := slices.Concat([]string{"Workload", "Side", "Runs"}, columns, []string{"Further figures"})
	row(header...)
	row(slices.Repeat([]string{"---"}, len(header))...)
	for _, l := range r.lines {
		title, side, other := "", l.side, r.ourLine(l.workload.name)
		if l.side == l.workload.sides[0] {
			title = fmt.Sprintf("`%s`: %s", l.workload.name, l.title)
			if other = r.ourLine(l.workload.base); other != nil {
				side += fmt.Sprintf(", against `%s`", l.workload.base)
			}
		}
		cells := []string{title, side, fmt.Sprint(len(l.samples))}
		for _, name := range columns {
			cells = append(cells, l.cell(name, other))
		}
		row(append(cells, l.further(other))...)
	}
	fmt.Fprintf(&out, `
Medians of the runs, each checked by comparing the target with the upstream. On another side's line, a ratio says how many times
better ours is. On a line of ours, it is the figure over that of the smaller workload. Times cover the measured phase alone,
CPU in steps of 10 ms; peak memory is resident, over the life of the process.

Command: `+"`%s`. Everything ran on one machine: %s. Upstream %s, target %s on its embedded store.\n",
		strings.Join(append([]string{"go run ./bench"}, os.Args[1:]...), " "), hardware(), r.upstream, r.target)
	return out.String()
}

func (l *line) further(other *line) string {
	var parts []string
	switch {
	case l.failed || len(l.samples) == 0:
		return "**failed**"
	case l.unfinished:
		parts = append(parts, fmt.Sprintf("unfinished after %s s, so not compared", digits(limit.Seconds(), 3)))
	}
	for _, f := range l.samples[0] {
		if !slices.Contains(columns, f.name) {
			parts = append(parts, f.name+" "+l.cell(f.name, other))
		}
	}
	return strings.Join(parts, "; ")
}

func hardware() string {
	field := func(file, pattern string) string {
		text, _ := os.ReadFile(file) // What cannot be read is left out.
		if match := regexp.MustCompile(pattern).FindSubmatch(text); match != nil {
			return string(match[1])
		}
		return ""
	}
	text := fmt.Sprintf("%s/%s, %d cores", runtime.GOOS, runtime.GOARCH, runtime.NumCPU())
	if model := field("/proc/cpuinfo", `model name\s*: (.*)`); model != "" {
		text += " of " + model
	}
	if kibibytes, err := strconv.ParseFloat(field("/proc/meminfo", `MemTotal:\s*(\d+)`), 64); err == nil {
		text += fmt.Sprintf(", %.0f GiB", kibibytes/(1<<20))
	}
	return text
}
