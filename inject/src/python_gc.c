// Times Python's garbage collections, as a callback in gc.callbacks.
//
// The callback is not written in Python, because a signal's handler could then run inside it, and the collector would
// swallow that handler's exception, such as KeyboardInterrupt.

#define _GNU_SOURCE
#include <dlfcn.h>
#include <stdatomic.h>
#include <stdio.h>

#include "events.h"
#include "hook.h"
#include "system.h"

// Most collections are of the youngest generation and take less than this many nanoseconds. They explain no gap.
enum { SHORTEST_COLLECTION = 100 * 1000 };

// These belong to CPython's stable ABI.
static int (*compare_text)(void *object, const char *text);
static void *(*item_of)(void *dict, const char *key);
static long (*as_long)(void *object);

// The start of the present collection, or zero. Python runs one at a time.
static _Atomic int64_t collecting_since;

int otelgpu_hook_prepare_collections(void) {
	compare_text = dlsym(RTLD_DEFAULT, "PyUnicode_CompareWithASCIIString");
	item_of = dlsym(RTLD_DEFAULT, "PyDict_GetItemString");
	as_long = dlsym(RTLD_DEFAULT, "PyLong_AsLong");
	return compare_text && item_of && as_long;
}

void otelgpu_hook_collection(void *phase, void *info) {
	if (compare_text(phase, "start") == 0) {
		collecting_since = otelgpu_now();
		return;
	}
	int64_t start = atomic_exchange(&collecting_since, 0);
	if (!start || otelgpu_now() - start < SHORTEST_COLLECTION) return;
	void *generation = item_of(info, "generation");
	if (!generation) return;
	char name[32];
	snprintf(name, sizeof name, "generation %ld", as_long(generation));
	otelgpu_hook_call(HOST_CALL_COLLECT, name, start);
}
