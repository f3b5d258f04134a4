//go:build linux

package wrapped

import (
	"strings"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/otelgpu/opentelemetry-gpu/internal/testutil/receiver"
	"github.com/otelgpu/opentelemetry-gpu/semconv"
)

// failures has the spans with the status Error, by the numbers of their requests. Request n has the trace id n.
type failures map[string]*receiver.Span

func (c *collector) failures() failures {
	found := failures{}
	for _, s := range c.Spans() {
		if s.Error == "" {
			continue
		}
		request := strings.TrimLeft(s.TraceID, "0")
		assert.NotContains(c.t, found, request, "a request has failed twice")
		require.Equal(c.t, []string{semconv.FailureEventName}, s.Events)
		found[request] = s
	}
	return found
}

// types returns the error.type of each request.
func (f failures) types() map[string]any {
	types := map[string]any{}
	for request, s := range f {
		types[request] = s.Attributes[semconv.ErrorType]
	}
	return types
}

// event returns the attributes of a request's event. They are empty if the request has not failed.
func (f failures) event(request string) receiver.Attributes {
	if f[request] == nil {
		return nil
	}
	return f[request].EventAttributes[0]
}
