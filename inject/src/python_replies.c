// Finds the futures, events and queues through which a job may be answered. No code of the program's is run.

#include "python_hook.h"

enum {
	DEPTH = 4,       // levels of an item: enough for a tuple with a list of objects that each have a future
	MAX_REPLIES = 8, // of one job
};

static __attribute__((noinline)) enum kind look_up_kind(const struct references *refs, object *value) {
	OWNED type = new_reference(type_of(value));
	OWNED number = otelgpu_python_lookup(refs->kinds, type);
	if (!number) number = CALL(refs->kind_of, value);
	if (!number) return SKIPPED;
	enum kind kind = (enum kind)PyLong_AsSsize_t(number);
	if (otelgpu_python_is_plain) {
		struct recent_kind *recent = &refs->recent->kinds[recent_index(type)];
		recent->kind = kind;
		remember(&recent->type, type);
	}
	return kind;
}

enum kind otelgpu_python_kind_of(const struct references *refs, object *value) {
	object *type = type_of(value);
	const struct recent_kind *recent = &refs->recent->kinds[recent_index(type)];
	return recent->type == type ? (enum kind)recent->kind : look_up_kind(refs, value);
}

// Adds an object to a list, which it makes at the first call.
static void collect(object **list, object *value) {
	if (!*list) *list = PyList_New(0);
	append(*list, value);
}

static void add_found(struct found *found, object *reply, enum kind kind) {
	if (kind == FUTURE) found->has_future = true;
	if (found->first) {
		collect(&found->others, reply);
	} else {
		found->first = new_reference(reply);
	}
}

// Collects the cells of a function's closure. Its globals would lead to the whole program.
static void collect_cells(const struct references *refs, object **holders, object *function) {
	OWNED cells = PyObject_GetAttrString(function, "__closure__");
	if (!cells || cells == refs->none) return;
	for (ssize_t i = 0; i < PyTuple_Size(cells); i++) collect(holders, PyTuple_GetItem(cells, i));
}

// Collects the replies in a tuple, and returns a tuple of what its other objects hold. It returns NULL if the search
// is over.
static object *search_level(const struct references *refs, object *level, ssize_t breadth, struct found *found) {
	OWNED holders = NULL;
	ssize_t count = size_of(level);
	for (ssize_t i = 0; i < count && i < breadth; i++) {
		object *part = PyTuple_GetItem(level, i);
		enum kind kind = otelgpu_python_kind_of(refs, part);
		if (kind >= FUTURE) {
			add_found(found, part, kind);
		} else if (kind == HOLDER || (kind == COLLECTION && PyObject_Size(part) <= breadth)) {
			collect(&holders, part);
		} else if (kind == FUNCTION) {
			collect_cells(refs, &holders, part);
		}
	}
	if (found->first || !holders || PyErr_Occurred()) return NULL;
	OWNED arguments = PySequence_Tuple(holders);
	OWNED referents = arguments ? PyObject_CallObject(refs->get_referents, arguments) : NULL;
	return referents ? PySequence_Tuple(referents) : NULL;
}

bool otelgpu_python_find_replies(const struct references *refs, object *item, ssize_t breadth, struct found *into) {
	bool is_short_tuple = has_type(item, refs->tuple_type) && size_of(item) <= breadth;
	OWNED level = is_short_tuple ? new_reference(item) : PyTuple_Pack(1, item);
	for (int depth = 0; depth < DEPTH && level; depth++) {
		OWNED searched = level;
		level = search_level(refs, searched, breadth, into);
	}
	return !PyErr_Occurred();
}

bool otelgpu_python_may_be_reply(const struct references *refs, object *line) {
	if (!refs->has_reply_queues) return false;
	OWNED entry = otelgpu_python_lookup(refs->replies_by_id, peek(line, refs->line_queue_id));
	return entry != NULL;
}

// Notes that a job owns a reply, and reports whether it could. An object that jobs share is no one's reply.
static bool take_over(const struct references *refs, object *reply, object *reference, object *job, bool has_room) {
	OWNED id = id_of(refs, reply);
	OWNED own_entry = id ? PyTuple_Pack(2, reference, job) : NULL;
	if (!own_entry) return false;
	// Most replies have no entry yet.
	if (has_room && PyDict_SetDefault(refs->replies_by_id, id, own_entry) == own_entry) return true;

	OWNED entry = otelgpu_python_lookup(refs->replies_by_id, id);
	bool is_known = entry && PyTuple_GetItem(entry, 0) == reference;
	if (is_known && !was_true(CALL(refs->gives_way, reference, PyTuple_GetItem(entry, 1), job))) {
		OWNED shared_entry = PyTuple_Pack(2, reference, refs->none);
		store(refs->replies_by_id, id, shared_entry);
		return false;
	}
	if (has_room) store(refs->replies_by_id, id, own_entry);
	return has_room;
}

// Makes an object a reply of a job, and reports whether it could.
static bool register_reply(struct references *refs, object *reply, enum kind kind, object *job) {
	if (kind != FUTURE && kind != EVENT) refs->has_reply_queues = true;
	OWNED reference = PyWeakref_NewRef(reply, NULL);
	if (!reference) return false;
	OWNED earlier = get(job, refs->job_replies);
	if (!take_over(refs, reply, reference, job, size_of(earlier) < MAX_REPLIES)) return false;

	// Taking over may have changed the job's replies.
	OWNED others = get(job, refs->job_replies);
	OWNED added = PyTuple_Pack(1, reference);
	if (!added) return false;
	OWNED replies = others == refs->empty_tuple ? new_reference(added) : PySequence_Concat(others, added);
	set(job, refs->job_replies, replies);
	if (size_of(refs->replies_by_id) > refs->sweep_size && !PyErr_Occurred()) {
		OWNED next_size = PyObject_CallObject(refs->sweep, NULL);
		if (next_size) refs->sweep_size = PyLong_AsSsize_t(next_size);
	}
	return true;
}

// Gives a job a reply that was found in its item.
static void add_reply(struct references *refs, object *job, object *reply) {
	enum kind kind = otelgpu_python_kind_of(refs, reply);
	if (!register_reply(refs, reply, kind, job)) return;
	set(job, refs->job_carries_reply, refs->true_value);
	if (kind == FUTURE) set(job, refs->job_awaited, refs->true_value);
}

static void add_listed_replies(struct references *refs, object *job, object *list) {
	ssize_t count = PyList_Size(list);
	for (ssize_t i = 0; i < count && !PyErr_Occurred(); i++) add_reply(refs, job, PyList_GetItem(list, i));
}

void otelgpu_python_add_replies(struct references *refs, object *job, const struct found *replies) {
	if (replies->first && !PyErr_Occurred()) add_reply(refs, job, replies->first);
	if (replies->others) add_listed_replies(refs, job, replies->others);
}

// find_replies(item, breadth) returns a list of the replies.
static object *builtin_find_replies(struct references *refs, object *const *arguments) {
	FOUND(replies);
	if (!otelgpu_python_find_replies(refs, arguments[0], PyLong_AsSsize_t(arguments[1]), &replies)) return NULL;
	OWNED list = PyList_New(0);
	append(list, replies.first);
	return list && replies.others ? PySequence_Concat(list, replies.others) : new_reference(list);
}

// register_reply(reply, job)
static object *builtin_register_reply(struct references *refs, object *const *arguments) {
	enum kind kind = otelgpu_python_kind_of(refs, arguments[0]);
	return PyBool_FromLong(register_reply(refs, arguments[0], kind, arguments[1]));
}

// add_replies(job, replies)
static object *builtin_add_replies(struct references *refs, object *const *arguments) {
	add_listed_replies(refs, arguments[0], arguments[1]);
	return NULL;
}

const struct builtin otelgpu_reply_builtins[] = {
	{"find_replies", 2, builtin_find_replies},
	{"register_reply", 2, builtin_register_reply},
	{"add_replies", 2, builtin_add_replies},
	{0},
};
