package nsys

import (
	"strings"

	"github.com/otelgpu/opentelemetry-gpu/activity"
	"github.com/otelgpu/opentelemetry-gpu/internal/base/apiname"
	"github.com/otelgpu/opentelemetry-gpu/internal/files/tracefile"
	"github.com/otelgpu/opentelemetry-gpu/internal/gpu/nvidia/cuda"
)

// backtraceClass marks a row that repeats a call, with the time that Nsight took for the call's backtrace.
const backtraceClass = 67

// loads has the values of ENUM_CUPTI_OVERHEAD_TYPE for which the driver, and not the profiler, held the thread.
var loads = map[int64]string{
	2: "JIT Compilation",
	6: "Runtime Triggered Module Loading",
	7: "Lazy Function Loading",
}

func (e *export) readCalls(nccl *ncclTrace) {
	e.readAPICalls(nccl)
	e.readLoads("CUPTI_ACTIVITY_KIND_OVERHEAD")
	e.readLoads("PROFILER_OVERHEAD")
}

// readAPICalls reads the calls of both CUDA's runtime and its driver, which share a table.
func (e *export) readAPICalls(nccl *ncclTrace) {
	t := e.db.Table("CUPTI_ACTIVITY_KIND_RUNTIME")
	period := periodOf(t)
	globalID := t.Need("globalTid")
	correlation := t.Need("correlationId")
	name := t.Find("nameId")
	class := t.Find("eventClass")
	result := t.Find("returnValue")
	var functions apiname.Cache
	for t.Next() {
		start, end, known := e.times(period)
		if !known || class.Int() == backtraceClass {
			continue
		}
		call := tracefile.Call{
			Name:        e.strings.Of(name),
			Thread:      threadOf(globalID.Uint()),
			Correlation: correlation.Uint(),
			Start:       start,
			End:         end,
		}
		nccl.addCall(call.Name, globalID.Uint(), start, call.Correlation)
		call.Error = cuda.ErrorName(result.Uint32(), strings.HasPrefix(call.Name, "cuda"))
		call.Classify(&functions)
		e.db.Fail(e.sink.Call(e.process(globalID.Uint()).id, call))
	}
}

func (e *export) readLoads(table string) {
	t := e.db.Table(table)
	period := periodOf(t)
	globalID := t.Find("globalTid")
	kind := t.Find("overheadType")
	for t.Next() {
		name := loads[kind.Int()]
		p := e.knownProcess(globalID.Uint())
		if name == "" || p == nil {
			continue
		}
		start, end, known := e.times(period)
		if known {
			thread := threadOf(globalID.Uint())
			call := tracefile.Call{Kind: activity.CallLoad, Name: name, Thread: thread, Start: start, End: end}
			e.db.Fail(e.sink.Call(p.id, call))
		}
	}
}
