// Makes each kind of call that can stall a GPU, in an NVTX range that is named after it.

#include <cuda.h>
#include <cuda_runtime.h>
#include <nvtx3/nvToolsExt.h>
#include <stdio.h>
#include <stdlib.h>

enum { BYTES = 64 << 20, LAUNCHES_THAT_FILL_THE_QUEUE = 20000 };

static const char ptx[] = ".version 7.0\n.target sm_75\n.address_size 64\n.visible .entry nothing() { ret; }\n";

__global__ void empty(long long) {}

__global__ void spin(long long cycles) {
	long long start = clock64();
	while (clock64() - start < cycles) {}
}

static void check(int result) {
	if (!result) return;
	fprintf(stderr, "a call failed with %d\n", result);
	exit(1);
}

static void launch(void (*kernel)(long long), cudaStream_t stream) {
	long long cycles = 100 * 1000 * 1000; // about 50 ms
	void *arguments[] = {&cycles};
	check(cudaLaunchKernel((const void *)kernel, dim3(1), dim3(1), arguments, 0, stream));
}

static void next_range(const char *name) {
	nvtxRangePop();
	nvtxRangePushA(name);
}

int main() {
	cudaStream_t stream;
	check(cudaStreamCreate(&stream));

	nvtxRangePushA("first launch");
	launch(spin, stream);
	next_range("wait");
	check(cudaStreamSynchronize(stream));

	next_range("allocate");
	void *device;
	void *pinned;
	check(cudaMalloc(&device, BYTES));
	check(cudaMallocHost(&pinned, BYTES));

	next_range("out of memory");
	void *huge;
	check(cudaMalloc(&huge, (size_t)1 << 44) != cudaErrorMemoryAllocation);
	cudaGetLastError();

	next_range("copy");
	void *pageable = calloc(1, BYTES);
	check(cudaMemcpyAsync(device, pageable, BYTES, cudaMemcpyHostToDevice, stream));
	check(cudaMemcpyAsync(pinned, device, BYTES, cudaMemcpyDeviceToHost, stream));

	next_range("driver");
	CUmodule module;
	check(cuModuleLoadData(&module, ptx));
	check(cuStreamSynchronize(stream));

	next_range("graph");
	cudaGraph_t graph;
	cudaGraphExec_t instance;
	launch(empty, stream);
	check(cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal));
	for (int i = 0; i < 100; i++) launch(empty, stream);
	check(cudaStreamEndCapture(stream, &graph));
	check(cudaGraphInstantiateWithFlags(&instance, graph, 0));

	next_range("full queue");
	launch(spin, stream);
	for (int i = 0; i < LAUNCHES_THAT_FILL_THE_QUEUE; i++) launch(empty, stream);

	next_range("free");
	check(cudaFree(device));
	nvtxRangePop();
	check(cudaDeviceSynchronize());
	return 0;
}
