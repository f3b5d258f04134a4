// A program that uses the fake driver as each line of its input says, and answers with a number: zero for success,
// unless the command asks for something. route.c describes its arguments.
//
// In the comments on commands, S is a stream: 0 is the null stream, 1 the legacy one, 2 the per-thread one, and 3 to 15
// are those that "stream" makes. G is a graph, D a device, T a thread and N a request.

#define _GNU_SOURCE
#include <dlfcn.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include "otelgpu.h"
#include "program.h"

#ifdef WITH_NVTX
#include <nvtx3/nvToolsExt.h>
#endif

enum { UNKNOWN_COMMAND = -1000 };
enum { MAX_WORDS = 6, MAX_MEMBERS = 16 };

// A command, split at its spaces. Words that it lacks are empty, and their numbers zero.
struct command {
	const char *line;
	char word[MAX_WORDS][128];
	int number[MAX_WORDS];
};

#define ON(name) if (!strcmp(c->word[0], name))

static CUstream streams[16] = {NULL, LEGACY_STREAM, PER_THREAD_STREAM};
static CUgraph graphs[16];

// Request n has the trace and span id n.
static const char *traceparent(char *text, int number, bool sampled) {
	sprintf(text, "00-%032x-%016x-%02x", number, number, sampled);
	return text;
}

int enter_request(int number, bool sampled) {
	char text[64];
	char operation[32];
	snprintf(operation, sizeof operation, "request%d", number);
	return otelgpu_enter(traceparent(text, number, sampled), NULL, operation);
}

// The members are the requests from 1 on, and each weighs its number.
static int begin_batch(int count) {
	char texts[MAX_MEMBERS][64];
	otelgpu_member members[MAX_MEMBERS];
	for (int i = 0; i < count; i++) members[i] = (otelgpu_member){traceparent(texts[i], i + 1, true), i + 1};
	return otelgpu_batch_begin("step", members, (size_t)count);
}

static int64_t obey_about_scopes(const struct command *c) {
	ON("request") return enter_request(c->number[1], true);    // N, whose operation is requestN
	ON("unsampled") return enter_request(c->number[1], false); // N
	ON("leave") return otelgpu_leave();
	ON("set") return otelgpu_set_attributes(&(otelgpu_attribute){c->word[1], c->word[2]}, 1); // key value
	ON("begin") return otelgpu_begin(otelgpu_intern(c->word[1]), 0);                          // name
	ON("end") return otelgpu_end();
	ON("batch") return begin_batch(c->number[1]); // members
	ON("endbatch") return otelgpu_batch_end();
#ifdef WITH_NVTX
	ON("push") return nvtxRangePushA(c->word[1]) < 0; // name
	ON("pop") return nvtxRangePop() < 0;
	ON("domain") return nvtxDomainCreateA(c->word[1]) != NULL; // name; this answers whether it has a handle
#endif
	return UNKNOWN_COMMAND;
}

static int allocate(size_t megabytes) {
	CUdeviceptr memory;
	return CALL(cuMemAlloc_v2, &memory, megabytes << 20);
}

static int64_t obey_about_contexts(const struct command *c) {
	ON("init") return start_cuda();                     // This answers -1 if there is no driver.
	ON("device") return use_device(c->number[1]);       // D, whose primary context becomes current
	ON("context") return create_context(c->number[1]);  // D, on which it makes a context that becomes current
	ON("destroycontext") return destroy_context();      // the current one
	ON("keepcontext") return keep_context();            // the current one
	ON("keptcontext") return use_kept_context();        // It becomes current.
	ON("destroygreen") return destroy_green_context();  // the last one
	ON("reset") return CALL(cuDevicePrimaryCtxReset_v2, c->number[1]);            // D
	ON("releasecontext") return CALL(cuDevicePrimaryCtxRelease_v2, c->number[1]); // D
	ON("synccontext") return synchronize_context();
	ON("allocate") return allocate((size_t)c->number[1]); // MiB, of the 16 GiB that a device has
	ON("unload") return unload_kernels();
	return UNKNOWN_COMMAND;
}

// The words are: S name microseconds [count [grid]]. The kernel's symbol is the name, mangled as a function.
static int launch_by(enum launch_call call, const struct command *c) {
	return launch((struct launch){
		.call = call,
		.stream = streams[c->number[1]],
		.name = c->word[2],
		.microseconds = c->number[3],
		.count = *c->word[4] ? c->number[4] : 1,
		.grid = *c->word[5] ? (unsigned)c->number[5] : 1,
	});
}

static int64_t count_nodes(CUgraph graph) {
	size_t count = 0;
	CALL(cuGraphGetNodes, graph, NULL, &count);
	return (int64_t)count;
}

// These commands begin with S.
static int64_t obey_about_streams(const struct command *c) {
	CUstream *stream = streams + (unsigned)c->number[1] % 16;
	ON("stream") return CALL(cuStreamCreate, stream, STREAM_NON_BLOCKING);
	ON("blockingstream") return CALL(cuStreamCreate, stream, 0);
	ON("greenstream") return create_green_context(stream, c->number[2]); // D, on which it makes a green context
	ON("destroystream") return CALL(cuStreamDestroy_v2, *stream);
	ON("sync") return CALL(cuStreamSynchronize, *stream);
	ON("wait") return wait_for_stream(*stream, streams[c->number[2]]); // S, for which it waits by an event
	ON("launch") return launch_by(BY_KERNEL, c);
	ON("launchex") return launch_by(BY_KERNEL_EX, c);
	ON("launchcooperative") return launch_by(BY_COOPERATIVE, c);
	ON("launchlibrary") return launch_by(BY_LIBRARY, c); // with a CUkernel
	ON("launchfuture") return launch_by(BY_FUTURE, c);
	ON("launchfutureform") return launch_by(BY_FUTURE_FORM, c);
	ON("transfer") return transfer(*stream, c->word[2], (size_t)c->number[3]); // sort bytes; see transfer
	ON("capture") return CALL(cuStreamBeginCapture_v2, *stream, c->number[2]); // mode
	ON("endcapture") return end_capture(*stream, &graphs[c->number[2]]);       // G
	ON("replay") return CALL(cuGraphLaunch, graphs[c->number[2]], *stream);    // G
	return UNKNOWN_COMMAND;
}

// Returns what follows the first two words.
static const char *rest_of(const struct command *c) { return c->line + strlen(c->word[0]) + strlen(c->word[1]) + 2; }

static int64_t obey_about_threads(const struct command *c) {
	ON("on") { // T command
		start_on_thread(c->number[1], rest_of(c));
		return finish_on_thread(c->number[1]);
	}
	ON("start") { // T command, whose answer "finish" gives
		start_on_thread(c->number[1], rest_of(c));
		return 0;
	}
	ON("finish") return finish_on_thread(c->number[1]);                        // T
	ON("endthread") return end_thread(c->number[1]);                           // T
	ON("busy") return start_busy_threads(c->number[1], streams[c->number[2]]); // threads [S]
	ON("rest") return stop_busy_threads();
	ON("busykernels") return busy_launches(c->number[1], false); // N
	ON("busygraphs") return busy_launches(c->number[1], true);   // N
	return UNKNOWN_COMMAND;
}

// The child answers, and reads the input until it exits. The parent then answers with the child's status.
static int fork_and_wait(void) {
	pid_t child = fork();
	int status = 0;
	if (child) waitpid(child, &status, 0);
	return status;
}

static int64_t count(const char *name) {
	static const char *const names[COUNTERS] = {
		[COUNT_WORK] = "work",
		[COUNT_TRACED_WORK] = "traced",
		[COUNT_EVENTS] = "events",
		[COUNT_PEAK_EVENTS] = "peakevents",
		[COUNT_EVENT_RECORDS] = "records",
		[COUNT_ATTACHED] = "attached",
		[COUNT_DETACHED] = "detached",
		[COUNT_WAITING] = "waiting",
	};
	for (enum counter counter = 0; counter < COUNTERS; counter++) {
		if (!strcmp(names[counter], name)) return controls()->count(counter);
	}
	return UNKNOWN_COMMAND;
}

// Reports whether the route leads to another library than the one that has the table of controls.
static bool is_in_front_library(const char *name) {
	Dl_info function;
	Dl_info driver;
	return dladdr(find(name), &function) && dladdr(controls(), &driver) && function.dli_fbase != driver.dli_fbase;
}

static int set_other_profiler(int on) {
	int (*set)(int) = dlsym(dlopen(getenv("OTELGPU_CUPTI_PATH"), RTLD_NOW), "fake_other_profiler");
	return set(on);
}

// Passes a command on to the library that stands in for NCCL.
static int call_nccl(const char *line) {
	int (*obey_nccl)(const char *) = dlsym(dlopen(getenv("FAKE_NCCL"), RTLD_NOW), "nccl_obey");
	return obey_nccl(line);
}

static int64_t obey_about_the_rest(const struct command *c) {
	ON("has") return find(c->word[1]) != NULL; // function
	ON("fronted") return is_in_front_library(c->word[1]); // function
	ON("nccl") return call_nccl(c->line + strlen("nccl")); // command
	ON("future") return call_future_function();
	ON("nodes") return count_nodes(graphs[c->number[1]]);      // G
	ON("count") return count(c->word[1]);                      // name; see count
	ON("otherprofiler") return set_other_profiler(c->number[1]); // 1 or 0
	ON("release") {                                            // This ends the endless kernels.
		controls()->release();
		return 0;
	}
	ON("sleep") return usleep((unsigned)c->number[1] * 1000); // milliseconds
	ON("fork") return fork_and_wait();
	ON("exit") exit(c->number[1]);
	ON("_exit") _exit(c->number[1]);
	return UNKNOWN_COMMAND;
}

// Carries out a line a number of times, until an answer is not zero.
static int64_t repeat(int times, const char *line) {
	int64_t answer = 0;
	for (int i = 0; i < times && !answer; i++) answer = obey(line);
	return answer;
}

// Carries out one command.
static int64_t obey_one(const char *line) {
	static int64_t (*const groups[])(const struct command *) = {
		obey_about_scopes, obey_about_contexts, obey_about_streams, obey_about_threads, obey_about_the_rest,
	};
	struct command c = {.line = line};
	sscanf(line, "%127s %127s %127s %127s %127s %127s",
	       c.word[0], c.word[1], c.word[2], c.word[3], c.word[4], c.word[5]);
	for (int i = 0; i < MAX_WORDS; i++) c.number[i] = atoi(c.word[i]);
	int64_t answer = UNKNOWN_COMMAND;
	for (size_t i = 0; i < sizeof groups / sizeof *groups && answer == UNKNOWN_COMMAND; i++) answer = groups[i](&c);
	return answer;
}

// A line may have several commands with semicolons between them. The first answer that is not zero ends it.
// A line that begins with a number and a colon is repeated that often.
int64_t obey(const char *line) {
	char *after_number;
	int times = (int)strtol(line, &after_number, 10);
	if (*after_number == ':') return repeat(times, after_number + 1);
	char copy[512];
	snprintf(copy, sizeof copy, "%s", line);
	char *rest = copy;
	int64_t answer = 0;
	while (rest && !answer) {
		char *command = strsep(&rest, ";");
		answer = obey_one(command + strspn(command, " "));
	}
	return answer;
}

int main(int count, char **arguments) {
	choose_route(count, arguments);
	setvbuf(stdin, NULL, _IONBF, 0); // A forked child takes over in the middle of the input.
	char line[512];
	while (fgets(line, sizeof line, stdin)) {
		line[strcspn(line, "\n")] = 0;
		printf("%" PRId64 "\n", obey(line));
		fflush(stdout);
	}
	return 0;
}
