// Launches graphs that have a WHILE node, each launch in an NVTX range that is named after the grid of its graph's
// kernels. A loop's body runs five times a launch.

#include <cuda_runtime.h>
#include <nvtx3/nvToolsExt.h>
#include <stdio.h>
#include <stdlib.h>

enum { TURNS = 5, ROUNDS = 20, GRAPHS = 4 };

__global__ void plain() {}

__global__ void turn(int *count, cudaGraphConditionalHandle again) {
	long long start = clock64();
	while (clock64() - start < 200000) {}
	if (blockIdx.x == 0) cudaGraphSetConditional(again, ++*count % TURNS);
}

static void check(int result) {
	if (!result) return;
	fprintf(stderr, "a call failed with %d\n", result);
	exit(1);
}

// Returns a graph that is only a loop, or one that has a plain kernel before and after its loop.
static cudaGraphExec_t make_graph(int grid, bool only_loop, cudaStream_t stream) {
	int *count;
	check(cudaMalloc(&count, sizeof *count));
	check(cudaMemset(count, 0, sizeof *count));
	cudaGraph_t graph;
	check(cudaGraphCreate(&graph, 0));
	cudaGraphConditionalHandle again;
	check(cudaGraphConditionalHandleCreate(&again, graph, 1, cudaGraphCondAssignDefault));

	cudaKernelNodeParams kernel = {};
	kernel.func = (void *)plain;
	kernel.gridDim = dim3(grid);
	kernel.blockDim = dim3(1);
	cudaGraphNode_t before, loop, after;
	if (!only_loop) check(cudaGraphAddKernelNode(&before, graph, nullptr, 0, &kernel));
	cudaGraphNodeParams params = {cudaGraphNodeTypeConditional};
	params.conditional.handle = again;
	params.conditional.type = cudaGraphCondTypeWhile;
	params.conditional.size = 1;
	check(cudaGraphAddNode(&loop, graph, only_loop ? nullptr : &before, nullptr, only_loop ? 0 : 1, &params));
	if (!only_loop) check(cudaGraphAddKernelNode(&after, graph, &loop, 1, &kernel));

	cudaGraph_t body = params.conditional.phGraph_out[0];
	check(cudaStreamBeginCaptureToGraph(stream, body, nullptr, nullptr, 0, cudaStreamCaptureModeRelaxed));
	turn<<<grid, 1, 0, stream>>>(count, again);
	check(cudaStreamEndCapture(stream, nullptr));
	cudaGraphExec_t exec;
	check(cudaGraphInstantiate(&exec, graph));
	return exec;
}

static void launch(cudaGraphExec_t graph, int grid, cudaStream_t stream) {
	char name[16];
	snprintf(name, sizeof name, "grid %d", grid);
	nvtxRangePushA(name);
	check(cudaGraphLaunch(graph, stream));
	nvtxRangePop();
}

int main() {
	cudaStream_t streams[GRAPHS];
	cudaGraphExec_t graphs[GRAPHS];
	for (int i = 0; i < GRAPHS; i++) {
		check(cudaStreamCreate(&streams[i]));
		graphs[i] = make_graph(i + 1, i % 2, streams[i]);
	}
	check(cudaDeviceSynchronize());

	// The launches first wait for each other, then queue up in one stream, and last run side by side.
	for (int i = 0; i < ROUNDS * GRAPHS; i++) {
		launch(graphs[i % GRAPHS], i % GRAPHS + 1, streams[0]);
		check(cudaDeviceSynchronize());
	}
	for (int i = 0; i < ROUNDS * GRAPHS; i++) launch(graphs[i / 2 % GRAPHS], i / 2 % GRAPHS + 1, streams[0]);
	check(cudaDeviceSynchronize());
	for (int i = 0; i < ROUNDS * GRAPHS; i++) launch(graphs[i % GRAPHS], i % GRAPHS + 1, streams[i % GRAPHS]);
	check(cudaDeviceSynchronize());
}
