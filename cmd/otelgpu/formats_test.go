package main

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
)

const onnxProfile = `[{"cat":"Kernel","pid":-1,"tid":-1,"dur":3,"ts":3,"ph":"X",` +
	`"name":"MemcpyDeviceToHost","args":{"stream":"7"}},
{"cat":"Session","pid":5,"tid":5,"dur":9,"ts":1,"ph":"X","name":"model_run"}]`

func TestAFormatThatIsNotReadIsNamed(t *testing.T) {
	step := `{"ph":"X","cat":"user_annotation","name":"step","pid":1,"tid":1,"ts":1,"dur":9}`
	kineto := func(event string) string { return traceOf(`"schemaVersion":1,`, []string{step, event}) }
	for _, c := range []struct{ want, content string }{
		{"XLA", `{"traceEvents":[{"ph":"M","pid":1,"name":"process_name","args":{"name":"/device:GPU:0"}},` +
			`{"ph":"X","name":"fusion","ts":1,"dur":2},{}]}`},
		{"XLA", "\n\x80\x01\x12\x0d/device:GPU:0"},
		{"ONNX Runtime", onnxProfile},
		{"ONNX Runtime", `[{"cat":"Kernel","dur":3,"ts":3,"ph":"X","name":"add","args":{"grid_x":"4"}}]`},
		{"ONNX Runtime", `[{"cat":"Node","dur":3,"ts":3,"ph":"X","name":"Add_0_kernel_time"}]`},
		{"MTIA", kineto(`{"ph":"X","cat":"mtia_ccp_events","name":"job","ts":2,"dur":1}`)},
		{"Gaudi", kineto(`{"ph":"X","cat":"hpu_op","name":"job","ts":2,"dur":1}`)},
		{"Ascend", kineto(`{"ph":"M","name":"process_name","args":{"name":"Ascend Hardware"}}`)},
		{"PrivateUse1", kineto(`{"ph":"X","cat":"privateuse1_runtime","name":"launch","ts":2,"dur":1}`)},
		{"legacy autograd profiler", `[{"name":"add","ph":"X","ts":1,"dur":2,"tid":1,"pid":"CPU functions"}]`},
		{"rocprof v1", `{"traceEvents":[{},{"args":{"name":"CPU HIP API"},"ph":"M","pid":2,"name":"process_name"}]}`},
		{"a Chrome trace", `{"traceEvents":[{"ph":"X","cat":"v8","name":"gc","ts":1,"dur":2}]}`},
		{"Nsight Systems", "Start (ns),Duration (ns),CorrId,GrdX,Name\n1,2,3,4,k\n"},
		{"Nsight Systems", "Generating SQLite file\n\"Time (%)\";\"Total Time (us)\";Instances;Name\n"},
		{"Nsight Compute", `"ID","Process ID","Kernel Name","Section Name","Metric Name","Metric Value"` + "\n"},
		{"nvprof", "==12== NVPROF is profiling process 12\n"},
		{".nsys-rep", "NVIDIA Tegra Profiler Report 2025"},
		{"Perfetto", "\n\x04\x08\x02\x50\x01"},
	} {
		path := write(t, t.TempDir(), "file", zipped(c.content))
		assert.ErrorContains(t, errorOf(t, "replay", "--report", path), c.want)
	}
}

func TestAKinetoTraceOfTheCPUAloneHasNoGPUWork(t *testing.T) {
	for _, content := range []string{
		`{"schemaVersion":1,"traceEvents":[{"ph":"X","cat":"Trace",` +
			`"name":"PyTorch Profiler (0)","pid":"Spans","ts":1,"dur":9}]}`,
		`[{"ph":"X","cat":"cpu_op","name":"aten::add","ts":1,"dur":9}]`,
		`[{"ph":"X","cat":"python_function","name":"train.py(1): step","ts":1,"dur":9}]`,
	} {
		_, stderr := replayed(t, write(t, t.TempDir(), "trace", content))
		assert.Contains(t, stderr, "holds no GPU work", content)
	}
}

func TestARefusedFileInAFolderIsNamedAndAddsNothing(t *testing.T) {
	folder := t.TempDir()
	write(t, folder, "a.json", onnxProfile)
	write(t, folder, "b.json", stepTrace)
	store, stderr := replayed(t, folder)
	assert.Equal(t, stepTop, outline(roots(store)))
	assert.Contains(t, stderr, "a.json (an ONNX Runtime profile)")
	assert.Equal(t, 1, strings.Count(stderr, "warning"), stderr)
}
