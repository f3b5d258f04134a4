#define _GNU_SOURCE
#include "python_api.h"

#include <dlfcn.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>

#include "hook.h"

// The numbers of two slots of a type, for PyType_GetSlot.
enum { PY_TP_BASE = 48, PY_TP_MEMBERS = 72 };

// A PyMemberDef.
struct member {
	const char *name;
	int type;
	ssize_t offset;
	int flags;
	const char *doc;
};

#define DEFINE(result, name, parameters) result(*name) parameters;
FUNCTIONS(DEFINE)

bool otelgpu_python_is_plain;

// CPython has this function from 3.13 on, and so has each build without the GIL.
static int (*dict_get_item_ref)(object *dict, object *key, object **value);
static bool found_all;

#define FIND(result, name, parameters) \
	name = dlsym(RTLD_DEFAULT, #name); \
	if (!name) return;

static void find_functions(void) {
	FUNCTIONS(FIND)
	dict_get_item_ref = dlsym(RTLD_DEFAULT, "PyDict_GetItemRef");
	found_all = true;
}

int otelgpu_hook_finds_python(void) {
	static pthread_once_t once = PTHREAD_ONCE_INIT;
	pthread_once(&once, find_functions);
	return found_all;
}

// Returns a class's base, or NULL if that is `object`. Before Python 3.10, asking `object` for a slot is an error.
static object *own_base(object *type) {
	object *base = PyType_GetSlot(type, PY_TP_BASE);
	return was_true(PyObject_GetAttrString(base, "__base__")) ? base : NULL;
}

void otelgpu_python_describe_class(struct class *class, object *prototype) {
	*class = (struct class){.type = PyObject_Type(prototype), .prototype = new_reference(prototype)};
	for (object *type = class->type; type; type = own_base(type)) {
		for (const struct member *member = PyType_GetSlot(type, PY_TP_MEMBERS); member && member->name; member++) {
			ssize_t end = member->offset + (ssize_t)sizeof(object *);
			if (!class->start || member->offset < class->start) class->start = member->offset;
			if (end > class->end) class->end = end;
		}
	}
}

void otelgpu_python_find_field(struct field *field, const struct class *class, const char *name) {
	for (object *type = class->type; type; type = own_base(type)) {
		for (const struct member *member = PyType_GetSlot(type, PY_TP_MEMBERS); member && member->name; member++) {
			if (strcmp(member->name, name) != 0) continue;
			field->offset = member->offset;
			field->name = PyUnicode_InternFromString(name);
			return;
		}
	}
	PyErr_BadArgument();
}

object *otelgpu_python_make(const struct class *class) {
	object *instance = PyErr_Occurred() ? NULL : PyType_GenericAlloc(class->type, 0);
	if (!instance) return NULL;
	for (ssize_t offset = class->start; offset < class->end; offset += (ssize_t)sizeof(object *)) {
		*slot_at(instance, offset) = new_reference(*slot_at(class->prototype, offset));
	}
	return instance;
}

object *otelgpu_python_lookup(object *dict, object *key) {
	if (!key) return NULL;
	if (!dict_get_item_ref) return new_reference(PyDict_GetItemWithError(dict, key));
	object *value = NULL;
	dict_get_item_ref(dict, key, &value);
	return value;
}

void otelgpu_python_buffer_init(struct buffer *buffer) {
	buffer->bytes = buffer->first_bytes;
	buffer->size = 0;
	buffer->capacity = sizeof buffer->first_bytes;
}

void otelgpu_python_buffer_free(struct buffer *buffer) {
	if (buffer->bytes != buffer->first_bytes) free(buffer->bytes);
}

static bool grow(struct buffer *buffer, size_t capacity) {
	char *larger = malloc(capacity);
	if (!larger) {
		PyErr_NoMemory();
		return false;
	}
	memcpy(larger, buffer->bytes, buffer->size);
	otelgpu_python_buffer_free(buffer);
	buffer->bytes = larger;
	buffer->capacity = capacity;
	return true;
}

bool otelgpu_python_buffer_add(struct buffer *buffer, object *bytes, ssize_t parts_left) {
	char *text;
	ssize_t size;
	if (!bytes || PyBytes_AsStringAndSize(bytes, &text, &size)) return false;
	size_t needed = buffer->size + (size_t)size;
	if (needed > buffer->capacity && !grow(buffer, 2 * needed + (size_t)(size * parts_left))) return false;
	memcpy(buffer->bytes + buffer->size, text, (size_t)size);
	buffer->size = needed;
	return true;
}
