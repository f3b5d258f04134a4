// Counts the streams that are being captured into a graph. An event that is recorded on such a stream would become a
// part of the program's graph, and CUPTI must not be attached or detached during a capture.
#ifndef OTELGPU_LIGHT_CAPTURES_H
#define OTELGPU_LIGHT_CAPTURES_H

#include <stdbool.h>
#include <stdint.h>

#pragma GCC visibility push(hidden)

// Counts a capture that the calling thread is about to begin. While captures are held back, it waits outside the
// gate. So the caller holds no lock.
void otelgpu_captures_begin(void);
void otelgpu_captures_end(void);

bool otelgpu_captures_any(void);

// Reports whether work on a stream would go into a graph, or break a capture. The caller is inside the gate.
bool otelgpu_captures_include(void *stream);

// Notes that the calling thread launches into a capture.
void otelgpu_captures_note_launch(void);

// Reports whether one of NCCL's collectives has ever been captured, so that any graph may hold one.
bool otelgpu_captures_had_collective(void);

// Holds new captures back, and waits for the present ones to end. It returns false if they have not at the deadline.
// Either way, the caller must release them again.
bool otelgpu_captures_hold(int64_t deadline);
void otelgpu_captures_release(void);

#pragma GCC visibility pop

#endif
