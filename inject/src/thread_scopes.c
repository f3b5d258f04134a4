#define _GNU_SOURCE
#include "thread_scopes.h"

#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>

#include "attributes.h"
#include "backend.h"
#include "base.h"
#include "capture_state.h"
#include "capture_switch.h"
#include "console.h"
#include "events.h"
#include "lock.h"
#include "log.h"
#include "scopes.h"
#include "system.h"

enum {
	MAX_DEPTH = 256,      // scopes on one thread's stack
	MAX_DETACHED = 4096,  // open scopes that belong to no thread
	MAX_THREAD_NAME = 63, // bytes
};

// The state lock guards all fields, since other threads reach a thread through its scopes.
struct thread {
	uint32_t tid;
	struct scope *top;      // of its stack, or NULL
	int depth;              // the number of scopes that were pushed on the stack
	int refused;            // the number of pushes after those that found no room, and are not yet popped
	struct scope *followed; // the scope that it follows, which may have ended, or NULL
	uint64_t followed_key;  // identifies what it follows; zero for nothing
	uint64_t backend_scope; // the id that the back end has for it
	bool assumed;           // the reader was told which scope its launches without an id are for
	uint64_t named_in;      // the generation of the reader that has its name
	char name[MAX_THREAD_NAME + 1];
};

static pthread_key_t thread_key;
static bool has_thread_key;

// These are under the state lock.
static int64_t backend_since;          // since when the back end takes ids, or zero
static uint64_t reader_generation = 1; // goes up with each new reader
static int detached_count;

static uint64_t id_of(const struct scope *scope) { return scope ? scope->id : 0; }

// Returns the scope that a thread follows, unless that has ended.
static struct scope *open_followed(const struct thread *thread) {
	return thread->followed && !thread->followed->ended ? thread->followed : NULL;
}

// Returns the scope that a thread works for, or NULL.
static struct scope *innermost(const struct thread *thread) {
	// Inside a scope that found no room, the outer scope might be another request's.
	if (thread->refused) return NULL;
	for (struct scope *scope = thread->top; scope; scope = scope->below) {
		if (scope->followed_key == thread->followed_key && scope->closer != BY_TRAINER_IDLE) return scope;
	}
	return open_followed(thread);
}

static void end_and_free(struct scope *scope) {
	if (scope) otelgpu_scope_end(scope);
	free(scope);
}

static void add_to_stack(struct thread *thread, struct scope *scope, const void *closer) {
	scope->closer = closer;
	scope->followed_key = thread->followed_key;
	scope->below = thread->top;
	thread->top = scope;
}

// Ends and frees a scope, which may be anywhere on the stack.
static void remove_from_stack(struct thread *thread, struct scope *scope) {
	struct scope **link = &thread->top;
	while (*link != scope) link = &(*link)->below;
	*link = scope->below;
	end_and_free(scope);
}

static void stop_assuming(struct thread *thread) {
	if (thread->assumed) otelgpu_event_assume(thread->tid, 0, otelgpu_now());
	thread->assumed = false;
}

static void on_thread_exit(void *data) {
	struct thread *thread = data;
	otelgpu_lock();
	stop_assuming(thread);
	while (thread->top) remove_from_stack(thread, thread->top);
	end_and_free(thread->followed);
	otelgpu_unlock();
	free(thread);
}

void otelgpu_threads_init(void) { has_thread_key = pthread_key_create(&thread_key, on_thread_exit) == 0; }

// Returns the calling thread's data, which it makes at the first call, or NULL.
static struct thread *calling_thread(void) {
	if (!has_thread_key) return NULL;
	struct thread *thread = pthread_getspecific(thread_key);
	if (thread) return thread;

	thread = calloc(1, sizeof *thread);
	if (!thread) return NULL;
	thread->tid = otelgpu_thread_id();
	// The thread has the system's name until the program gives it another.
	prctl(PR_GET_NAME, thread->name);
	if (pthread_setspecific(thread_key, thread) != 0) {
		free(thread);
		return NULL;
	}
	return thread;
}

// Takes the state lock and returns the calling thread. Without memory it returns NULL, and does not hold the lock.
static struct thread *lock_thread(void) {
	otelgpu_lock();
	struct thread *thread = calling_thread();
	if (!thread) otelgpu_unlock();
	return thread;
}

static void announce_name(struct thread *thread) {
	if (!*thread->name || thread->named_in == reader_generation) return;
	if (otelgpu_event_thread_name(thread->tid, thread->name)) thread->named_in = reader_generation;
}

// Releases the state lock, and then makes the back end agree with the thread. If the scope that was just opened
// needs capture, it also switches that on. Returns the id of the thread's innermost scope.
static uint64_t unlock_and_sync(struct thread *thread, const struct scope *opened) {
	uint64_t id = id_of(innermost(thread));
	uint64_t previous = thread->backend_scope;
	uint64_t next = backend_since ? id : 0;
	thread->backend_scope = next;
	bool needs_switch = opened && opened->admitted && otelgpu_capture_awaits_switch();
	stop_assuming(thread);
	announce_name(thread);
	otelgpu_unlock();

	if (previous != next) otelgpu_backend()->set_scope(previous, next);
	if (needs_switch) otelgpu_switch_update();
	return id;
}

// Returns the id of the thread's innermost scope, which is about to get a child.
static uint64_t innermost_as_parent(const struct thread *thread) {
	struct scope *parent = innermost(thread);
	if (parent) parent->is_parent = true;
	return id_of(parent);
}

// Returns how deep the thread is in scopes with this closer, counting those that found no room.
static int depth_of(const struct thread *thread, const void *closer) {
	int depth = thread->refused;
	for (const struct scope *scope = thread->top; scope; scope = scope->below) {
		if (scope->closer == closer) depth++;
	}
	return depth;
}

void otelgpu_report_no_room(void) {
	static atomic_flag warned = ATOMIC_FLAG_INIT;
	otelgpu_lock();
	otelgpu_event_count(COUNT_NO_ROOM);
	otelgpu_unlock();
	if (atomic_flag_test_and_set(&warned)) return;
	otelgpu_say("too many scopes are open, so work lacks its parent; look for ranges or samples that are never ended");
}

static bool is_too_deep(const struct thread *thread) { return thread->refused || thread->depth == MAX_DEPTH; }

// Opens a scope on the thread's stack. Returns NULL if there is no room.
static struct scope *push(struct thread *thread, const struct scope_options *options, const void *closer,
                          uint64_t parent) {
	struct scope *scope = is_too_deep(thread) ? NULL : otelgpu_scope_open(options, thread, thread->tid, parent);
	if (!scope) return NULL;
	add_to_stack(thread, scope, closer);
	thread->depth++;
	return scope;
}

otelgpu_status otelgpu_thread_push(const struct scope_options *options, const void *closer, int *depth) {
	struct thread *thread = lock_thread();
	if (!thread) return OTELGPU_ERROR_FULL;
	if (depth) *depth = depth_of(thread, closer);
	bool too_deep = is_too_deep(thread);
	struct scope *scope = push(thread, options, closer, innermost_as_parent(thread));
	if (!scope) thread->refused++;
	unlock_and_sync(thread, scope);

	if (scope) return OTELGPU_OK;
	otelgpu_report_no_room();
	return too_deep ? OTELGPU_ERROR_TOO_DEEP : OTELGPU_ERROR_FULL;
}

static bool is_of_c_api(const void *closer) { return closer == BY_LEAVE || closer == BY_END || closer == BY_BATCH_END; }

// The C API's scopes nest among themselves, and so do those of each NVTX domain.
static bool nest_together(const void *a, const void *b) { return a == b || (is_of_c_api(a) && is_of_c_api(b)); }

// Returns the scope that is next to be closed among those that nest with closer. Of tasks that interleave, each
// closes its own.
static struct scope *next_to_close(const struct thread *thread, const void *closer) {
	struct scope *of_another_task = NULL;
	for (struct scope *scope = thread->top; scope; scope = scope->below) {
		if (!nest_together(closer, scope->closer)) continue;
		if (scope->followed_key == thread->followed_key) return scope;
		if (!of_another_task) of_another_task = scope;
	}
	return of_another_task;
}

// Removes the child that holds the later attributes of a scope on the stack, if it has one.
static void remove_attribute_child(struct thread *thread, const struct scope *parent) {
	for (struct scope *scope = thread->top; scope != parent; scope = scope->below) {
		if (scope->closer == BY_PARENT && scope->parent == parent->id) {
			remove_from_stack(thread, scope);
			return;
		}
	}
}

otelgpu_status otelgpu_thread_pop(const void *closer, int *depth) {
	struct thread *thread = lock_thread();
	if (!thread) return OTELGPU_ERROR_FULL;
	otelgpu_status status = OTELGPU_OK;
	struct scope *scope = next_to_close(thread, closer);
	if (thread->refused) {
		thread->refused--;
	} else if (scope && scope->closer == closer) {
		remove_attribute_child(thread, scope);
		remove_from_stack(thread, scope);
		thread->depth--;
	} else {
		status = OTELGPU_ERROR_UNBALANCED;
	}
	if (depth) *depth = depth_of(thread, closer);
	unlock_and_sync(thread, NULL);
	return status;
}

uint64_t otelgpu_thread_push_under(const struct scope_options *options, const void *closer, uint64_t parent) {
	struct thread *thread = lock_thread();
	if (!thread) return 0;
	struct scope *scope = push(thread, options, closer, parent);
	if (scope) scope->is_parent = true;
	uint64_t id = id_of(scope);
	unlock_and_sync(thread, scope);
	if (!id) otelgpu_report_no_room();
	return id;
}

void otelgpu_thread_remove(uint64_t id, int64_t end) {
	struct thread *thread = lock_thread();
	if (!thread) return;
	struct scope *scope = thread->top;
	while (scope && scope->id != id) scope = scope->below;
	if (scope && (scope->closer == BY_TRAINER || scope->closer == BY_TRAINER_IDLE)) {
		scope->end = end;
		remove_attribute_child(thread, scope);
		remove_from_stack(thread, scope);
		thread->depth--;
	}
	unlock_and_sync(thread, NULL);
}

// What the reader has been told of a scope cannot change. So attributes that are set later go on a child of the
// scope, which lies above it on the stack and ends with it. Setting them again replaces that child.
static otelgpu_status add_attributes(struct thread *thread, const otelgpu_attribute *attributes, size_t count) {
	if (thread->refused) return OTELGPU_ERROR_TOO_DEEP;
	struct scope *scope = innermost(thread);
	// What a thread follows is replaced at each switch of task, and would lose the attributes.
	if (!scope || scope == thread->followed) return OTELGPU_ERROR_UNBALANCED;

	// This is static to spare the stack of the program's thread.
	static char new_set[MAX_SET_SIZE];
	const char *old_set = otelgpu_scope_attributes(scope);
	otelgpu_status status = otelgpu_set_pack(new_set, old_set, attributes, count);
	if (otelgpu_sets_equal(old_set, new_set)) return status;

	bool replaces_child = scope->closer == BY_PARENT;
	uint64_t parent = replaces_child ? scope->parent : scope->id;
	struct scope_options options = {.attributes = new_set};
	struct scope *child = otelgpu_scope_open(&options, thread, thread->tid, parent);
	if (!child) return OTELGPU_ERROR_FULL;
	if (replaces_child) {
		remove_from_stack(thread, scope);
	} else {
		scope->is_parent = true;
	}
	add_to_stack(thread, child, BY_PARENT);
	return child->attributes ? status : OTELGPU_ERROR_FULL;
}

otelgpu_status otelgpu_thread_add_attributes(const otelgpu_attribute *attributes, size_t count) {
	struct thread *thread = lock_thread();
	if (!thread) return OTELGPU_ERROR_FULL;
	otelgpu_status status = add_attributes(thread, attributes, count);
	unlock_and_sync(thread, NULL);
	return status;
}

static uint64_t mix(uint64_t hash, uint64_t word) {
	hash = (hash ^ word) * HASH_MULTIPLIER;
	return hash ^ hash >> 29;
}

// Adds a trace id and the span id that follows it to a hash.
static uint64_t mix_ids(uint64_t hash, const void *ids) {
	uint64_t words[3];
	memcpy(words, ids, sizeof words);
	for (size_t i = 0; i < COUNT(words); i++) hash = mix(hash, words[i]);
	return hash;
}

// Returns a hash of a span's ids, a batch's members and a parent scope, which is zero only if there is none of them.
static uint64_t followed_key_of(const struct scope_options *options, uint64_t parent) {
	if (!options->context && !parent) return 0;
	uint64_t hash = mix(mix(0, parent), options->member_count);
	if (options->context) hash = mix_ids(hash, options->context);
	for (size_t i = 0; i < options->member_count; i++) hash = mix_ids(hash, &options->members[i]);
	return hash | 1;
}

// Reports whether something has changed about the span that a scope stands for.
static bool is_outdated(const struct scope *scope, const struct scope_options *options) {
	if (!options->context) return false;
	if ((scope->context.flags & OTELGPU_INFERRED) != (options->context->flags & OTELGPU_INFERRED)) return true;
	if (strncmp(scope->name, options->name, MAX_NAME) != 0) return true;
	return !otelgpu_sets_equal(scope->attributes, options->attributes);
}

uint64_t otelgpu_thread_follow(const struct scope_options *options, uint64_t parent) {
	struct thread *thread = lock_thread();
	if (!thread) return 0;
	uint64_t key = followed_key_of(options, parent);
	struct scope *opened = NULL;
	if (key != thread->followed_key || !open_followed(thread) || is_outdated(thread->followed, options)) {
		end_and_free(thread->followed);
		if (key) opened = otelgpu_scope_open(options, thread, thread->tid, parent);
		thread->followed = opened;
		thread->followed_key = key;
	}
	uint64_t id = id_of(thread->followed);
	unlock_and_sync(thread, opened);
	return id;
}

uint64_t otelgpu_thread_sync(void) {
	struct thread *thread = lock_thread();
	return thread ? unlock_and_sync(thread, NULL) : 0;
}

uint64_t otelgpu_thread_open_detached(const struct scope_options *given) {
	struct thread *thread = lock_thread();
	if (!thread) return 0;
	// A batch takes a copy of the attributes: it can outlive its parent, which a later reader then never hears of.
	struct scope_options options = *given;
	bool takes_attributes = options.kind == KIND_BATCH && !options.attributes;
	if (takes_attributes) options.attributes = otelgpu_scope_attributes(innermost(thread));
	struct scope *scope = NULL;
	if (detached_count < MAX_DETACHED) {
		scope = otelgpu_scope_open(&options, NULL, thread->tid, innermost_as_parent(thread));
	}
	uint64_t id = id_of(scope);
	if (scope) {
		scope->is_parent = true;
		detached_count++;
	}
	unlock_and_sync(thread, scope);
	if (!id) otelgpu_report_no_room();
	return id;
}

void otelgpu_thread_end_by_id(uint64_t id) {
	struct thread *thread = lock_thread();
	if (!thread) return;
	struct scope *scope = otelgpu_scope_find(id);
	if (scope && !scope->thread && scope->closer != BY_HANDLE) {
		end_and_free(scope);
		detached_count--;
	} else if (scope && scope->thread && scope == scope->thread->followed) {
		// If another thread follows the scope, its id stays with that thread's launches until the thread next calls
		// the library. The reader knows that the scope has ended, and gives it no more work.
		otelgpu_scope_end(scope);
	}
	unlock_and_sync(thread, NULL);
	if (otelgpu_backend()->end_scope) otelgpu_backend()->end_scope(id);
}

otelgpu_status otelgpu_thread_set_name(const char *name) {
	struct thread *thread = lock_thread();
	if (!thread) return OTELGPU_ERROR_FULL;
	size_t length = strnlen(name, MAX_THREAD_NAME);
	memcpy(thread->name, name, length);
	thread->name[length] = 0;
	thread->named_in = 0;
	unlock_and_sync(thread, NULL);
	return OTELGPU_OK;
}

// Returns false if a log that is wanted found no room.
static bool write_log(const struct thread *thread, const char *text) {
	if (otelgpu_capture_is_disabled()) {
		// Only the console's answers are wanted while capture is disabled.
		if (!otelgpu_console_is_worker()) return true;
		return otelgpu_event_log(thread->tid, 0, text);
	}
	if (!otelgpu_scopes_announce()) return false;
	return otelgpu_event_log(thread->tid, id_of(innermost(thread)), text);
}

otelgpu_status otelgpu_thread_log(const char *text) {
	struct thread *thread = lock_thread();
	if (!thread) return OTELGPU_ERROR_FULL;
	bool written = write_log(thread, text);
	unlock_and_sync(thread, NULL);
	return written ? OTELGPU_OK : OTELGPU_ERROR_FULL;
}

// A thread that opened its scope before the back end ran has given the back end no id, and no other thread can do
// that for it. So this tells the reader which scope to assume for such a thread's launches.
static void assume_scopes(void) {
	if (!backend_since) return;
	for (struct scope *scope = otelgpu_scopes_oldest(); scope; scope = scope->newer) {
		struct thread *thread = scope->thread;
		if (!thread || thread->backend_scope || scope != innermost(thread)) continue;
		int64_t since = scope->start > backend_since ? scope->start : backend_since;
		thread->assumed = otelgpu_event_assume(thread->tid, scope->id, since);
	}
}

void otelgpu_threads_use_backend(int64_t since) {
	backend_since = since;
	assume_scopes();
}

void otelgpu_threads_restate(void) {
	reader_generation++;
	assume_scopes();
}

// Keeps a scope in a forked child. It becomes a plain one, since the parent reports the sample, range or batch.
static void keep_after_fork(struct scope *scope, uint32_t tid) {
	if (scope->kind != KIND_PLAIN) scope->name = "";
	scope->kind = KIND_PLAIN;
	scope->member_count = 0;
	scope->member_sets_size = 0;
	scope->tid = tid;
	bool readmit = scope->admitted && (scope->context.flags & OTELGPU_SAMPLED);
	scope->admitted = readmit ? otelgpu_capture_admit(scope->context.trace, otelgpu_now()) : NULL;
	otelgpu_scopes_append(scope);
}

// Keeps a stack and a followed scope, either of which may be NULL, in the order in which they began.
static void keep_oldest_first(struct scope *top, struct scope *followed, uint32_t tid) {
	if (followed && (!top || followed->id > top->id)) {
		keep_oldest_first(top, NULL, tid);
		keep_after_fork(followed, tid);
	} else if (top) {
		keep_oldest_first(top->below, followed, tid);
		keep_after_fork(top, tid);
	}
}

// Other threads may have been in the middle of a change at the fork, so nothing of theirs is looked at.
void otelgpu_threads_forked(void) {
	backend_since = 0;
	detached_count = 0;
	reader_generation++;
	struct thread *thread = has_thread_key ? pthread_getspecific(thread_key) : NULL;
	if (!thread) return;
	thread->tid = otelgpu_thread_id();
	thread->backend_scope = 0;
	thread->assumed = false;
	keep_oldest_first(thread->top, open_followed(thread), thread->tid);
}
