// Gives a worker its next holding when it has taken an item. _takes.py has the rules for a first take, and for a
// worker that may or may not be done with its earlier jobs.

#include "python_hook.h"

// What a worker has just taken.
struct take {
	object *line;
	object *tickets;  // a list, or None for an item that has none
	object *patience; // the seconds for which the worker was ready to wait
};

// Adds a ticket to a dict of tickets by their jobs.
static void keep(const struct references *refs, object *kept, object *ticket) {
	if (ticket) store(kept, peek(ticket, refs->ticket_job), ticket);
}

static void keep_untraced(const struct references *refs, object *kept, object *line) {
	OWNED ticket = otelgpu_python_new_ticket(refs, refs->untraced, line);
	keep(refs, kept, ticket);
}

// Returns a holding of the kept tickets and those of an item. An item of no open job takes its share untraced.
static object *hold(const struct references *refs, object *context, object *kept, struct take take) {
	if (take.tickets == refs->none) keep_untraced(refs, kept, take.line);
	ssize_t count = take.tickets == refs->none ? 0 : size_of(take.tickets);
	for (ssize_t i = 0; i < count; i++) {
		object *ticket = list_item(take.tickets, i);
		if (is_open(refs, peek(ticket, refs->ticket_job))) {
			keep(refs, kept, ticket);
		} else {
			keep_untraced(refs, kept, take.line);
		}
	}
	OWNED thread = otelgpu_python_thread_id(refs);
	object *holding = otelgpu_python_make(&refs->holding);
	set(holding, refs->holding_replaced_context, context);
	set(holding, refs->holding_tickets, kept);
	set(holding, refs->holding_line, take.line);
	set(holding, refs->holding_patience, take.patience);
	set(holding, refs->holding_thread, thread);
	return holding;
}

// Adds the calls of task_done that an old holding lacks to those of a new one.
static void carry_undone(const struct references *refs, object *old, object *new) {
	OWNED before = get(old, refs->holding_undone);
	ssize_t count = PyLong_AsSsize_t(before);
	OWNED undone = PyLong_FromSsize_t(count > 0 ? count + 1 : 1);
	set(new, refs->holding_undone, undone);
}

// Reports whether the worker may still work for a ticket.
static bool is_held(const struct references *refs, object *job, object *ticket) {
	return is_open(refs, job) && peek(ticket, refs->ticket_state) != refs->closed;
}

// Reports whether the worker has only taken a job, and will be seen to answer it.
static bool awaits_answer(const struct references *refs, object *job, object *ticket) {
	if (!is_set(refs, job, refs->job_awaited) || peek(job, refs->job_origin) == refs->untraced) return false;
	return !is_set(refs, ticket, refs->ticket_lent) && peek(ticket, refs->ticket_reply_count) == refs->zero;
}

// What a holding's tickets have come to.
struct survey {
	ssize_t held;     // the number that the worker may still work for
	ssize_t awaiting; // the number of those that await their answers
	object *last;     // the last of those that are held
};

static __attribute__((noinline)) struct survey survey_tickets(const struct references *refs, object *holding) {
	struct survey survey = {0};
	struct ticket_cursor tickets = tickets_of_holding(refs, holding);
	for (ssize_t i = 0; i < tickets.count; i++) {
		object *ticket = ticket_at(&tickets, i);
		object *job = peek(ticket, refs->ticket_job);
		if (!is_held(refs, job, ticket)) continue;
		survey.held++;
		if (awaits_answer(refs, job, ticket)) survey.awaiting++;
		survey.last = ticket;
	}
	return survey;
}

// Returns a dict of the tickets that the worker may still work for.
static object *held_tickets(const struct references *refs, object *tickets) {
	object *kept = PyDict_New();
	object *job;
	object *ticket;
	for (ssize_t position = 0; PyDict_Next(tickets, &position, &job, &ticket);) {
		if (is_held(refs, job, ticket)) store(kept, job, ticket);
	}
	return kept;
}

// Reports whether a job has a reply, or may get one.
static bool may_outlast_a_wait(const struct references *refs, object *ticket) {
	if (peek(peek(ticket, refs->ticket_job), refs->job_replies) != refs->empty_tuple) return true;
	if (peek(ticket, refs->ticket_reply_count) != refs->zero) return true;
	return is_set(refs, peek(ticket, refs->ticket_line), refs->line_answers_other_replies);
}

// Reports whether a worker is done with all its jobs. One that can get no reply is done when its worker waits.
static bool is_done(const struct references *refs, struct survey survey, object *patience) {
	if (survey.held != 1 || survey.awaiting || patience != refs->forever) return survey.held == 0;
	return !may_outlast_a_wait(refs, survey.last);
}

// Lists the tickets of a new holding that has kept all of an old one's, if the take has added just its one ticket.
static void list_tickets(const struct references *refs, object *old, object *new, struct take take) {
	if (!otelgpu_python_is_plain || !new || PyErr_Occurred()) return;
	if (take.tickets == refs->none || size_of(take.tickets) != 1) return;
	object *ticket = list_item(take.tickets, 0);
	ssize_t old_count = size_of(peek(old, refs->holding_tickets));
	object *tickets = peek(new, refs->holding_tickets);
	if (!is_open(refs, peek(ticket, refs->ticket_job)) || size_of(tickets) != old_count + 1) return;

	// The holdings of one batch share a list, unless another worker has gone on from the old one too.
	object *old_list = peek(old, refs->holding_listed);
	if (old_list != refs->none && size_of(old_list) == old_count) {
		if (PyList_Append(old_list, ticket) == 0) set(new, refs->holding_listed, old_list);
		return;
	}
	OWNED listed = PyDict_Values(tickets);
	set(new, refs->holding_listed, listed);
}

// Returns a holding of the item, and of those earlier jobs that stay.
static object *next_holding(const struct references *refs, object *old, object *context, struct take take) {
	object *tickets = peek(old, refs->holding_tickets);
	struct survey survey = survey_tickets(refs, old);
	if (is_done(refs, survey, take.patience)) {
		OWNED none_kept = PyDict_New();
		return hold(refs, context, none_kept, take);
	}
	if (survey.awaiting < survey.held || survey.held > refs->max_jobs) {
		return CALL(refs->add_to, old, context, take.line, take.tickets, take.patience);
	}
	bool keeps_all = survey.held == size_of(tickets);
	OWNED kept = keeps_all ? PyDict_Copy(tickets) : held_tickets(refs, tickets);
	take.patience = peek(old, refs->holding_patience);
	object *new = hold(refs, context, kept, take);
	if (keeps_all) list_tickets(refs, old, new, take);
	carry_undone(refs, old, new);
	return new;
}

// Reports whether a worker has attached a context of its own. Its jobs then count once it has detached that.
static bool has_attached(const struct references *refs, object *holding, object *context) {
	if (context == peek(holding, refs->holding_replaced_context)) return false;
	OWNED span = otelgpu_python_span_of(refs, context);
	return span != refs->none || size_of(peek(holding, refs->holding_tickets)) > 0;
}

// Returns what a worker's next holding has as `borrowed`.
static object *loan_of(const struct references *refs, object *old, struct take take) {
	bool is_usual_queue = take.line == peek(old, refs->holding_line);
	bool has_borrowed = peek(old, refs->holding_borrowed) != refs->none;
	bool has_starter = peek(old, refs->holding_starter) != refs->none;
	if (is_usual_queue && !has_borrowed && !has_starter) return new_reference(refs->none);
	return CALL(refs->loan_of, old, take.line, take.tickets);
}

// Handles a worker's take.
static void took_again(const struct references *refs, object *old, struct take take, bool is_sentinel) {
	bool is_usual_queue = take.line == peek(old, refs->holding_line);
	if (!is_usual_queue && !was_true(CALL(refs->is_work, old, take.line, take.tickets))) return;
	OWNED context = otelgpu_python_context(refs);
	OWNED no_tickets = is_sentinel ? PyList_New(0) : NULL;
	if (PyErr_Occurred()) return;
	if (is_sentinel) take.tickets = no_tickets;

	bool is_attached = has_attached(refs, old, context);
	OWNED borrowed = loan_of(refs, old, take);
	OWNED new = next_holding(refs, old, is_attached ? peek(old, refs->holding_replaced_context) : context, take);
	set(new, refs->holding_borrowed, borrowed);
	bool may_be_pool = !is_set(refs, take.line, refs->line_has_workers);
	if (may_be_pool) set(new, refs->holding_starter, peek(old, refs->holding_starter));
	if (peek(old, refs->holding_home) != refs->none) discard(CALL(refs->keep_home, old, new));
	set_variable(refs->inheritance, new);
	if (PyErr_Occurred()) return;

	if (is_attached || size_of(refs->before_sync) || is_enclosed(refs)) {
		discard(PyObject_CallObject(refs->sync, NULL));
	} else {
		otelgpu_python_follow_jobs(refs, new);
	}
}

// Reports whether an engine's adapter has marked the calling thread.
static bool is_thread_ignored(const struct references *refs) {
	if (refs->threads == refs->none) return false;
	OWNED id = otelgpu_python_thread_id(refs);
	OWNED thread = otelgpu_python_lookup(refs->threads, id);
	if (!thread) return false;
	OWNED mark = PyObject_GetAttr(thread, refs->thread_mark);
	if (!mark) PyErr_Clear();
	return mark == refs->true_value;
}

// Makes the caller work for an item that it has taken, and returns whether the caller had been a worker before.
static object *took(const struct references *refs, struct take take, bool is_sentinel) {
	OWNED inherited = value_of(refs->inheritance);
	// A worker that has called `empty` knew that it would not have to wait.
	if (peek(take.line, refs->line_checked_by) == inherited) take.patience = refs->zero;
	set(take.line, refs->line_checked_by, refs->false_value);

	bool is_worker = has_type(inherited, refs->holding.type);
	if (is_thread_ignored(refs)) {
		if (is_worker) discard(CALL(refs->stop_holding, inherited));
		return PyBool_FromLong(false);
	}
	bool has_tickets = take.tickets != refs->none && size_of(take.tickets) > 0;
	if (is_worker) {
		took_again(refs, inherited, take, is_sentinel);
	} else if (has_tickets || (is_set(refs, take.line, refs->line_carries_jobs) && !is_sentinel)) {
		discard(CALL(refs->took_first, take.line, take.tickets, take.patience));
	}
	return PyBool_FromLong(is_worker);
}

// turn_to(queue, may_wait) notes that the caller is about to take from a queue. It returns the line, unless the
// queue is ignored. A queue that a thread waits for may be the one on which it gets its own job's reply.
static object *builtin_turn_to(struct references *refs, object *const *arguments) {
	object *queue = arguments[0];
	OWNED line = otelgpu_python_line_of(refs, queue);
	if (!line || is_set(refs, line, refs->line_ignored)) return NULL;
	if (arguments[1] == refs->true_value && !is_set(refs, line, refs->line_carries_jobs)) {
		OWNED last_job = value_of(refs->last_job);
		if (last_job != refs->none || otelgpu_python_may_be_reply(refs, line)) discard(CALL(refs->waiting, queue));
	}
	OWNED taken_from = value_of(refs->taken_from);
	if (taken_from && PySequence_Contains(taken_from, line) == 0) discard(CALL(refs->note_taker, line));
	return new_reference(line);
}

// Removes and returns the tickets of an item that has been taken. It returns None or NULL if the item has none.
static object *take_tickets(const struct references *refs, object *line, object *item) {
	OWNED id = id_of(refs, item);
	set(line, refs->line_last_taken, id);
	if (size_of(peek(line, refs->line_later))) return CALL(refs->take_one_of_several, line, id);
	return otelgpu_python_pop(peek(line, refs->line_first), id);
}

// take_tickets(line, item)
static object *builtin_take_tickets(struct references *refs, object *const *arguments) {
	return take_tickets(refs, arguments[0], arguments[1]);
}

// took(line, tickets, is_sentinel, patience)
static object *builtin_took(struct references *refs, object *const *arguments) {
	struct take take = {.line = arguments[0], .tickets = arguments[1], .patience = arguments[3]};
	return took(refs, take, arguments[2] == refs->true_value);
}

// took_item(line, item, patience) is take_tickets and then took.
static object *builtin_took_item(struct references *refs, object *const *arguments) {
	object *tickets = take_tickets(refs, arguments[0], arguments[1]);
	if (!tickets && PyErr_Occurred()) return NULL;
	struct take take = {.line = arguments[0], .tickets = tickets ? tickets : refs->none, .patience = arguments[2]};
	object *was_worker = took(refs, take, arguments[1] == refs->none);
	otelgpu_python_release_tickets(refs, tickets);
	return was_worker;
}

// hold(context, kept, line, tickets, patience)
static object *builtin_hold(struct references *refs, object *const *arguments) {
	struct take take = {.line = arguments[2], .tickets = arguments[3], .patience = arguments[4]};
	return hold(refs, arguments[0], arguments[1], take);
}

// carry_undone(old, new)
static object *builtin_carry_undone(struct references *refs, object *const *arguments) {
	carry_undone(refs, arguments[0], arguments[1]);
	return NULL;
}

// held_tickets(tickets)
static object *builtin_held_tickets(struct references *refs, object *const *arguments) {
	return held_tickets(refs, arguments[0]);
}

const struct builtin otelgpu_take_builtins[] = {
	{"turn_to", 2, builtin_turn_to},
	{"take_tickets", 2, builtin_take_tickets},
	{"took", 4, builtin_took},
	{"took_item", 3, builtin_took_item},
	{"hold", 5, builtin_hold},
	{"carry_undone", 2, builtin_carry_undone},
	{"held_tickets", 1, builtin_held_tickets},
	{0},
};
