// A handler knows neither the number nor the types of most functions' arguments. It takes more words and floats than
// any function has, and passes them all on. Both ABIs allow that, since the caller removes the arguments.

#include "front_calls.h"

#include <pthread.h>
#include <string.h>

#include "base.h"
#include "cuda_abi.h"
#include "front_gate.h"

typedef uintptr_t word;

// The longest list of arguments in CUDA 13.2 has 16 words.
#define WORDS_6 word a1, word a2, word a3, word a4, word a5, word a6
#define WORDS_11 WORDS_6, word a7, word a8, word a9, word a10, word a11
#define WORDS_22 WORDS_11, word a12, word a13, word a14, word a15, word a16, word a17, word a18, word a19, word a20, \
	word a21, word a22
#define PASS_6 a1, a2, a3, a4, a5, a6
#define PASS_11 PASS_6, a7, a8, a9, a10, a11
#define PASS_22 PASS_11, a12, a13, a14, a15, a16, a17, a18, a19, a20, a21, a22

// A handler's eighth float holds the bits of its route's address; see front_stubs.S.
#define FLOATS_7 double f1 UNUSED, double f2 UNUSED, double f3 UNUSED, double f4 UNUSED, double f5 UNUSED, \
	double f6 UNUSED, double f7 UNUSED
#define PASS_FLOATS f1, f2, f3, f4, f5, f6, f7
#define ROUTE FLOATS_7, double route_bits

// The address of the code that called the stub.
#define FROM __builtin_return_address(0)

typedef int short_fn(WORDS_6);
typedef int kernel_fn(WORDS_11);
typedef word any_fn(WORDS_22, FLOATS_7);
typedef int lookup_fn(const char *name, void **address, int version, uint64_t flags, void *status);

struct route otelgpu_routes[STUBS];

// This lock guards the choice of a free route.
static pthread_mutex_t routes_lock = PTHREAD_MUTEX_INITIALIZER;

static inline const struct route *route_of(double bits) {
	const struct route *route;
	memcpy(&route, &bits, sizeof route);
	return route;
}

static int pass_missing(void) { return CUDA_ABI_ERROR_NOT_FOUND; }

// Tells the observer of a failure, and leaves the gate. A query whose work is not ready has not failed.
__attribute__((noinline, cold)) static int leave_with_error(struct caller *caller, int result) {
	const struct observer *observer = atomic_load_explicit(&otelgpu_observer, memory_order_acquire);
	bool is_outermost = atomic_load_explicit(&caller->depth, memory_order_relaxed) == 1;
	if (result != CUDA_ABI_ERROR_NOT_READY && observer && is_outermost) observer->failed(&caller->data, result);
	gate_leave(caller);
	return result;
}

// Ends a call that is only passed on.
static inline int leave_with(struct caller *caller, int result) {
	if (__builtin_expect(result, 0)) return leave_with_error(caller, result);
	gate_leave(caller);
	return result;
}

static word pass_any(WORDS_22, ROUTE) {
	struct caller *caller = gate_enter(FROM);
	word result = ((any_fn *)route_of(route_bits)->real)(PASS_22, PASS_FLOATS);
	leave_with(caller, (int)result);
	return result;
}

// This is apart from pass_short, so that the common case need not save its arguments.
__attribute__((noinline, cold)) static int wait_and_pass_short(WORDS_6, double route_bits, const void *from) {
	struct caller *caller = otelgpu_gate_wait(from);
	return leave_with(caller, ((short_fn *)route_of(route_bits)->real)(PASS_6));
}

static int pass_short(WORDS_6, ROUTE) {
	struct caller *caller = gate_try_enter();
	if (!caller) return wait_and_pass_short(PASS_6, route_bits, FROM);
	return leave_with(caller, ((short_fn *)route_of(route_bits)->real)(PASS_6));
}

// Tells the observer of a call that is about to be made. Returns the observer to tell afterwards, or NULL.
static inline const struct observer *begin_call(struct caller *caller, const struct route *route,
                                                struct driver_call *call) {
	const struct observer *observer = atomic_load_explicit(&otelgpu_observer, memory_order_acquire);
	if (!observer || atomic_load_explicit(&caller->depth, memory_order_relaxed) != 1) return NULL;
	if (!call->stream) call->stream = route->per_thread ? CUDA_STREAM_PER_THREAD : CUDA_STREAM_LEGACY;
	observer->before(&caller->data, call);
	return observer;
}

static inline int end_call(struct caller *caller, const struct observer *observer, struct driver_call *call,
                           int result) {
	if (observer) observer->after(caller->data, call, result);
	gate_leave(caller);
	return result;
}

static int pass_kernel(WORDS_11, ROUTE) {
	const struct route *route = route_of(route_bits);
	struct caller *caller = gate_enter(FROM);
	struct driver_call call = {.kind = CALL_KERNEL, .count = 1, .object = (void *)a1, .stream = (void *)a9};
	const struct observer *observer = begin_call(caller, route, &call);
	int result = ((kernel_fn *)route->real)(PASS_11);
	return end_call(caller, observer, &call, result);
}

static int pass_kernel_ex(WORDS_6, ROUTE) {
	const struct route *route = route_of(route_bits);
	const struct cuda_launch_config *config = (const void *)a1;
	struct caller *caller = gate_enter(FROM);
	struct driver_call call = {.kind = CALL_KERNEL, .count = 1, .object = (void *)a2};
	if (config) call.stream = config->stream;
	const struct observer *observer = begin_call(caller, route, &call);
	int result = ((short_fn *)route->real)(PASS_6);
	return end_call(caller, observer, &call, result);
}

static int pass_by_table(WORDS_22, ROUTE) {
	const struct route *route = route_of(route_bits);
	const word arguments[] = {0, PASS_11};
	struct caller *caller = gate_enter(FROM);
	struct driver_call call;
	otelgpu_function_describe(route->function, arguments, &call);
	const struct observer *observer = begin_call(caller, route, &call);
	// Only a launch that is not known can have floats.
	int result = (int)((any_fn *)route->real)(PASS_22, PASS_FLOATS);
	return end_call(caller, observer, &call, result);
}

// Returns a stub that leads to a function of the driver. If none is left, the program gets the function itself.
static void *stub_for(void *real, const struct function *function, bool per_thread) {
	bool is_stub = (uintptr_t)real - (uintptr_t)otelgpu_stubs < sizeof otelgpu_stubs;
	if (is_stub || (function && function->handling == AS_IS)) return real;
	size_t first_unnamed = ((uintptr_t)otelgpu_unnamed_stubs - (uintptr_t)otelgpu_stubs) / STUB_SIZE;
	void *stub = real;
	pthread_mutex_lock(&routes_lock);
	for (size_t i = 0; i < STUBS && stub == real; i++) {
		struct route *route = &otelgpu_routes[i];
		if (i >= first_unnamed && !route->real) otelgpu_route_set(route, real, function, per_thread);
		bool same_stream = !function || !function->kind || route->per_thread == per_thread;
		if (route->real == real && route->function == function && same_stream) stub = otelgpu_stubs[i];
	}
	pthread_mutex_unlock(&routes_lock);
	return stub;
}

// Returns the row for a function that cuGetProcAddress has given.
static const struct function *identify(lookup_fn *lookup, const char *name, void *real, int version, uint64_t flags) {
	if (version <= KNOWN_VERSION) return otelgpu_function_of_version(name, version);
	void *known = NULL;
	int error = lookup(name, &known, KNOWN_VERSION, flags, NULL);
	if (!error && known == real) return otelgpu_function_of_version(name, KNOWN_VERSION);
	return otelgpu_function_of_future(name);
}

// The first form of cuGetProcAddress lacks the status, and ignores it.
static int pass_lookup(const char *name, void **address, int version, uint64_t flags, void *status, ROUTE) {
	lookup_fn *lookup = (lookup_fn *)route_of(route_bits)->real;
	struct caller *caller = gate_enter(FROM);
	int result = lookup(name, address, version, flags, status);
	if (!result && address && *address) {
		const struct function *function = identify(lookup, name, *address, version, flags);
		*address = stub_for(*address, function, flags & CUDA_ABI_GET_PROC_ADDRESS_PER_THREAD_DEFAULT_STREAM);
	}
	gate_leave(caller);
	return result;
}

static void *handler_for(const struct function *function, void *real) {
	if (!function) return (void *)pass_any;
	switch (function->handling) {
	case AS_IS: return real;
	case AS_SHORT: return (void *)pass_short;
	case AS_KERNEL: return (void *)pass_kernel;
	case AS_KERNEL_EX: return (void *)pass_kernel_ex;
	case AS_LOOKUP: return (void *)pass_lookup;
	default: return (void *)pass_by_table;
	}
}

void otelgpu_route_set(struct route *route, void *real, const struct function *function, bool per_thread) {
	*route = (struct route){
		.handler = real ? handler_for(function, real) : (void *)pass_missing,
		.real = real,
		.function = function,
		.per_thread = per_thread,
	};
}

void otelgpu_routes_forked(void) { routes_lock = (pthread_mutex_t)PTHREAD_MUTEX_INITIALIZER; }
