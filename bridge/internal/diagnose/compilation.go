package diagnose

import (
	"fmt"

	"github.com/otelgpu/opentelemetry-gpu/semconv"
)

// compilationRule finds that the device idled while kernels or graphs were made ready. The evidence has the calls.
var compilationRule = &rule{
	kind: semconv.FindingCompilation,
	rank: rankFault,
	find: func(_ *Examiner, s *Stretch, f *Finding) bool { return f.take(&s.Stalls[PartCompilation]) },
	message: func(f *Finding) string {
		return fmt.Sprintf("The host compiled or loaded kernels, or built graphs%s, which left the GPU idle for %s.",
			callsText(f), lostText(f))
	},
	advice: func(*Finding) string {
		return "Warm up with every shape before serving, and pad inputs to a few shapes so that nothing is built again."
	},
}
