#define _GNU_SOURCE
#include "python_api.h"

#include <dlfcn.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>

#include "hook.h"

// The numbers of three slots of a type, for PyType_GetSlot.
enum { PY_TP_BASE = 48, PY_TP_DEALLOC = 52, PY_TP_MEMBERS = 72 };

enum {
	MAX_REUSING_CLASSES = 32, // of all interpreters
	DIGIT_BITS = 30,          // of an int
};

// The start of a PyTypeObject, in a build with the GIL.
struct type_object {
	struct sized_object head;
	const char *name;
	ssize_t basic_size;
	ssize_t item_size;
	void (*free_instance)(object *);
};

// An int, in a build with the GIL.
struct int_object {
	object head;
	size_t tag;        // the number of digits, shifted
	uint32_t digits[]; // the lowest first
};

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

// The classes that have spares. Each is used by one interpreter only, under its GIL.
static const struct class *_Atomic reusing_classes[MAX_REUSING_CLASSES];

// The class int, or NULL if its instances have an unknown layout.
static object *int_type;
// How far an int's number of digits is shifted in its tag.
static int digit_count_shift;

// CPython has these two functions from 3.13 on, and so has each build without the GIL.
static int (*dict_get_item_ref)(object *dict, object *key, object **value);
static int (*dict_pop)(object *dict, object *key, object **value);
// Earlier versions have this one.
static object *(*old_dict_pop)(object *dict, object *key, object *fallback);
static bool found_all;

#define FIND(result, name, parameters) \
	name = dlsym(RTLD_DEFAULT, #name); \
	if (!name) return;

static void find_functions(void) {
	FUNCTIONS(FIND)
	dict_get_item_ref = dlsym(RTLD_DEFAULT, "PyDict_GetItemRef");
	dict_pop = dlsym(RTLD_DEFAULT, "PyDict_Pop");
	old_dict_pop = dlsym(RTLD_DEFAULT, "_PyDict_Pop");
	found_all = dict_pop || old_dict_pop;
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

// Gives the slots of a freed instance the prototype's values. The collector may have emptied some.
static void reset_slots(const struct class *class, object *instance) {
	object **first_values = slot_at(class->prototype, class->start);
	object **slots = slot_at(instance, class->start);
	size_t count = (size_t)(class->end - class->start) / sizeof *slots;
	for (size_t i = 0; i < count; i++) {
		if (slots[i] == first_values[i]) continue;
		OWNED old = slots[i];
		slots[i] = new_reference(first_values[i]);
	}
}

// Python calls this for an instance of a class that has spares, once nothing refers to the instance.
static void free_instance(object *instance) {
	const struct class *_Atomic *entry = reusing_classes;
	while ((*entry)->type != instance->type) entry++;
	const struct class *class = *entry;

	PyObject_GC_UnTrack(instance);
	// This may run any code, and so change the spares.
	reset_slots(class, instance);
	struct spares *spares = class->spares;
	if (spares->count < MAX_SPARES) {
		spares->instances[spares->count++] = instance;
		return;
	}
	for (ssize_t offset = class->start; offset < class->end; offset += (ssize_t)sizeof(object *)) {
		discard(*slot_at(instance, offset));
	}
	PyObject_GC_Del(instance);
	discard(class->type);
}

// Adds a class to those that have spares. Returns false if there is no room.
static bool add_reusing_class(const struct class *class) {
	for (int i = 0; i < MAX_REUSING_CLASSES; i++) {
		const struct class *unused = NULL;
		if (atomic_compare_exchange_strong(&reusing_classes[i], &unused, class)) return true;
	}
	return false;
}

void otelgpu_python_reuse_instances(struct class *class) {
	if (!otelgpu_python_is_plain || !class->type) return;
	struct type_object *type = (struct type_object *)class->type;
	bool has_known_layout = (void *)type->free_instance == PyType_GetSlot(class->type, PY_TP_DEALLOC);
	bool has_only_slots = class->start == sizeof(object) && class->end == type->basic_size;
	if (!has_known_layout || !has_only_slots || type->free_instance == free_instance) return;
	struct spares *spares = calloc(1, sizeof *spares);
	if (!spares || !add_reusing_class(class)) {
		free(spares);
		return;
	}
	class->spares = spares;
	type->free_instance = free_instance;
}

object *otelgpu_python_allocate(const struct class *class) {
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

object *otelgpu_python_pop(object *dict, object *key) {
	if (!key) return NULL;
	object *value = NULL;
	if (dict_pop) {
		dict_pop(dict, key, &value);
		return value;
	}
	// The dict itself stands for a missing value, since without a fallback there would be an error.
	value = old_dict_pop(dict, key, dict);
	if (value != dict) return value;
	discard(value);
	return NULL;
}

// Finds the layout of ints from one that has three digits. Python 3.12 has added the shift.
static void find_int_layout(void) {
	OWNED sample = PyLong_FromUnsignedLongLong(1 + (2ull << DIGIT_BITS) + (3ull << 2 * DIGIT_BITS));
	if (!sample) return;
	const struct int_object *known = (struct int_object *)sample;
	int shift = known->tag == 3 ? 0 : 3;
	if (known->tag != 3u << shift) return;
	if (known->digits[0] != 1 || known->digits[1] != 2 || known->digits[2] != 3) return;
	int_type = sample->type;
	digit_count_shift = shift;
}

void otelgpu_python_use_layouts(bool is_plain) {
	otelgpu_python_is_plain = is_plain;
	if (is_plain) find_int_layout();
}

unsigned __int128 otelgpu_python_bits_of(object *number) {
	unsigned __int128 bits = 0;
	if (has_type(number, int_type)) {
		const struct int_object *known = (struct int_object *)number;
		ssize_t count = (ssize_t)known->tag >> digit_count_shift;
		for (ssize_t i = count - 1; i >= 0; i--) bits = bits << DIGIT_BITS | known->digits[i];
		return bits;
	}
	OWNED half = PyLong_FromSsize_t(64);
	OWNED high_half = half ? PyNumber_Rshift(number, half) : NULL;
	if (!high_half) return 0;
	bits = PyLong_AsUnsignedLongLongMask(high_half);
	return bits << 64 | PyLong_AsUnsignedLongLongMask(number);
}

void otelgpu_python_buffer_init(struct buffer *buffer) {
	buffer->bytes = buffer->first_bytes;
	buffer->size = 0;
	buffer->capacity = sizeof buffer->first_bytes;
}

void otelgpu_python_buffer_free(struct buffer *buffer) {
	if (buffer->bytes != buffer->first_bytes) free(buffer->bytes);
}

bool otelgpu_python_buffer_grow(struct buffer *buffer, size_t part_size, ssize_t parts) {
	size_t capacity = 2 * (buffer->size + part_size) + part_size * (size_t)parts;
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
	return buffer_add_part(buffer, text, (size_t)size, parts_left);
}
