//go:build linux && cgo

package main

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/otelgpu/opentelemetry-gpu/semconv"
)

// BenchmarkEngineStep times what otelgpu adds to an engine's step of 256 requests of 5 tenants. The worker and
// the scheduler are vLLM's. Its step, like SGLang's, is two calls.
func BenchmarkEngineStep(b *testing.B) {
	const (
		steps       = 20
		limitMicros = 50
		// pause lets the reader empty the ring, as the GPU's work would.
		pause = 60 * time.Millisecond
	)
	r := newPythonBench(b)
	fmt.Println("\n| An engine's step of 256 requests, over CUPTI's fake | Median, µs | Limit | Result |")
	fmt.Println("|---|---|---|---|")
	for _, step := range []string{"worker", "scheduler and worker", "SGLang", "transformers", "Ray Serve"} {
		p := r.worker("always", "--metric-attributes", "tenant")
		var micros []float64
		for range hostRounds {
			answer, err := p.ask(command{Do: "block", workload: workload{Step: step, Requests: steps}}, r.hangLimit)
			require.NoError(b, err)
			micros = append(micros, answer.Seconds*1e6/steps)
			time.Sleep(pause)
		}
		require.NoError(b, p.stop(r.hangLimit))
		assert.Zero(b, p.sink.Total(semconv.MetricScopesSkipped.Name), "scopes were skipped, which costs less")
		// Ray Serve's batches have no tokens.
		if step != "Ray Serve" {
			tokens := p.sink.Total(semconv.MetricTokenCount.Name)
			assert.EqualValues(b, hostRounds*steps*256, tokens, "steps were skipped")
		}

		slices.Sort(micros)
		median := micros[len(micros)/2]
		outcome := "missed"
		if median <= limitMicros {
			outcome = "within"
		}
		fmt.Printf("| %s | %.1f | %d | %s |\n", step, median, limitMicros, outcome)
	}
}
