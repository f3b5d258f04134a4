// Two services with a fault each: `blind PROGRAM FAULT REQUESTS`. The fault "healthy" is the cured twin.
// It prints the nanoseconds that the requests took.

#include "requests.h"

const int THREADS = 256;

__global__ void smooth(const float *from, float *to, int size) {
	int at = blockIdx.x * blockDim.x + threadIdx.x;
	if (at > 0 && at < size - 1) to[at] = (from[at - 1] + from[at] + from[at + 1]) / 3;
}

float *allocate(int size) {
	float *values;
	CHECK(cudaMalloc(&values, size * sizeof(float)));
	return values;
}

struct Service {
	bool cured;
	int size;
	cudaStream_t stream = new_stream();
	float *signal = allocate(size);
	float *scratch = allocate(size);
	float *answer = nullptr;

	Service(bool is_cured, int values) : cured(is_cured), size(values) {
		CHECK(cudaMallocHost(&answer, sizeof(float)));
		CHECK(cudaMemsetAsync(signal, 0, size * sizeof(float), stream));
		CHECK(cudaMemsetAsync(scratch, 0, size * sizeof(float), stream));
		sweep(scratch);
		fetch_answer();
	}

	void sweep(float *between) {
		smooth<<<size / THREADS, THREADS, 0, stream>>>(signal, between, size);
		smooth<<<size / THREADS, THREADS, 0, stream>>>(between, signal, size);
		CHECK(cudaGetLastError());
	}

	void fetch_answer() {
		CHECK(cudaMemcpyAsync(answer, signal + 1, sizeof(float), cudaMemcpyDeviceToHost, stream));
		CHECK(cudaStreamSynchronize(stream));
	}

	// The fault is to allocate and free the scratch memory in every request.
	void filter() {
		Request request("filter");
		float *between = cured ? scratch : allocate(size);
		sweep(between);
		fetch_answer();
		if (!cured) CHECK(cudaFree(between));
	}

	// The fault is to read a value back after every sweep, as a test of convergence does.
	void solve() {
		Request request("solve");
		for (int i = 0; i < 200; i++) {
			sweep(scratch);
			if (!cured) fetch_answer();
		}
		fetch_answer();
	}
};

int main(int argc, char **argv) {
	if (argc != 4) return 2;
	bool is_filter = std::string(argv[1]) == "filter";
	Service service(std::string(argv[2]) == "healthy", is_filter ? 1 << 27 : 1 << 22);
	double start = seconds_now();
	for (int i = 0; i < atoi(argv[3]); i++) {
		if (is_filter) service.filter();
		else service.solve();
	}
	printf("%.0f\n", (seconds_now() - start) * 1e9);
}
