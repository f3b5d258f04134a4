//go:build browser

package browser

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/chromedp/chromedp/kb"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/otelgpu/opentelemetry-gpu/activity"
)

// numberedRequests has 250 requests, one in each millisecond. Each figure has another request at its top: number 7
// is the longest, 120 has the most GPU time, and 200 the longest wait. Only 42 launches "rare_kernel".
func numberedRequests(t testing.TB) string {
	return record(t, func(write func(*activity.Batch)) {
		b := &activity.Batch{Time: epoch + 1e9}
		for i := range uint64(250) {
			start := epoch + int64(i)*1e6
			length := 5e5 + map[uint64]int64{7: 4e5}[i]
			wait := 1e4 + map[uint64]int64{200: 2e5}[i]
			busy := 1e5 + map[uint64]int64{120: 2e5}[i]
			name := "usual_kernel"
			if i == 42 {
				name = "rare_kernel"
			}
			b.Scopes = append(b.Scopes, activity.Scope{
				ID:        i + 1,
				Start:     start,
				Thread:    1,
				Operation: fmt.Sprintf("job %03d", i),
			})
			b.ScopeEnds = append(b.ScopeEnds, activity.ScopeEnd{ID: i + 1, Time: start + length})
			b.Launches = append(b.Launches, activity.Launch{Correlation: i + 1, Scope: i + 1, Thread: 1, Time: start})
			b.Records = append(b.Records, activity.Record{
				Kind:        activity.Kernel,
				Name:        name,
				Stream:      7,
				Correlation: i + 1,
				Start:       start + wait,
				End:         start + wait + busy,
			})
		}
		write(b)
	})
}

// firstRequestIs waits for the list of requests to begin with a name.
func (p *tab) firstRequestIs(name string) {
	p.Helper()
	p.sees("#requests button .name", name)
}

// pickRequest clicks the first request with a name, and leaves no search.
func (p *tab) pickRequest(name string) {
	p.Helper()
	p.sees("#listed", "in view")
	all := p.text("#listed")
	p.keys("/" + name + kb.Escape)
	p.until("the list to follow the search", func() bool { return p.text("#listed") != all })
	p.clickText("#requests .name", name)
	p.sees("#chosen", name)
	p.keys("/" + kb.Backspace + kb.Escape)
}

func TestTheListOfRequestsSortsFiltersAndPages(t *testing.T) {
	address, _ := serve(t, numberedRequests(t))
	p := open(t, address)
	p.firstRequestIs("job 007")
	for _, step := range []struct{ column, first string }{
		{"gpu", "job 120"}, {"queue", "job 200"}, {"start", "job 249"}, {"name", "job 000"}, {"name", "job 249"},
	} {
		p.click("[data-sort=" + step.column + "]")
		p.firstRequestIs(step.first)
	}

	p.sees("#listed", "1–100 of 250 in view")
	p.click("#later-page")
	p.firstRequestIs("job 149")
	p.click("#later-page")
	p.sees("#listed", "201–250 of 250")
	p.sees("#requests button:last-child", "job 000")

	// The search finds a request by its name, and by its work.
	p.keys("/job 03" + kb.Escape)
	p.sees("#listed", "10 in view")
	p.keys("/rare" + kb.Escape)
	p.firstRequestIs("job 042")
	p.keys(kb.Escape)

	// The list stays while a request is looked at, and follows the view again once the user moves that.
	p.firstRequestIs("job 249")
	p.click("#requests button")
	p.sees("#listed", "of 250 in the earlier view")
	p.keys("w")
	p.until("one request in view", func() bool { return p.text("#listed") == "1 in view" })
	p.click("#list-all")
	p.sees("#listed", "of 250 in all")
}

func TestTopKernelsCountOnlyTheTimeInView(t *testing.T) {
	p := open(t, serveShared(t, example))
	kernel := named(facts(t), "matvec")[0]
	p.visit(fmt.Sprintf("%s#from=%d&to=%d", serveShared(t, example), kernel.Start+100, kernel.Start+400))
	p.sees("#span", "300 ns")
	p.sees("#kernels", "300 ns")
}

func TestMatchesAreCountedAndStandOut(t *testing.T) {
	p := open(t, serveShared(t, counters))
	// The first of these kernels belong to no request, and are grey until they match.
	p.keys("/FillFunctor" + strings.Repeat(kb.Enter, 3) + kb.Escape)
	p.sees("#matches", "3 of 18")
	p.sees("#request", "no request")
	p.keys("f")
	p.settle()
	plot := p.box("#plot", "")
	colours := map[[4]int]bool{}
	for _, y := range eval[[]float64](p, `() => $$(".lane").map(lane => lane.getBoundingClientRect().y + 7)`) {
		colours[p.pixel(plot.X+plot.Width*0.7, y)] = true
	}
	assert.Contains(t, colours, [4]int{255, 138, 31, 255}, "the colour of a match")
}

func TestARequestIncludesTheWorkOfItsChildren(t *testing.T) {
	p := open(t, serveShared(t, counters))
	p.pickRequest("streams")
	assert.Equal(t, "60.1 ms in 2 activities", p.fact("#request", "GPU busy"))
	p.sees("#request", "the work of 2 spans")
	p.sees("#work-list", "spin_kernel")
}

func TestWhatWasNotDroppedIsListedApart(t *testing.T) {
	p := open(t, serveShared(t, counters))
	p.sees("#tab-losses", "0 dropped")
	p.click("#tab-losses")
	p.sees("#missing", "Nothing has been dropped")
	p.sees("#not-dropped", "10,304")
	p.gone("#banner")
}

func TestARecordingThatIsCutOffGetsABanner(t *testing.T) {
	whole, err := os.ReadFile(example)
	require.NoError(t, err)
	cut := filepath.Join(t.TempDir(), "cut.otelgpu")
	require.NoError(t, os.WriteFile(cut, whole[:len(whole)*9/10], 0o600))
	address, _ := serve(t, cut)
	p := open(t, address)
	p.sees("#banner", "the recording is cut off")
	p.click("#tab-losses")
	p.sees("#missing", "the input has faults")
}
