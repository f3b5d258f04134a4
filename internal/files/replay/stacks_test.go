package replay_test

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/otelgpu/opentelemetry-gpu/activity"
	"github.com/otelgpu/opentelemetry-gpu/bridge"
	"github.com/otelgpu/opentelemetry-gpu/internal/export"
	"github.com/otelgpu/opentelemetry-gpu/internal/files/replay"
	"github.com/otelgpu/opentelemetry-gpu/internal/testutil/publicdata"
)

// stackedWork gathers the records of all processes.
type stackedWork struct {
	bridge.NopObserver
	records []bridge.Record
}

func (w *stackedWork) Record(r *bridge.Record) { w.records = append(w.records, *r) }

func importWork(t *testing.T, path string) []bridge.Record {
	t.Helper()
	got := &stackedWork{}
	options := replay.Options{
		To:        export.Discard{},
		Warn:      func(err error) { t.Log(err) },
		Observers: []func() bridge.Observer{func() bridge.Observer { return got }},
	}
	in, err := replay.Open(t.Context(), []string{path}, nil, options)
	require.NoError(t, err)
	defer in.Close()
	_, err = in.Import(t.Context(), options)
	require.NoError(t, err)
	return got.records
}

// kinetoTrace builds the events of a trace.
type kinetoTrace struct{ events []string }

func (k *kinetoTrace) add(category, name string, thread, start, length int) {
	k.events = append(k.events, fmt.Sprintf(`{"ph":"X","cat":%q,"name":%q,"pid":9,"tid":%d,"ts":%d,"dur":%d}`,
		category, name, thread, start, length))
}

func (k *kinetoTrace) flow(phase string, thread, at int) {
	event := fmt.Sprintf(`{"ph":%q,"cat":"fwdbwd","id":4,"pid":9,"tid":%d,"ts":%d}`, phase, thread, at)
	k.events = append(k.events, event)
}

func (k *kinetoTrace) launch(kernel string, thread, at int) {
	rest := fmt.Sprintf(`"ts":%d,"dur":1,"args":{"correlation":%d}}`, at, at)
	k.events = append(k.events,
		fmt.Sprintf(`{"ph":"X","cat":"cuda_runtime","name":"cudaLaunchKernel","pid":9,"tid":%d,%s`, thread, rest),
		fmt.Sprintf(`{"ph":"X","cat":"kernel","name":%q,%s`, kernel, rest))
}

func (k *kinetoTrace) write(t *testing.T) string {
	path := filepath.Join(t.TempDir(), "trace.json")
	require.NoError(t, os.WriteFile(path, []byte(`{"traceEvents":[`+strings.Join(k.events, ",\n")+"]}"), 0o600))
	return path
}

func TestKinetoGivesFramesModulesAndOperatorsToBothPasses(t *testing.T) {
	var k kinetoTrace
	k.add("cpu_op", "aten::linear", 1, 130, 30)
	k.add("cpu_op", "aten::addmm", 1, 135, 20)
	k.flow("s", 1, 135)
	k.add("cpu_op", "autograd::engine::evaluate_function: AddmmBackward0", 2, 400, 90)
	k.add("cpu_op", "AddmmBackward0", 2, 405, 40)
	k.flow("f", 2, 405)
	k.add("cpu_op", "aten::mm", 2, 410, 20)
	k.add("cpu_op", "aten::sum", 2, 460, 20)
	k.add("python_function", "/home/ann/train.py(8): <module>", 1, 100, 900)
	k.add("python_function", "nn.Module: Block_1", 1, 110, 90)
	k.add("python_function", "nn.Module: Linear_3", 1, 115, 70)
	k.add("python_function", "torch/nn/modules/linear.py(130): forward", 1, 120, 60)
	k.add("python_function", "<built-in function linear>", 1, 125, 50)
	k.launch("forward", 1, 140)
	k.launch("outside the model", 1, 300)
	k.launch("backward", 2, 415)
	k.launch("reduction", 2, 465)
	k.launch("another thread", 3, 150)

	stacks := map[string]*bridge.Stack{}
	for _, r := range importWork(t, k.write(t)) {
		stacks[r.Name] = r.Stack
	}
	frames := []*activity.Frame{
		{Function: "<module>", File: "train.py", Line: 8},
		{Function: "forward", File: "torch/nn/modules/linear.py", Line: 130, Library: true},
	}
	want := bridge.Stack{Frames: frames, Own: frames[0], Layer: "Block_*.Linear_*", ExactLayer: "Block_1.Linear_3"}
	for kernel, operator := range map[string]string{
		"forward": "aten::addmm", "backward": "aten::mm", "reduction": "aten::sum",
	} {
		want.Operator = operator
		want.Backward = kernel != "forward"
		assert.Equal(t, &want, stacks[kernel], kernel)
	}
	assert.Equal(t, &bridge.Stack{Frames: frames[:1], Own: frames[0]}, stacks["outside the model"])
	assert.Nil(t, stacks["another thread"])
}

func TestATraceMayHaveMoreStacksThanIDs(t *testing.T) {
	var k kinetoTrace
	for i := 1; i <= activity.MaxStackID+3000; i++ {
		k.add("python_function", fmt.Sprintf("a.py(%d): f", i), 1, 10*i, 5)
		k.launch("k", 1, 10*i+2)
	}
	records := importWork(t, k.write(t))
	require.Len(t, records, activity.MaxStackID+3000)
	for _, r := range records {
		require.EqualValues(t, r.Correlation/10, r.Stack.Own.Line)
	}
}

func TestEachKernelOfAPublicTraceHasItsLayer(t *testing.T) {
	for _, name := range []string{"nv_h100_kineto_bert.json.gz", "amd_mi300x_kineto_bert.json.gz"} {
		for _, r := range importWork(t, publicdata.Path(t, name)) {
			require.NotNil(t, r.Stack, name)
			assert.True(t, strings.HasPrefix(r.Stack.Layer, "BertLMHeadModel_*"), r.Stack.Layer)
			assert.True(t, strings.HasPrefix(r.Stack.Operator, "aten::"), r.Stack.Operator)
			if strings.Contains(r.Name, "layer_norm") {
				assert.True(t, strings.HasSuffix(r.Stack.Layer, ".LayerNorm_*"), r.Stack.Layer)
			}
		}
	}
}
