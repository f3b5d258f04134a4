package report

import (
	"fmt"
	"io"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.opentelemetry.io/otel/attribute"

	"github.com/otelgpu/opentelemetry-gpu/activity"
	"github.com/otelgpu/opentelemetry-gpu/bridge"
	"github.com/otelgpu/opentelemetry-gpu/internal/base/kernelname"
	"github.com/otelgpu/opentelemetry-gpu/semconv"
)

// kernelIn returns the record of a kernel that was launched in a scope.
func kernelIn(operation, name string, nanoseconds int64) *bridge.Record {
	return &bridge.Record{
		Record: activity.Record{Kind: activity.Kernel, Start: 100, End: 100 + nanoseconds},
		Names:  &kernelname.Name{Short: name},
		Owner:  bridge.Owner{Scope: 1, Operation: operation},
	}
}

func addKernel(r *Report, operation, name string, nanoseconds int64) {
	r.Observer().Record(kernelIn(operation, name, nanoseconds))
}

func measure(r *Report, metric *semconv.Metric, value float64, attributes ...attribute.KeyValue) {
	r.Observer().Measure(bridge.Measurement{Metric: metric, Value: value, Attributes: attribute.NewSet(attributes...)})
}

func kernelCounter(name string) *semconv.Metric {
	return &semconv.Metric{Name: semconv.KernelCounterPrefix + name, Instrument: semconv.Counter}
}

func printed(t *testing.T, r *Report) string {
	t.Helper()
	var out strings.Builder
	require.NoError(t, r.Print(&out))
	return out.String()
}

// addEverything gives a report something for each of its parts.
func addEverything(r *Report) {
	addKernel(r, "predict", "gemm", 3000)
	addKernel(r, "predict", "gemm", 2000)
	addKernel(r, "predict", "relu", 500)
	addKernel(r, "", "fill", 500)
	graph := kernelIn("", "graph", 4000)
	graph.Kind = activity.Graph
	graph.Owner = bridge.Owner{}
	r.Observer().Record(graph)

	predict := semconv.Operation.String("predict")
	measure(r, semconv.MetricCostTime, 5e-6, predict)
	measure(r, semconv.MetricCostEnergy, 1.5, predict)
	measure(r, semconv.MetricOperationBoundTime, 1e-6, predict, semconv.Bound.String("compute"))
	measure(r, semconv.MetricOperationBoundTime, 3e-6, predict, semconv.Bound.String("memory"))
	measure(r, semconv.MetricCostTime, 3e-6, semconv.CostRemainder.String("unscoped"))
	measure(r, semconv.MetricCostTime, 2e-6)
	measure(r, semconv.MetricBusyTime, 9e-6)
	measure(r, semconv.MetricCaptureTime, 1, semconv.CaptureState.String("on"))
	measure(r, semconv.MetricCaptureTime, 3, semconv.CaptureState.String("off"))
	measure(r, semconv.MetricRecordsCorrected, 2)
	measure(r, semconv.MetricCorrectionTime, 6e-6)
	measure(r, semconv.MetricRecordsDropped, 7, semconv.Reason.String("b"))
	measure(r, semconv.MetricRecordsDropped, 6, semconv.Reason.String("a"))
	measure(r, semconv.MetricRecordsUnattributed, 5, semconv.Reason.String("c"))
	measure(r, semconv.MetricScopesSkipped, 4, semconv.Reason.String("d"))
	measure(r, semconv.MetricScopesFolded, 3, semconv.Reason.String("e"))
	measure(r, semconv.MetricCaptureInterruptions, 1, semconv.Reason.String(semconv.ReasonReaderRestart))
	measure(r, kernelCounter("waves"), 64)
}

func TestAReportWithEveryPart(t *testing.T) {
	var r Report
	addEverything(&r)
	assert.Equal(t, `               TOTAL  COUNTER
                  64  waves

  GPU TIME   SHARE     COUNT      MEAN  OPERATION, AND ITS TOP KERNELS
    5.5 µs   55.0%         3    1.8 µs  predict
    5.0 µs   50.0%         2    2.5 µs    gemm
    500 ns    5.0%         1    500 ns    relu
    4.0 µs   40.0%         1    4.0 µs  (outside any scope)
    4.0 µs   40.0%         1    4.0 µs    graph
    500 ns    5.0%         1    500 ns  `+semconv.UnnamedOperation+`
    500 ns    5.0%         1    500 ns    fill

BUSY SHARE  ESTIMATED ENERGY  OPERATION, AND WHAT LIMITED IT
    5.0 µs           1.500 J  predict: memory-bound for 3.0 µs, compute-bound for 1.0 µs
    3.0 µs                 -  (outside any scope)
    2.0 µs                 -  (others)

5 records took 10.0 µs of device time. Less their overlaps, that is 9.0 µs busy.
Capture was on for 25.0% of the time; the figures cover that part alone.
40.0% of the device time is inside 1 graph launches. To see their kernels, capture with
OTELGPU_GRAPH_NODES=true or otelgpu.WithGraphNodes(true).
2 records seemed to start before their launch, and were moved by 3.0 µs on average.
Records dropped: 6 (a), 7 (b); more records may be missing.
Records with no scope: 5 (c).
Scopes skipped: 4 (d).
Ranges, samples and batches folded into their parents: 3 (e).
Capture was interrupted: 1 (reader_restart).
  reader_restart: an earlier reader ended, and what it had read is not in this report.
`, printed(t, &r))
}

func TestAnEmptyReportPointsToTheDoctor(t *testing.T) {
	const want = "No GPU work was captured. If there was some, otelgpu doctor may say why.\nRecords dropped: none.\n"
	assert.Equal(t, want, printed(t, &Report{}))
}

func TestCountersAloneAreWork(t *testing.T) {
	var r Report
	measure(&r, kernelCounter("waves"), 1)
	assert.NotContains(t, printed(t, &r), "No GPU work")
}

func TestOnlySummableCountersAreListed(t *testing.T) {
	var r Report
	rate := kernelCounter("hit_rate")
	rate.Instrument = semconv.Histogram
	measure(&r, rate, 50)
	assert.NotContains(t, printed(t, &r), "hit_rate")
}

func TestCostsAreListedOnlyWithReadings(t *testing.T) {
	var r Report
	addKernel(&r, "predict", "gemm", 1000)
	measure(&r, semconv.MetricCostTime, 1e-6, semconv.Operation.String("predict"))
	assert.NotContains(t, printed(t, &r), "BUSY SHARE")
}

func TestAnInflatedCostSaysSo(t *testing.T) {
	var r, merged Report
	addKernel(&r, "predict", "gemm", 1000)
	assert.NotContains(t, printed(t, &r), "inflated")
	measure(&r, semconv.MetricCostInflatedTime, 1.5)
	merged.Merge(&r)
	assert.Contains(t, printed(t, &merged), "1.50 s of the cost is inflated")
}

func TestMergingEqualsCountingTogether(t *testing.T) {
	var part, merged, together Report
	addEverything(&part)
	addLightProcess(&part)
	addOverhead(&part, 1, 2)
	spendTimeOff(part.Observer(), cuptiVendor)
	part.MarkIncomplete()
	before := printed(t, &part)
	for range 2 {
		merged.Merge(&part)
		addEverything(&together)
		addLightProcess(&together)
		addOverhead(&together, 1, 2)
		spendTimeOff(together.Observer(), cuptiVendor)
	}
	together.MarkIncomplete()
	assert.Equal(t, together, merged)
	assert.Equal(t, before, printed(t, &part), "the merged report shares nothing with its part")
}

func TestNoneIsSaidOnlyWhenItIsKnown(t *testing.T) {
	const unknown = "Records dropped: an unknown number; records may be missing."
	for reason, want := range map[string]string{
		semconv.ReasonNotProfiled: "Records dropped: none.",
		semconv.ReasonUnflushed:   unknown,
	} {
		var r Report
		measure(&r, semconv.MetricCaptureInterruptions, 1, semconv.Reason.String(reason))
		assert.Contains(t, printed(t, &r), want, reason)
	}

	var incomplete Report
	incomplete.MarkIncomplete()
	assert.Contains(t, printed(t, &incomplete), unknown)
}

func TestRemaindersMakeTheLinesAddUp(t *testing.T) {
	var r Report
	for i := range shownActivities + 2 {
		addKernel(&r, "long", fmt.Sprint("kernel", i), 100)
	}
	for i := range shownOperations + 2 {
		addKernel(&r, fmt.Sprint("short", i), "k", 10)
	}
	text := printed(t, &r)
	assert.Contains(t, text, "    200 ns   21.7%         2    100 ns    (others)\n")
	assert.Contains(t, text, "     30 ns    3.3%         3     10 ns  (others)\n")
}

func TestARenamedOperationJoinsItsPattern(t *testing.T) {
	var r, want Report
	for _, name := range []string{"step 1", "step 2"} {
		addKernel(&r, name, "k", 100)
		r.Observer().RenameOperation(name, "step *")
		addKernel(&want, "step *", "k", 100)
	}
	r.Observer().RenameOperation("never seen", "step *")
	assert.Equal(t, want, r)
}

func TestMemoryIsBoundedAndTotalsStayExact(t *testing.T) {
	const records = maxActivities + 100
	var r Report
	for i := range records {
		addKernel(&r, fmt.Sprint("operation", i), fmt.Sprint("kernel", i), 1)
	}
	for i := range 2 * maxOperations {
		measure(&r, semconv.MetricCostEnergy, 1, semconv.Operation.String(fmt.Sprint(i)))
		measure(&r, semconv.MetricRecordsDropped, 1, semconv.Reason.String(fmt.Sprint(i)))
		measure(&r, kernelCounter(fmt.Sprint(i)), 1)
	}

	assert.Len(t, r.operations.byLabel, maxOperations+1)
	assert.Equal(t, maxActivities, r.operations.activities)
	assert.EqualValues(t, records-maxOperations, r.operations.byLabel[othersLabel].count)
	assert.Len(t, r.costs, maxOperations+1)
	assert.EqualValues(t, maxOperations, r.costs[othersLabel].joules)
	assert.Len(t, r.dropped, maxTallyKeys+1)
	assert.EqualValues(t, 2*maxOperations-maxTallyKeys, r.dropped[otherKey])
	assert.Contains(t, printed(t, &r), "(others are in the metrics)")
}

func TestTheProgramsTextCannotControlTheTerminal(t *testing.T) {
	const escape = "\x1b[2J"
	var r Report
	addKernel(&r, "operation"+escape, "kernel"+escape, 1)
	measure(&r, semconv.MetricCostEnergy, 1, semconv.Operation.String("operation"+escape))
	measure(&r, semconv.MetricRecordsDropped, 1, semconv.Reason.String(escape))
	measure(&r, kernelCounter("counter"+escape), 1)
	assert.NotContains(t, printed(t, &r), "\x1b")
}

func TestAKnownKernelAllocatesNothing(t *testing.T) {
	observer := new(Report).Observer()
	record := kernelIn("predict", "gemm", 1)
	assert.Zero(t, testing.AllocsPerRun(100, func() { observer.Record(record) }))
}

func TestAFailedWriteIsAnError(t *testing.T) {
	reader, writer := io.Pipe()
	require.NoError(t, reader.Close())
	assert.ErrorIs(t, new(Report).Print(writer), io.ErrClosedPipe)
}
