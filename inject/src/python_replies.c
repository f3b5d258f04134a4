// Finds the futures, events and queues through which a job may be answered. No code of the program's is run.

#include "python_hook.h"

enum {
	DEPTH = 4,       // levels of an item: enough for a tuple with a list of objects that each have a future
	MAX_REPLIES = 8, // of one job
};

enum kind otelgpu_python_kind_of(const struct references *refs, object *value) {
	OWNED kind = otelgpu_python_lookup(refs->kinds, type_of(value));
	if (!kind) kind = CALL(refs->kind_of, value);
	return kind ? (enum kind)PyLong_AsSsize_t(kind) : SKIPPED;
}

// Adds an object to a list, which it makes at the first call.
static void collect(object **list, object *value) {
	if (!*list) *list = PyList_New(0);
	append(*list, value);
}

// Collects the cells of a function's closure. Its globals would lead to the whole program.
static void collect_cells(const struct references *refs, object **holders, object *function) {
	OWNED cells = PyObject_GetAttrString(function, "__closure__");
	if (!cells || cells == refs->none) return;
	for (ssize_t i = 0; i < PyTuple_Size(cells); i++) collect(holders, PyTuple_GetItem(cells, i));
}

// Collects the replies in a tuple, and returns a tuple of what its other objects hold. It returns NULL if the search
// is over.
static object *search_level(const struct references *refs, object *level, ssize_t breadth, object **found) {
	OWNED holders = NULL;
	ssize_t count = PyTuple_Size(level);
	for (ssize_t i = 0; i < count && i < breadth; i++) {
		object *part = PyTuple_GetItem(level, i);
		enum kind kind = otelgpu_python_kind_of(refs, part);
		if (kind >= FUTURE) {
			collect(found, part);
		} else if (kind == HOLDER || (kind == COLLECTION && PyObject_Size(part) <= breadth)) {
			collect(&holders, part);
		} else if (kind == FUNCTION) {
			collect_cells(refs, &holders, part);
		}
	}
	if (*found || !holders || PyErr_Occurred()) return NULL;
	OWNED arguments = PySequence_Tuple(holders);
	OWNED referents = arguments ? PyObject_CallObject(refs->get_referents, arguments) : NULL;
	return referents ? PySequence_Tuple(referents) : NULL;
}

object *otelgpu_python_find_replies(const struct references *refs, object *item, ssize_t breadth) {
	OWNED found = NULL;
	bool is_short_tuple = has_type(item, refs->tuple_type) && PyTuple_Size(item) <= breadth;
	OWNED level = is_short_tuple ? new_reference(item) : PyTuple_Pack(1, item);
	for (int depth = 0; depth < DEPTH && level; depth++) {
		OWNED searched = level;
		level = search_level(refs, searched, breadth, &found);
	}
	if (PyErr_Occurred()) return NULL;
	return found ? new_reference(found) : PyList_New(0);
}

static void set_owner(const struct references *refs, object *id, object *reference, object *job) {
	OWNED entry = PyTuple_Pack(2, reference, job);
	store(refs->replies_by_id, id, entry);
}

// Makes an object a reply of a job, and reports whether it could. An object that jobs share is no one's reply.
static bool register_reply(struct references *refs, object *reply, object *job) {
	OWNED id = PyLong_FromVoidPtr(reply);
	OWNED reference = PyWeakref_NewRef(reply, NULL);
	if (!reference) return false;
	OWNED entry = otelgpu_python_lookup(refs->replies_by_id, id);
	bool is_known = entry && PyTuple_GetItem(entry, 0) == reference;
	if (is_known && !was_true(CALL(refs->gives_way, reference, PyTuple_GetItem(entry, 1), job))) {
		set_owner(refs, id, reference, refs->none);
		return false;
	}

	OWNED earlier = get(job, refs->job_replies);
	OWNED added = PyTuple_Pack(1, reference);
	if (!added || PyTuple_Size(earlier) >= MAX_REPLIES) return false;
	set_owner(refs, id, reference, job);
	OWNED replies = earlier == refs->empty_tuple ? new_reference(added) : PySequence_Concat(earlier, added);
	set(job, refs->job_replies, replies);
	if (PyDict_Size(refs->replies_by_id) > refs->sweep_size && !PyErr_Occurred()) {
		OWNED next_size = PyObject_CallObject(refs->sweep, NULL);
		if (next_size) refs->sweep_size = PyLong_AsSsize_t(next_size);
	}
	return true;
}

void otelgpu_python_add_replies(struct references *refs, object *job, object *replies) {
	ssize_t count = PyList_Size(replies);
	for (ssize_t i = 0; i < count && !PyErr_Occurred(); i++) {
		object *reply = PyList_GetItem(replies, i);
		if (!register_reply(refs, reply, job)) continue;
		set(job, refs->job_carries_reply, refs->true_value);
		if (otelgpu_python_kind_of(refs, reply) == FUTURE) set(job, refs->job_awaited, refs->true_value);
	}
}

// find_replies(item, breadth)
static object *builtin_find_replies(struct references *refs, object *const *arguments) {
	return otelgpu_python_find_replies(refs, arguments[0], PyLong_AsSsize_t(arguments[1]));
}

// register_reply(reply, job)
static object *builtin_register_reply(struct references *refs, object *const *arguments) {
	return PyBool_FromLong(register_reply(refs, arguments[0], arguments[1]));
}

// add_replies(job, replies)
static object *builtin_add_replies(struct references *refs, object *const *arguments) {
	otelgpu_python_add_replies(refs, arguments[0], arguments[1]);
	return NULL;
}

const struct builtin otelgpu_reply_builtins[] = {
	{"find_replies", 2, builtin_find_replies},
	{"register_reply", 2, builtin_register_reply},
	{"add_replies", 2, builtin_add_replies},
	{0},
};
