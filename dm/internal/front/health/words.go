package health

import (
	"fmt"
	"time"

	"github.com/dustin/go-humanize"
)

// Count gives a number with its noun.
func Count[N int | int32 | int64](n N, noun string) string {
	if n == 1 {
		return "1 " + noun
	}
	return humanize.Comma(int64(n)) + " " + noun + "s"
}

// Span gives a duration in its two largest units.
func Span(d time.Duration) string {
	const day = 24 * time.Hour
	switch d = max(d, 0); {
	case d < time.Minute:
		return fmt.Sprintf("%ds", d/time.Second)
	case d < time.Hour:
		return fmt.Sprintf("%dm %02ds", d/time.Minute, d%time.Minute/time.Second)
	case d < day:
		return fmt.Sprintf("%dh %02dm", d/time.Hour, d%time.Hour/time.Minute)
	}
	return fmt.Sprintf("%dd %dh", d/day, d%day/time.Hour)
}

// Seconds is Span for a number of them.
func Seconds(n int64) string { return Span(time.Duration(n) * time.Second) }

// Age is the Span since a time, or empty if that is zero.
func Age(since time.Time) string {
	if since.IsZero() {
		return ""
	}
	return Span(time.Since(since))
}
