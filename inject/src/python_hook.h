// What the hook's built-in functions know of its Python code, and of each other.
//
// The built-in functions do what happens for each span, each item of a queue and each member of a step. For the
// rarer cases they call Python functions, whose docstrings have the rules.
#ifndef OTELGPU_PYTHON_HOOK_H
#define OTELGPU_PYTHON_HOOK_H

#include "base.h"
#include "python_api.h"
#include "scope.h"

#pragma GCC visibility push(hidden)

// Python gives all of the following by name, through the built-in function bind. Until then an object is None.

// These objects come from _follow.py.
#define OBJECTS_OF_FOLLOWING(O) \
	O(inheritance) O(enclosing_scope) O(before_sync) O(get_context) O(span_key) O(span_of) O(active_inheritance) \
	O(has_ended) O(follow_span) O(sync) O(task_origin) O(thread_origin) O(span_attribute)

// These objects come from _fast_path.py, if it is used. Most are OpenTelemetry's.
#define OBJECTS_OF_SPANS(O) \
	O(str_type) O(attached) O(detached) O(current_context) O(context_type) \
	O(span_context_attribute) O(span_context_type) O(empty_trace_state) O(sampled_type) O(sampled_name_attribute) \
	O(sampled_end_attribute) O(unsampled_type) O(unsampled_name_attribute) O(unsampled_end_attribute)

// These objects come from _native_queues.py, but for the two about threads, which come from _unfollowed.py.
#define OBJECTS_OF_QUEUES(O) \
	O(zero) O(empty_tuple) O(closed) O(forever) O(tuple_type) O(get_referents) \
	O(origin_attribute) O(will_end) O(untraced) \
	O(last_job) O(end_origin) O(pack_job) O(member_tail) O(untraced_member) O(lines) O(line_of) O(drop_stale) \
	O(add_again) O(take_one_of_several) O(kinds) O(kind_of) O(replies_by_id) O(gives_way) O(sweep) O(signalled) \
	O(waiting) O(taken_from) O(note_taker) O(tickets_of_inheritor) O(note_put) O(give_back) \
	O(source_of) O(threads) O(thread_mark) O(stop_holding) O(took_first) O(is_work) O(loan_of) \
	O(add_to) O(keep_home) O(sharers_in_doubt) O(follow_home)

#define OBJECTS(O) OBJECTS_OF_FOLLOWING(O) OBJECTS_OF_SPANS(O) OBJECTS_OF_QUEUES(O)

#define NUMBERS(N) N(breadth) N(max_jobs) N(slack) N(sweep_size)

// A class is given as its prototype.
#define CLASSES(C) C(lease) C(origin) C(batch) C(job) C(ticket) C(line) C(holding)

// The slots that the built-in functions use. The slot origin of the class job has the field job_origin.
#define FIELDS(F) \
	F(lease, ended) F(lease, first_thread) F(lease, first_scope) F(lease, other_scopes) \
	F(origin, span) F(origin, batch) \
	F(batch, jobs) \
	F(job, origin) F(job, answered) F(job, replied) F(job, replies) F(job, carries_reply) F(job, awaited) \
	F(job, has_siblings) F(job, source) F(job, member) \
	F(ticket, job) F(ticket, line) F(ticket, state) F(ticket, reply_count) F(ticket, lent) F(ticket, may_be_borrowed) \
	F(line, ignored) F(line, carries_jobs) F(line, has_workers) F(line, last_taken) F(line, checked_by) F(line, first) \
	F(line, later) F(line, queue_id) F(line, answers_other_replies) \
	F(holding, replaced_context) F(holding, source) F(holding, tickets) F(holding, line) F(holding, patience) \
	F(holding, thread) F(holding, doubted) F(holding, away) F(holding, home) F(holding, undone) F(holding, starter) \
	F(holding, borrowed) F(holding, listed)

#define OBJECT_MEMBER(name) object *name;
#define NUMBER_MEMBER(name) ssize_t name;
#define CLASS_MEMBER(name) struct class name;
#define FIELD_MEMBER(owner, name) struct field owner##_##name;

// The number of entries in each table of struct recent.
enum { RECENT_BITS = 8, RECENT_SIZE = 1 << RECENT_BITS };

// The results of recent look-ups, which spare the next ones. They are kept only where the GIL guards them.
struct recent {
	// These hold no references. The built-in function forget_line removes the entry of a queue that is gone.
	struct recent_line {
		object *queue;
		object *line;
	} lines[RECENT_SIZE];
	// Each holds a reference to its type, so that no other type can get the same address.
	struct recent_kind {
		object *type;
		int kind;
	} kinds[RECENT_SIZE];
	// An int that is the very key of a dict is found without being compared.
	struct recent_id {
		object *owner; // which may be gone
		object *id;
	} ids[RECENT_SIZE];
	object *spare_lists[RECENT_SIZE]; // each of one item, which is None
	int spare_list_count;
	unsigned long thread;
	object *thread_as_int;
	object *span_name;
	object *member_tail; // of a span of that name
};

// Returns the place of an object in a table of struct recent.
static inline size_t recent_index(const object *key) { return (uintptr_t)key * HASH_MULTIPLIER >> (64 - RECENT_BITS); }

// Keeps a reference in a field of struct recent.
static inline void remember(object **field, object *value) {
	OWNED old = *field;
	*field = new_reference(value);
}

// Each interpreter has its own references. They are never released.
struct references {
	object *none;
	object *true_value;
	object *false_value;
	struct recent *recent;
	bool has_reply_queues;     // whether any queue has ever been a job's reply
	bool has_enclosing_scopes; // whether there has ever been an enclosing scope
	OBJECTS(OBJECT_MEMBER)
	NUMBERS(NUMBER_MEMBER)
	CLASSES(CLASS_MEMBER)
	FIELDS(FIELD_MEMBER)
};

// A built-in function. It returns a new reference, or NULL for None or if it has set a Python error.
struct builtin {
	const char *name;
	ssize_t argument_count;
	object *(*call)(struct references *, object *const *arguments);
};

// The built-in functions of each file. A name that is NULL ends a list.
extern const struct builtin otelgpu_span_builtins[];
extern const struct builtin otelgpu_step_builtins[];
extern const struct builtin otelgpu_reply_builtins[];
extern const struct builtin otelgpu_put_builtins[];
extern const struct builtin otelgpu_take_builtins[];
extern const struct builtin otelgpu_holding_builtins[];

// Reports whether a slot that holds a bool is true.
static inline bool is_set(const struct references *refs, object *instance, struct field field) {
	return peek(instance, field) == refs->true_value;
}

// Reports whether a job has not been answered, and its span has not ended.
static inline bool is_open(const struct references *refs, object *job) {
	return !is_set(refs, job, refs->job_answered) && !is_set(refs, peek(job, refs->job_origin), refs->lease_ended);
}

// Reports whether the caller's context has an enclosing scope, which may be closed.
static inline bool is_enclosed(const struct references *refs) {
	if (!refs->has_enclosing_scopes) return false;
	OWNED scope = value_of(refs->enclosing_scope);
	return scope != refs->none;
}

// A place in the tickets of a holding. No Python code may run while it is in use.
struct ticket_cursor {
	object *dict;
	object **listed; // the same tickets, or NULL
	ssize_t count;
	ssize_t dict_position;
};

static inline struct ticket_cursor tickets_of_holding(const struct references *refs, object *holding) {
	object *dict = peek(holding, refs->holding_tickets);
	// Only a build with the GIL has such lists.
	object *list = peek(holding, refs->holding_listed);
	object **listed = list == refs->none ? NULL : ((struct list_object *)list)->items;
	return (struct ticket_cursor){.dict = dict, .listed = listed, .count = size_of(dict)};
}

// Returns a ticket, and no new reference. The index must go up by one from zero, and stay below the count.
static inline object *ticket_at(struct ticket_cursor *cursor, ssize_t index) {
	if (cursor->listed) return cursor->listed[index];
	ssize_t position = cursor->dict_position;
	object *ticket = NULL;
	PyDict_Next(cursor->dict, &position, NULL, &ticket);
	cursor->dict_position = position;
	return ticket;
}

// Returns a new reference to an object's id.
static inline object *id_of(const struct references *refs, object *value) {
	if (!otelgpu_python_is_plain) return PyLong_FromVoidPtr(value);
	struct recent_id *recent = &refs->recent->ids[recent_index(value)];
	if (recent->owner != value) {
		object *id = PyLong_FromVoidPtr(value);
		if (!id) return NULL;
		discard(recent->id);
		*recent = (struct recent_id){value, id};
	}
	return new_reference(recent->id);
}

// The functions below that return an object return a new reference, or NULL with a Python error set.

// python_spans.c has these.

// Returns OpenTelemetry's current context.
object *otelgpu_python_context(const struct references *);

// Returns the span of one of OpenTelemetry's contexts, or None.
object *otelgpu_python_span_of(const struct references *, object *context);

// Reports whether a span is known to have ended.
bool otelgpu_python_has_ended(const struct references *, object *span);

// Reads the ids of a span and returns its name. It returns NULL, and sets no error, if that is not the simple case.
object *otelgpu_python_read_span(const struct references *, object *span, struct span_context *into);

// Makes the calling thread work for a span under a lease, as inferred.
void otelgpu_python_follow_inferred(const struct references *, object *span, object *lease);

// Returns the calling thread's id.
object *otelgpu_python_thread_id(const struct references *);

// Records the calling thread's scope in a lease, and ends the scope at once if the lease has ended.
void otelgpu_python_add_to_lease(const struct references *, object *lease, uint64_t scope);

// python_replies.c has these.

// The kinds of objects, which _replies.py describes.
enum kind { SKIPPED = 1, HOLDER, COLLECTION, FUNCTION, LOG_RECORD, FUTURE, EVENT, QUEUE };

enum kind otelgpu_python_kind_of(const struct references *, object *value);

// Objects that a search has found, with a reference to each. Most items have one reply, which then needs no list.
struct found {
	object *first;  // or NULL
	object *others; // a list, or NULL
	bool has_future;
};

static inline void release_found(struct found *found) {
	discard(found->first);
	discard(found->others);
}

// Declares a struct found that is empty, and is released at the end of its block.
#define FOUND(name) __attribute__((cleanup(release_found))) struct found name = {0}

// Finds the replies that are nearest to the top of an item. It looks at breadth objects a level at most. Returns
// false with a Python error set if it cannot.
bool otelgpu_python_find_replies(const struct references *, object *item, ssize_t breadth, struct found *into);

// Reports whether the queue of a line may be a job's reply.
bool otelgpu_python_may_be_reply(const struct references *, object *line);

// Gives a job the replies that were found in its item.
void otelgpu_python_add_replies(struct references *, object *job, const struct found *replies);

// python_puts.c has these.

// Returns the line of a queue.
object *otelgpu_python_line_of(const struct references *, object *queue);

// Releases a list of an item's tickets, which may be NULL or None. The next put may use the list again.
void otelgpu_python_release_tickets(const struct references *, object *tickets);

// Returns a ticket for a new job of an origin.
object *otelgpu_python_new_ticket(const struct references *, object *origin, object *line);

// python_holding.c has this.

// Makes the calling thread work for the jobs of a holding.
void otelgpu_python_follow_jobs(const struct references *, object *holding);

#pragma GCC visibility pop

#endif
