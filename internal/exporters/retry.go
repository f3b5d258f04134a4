package exporters

import (
	"context"
	"fmt"
	"math/rand/v2"
	"strconv"
	"strings"
	"time"
)

const (
	firstBackOff = 100 * time.Millisecond
	maxBackOff   = 2 * time.Second

	// maxDelay bounds the wait that a server can ask for.
	maxDelay = 5 * time.Minute

	// [Retry] gives up after these.
	unreachableLimit = 10 * time.Second
	busyLimit        = time.Minute
)

// A BackOff spaces the tries of one request. The zero value is ready.
type BackOff struct{ step time.Duration }

// Next returns the wait before the next try, which is no less than the server asked for.
func (b *BackOff) Next(v Verdict) time.Duration {
	b.step = min(max(2*b.step, firstBackOff), maxBackOff)
	return max(min(v.Delay, maxDelay), b.step-rand.N(b.step/4))
}

// Retry tries a request until it is settled, for callers that can wait: 10 s for a
// collector that cannot be reached, and a minute for a busy one. It returns the last
// verdict and its error, also if ctx ends. again may be nil, and hears of each wait.
func Retry(ctx context.Context, try func() error, again func(Verdict, error)) (Verdict, error) {
	var backOff BackOff
	for began := time.Now(); ; {
		err := try()
		v, limit := Judge(err), busyLimit
		if v.Outcome == Unreachable {
			limit = unreachableLimit
		}
		wait := backOff.Next(v)
		if v.Settled() || ctx.Err() != nil || time.Since(began)+wait > limit {
			return v, err
		}
		if again != nil {
			again(v, err)
		}
		select {
		case <-time.After(wait):
		case <-ctx.Done():
			return v, err
		}
	}
}

// Timeout returns the longest that the variables allow a request, or zero if they do not say.
func Timeout() (longest time.Duration) {
	for _, s := range []Signal{Traces, Metrics} {
		if ms, err := strconv.ParseInt(s.setting("TIMEOUT"), 10, 32); err == nil {
			longest = max(longest, time.Duration(ms)*time.Millisecond)
		}
	}
	return longest
}

// Explain words a failure to send in one line, whatever the server has answered.
func (t Target) Explain(what string, cause error) error {
	text := strings.Join(strings.Fields(cause.Error()), " ")
	if strings.Contains(text, "connect: connection refused") || strings.Contains(text, "connect: no such file") {
		return fmt.Errorf("no collector at %v; start one, or set OTEL_EXPORTER_OTLP_ENDPOINT", t)
	}
	return fmt.Errorf("sending %s to %v: %.300s; check the collector and the OTEL_EXPORTER_OTLP_* variables", what, t, text)
}
