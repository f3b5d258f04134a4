// Gives a worker the scope for the jobs that it holds: one request's span, or a batch. _holding.py has the rules for
// jobs that are in doubt.

#include <stdlib.h>
#include <string.h>

#include "base.h"
#include "hook.h"
#include "python_hook.h"

// The jobs that share a worker's time now, with None for each that is doubtful.
struct sharers {
	object *owner; // a reference to the dict or the list that keeps them alive
	object **jobs;
	ssize_t count;
	object *first_jobs[64];
};

static void release_sharers(struct sharers *sharers) {
	discard(sharers->owner);
	if (sharers->jobs != sharers->first_jobs) free(sharers->jobs);
}

static bool is_surely_active(const struct references *refs, object *job, object *ticket) {
	if (peek(ticket, refs->ticket_state) != refs->zero) return false;
	return !is_set(refs, ticket, refs->ticket_may_be_borrowed) && is_open(refs, job);
}

// Lists all the jobs of a holding, and reports whether the worker simply works for them all.
static bool list_all(const struct references *refs, object *holding, struct sharers *into) {
	if (peek(holding, refs->holding_away) != refs->empty_tuple) return false;
	if (peek(holding, refs->holding_doubted) != refs->empty_tuple) return false;
	object *tickets = peek(holding, refs->holding_tickets);
	object *job;
	object *ticket;
	ssize_t position = 0;
	for (ssize_t i = 0; i < into->count; i++) {
		if (!PyDict_Next(tickets, &position, &job, &ticket) || !is_surely_active(refs, job, ticket)) return false;
		into->jobs[i] = job;
	}
	into->owner = new_reference(tickets);
	return true;
}

// Finds the sharers of a holding, which the caller must release. Returns false with a Python error set if it cannot.
static bool find_sharers(const struct references *refs, object *holding, struct sharers *into) {
	into->owner = NULL;
	into->count = PyDict_Size(peek(holding, refs->holding_tickets));
	bool are_few = into->count <= (ssize_t)COUNT(into->first_jobs);
	into->jobs = are_few ? into->first_jobs : malloc((size_t)into->count * sizeof *into->jobs);
	if (!into->jobs) return PyErr_NoMemory() != NULL;
	if (list_all(refs, holding, into)) return true;

	// These are never more than the tickets.
	into->owner = CALL(refs->sharers_in_doubt, holding);
	if (!into->owner) return false;
	into->count = PyList_Size(into->owner);
	for (ssize_t i = 0; i < into->count; i++) into->jobs[i] = PyList_GetItem(into->owner, i);
	return true;
}

// Returns the origin of one of the sharers, and no new reference. A doubtful one counts as untraced.
static object *origin_of_sharer(const struct references *refs, object *job) {
	return job == refs->none ? refs->untraced : peek(job, refs->job_origin);
}

// Returns the origin that all the sharers have, and no new reference, or else NULL. The holding takes their source.
static object *only_origin(const struct references *refs, object *holding, const struct sharers *sharers) {
	object *origin = sharers->count ? origin_of_sharer(refs, sharers->jobs[0]) : refs->untraced;
	if (origin == refs->untraced) return NULL;
	for (ssize_t i = sharers->count - 1; i > 0; i--) {
		if (origin_of_sharer(refs, sharers->jobs[i]) != origin) return NULL;
	}
	set(holding, refs->holding_source, peek(sharers->jobs[0], refs->job_source));
	return origin;
}

// Returns a job as a struct otelgpu_hook_request. Of a simple span's, only the ids differ from others of its name.
static object *pack(const struct references *refs, object *job) {
	OWNED span = get(peek(job, refs->job_origin), refs->origin_span);
	struct span_context context;
	OWNED name = otelgpu_python_read_span(refs, span, &context);
	if (!name) return CALL(refs->pack_job, job);

	struct otelgpu_hook_request request = {.flags = context.flags};
	memcpy(request.trace, context.trace, sizeof request.trace);
	memcpy(request.span, context.span, sizeof request.span);
	OWNED head = PyBytes_FromStringAndSize((const char *)&request, offsetof(struct otelgpu_hook_request, set_size));
	OWNED tail = CALL(refs->member_tail, name);
	return tail ? PySequence_Concat(head, tail) : NULL;
}

// Returns one of the sharers as a member of a batch. A job is packed once.
static object *member_of(const struct references *refs, object *job) {
	if (job == refs->none) return new_reference(refs->untraced_member);
	if (peek(job, refs->job_member) != refs->none) return get(job, refs->job_member);
	object *member = pack(refs, job);
	set(job, refs->job_member, member);
	return member;
}

// Returns the lease of a batch, which the sharers' origins know of. It returns NULL if none of them is traced.
static object *new_batch(const struct references *refs, const struct sharers *sharers) {
	OWNED batch = otelgpu_python_make(&refs->batch);
	set(batch, refs->batch_jobs, sharers->owner);
	bool is_traced = false;
	for (ssize_t i = 0; i < sharers->count; i++) {
		object *origin = origin_of_sharer(refs, sharers->jobs[i]);
		if (origin == refs->untraced) continue;
		set(origin, refs->origin_batch, batch);
		is_traced = true;
	}
	return is_traced ? new_reference(batch) : NULL;
}

// Follows a batch of the sharers, or nothing if there is none.
static void follow_batch(const struct references *refs, const struct sharers *sharers) {
	ssize_t count = sharers->count;
	OWNED batch = count > 1 && count <= refs->max_jobs ? new_batch(refs, sharers) : NULL;
	struct buffer members;
	otelgpu_python_buffer_init(&members);
	bool is_packed = batch != NULL;
	for (ssize_t i = 0; i < count && is_packed; i++) {
		OWNED member = member_of(refs, sharers->jobs[i]);
		is_packed = otelgpu_python_buffer_add(&members, member, count - i);
	}
	if (is_packed) {
		uint64_t scope = otelgpu_hook_follow_requests(members.bytes, members.size, (size_t)count);
		otelgpu_python_add_to_lease(refs, batch, scope);
	} else {
		otelgpu_hook_follow(NULL, 0);
	}
	otelgpu_python_buffer_free(&members);
}

void otelgpu_python_follow_jobs(const struct references *refs, object *holding) {
	__attribute__((cleanup(release_sharers))) struct sharers sharers;
	if (!find_sharers(refs, holding, &sharers)) return;
	object *origin = only_origin(refs, holding, &sharers);
	if (origin) {
		OWNED span = get(origin, refs->origin_span);
		otelgpu_python_follow_inferred(refs, span, origin);
	} else if (!sharers.count && peek(holding, refs->holding_home) != refs->none) {
		discard(CALL(refs->follow_home, holding));
	} else {
		follow_batch(refs, &sharers);
	}
}

// sharers(holding) returns a list of the sharers, and the origin that they all have or else None.
static object *builtin_sharers(struct references *refs, object *const *arguments) {
	__attribute__((cleanup(release_sharers))) struct sharers sharers;
	if (!find_sharers(refs, arguments[0], &sharers)) return NULL;
	OWNED jobs = PyList_New(0);
	for (ssize_t i = 0; i < sharers.count; i++) append(jobs, sharers.jobs[i]);
	object *origin = only_origin(refs, arguments[0], &sharers);
	return jobs ? PyTuple_Pack(2, jobs, origin ? origin : refs->none) : NULL;
}

// follow_jobs(holding)
static object *builtin_follow_jobs(struct references *refs, object *const *arguments) {
	otelgpu_python_follow_jobs(refs, arguments[0]);
	return NULL;
}

const struct builtin otelgpu_holding_builtins[] = {
	{"sharers", 1, builtin_sharers},
	{"follow_jobs", 1, builtin_follow_jobs},
	{0},
};
