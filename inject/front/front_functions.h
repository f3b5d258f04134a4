// What is known of the driver's functions: which of them matter to light mode, and what their arguments mean.
#ifndef OTELGPU_FRONT_FUNCTIONS_H
#define OTELGPU_FRONT_FUNCTIONS_H

#include <stdbool.h>
#include <stdint.h>

#include "front.h"

#pragma GCC visibility push(hidden)

// The version of CUDA up to which all forms of the functions are known.
enum { KNOWN_VERSION = 13020 };

// The ways to pass a call on. front_calls.c has a handler for each but AS_IS.
enum handling {
	BY_TABLE,     // the observer is told what the function's row says
	AS_IS,        // it only reads a value and never enters CUPTI, so the program calls it past the gate
	AS_SHORT,     // it is called often, is not observed, and has at most six arguments, none of them a float
	AS_KERNEL,    // it has the arguments of cuLaunchKernel
	AS_KERNEL_EX, // it has the arguments of cuLaunchKernelEx
	AS_LOOKUP,    // it is cuGetProcAddress
};

// How a copy, a set or an allocation gives its size, in the argument that the row names.
enum measure {
	IN_UNITS,      // as a number of units
	IN_ROWS,       // as a number of units in a row, and in the next argument a number of rows
	IN_2D,         // as a struct cuda_copy_2d
	IN_3D,         // as a struct cuda_copy_3d
	IN_LIST,       // as a list of sizes, whose length is in the next argument
	IN_OPERATIONS, // as a list of struct cuda_copy_operation, whose length is in the argument before
	IN_OPERATION,  // as one such struct
};

// One row of the table. Arguments are counted from one, and zero means that there is none.
struct function {
	const char *name; // without a suffix, as cuGetProcAddress takes it
	enum call_kind kind;
	enum handling handling;

	// A row without these is for every form of the function.
	int form;  // the N of its symbol's suffix _vN, or 1 if it has none
	int since; // the version of CUDA that brought this form

	uint8_t stream; // a launch with no such argument uses the default stream, and may block
	uint8_t object;
	uint8_t destination;
	uint8_t size;
	enum measure measure;
	uint8_t unit; // bytes; zero means one
	enum direction direction;
};

// Returns the row for an exported symbol, or NULL. It also says whether the symbol is a form for per-thread streams.
const struct function *otelgpu_function_of_symbol(const char *symbol, bool *per_thread);

// Returns the row for what cuGetProcAddress gives for a name and a version of CUDA, or NULL.
const struct function *otelgpu_function_of_version(const char *name, int version);

// Returns the row for a form of a function that is newer than KNOWN_VERSION, or NULL.
const struct function *otelgpu_function_of_future(const char *name);

// Describes a call of a function that is handled BY_TABLE. The first of the arguments has the index one.
void otelgpu_function_describe(const struct function *, const uintptr_t *arguments, struct driver_call *);

#pragma GCC visibility pop

#endif
