// Counts the launches of a stream's open run: kernels by name, copies by direction and host memory, sets and graphs.
//
// A stream remembers its kernels from run to run, so that the driver is asked for a name only once. The caller of each
// function that takes tallies holds the stream's lock.
#ifndef OTELGPU_LIGHT_TALLIES_H
#define OTELGPU_LIGHT_TALLIES_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "base.h"
#include "events.h"
#include "front.h"

#pragma GCC visibility push(hidden)

// What a stream remembers of one kernel, or of one sort of other work.
struct known_launch {
	void *kernel;
	uint16_t name;
	uint16_t tally; // its place among the open run's tallies, from one, or zero

	// light_timing.h explains these.
	uint32_t usual_length : 30; // the launches of the last run that began with this one, or zero
	uint32_t has_begun : 1;     // a run has begun with it
	uint32_t has_ended : 1;     // it has been seen to end
};

struct tallies {
	struct known_launch *kernels; // a hash table by the kernels' handles, or NULL
	size_t slots;                 // a power of two
	size_t kernel_count;
	unsigned code_generation; // when the table was made

	// The open run's tallies, and what each is of.
	size_t count;
	struct tally list[MAX_TALLIES];
	struct known_launch *of[MAX_TALLIES];

	struct known_launch copies[DIRECTIONS][HOST_MEMORIES];
	struct known_launch sets;
	struct known_launch graphs;
	struct known_launch nameless; // stands for all kernels while there is no memory for the table
};

// Makes each stream forget its kernels at its next run, since their handles may come to mean others.
void otelgpu_tallies_forget_kernels(void);

// Gets ready for a run. The tallies are zeroed at first.
void otelgpu_tallies_reset(struct tallies *);

static inline bool tallies_table_is_full(const struct tallies *tallies) {
	return tallies->kernel_count * 2 >= tallies->slots;
}

// Reports whether the open run may take another launch.
static inline bool tallies_have_room(const struct tallies *tallies) {
	return tallies->count < MAX_TALLIES && !tallies_table_is_full(tallies);
}

// Returns the slot of the table that has a kernel, or else the empty one in which it belongs.
static inline struct known_launch *tallies_slot_of(const struct tallies *tallies, const void *kernel) {
	size_t mask = tallies->slots - 1;
	size_t slot = ((uintptr_t)kernel * HASH_MULTIPLIER) >> 32 & mask;
	while (tallies->kernels[slot].kernel != kernel && tallies->kernels[slot].kernel) slot = (slot + 1) & mask;
	return &tallies->kernels[slot];
}

// Counts a kernel if the open run has launched it before, which is the common case. Otherwise it returns NULL.
static inline struct known_launch *tallies_add_repeat(struct tallies *tallies, const void *kernel) {
	if (!tallies->kernels) return NULL;
	struct known_launch *known = tallies_slot_of(tallies, kernel);
	if (!known->tally) return NULL;
	tallies->list[known->tally - 1].count++;
	return known;
}

// Counts a launch, and returns what is remembered of it. A kernel's launch must have succeeded.
struct known_launch *otelgpu_tallies_add(struct tallies *, const struct driver_call *);

// Takes back a copy or a set that the driver has refused.
void otelgpu_tallies_remove(struct tallies *, const struct driver_call *);

// Returns the tally of one launch that is in no run.
struct tally otelgpu_tally_of(const struct driver_call *);

#pragma GCC visibility pop

#endif
