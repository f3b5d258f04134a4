// The built-in functions that follow a span. The simple case is a span of the SDK that has no tracestate.

#define _GNU_SOURCE
#include <endian.h>
#include <string.h>

#include "hook.h"
#include "process.h"
#include "python_hook.h"
#include "thread_scopes.h"

// A SpanContext is a tuple of these items.
enum { ITEM_TRACE_ID, ITEM_SPAN_ID, ITEM_IS_REMOTE, ITEM_FLAGS, ITEM_TRACE_STATE, ITEM_IS_VALID };

// How to read the spans of one class.
struct span_class {
	object *name_attribute; // the attribute that holds a span's name, or None
	object *end_attribute;  // the attribute that is None until the span ends
};

// Returns false for a span that is not the SDK's.
static bool find_class(const struct references *refs, object *span, struct span_class *into) {
	object *type = type_of(span);
	if (type == refs->sampled_type) {
		*into = (struct span_class){refs->sampled_name_attribute, refs->sampled_end_attribute};
		return true;
	}
	*into = (struct span_class){refs->unsampled_name_attribute, refs->unsampled_end_attribute};
	return type == refs->unsampled_type;
}

// Writes 64 bits of an id, highest byte first.
static void put_id(uint8_t *into, uint64_t bits) {
	uint64_t bytes = htobe64(bits);
	memcpy(into, &bytes, sizeof bytes);
}

// Returns false unless the span has a valid context without a tracestate.
static bool read_span_context(const struct references *refs, object *span, struct span_context *into) {
	OWNED ids = PyObject_GenericGetAttr(span, refs->span_context_attribute);
	if (!has_type(ids, refs->span_context_type)) return false;
	if (PyTuple_GetItem(ids, ITEM_IS_VALID) != refs->true_value) return false;
	if (PyTuple_GetItem(ids, ITEM_TRACE_STATE) != refs->empty_trace_state) return false;

	unsigned __int128 trace_id = otelgpu_python_bits_of(PyTuple_GetItem(ids, ITEM_TRACE_ID));
	put_id(into->trace, (uint64_t)(trace_id >> 64));
	put_id(into->trace + sizeof(uint64_t), (uint64_t)trace_id);
	put_id(into->span, PyLong_AsUnsignedLongLongMask(PyTuple_GetItem(ids, ITEM_SPAN_ID)));
	into->flags = (uint8_t)(PyLong_AsUnsignedLongLongMask(PyTuple_GetItem(ids, ITEM_FLAGS)) & OTELGPU_SAMPLED);
	return !PyErr_Occurred();
}

object *otelgpu_python_read_span(const struct references *refs, object *span, struct span_context *into) {
	struct span_class class;
	if (!find_class(refs, span, &class)) return NULL;
	OWNED name = PyObject_GenericGetAttr(span, class.name_attribute);
	bool has_simple_name = name == refs->none || has_type(name, refs->str_type);
	if (has_simple_name && read_span_context(refs, span, into)) return new_reference(name);
	PyErr_Clear();
	return NULL;
}

bool otelgpu_python_has_ended(const struct references *refs, object *span) {
	struct span_class class;
	OWNED end = find_class(refs, span, &class) ? PyObject_GenericGetAttr(span, class.end_attribute) : NULL;
	if (end) return end != refs->none;
	PyErr_Clear();
	return was_true(CALL(refs->has_ended, span));
}

object *otelgpu_python_context(const struct references *refs) {
	if (refs->current_context != refs->none) return value_of(refs->current_context);
	return PyObject_CallObject(refs->get_context, NULL);
}

object *otelgpu_python_span_of(const struct references *refs, object *context) {
	if (!has_type(context, refs->context_type)) return CALL(refs->span_of, context);
	object *span = otelgpu_python_lookup(context, refs->span_key);
	return span ? span : new_reference(refs->none);
}

// Returns a span's name as a C string that lives as long as name does, or NULL if it cannot be one as it is.
static const char *name_as_text(const struct references *refs, object *name) {
	if (name == refs->none) return "";
	ssize_t size = 0;
	const char *text = PyUnicode_AsUTF8AndSize(name, &size);
	if (!text) PyErr_Clear();
	return text && strlen(text) == (size_t)size ? text : NULL;
}

// Follows a span with further flags and sets *scope, or follows nothing if the span has ended. Returns false if the
// span is not the simple case.
static bool follow_span(const struct references *refs, object *span, uint8_t flags, uint64_t *scope) {
	struct span_context context;
	OWNED name = otelgpu_python_read_span(refs, span, &context);
	const char *text = name ? name_as_text(refs, name) : NULL;
	if (!text) return false;
	if (otelgpu_python_has_ended(refs, span)) {
		*scope = otelgpu_hook_follow(NULL, 0);
		return true;
	}
	context.flags |= flags;
	struct scope_options options = {.context = &context, .name = text, .named_by_span = true};
	otelgpu_process_enter();
	*scope = otelgpu_thread_follow(&options, 0);
	return true;
}

object *otelgpu_python_thread_id(const struct references *refs) {
	struct recent *recent = refs->recent;
	unsigned long thread = PyThread_get_thread_ident();
	if (recent->thread_as_int && recent->thread == thread) return new_reference(recent->thread_as_int);
	object *id = PyLong_FromUnsignedLongLong(thread);
	if (otelgpu_python_is_plain) {
		recent->thread = thread;
		remember(&recent->thread_as_int, id);
	}
	return id;
}

void otelgpu_python_add_to_lease(const struct references *refs, object *lease, uint64_t scope) {
	OWNED thread = otelgpu_python_thread_id(refs);
	OWNED id = PyLong_FromUnsignedLongLong(scope);
	if (!thread || !id) return;
	object *first = set_once(lease, refs->lease_first_thread, refs->none, thread);
	if (first == thread || PyLong_AsUnsignedLongLongMask(first) == PyThread_get_thread_ident()) {
		set(lease, refs->lease_first_scope, id);
	} else {
		OWNED empty = PyDict_New();
		if (empty) store(set_once(lease, refs->lease_other_scopes, refs->none, empty), thread, id);
	}
	if (is_set(refs, lease, refs->lease_ended)) otelgpu_hook_end(scope);
}

void otelgpu_python_follow_inferred(const struct references *refs, object *span, object *lease) {
	uint64_t scope;
	if (follow_span(refs, span, OTELGPU_INFERRED, &scope)) {
		otelgpu_python_add_to_lease(refs, lease, scope);
	} else {
		discard(CALL(refs->follow_span, span, lease, refs->none));
	}
}

// Follows the current span, and returns false if that is left to the hook's Python code.
static bool follow_current(const struct references *refs) {
	OWNED inheritance = value_of(refs->inheritance);
	if (inheritance != refs->none || is_enclosed(refs)) return false;
	OWNED context = value_of(refs->current_context);
	if (!has_type(context, refs->context_type)) return false;

	OWNED span = otelgpu_python_lookup(context, refs->span_key);
	if (!span) {
		otelgpu_hook_follow(NULL, 0);
		return true;
	}
	uint64_t scope;
	return follow_span(refs, span, 0, &scope);
}

// Does what sync in _follow.py does, and returns false if that takes Python code.
static bool try_sync(const struct references *refs) {
	return size_of(refs->before_sync) == 0 && follow_current(refs);
}

// follow_current() follows the current span if that is the simple case, and reports whether it was.
static object *builtin_follow_current(struct references *refs, object *const *arguments) {
	(void)arguments;
	return PyBool_FromLong(follow_current(refs));
}

// attach(context) is that of OpenTelemetry's runtime context, and follows too.
static object *builtin_attach(struct references *refs, object *const *arguments) {
	OWNED token = PyContextVar_Set(refs->current_context, arguments[0]);
	if (!token) return NULL;
	return try_sync(refs) ? new_reference(token) : CALL(refs->attached, arguments[0], token);
}

// detach(token) is that of OpenTelemetry's runtime context, and follows too.
static object *builtin_detach(struct references *refs, object *const *arguments) {
	if (PyContextVar_Reset(refs->current_context, arguments[0])) return NULL;
	return try_sync(refs) ? NULL : CALL(refs->detached, arguments[0]);
}

// follow(span, parent) is otelgpu_hook_follow. The span is bytes or None.
static object *builtin_follow(struct references *refs, object *const *arguments) {
	char *span = NULL;
	ssize_t size;
	if (arguments[0] != refs->none && PyBytes_AsStringAndSize(arguments[0], &span, &size)) return NULL;
	uint64_t parent = PyLong_AsUnsignedLongLongMask(arguments[1]);
	if (PyErr_Occurred()) return NULL;
	return PyLong_FromUnsignedLongLong(otelgpu_hook_follow((const struct otelgpu_hook_span *)span, parent));
}

// end(scope) is otelgpu_hook_end.
static object *builtin_end(struct references *refs, object *const *arguments) {
	(void)refs;
	otelgpu_hook_end(PyLong_AsUnsignedLongLongMask(arguments[0]));
	return NULL;
}

// add_to_lease(lease, scope)
static object *builtin_add_to_lease(struct references *refs, object *const *arguments) {
	otelgpu_python_add_to_lease(refs, arguments[0], PyLong_AsUnsignedLongLongMask(arguments[1]));
	return NULL;
}

// expect_enclosing_scopes() must be called before any context gets one.
static object *builtin_expect_enclosing_scopes(struct references *refs, object *const *arguments) {
	(void)arguments;
	refs->has_enclosing_scopes = true;
	return NULL;
}

const struct builtin otelgpu_span_builtins[] = {
	{"follow_current", 0, builtin_follow_current},
	{"attach", 1, builtin_attach},
	{"detach", 1, builtin_detach},
	{"follow", 2, builtin_follow},
	{"end", 1, builtin_end},
	{"add_to_lease", 2, builtin_add_to_lease},
	{"expect_enclosing_scopes", 0, builtin_expect_enclosing_scopes},
	{0},
};
