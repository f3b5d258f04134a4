// The fake CUPTI, with the driver calls of kernels.c added. A graph's nodes are launched one by one.

#include "../../../otelgpu/cupti/testdata/fake.c"

static bool recording;
static uintptr_t nodes;

int cuDevicePrimaryCtxRetain(void) { return 0; }
int cuCtxSetCurrent(void) { return 0; }
int cuModuleLoadData(void) { return 0; }
int cuModuleGetFunction(void) { return 0; }
int cuStreamCreate(void) { return 0; }
int cuStreamSynchronize(void) { return 0; }
int cuMemGetInfo_v2(size_t *available, size_t *total) { return *available = 1 << 20, *total = 3 << 20, 0; }
int cuLaunchKernel(void) { return recording ? nodes++, 0 : fake_launch("busy", 1); }
int cuStreamBeginCapture_v2(void) { return recording = true, nodes = 0, 0; }
int cuStreamEndCapture(void *stream, uintptr_t *graph) { return (void)stream, recording = false, *graph = nodes, 0; }
int cuGraphInstantiateWithFlags(uintptr_t *executable, uintptr_t graph) { return *executable = graph, 0; }

int cuGraphLaunch(uintptr_t graph) {
	while (graph--) fake_launch("busy", 1);
	return 0;
}
