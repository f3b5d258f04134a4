// The fake CUPTI, with the driver calls of kernels.c added. A graph's nodes are launched one by one.

#include "../../../otelgpu/cupti/testdata/fake.c"

static bool recording;  // a stream is being captured into a graph
static uintptr_t nodes; // the launches so far in that capture

int cuCtxSetCurrent(void) { return 0; }
int cuModuleLoadData(void) { return 0; }
int cuModuleGetFunction(void) { return 0; }
int cuStreamCreate(void) { return 0; }
int cuStreamSynchronize(void) { return 0; }

int cuLaunchKernel(void) {
	if (!recording) return fake_launch("busy", 1);
	nodes++;
	return 0;
}

int cuStreamBeginCapture_v2(void) {
	recording = true;
	nodes = 0;
	return 0;
}

// A graph's handle is the number of its nodes.
int cuStreamEndCapture(void *stream, uintptr_t *graph) {
	(void)stream;
	recording = false;
	*graph = nodes;
	return 0;
}

int cuGraphInstantiateWithFlags(uintptr_t *executable, uintptr_t graph) {
	*executable = graph;
	return 0;
}

int cuGraphLaunch(uintptr_t graph) {
	for (uintptr_t node = 0; node < graph; node++) fake_launch("busy", 1);
	return 0;
}
