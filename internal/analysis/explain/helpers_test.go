package explain

import (
	"encoding/binary"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/otelgpu/opentelemetry-gpu/bridge"
	"github.com/otelgpu/opentelemetry-gpu/semconv"
)

const ms = int64(1e6)

// A testProcess gives an observer made-up requests, one after another.
type testProcess struct {
	*Observer
	now      int64
	requests uint64
}

func newProcess(run *Run) *testProcess { return &testProcess{Observer: run.Observer()} }

// findingOfPart is the finding that a made-up request has for a part of its account.
var findingOfPart = map[bridge.Part]string{
	bridge.PartOwn:         semconv.FindingGPUBound,
	bridge.PartBehind:      semconv.FindingQueuedBehind,
	bridge.PartSync:        semconv.FindingSyncStall,
	bridge.PartCompilation: semconv.FindingCompilation,
	bridge.PartHost:        semconv.FindingHostBound,
}

func traceOf(request uint64) (trace [16]byte) {
	binary.BigEndian.PutUint64(trace[:], 0xabcdef<<40|request)
	trace[15] = 1
	return trace
}

// next returns the diagnosis of a whole further request.
func (p *testProcess) next(name string, account bridge.Account) *bridge.Diagnosis {
	p.requests++
	d := &bridge.Diagnosis{
		Request:  p.requests,
		Trace:    traceOf(p.requests),
		Name:     name,
		Start:    p.now,
		End:      p.now + account.Total(),
		First:    true,
		Last:     true,
		Account:  account,
		Launches: 10,
	}
	p.now = d.End
	for part, kind := range findingOfPart {
		if account[part] > 0 {
			d.Findings = append(d.Findings, bridge.Finding{Kind: kind, Lost: account[part]})
		}
	}
	return d
}

func (p *testProcess) serve(count int, name string, account bridge.Account) {
	for range count {
		p.Diagnosed(p.next(name, account))
	}
}

// explain ends the process, and explains its run.
func (p *testProcess) explain(t *testing.T) *Explanation {
	t.Helper()
	p.Closed()
	e, err := p.run.Explain()
	require.NoError(t, err)
	return e
}

// working returns the account of a request that has nothing but its own work, of so many milliseconds.
func working(own int64) bridge.Account { return bridge.Account{bridge.PartOwn: own * ms} }

// losing returns the account of a request that also loses some milliseconds in one part.
func losing(own int64, part bridge.Part, lost int64) bridge.Account {
	account := working(own)
	account[part] = lost * ms
	return account
}

func kindsOf(findings []Finding) []string {
	var kinds []string
	for _, f := range findings {
		kinds = append(kinds, f.Kind)
	}
	return kinds
}
