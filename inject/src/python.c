// Makes the hook's built-in functions, and takes from Python the objects that they use.

#include <stdlib.h>
#include <string.h>

#include "base.h"
#include "hook.h"
#include "python_hook.h"

// The flag of a PyMethodDef whose function takes an array of arguments.
enum { METH_FASTCALL = 0x80 };

// A built-in function of one interpreter.
struct bound_builtin {
	struct method method;
	const struct builtin *builtin;
	struct references *refs;
};

// Calls a built-in function. Self is a bytes object that holds the address of a struct bound_builtin.
static object *call_builtin(object *self, object *const *arguments, ssize_t count) {
	const struct bound_builtin *bound;
	memcpy(&bound, contents_of(self), sizeof bound);
	if (count != bound->builtin->argument_count) {
		PyErr_BadArgument();
		return NULL;
	}
	object *result = bound->builtin->call(bound->refs, arguments);
	if (PyErr_Occurred()) {
		discard(result);
		return NULL;
	}
	return result ? result : new_reference(bound->refs->none);
}

static void bind_object(object **reference, object *value) {
	if (value) *reference = new_reference(value);
}

static void bind_number(ssize_t *number, object *value) {
	if (value) *number = PyLong_AsSsize_t(value);
}

static void bind_class(struct class *class, object *prototype) {
	if (prototype && !class->type) otelgpu_python_describe_class(class, prototype);
}

static void bind_field(struct field *field, const struct class *class, const char *name) {
	if (class->type && !field->offset) otelgpu_python_find_field(field, class, name);
}

#define BIND_OBJECT(name) bind_object(&refs->name, PyDict_GetItemString(dict, #name));
#define BIND_NUMBER(name) bind_number(&refs->name, PyDict_GetItemString(dict, #name));
#define BIND_CLASS(name) bind_class(&refs->name, PyDict_GetItemString(dict, #name));
#define BIND_FIELD(owner, name) bind_field(&refs->owner##_##name, &refs->owner, #name);

// bind(dict) sets the references that the dict names.
static object *bind_references(struct references *refs, object *const *arguments) {
	object *dict = arguments[0];
	OBJECTS(BIND_OBJECT)
	NUMBERS(BIND_NUMBER)
	CLASSES(BIND_CLASS)
	FIELDS(BIND_FIELD)
	// The built-in functions make instances of these classes for each item.
	struct class *const made[] = {&refs->job, &refs->ticket, &refs->holding, &refs->origin, &refs->batch};
	for (size_t i = 0; i < COUNT(made); i++) otelgpu_python_reuse_instances(made[i]);
	return NULL;
}

static const struct builtin own_builtins[] = {{"bind", 1, bind_references}, {0}};

static const struct builtin *const all_builtins[] = {
	own_builtins,         otelgpu_span_builtins, otelgpu_step_builtins,    otelgpu_reply_builtins,
	otelgpu_put_builtins, otelgpu_take_builtins, otelgpu_holding_builtins,
};

// Adds a built-in function to a dict. Returns false with a Python error set if it cannot.
static bool add_builtin(object *dict, const struct builtin *builtin, struct references *refs) {
	struct bound_builtin *bound = malloc(sizeof *bound);
	if (!bound) {
		PyErr_NoMemory();
		return false;
	}
	*bound = (struct bound_builtin){{builtin->name, call_builtin, METH_FASTCALL, NULL}, builtin, refs};
	OWNED self = PyBytes_FromStringAndSize((const char *)&bound, sizeof bound);
	OWNED function = self ? PyCFunction_NewEx(&bound->method, self, NULL) : NULL;
	return function && PyDict_SetItemString(dict, builtin->name, function) == 0;
}

#define START_AS_NONE(name) refs->name = refs->none;

void *otelgpu_hook_builtins(void *none, int is_plain) {
	otelgpu_python_use_layouts(is_plain);
	struct references *refs = calloc(1, sizeof *refs);
	struct recent *recent = calloc(1, sizeof *recent);
	if (!refs || !recent) {
		free(refs);
		free(recent);
		return PyErr_NoMemory();
	}
	refs->recent = recent;
	refs->none = new_reference(none);
	refs->true_value = PyBool_FromLong(true);
	refs->false_value = PyBool_FromLong(false);
	OBJECTS(START_AS_NONE)

	OWNED dict = PyDict_New();
	if (!dict) return NULL;
	for (size_t i = 0; i < COUNT(all_builtins); i++) {
		for (const struct builtin *builtin = all_builtins[i]; builtin->name; builtin++) {
			if (!add_builtin(dict, builtin, refs)) return NULL;
		}
	}
	return new_reference(dict);
}
