// Stands in for libcupti and libcuda where there is no GPU, so that the tests can
// run the real loader, buffer callbacks and ring. It has one buffer, and the
// habits of CUPTI's hooks that cupti_strategy.c works around.

#define _GNU_SOURCE
#include <dlfcn.h>
#include <pthread.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

// The activity kinds.
enum {
	MEMCPY = 1,
	MEMSET = 2,
	SERIAL = 3,
	DRIVER = 4,
	RUNTIME = 5,
	DEVICE = 8,
	KERNEL = 10,
	PEER_MEMCPY = 22,
	EXTERNAL = 39,
	MEMORY = 49,
	GRAPH = 51,
};

// The callback ids. Those of the driver up to LAUNCH_ID have switches, as have the runtime's.
enum { LAUNCH_ID = 3, START_ID = 308, RUNTIME_LAUNCH_ID = 4, WAIT_ID = 2, RUNTIME_MALLOC_ID = 2 };
enum { DRIVER_DOMAIN = 1 };

enum {
	CUSTOM2 = 5,       // The only stack of external ids.
	GREEN_GRID = 4242, // A launch with this grid is in a green context.
	GRAPH_NODES = 2,   // Each graph has this many kernels.
};

static const char *const driver_names[] = {NULL, "cuInit", "cuCtxSynchronize", "cuLaunchKernel"};
static const char *const runtime_names[] = {
	NULL, "cudaDriverGetVersion_v3020", "cudaMalloc_v3020", "cudaMalloc_v12000", "cudaLaunchKernel_v7000",
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static _Atomic bool kinds[64];
static _Atomic bool apis[LAUNCH_ID + 1], runtime_apis[RUNTIME_LAUNCH_ID + 1];
static _Atomic bool hooked, runtime_hooked; // A domain's calls are recorded only through its hook.
static _Atomic bool started;                // cuInit has been called.
static _Atomic bool running;                // The buffer has work that still runs.
static _Atomic uint32_t holds;              // The enablings of the driver's launch that keep its hook.
static _Atomic uint32_t correlation;
static _Atomic uint32_t call_length = 5; // The nanoseconds that a call takes.

// The ids of the newest node of any graph, and of the first node of the graph that is launched.
static _Atomic uintptr_t last_node, first_instance_node;

static void (*request)(uint8_t **, size_t *, size_t *);
static void (*complete)(void *, uint32_t, uint8_t *, size_t, size_t);
static uint64_t (*now)(void);
static void (*_Atomic callback)(void *, uint32_t, uint32_t, void *);
static uint8_t *buffer;
static size_t size, used, dropped;

// The primary context of the driver's only device.
static _Atomic bool has_context;
static _Atomic int context_error, context_queries;
static __thread bool lacks_times; // The thread's next kernel does.

// What the tests ask about.
static _Atomic uint32_t forced, work_switches, call_switches, whole_kinds, unhookings;

static __thread uint64_t stack[16];
static __thread int depth;

static void set_all(_Atomic bool *switches, int last_id, bool on) {
	for (int id = 1; id <= last_id; id++) switches[id] = on;
}

static bool any_is_on(const _Atomic bool *switches, int last_id) {
	for (int id = 1; id <= last_id; id++) {
		if (switches[id]) return true;
	}
	return false;
}

static size_t size_of(uint32_t kind) {
	switch (kind) {
	case KERNEL:
	case SERIAL: return 216;
	case MEMCPY: return 88;
	case DEVICE: return 184;
	case DRIVER:
	case RUNTIME: return 40;
	default: return 24;
	}
}

// Full buffers that wait behind a kernel which does not end. Only a forced flush ends that.
static struct waiting {
	struct waiting *next;
	uint8_t *buffer;
	size_t size, used;
} *first_waiting, **end_of_waiting = &first_waiting;
static _Atomic bool stuck;
static _Atomic int waiting_bytes, unsafe_flushes;

static void deliver(void) {
	if (buffer && stuck) {
		*end_of_waiting = malloc(sizeof **end_of_waiting);
		**end_of_waiting = (struct waiting){NULL, buffer, size, used};
		end_of_waiting = &(*end_of_waiting)->next;
		waiting_bytes += (int)size;
	} else if (buffer) {
		complete(NULL, 0, buffer, size, used);
	}
	buffer = NULL;
}

static void deliver_waiting(void) {
	if (stuck && kinds[DRIVER] && apis[LAUNCH_ID]) unsafe_flushes++;
	stuck = false;
	while (first_waiting) {
		struct waiting *w = first_waiting;
		first_waiting = w->next;
		complete(NULL, 0, w->buffer, w->size, w->used);
		free(w);
	}
	end_of_waiting = &first_waiting;
	waiting_bytes = 0;
}

static void put(const void *record) {
	size_t length = size_of(*(const uint32_t *)record);
	if (buffer && used + length > size) deliver();
	if (!buffer) {
		size_t max_records;
		request(&buffer, &size, &max_records);
		used = 0;
	}
	if (!buffer) {
		dropped++;
		return;
	}
	memcpy(buffer + used, record, length);
	used += length;
}

#include "fake_ranges.h"

// Records are written as words of 64 bits. This joins two fields of 32 bits.
static uint64_t two_fields(uint32_t first, uint32_t second) { return first | (uint64_t)second << 32; }

// Tells of a graph's node as NVIDIA's sample cuda_graphs_trace expects. A node's handle is its id.
static void tell_of_node(uint32_t id, uintptr_t node, uintptr_t original) {
	struct abi_graph graph = {.node = (void *)node, .original_node = (void *)original};
	void (*subscriber)(void *, uint32_t, uint32_t, void *) = callback;
	if (subscriber && heard[0]) subscriber(NULL, ABI_CB_DOMAIN_RESOURCE, id, &(struct abi_resource){.descriptor = &graph});
}

// Makes the graph that later launches run, from the last two launches that were captured.
int fake_instantiate(void) {
	first_instance_node = last_node + 1;
	for (int i = 0; i < GRAPH_NODES; i++) {
		uintptr_t node = ++last_node;
		tell_of_node(ABI_CBID_RESOURCE_GRAPHNODE_CREATED, node, 0);
		tell_of_node(ABI_CBID_RESOURCE_GRAPHNODE_CLONED, node, node - GRAPH_NODES);
	}
	return 0;
}

int cuptiGetGraphNodeId(uintptr_t node, uint64_t *id) {
	*id = node;
	return 0;
}

static void put_kernel(const char *name, uint32_t grid, uint32_t id, uint64_t start, uint32_t graph, uint64_t node) {
	uint32_t kind = kinds[SERIAL] ? SERIAL : KERNEL;
	if (!kinds[kind]) return;
	put((uint64_t[27]){
		[0] = kind,
		[2] = start,
		[3] = start ? start + 100 : 0,
		[5] = (uint64_t)device,
		[6] = two_fields(0, grid),
		[11] = two_fields(0, id),
		[13] = (uintptr_t)name,
		[18] = node,
		[19] = two_fields(0, graph),
	});
}

// Returns how many records of kernels a launch gives.
static int kernels_of(int result, bool replayed, bool graph) {
	if (result || capturing || (replayed && acts("silent"))) return 0;
	if (replayed && acts("repeated")) return 3;
	return graph ? GRAPH_NODES : 1;
}

// CUPTI may record a call of the runtime in place of the driver's call within it. This fake always does.
static void launch_and_record(uint32_t call_id, const char *name, uint32_t grid, bool by_runtime) {
	struct config {
		struct abi_shape shape;
		uintptr_t stream;
	} config = {{{grid, 1, 1}, {32, 1, 1}, 0}, grid};
	struct {
		const void *first;
		struct config config;
	} arguments = {&config, call_id == LAUNCH_EX_ID ? (struct config){.stream = 0} : config};
	uint32_t id = ++correlation;
	uint32_t thread = (uint32_t)syscall(SYS_gettid);
	bool graph = call_id == GRAPH_ID;
	int result = !grid && acts("blind");
	struct abi_call call = {.arguments = &arguments, .result = &result, .symbol = name, .correlation = id};
	tell(call_id, 0, &call);
	if (capturing) tell_of_node(ABI_CBID_RESOURCE_GRAPHNODE_CREATED, ++last_node, 0);
	bool replayed = profile(grid);
	int kernels = kernels_of(result, replayed, graph);
	if (replayed && graph) violations++;

	pthread_mutex_lock(&lock);
	uint64_t time = now ? now() : 0;
	uint64_t start = lacks_times || (replayed && acts("untimed")) ? 0 : time + 10;
	bool call_is_recorded = by_runtime ? runtime_hooked && kinds[RUNTIME] && runtime_apis[RUNTIME_LAUNCH_ID]
	                                   : hooked && kinds[DRIVER] && apis[LAUNCH_ID];
	if (call_is_recorded && kinds[EXTERNAL] && depth) {
		put((uint64_t[3]){two_fields(EXTERNAL, CUSTOM2), stack[depth - 1], id});
	}
	bool restores_memory = kernels == 3;
	if (restores_memory) put((uint64_t[11]){MEMCPY, [2] = time, time + 5, [5] = two_fields(0, id)});
	bool has_nodes = graph && first_instance_node;
	for (int i = 0; i < kernels; i++) {
		put_kernel(name, grid, id, start, graph, has_nodes ? first_instance_node + (uintptr_t)i : 0);
	}
	if (call_is_recorded) {
		uint64_t function = by_runtime ? two_fields(RUNTIME, RUNTIME_LAUNCH_ID) : two_fields(DRIVER, call_id);
		put((uint64_t[5]){function, time, time + call_length, two_fields(0, thread), two_fields(id, (uint32_t)result)});
	}
	if (replayed && grid % 2) deliver(); // The records then come before the counters are read.
	pthread_mutex_unlock(&lock);
	tell(call_id, 1, &call);
}

// What the tests call.

// Launches a kernel through the driver's call with this id, or a graph of two.
int fake_launch_by(uint32_t call_id, const char *name, uint32_t grid) {
	launch_and_record(call_id, name, grid, false);
	return 0;
}

// Launches a kernel through cudaLaunchKernel.
int fake_launch_by_runtime(const char *name, uint32_t grid) {
	launch_and_record(LAUNCH_ID, name, grid, true);
	return 0;
}

int fake_launch(const char *name, uint32_t grid) { return fake_launch_by(LAUNCH_ID, name, grid); }

// Records a call that launches nothing.
static void record_call(uint32_t kind, uint32_t call_id, uint32_t result) {
	uint32_t id = ++correlation;
	uint64_t thread = two_fields(0, (uint32_t)syscall(SYS_gettid));
	struct abi_call call = {.correlation = id};
	if (kind == DRIVER) tell(call_id, 0, &call);
	pthread_mutex_lock(&lock);
	uint64_t time = now();
	if (kinds[EXTERNAL] && depth) put((uint64_t[3]){two_fields(EXTERNAL, CUSTOM2), stack[depth - 1], id});
	put((uint64_t[5]){two_fields(kind, call_id), time, time + call_length, thread, two_fields(id, result)});
	pthread_mutex_unlock(&lock);
	if (kind == DRIVER) tell(call_id, 1, &call);
}

// Calls cuCtxSynchronize, which gives a result.
int fake_wait(uint32_t result) {
	if (hooked && kinds[DRIVER] && apis[WAIT_ID]) record_call(DRIVER, WAIT_ID, result);
	return 0;
}

// Calls cudaMalloc, likewise.
int fake_allocate(uint32_t result) {
	bool is_recorded = runtime_hooked && kinds[RUNTIME] && runtime_apis[RUNTIME_MALLOC_ID];
	if (is_recorded) record_call(RUNTIME, RUNTIME_MALLOC_ID, result);
	return 0;
}

int fake_set_call_length(uint32_t nanoseconds) {
	call_length = nanoseconds;
	return 0;
}

int fake_unknown_record(void) {
	put((uint64_t[3]){63});
	return 0;
}

int fake_poll(void) {
	put((uint64_t[5]){two_fields(DRIVER, 2)});
	return 0;
}

int fake_deliver(uint8_t *foreign) {
	complete(NULL, 0, foreign, 1 << 30, 24);
	return 0;
}

int fake_call_back(uint32_t domain, uint32_t id, void *data) {
	callback(NULL, domain, id, data);
	return 0;
}

int fake_profiler(int on) {
	if (!callback) return 1;
	callback(NULL, DRIVER_DOMAIN, on ? START_ID : START_ID + 1, NULL);
	return 0;
}

int fake_enabled(int kind) { return kinds[kind]; }
int fake_whole_kinds(void) { return (int)whole_kinds; }
int fake_unhookings(void) { return (int)unhookings; }
int fake_work_switches(void) { return (int)work_switches; }

// While work runs, only a forced flush delivers.
int fake_keep_running(int on) {
	running = on;
	return 0;
}

int fake_start_endless_kernel(void) {
	stuck = true;
	return 0;
}

// Gives the driver a device whose primary context has an error, or none, and starts a kernel that gets no times.
int fake_start_kernel_with_error(int error) {
	context_error = error;
	has_context = true;
	stuck = true;
	lacks_times = true;
	fake_launch("_Z5fatalv", 1);
	lacks_times = false;
	return 0;
}

int fake_context_queries(void) { return context_queries; }
int fake_waiting_bytes(void) { return waiting_bytes; }
int fake_unsafe_flushes(void) { return unsafe_flushes; } // forced while launches were recorded
int fake_call_switches(void) { return (int)call_switches; }
int fake_forced(void) { return (int)forced; }
int fake_dropped(void) { return (int)dropped; }

// Writes into a buffer that was just delivered, and says whether the buffer was still whole.
int fake_write_late(void) {
	uint8_t *late = buffer;
	if (!late) return 0;
	uint64_t before[2];
	memcpy(before, late, sizeof before);
	deliver();
	void *reuse = malloc(size);
	bool whole = reuse != late && !memcmp(before, late, sizeof before);
	if (whole) memset(late, 0xff, sizeof before);
	free(reuse);
	return whole;
}

// Frees the buffer, as a next client would.
int fake_free_buffer(void) {
	free(buffer);
	buffer = NULL;
	return 0;
}

int fake_reset(uint32_t last_correlation) {
	for (int kind = 0; kind < 64; kind++) kinds[kind] = false;
	set_all(apis, LAUNCH_ID, false);
	set_all(runtime_apis, RUNTIME_LAUNCH_ID, false);
	running = started = hooked = runtime_hooked = false;
	correlation = last_correlation;
	call_length = 5;
	has_context = false;
	forced = work_switches = call_switches = whole_kinds = unhookings = holds = 0;
	violations = enablings = 0;
	return 0;
}

// The driver, which lacks cuProfilerStart and cuProfilerStop.

int cuInit(void) {
	const char *path = started ? NULL : getenv("CUDA_INJECTION64_PATH");
	void *injected = path ? dlopen(path, RTLD_NOW) : NULL;
	if (injected) {
		((int (*)(void))dlsym(injected, "InitializeInjection"))();
		pthread_mutex_lock(&lock);
		if (kinds[DEVICE]) put((uint64_t[23]){DEVICE, [16] = 0xfaull << 56, [17] = (uintptr_t) "Fake GPU", 1});
		pthread_mutex_unlock(&lock);
	}
	started = true;
	hooked = kinds[DRIVER] && any_is_on(apis, LAUNCH_ID);
	runtime_hooked = kinds[RUNTIME] && any_is_on(runtime_apis, RUNTIME_LAUNCH_ID);
	return 0;
}

int cuDriverGetVersion(int *version) {
	const char *chosen = getenv("FAKE_DRIVER_VERSION");
	*version = chosen ? atoi(chosen) : 12080;
	return 0;
}

// The stream of a launch is its grid's width, and one of them is in a green context.
int cuStreamGetGreenCtx(uintptr_t stream, void **context) {
	*context = stream == GREEN_GRID ? context : NULL;
	return 0;
}

int cuDeviceGetCount(int *count) {
	*count = has_context;
	return started ? 0 : 3;
}

int cuDevicePrimaryCtxGetState(int ordinal, unsigned *flags, int *active) {
	*flags = 0;
	*active = has_context && !ordinal;
	return 0;
}

int cuDevicePrimaryCtxRetain(void) { return 0; }
int cuDevicePrimaryCtxRelease_v2(void) { return 0; }
int cuCtxPushCurrent_v2(void) { return 0; }
int cuCtxPopCurrent_v2(void) { return 0; }
int cuThreadExchangeStreamCaptureMode(void) { return 0; }

int cuMemGetInfo_v2(size_t *available, size_t *total) {
	*available = 1 << 20;
	*total = 3 << 20;
	context_queries++;
	return context_error;
}

// CUPTI.

int cuptiGetVersion(uint32_t *version) {
	const char *chosen = getenv("FAKE_CUPTI_VERSION");
	*version = chosen ? (uint32_t)atoi(chosen) : 26;
	return 0;
}

int cuptiGetResultString(int result, const char **text) {
	*text = result == 27 ? "NOT_SUPPORTED" : "FAILED";
	return 0;
}

int cuptiSetThreadIdType(void) { return 0; }
int cuptiActivityEnableHWTrace(void) { return 27; }
int cuptiActivityEnableLatencyTimestamps(void) { return 0; }
int cuptiEnableDomain(void) { return 0; }

int cuptiActivityRegisterTimestampCallback(uint64_t (*clock)(void)) {
	pthread_mutex_lock(&lock);
	now = clock;
	return pthread_mutex_unlock(&lock);
}

int cuptiActivityRegisterCallbacks(void *on_request, void *on_complete) {
	pthread_mutex_lock(&lock);
	request = on_request;
	complete = on_complete;
	return pthread_mutex_unlock(&lock);
}

int cuptiUnsubscribe(void) {
	for (size_t id = 0; id < sizeof heard; id++) heard[id] = false;
	callback = NULL;
	return 0;
}

int cuptiSubscribe(uintptr_t *handle, void *fn) {
	if (callback) return 39;
	callback = fn;
	*handle = 1;
	return 0;
}

int cuptiGetCallbackName(int domain, uint32_t id, const char **name) {
	if (domain != DRIVER_DOMAIN) {
		if (id < 1 || id > RUNTIME_LAUNCH_ID) return 1;
		*name = runtime_names[id];
	} else if (id == START_ID || id == START_ID + 1) {
		*name = id == START_ID ? "cuProfilerStart" : "cuProfilerStop";
	} else if (id >= COPY_ID && id <= LAUNCH_EX_ID) {
		*name = more_names[id - COPY_ID];
	} else {
		if (id < 1 || id > LAUNCH_ID) return 1;
		*name = driver_names[id];
	}
	return 0;
}

// Counts the switches of kinds, at which old versions can deadlock beside a module's load.
static void switched(int kind) {
	if (!started) return;
	if (kind == MEMCPY || kind == KERNEL || kind == EXTERNAL || kind == MEMORY || kind == GRAPH) work_switches++;
	if (kind == DRIVER || kind == RUNTIME) call_switches++;
}

int cuptiActivityEnable(int kind) {
	switched(kind);
	if (kind == SERIAL && (kinds[KERNEL] || kinds[GRAPH])) return 14; // CUPTI_ERROR_NOT_COMPATIBLE
	if (kind == DRIVER && !kinds[DRIVER]) {
		hooked = started;
		set_all(apis, LAUNCH_ID, true);
	}
	if (kind == RUNTIME && !kinds[RUNTIME]) {
		runtime_hooked = started;
		set_all(runtime_apis, RUNTIME_LAUNCH_ID, true);
	}
	if (kind == DRIVER || kind == RUNTIME) whole_kinds++;
	// Enabling copies or sets while kernels are off does as much harm as removing a hook.
	bool is_transfer = kind == MEMCPY || kind == MEMSET;
	if (started && is_transfer && !kinds[kind] && !kinds[KERNEL] && !kinds[SERIAL]) unhookings++;
	kinds[kind] = true;
	return 0;
}

int cuptiActivityEnableAndDump(int kind) { return cuptiActivityEnable(kind); }

int cuptiActivityDisable(int kind) {
	bool was_on = kinds[kind];
	kinds[kind] = false;
	bool is_work = kind == MEMCPY || kind == MEMSET || kind == PEER_MEMCPY || kind == KERNEL;
	bool work_is_left = kinds[MEMCPY] || kinds[MEMSET] || kinds[PEER_MEMCPY] || kinds[KERNEL];
	if (was_on && (kind == DRIVER || (is_work && !work_is_left))) unhookings++;
	switched(kind);
	return 0;
}

int cuptiActivityEnableDriverApi(uint32_t id, uint8_t on) {
	if (id <= LAUNCH_ID) apis[id] = on;
	if (on && !started) kinds[DRIVER] = true;
	if (id == LAUNCH_ID && on) {
		holds++;
	} else if (id == LAUNCH_ID && holds) {
		holds--;
		if (!holds && !whole_kinds) unhookings++;
	}
	return id > LAUNCH_ID;
}

int cuptiActivityEnableRuntimeApi(uint32_t id, uint8_t on) {
	if (id > RUNTIME_LAUNCH_ID) return 1;
	runtime_apis[id] = on;
	if (on && !started) kinds[RUNTIME] = true;
	return 0;
}

int cuptiActivityPushExternalCorrelationId(int kind, uint64_t id) {
	if (kind != CUSTOM2) return 1;
	stack[depth++] = id;
	return 0;
}

int cuptiActivityPopExternalCorrelationId(int kind, uint64_t *id) {
	if (kind != CUSTOM2 || !depth) return 18; // CUPTI_ERROR_QUEUE_EMPTY
	depth--;
	if (id) *id = stack[depth];
	return 0;
}

int cuptiActivityFlushAll(uint32_t flags) {
	bool is_forced = flags & 1;
	if (is_forced) forced++;
	pthread_mutex_lock(&lock);
	if (is_forced) deliver_waiting();
	if (!running || is_forced) deliver();
	return pthread_mutex_unlock(&lock);
}

int cuptiActivityGetNumDroppedRecords(void *context, uint32_t stream, size_t *count) {
	(void)context;
	(void)stream;
	pthread_mutex_lock(&lock);
	*count = dropped;
	dropped = 0;
	return pthread_mutex_unlock(&lock);
}

int cuptiActivityGetNextRecord(uint8_t *start, size_t valid, uint8_t **record) {
	uint8_t *next = *record ? *record + size_of(*(uint32_t *)*record) : start;
	if (next >= start + valid) return 12; // CUPTI_ERROR_MAX_LIMIT_REACHED
	*record = next;
	return 0;
}
