// Serves requests that fail on the GPU. Request n has the trace id n. The first argument names the case, and the second
// says how the program ends: with its input, by "exit" or by "abort". It prints one line when it has served them.

#include <assert.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "otelgpu.h"

const size_t TOO_MUCH = 1ull << 40;

__global__ void healthy() {}
__global__ void write_nowhere(int *nowhere) { *nowhere = 1; }
__global__ void fail_assertion(int zero) { assert(zero); }

struct Request {
	explicit Request(int number) {
		char traceparent[64];
		snprintf(traceparent, sizeof traceparent, "00-%032x-%016x-01", number, number);
		otelgpu_enter(traceparent, NULL, "request");
	}

	~Request() { otelgpu_leave(); }
};

#define LOG(call) fprintf(stderr, "line %d: %s gave %s\n", __LINE__, #call, cudaGetErrorName(call))

static void serve_healthy(int number) {
	Request request(number);
	healthy<<<1, 1>>>();
	LOG(cudaDeviceSynchronize());
}

static void run_out_of_memory() {
	void *memory;
	{
		Request launches_nothing(2);
		LOG(cudaMalloc(&memory, TOO_MUCH));
	}
	{
		Request retries(3);
		LOG(cudaMalloc(&memory, TOO_MUCH));
		LOG(cudaMalloc(&memory, 1 << 20));
	}
	Request launches_first(4);
	healthy<<<1, 1>>>();
	LOG(cudaDeviceSynchronize());
	LOG(cudaMalloc(&memory, TOO_MUCH));
}

static void fault(const char *how) {
	{
		Request cause(2);
		healthy<<<1, 1>>>();
		if (!strcmp(how, "assert")) {
			fail_assertion<<<1, 1>>>(0);
		} else {
			write_nowhere<<<1, 1>>>(NULL);
		}
		if (strcmp(how, "unawaited")) LOG(cudaDeviceSynchronize());
	}
	usleep(100 * 1000);
	Request later(3);
	LOG(cudaDeviceSynchronize());
	healthy<<<1, 1>>>();
	LOG(cudaGetLastError());
}

int main(int, char **arguments) {
	LOG(cudaFree(0));
	serve_healthy(1);
	if (!strcmp(arguments[1], "memory")) {
		run_out_of_memory();
	} else {
		fault(arguments[1]);
	}
	puts("served");
	fflush(stdout);
	if (!strcmp(arguments[2], "abort")) abort();
	if (!strcmp(arguments[2], "exit")) exit(1);
	getchar();
	return 0;
}
