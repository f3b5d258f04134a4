// The Python hook's functions for stacks, which hook.h describes.

#define _GNU_SOURCE
#include <dlfcn.h>
#include <sys/types.h>

#include "autograd.h"
#include "base.h"
#include "hook.h"
#include "lock.h"
#include "process.h"
#include "python_frames.h"
#include "stacks.h"

// This passes on the arguments of a built-in function, whichever way of calling it has.
typedef void *builtin_fn(void *self, void *first, void *second, void *third);

// A PyMethodDef.
struct method {
	const char *name;
	builtin_fn *call;
	int flags;
	const char *doc;
};

// The start of a PyCFunctionObject.
struct builtin {
	ssize_t references;
	void *type;
	const struct method *method;
};

// These belong to CPython's stable ABI.
static void *(*new_tuple)(ssize_t size);
static int (*set_item)(void *tuple, ssize_t index, void *item);
static void *(*call_object)(void *callable, void *arguments);
static const char *(*as_string)(void *bytes);
static void (*add_reference)(void *object);
static void (*drop_reference)(void *object);

static builtin_fn *watched_function;
static void *name_modules;

size_t otelgpu_hook_try_layout(const struct otelgpu_hook_layout *layout, struct otelgpu_hook_frame *frames,
                               size_t count) {
	return otelgpu_frames_try(layout, frames, count);
}

int otelgpu_hook_start_stacks(const struct otelgpu_hook_layout *layout) {
	otelgpu_process_enter();
	return otelgpu_frames_start(layout);
}

void otelgpu_hook_set_folders(const char *folders, size_t size) { otelgpu_stacks_set_folders(folders, size); }

void otelgpu_hook_stop_stacks(void) {
	otelgpu_process_enter();
	otelgpu_lock();
	otelgpu_frames_stop();
	otelgpu_unlock();
}

// Has the hook name the layer that the calling thread has entered, if it is new. Returns false with a Python error set.
__attribute__((noinline)) static bool name_layer(void) {
	struct python_stack stack;
	uint64_t key = otelgpu_stacks_enter_module(&stack);
	if (!key) return true;
	void *modules = new_tuple((ssize_t)stack.module_count);
	if (!modules) return false;
	for (size_t i = 0; i < stack.module_count; i++) {
		add_reference(stack.modules[i]);
		set_item(modules, (ssize_t)(stack.module_count - 1 - i), stack.modules[i]);
	}
	void *name = call_object(name_modules, modules);
	drop_reference(modules);
	const char *text = name ? as_string(name) : NULL;
	if (text) otelgpu_stacks_name_layer(key, text);
	drop_reference(name);
	return text != NULL;
}

static void *on_module_call(void *self, void *first, void *second, void *third) {
	if (otelgpu_stacks_are_on() && !name_layer()) return NULL;
	return watched_function(self, first, second, third);
}

int otelgpu_hook_watch_modules(void *module_call, void *builtin, void *namer) {
	static struct method watching;
	builtin_fn *(*function_of)(void *) = dlsym(RTLD_DEFAULT, "PyCFunction_GetFunction");
	new_tuple = dlsym(RTLD_DEFAULT, "PyTuple_New");
	set_item = dlsym(RTLD_DEFAULT, "PyTuple_SetItem");
	call_object = dlsym(RTLD_DEFAULT, "PyObject_CallObject");
	as_string = dlsym(RTLD_DEFAULT, "PyBytes_AsString");
	add_reference = dlsym(RTLD_DEFAULT, "Py_IncRef");
	drop_reference = dlsym(RTLD_DEFAULT, "Py_DecRef");
	bool found_all = function_of && new_tuple && set_item && call_object && as_string && add_reference && drop_reference;
	struct builtin *watched = builtin;
	if (!found_all || watched_function || watched->method->call != function_of(builtin)) return false;

	add_reference(module_call);
	add_reference(namer);
	name_modules = namer;
	watched_function = watched->method->call;
	watching = *watched->method;
	watching.call = on_module_call;
	watched->method = &watching;
	otelgpu_frames_set_module_call(module_call);
	return true;
}

void otelgpu_hook_forget_module(const void *module, void *reference UNUSED) { otelgpu_frames_forget_module(module); }

void otelgpu_hook_start_autograd(const struct otelgpu_hook_autograd *functions) { otelgpu_autograd_start(functions); }

int otelgpu_hook_check_autograd(uint64_t sequence) { return otelgpu_autograd_check(sequence); }
