#include "light_tallies.h"

#include <stdlib.h>

#include "light_names.h"

// The sizes of a stream's table of kernels. It is at most half full, and is then made anew, larger if it can be.
enum { FIRST_SLOTS = 256, GROWTH = 4, MOST_SLOTS = 16384 };

static _Atomic unsigned code_generation;

void otelgpu_tallies_forget_kernels(void) { code_generation++; }

void otelgpu_tallies_reset(struct tallies *tallies) {
	for (size_t i = 0; i < tallies->count; i++) tallies->of[i]->tally = 0;
	tallies->count = 0;
	if (tallies->kernels && tallies_have_room(tallies) && tallies->code_generation == code_generation) return;

	if (!tallies->slots) tallies->slots = FIRST_SLOTS;
	if (tallies_table_is_full(tallies) && tallies->slots < MOST_SLOTS) tallies->slots *= GROWTH;
	free(tallies->kernels);
	tallies->kernels = calloc(tallies->slots, sizeof *tallies->kernels);
	tallies->kernel_count = 0;
	tallies->code_generation = code_generation;
}

static struct known_launch *find_kernel(struct tallies *tallies, void *kernel) {
	if (!tallies->kernels) return &tallies->nameless;
	struct known_launch *known = tallies_slot_of(tallies, kernel);
	if (!known->kernel) {
		known->kernel = kernel;
		known->name = otelgpu_kernel_number(kernel);
		tallies->kernel_count++;
	}
	return known;
}

static struct known_launch *find(struct tallies *tallies, const struct driver_call *call) {
	if (call->kind == CALL_KERNEL) return find_kernel(tallies, call->object);
	if (call->kind == CALL_COPY) return &tallies->copies[call->direction][call->host_memory];
	return call->kind == CALL_SET ? &tallies->sets : &tallies->graphs;
}

static struct tally empty_tally(const struct driver_call *call, uint16_t name) {
	uint8_t copy = (uint8_t)(call->direction | call->host_memory << TALLY_MEMORY_SHIFT);
	return (struct tally){.kind = (uint8_t)call->kind, .copy = copy, .name = name};
}

struct known_launch *otelgpu_tallies_add(struct tallies *tallies, const struct driver_call *call) {
	struct known_launch *known = find(tallies, call);
	if (!known->tally) {
		tallies->list[tallies->count] = empty_tally(call, known->name);
		tallies->of[tallies->count] = known;
		tallies->count++;
		known->tally = (uint16_t)tallies->count;
	}
	struct tally *tally = &tallies->list[known->tally - 1];
	tally->count += call->count;
	tally->bytes += call->bytes;
	return known;
}

void otelgpu_tallies_remove(struct tallies *tallies, const struct driver_call *call) {
	struct known_launch *known = find(tallies, call);
	if (!known->tally) return;
	size_t place = known->tally - 1u;
	tallies->list[place].count -= call->count;
	tallies->list[place].bytes -= call->bytes;
	if (tallies->list[place].count) return;
	// The last tally takes the place of the empty one.
	tallies->count--;
	tallies->list[place] = tallies->list[tallies->count];
	tallies->of[place] = tallies->of[tallies->count];
	tallies->of[place]->tally = known->tally;
	known->tally = 0;
}

struct tally otelgpu_tally_of(const struct driver_call *call) {
	struct tally tally = empty_tally(call, call->kind == CALL_KERNEL ? otelgpu_kernel_number(call->object) : 0);
	tally.count = call->count;
	tally.bytes = call->bytes;
	return tally;
}
