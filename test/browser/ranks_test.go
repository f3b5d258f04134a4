//go:build browser

package browser

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/otelgpu/opentelemetry-gpu/internal/testutil/jobtest"
)

func TestTheRanksTabNamesTheStraggler(t *testing.T) {
	job := jobtest.Job{Ranks: 4, Buckets: 2, Skew: time.Second}
	serveJob := func() string {
		url, _ := serve(t, job.Simulate().WriteRecordings(t, t.TempDir())...)
		return url
	}
	p := open(t, serveJob())
	p.sees("#ranks-count", "4")
	p.click("#tab-ranks")
	p.sees("#ranks", "None is a straggler")
	assert.Equal(t, 4, eval[int](p, `() => $$("#ranks tbody tr").length`))
	assert.Zero(t, eval[int](p, `() => $$("#ranks .finding, #ranks .straggler").length`))

	job.Delays = []jobtest.Delay{{Rank: 2, Data: 20 * time.Millisecond}}
	p.load(serveJob())
	p.sees("#ranks-count", "straggler")
	p.click("#tab-ranks")
	p.sees("#ranks .finding", "The others wait for rank 2")
	p.sees("#ranks .finding", "waiting for the data loader")
	p.sees("#ranks tr.straggler", "rank 2 (simulated-0, pid 1002)")
	p.sees("#ranks tr.straggler", "20 ms")
	assert.Equal(t, 1, eval[int](p, `() => $$("#ranks tr.straggler").length`))
}
