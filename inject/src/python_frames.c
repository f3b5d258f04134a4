#define _GNU_SOURCE
#include "python_frames.h"

#include <dlfcn.h>
#include <fcntl.h>
#include <stdatomic.h>
#include <string.h>
#include <unistd.h>

#include "base.h"

enum {
	MAX_DEPTH = 4096,     // frames that are searched for modules
	GENERATION_BITS = 16, // of an index into a table of generations

	// These are the same in each Python that has a layout.
	OBJECT_TYPE = 8,       // the offset of ob_type
	OBJECT_LENGTH = 16,    // of the length of a str or a bytes
	TYPE_DEALLOCATE = 48,  // of tp_dealloc
	BYTES_DATA = 32,       // of ob_sval
	TEXT_STATE = 32,       // of the bits that say how a str is stored
	FIRST_SHIM_OWNER = 3,  // frames with this owner or a higher one belong to the interpreter, and run no code
	REFERENCE_TAGS = 3,    // the low bits of a frame's references, which are no part of the address
	INSTRUCTION_SIZE = 2,  // bytes
};

// The bits of a str's state.
enum { STATE_WIDTH_SHIFT = 2, STATE_WIDTH_MASK = 7, STATE_COMPACT = 1 << 5, STATE_ASCII = 1 << 6 };

static struct otelgpu_hook_layout layout;
static _Atomic bool is_readable;
static const void *_Atomic module_call;

static const char *(*this_thread_state)(void);
static int (*is_initialized)(void);
static char *code_type;
static void (*deallocate_code)(void *);

// Each entry counts the objects that have been freed at the addresses which hash to it. An address and its count
// together never stand for two objects. An object whose count changes while it lives is merely described again.
static _Atomic uint32_t code_generations[1 << GENERATION_BITS];
static _Atomic uint32_t module_generations[1 << GENERATION_BITS];

static inline size_t generation_index(const void *object) {
	return (uintptr_t)object * HASH_MULTIPLIER >> (64 - GENERATION_BITS);
}

// Adds a word to a hash. Both halves of the product count, so each bit of the word reaches all of the result.
static inline uint64_t mix(uint64_t hash, uint64_t word) {
	unsigned __int128 product = (unsigned __int128)(hash ^ word) * HASH_MULTIPLIER;
	return (uint64_t)product ^ (uint64_t)(product >> 64);
}

// Copies the field at an offset. With a pipe it has the kernel do that, which refuses a bad address, and gives zeros.
static inline void load(const int *pipe_ends, void *into, const char *object, int32_t offset, size_t size) {
	if (!pipe_ends) {
		memcpy(into, object + offset, size);
		return;
	}
	ssize_t written = write(pipe_ends[1], (const void *)((uintptr_t)object + (uintptr_t)offset), size);
	if (written <= 0 || read(pipe_ends[0], into, (size_t)written) != (ssize_t)size) memset(into, 0, size);
}

static inline const char *load_pointer(const int *pipe_ends, const char *object, int32_t offset) {
	uintptr_t address;
	load(pipe_ends, &address, object, offset, sizeof address);
	return (const char *)(address & ~(uintptr_t)REFERENCE_TAGS);
}

static inline const char *innermost_frame(const int *pipe_ends, const struct otelgpu_hook_layout *at) {
	const char *thread = this_thread_state();
	const char *found = thread ? load_pointer(pipe_ends, thread, at->thread_frame) : NULL;
	return found && at->c_frame_frame >= 0 ? load_pointer(pipe_ends, found, at->c_frame_frame) : found;
}

static inline bool is_shim(const int *pipe_ends, const struct otelgpu_hook_layout *at, const char *frame) {
	uint8_t owner = 0;
	if (at->frame_owner >= 0) load(pipe_ends, &owner, frame, at->frame_owner, sizeof owner);
	return owner >= FIRST_SHIM_OWNER;
}

// A frame has the address of its instruction from Python 3.11 on, its number in 3.10, and its offset in 3.9.
static inline uint32_t instruction_offset(const int *pipe_ends, const struct otelgpu_hook_layout *at,
                                          const char *frame, const char *code) {
	if (at->code_instructions >= 0) {
		uintptr_t address;
		load(pipe_ends, &address, frame, at->frame_instruction, sizeof address);
		return (uint32_t)(address - (uintptr_t)code) - (uint32_t)at->code_instructions;
	}
	uint32_t place;
	load(pipe_ends, &place, frame, at->frame_instruction, sizeof place);
	return at->version == 10 ? place * INSTRUCTION_SIZE : place;
}

static bool find_python(void) {
	this_thread_state = dlsym(RTLD_DEFAULT, "PyGILState_GetThisThreadState");
	is_initialized = dlsym(RTLD_DEFAULT, "Py_IsInitialized");
	code_type = dlsym(RTLD_DEFAULT, "PyCode_Type");
	return this_thread_state && is_initialized && code_type;
}

size_t otelgpu_frames_try(const struct otelgpu_hook_layout *at, struct otelgpu_hook_frame *frames, size_t count) {
	int pipe_ends[2];
	if (!find_python() || pipe2(pipe_ends, O_CLOEXEC | O_NONBLOCK)) return 0;
	size_t found = 0;
	const char *frame = innermost_frame(pipe_ends, at);
	for (int depth = 0; frame && found < count && depth < MAX_FRAMES; depth++) {
		if (!is_shim(pipe_ends, at, frame)) {
			const char *code = load_pointer(pipe_ends, frame, at->frame_code);
			frames[found++] = (struct otelgpu_hook_frame){
				.code = (uintptr_t)code,
				.offset = instruction_offset(pipe_ends, at, frame, code),
				.first_local = (uintptr_t)load_pointer(pipe_ends, frame, at->frame_locals),
			};
		}
		frame = load_pointer(pipe_ends, frame, at->frame_previous);
	}
	close(pipe_ends[0]);
	close(pipe_ends[1]);
	return found;
}

static void count_and_deallocate_code(void *code) {
	code_generations[generation_index(code)]++;
	deallocate_code(code);
}

// No reference to a code object can be taken without the GIL. So the type's own function tells when one is freed.
bool otelgpu_frames_start(const struct otelgpu_hook_layout *tried) {
	if (deallocate_code || !find_python()) return false;
	layout = *tried;
	void (**slot)(void *) = (void *)(code_type + TYPE_DEALLOCATE);
	deallocate_code = *slot;
	*slot = count_and_deallocate_code;
	is_readable = true;
	return true;
}

void otelgpu_frames_stop(void) { is_readable = false; }

bool otelgpu_frames_are_readable(void) { return is_readable; }

void otelgpu_frames_set_module_call(const void *code) { module_call = code; }

void otelgpu_frames_read(struct python_stack *stack) {
	const struct otelgpu_hook_layout at = layout;
	const void *call = module_call;
	uint64_t key = 0;
	size_t frame_count = 0;
	size_t module_count = 0;
	const char *frame = is_readable && is_initialized() ? innermost_frame(NULL, &at) : NULL;
	for (int depth = 0; frame && depth < MAX_DEPTH; depth++, frame = load_pointer(NULL, frame, at.frame_previous)) {
		if (is_shim(NULL, &at, frame)) continue;
		const char *code = load_pointer(NULL, frame, at.frame_code);
		if (code == call) {
			void *module = (void *)load_pointer(NULL, frame, at.frame_locals);
			if (module_count < MAX_MODULES) stack->modules[module_count] = module;
			if (module) module_count++;
		}
		if (frame_count == MAX_FRAMES) continue;
		struct python_frame found = {
			.code = code,
			.offset = instruction_offset(NULL, &at, frame, code),
			.generation = atomic_load_explicit(&code_generations[generation_index(code)], memory_order_relaxed),
		};
		stack->frames[frame_count++] = found;
		key = mix(key, (uintptr_t)code + ((uint64_t)found.generation << 32 | found.offset) * HASH_MULTIPLIER);
	}
	stack->key = key;
	stack->frame_count = frame_count;
	stack->module_count = frame || module_count > MAX_MODULES ? 0 : module_count;
}

uint64_t otelgpu_frames_layer(const struct python_stack *stack, size_t left_out) {
	uint64_t key = 0;
	for (size_t i = left_out; i < stack->module_count; i++) {
		const void *module = stack->modules[i];
		key = mix(key, (uintptr_t)module + module_generations[generation_index(module)] * HASH_MULTIPLIER);
	}
	return key;
}

void otelgpu_frames_forget_module(const void *module) { module_generations[generation_index(module)]++; }

uint64_t otelgpu_frames_code_key(const struct python_frame *frame) {
	return mix(mix(0, (uintptr_t)frame->code), frame->generation);
}

static size_t length_of(const char *object) { return *(const size_t *)(object + OBJECT_LENGTH); }

// An instance of a subclass of str keeps its characters elsewhere, and is taken for empty.
static struct python_text text_of(const char *text) {
	uint8_t state = (uint8_t)text[TEXT_STATE];
	uint32_t width = state >> STATE_WIDTH_SHIFT & STATE_WIDTH_MASK;
	if (!(state & STATE_COMPACT)) return (struct python_text){"", 0, 1};
	const char *data = text + (state & STATE_ASCII ? layout.ascii_data : layout.text_data);
	return (struct python_text){data, length_of(text) * width, width};
}

struct python_code otelgpu_frames_describe(const struct python_frame *frame) {
	const char *code = frame->code;
	// From Python 3.13 on, a frame may run something other than code.
	if (!code || load_pointer(NULL, code, OBJECT_TYPE) != code_type) {
		struct python_text empty = {"", 0, 1};
		return (struct python_code){.function = empty, .file = empty, .line_table = empty};
	}
	const char *line_table = load_pointer(NULL, code, layout.code_line_table);
	return (struct python_code){
		.function = text_of(load_pointer(NULL, code, layout.code_name)),
		.file = text_of(load_pointer(NULL, code, layout.code_file)),
		.line_table = {line_table + BYTES_DATA, length_of(line_table), 1},
		.first_line = *(const uint32_t *)(code + layout.code_first_line),
		.version = (uint32_t)layout.version,
	};
}
