//go:build linux && gpu

package wrapped

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/otelgpu/opentelemetry-gpu/semconv"
)

func TestARankThatSkipsACollectiveIsNamedWhileTheOtherWaits(t *testing.T) {
	const (
		ranks       = 2
		collectives = 5
		bytesOfEach = 4096
		startLimit  = 2 * time.Minute
	)
	for _, mode := range []string{"always", "light"} {
		t.Run(mode, func(t *testing.T) {
			c := newCollector(t, oftenExported)
			goOn := filepath.Join(scratchDir(t), "go-on")
			j := c.python("--hang-after=5s --detail=all --mode="+mode, "-m", "torch.distributed.run", "--standalone",
				"--local-addr=127.0.0.1", "--nproc-per-node=2", filepath.Join(testdata, "skipping.py"), goOn)
			// A slow start may make the first collective hang for a while too.
			hangs := func() bool { return strings.Contains(j.stderr.String(), "all_reduce #5 of 4096 bytes") }
			require.Eventually(t, hangs, startLimit, pollEvery, "the message of the hang")
			j.awaitMessage("rank 0 has entered it, and rank 1 has not")
			c.awaitTotal(semconv.MetricCollectiveHung, 1)
			c.awaitTotal(semconv.MetricCollectiveEntered, ranks*collectives-1)
			t.Logf("FIGURES: %s: rank 0 had waited for %.1f s when the hang was exported",
				mode, c.Total(semconv.MetricCollectiveWaitingTime.Name))

			require.NoError(t, os.WriteFile(goOn, nil, 0o600))
			j.succeed()
			assert.Zero(t, c.Total(semconv.MetricCollectiveHung.Name))
			for rank := range ranks {
				ofRank := semconv.CollectiveRank.Int(rank)
				assert.Equal(t, float64(collectives), c.Total(semconv.MetricCollectiveCount.Name, ofRank))
				assert.Equal(t, float64(collectives*bytesOfEach), c.Total(semconv.MetricCollectiveBusIO.Name, ofRank))
			}
		})
	}
}
