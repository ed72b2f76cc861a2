package proc

import (
	"fmt"
	"os"
	"strconv"
	"strings"
	"time"
)

// Usage is what a process has consumed so far. Sizes are in bytes.
type Usage struct {
	CPU        time.Duration // user and system
	Memory     int64         // resident now
	PeakMemory int64
}

// Usage measures a running process. It needs Linux's /proc.
func (p *Process) Usage() (Usage, error) {
	stat, err := os.ReadFile(fmt.Sprintf("/proc/%d/stat", p.Pid()))
	if err != nil {
		return Usage{}, err
	}
	status, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", p.Pid()))
	if err != nil {
		return Usage{}, err
	}
	return parseUsage(string(stat), string(status))
}

func parseUsage(stat, status string) (Usage, error) {
	const tick = 10 * time.Millisecond // USER_HZ is 100 on every Linux that Go runs on.
	var usage Usage
	// The command name is in parentheses and may hold spaces; utime and stime are 12th and 13th after it.
	fields := strings.Fields(stat[strings.LastIndexByte(stat, ')')+1:])
	if len(fields) < 13 {
		return Usage{}, fmt.Errorf("short process status %q", stat)
	}
	for _, field := range fields[11:13] {
		ticks, err := strconv.Atoi(field)
		if err != nil {
			return Usage{}, err
		}
		usage.CPU += time.Duration(ticks) * tick
	}
	for label, size := range map[string]*int64{"VmRSS:": &usage.Memory, "VmHWM:": &usage.PeakMemory} {
		_, rest, _ := strings.Cut(status, label)
		if _, err := fmt.Sscan(rest, size); err != nil {
			return Usage{}, fmt.Errorf("read %s %w", label, err)
		}
		*size *= 1024
	}
	return usage, nil
}
