package main

import (
	"bytes"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/text/encoding/unicode"

	"github.com/otelgpu/opentelemetry-gpu/internal/testutil/receiver"
	"github.com/otelgpu/opentelemetry-gpu/semconv"
)

// A made-up step: a kernel under two operators, an idle operator, and a backward
// pass whose kernel seems to start before its launch.
const (
	stepEvents = `
{"ph":"X","cat":"user_annotation","name":"ProfilerStep#3","pid":9,"tid":9,"ts":1419247332000.001,"dur":500},
{"ph":"X","cat":"cpu_op","name":"aten::linear","pid":9,"tid":9,"ts":1419247332010,"dur":50},
{"ph":"X","cat":"cpu_op","name":"aten::addmm","pid":9,"tid":9,"ts":1419247332020,"dur":30},
{"ph":"X","cat":"cpu_op","name":"aten::view","pid":9,"tid":9,"ts":1419247332070,"dur":2},
{"ph":"X","cat":"cpu_op","name":"autograd::engine::evaluate_function: MulBackward0",` +
		`"pid":9,"tid":10,"ts":1419247332100,"dur":50},
{"ph":"X","cat":"kernel","name":"gemm","pid":0,"tid":7,"ts":1419247332040.123,"dur":3.137,"args":{"correlation":5}},
{"ph":"X","cat":"cuda_runtime","name":"cudaLaunchKernel","pid":9,"tid":9,"ts":1419247332030,` +
		`"dur":5,"args":{"correlation":5}},
{"ph":"X","cat":"kernel","name":"mul","pid":0,"tid":7,"ts":1419247332109.999,"dur":1.001,"args":{"correlation":6}},
{"ph":"X","cat":"cuda_runtime","name":"cudaLaunchKernel","pid":9,"tid":10,"ts":1419247332110,` +
		`"dur":5,"args":{"correlation":6}}`
	stepTrace = `{"traceEvents":[` + stepEvents + "\n" + `],"baseTimeNanoseconds":1751410836000000000}`

	stepTop = "ProfilerStep#3(aten::linear(aten::addmm(gpu(gemm))) " +
		"autograd::engine::evaluate_function: MulBackward0(gpu(mul)))"

	kernelTable = "Kind,Agent_Id,Queue_Id,Kernel_Name,Correlation_Id,Start_Timestamp,End_Timestamp\n" +
		"KERNEL_DISPATCH,1,1,copy,1,5000000000,5000000777\n"
)

func TestAStepReadsAsAnnotationOperatorSummaryAndKernel(t *testing.T) {
	path := write(t, t.TempDir(), "step", stepTrace)
	for detail, want := range map[string]string{
		"top":     stepTop,
		"all":     strings.Replace(stepTop, " autograd", " aten::view autograd", 1),
		"summary": "ProfilerStep#3(gpu gpu)",
	} {
		store, stderr := replayed(t, path, "--detail", detail)
		assert.Equal(t, want, outline(roots(store)), detail)
		assert.NotContains(t, stderr, "warning", detail)
	}
	store, _ := replayed(t, path)
	const at = 1751410836000000000 + 1419247332000000
	for name, want := range map[string][2]int64{
		"ProfilerStep#3": {at + 1, at + 500001},
		"gemm":           {at + 40123, at + 43260},
		"mul":            {at + 109999, at + 111000},
	} {
		span := named(store, name)[0]
		assert.Equal(t, want, [2]int64{span.Start.UnixNano(), span.End.UnixNano()}, name)
		assert.GreaterOrEqual(t, span.Int(semconv.LaunchWait), int64(0), name)
	}
	summaries := named(store, "gpu")
	assert.Nil(t, summaries[0].Attributes[semconv.Inferred])
	assert.Equal(t, true, summaries[1].Attributes[semconv.Inferred])
	assert.EqualValues(t, 2, store.Total("gpu.operation.activities", semconv.Operation.String("ProfilerStep")))
}

func TestATraceReadsTheSameHoweverItWasSaved(t *testing.T) {
	wide, _ := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(stepTrace)
	for form, content := range map[string]string{
		"gzip":          zipped(stepTrace),
		"mark":          "\ufeff" + stepTrace,
		"UTF-16":        zipped(wide),
		"CRLF":          strings.ReplaceAll("\n"+stepTrace+"\n\n", "\n", "\r\n"),
		"array":         "[" + stepEvents + "]",
		"open array":    "[" + stepEvents + ",\n",
		"long metadata": `{"about":"` + strings.Repeat("x", 100<<10) + `",` + stepTrace[1:],
	} {
		store, stderr := replayed(t, write(t, t.TempDir(), "trace.csv", content), "--now")
		assert.Equal(t, stepTop, outline(roots(store)), form)
		assert.NotContains(t, stderr, "warning", form)
	}

	var out bytes.Buffer
	root := newRootCommand(nil)
	root.SetArgs([]string{"replay", "-", "--output", "-"})
	root.SetIn(strings.NewReader(zipped(stepTrace)))
	root.SetOut(&out)
	store := &receiver.Store{}
	require.NoError(t, root.ExecuteContext(t.Context()))
	require.NoError(t, store.AddLines(out.Bytes()))
	assert.Equal(t, stepTop, outline(roots(store)), "from a pipe")
}

func TestAFolderIsOneRunOfWhateverItHolds(t *testing.T) {
	folder := t.TempDir()
	first := write(t, folder, "rank0.json", `{"distributedInfo":{"rank":0},`+stepTrace[1:])
	write(t, folder, "node/rank1.json.gz", zipped(`{"distributedInfo":{"rank":1},`+stepTrace[1:]))
	write(t, folder, "node/1_kernel_trace.csv", kernelTable)
	write(t, folder, "notes.txt", "run 7")
	write(t, folder, "config.json", `{"lr": 0.1,}`)
	copied := write(t, t.TempDir(), "run.otelgpu", read(t, example))
	store, stderr := replayed(t, folder, first, copied, filepath.Dir(copied), "--now")
	instances := map[any]bool{}
	for _, span := range named(store, "gemm") {
		instances[span.Resource["service.instance.id"]] = true
	}
	assert.EqualValues(t, 2+2+1+exampleRecords, summarised(store))
	assert.Len(t, instances, 2)
	assert.Equal(t, 1, strings.Count(stderr, "warning"), stderr)
	assert.Contains(t, stderr, "config.json, "+filepath.Join(folder, "notes.txt"))
}

func TestNowMovesImportsWithAClockOrWithout(t *testing.T) {
	step := write(t, t.TempDir(), "step", stepTrace)
	table := write(t, t.TempDir(), "table", kernelTable)
	store, stderr := replayed(t, table)
	assert.Contains(t, stderr, "--now")
	assert.Equal(t, int64(5e9), named(store, "copy")[0].Start.UnixNano())

	before := time.Now()
	store, stderr = replayed(t, step, table, "--now")
	root := named(store, "ProfilerStep#3")[0]
	kernel := named(store, "copy")[0]
	assert.WithinDuration(t, before, root.End, time.Hour)
	assert.Zero(t, kernel.End.Sub(root.End))
	assert.Equal(t, 777*time.Nanosecond, kernel.End.Sub(kernel.Start))
	assert.Equal(t, 40122*time.Nanosecond, named(store, "gemm")[0].Start.Sub(root.Start))
	assert.NotContains(t, stderr, "warning")
}

func TestWhatATraceLacksIsSaid(t *testing.T) {
	long := zipped(`{"traceEvents":[` + stepEvents + strings.Repeat(`,{"ph":"i"}`, 1e5) + "]}")
	for _, c := range []struct {
		content, warning string
		records          int64
	}{
		{
			stepTrace[:strings.Index(stepTrace, `"mul"`)],
			"trace: line 9, byte 808, at /traceEvents/7/name: the file is cut off in 1 event, which is left out", 1,
		},
		{"[" + stepEvents[:len(stepEvents)-3], "cut off", 2},
		{long[:len(long)-100], "cut off", 2},
		{`{"traceEvents":[]}`, "trace holds no GPU work", 0},
		{strings.ReplaceAll(stepTrace, `"kernel"`, `"gpu_user_annotation"`), "trace holds no GPU work", 0},
		{strings.Replace(stepTrace, `"kernel"`, `"gpu_held"`, 1), "1 runs of light mode are left out", 1},
		{strings.Replace(stepTrace, "1419247332040.123", "0", 1), "1 records were dropped (invalid)", 1},
		{
			strings.Replace(stepTrace, "3.137", "inf", 1),
			"1 left out, 0 repaired; the first fault is at line 7, byte 616", 1,
		},
		{strings.Replace(stepTrace, "3.137", "1600000", 1), "the longest is gemm with 1.6s", 2},
		{strings.Replace(stepTrace, "3.137", "-3", 1), "1 records were dropped (invalid)", 1},
	} {
		store, stderr := replayed(t, write(t, t.TempDir(), "trace", c.content))
		assert.Equal(t, c.records, summarised(store), c.warning)
		assert.Contains(t, stderr, c.warning)
		kept := store.Total("otelgpu.records.seen") - store.Total("otelgpu.records.dropped")
		assert.Equal(t, float64(c.records), kept, c.warning)
	}
}

func TestAFileThatCannotBeImportedIsNamedAndNothingIsWritten(t *testing.T) {
	folder := t.TempDir()
	good := write(t, folder, "good", stepTrace)
	kept := write(t, folder, "kept", "earlier output")
	damaged := []byte(zipped(stepTrace))
	damaged[len(damaged)-6]++
	for want, content := range map[string]string{
		"Perfetto":                   "\n\x12\x08\x00\x50\x01",
		"Nsight Systems":             "NVIDIA Tegra Profiler Report 2025",
		"zip archive":                "PK\x03\x04",
		"OTLP JSON":                  `{"resourceSpans":[]}`,
		"is empty":                   "\n",
		"invalid checksum":           string(damaged),
		"begins with `time,value`":   "time,value\n1,2\n",
		`no "traceEvents"`:           `{"events":[]}`,
		`has no "ph"`:                `[{"a":1}]`,
		"replay the run's recording": strings.ReplaceAll(stepTrace, `"kernel"`, `"gpu_held"`),
		"more follows":               stepTrace + stepTrace,
		"limit of 100 levels":        `{"traceEvents":[{"x":` + strings.Repeat("[", 1e6),
		`/traceEvents/5: dur: "3,1"`: strings.Replace(stepTrace, "3.137", `"3,1"`, 1),
	} {
		bad := write(t, folder, "bad", content)
		err := errorOf(t, "replay", good, bad, "--output", kept)
		require.ErrorContains(t, err, want)
		assert.True(t, strings.HasPrefix(err.Error(), bad+": "), "%v does not name the file", err)
	}
	assert.ErrorContains(t, errorOf(t, "replay", good, "--output", good), "would overwrite")
	redirected, _ := os.Open(good)
	defer redirected.Close()
	root := newRootCommand(nil)
	root.SetArgs([]string{"replay", "-", "--output", good})
	root.SetIn(redirected)
	assert.Error(t, root.ExecuteContext(t.Context()), "standard input was taken for the output")
	assert.Equal(t, "earlier output", read(t, kept))
	assert.Equal(t, stepTrace, read(t, good))
}

func TestALongStepKeepsToOneTraceAndItsHeaviestOperators(t *testing.T) {
	var events strings.Builder
	event := func(category, name string, start, length, correlation int) {
		fmt.Fprintf(&events,
			`{"ph":"X","cat":%q,"name":%q,"pid":1,"tid":1,"ts":%d,"dur":%d,"args":{"correlation":%d}},`,
			category, name, start, length, correlation)
	}
	const (
		operators = 1000
		each      = 3000 // microseconds from one operator to the next
	)
	event("user_annotation", "step", 0, operators*each, 0)
	event("user_annotation", "optimizer", (operators-10)*each, 10*each, 0)
	for i := range operators {
		event("cpu_op", fmt.Sprint("outer", i), i*each, 100, 0)
		event("cpu_op", "inner", i*each+1, 50, 0)
		event("cuda_runtime", "cudaGraphLaunch", i*each+2, 10, i+1)
		for node := range 3 {
			event("kernel", fmt.Sprint("node", node), i*each+20+node*1000, 1+i, i+1)
		}
	}
	store, _ := replayed(t, write(t, t.TempDir(), "step", "["+events.String()))
	spans, records := byType(store)
	assert.Equal(t, 1, len(roots(store)))
	assert.LessOrEqual(t, len(store.Spans()), 1000)
	assert.GreaterOrEqual(t, spans["range"], 150)
	assert.EqualValues(t, 3*operators, records["summary"])
	assert.Len(t, named(store, "optimizer"), 1)
	assert.Len(t, named(store, "outer900"), 1)
	assert.Empty(t, named(store, "outer1"))
	assert.Empty(t, named(store, "inner"))
}

func TestALongJobGoesOnInTracesThatLinkBack(t *testing.T) {
	events := `[{"ph":"X","cat":"user_annotation","name":"job","ts":1,"dur":1e8},`
	for i := 1; i <= 20; i++ {
		events += fmt.Sprintf(`{"ph":"X","cat":"user_annotation","name":"step","ts":%de6,"dur":9},
{"ph":"X","cat":"cpu_op","name":"op","ts":%[1]de6,"dur":5},
{"ph":"X","cat":"cuda_runtime","ts":%[1]de6,"dur":1,"args":{"correlation":%[1]d}},
{"ph":"X","cat":"kernel","name":"k","ts":%[1]de6,"dur":1,"args":{"correlation":%[1]d}},`, 2*i)
	}
	store, _ := replayed(t, write(t, t.TempDir(), "job", events), "--spans-per-trace=60")
	all := roots(store)
	last := all[len(all)-1:]
	assert.Len(t, named(store, "step"), 20)
	assert.Equal(t, "step(op(gpu(k)))", outline(last))
	assert.Equal(t, all[0].ID, last[0].LinkedSpan)
}
