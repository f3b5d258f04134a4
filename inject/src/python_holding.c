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
	struct ticket_cursor tickets = tickets_of_holding(refs, holding);
	object **jobs = into->jobs;
	for (ssize_t i = 0; i < tickets.count; i++) {
		object *ticket = ticket_at(&tickets, i);
		object *job = peek(ticket, refs->ticket_job);
		if (!is_surely_active(refs, job, ticket)) return false;
		jobs[i] = job;
	}
	into->owner = new_reference(tickets.dict);
	return true;
}

// Finds the sharers of a holding, which the caller must release. Returns false with a Python error set if it cannot.
static bool find_sharers(const struct references *refs, object *holding, struct sharers *into) {
	into->owner = NULL;
	into->count = size_of(peek(holding, refs->holding_tickets));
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

// Returns what follows the ids in the member of a simple span with this name.
static object *member_tail(const struct references *refs, object *name) {
	struct recent *recent = refs->recent;
	if (recent->span_name == name) return new_reference(recent->member_tail);
	object *tail = CALL(refs->member_tail, name);
	if (tail && otelgpu_python_is_plain) {
		remember(&recent->span_name, name);
		remember(&recent->member_tail, tail);
	}
	return tail;
}

// Returns a job as a struct otelgpu_hook_request. Of a simple span's, only the ids differ from others of its name.
static __attribute__((noinline)) object *pack(const struct references *refs, object *job) {
	OWNED span = get(peek(job, refs->job_origin), refs->origin_span);
	struct span_context context;
	OWNED name = otelgpu_python_read_span(refs, span, &context);
	if (!name) return CALL(refs->pack_job, job);

	struct otelgpu_hook_request request = {.flags = context.flags};
	memcpy(request.trace, context.trace, sizeof request.trace);
	memcpy(request.span, context.span, sizeof request.span);
	OWNED tail = member_tail(refs, name);
	struct buffer member;
	otelgpu_python_buffer_init(&member);
	member.size = offsetof(struct otelgpu_hook_request, set_size);
	memcpy(member.bytes, &request, member.size);
	bool is_whole = otelgpu_python_buffer_add(&member, tail, 1);
	object *packed = is_whole ? PyBytes_FromStringAndSize(member.bytes, (ssize_t)member.size) : NULL;
	otelgpu_python_buffer_free(&member);
	return packed;
}

// Returns one of the sharers as a member of a batch, and no new reference. A job is packed once.
static object *member_of(const struct references *refs, object *job) {
	if (job == refs->none) return refs->untraced_member;
	object *known = peek(job, refs->job_member);
	if (known != refs->none) return known;
	OWNED member = pack(refs, job);
	return member ? set_once(job, refs->job_member, refs->none, member) : NULL;
}

// Tells the sharers' origins of a batch, and adds their members to a buffer. Returns false if none of them is traced,
// or with a Python error set.
static bool join_batch(const struct references *refs, const struct sharers *sharers, object *batch,
                       struct buffer *members) {
	bool is_traced = false;
	object **end = sharers->jobs + sharers->count;
	for (object **job = sharers->jobs; job < end; job++) {
		object *origin = origin_of_sharer(refs, *job);
		if (origin != refs->untraced) {
			set(origin, refs->origin_batch, batch);
			is_traced = true;
		}
		object *member = member_of(refs, *job);
		if (!member || !buffer_add_part(members, contents_of(member), (size_t)size_of(member), end - job)) return false;
	}
	return is_traced;
}

// Follows a batch of the sharers, or nothing if there is none.
static void follow_batch(const struct references *refs, const struct sharers *sharers) {
	ssize_t count = sharers->count;
	OWNED batch = count > 1 && count <= refs->max_jobs ? otelgpu_python_make(&refs->batch) : NULL;
	set(batch, refs->batch_jobs, sharers->owner);
	struct buffer members;
	otelgpu_python_buffer_init(&members);
	bool is_packed = batch && join_batch(refs, sharers, batch, &members);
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
