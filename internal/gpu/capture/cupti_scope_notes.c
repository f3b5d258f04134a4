//go:build cgo && linux && (amd64 || arm64)

// Ties CUPTI's records of launch calls to the scopes of goroutines.
//
// CUPTI asks our clock for a call's start, on the calling thread, and records that time as it is.
// So the clock is a hook in each launch, which costs nothing more and needs no subscriber. When a
// thread works for another scope than before, or from another stack, the clock writes a note for the
// reader. The lowest bit of the time says whether the thread's latest note holds for this call.
// A call whose note found no room therefore has no scope, and never the scope of an earlier note.

#define _GNU_SOURCE
#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "cupti_scope_notes.h"
#include "goroutine_stacks.h"
#include "goroutines.h"

// The reader takes the notes 20 times a second. No process launches that many kernels meanwhile.
enum { MAX_NOTES = 1 << 16 };

static _Atomic bool wanted, with_stacks;

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct otelgpu_scope_note notes[MAX_NOTES];
static size_t written, taken;

// Each thread's latest note. A __thread variable would make the injected library depend on the loader.
static pthread_key_t latest_key;
static bool have_key;

void otelgpu_scope_notes_want(bool on, bool stacks) {
	pthread_mutex_lock(&lock);
	if (on && !have_key) have_key = !pthread_key_create(&latest_key, free);
	wanted = on && have_key;
	with_stacks = stacks;
	written = 0;
	taken = 0;
	pthread_mutex_unlock(&lock);
}

// Returns the calling thread's latest note, which has no scope at first, or NULL without memory.
static struct otelgpu_scope_note *latest_note(void) {
	struct otelgpu_scope_note *latest = pthread_getspecific(latest_key);
	if (latest) return latest;
	latest = calloc(1, sizeof *latest);
	if (!latest || pthread_setspecific(latest_key, latest)) {
		free(latest);
		return NULL;
	}
	latest->thread = (uint32_t)syscall(SYS_gettid);
	return latest;
}

static bool write_note(struct otelgpu_scope_note note) {
	pthread_mutex_lock(&lock);
	bool has_room = written < MAX_NOTES;
	if (has_room) notes[written++] = note;
	pthread_mutex_unlock(&lock);
	return has_room;
}

uint64_t otelgpu_scope_notes_mark(uint64_t time) {
	if (!wanted) return time;
	uint64_t with_scope = time | 1;
	uint64_t without_scope = with_scope - 1;
	uint64_t scope = otelgpu_goroutine_scope();
	uint32_t stack = with_stacks ? otelgpu_goroutine_stack() : 0;
	struct otelgpu_scope_note *latest = scope || stack ? latest_note() : NULL;
	if (!latest) return without_scope;
	bool is_same = scope == latest->scope && stack == latest->stack;
	if (is_same && with_scope - latest->time < OTELGPU_SCOPE_NOTE_LIFE) return with_scope;

	struct otelgpu_scope_note note = {.time = with_scope, .scope = scope, .thread = latest->thread, .stack = stack};
	if (!write_note(note)) return without_scope;
	*latest = note;
	return with_scope;
}

size_t otelgpu_scope_notes_take(struct otelgpu_scope_note *into, size_t room) {
	pthread_mutex_lock(&lock);
	size_t count = written - taken < room ? written - taken : room;
	memcpy(into, notes + taken, count * sizeof *notes);
	taken += count;
	if (taken == written) {
		written = 0;
		taken = 0;
	}
	pthread_mutex_unlock(&lock);
	return count;
}
