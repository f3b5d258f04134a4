// The part of CPython that the hook's built-in functions use. The functions are found by name and the slots of the
// hook's classes by their descriptions, so one build serves every CPython.
//
// The helpers here do nothing once a Python error is set, and take NULL for the result of a call that has failed. So
// their callers need to check only before they use a result themselves.
#ifndef OTELGPU_PYTHON_API_H
#define OTELGPU_PYTHON_API_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>
#include <sys/types.h>

#pragma GCC visibility push(hidden)

// A PyObject, as the stable ABI lays it out in a build with the GIL. Only the helpers here look inside.
typedef struct object {
	ssize_t reference_count;
	struct object *type;
} object;

// A list, a tuple, a dict or a bytes object, in such a build.
struct sized_object {
	object head;
	ssize_t size;
};

// A list, in such a build.
struct list_object {
	struct sized_object head;
	object **items;
};

// A bytes object, in such a build.
struct bytes_object {
	struct sized_object head;
	ssize_t hash;
	char bytes[];
};

// Whether objects have those layouts, and the GIL guards them. If not, only CPython's functions may change them.
extern bool otelgpu_python_is_plain;

// Says whether that is so, before any other use of Python.
void otelgpu_python_use_layouts(bool is_plain);

#define UNLIKELY(condition) __builtin_expect(!!(condition), 0)

// A PyMethodDef.
struct method {
	const char *name;
	object *(*call)(object *self, object *const *arguments, ssize_t count);
	int flags;
	const char *doc;
};

// The functions of CPython. All but PyDict_SetDefault and those of context variables belong to the stable ABI.
#define FUNCTIONS(F) \
	F(char *, PyBytes_AsString, (object *)) \
	F(int, PyBytes_AsStringAndSize, (object *, char **, ssize_t *)) \
	F(object *, PyBytes_FromStringAndSize, (const char *, ssize_t)) \
	F(object *, PyBool_FromLong, (long)) \
	F(object *, PyCFunction_NewEx, (struct method *, object *, object *)) \
	F(int, PyContextVar_Get, (object *, object *, object **)) \
	F(object *, PyContextVar_Set, (object *, object *)) \
	F(int, PyContextVar_Reset, (object *, object *)) \
	F(object *, PyDict_Copy, (object *)) \
	F(object *, PyDict_GetItemString, (object *, const char *)) \
	F(object *, PyDict_GetItemWithError, (object *, object *)) \
	F(object *, PyDict_New, (void)) \
	F(int, PyDict_Next, (object *, ssize_t *, object **, object **)) \
	F(object *, PyDict_SetDefault, (object *, object *, object *)) \
	F(int, PyDict_SetItem, (object *, object *, object *)) \
	F(int, PyDict_SetItemString, (object *, const char *, object *)) \
	F(ssize_t, PyDict_Size, (object *)) \
	F(object *, PyDict_Values, (object *)) \
	F(int, PyErr_BadArgument, (void)) \
	F(void, PyErr_Clear, (void)) \
	F(object *, PyErr_NoMemory, (void)) \
	F(object *, PyErr_Occurred, (void)) \
	F(int, PyList_Append, (object *, object *)) \
	F(object *, PyList_GetItem, (object *, ssize_t)) \
	F(object *, PyList_New, (ssize_t)) \
	F(int, PyList_SetItem, (object *, ssize_t, object *)) \
	F(ssize_t, PyList_Size, (object *)) \
	F(long, PyLong_AsLong, (object *)) \
	F(ssize_t, PyLong_AsSsize_t, (object *)) \
	F(unsigned long long, PyLong_AsUnsignedLongLongMask, (object *)) \
	F(void *, PyLong_AsVoidPtr, (object *)) \
	F(object *, PyLong_FromSsize_t, (ssize_t)) \
	F(object *, PyLong_FromUnsignedLongLong, (unsigned long long)) \
	F(object *, PyLong_FromVoidPtr, (void *)) \
	F(object *, PyNumber_Rshift, (object *, object *)) \
	F(object *, PyObject_CallFunctionObjArgs, (object *, ...)) \
	F(object *, PyObject_CallObject, (object *, object *)) \
	F(void, PyObject_GC_Del, (void *)) \
	F(void, PyObject_GC_Track, (void *)) \
	F(void, PyObject_GC_UnTrack, (void *)) \
	F(object *, PyObject_GenericGetAttr, (object *, object *)) \
	F(object *, PyObject_GetAttr, (object *, object *)) \
	F(object *, PyObject_GetAttrString, (object *, const char *)) \
	F(int, PyObject_IsTrue, (object *)) \
	F(int, PyObject_SetAttr, (object *, object *, object *)) \
	F(ssize_t, PyObject_Size, (object *)) \
	F(object *, PyObject_Type, (object *)) \
	F(object *, PySequence_Concat, (object *, object *)) \
	F(int, PySequence_Contains, (object *, object *)) \
	F(object *, PySequence_Tuple, (object *)) \
	F(unsigned long, PyThread_get_thread_ident, (void)) \
	F(object *, PyTuple_GetItem, (object *, ssize_t)) \
	F(object *, PyTuple_Pack, (ssize_t, ...)) \
	F(ssize_t, PyTuple_Size, (object *)) \
	F(object *, PyType_GenericAlloc, (object *, ssize_t)) \
	F(void *, PyType_GetSlot, (object *, int)) \
	F(const char *, PyUnicode_AsUTF8AndSize, (object *, ssize_t *)) \
	F(object *, PyUnicode_InternFromString, (const char *)) \
	F(object *, PyWeakref_NewRef, (object *, object *)) \
	F(void, Py_IncRef, (object *)) \
	F(void, Py_DecRef, (object *))

// Each is a pointer with the function's name. To the linker it has another name, which cannot clash with CPython's.
#define DECLARE(result, name, parameters) extern result(*name) parameters __asm__("otelgpu_" #name);
FUNCTIONS(DECLARE)
#undef DECLARE

// A slot of one of the hook's classes.
struct field {
	ssize_t offset;
	object *name;
};

// The most freed instances that one class keeps.
enum { MAX_SPARES = 256 };

// The freed instances of a class. They have the prototype's values, and the collector does not know of them.
struct spares {
	int count;
	object *instances[MAX_SPARES];
};

// One of the hook's classes, all of whose attributes are slots.
struct class {
	object *type;
	object *prototype;     // an instance with the values that a new one starts with
	ssize_t start;         // the offset of the first slot
	ssize_t end;           // the offset after the last slot
	struct spares *spares; // the instances that are kept for reuse, or NULL
};

// Describes the class of a prototype.
void otelgpu_python_describe_class(struct class *, object *prototype);

// Makes a class keep some of its freed instances for otelgpu_python_make, where that is possible. The class must have
// no subclass, no finalizer and no weak references.
void otelgpu_python_reuse_instances(struct class *);

// Finds a slot of a class. It sets a Python error if there is none of that name.
void otelgpu_python_find_field(struct field *, const struct class *, const char *name);

// Allocates an instance with the prototype's values.
object *otelgpu_python_allocate(const struct class *);

// Returns a new instance with the prototype's values.
static inline object *otelgpu_python_make(const struct class *class) {
	struct spares *spares = class->spares;
	if (!spares || !spares->count) return otelgpu_python_allocate(class);
	object *spare = spares->instances[--spares->count];
	spare->reference_count = 1;
	PyObject_GC_Track(spare);
	return spare;
}

// Returns a new reference to a dict's value, or NULL if it has none.
object *otelgpu_python_lookup(object *dict, object *key);

// Removes a key from a dict. Returns a new reference to its value, or NULL if it had none.
object *otelgpu_python_pop(object *dict, object *key);

// Returns the low 128 bits of an int that is not negative.
unsigned __int128 otelgpu_python_bits_of(object *number);

// Returns a new reference to an object, or NULL for NULL. An immortal object's count is negative as an int32_t.
static inline object *new_reference(object *value) {
	if (!value) return NULL;
	if (UNLIKELY(!otelgpu_python_is_plain)) {
		Py_IncRef(value);
	} else if ((int32_t)value->reference_count > 0) {
		value->reference_count++;
	}
	return value;
}

// Releases a reference, which may be NULL.
static inline void discard(object *value) {
	if (!value) return;
	if (UNLIKELY(!otelgpu_python_is_plain) || (int32_t)value->reference_count == 1) {
		Py_DecRef(value);
	} else if ((int32_t)value->reference_count > 0) {
		value->reference_count--;
	}
}

static inline void release_reference(object **reference) { discard(*reference); }

// Declares a reference, which may be NULL, that is released at the end of its block.
#define OWNED __attribute__((cleanup(release_reference))) object *

// Calls a Python function, and returns a new reference.
#define CALL(function, ...) (PyErr_Occurred() ? NULL : PyObject_CallFunctionObjArgs(function, __VA_ARGS__, NULL))

// Releases a reference, and reports whether its object was true.
static inline bool was_true(object *value) {
	OWNED owned = value;
	return owned && PyObject_IsTrue(owned) > 0;
}

// Returns an object's type, which the object keeps alive.
static inline object *type_of(object *value) {
	if (otelgpu_python_is_plain) return value->type;
	OWNED type = PyObject_Type(value);
	return type;
}

// Subclasses do not count: only with exact types is it certain that no Python code runs.
static inline bool has_type(object *value, object *exact_type) { return value && type_of(value) == exact_type; }

// Returns the length of one of the hook's own lists or dicts, or of an exact tuple or bytes object.
static inline ssize_t size_of(object *value) {
	return UNLIKELY(!otelgpu_python_is_plain) ? PyObject_Size(value) : ((struct sized_object *)value)->size;
}

// Returns the contents of a bytes object.
static inline char *contents_of(object *bytes) {
	return UNLIKELY(!otelgpu_python_is_plain) ? PyBytes_AsString(bytes) : ((struct bytes_object *)bytes)->bytes;
}

// Returns an item of one of the hook's own lists, and no new reference.
static inline object *list_item(object *list, ssize_t index) {
	if (UNLIKELY(!otelgpu_python_is_plain)) return PyList_GetItem(list, index);
	return ((struct list_object *)list)->items[index];
}

// Returns a new reference to the value of a context variable, or NULL.
static inline object *value_of(object *variable) {
	object *value = NULL;
	PyContextVar_Get(variable, NULL, &value);
	return value;
}

static inline void set_variable(object *variable, object *value) {
	if (!PyErr_Occurred()) discard(PyContextVar_Set(variable, value));
}

static inline void append(object *list, object *item) {
	if (list && item) PyList_Append(list, item);
}

static inline void store(object *dict, object *key, object *value) {
	if (dict && key && value) PyDict_SetItem(dict, key, value);
}

static inline object **slot_at(object *instance, ssize_t offset) { return (object **)((char *)instance + offset); }

// Returns what a slot holds, and no new reference. If the slot may change, the result is only good for comparing.
static inline object *peek(object *instance, struct field field) {
	return __atomic_load_n(slot_at(instance, field.offset), __ATOMIC_RELAXED);
}

// Returns a new reference to what a slot holds.
static inline object *get(object *instance, struct field field) {
	return otelgpu_python_is_plain ? new_reference(peek(instance, field)) : PyObject_GetAttr(instance, field.name);
}

static inline void set(object *instance, struct field field, object *value) {
	if (!instance || !value) return;
	if (UNLIKELY(!otelgpu_python_is_plain)) {
		PyObject_SetAttr(instance, field.name, value);
		return;
	}
	object **slot = slot_at(instance, field.offset);
	OWNED old = *slot;
	*slot = new_reference(value);
}

// Sets a slot that holds None, unless another thread does so first. From then on the slot must not change. It returns
// what the slot holds, and no new reference.
static inline object *set_once(object *instance, struct field field, object *none, object *value) {
	object *held = none;
	object **slot = slot_at(instance, field.offset);
	if (!__atomic_compare_exchange_n(slot, &held, value, false, __ATOMIC_ACQ_REL, __ATOMIC_ACQUIRE)) return held;
	discard(none);
	return new_reference(value);
}

// Bytes that are being joined. A few fit into the buffer itself.
struct buffer {
	char *bytes;
	size_t size;
	size_t capacity;
	char first_bytes[4096];
};

void otelgpu_python_buffer_init(struct buffer *);

// Makes room in a buffer for so many parts of a size. Returns false with a Python error set if it cannot.
bool otelgpu_python_buffer_grow(struct buffer *, size_t part_size, ssize_t parts);

// Adds some bytes to a buffer, with about so many parts still to come. Returns false with a Python error set if it
// cannot.
static inline bool buffer_add_part(struct buffer *buffer, const char *part, size_t size, ssize_t parts_left) {
	size_t start = buffer->size;
	if (UNLIKELY(start + size > buffer->capacity) && !otelgpu_python_buffer_grow(buffer, size, parts_left)) return false;
	buffer->size = start + size;
	memcpy(buffer->bytes + start, part, size);
	return true;
}

// Does the same with the contents of an object that should be bytes.
bool otelgpu_python_buffer_add(struct buffer *, object *bytes, ssize_t parts_left);

void otelgpu_python_buffer_free(struct buffer *);

#pragma GCC visibility pop

#endif
