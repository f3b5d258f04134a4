package main

import (
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/otelgpu/opentelemetry-gpu/internal/testutil/receiver"
)

func TestWithoutAGPUTheDemoReplaysAndSaysSo(t *testing.T) {
	external, err := receiver.Start()
	require.NoError(t, err)
	defer external.Close()
	for _, endpoint := range []string{"", "http://" + external.Address} {
		t.Setenv("OTEL_EXPORTER_OTLP_ENDPOINT", endpoint)
		var out strings.Builder
		d := demo{out: &out, recording: "../../testdata/example-v1.otelgpu"}
		require.NoError(t, d.run(t.Context(), ""))
		for _, want := range []string{
			"Replaying", "152 spans in 12 traces", "└─ gpu", "├─ matvec", "H100", "├─ graph",
		} {
			require.Contains(t, out.String(), want)
		}
		printed := regexp.MustCompile(`trace (\w{32})`).FindStringSubmatch(out.String())[1]
		found := false
		for _, span := range external.Spans() {
			found = found || span.TraceID == printed
		}
		assert.Equal(t, endpoint != "", found, "the printed trace at the endpoint %q", endpoint)
	}
}
