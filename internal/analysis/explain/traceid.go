package explain

import (
	"fmt"
	"regexp"
	"strings"
)

const (
	// traceIDDigits is the length of a whole trace id.
	traceIDDigits = 32

	// leastIDDigits is the length of the shortest start of an id that is taken. Jaeger's list of traces shows 7.
	leastIDDigits = 6
)

var (
	traceparentPattern = regexp.MustCompile(`^[0-9a-f]{2}-([0-9a-f]{32})-[0-9a-f]{16}-[0-9a-f]{2}$`)
	addressPattern     = regexp.MustCompile(`/traces?/([0-9a-f]+)(?:[/?#]|$)`)
	digitsPattern      = regexp.MustCompile(`^[0-9a-f]+$`)
)

// A TraceID is a trace's id as a user has given it: in hexadecimal digits, and perhaps only the first few.
type TraceID string

// ParseTraceID takes an id or its start, a traceparent, or the address of a trace's page in Jaeger. Back ends may
// leave out an id's leading zeros, or group its digits with dashes.
func ParseTraceID(text string) (TraceID, error) {
	digits := strings.ToLower(strings.TrimSpace(text))
	for _, pattern := range []*regexp.Regexp{traceparentPattern, addressPattern} {
		if match := pattern.FindStringSubmatch(digits); match != nil {
			digits = match[1]
		}
	}
	digits = strings.ReplaceAll(strings.TrimPrefix(digits, "0x"), "-", "")
	if !digitsPattern.MatchString(digits) || len(digits) < leastIDDigits || len(digits) > traceIDDigits {
		return "", fmt.Errorf("%.80q is not a trace id, which has %d hexadecimal digits; the first %d are enough",
			text, traceIDDigits, leastIDDigits)
	}
	if strings.Trim(digits, "0") == "" && len(digits) == traceIDDigits {
		return "", fmt.Errorf("%s is not a trace id: all zeros stand for no trace", digits)
	}
	return TraceID(digits), nil
}

// isWhole reports whether the id is all of a trace's, perhaps without leading zeros.
func (id TraceID) isWhole(trace string) bool {
	return strings.TrimLeft(string(id), "0") == strings.TrimLeft(trace, "0")
}

// Accepts reports whether the id may mean a trace.
func (id TraceID) Accepts(trace [16]byte) bool { return id.matches(traceText(trace)) }

// matches reports whether the id is all of a trace's, or the start of it with or without leading zeros.
func (id TraceID) matches(trace string) bool {
	return id.isWhole(trace) || strings.HasPrefix(trace, string(id)) ||
		strings.HasPrefix(strings.TrimLeft(trace, "0"), string(id))
}
