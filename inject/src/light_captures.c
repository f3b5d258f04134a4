#include "light_captures.h"

#include "cuda_abi.h"
#include "driver.h"
#include "nccl.h"
#include "system.h"

static _Atomic int count;
static _Atomic bool held;
static _Atomic bool had_collective;

// A thread counts itself before it looks at the hold, and the holder does the reverse. So one of them sees the other.
void otelgpu_captures_begin(void) {
	count++;
	while (held) {
		count--;
		otelgpu_front->leave();
		while (held) otelgpu_nap();
		otelgpu_front->enter();
		count++;
	}
}

void otelgpu_captures_end(void) { count--; }

bool otelgpu_captures_any(void) { return count > 0; }

bool otelgpu_captures_include(void *stream) {
	if (!count) return false;
	int status;
	// The legacy stream gives an error while a stream that it synchronises with is being captured.
	int error = otelgpu_driver.capture_status(stream, &status);
	return error || status != CUDA_ABI_STREAM_CAPTURE_STATUS_NONE;
}

void otelgpu_captures_note_launch(void) {
	if (otelgpu_nccl_is_launching()) had_collective = true;
}

bool otelgpu_captures_had_collective(void) { return had_collective; }

bool otelgpu_captures_hold(int64_t deadline) {
	held = true;
	while (count) {
		if (otelgpu_now() > deadline) return false;
		otelgpu_nap();
	}
	return true;
}

void otelgpu_captures_release(void) { held = false; }
