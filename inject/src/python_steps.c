// The built-in functions that do what an engine's step needs for each of its members.

#include <string.h>

#include "hook.h"
#include "python_hook.h"

// join_values(table, keys, default) returns the bytes that one dict has for each key of another, joined.
static object *builtin_join_values(struct references *refs, object *const *arguments) {
	(void)refs;
	struct buffer joined;
	otelgpu_python_buffer_init(&joined);
	ssize_t left = PyDict_Size(arguments[1]);
	object *key;
	for (ssize_t position = 0; left > 0 && PyDict_Next(arguments[1], &position, &key, NULL); left--) {
		OWNED value = otelgpu_python_lookup(arguments[0], key);
		if (!otelgpu_python_buffer_add(&joined, value ? value : arguments[2], left)) break;
	}
	object *result = PyBytes_FromStringAndSize(joined.bytes, (ssize_t)joined.size);
	otelgpu_python_buffer_free(&joined);
	return result;
}

// Returns the next of the values of a dict, or of the items of a list, and no new reference. It is NULL at the end.
static object *next_value(object *values, bool is_list, ssize_t *position) {
	if (is_list) return PyList_GetItem(values, (*position)++);
	object *value;
	return PyDict_Next(values, position, NULL, &value) ? value : NULL;
}

// pack_tokens(values, is_list) returns the values of a dict or a list, each as a uint32_t.
static object *builtin_pack_tokens(struct references *refs, object *const *arguments) {
	ssize_t count = PyObject_Size(arguments[0]);
	OWNED packed = count < 0 ? NULL : PyBytes_FromStringAndSize(NULL, count * (ssize_t)sizeof(uint32_t));
	char *text;
	ssize_t size;
	if (!packed || PyBytes_AsStringAndSize(packed, &text, &size)) return NULL;
	ssize_t position = 0;
	for (ssize_t i = 0; i < count; i++) {
		OWNED value = new_reference(next_value(arguments[0], arguments[1] == refs->true_value, &position));
		long number = value ? PyLong_AsLong(value) : -1;
		if (number < 0 || number > UINT32_MAX) {
			PyErr_BadArgument();
			return NULL;
		}
		uint32_t tokens = (uint32_t)number;
		memcpy(text + i * (ssize_t)sizeof tokens, &tokens, sizeof tokens);
	}
	return new_reference(packed);
}

// Returns the contents of bytes and sets *size, or returns NULL for None.
static const char *contents(const struct references *refs, object *bytes, ssize_t *size) {
	char *text = NULL;
	*size = 0;
	if (bytes != refs->none) PyBytes_AsStringAndSize(bytes, &text, size);
	return text;
}

// step(name, set, requests, count, tokens, prefill, options) is otelgpu_hook_step.
static object *builtin_step(struct references *refs, object *const *arguments) {
	ssize_t size;
	ssize_t requests_size;
	const char *name = contents(refs, arguments[0], &size);
	const char *own_set = contents(refs, arguments[1], &size);
	const char *requests = contents(refs, arguments[2], &requests_size);
	size_t count = (size_t)PyLong_AsSsize_t(arguments[3]);
	const char *tokens = contents(refs, arguments[4], &size);
	const char *prefill = contents(refs, arguments[5], &size);
	uint32_t options = (uint32_t)PyLong_AsSsize_t(arguments[6]);
	if (PyErr_Occurred()) return NULL;
	uint64_t scope = otelgpu_hook_step(name, own_set, requests, (size_t)requests_size, count, tokens, prefill, options);
	return PyLong_FromUnsignedLongLong(scope);
}

const struct builtin otelgpu_step_builtins[] = {
	{"join_values", 3, builtin_join_values},
	{"pack_tokens", 2, builtin_pack_tokens},
	{"step", 7, builtin_step},
	{0},
};
