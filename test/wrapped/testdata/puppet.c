// A program that does what each line of its input says, and answers with a line.
// nvcc builds it for a GPU, and cc for the fake CUPTI at $FAKE_CUPTI or the fake HIP at $FAKE_HIP.

#include <pthread.h>
#include <stdio.h>
#include <string.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#include "otelgpu.h"

#ifdef WITH_NVTX
#include <nvtx3/nvToolsExt.h>
#include <nvtx3/nvToolsExtPayload.h>
#endif

enum { GRAPH_NODES = 10, GRAPH_GRID = 77 };

#ifdef __CUDACC__
// Their header is a package of its own.
extern "C" cudaError_t cudaProfilerStart();
extern "C" cudaError_t cudaProfilerStop();

__device__ unsigned long long blocks;
__global__ void work() { atomicAdd(&blocks, 1); }
__global__ void spin(long long cycles) {
	for (long long start = clock64(); clock64() - start < cycles;) {}
}

static cudaGraphExec_t graphs[16];
static int graph_count;

static int start_cuda(void) { return cudaFree(0); }

// With a call that is not recorded, as frameworks make many.
static void launch(int grid) {
	int device;
	cudaGetDevice(&device);
	work<<<grid, 1, 0, cudaStreamPerThread>>>();
}

static int finish(void) { return cudaStreamSynchronize(cudaStreamPerThread); }
static int profiler(int on) { return on ? cudaProfilerStart() : cudaProfilerStop(); }

static int gpu_command(const char *command) {
	if (!strcmp(command, "graph")) {
		cudaGraph_t graph;
		cudaStreamBeginCapture(cudaStreamPerThread, cudaStreamCaptureModeThreadLocal);
		for (int i = 0; i < GRAPH_NODES; i++) launch(GRAPH_GRID);
		cudaStreamEndCapture(cudaStreamPerThread, &graph);
		return cudaGraphInstantiate(&graphs[graph_count++], graph, 0);
	}
	if (!strcmp(command, "replay")) {
		for (int i = 0; i < graph_count; i++) cudaGraphLaunch(graphs[i], cudaStreamPerThread);
		return finish();
	}
	if (!strcmp(command, "hang")) {
		spin<<<1, 1, 0, cudaStreamPerThread>>>(20000000000ll);
		return cudaGetLastError();
	}
	unsigned long long result = 0;
	cudaMemcpyFromSymbol(&result, blocks, sizeof result);
	return strcmp(command, "result") ? -1 : (int)result;
}
#else
static int (*fake_launch)(const char *, unsigned);
static int (*profiler)(int);

static void *hip(const char *name) { return dlsym(dlopen(getenv("FAKE_HIP"), RTLD_NOW), name); }
static void *rocm(const char *name) { return ((void *(*)(const char *))hip("fake_function"))(name); }
static int roctx(const char *name, const void *argument) {
	int (*call)(const char *, const void *) = rocm("fake_roctx");
	return call(name, argument);
}
static int roctx_profiler(int on) { return roctx(on ? "roctxProfilerResume" : "roctxProfilerPause", NULL); }

static int (*rocm_launch)(const char *, const char *, unsigned, int, int);
static int (*rocm_sync)(void);
static int hip_launch(const char *name, unsigned grid) { return rocm_launch("hipLaunchKernel", name, grid, 1, 0); }

static int start_hip(void) {
	int result = ((int (*)(void))hip("fake_init"))();
	fake_launch = hip_launch;
	profiler = roctx_profiler;
	rocm_launch = rocm("fake_launch");
	rocm_sync = rocm("fake_sync");
	return result;
}

static int start_cuda(void) {
	if (getenv("FAKE_HIP")) return start_hip();
	void *fake = dlopen(getenv("FAKE_CUPTI"), RTLD_NOW);
	fake_launch = dlsym(fake, "fake_launch");
	profiler = dlsym(fake, "fake_profiler");
	return ((int (*)(void))dlsym(fake, "cuInit"))();
}

static void launch(int grid) { fake_launch("_Z4workv", (unsigned)grid); }
static int finish(void) { return rocm_sync ? rocm_sync() : 0; }
static int gpu_command(const char *command) {
	(void)command;
	return -1;
}
#endif

static long long now(void) {
	struct timespec t;
	clock_gettime(CLOCK_REALTIME, &t);
	return t.tv_sec * 1000000000ll + t.tv_nsec;
}

// Request n has the trace and span id n.
static const char *traceparent(char *text, int n, int sampled) {
	sprintf(text, "00-%032x-%016x-%02x", n, n, sampled);
	return text;
}

static int burst(int count, int grid) {
	for (int i = 0; i < count; i++) launch(grid);
	return finish();
}

static int rounds;
static pthread_barrier_t barrier;

// Enters its request before CUDA may have started, and launches its own number as the grid.
static void *request(void *number) {
	char text[64];
	int n = (int)(size_t)number;
	otelgpu_enter(traceparent(text, n, 1), NULL, "request");
	pthread_barrier_wait(&barrier);
	pthread_barrier_wait(&barrier);
	burst(1, n);
	for (int i = 1; i < rounds; i++) {
		otelgpu_enter(text, NULL, "request");
		OTELGPU_BEGIN("round", OTELGPU_AGGREGATE);
		burst(1, n);
		otelgpu_end();
		otelgpu_leave();
	}
	return NULL; // with a scope open
}

static int run_threads(int count, int rounds_each) {
	rounds = rounds_each;
	pthread_t threads[64];
	pthread_barrier_init(&barrier, NULL, (unsigned)count + 1);
	for (int i = 0; i < count; i++) pthread_create(&threads[i], NULL, request, (void *)(size_t)(i + 1));
	pthread_barrier_wait(&barrier);
	int result = start_cuda();
	pthread_barrier_wait(&barrier);
	for (int i = 0; i < count; i++) pthread_join(threads[i], NULL);
	return result;
}

static pthread_t busy_threads[64];
static int busy_count, busy;

// Launches for request n, with n as the grid.
static void *stay_busy(void *number) {
	char text[64];
	for (int n = (int)(size_t)number; __atomic_load_n(&busy, __ATOMIC_RELAXED); usleep(100)) {
		otelgpu_enter(traceparent(text, n, 1), NULL, "busy");
		burst(20, n);
		otelgpu_leave();
	}
	return NULL;
}

// Stop them before the end: CUDA itself crashes if a thread launches during exit.
static int set_busy_threads(int count) {
	__atomic_store_n(&busy, 0, __ATOMIC_RELAXED);
	while (busy_count) pthread_join(busy_threads[--busy_count], NULL);
	busy = 1;
	for (; busy_count < count; busy_count++) {
		pthread_create(&busy_threads[busy_count], NULL, stay_busy, (void *)(size_t)(busy_count + 1));
	}
	return 0;
}

// Member n weighs n. With tenants, its own is n modulo that many, and none for zero.
static int begin_batch(int count, int tenants) {
	static char texts[9000][64], names[9000][64];
	static otelgpu_member members[9000];
	static otelgpu_attribute attributes[9000][2];
	for (int i = 0; i < count; i++) {
		members[i].traceparent = traceparent(texts[i], i + 1, 1);
		members[i].weight = i + 1;
	}
	if (!tenants) return otelgpu_batch_begin("step", members, (size_t)count);
	for (int i = 0; i < count; i++) {
		int tenant = (i + 1) % tenants;
		sprintf(names[i], "%0*d", tenants > 1000 ? 56 : 1, tenant); // so that many fill a batch
		attributes[i][1].key = "tenant";
		attributes[i][1].value = tenant ? names[i] : NULL;
	}
	return otelgpu_batch_begin_with("step", members, (size_t)count, attributes[0], 2);
}

// Takes words of the form key=value, or key for no value.
static int set_attributes(const char *text) {
	char copy[512];
	otelgpu_attribute attributes[32];
	size_t count = 0;
	for (char *word = strtok(strcpy(copy, text), " "); word; word = strtok(NULL, " ")) {
		char *value = strchr(word, '=');
		if (value) *value++ = 0;
		attributes[count].key = word;
		attributes[count].value = value;
		count++;
	}
	return otelgpu_set_attributes(attributes, count);
}

// Launches for some milliseconds, and returns how often.
static int flood(int milliseconds) {
	int count = 0;
	for (long long end = now() + milliseconds * 1000000ll; now() < end; count += 100) burst(100, 1);
	return count;
}

static void print_status(otelgpu_status status) { printf("%d", status); }

// Makes calls with bad arguments, and prints one digit for each.
static int misuse(void) {
	otelgpu_member junk = {"junk", 1};
	otelgpu_member negative = {NULL, -1};
	otelgpu_member untraced = {NULL, 1};
	otelgpu_attribute keyless = {NULL, "x"};
	print_status(otelgpu_begin(NULL, 0));
	print_status(otelgpu_end());
	print_status(otelgpu_begin(otelgpu_intern("x"), 2));
	print_status(otelgpu_end());
	print_status(otelgpu_log(NULL));
	print_status(otelgpu_name_thread(NULL));
	print_status(otelgpu_batch_begin(NULL, NULL, 1));
	print_status(otelgpu_batch_end());
	print_status(otelgpu_batch_begin(NULL, &junk, 1));
	print_status(otelgpu_batch_end());
	print_status(otelgpu_batch_begin(NULL, &negative, 1));
	print_status(otelgpu_batch_end());
	print_status(otelgpu_set_attributes(NULL, 1));
	print_status(otelgpu_set_attributes(&keyless, 1));
	print_status(otelgpu_batch_begin_with(NULL, &untraced, 1, NULL, 1));
	print_status(otelgpu_batch_end());
	print_status(otelgpu_batch_begin_with(NULL, &untraced, 1, &keyless, 1));
	print_status(otelgpu_batch_end());
	return 0;
}

#ifdef WITH_NVTX
static int use_domain(void) {
	nvtxDomainHandle_t domain = nvtxDomainCreateA("lib");
	nvtxEventAttributes_t a;
	memset(&a, 0, sizeof a);
	a.version = NVTX_VERSION;
	a.size = NVTX_EVENT_ATTRIB_STRUCT_SIZE;
	a.messageType = NVTX_MESSAGE_TYPE_REGISTERED;
	a.message.registered = nvtxDomainRegisterStringA(domain, "registered");
	nvtxRangeId_t detached = nvtxRangeStartA("detached");
	nvtxRangePushW(L"wide \u00e9\u20ac");
	nvtxDomainRangePushEx(domain, &a);
	nvtxRangePop(); // of another domain, so the last range stays
	burst(1, 9);
	nvtxRangeEnd(detached);
	nvtxRangePushPayload(domain, NULL, 0);
	nvtxDomainRangePop(domain);
	return nvtxRangePopPayload(domain, NULL, 0);
}
#endif

static void *hook(const char *name) { return dlsym(dlopen(getenv("OTELGPU_LIBRARY"), RTLD_NOW), name); }

#if defined(__SANITIZE_ADDRESS__) || defined(__SANITIZE_THREAD__)
#include <glob.h>

// GCC 12's sanitizers leave their allocator locked in a child that is forked while
// another thread allocates, as each does when it starts.
static void let_threads_settle(void) {
	for (int awake = 2, tries = 0; awake > 1 && tries < 5000; tries++) {
		glob_t tasks;
		if (glob("/proc/self/task/*/stat", 0, NULL, &tasks)) return;
		awake = 0;
		for (size_t i = 0; i < tasks.gl_pathc; i++) {
			char state = 'S';
			FILE *file = fopen(tasks.gl_pathv[i], "r");
			if (file && fscanf(file, "%*d (%*[^)]) %c", &state) == 1 && state != 'S') awake++;
			if (file) fclose(file);
		}
		globfree(&tasks);
		usleep(1000);
	}
}
#else
static void let_threads_settle(void) {}
#endif

static int fork_and_wait(void) {
	int status = 0;
	let_threads_settle();
	if (!fork()) return 0;
	wait(&status);
	return status;
}

// Carries out one command. The text after it is also given as the numbers a and b.
static int obey(const char *command, const char *text, int a, int b) {
	char buffer[64];
#define ON(name) if (!strcmp(command, name))
	ON("init") return start_cuda();
	ON("launch") return burst(a, b);
	ON("flood") return flood(a);
	ON("threads") return run_threads(a, b);
	ON("busy") return set_busy_threads(a);
	ON("profiler") return profiler(a);
	ON("active") return otelgpu_active();
	ON("request") return otelgpu_enter(traceparent(buffer, a, b), "vendor=state", "request");
	ON("enter") return otelgpu_enter(text, NULL, NULL);
	ON("leave") return otelgpu_leave();
	ON("set") return set_attributes(text);
	ON("begin") return otelgpu_begin(otelgpu_intern(text), 0);
	ON("repeat") return otelgpu_begin(otelgpu_intern(text), OTELGPU_AGGREGATE);
	ON("end") return otelgpu_end();
	ON("log") return otelgpu_log(text);
	ON("name") return otelgpu_name_thread(text);
	ON("batch") return begin_batch(a, b);
	ON("endbatch") return otelgpu_batch_end();
	ON("region") return a ? otelgpu_region_start() : otelgpu_region_stop();
	ON("misuse") return misuse();
	ON("lend") {
		((void (*)(int))hook(a ? "otelgpu_hook_lend" : "otelgpu_hook_reclaim"))(1);
		return 0;
	}
	ON("plugin") return ((int (*)(void))dlsym(dlopen(text, RTLD_NOW), "plugin"))();
	ON("nccl") return ((int (*)(const char *))dlsym(dlopen(getenv("FAKE_NCCL"), RTLD_NOW), "nccl_obey"))(text);
	ON("fork") return fork_and_wait();
	ON("pid") return (int)getpid();
	ON("exit") exit(a);
	ON("_exit") _exit(a); // CUDA itself crashes in exit, in a child that was forked after it started
#ifndef __CUDACC__
	ON("keeprunning") return ((int (*)(int))dlsym(dlopen(getenv("FAKE_CUPTI"), RTLD_NOW), "fake_keep_running"))(a);
	if (!strncmp(command, "cupti_", 6)) { // cupti_x calls the fake CUPTI's fake_x
		snprintf(buffer, sizeof buffer, "fake_%.40s", command + 6);
		return ((int (*)(int))dlsym(dlopen(getenv("FAKE_CUPTI"), RTLD_NOW), buffer))(a);
	}
	ON("load") return ((int (*)(void))hip("fake_load"))();
	ON("graphlaunch") return rocm_launch("hipGraphLaunch", "_Z4workv", GRAPH_GRID, GRAPH_NODES, 0);
	ON("roctxRangeStop") return roctx(command, (void *)(size_t)a);
	if (!strncmp(command, "roctx", 5)) return roctx(command, text);
	ON("fake_replay") return ((int (*)(const char *))rocm(command))(text);
	if (!strncmp(command, "fake_", 5)) return ((int (*)(int))rocm(command))(a);
#endif
#ifdef WITH_NVTX
	ON("push") return nvtxRangePushA(text);
	ON("pop") return nvtxRangePop();
	ON("mark") {
		nvtxMarkA(text);
		return 0;
	}
	ON("domain") return use_domain();
#endif
	return gpu_command(command);
}

int main(void) {
	setvbuf(stdin, NULL, _IONBF, 0); // a forked child takes over in mid-input
	for (char line[512]; fgets(line, sizeof line, stdin); fflush(stdout)) {
		int a = 0, b = 0;
		line[strcspn(line, "\n")] = 0;
		char *text = line + strcspn(line, " ");
		if (*text) *text++ = 0;
		sscanf(text, "%d %d", &a, &b);
		printf("%d\n", obey(line, text, a, b));
	}
	return 0;
}
