// The fake CUPTI, with a call that reports a whole request at times of the caller's choice.

#include <stdio.h>

#include "../../../otelgpu/cupti/testdata/fake.c"

enum { KERNELS = 1000, NAMES = 50, PACE = 2400 };

// Reports 1,000 kernels within 2.5 ms from start, or from the present if that is zero. They
// are launched one by one, or are the nodes of a graph.
int fake_request(uint64_t start, uint64_t graph) {
	static char names[NAMES][128];
	static uint64_t thread;
	for (int i = 0; i < NAMES && !thread; i++)
		snprintf(names[i], sizeof *names, "_ZN2at6native29vectorized_elementwise_kernelILi%dENS0_15CUDAFunctor_addIfEESt5arrayIPcLm3EEEEviT0_T1_", i);
	pthread_mutex_lock(&lock);
	if (!thread) thread = (uint64_t)syscall(SYS_gettid);
	if (!start) start = now();
	for (uint64_t i = 0, id = 0; i < KERNELS; i++) {
		uint64_t time = start + i * PACE, call = graph ? GRAPH_ID : LAUNCH_ID;
		bool launched = !graph || !i;
		if (launched) id = ++correlation;
		if (launched && depth) put((uint64_t[3]){EXTERNAL | (uint64_t)CUSTOM2 << 32, stack[depth - 1], id});
		put((uint64_t[27]){KERNEL, [2] = time + 500, time + 1000 + i * 7919 % 1800, [6] = 7 | (i % 128 + 1) << 32, 1 | 1ull << 32, 128 | 1ull << 32, 1,
		                   [11] = id << 32, [13] = (uintptr_t)names[((uint32_t)i * 0x9e3779b9 >> 8) % NAMES], [18] = graph ? i + 1 : 0, graph << 32});
		if (launched) put((uint64_t[5]){DRIVER | call << 32, time, time + 5, thread << 32, id});
	}
	return pthread_mutex_unlock(&lock);
}
