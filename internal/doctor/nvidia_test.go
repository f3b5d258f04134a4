package doctor

import (
	"fmt"
	"strings"
	"testing"

	"github.com/otelgpu/opentelemetry-gpu/activity"
)

// A CUPTI that is too old for the GPU gives no error, only such batches.
func TestTheSelfTestWantsATimedKernelWithItsScope(t *testing.T) {
	timed := []activity.Record{{Correlation: 4, Start: 1, End: 2}}
	launch := []activity.Launch{{Correlation: 4, Scope: testScope}}
	for want, b := range map[string]*activity.Batch{
		"CUPTI reported 0":  {Launches: launch},
		"without its times": {Records: []activity.Record{{Correlation: 4}}, Launches: launch},
		"without its scope": {Records: timed, Launches: []activity.Launch{{Correlation: 4}}},
		"<nil>":             {Records: timed, Launches: launch},
	} {
		if got := fmt.Sprint(check(b)); !strings.Contains(got, want) {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}
