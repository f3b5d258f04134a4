//go:build browser

package browser

import (
	"fmt"
	"strings"
	"testing"

	"github.com/chromedp/chromedp/kb"
	"github.com/stretchr/testify/assert"

	"github.com/otelgpu/opentelemetry-gpu/activity"
	"github.com/otelgpu/opentelemetry-gpu/internal/viewer"
)

// account returns the nanoseconds of each part of the selected request's account, once there is one.
func (p *tab) account() (parts map[string]int64, total int64) {
	p.Helper()
	p.sees("#account", "in all")
	parts = eval[map[string]int64](p,
		`() => Object.fromEntries($$("[data-part]").map(({ dataset }) => [dataset.part, Number(dataset.time)]))`)
	for _, time := range parts {
		total += time
	}
	return parts, total
}

// addRequest adds a scope with a thread of its own. Its id is also the number of its span. Times are in milliseconds.
func addRequest(b *activity.Batch, id uint64, trace byte, name string, start, end int64) {
	b.Scopes = append(b.Scopes, activity.Scope{
		ID:        id,
		Span:      activity.SpanContext{TraceID: [16]byte{trace}, SpanID: [8]byte{byte(id)}},
		Operation: name,
		Thread:    uint32(id),
		Start:     afterStart(start),
	})
	b.ScopeEnds = append(b.ScopeEnds, activity.ScopeEnd{ID: id, Time: afterStart(end)})
}

// addKernel adds a kernel of a scope of addRequest. All kernels share one stream.
func addKernel(b *activity.Batch, scope uint64, name string, launched, start, end int64) {
	correlation := uint64(len(b.Launches) + 1)
	b.Launches = append(b.Launches, activity.Launch{
		Correlation: correlation,
		Scope:       scope,
		Thread:      uint32(scope),
		Time:        afterStart(launched),
	})
	b.Records = append(b.Records, activity.Record{
		Kind:        activity.Kernel,
		Name:        name,
		Stream:      7,
		Correlation: correlation,
		Start:       afterStart(start),
		End:         afterStart(end),
	})
}

func TestTheSlowestRequestSaysWhereItsTimeWent(t *testing.T) {
	p := open(t, serveShared(t, pytorch))
	p.sees("#requests button", "4.12 s")
	p.click("#requests button")
	_, total := p.account()
	assert.InDelta(t, 4.12e9, total, 0.01e9)
	p.sees("#findings .finding", " lost")

	// Its work is stepped through by the keys, the buttons and the rows, and the account stays.
	p.keys(kb.ArrowRight + kb.ArrowRight)
	p.sees("#work-position", "2 of ")
	p.click("#previous-work")
	p.sees("#work-position", "1 of ")
	p.click("#work-list .entry:nth-child(4)")
	p.sees("#work-position", "4 of ")
	p.sees("#account", "own work")
	name := p.text("#work-list [aria-current=true] .clipped")
	p.click("#work-details")
	p.sees("#chosen", name)
	p.sees("#request .finding", " lost")
}

func TestCountersGiveTheFindingItsFigures(t *testing.T) {
	p := newTab(t)
	for request, finding := range map[string]string{"copy": "memory_bound", "product": "compute_bound"} {
		p.load(serveShared(t, counters) + "#sort=start")
		p.pickRequest(request)
		p.sees("#findings", finding)
		assert.Regexp(t, `\d+%`, p.text("#findings .limit p"))
	}
}

func TestALiveRequestLeadsToWhatItWaitedBehind(t *testing.T) {
	process, address := serveBridge(t, viewer.Config{})
	b := &activity.Batch{Time: afterStart(250)}
	addRequest(b, 1, 1, "hog "+markup, 0, 203)
	addKernel(b, 1, "long_kernel", 1, 2, 202)
	addRequest(b, 2, 2, "victim", 10, 213)
	addKernel(b, 2, "short_kernel", 12, 202, 212)
	process.Process(b)

	p := open(t, address)
	p.clickText("#requests .name", "victim")
	p.sees("#findings", "They come a few seconds after")
	p.until("the selection in the address", func() bool { return strings.Contains(p.address(), "request=") })

	// The open panel takes the diagnosis when that comes.
	for at := int64(500); at <= 10_000; at += 250 {
		process.Process(&activity.Batch{Time: afterStart(at)})
	}
	parts, total := p.account()
	assert.EqualValues(t, 203e6, total)
	assert.EqualValues(t, 10e6, parts["own"])
	assert.EqualValues(t, 190e6, parts["behind"])
	p.sees("#findings .finding", "queued_behind")
	p.sees("#behind", "190 ms")
	p.hasNoMarkup()

	p.changesAddress(func() { p.click("#behind button") })
	p.sees("#chosen", "hog")
	p.sees("#findings", "gpu_bound")
	p.goBy(-1)
	p.sees("#chosen", "victim")
}

func TestAFailureStandsOut(t *testing.T) {
	process, address := serveBridge(t, viewer.Config{})
	b := &activity.Batch{Time: afterStart(100)}
	addRequest(b, 1, 1, "healthy", 0, 10)
	addKernel(b, 1, "kernel", 1, 2, 9)
	addRequest(b, 2, 2, "greedy", 20, 40)
	addKernel(b, 2, "kernel", 21, 22, 24)
	addRequest(b, 3, 2, "allocate", 25, 35)
	for _, scope := range []uint64{3, 0} {
		b.Failures = append(b.Failures, activity.Failure{
			Kind:   activity.OutOfMemory,
			Time:   afterStart(30),
			Scope:  scope,
			Thread: uint32(scope),
			Error:  markup,
			Final:  true,
			Bytes:  20e9,
		})
	}
	process.Process(b)
	process.Close()

	p := open(t, address)
	p.sees("#only-failed", "1 failed")
	p.sees("#requests .failed", "Failed: out_of_memory")

	// A span of the same trace shows the failure too.
	p.clickText("#requests .name", "allocate")
	p.sees("#findings", "Of its whole trace, which begins with greedy")
	p.sees("#findings .finding.failed", "Out of memory")

	// The count of failures, and their list, do not depend on the view.
	p.load(fmt.Sprintf("%s#from=%d&to=%d", address, afterStart(1), afterStart(5)))
	p.sees("#listed", "1 in view")
	p.click("#only-failed")
	p.clickText("#requests .failed .name", "greedy")
	assert.NotContains(t, p.text("#requests"), "healthy")
	p.sees("#chosen .alarm", "Failed: out_of_memory")
	p.sees("#findings .finding.failed", "an allocation of 20 GB failed")
	p.sees("#account", "own work")

	// The failure of no request is not lost either.
	p.click("#tab-outside .alarm")
	p.sees("#outside .finding.failed", "Out of memory")
	p.hasNoMarkup()
}

func TestAGoServiceShowsItsFindings(t *testing.T) {
	s := startService(t)
	s.request("GET /first", "first_kernel")
	p := open(t, s.address+"#list=all")
	p.clickText("#requests .name", "GET /first")
	parts, _ := p.account()
	assert.EqualValues(t, 800, parts["own"])
	p.sees("#work-list", "first_kernel")
}
