// Gives an item its tickets when it is put on a queue. _puts.py has the rules for the items that workers put.

#include "python_hook.h"

object *otelgpu_python_line_of(const struct references *refs, object *queue) {
	struct recent_line *recent = &refs->recent->lines[recent_index(queue)];
	if (recent->queue == queue) return new_reference(recent->line);
	OWNED id = PyLong_FromVoidPtr(queue);
	object *line = otelgpu_python_lookup(refs->lines, id);
	if (!line) return CALL(refs->line_of, queue);
	if (otelgpu_python_is_plain) *recent = (struct recent_line){queue, line};
	return line;
}

object *otelgpu_python_new_ticket(const struct references *refs, object *origin, object *line) {
	OWNED job = otelgpu_python_make(&refs->job);
	object *ticket = otelgpu_python_make(&refs->ticket);
	set(job, refs->job_origin, origin);
	set(ticket, refs->ticket_job, job);
	set(ticket, refs->ticket_line, line);
	return ticket;
}

// Returns a list of one ticket.
static object *list_of(const struct references *refs, object *ticket) {
	struct recent *recent = refs->recent;
	object *list = recent->spare_list_count ? recent->spare_lists[--recent->spare_list_count] : PyList_New(1);
	if (list) PyList_SetItem(list, 0, new_reference(ticket));
	return list;
}

void otelgpu_python_release_tickets(const struct references *refs, object *tickets) {
	OWNED list = tickets;
	if (!otelgpu_python_is_plain || !list || list == refs->none) return;
	if (list->reference_count != 1 || size_of(list) != 1) return;
	PyList_SetItem(list, 0, new_reference(refs->none));
	struct recent *recent = refs->recent;
	if (recent->spare_list_count < RECENT_SIZE) recent->spare_lists[recent->spare_list_count++] = new_reference(list);
}

// Gives a span its origin, and returns that.
static object *new_origin(const struct references *refs, object *span) {
	OWNED origin = otelgpu_python_make(&refs->origin);
	set(origin, refs->origin_span, span);
	if (!origin || PyObject_SetAttr(span, refs->origin_attribute, origin)) return NULL;
	// Another thread may have ended the span before it had an origin.
	if (otelgpu_python_has_ended(refs, span)) discard(CALL(refs->end_origin, origin));
	return PyErr_Occurred() ? NULL : new_reference(origin);
}

// Returns the origin of the items that are put under a span, which may be None.
static object *origin_of(const struct references *refs, object *span) {
	if (span == refs->none) return new_reference(refs->untraced);
	OWNED known = PyObject_GetAttr(span, refs->origin_attribute);
	// A span that is not the SDK's lacks the attribute.
	if (!known) PyErr_Clear();
	OWNED origin = NULL;
	if (has_type(known, refs->origin.type)) {
		origin = new_reference(known);
	} else if (has_type(span, refs->sampled_type) || was_true(CALL(refs->will_end, span))) {
		origin = new_origin(refs, span);
	}
	if (PyErr_Occurred()) return NULL;
	return new_reference(origin && !is_set(refs, origin, refs->lease_ended) ? origin : refs->untraced);
}

// Marks a job that has no reply, and the request's last one, if both are open at once.
static void note_siblings(const struct references *refs, object *job) {
	OWNED earlier = value_of(refs->last_job);
	if (!earlier || earlier == refs->none || peek(earlier, refs->job_origin) != peek(job, refs->job_origin)) return;
	if (!is_open(refs, earlier) || is_set(refs, earlier, refs->job_replied)) return;
	set(earlier, refs->job_has_siblings, refs->true_value);
	set(job, refs->job_has_siblings, refs->true_value);
}

// Reports whether the calling thread, work item or task was started under a span.
static bool was_started_under(const struct references *refs, object *span) {
	OWNED of_task = value_of(refs->task_origin);
	if (span == of_task) return true;
	OWNED of_thread = PyObject_GetAttr(refs->thread_origin, refs->span_attribute);
	return span == of_thread;
}

// Reports whether the caller only gives something back to a queue that it takes from. An item with a future is a job.
static bool returns_to_pool(const struct references *refs, object *line, object *item, const struct found *replies) {
	if (replies->has_future) return false;
	OWNED taken_from = value_of(refs->taken_from);
	if (!taken_from || PySequence_Contains(taken_from, line) <= 0) return false;
	discard(CALL(refs->give_back, line, item));
	return true;
}

// Reports whether the caller has itself made a span the current one, and was not started under it.
static bool has_chosen(const struct references *refs, object *span) {
	OWNED context = otelgpu_python_context(refs);
	OWNED current = otelgpu_python_span_of(refs, context);
	return span == current && !was_started_under(refs, span);
}

// Returns a list with the ticket of a new job, or NULL if the item is no job.
static object *tickets_of_request(struct references *refs, object *line, object *item, object *span) {
	OWNED origin = span ? origin_of(refs, span) : NULL;
	if (!origin || (origin == refs->untraced && !is_set(refs, line, refs->line_carries_jobs))) return NULL;
	FOUND(replies);
	if (!otelgpu_python_find_replies(refs, item, refs->breadth, &replies)) return NULL;
	// An item with no reply may be a semaphore's token, unless the caller has chosen the span.
	if (!replies.first && span != refs->none && !has_chosen(refs, span)) discard(CALL(refs->note_put, line));
	if (PyErr_Occurred() || returns_to_pool(refs, line, item, &replies)) return NULL;

	OWNED ticket = otelgpu_python_new_ticket(refs, origin, line);
	if (!ticket) return NULL;
	object *job = peek(ticket, refs->ticket_job);
	set(line, refs->line_carries_jobs, refs->true_value);
	OWNED source = refs->source_of == refs->none ? NULL : CALL(refs->source_of, span);
	set(job, refs->job_source, source);
	otelgpu_python_add_replies(refs, job, &replies);
	if (!is_set(refs, job, refs->job_carries_reply)) note_siblings(refs, job);
	set_variable(refs->last_job, job);
	return list_of(refs, ticket);
}

// Returns a list of an item's tickets. It returns None or NULL if the item is no job.
static object *tickets_of(struct references *refs, object *queue, object *line, object *item) {
	OWNED any_inherited = value_of(refs->inheritance);
	bool may_inherit = any_inherited != refs->none;
	OWNED inherited = may_inherit ? PyObject_CallObject(refs->active_inheritance, NULL) : new_reference(refs->none);
	if (!inherited) return NULL;
	bool may_answer = inherited != refs->none || otelgpu_python_may_be_reply(refs, line);
	if (may_answer && was_true(CALL(refs->signalled, queue, item))) return NULL;
	// None is a sentinel or an empty place in a pool.
	if (item == refs->none) return NULL;
	if (!has_type(item, refs->tuple_type) && otelgpu_python_kind_of(refs, item) == LOG_RECORD) return NULL;
	if (PyErr_Occurred()) return NULL;
	if (inherited != refs->none) return CALL(refs->tickets_of_inheritor, line, item, inherited);

	OWNED context = otelgpu_python_context(refs);
	OWNED span = otelgpu_python_span_of(refs, context);
	return tickets_of_request(refs, line, item, span);
}

// Keeps an item's tickets in its line.
static void add_to_line(const struct references *refs, object *queue, object *line, object *item, object *tickets) {
	object *first = peek(line, refs->line_first);
	if (size_of(first) > refs->slack) discard(CALL(refs->drop_stale, line, queue));
	OWNED id = id_of(refs, item);
	if (PyErr_Occurred()) return;
	if (PyDict_SetDefault(first, id, tickets) != tickets) discard(CALL(refs->add_again, line, queue, id, tickets));
}

// putting(queue, item) notes an item that is about to be put. It returns the line if it has given the item tickets.
static object *builtin_putting(struct references *refs, object *const *arguments) {
	object *queue = arguments[0];
	object *item = arguments[1];
	OWNED line = otelgpu_python_line_of(refs, queue);
	if (!line || is_set(refs, line, refs->line_ignored)) return NULL;
	OWNED tickets = tickets_of(refs, queue, line, item);
	if (!tickets || tickets == refs->none) return NULL;
	add_to_line(refs, queue, line, item, tickets);
	return new_reference(line);
}

// tickets_of_request(line, item, span)
static object *builtin_tickets_of_request(struct references *refs, object *const *arguments) {
	return tickets_of_request(refs, arguments[0], arguments[1], arguments[2]);
}

// origin_of(span)
static object *builtin_origin_of(struct references *refs, object *const *arguments) {
	return origin_of(refs, arguments[0]);
}

// forget_line(lines, id) removes the line of a queue that is gone. Nothing else may remove a line.
static object *builtin_forget_line(struct references *refs, object *const *arguments) {
	object *queue = PyLong_AsVoidPtr(arguments[1]);
	struct recent_line *recent = &refs->recent->lines[recent_index(queue)];
	if (recent->queue == queue) recent->queue = NULL;
	discard(otelgpu_python_pop(arguments[0], arguments[1]));
	return NULL;
}

// was_started_under(span)
static object *builtin_was_started_under(struct references *refs, object *const *arguments) {
	return PyBool_FromLong(was_started_under(refs, arguments[0]));
}

const struct builtin otelgpu_put_builtins[] = {
	{"putting", 2, builtin_putting},
	{"tickets_of_request", 3, builtin_tickets_of_request},
	{"origin_of", 1, builtin_origin_of},
	{"forget_line", 2, builtin_forget_line},
	{"was_started_under", 1, builtin_was_started_under},
	{0},
};
