// Reads the calling thread's own Python frames, with or without the GIL. Those frames cannot change while the thread
// is in C code, and they keep their code objects alive. python/otelgpu/_layouts.py knows where each CPython keeps what.
#ifndef OTELGPU_PYTHON_FRAMES_H
#define OTELGPU_PYTHON_FRAMES_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "hook.h"

#pragma GCC visibility push(hidden)

enum {
	MAX_FRAMES = 128, // of one stack; the outer ones of a deeper stack are left out
	MAX_MODULES = 64, // inside each other; a deeper stack has no layer
};

// The frames of a thread, innermost first.
struct python_stack {
	uint64_t key; // tells these frames from any others; zero if there are none
	size_t frame_count;
	struct python_frame {
		const char *code;
		uint32_t offset;     // of the instruction, in bytes
		uint32_t generation; // tells the code from what had its address before
	} frames[MAX_FRAMES];

	size_t module_count;
	void *modules[MAX_MODULES]; // the instances of nn.Module that are being called
};

// The contents of a str, or of a bytes with a width of one.
struct python_text {
	const char *data;
	size_t size;    // bytes
	uint32_t width; // bytes of each character
};

// What a code object says of itself.
struct python_code {
	struct python_text function;
	struct python_text file;
	struct python_text line_table;
	uint32_t first_line;
	uint32_t version; // the minor version of Python, which decides the format of the line table
};

// Reads up to count frames by a layout that may be wrong, and returns how many it could read. It cannot crash.
size_t otelgpu_frames_try(const struct otelgpu_hook_layout *, struct otelgpu_hook_frame *frames, size_t count);

// Begins to read frames by a layout that has been tried. The caller holds the GIL.
bool otelgpu_frames_start(const struct otelgpu_hook_layout *);

// Ends the reading of frames, since the interpreter is about to free them. The caller holds the state lock.
void otelgpu_frames_stop(void);

bool otelgpu_frames_are_readable(void);

// Names the code whose first argument is a module that is being called.
void otelgpu_frames_set_module_call(const void *code);

// Reads the calling thread's stack. The caller holds the state lock or the GIL.
void otelgpu_frames_read(struct python_stack *);

// Returns the key of the layer that is left when some of the innermost modules are left out, or zero for no layer.
uint64_t otelgpu_frames_layer(const struct python_stack *, size_t left_out);

// Says that a module is being freed, so that the next object at its address gets another key.
void otelgpu_frames_forget_module(const void *module);

// Returns what tells a frame's code from any other, past or present.
uint64_t otelgpu_frames_code_key(const struct python_frame *);

// Describes the code of one of the calling thread's frames.
struct python_code otelgpu_frames_describe(const struct python_frame *);

#pragma GCC visibility pop

#endif
