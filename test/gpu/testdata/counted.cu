// Kernels whose exact counters are compared with Nsight Compute's: a library for the
// SDK's tests, and a program for otelgpu run. Each function returns zero or an error.

#include <cuda_runtime.h>
#include <pthread.h>
#include <stdio.h>

// Their header is a package of its own.
extern "C" cudaError_t cudaProfilerStart();
extern "C" cudaError_t cudaProfilerStop();

#define TRY(call) do { if (int code = (call)) return fprintf(stderr, "%s gave %d\n", #call, code), code; } while (0)

// Each buffer is 40 times an H100's L2, so what that holds moves its traffic by 2.5% at most.
static const size_t WORDS = 512 << 20;
enum { THREADS = 4, ROUNDS = 3 };

static unsigned *source, *target;
__device__ unsigned tallied, wrong;

#define EACH(i) for (size_t i = blockIdx.x * (size_t)blockDim.x + threadIdx.x; i < WORDS; i += (size_t)gridDim.x * blockDim.x)

extern "C" __global__ void fill(unsigned *data) { EACH(i) data[i] = (unsigned)i * 2654435761u; }
extern "C" __global__ void copy(unsigned *to, const unsigned *from) { EACH(i) to[i] = from[i]; }
extern "C" __global__ void increment(unsigned *data) { EACH(i) data[i]++; }
extern "C" __global__ void tally() { atomicAdd(&tallied, 1); }
extern "C" __global__ void compare(const unsigned *data, unsigned more) { EACH(i) if (data[i] != (unsigned)i * 2654435761u + more) wrong = 1; }

extern "C" __global__ void arithmetic(unsigned *out, int steps) {
	unsigned x = threadIdx.x;
	for (int i = 0; i < steps; i++) x = x * x + 12345;
	out[blockIdx.x * blockDim.x + threadIdx.x] = x;
}

extern "C" int set_up() {
	TRY(cudaMalloc(&source, WORDS * sizeof *source));
	TRY(cudaMalloc(&target, WORDS * sizeof *target));
	fill<<<2048, 256>>>(source);
	return cudaDeviceSynchronize();
}

extern "C" int run_three() {
	copy<<<2048, 256>>>(target, source);
	increment<<<2048, 256>>>(source);
	cudaLaunchConfig_t config = {dim3(512), dim3(256), 0, nullptr, nullptr, 0};
	TRY(cudaLaunchKernelEx(&config, arithmetic, target, 1000));
	return cudaDeviceSynchronize();
}

// Between its kernels it writes memory, which another thread's replay must not put back.
extern "C" int run_tallies(unsigned grid) {
	unsigned *cell, back;
	TRY(cudaMalloc(&cell, sizeof *cell));
	for (unsigned round = 0; round < ROUNDS; round++) {
		TRY(cudaMemcpyAsync(cell, &round, sizeof round, cudaMemcpyHostToDevice, cudaStreamPerThread));
		tally<<<grid, 1, 0, cudaStreamPerThread>>>();
		TRY(cudaMemcpyAsync(&back, cell, sizeof back, cudaMemcpyDeviceToHost, cudaStreamPerThread));
		TRY(cudaStreamSynchronize(cudaStreamPerThread));
		TRY(back != round);
	}
	return cudaFree(cell);
}

// Captures a graph, which a kernel that runs meanwhile must not spoil, and launches it.
extern "C" int run_graph() {
	cudaStream_t captured, other;
	cudaGraph_t graph;
	cudaGraphExec_t executable;
	TRY(cudaStreamCreateWithFlags(&captured, cudaStreamNonBlocking));
	TRY(cudaStreamCreateWithFlags(&other, cudaStreamNonBlocking));
	TRY(cudaStreamBeginCapture(captured, cudaStreamCaptureModeGlobal));
	tally<<<100, 1, 0, captured>>>();
	tally<<<200, 1, 0, other>>>();
	TRY(cudaStreamEndCapture(captured, &graph));
	TRY(cudaGraphInstantiate(&executable, graph, 0));
	TRY(cudaGraphLaunch(executable, captured));
	return cudaDeviceSynchronize();
}

// After run_three twice, run_tallies for each of 1 to THREADS, and run_graph.
extern "C" int verify() {
	unsigned total, bad;
	compare<<<2048, 256>>>(source, 2);
	TRY(cudaMemcpyFromSymbol(&bad, wrong, sizeof bad));
	TRY(cudaMemcpyFromSymbol(&total, tallied, sizeof total));
	TRY(bad);
	TRY(total - (ROUNDS * THREADS * (THREADS + 1) / 2 + 300));
	return 0;
}

static void *tallies(void *grid) { return (void *)(size_t)run_tallies((unsigned)(size_t)grid); }

// A region outlives one context, and the program ends inside it.
static int leave_open() {
	TRY(cudaFree(nullptr));
	TRY(cudaProfilerStart());
	tally<<<1, 1>>>();
	TRY(cudaDeviceReset());
	for (int i = 0; i < 100; i++) tally<<<1, 1>>>();
	return cudaDeviceSynchronize();
}

int main(int arguments, char **) {
	if (arguments > 1) return leave_open() != 0;
	TRY(set_up());
	TRY(cudaProfilerStart());
	TRY(run_three());
	TRY(cudaProfilerStop());
	fill<<<2048, 256>>>(target);
	TRY(cudaProfilerStart());
	TRY(run_graph());
	TRY(run_three());
	pthread_t threads[THREADS];
	for (size_t i = 0; i < THREADS; i++) TRY(pthread_create(&threads[i], nullptr, tallies, (void *)(i + 1)));
	for (pthread_t thread : threads) {
		void *result;
		TRY(pthread_join(thread, &result));
		TRY((int)(size_t)result);
	}
	TRY(cudaProfilerStop());
	return verify() != 0;
}
