package diagnose

import (
	"fmt"
	"strconv"
)

// lostText returns the time that a finding lost, with its share of the time that was examined: "12 ms of 40 ms (30%)".
func lostText(f *Finding) string {
	text := durationText(f.Lost)
	if f.Evidence.IsEstimate {
		text = "about " + text
	}
	wall := f.Evidence.Wall
	if wall <= 0 {
		return text
	}
	return fmt.Sprintf("%s of %s (%.0f%%)", text, durationText(wall), 100*float64(f.Lost)/float64(wall))
}

// callsText returns the calls in a finding's evidence, such as " in 12 calls, mostly of cudaFree", or "" for none.
func callsText(f *Finding) string {
	name := f.chiefCause().Name
	calls := " in " + countText(max(f.Evidence.Count, 1), "call", "calls")
	switch {
	case name == "":
		return ""
	case len(f.Evidence.Causes) == 1:
		return calls + " of " + name
	default:
		return calls + ", mostly of " + name
	}
}

// durationText returns nanoseconds in a unit that suits them.
func durationText(ns int64) string {
	return scaledText(float64(ns), "ns", "µs", "ms", "s")
}

// bytesText returns bytes in a decimal unit that suits them.
func bytesText(bytes int64) string {
	return scaledText(float64(bytes), "B", "kB", "MB", "GB", "TB")
}

// scaledText returns a value with two or three digits. Each unit is a thousand times the one before.
func scaledText(value float64, units ...string) string {
	unit := 0
	for value >= 999.5 && unit < len(units)-1 {
		value /= 1000
		unit++
	}
	if value < 9.95 && unit > 0 {
		return fmt.Sprintf("%.1f %s", value, units[unit])
	}
	return fmt.Sprintf("%.0f %s", value, units[unit])
}

// countText returns a count with its noun, such as "1 copy" or "22,377 copies".
func countText(n int64, singular, plural string) string {
	if n == 1 {
		return "1 " + singular
	}
	digits := strconv.FormatInt(n, 10)
	for i := len(digits) - 3; i > 0; i -= 3 {
		digits = digits[:i] + "," + digits[i:]
	}
	return digits + " " + plural
}
