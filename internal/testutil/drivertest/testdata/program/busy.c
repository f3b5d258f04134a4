// Threads that serve requests without pause.

#include <pthread.h>
#include <stdio.h>
#include <unistd.h>

#include "otelgpu.h"
#include "program.h"

enum {
	KERNELS_PER_REQUEST = 5,
	KERNEL_MICROSECONDS = 10,
	CAPTURE_EVERY = 8,         // requests
	PAUSE_MICROSECONDS = 2000, // between requests, so that the reader keeps up on a small machine
};

static struct server {
	pthread_t thread;
	int number;
	CUstream stream;
	bool shares_stream;
	CUgraph graph;
	_Atomic int64_t kernels;
	_Atomic int64_t graphs;
	int result;
} servers[64];

static int server_count;
static _Atomic bool stopping;

static int launch_own_kernels(const struct server *server, int count) {
	char name[16];
	snprintf(name, sizeof name, "k%d", server->number);
	return launch((struct launch){
		.stream = server->stream,
		.name = name,
		.microseconds = KERNEL_MICROSECONDS,
		.count = count,
		.grid = (unsigned)server->number,
	});
}

static int capture_and_allocate(struct server *server) {
	int mode = server->number % 2 ? CAPTURE_THREAD_LOCAL : CAPTURE_RELAXED;
	TRY(CALL(cuStreamBeginCapture_v2, server->stream, mode));
	TRY(launch_own_kernels(server, BUSY_NODES));
	TRY(end_capture(server->stream, &server->graph));
	CUdeviceptr memory;
	TRY(CALL(cuMemAlloc_v2, &memory, 1024));
	return CALL(cuMemFree_v2, memory);
}

static int serve_request(struct server *server, int round) {
	TRY(launch_own_kernels(server, KERNELS_PER_REQUEST));
	server->kernels += KERNELS_PER_REQUEST;
	if (!server->shares_stream) {
		if (round % CAPTURE_EVERY == 0) TRY(capture_and_allocate(server));
		TRY(CALL(cuGraphLaunch, server->graph, server->stream));
		server->graphs++;
	}
	// Every other request leaves its work running.
	return round % 2 ? CALL(cuStreamSynchronize, server->stream) : SUCCESS;
}

static int serve_requests(struct server *server) {
	TRY(use_device(0));
	if (!server->shares_stream) TRY(CALL(cuStreamCreate, &server->stream, STREAM_NON_BLOCKING));
	for (int round = 0; !stopping; round++) {
		TRY(enter_request(server->number, true));
		TRY(serve_request(server, round));
		TRY(otelgpu_leave());
		usleep(PAUSE_MICROSECONDS);
	}
	return CALL(cuStreamSynchronize, server->stream);
}

static void *serve(void *argument) {
	struct server *server = argument;
	server->result = serve_requests(server);
	// A thread that has failed, as each does at exit, ends only when it is joined. ThreadSanitizer would report a leak.
	while (!stopping) usleep(PAUSE_MICROSECONDS);
	return NULL;
}

int start_busy_threads(int count, CUstream shared) {
	stopping = false;
	for (; server_count < count; server_count++) {
		struct server *server = &servers[server_count];
		server->number = server_count + 1;
		server->stream = shared;
		server->shares_stream = shared != NULL;
		TRY(pthread_create(&server->thread, NULL, serve, server));
	}
	return SUCCESS;
}

int stop_busy_threads(void) {
	int result = SUCCESS;
	stopping = true;
	for (int i = 0; i < server_count; i++) {
		pthread_join(servers[i].thread, NULL);
		if (!result) result = servers[i].result;
	}
	server_count = 0;
	return result;
}

int64_t busy_launches(int number, bool graphs) {
	return graphs ? servers[number - 1].graphs : servers[number - 1].kernels;
}
