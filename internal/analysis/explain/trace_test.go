package explain

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/otelgpu/opentelemetry-gpu/bridge"
	"github.com/otelgpu/opentelemetry-gpu/semconv"
)

func TestATraceIsFoundByItsIDAsBackEndsShowIt(t *testing.T) {
	const whole = "0bf92f3577b34da6a3ce929d0e0e4736"
	for _, text := range []string{
		whole,
		" 0BF92F3577B34DA6A3CE929D0E0E4736\n",
		"0x" + whole,
		whole[1:],
		whole[:7],
		whole[1:8],
		"0bf92f35-77b3-4da6-a3ce-929d0e0e4736",
		"00-" + whole + "-00f067aa0ba902b7-01",
		"http://localhost:16686/trace/" + whole + "?uiFind=gpu",
	} {
		id, err := ParseTraceID(text)
		require.NoError(t, err, "%q", text)
		assert.True(t, id.matches(whole), "%q", text)
		assert.False(t, id.matches("0bf82f3577b34da6a3ce929d0e0e4736"), "%q", text)
	}
	assert.True(t, TraceID("0e0e47360e0e4736").matches("00000000000000000e0e47360e0e4736"), "an id of 64 bits")

	for _, text := range []string{"", "0bf92", "request", whole + "0", "0bf92f3 577", strings.Repeat("0", 32)} {
		_, err := ParseTraceID(text)
		assert.ErrorContains(t, err, "is not a trace id", "%q", text)
	}
}

func TestATraceHasItsAccountItsBlockersAndWhatSetsItApart(t *testing.T) {
	var run Run
	run.Focus(TraceID(traceText(traceOf(11))))
	p := newProcess(&run)
	p.serve(10, "chat", working(10))
	blocker := bridge.Blocker{Request: 99, Time: 20 * ms}
	blocker.Owner.Operation = "bulk"
	blocker.Trace = traceOf(99)
	stretch := p.next("chat", losing(5, bridge.PartBehind, 20))
	stretch.Behind = []bridge.Blocker{blocker}
	for _, isLast := range []bool{false, true} {
		stretch.First = !isLast
		stretch.Last = isLast
		p.Diagnosed(stretch)
	}

	e := p.explain(t)
	assert.Equal(t, Usage{Wall: 50 * ms, GPU: 10 * ms}, e.Usage)
	assert.Equal(t, semconv.FindingQueuedBehind, e.Findings[0].Kind)
	assert.Equal(t, "chat", e.Findings[0].Operation)
	require.Len(t, e.Requests, 1)
	assert.Equal(t, []Blocker{{"bulk", traceText(traceOf(99)), 40 * ms}}, e.Requests[0].Behind)
	assert.Equal(t, []Difference{{bridge.PartBehind, "behind", 40 * ms}}, e.Requests[0].Slow.Differences)
}

func TestAnIDMustNameOneTrace(t *testing.T) {
	for id, want := range map[TraceID]string{
		"123456": "no GPU work of the trace 123456; its slowest trace is " + traceText(traceOf(21)),
		"abcdef": "several traces start with abcdef",
	} {
		var run Run
		run.Focus(id)
		p := newProcess(&run)
		p.serve(20, "chat", working(10))
		p.serve(1, "chat", working(11))
		p.Closed()
		_, err := run.Explain()
		assert.ErrorContains(t, err, want)
	}
}
